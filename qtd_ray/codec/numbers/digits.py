"""How round a number is.

Roundness r stands for the step 10^(r/2) if r is even, and five times the step of r − 1 if it is odd. So the steps
are ..., 0.1, 0.5, 1, 5, 10, 50, ..., and each divides the next.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

UNROUNDED = -128
"""The roundness of a float that uses all its digits."""

Step = tuple[int, int, int]
"""(stride, offset, places): the lattice (offset + stride·k) / 10^places."""

_POWERS = np.array([float(10**n) for n in range(23)])  # All the powers of ten that a float64 holds exactly.


def scale_for(values: NDArray[Any], digits: int) -> NDArray[np.float64]:
    """The power of ten that brings ``digits`` significant digits of each value before the point."""
    return _POWERS[_places(values, digits)]


def _places(values: NDArray[Any], digits: int) -> NDArray[np.intp]:
    exponent = np.floor(np.log10(np.clip(np.abs(values), 1e-30, 1e30)))
    return np.clip(digits - 1 - exponent, 0, 22).astype(np.intp)


def roundness(values: NDArray[Any]) -> NDArray[np.int8]:
    """The largest step that divides each value.

    >>> roundness(np.array([7.0, 35.0, 1200.0, 0.5, 0.07, 1 / 3])).tolist()
    [0, 1, 4, -1, -4, -128]
    """
    if values.dtype.kind == "f":
        places = _places(values, 14)
        ticks = np.rint(values * _POWERS[places])
        decimal = np.flatnonzero((ticks / _POWERS[places] == values) & (np.abs(ticks) < 2.0**53))
        result = np.full(len(values), UNROUNDED, np.int8)
        result[decimal] = roundness(ticks[decimal].astype(np.int64)) - 2 * places[decimal]
        return result
    result = np.zeros(len(values), np.int8)
    for zeros in (8, 4, 2, 1):
        quotient = values // 10**zeros
        divides = quotient * 10**zeros == values
        values = np.where(divides, quotient, values)
        result += divides * np.int8(2 * zeros)
    return result + (values // 5 * 5 == values)


def step_of(level: int) -> tuple[int, int]:
    """The step of a roundness, as a whole number and its decimal places.

    >>> step_of(3), step_of(-3)
    ((50, 0), (5, 2))
    """
    exponent, five = divmod(level, 2)
    return 5**five * 10 ** max(exponent, 0), max(-exponent, 0)


def shared_step(values: NDArray[Any]) -> Step | None:
    """The coarsest lattice that holds these values.

    >>> shared_step(np.array([0.25, 1.5, 2.0])), shared_step(np.array([1, 7, 9]))
    ((25, 0, 2), (2, 1, 0))
    """
    ticks, places = values, 0
    if values.dtype.kind == "f":
        level = int(roundness(values).min())
        places = step_of(level)[1]
        if level == UNROUNDED or np.abs(values).max() >= 2.0**53 / 10.0**places:
            return None
        ticks = np.rint(values * 10.0**places).astype(np.int64)
    stride = int(np.gcd.reduce(np.diff(ticks.view(np.uint64))))
    stride = stride if 0 < stride < 2**62 else 1
    return stride, int(ticks[0]) % stride, places


def shortest(values: NDArray[Any]) -> NDArray[np.float64]:
    """Narrow floats as the float64 of the decimal that they were written as.

    >>> shortest(np.array([0.1, 19.99], np.float32)).tolist()
    [0.1, 19.99]
    """
    result = exact = values.astype(np.float64)
    digits = np.finfo(values.dtype).precision
    for scale in (scale_for(exact, digits + 1), scale_for(exact, digits)):
        rounded = np.rint(exact * scale) / scale
        result = np.where(rounded.astype(values.dtype) == values, rounded, result)
    return result

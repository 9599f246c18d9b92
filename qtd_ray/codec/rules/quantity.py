"""Ordered columns as floats, for arithmetic between them. Dates, times and durations count days."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from qtd_ray.codec import arrays
from qtd_ray.codec.arrays import Numbers
from qtd_ray.codec.columns.base import Column
from qtd_ray.codec.columns.numeric import Number
from qtd_ray.codec.columns.ordered import OrderedColumn
from qtd_ray.codec.columns.temporal import Timestamp
from qtd_ray.codec.literals import whole_range
from qtd_ray.codec.numbers.digits import UNROUNDED, roundness, scale_for, shared_step

Floats = NDArray[np.float64]
"""NaN stands for null."""

_FLOAT64_NOISE, _FLOAT32_NOISE = 2.0**-46, 2.0**-21
"""The relative error of a few operations in each precision, with a trip through text."""
_FITTED_NOISE = 2.0**-35
"""The least that a fraction is allowed, so that a constant of 12 digits can give it."""
_MOST_SNAPPED = 1e-5
"""Under greater noise, values that recur would attract others that merely lie near."""
_LARGEST_WHOLE = 2.0**53
_LEAST_CUT = 8
"""Fewer large values may lack their last place by chance."""
_CHECKED_VALUES = 1024


def _ticks(dtype: pa.DataType) -> float:
    """How many of the units of `to_numbers` make one."""
    if pa.types.is_temporal(dtype):
        return float(arrays.ticks_per_day(dtype))
    return 10.0**dtype.scale if pa.types.is_decimal(dtype) and not arrays.is_wide(dtype) else 1.0


def scaled(numbers: Numbers, dtype: pa.DataType) -> Floats:
    """Numbers of `to_numbers` as floats."""
    return numbers / _ticks(dtype)


def unscaled(values: Floats, dtype: pa.DataType) -> Numbers:
    """The inverse of `scaled`."""
    return values.copy() if arrays.is_real(dtype) else np.rint(values * _ticks(dtype)).astype(np.int64)


def floats(array: pa.Array) -> Floats:
    """The values as floats, with NaN for what is null or infinite."""
    values = scaled(arrays.to_numbers(array), array.type)
    return np.where(arrays.present(array) & np.isfinite(values), values, np.nan)


def fits_floats(column: OrderedColumn) -> bool:
    """Whether floats hold its values, and their squares. Instants may lose their last nanoseconds."""
    largest = np.abs(np.array(column.bounds, float)).max()
    whole = not arrays.is_real(column.type) and not pa.types.is_temporal(column.type)
    return not column.wraps and bool(largest < (_LARGEST_WHOLE if whole else 1e100))


def cell_ends(column: OrderedColumn) -> tuple[Floats, Floats]:
    """(K,) bounds on the values in each cell of a column's first field, but for null."""
    if isinstance(column, Timestamp):
        (first, last), times = cell_ends(column.day), scaled(np.array(column.time.bounds), column.type)
        zone = bool(getattr(column.type, "tz", None))  # Cells are of local days, which lie within a day of UTC's.
        return first + times[0] - zone, last + times[1] + zone
    assert isinstance(column, Number)
    mixture, (least, most) = column.mixture, column.bounds
    low, high = np.full(mixture.cells, most), np.full(mixture.cells, least)
    np.minimum.at(low, mixture.cell, mixture.components.at(0))
    np.maximum.at(high, mixture.cell, mixture.components.at(mixture.components.count - 1))
    return scaled(low, column.type), scaled(high, column.type)


@dataclass(frozen=True, eq=False)
class Rounding:
    """How precisely a column is recorded.

    Attributes:
        type: Its plain type.
        stride: Its numbers of `to_numbers` are multiples of stride / 10^places. It is 0 if they are not rounded.
        places: See ``stride``.
        noise: Their relative error, from a limit on significant digits.
        recurring: Its values that recur, if noise could make them differ from what a formula gives for them.
    """

    type: pa.DataType
    stride: int
    places: int
    noise: float
    recurring: Floats

    @classmethod
    def at(cls, column: Column, stride: int, places: int, noise: float) -> Rounding:
        """With the recurring values of ``column``."""
        recurring = np.zeros(0)
        if isinstance(column, Number) and arrays.is_real(column.type) and _FLOAT64_NOISE < noise < _MOST_SNAPPED:
            components = column.mixture.components
            recurring = np.sort(components.at(0)[components.count == 1])
        return cls(column.type, stride, places, noise, recurring)

    @classmethod
    def of(cls, column: OrderedColumn, array: pa.Array) -> Rounding:
        """The rounding of the values in ``array`` that are not withheld."""
        values, (low, high) = arrays.to_numbers(array)[arrays.present(array)], column.bounds
        values = _denoised(np.unique(values[(values >= low) & (values <= high)]))
        if len(values) < 2:
            return cls.at(column, int(not arrays.is_real(column.type)), 0, _FLOAT64_NOISE)
        stride, _, places = shared_step(np.union1d(values, [0])) or (0, 0, 0)
        fractions = values.dtype.kind == "f" and (places or not stride)
        some = values[values != 0][:: 1 + len(values) // _CHECKED_VALUES]
        return cls.at(column, stride, places, _noise(some, column.type) if fractions else _FLOAT64_NOISE)

    @property
    def step(self) -> float:
        """The distance between neighbouring values, or 0."""
        return self.stride / 10.0**self.places / _ticks(self.type)

    def error(self, values: Floats, rounded: bool = True) -> Floats:
        """How far each value may be from the one that was measured; unless ``rounded``, through `noise` alone."""
        return self.noise * np.abs(values) + self._pull + self.step / 2 * rounded

    def slack(self, size: float) -> float:
        """The noise that a formula can give a value, among values up to this size."""
        return 2 * min(self.noise, _MOST_SNAPPED) * size

    @cached_property
    def _pull(self) -> float:
        """From how far a value is taken to one that recurs."""
        return self.slack(np.abs(self.recurring).max(initial=0))

    def round(self, values: Floats) -> Floats:
        """The nearest values on the step."""
        return self._on_step(values) / _ticks(self.type)

    def numbers(self, values: Floats) -> Numbers:
        """The nearest values on the step, as numbers of `to_numbers` that the type holds. NaN becomes 0."""
        values = np.nan_to_num(values)
        if arrays.is_real(self.type):
            return self._on_step(values)
        least, most = whole_range(self.type) if not pa.types.is_temporal(self.type) else (-(2**62), 2**62)
        steps = np.clip(
            np.rint(values / self.step), -(min(-least, 2**62) // self.stride), min(most, 2**62) // self.stride
        )
        return steps.astype(np.int64) * self.stride

    def _on_step(self, values: Floats) -> Floats:
        rounded = np.rint(values / self.step) * self.stride / 10.0**self.places + 0.0 if self.stride else values
        if not len(recurring := self.recurring):
            return rounded
        nearest = recurring[nearest_place(recurring, values)]
        return np.where(np.abs(nearest - values) <= self._pull, nearest, rounded)


def mid_ranks(values: Floats, among: Floats) -> Floats:
    """The share of ``among`` below each value, with half of those that equal it."""
    among = np.sort(among)
    return (among.searchsorted(values, "left") + among.searchsorted(values, "right")) / (2 * len(among))


def pooled(errors: Numbers, min_count: int) -> Numbers:
    """Errors that are too few to keep but for their extremes, each as their geometric mean with the commoner sign.

    >>> pooled(np.array([1, -2, 4, 8, 16]), 5).tolist()
    [4, 4, 4, 4, 4]
    """
    if not min_count <= len(errors) < 2 * min_count or not errors.all():
        return errors
    mean = float(f"{np.exp(np.log(np.abs(errors)).mean()):.2g}")
    return np.full_like(errors, np.copysign(mean if errors.dtype.kind == "f" else round(mean), np.sign(errors).sum()))


def nearest_place(options: Floats, values: Floats) -> NDArray[np.intp]:
    """For each value, the position of the nearest of some ascending options."""
    return (options[1:] / 2 + options[:-1] / 2).searchsorted(values)


def _denoised(values: Numbers) -> Numbers:
    """The decimals that floats stand for, if all are within the error of a sum or of a careless parser from one."""
    if values.dtype.kind != "f":
        return values
    size = np.abs(values).max(initial=0)
    decimals = np.rint(values * (scale := scale_for(np.array([size]), 11))) / scale
    return decimals if (np.abs(decimals - values) <= 8 * _FLOAT64_NOISE * size).all() else values


def _noise(values: Floats, dtype: pa.DataType) -> float:
    """The relative error of distinct fractions that were once float32, or were cut to so many significant digits."""
    levels, magnitudes = roundness(values), np.floor(np.log10(np.abs(values))) + 1
    digits = np.where(levels == UNROUNDED, 17, magnitudes - levels // 2).max()
    cut = levels.min() != UNROUNDED and np.sum(magnitudes - levels.min() // 2 > digits) >= _LEAST_CUT
    with np.errstate(over="ignore"):
        narrow = np.abs(values.astype(np.float32) / values - 1).max() <= 5 * 10.0 ** -min(digits, 14)
    single = dtype.bit_width < 64 or (narrow and digits >= 8)
    return max(_FLOAT32_NOISE if single else _FITTED_NOISE, 5 * 10.0**-digits * cut)

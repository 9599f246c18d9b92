"""One comparison ``a <= b`` or ``a < b``, and the arithmetic of comparing columns of different types."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

import numpy as np
import pyarrow as pa

from qtd_ray.codec import arrays
from qtd_ray.codec.arrays import Mask, Numbers
from qtd_ray.codec.calendars.formats import meaningful
from qtd_ray.codec.numbers.digits import UNROUNDED, roundness, scale_for
from qtd_ray.codec.rules.quantity import Floats, floats
from qtd_ray.codec.rules.syntax import quoted


@dataclass(frozen=True)
class Comparison:
    """``low <= high``, or ``low < high`` if strict."""

    low: str
    high: str
    strict: bool

    def __str__(self) -> str:
        return f"{self.low} {'<' if self.strict else '<='} {self.high}"

    @property
    def declaration(self) -> str:
        """The text that declares it."""
        return f"{quoted(self.low)} {'<' if self.strict else '<='} {quoted(self.high)}"

    def fails(self, low: Numbers, high: Numbers) -> Mask:
        """Which of these pairs of values break it. NaN does not."""
        return low >= high if self.strict else low > high

    def evaluate(self, table: Mapping[str, pa.Array], dtype: pa.DataType) -> tuple[Numbers, Mask, Mask]:
        """Each row's gap high − low in ``dtype``, whether the comparison holds, and whether it fails.

        In a row with a null or a placeholder it does neither.
        """
        sides = table[self.low], table[self.high]
        low, high = (convert(arrays.to_numbers(side), side.type, dtype) for side in sides)
        both, holds = meaningful(sides[0]) & meaningful(sides[1]), low < high if self.strict else low <= high
        return difference(low, high), both & holds, both & ~holds


def compared(array: pa.Array) -> Floats:
    """The values as floats, with NaN also for a placeholder among digits, such as 0, which has no place in an order."""
    return np.where(meaningful(array), floats(array), np.nan)


def ascending(comparisons: Sequence[Comparison]) -> tuple[str, ...]:
    """The columns of these comparisons, each after all that are below it."""
    sorter: TopologicalSorter[str] = TopologicalSorter()
    for each in comparisons:
        sorter.add(each.high, each.low)
    try:
        return tuple(sorter.static_order())
    except CycleError as error:
        raise ValueError(f"the rules go round in a circle, {' < '.join(error.args[1])}; leave one out") from None


def common_type(types: Mapping[str, pa.DataType]) -> pa.DataType:
    """The type in which columns of these plain types, by name, are compared."""
    distinct = set(types.values())
    if len(distinct) == 1 and all(map(arrays.is_ordered, distinct)):
        return distinct.pop()
    if all(map(arrays.is_number, distinct)):
        return pa.int64() if all(map(pa.types.is_integer, distinct)) else pa.float64()
    finest = max(distinct, key=lambda dtype: arrays.ticks_per_day(dtype) if pa.types.is_temporal(dtype) else 0)
    zoned = {bool(getattr(dtype, "tz", None)) for dtype in distinct}
    families = arrays.is_datetime, pa.types.is_time, pa.types.is_duration
    if len(zoned) == 1 and any(all(map(family, distinct)) for family in families):
        return finest
    described = " and ".join(f"{name!r} ({dtype})" for name, dtype in types.items())
    raise ValueError(f"a rule cannot compare {described}; it takes numbers, or dates that all have a zone or none")


def convert(values: Numbers, source: pa.DataType, target: pa.DataType) -> Numbers:
    """The numbers of one type as those of another, rounded if it is coarser."""
    if source == target or (arrays.is_real(source) and target == pa.float64()):
        return values
    if pa.types.is_decimal(source) and target == pa.float64():
        return values / 10.0**source.scale
    return arrays.to_numbers(arrays.from_numbers(values, source).cast(target, safe=False))


def difference(low: Numbers, high: Numbers) -> Numbers:
    """high − low; between decimal floats, without the noise of binary arithmetic.

    >>> difference(np.array([0.1]), np.array([0.3])).tolist()
    [0.2]
    """
    if low.dtype.kind != "f":
        return high - low
    gap = np.nan_to_num(high) / 2 - np.nan_to_num(low) / 2
    gap = gap.clip(-8e307, 8e307) * 2
    decimal = np.flatnonzero((roundness(low) != UNROUNDED) & (roundness(high) != UNROUNDED))
    scale = scale_for(np.maximum(np.abs(low), np.abs(high))[decimal], 14)
    gap[decimal] = np.rint(gap[decimal] * scale) / scale
    return gap

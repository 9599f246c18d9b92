"""The line along which the first field of a number or a timestamp runs, and thresholds on it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from qtd_ray.codec import arrays
from qtd_ray.codec.arrays import Numbers
from qtd_ray.codec.columns.base import Column
from qtd_ray.codec.columns.numeric import Number
from qtd_ray.codec.columns.temporal import Timestamp, day_and_time
from qtd_ray.codec.numbers.digits import roundness


def axis_of(column: Column) -> Number | None:
    """The number whose cells are those of the column's first field: the column itself, or a timestamp's day."""
    if isinstance(column, Timestamp):
        return column.day
    return column if isinstance(column, Number) and not column.wraps else None


def positions(column: Column, array: pa.Array) -> Numbers:
    """A column's values as numbers on its axis."""
    numbers = arrays.to_numbers(array)
    return day_and_time(numbers, column.type)[0] if isinstance(column, Timestamp) else numbers


def cut_at(column: Column, edges: Numbers) -> Column:
    """The column with cells that start at these positions on its axis."""
    if isinstance(column, Timestamp):
        return replace(column, day=column.day.cut_at(edges))
    return column.cut_at(edges) if isinstance(column, Number) else column


def round_threshold(low: Any, high: Any, dtype: pa.DataType) -> Any:
    """Where a person would have put a threshold between two neighbouring positions. It may be either of them.

    >>> round_threshold(49.97, 50.02, pa.float64()), round_threshold(0, 160, pa.int64())
    (50.0, 0)
    """
    if dtype == pa.date32():
        starts = (int(np.datetime64(high, "D").astype(f"M8[{unit}]").astype("M8[D]").view(int)) for unit in "YMD")
        return next(day for day in starts if day > low)
    middle = low / 2 + high / 2 if isinstance(low, float) else (low + high) // 2
    between = [x for x in (high, low, *(round(middle, digits) for digits in range(-18, 16))) if low <= x <= high]
    return between[roundness(np.array(between)).argmax()]

"""The distribution of a column of numbers, in bounded memory and independent of how the rows were split.

Up to a cap on distinct values, `ValueCounts` holds the distribution exactly. Beyond it, values that are equally round
and agree in their leading bits share a bucket, with as many bits as the cap allows. Frequent values are still counted.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qtd_ray.codec.arrays import Numbers
from qtd_ray.codec.numbers.counts import Counts, Frequencies, ValueCounts, count
from qtd_ray.codec.numbers.digits import roundness


@dataclass(frozen=True, eq=False)
class WeightedValues:
    """A distribution as weighted values.

    Attributes:
        values: Distinct, and sorted.
        weights: The rows that each stands for, in units of `Distribution.unit`.
        support: The rows known to have exactly that value; or its subjects, if they are too few to keep it.
    """

    values: Numbers
    weights: NDArray[np.float64]
    support: Counts

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, which: slice | NDArray[np.bool_]) -> WeightedValues:
        return WeightedValues(self.values[which], self.weights[which], self.support[which])


@dataclass(frozen=True, eq=False)
class Distribution:
    """The summary of a `QuantileSketch`.

    Attributes:
        points: The finite values.
        frequencies: The counts of those that are known exactly.
        infinite: The rows at −∞ and at +∞.
        unit: The rows that a weight of 1 stands for. It is more than 1 where subjects repeat their own values.
    """

    points: WeightedValues
    frequencies: Frequencies
    infinite: Counts
    unit: float = 1.0

    @property
    def rows(self) -> int:
        return self.frequencies.rows + int(self.infinite.sum())


@dataclass(frozen=True, eq=False)
class _Buckets:
    """Sorted by roundness, then by value. The values in one agree in their first ``bits`` bits."""

    level: NDArray[np.int8]
    low: Numbers
    high: Numbers
    counts: Counts
    bits: int = 64

    @classmethod
    def of(cls, counted: ValueCounts) -> _Buckets:
        return cls(roundness(counted.values), counted.values, counted.values, counted.counts)

    @classmethod
    def join(cls, parts: list[_Buckets], cap: int) -> _Buckets:
        level, low, high, counts = (
            np.concatenate([getattr(part, name) for part in parts]) for name in ("level", "low", "high", "counts")
        )
        order = np.argsort(low, kind="stable")
        order = order[np.argsort(level[order], kind="stable")]
        level, low, high, counts = level[order], low[order], high[order], counts[order]
        parted_at = np.r_[0, np.where(level[1:] == level[:-1], _first_difference(low[:-1], low[1:]), 0)]
        fitting = int(np.searchsorted(np.bincount(parted_at, minlength=66).cumsum(), cap, "right")) - 1
        bits = min(fitting, *(part.bits for part in parts))
        starts = np.flatnonzero(parted_at <= bits)
        return cls(level[starts], low[starts], np.maximum.reduceat(high, starts), np.add.reduceat(counts, starts), bits)


def _first_difference(a: Numbers, b: Numbers) -> NDArray[np.intp]:
    """How many leading bits it takes to tell a from b. An integer's count from its highest one, as a float's do."""
    if a.dtype.kind == "f":
        return 65 - _bit_length(a.view(np.uint64) ^ b.view(np.uint64))
    x, y = np.abs(a).view(np.uint64), np.abs(b).view(np.uint64)
    return np.select([a == b, (a < 0) != (b < 0)], [65, 0], _bit_length(x | y) - _bit_length(x ^ y) + 1)


def _bit_length(x: NDArray[np.uint64]) -> NDArray[np.intp]:
    # Clearing the bit below the highest keeps the conversion from rounding up to the next power of two.
    return np.frexp((x & ~(x >> np.uint64(1))).astype(np.float64))[1].astype(np.intp)


@dataclass(frozen=True, eq=False)
class QuantileSketch:
    """The values of a numeric column. Infinite ones are only counted, below and above."""

    counted: ValueCounts
    infinite: Counts
    buckets: _Buckets | None = None

    @classmethod
    def of(cls, values: Numbers, cap: int) -> QuantileSketch:
        infinite = np.array([np.count_nonzero(values == -np.inf), np.count_nonzero(values == np.inf)])
        finite = values[np.isfinite(values)] if infinite.any() else values
        whole = ValueCounts(*count(finite), len(finite), cap)
        counted = whole.bounded()
        return cls(counted, infinite, None if counted.exact else _Buckets.join([_Buckets.of(whole)], cap))

    def merge(self, other: QuantileSketch) -> QuantileSketch:
        counted, infinite = self.counted.merge(other.counted), self.infinite + other.infinite
        if counted.exact:
            return QuantileSketch(counted, infinite)
        parts = [each.buckets or _Buckets.of(each.counted) for each in (self, other)]
        return QuantileSketch(counted, infinite, _Buckets.join(parts, counted.cap))

    def summary(self) -> Distribution:
        frequencies = self.counted.summary()
        return Distribution(self._points(frequencies.values, frequencies.counts), frequencies, self.infinite)

    def _points(self, spikes: Numbers, counts: Counts) -> WeightedValues:
        """Every finite value; beyond the cap, the spikes, and each bucket's other rows shared between its two ends."""
        if (buckets := self.buckets) is None:
            return WeightedValues(spikes, counts.astype(np.float64), counts)
        rest, counts = buckets.counts.copy(), counts.copy()
        for i, (spike, level) in enumerate(zip(spikes, roundness(spikes), strict=True)):
            start, stop = np.searchsorted(buckets.level, level), np.searchsorted(buckets.level, level, "right")
            home = start + np.searchsorted(buckets.low[start:stop], spike, "right") - 1
            counts[i] = min(counts[i], rest[home])
            rest[home] -= counts[i]
        support = np.where(buckets.low == buckets.high, rest, 1)
        values = np.concatenate([spikes, buckets.low, buckets.high])
        distinct, halves = count(values, np.concatenate([2 * counts, rest, rest]))
        _, certain = count(values, np.concatenate([counts, support, buckets.low != buckets.high]))
        return WeightedValues(distinct, halves / 2, certain)[halves > 0]

"""The distribution of a column of numbers, in bounded memory and independent of how the rows were split.

While a `Tally` is exact, it is the distribution. Beyond its cap, values that are equally round and agree in their
leading bits share a bucket, with as many bits as the cap allows; the tally still knows the spikes.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qtd_ray.codec.arrays import Numbers
from qtd_ray.codec.numbers.digits import roundness
from qtd_ray.codec.numbers.tally import Counts, Tally, count


@dataclass(frozen=True, eq=False)
class Points:
    """A distribution as weighted values.

    Attributes:
        values: Distinct, and sorted.
        weights: The rows that each stands for.
        sure: The rows known to have exactly that value.
    """

    values: Numbers
    weights: NDArray[np.float64]
    sure: Counts

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, which: slice | NDArray[np.bool_]) -> Points:
        return Points(self.values[which], self.weights[which], self.sure[which])


@dataclass(frozen=True, eq=False)
class _Buckets:
    """Sorted by roundness, then by value. The values in one agree in their first ``bits`` bits."""

    level: NDArray[np.int8]
    low: Numbers
    high: Numbers
    counts: Counts
    bits: int = 64

    @classmethod
    def of(cls, tally: Tally) -> _Buckets:
        return cls(roundness(tally.values), tally.values, tally.values, tally.counts)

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
class Sketch:
    """The values of a numeric column. Infinite ones are only counted, below and above."""

    tally: Tally
    infinite: Counts
    buckets: _Buckets | None = None

    @classmethod
    def of(cls, values: Numbers, cap: int) -> Sketch:
        infinite = np.array([np.count_nonzero(values == -np.inf), np.count_nonzero(values == np.inf)])
        finite = values[np.isfinite(values)] if infinite.any() else values
        whole = Tally(*count(finite), len(finite), cap)
        tally = whole.bounded()
        return cls(tally, infinite, None if tally.exact else _Buckets.join([_Buckets.of(whole)], cap))

    @property
    def rows(self) -> int:
        return self.tally.rows + int(self.infinite.sum())

    def merge(self, other: Sketch) -> Sketch:
        tally, infinite = self.tally.merge(other.tally), self.infinite + other.infinite
        if tally.exact:
            return Sketch(tally, infinite)
        parts = [each.buckets or _Buckets.of(each.tally) for each in (self, other)]
        return Sketch(tally, infinite, _Buckets.join(parts, tally.cap))

    def points(self) -> Points:
        """Every finite value; beyond the cap, the spikes, and each bucket's other rows shared between its two ends."""
        spikes, counts = self.tally.known()
        if (buckets := self.buckets) is None:
            return Points(spikes, counts.astype(np.float64), counts)
        rest, counts = buckets.counts.copy(), counts.copy()
        for i, (spike, level) in enumerate(zip(spikes, roundness(spikes), strict=True)):
            start, stop = np.searchsorted(buckets.level, level), np.searchsorted(buckets.level, level, "right")
            home = start + np.searchsorted(buckets.low[start:stop], spike, "right") - 1
            counts[i] = min(counts[i], rest[home])
            rest[home] -= counts[i]
        sure = np.where(buckets.low == buckets.high, rest, 1)
        values = np.concatenate([spikes, buckets.low, buckets.high])
        distinct, halves = count(values, np.concatenate([2 * counts, rest, rest]))
        _, certain = count(values, np.concatenate([counts, sure, buckets.low != buckets.high]))
        return Points(distinct, halves / 2, certain)[halves > 0]

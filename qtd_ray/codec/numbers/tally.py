"""Counting by row, or by subject: a value that one person has in fifty rows is as rare as if it were in one."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qtd_ray.codec.arrays import Mask, Numbers
from qtd_ray.codec.numbers.counts import Counts, Frequencies, ValueCounts, Values, hashes
from qtd_ray.codec.numbers.sketch import Distribution, QuantileSketch, WeightedValues

_UNIT_PRIOR = 20
"""A few people who repeat a value should not set a whole column's `Distribution.unit`. This many others are assumed."""


@dataclass(frozen=True, eq=False)
class Witnesses:
    """For each value, up to ``most`` of the subjects that have it: enough to tell whether that many do.

    Attributes:
        values: Ascending numbers, with one entry for each of their ``subjects``.
    """

    values: Numbers
    subjects: NDArray[Any]
    most: int

    @classmethod
    def of(cls, values: Numbers, subjects: NDArray[Any], most: int) -> Witnesses:
        order = np.lexsort((subjects, values))
        values, subjects, new = values[order], subjects[order], np.ones(len(order), bool)
        new[1:] = (values[1:] != values[:-1]) | (subjects[1:] != subjects[:-1])
        values, subjects = values[new], subjects[new]
        kept = np.arange(len(values)) - values.searchsorted(values) < most
        return cls(values[kept], subjects[kept], most)

    def merge(self, other: Witnesses) -> Witnesses:
        return Witnesses.of(np.r_[self.values, other.values], np.r_[self.subjects, other.subjects], self.most)

    def count(self, values: Numbers) -> Counts:
        """How many subjects have each value, up to `most`."""
        return self.values.searchsorted(values, "right") - self.values.searchsorted(values)

    def within(self, values: Numbers, min_count: int) -> Mask:
        """Which values have ``min_count`` subjects at or beyond them, on both sides."""
        lowest, highest = self._extremes()
        if len(lowest) < min_count:
            return np.zeros(len(values), bool)
        return (values >= self.values[lowest[min_count - 1]]) & (values <= self.values[highest[min_count - 1]])

    def among(self, values: Numbers) -> Witnesses:
        """Those of these values alone, and of the extremes."""
        kept = np.isin(self.values, values)
        kept[np.concatenate(self._extremes())] = True
        return Witnesses(self.values[kept], self.subjects[kept], self.most)

    def _extremes(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """From each end inwards, where the first `most` subjects first occur."""
        low, high = (np.sort(np.unique(self.subjects[::way], return_index=True)[1])[: self.most] for way in (1, -1))
        return low, len(self.subjects) - 1 - high


def _keys(values: Values) -> Numbers:
    return values if isinstance(values, np.ndarray) else hashes(values)


@dataclass(frozen=True, eq=False)
class CountsBySubject:
    """`ValueCounts` that know how many subjects have each value."""

    counted: ValueCounts
    witnesses: Witnesses

    @classmethod
    def of(cls, counted: ValueCounts, witnesses: Witnesses) -> CountsBySubject:
        return cls(counted, witnesses if counted.exact else witnesses.among(_keys(counted.values)))

    def merge(self, other: CountsBySubject) -> CountsBySubject:
        return self.of(self.counted.merge(other.counted), self.witnesses.merge(other.witnesses))

    def summary(self) -> Frequencies:
        frequencies = self.counted.summary()
        return replace(frequencies, subjects=self.witnesses.count(_keys(frequencies.values)))


@dataclass(frozen=True, eq=False)
class SketchBySubject:
    """A `QuantileSketch` that knows how many subjects have each value, and whose the extremes are."""

    sketch: QuantileSketch
    witnesses: Witnesses
    min_count: int

    @classmethod
    def of(cls, sketch: QuantileSketch, witnesses: Witnesses, min_count: int) -> SketchBySubject:
        return cls(sketch, CountsBySubject.of(sketch.counted, witnesses).witnesses, min_count)

    def merge(self, other: SketchBySubject) -> SketchBySubject:
        return self.of(self.sketch.merge(other.sketch), self.witnesses.merge(other.witnesses), self.min_count)

    def summary(self) -> Distribution:
        """A value of a few subjects weighs one for each, however many rows they have, so no cell forms around it."""
        numbers = self.sketch.summary()
        points, frequencies = numbers.points, CountsBySubject(self.sketch.counted, self.witnesses).summary()
        counted = np.isin(points.values, frequencies.values)
        subjects = np.where(counted, self.witnesses.count(points.values), 1)
        shared, inside = subjects == self.witnesses.most, self.witnesses.within(points.values, self.min_count)
        few = counted & inside & ~shared
        unit = float((points.weights[few].sum() + _UNIT_PRIOR) / (subjects[few].sum() + _UNIT_PRIOR))
        unit = unit if frequencies.complete else 1.0
        support = np.where(shared, points.support, subjects) * inside
        # The extremes stand for one subject too few, so `retained` starts at the first value inside them.
        for end in (0, -1) if len(points) else ():
            support[end] = support[end] if inside[end] else self.min_count - 1
        weighted = WeightedValues(points.values, np.where(few, subjects, points.weights / unit), support)
        return Distribution(weighted, frequencies, numbers.infinite, unit)


@dataclass(frozen=True, eq=False)
class Tally:
    """How to count one piece of a table.

    Attributes:
        cap: About how many distinct values a statistic may hold.
        subjects: A hash of each row's subject, if the table has subjects.
    """

    cap: int
    min_count: int = 1
    subjects: NDArray[np.uint64] | None = None

    def rows(self, chosen: Mask) -> Tally:
        """The tally of some of the rows."""
        return self if self.subjects is None else replace(self, subjects=self.subjects[chosen])

    def capped(self, cap: int) -> Tally:
        return replace(self, cap=cap)

    def counts(self, values: Values) -> ValueCounts | CountsBySubject:
        """The statistic of one value for each row."""
        counted = ValueCounts.of(values, self.cap)
        if self.subjects is None:
            return counted
        return CountsBySubject.of(counted, Witnesses.of(_keys(values), self.subjects, max(self.min_count, 2)))

    def sketch(self, values: Numbers) -> QuantileSketch | SketchBySubject:
        """The statistic of one number for each row."""
        sketch, finite = QuantileSketch.of(values, self.cap), np.isfinite(values)
        if self.subjects is None:
            return sketch
        witnesses = Witnesses.of(values[finite], self.subjects[finite], max(self.min_count, 2))
        return SketchBySubject.of(sketch, witnesses, self.min_count)

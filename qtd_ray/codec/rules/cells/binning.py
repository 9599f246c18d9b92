"""The sample as the searches for rules about cells see it: each column in bins, and the pairs worth a look."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import log

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from qtd_ray.codec import arrays
from qtd_ray.codec.arrays import Mask, Numbers
from qtd_ray.codec.columns.base import Column
from qtd_ray.codec.columns.categorical import Category
from qtd_ray.codec.columns.numeric import Number
from qtd_ray.codec.rules.cells.axis import axis_of, positions

FALSE_ALARMS = 1e-3
"""At most this share of the tables of independent columns gets a rule from a search."""

MOST_EXCEPTIONS = 0.05
"""A rule that nearly holds is broken by at most this share of the rows that would break it by chance."""

MOST_TABLE = 1 << 20
"""Two columns with more pairs of bins than this have too few rows for each to be worth a `crosstab`."""

_MOST_BINS = 256
_MOST_CODES = 12
"""A number with no more values than this, such as a month or a grade, is searched as a category too."""
_SPIKE_SHARE = 0.02
"""Zero, or a value at one end, stands apart from a number's others if it is in this share of the rows."""
_MOST_PAIRS = 3000
_LEAST_PARTNERS = 4
_FEATURES = 4

Indices = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class BinnedColumn:
    """One column of the n sampled rows. Null is its last bin, if it is ever null.

    The bins of a category or of a number with few values are its cells. Those of other numbers are finer than cells,
    so that a threshold inside a cell can be seen.

    Attributes:
        column: Its encoding.
        bins: (n,) the bin of each row.
        level: (K,) the level of each bin. A rule may name any set of levels. They are the bins, except that a number
            that is no code has just three: a spike such as 0, the other values, and null.
        lows: The least position on the axis in each of the leading bins, which lie along a line.
        highs: The greatest.
    """

    column: Column
    bins: Indices
    level: Indices
    lows: Numbers
    highs: Numbers

    @classmethod
    def of(cls, column: Column, array: pa.Array) -> BinnedColumn:
        if (axis := axis_of(column)) is None and not isinstance(column, Category):  # Only null can be named.
            bins, size = (~arrays.present(array) & column.nullable).astype(np.intp), 1 + column.nullable
            lows = highs = np.zeros(0)
        elif axis is None or axis.is_enumerated:
            bins, size = column.encode(array)[0].clip(0).astype(np.intp), column.fields[0].size
            lows = highs = axis.spikes if axis else np.zeros(0)
        else:
            valid = arrays.present(array)
            along, lows, highs = _fine_bins(positions(column, array)[valid].clip(*axis.bounds), _special(axis))
            bins, size = np.full(len(valid), len(lows)), len(lows) + column.nullable
            bins[valid] = along
        if axis is None or _is_code(axis):
            return cls(column, bins, np.arange(size), lows, highs)
        rows = np.bincount(bins, minlength=size)[: len(lows)] * np.isin(lows, _special(axis))
        spike = rows >= max(int(rows.max(initial=0)), _SPIKE_SHARE * len(bins))
        spike &= spike.cumsum() == 1
        return cls(column, bins, np.r_[spike, [1 + spike.any()] * column.nullable].astype(np.intp), lows, highs)

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def size(self) -> int:
        """K, the number of bins."""
        return len(self.level)

    @property
    def line(self) -> int:
        """How many of the leading bins lie along a line."""
        return len(self.lows)

    def bins_within(self, cells: Mask, column: Column) -> Mask:
        """The bins that start in these cells of ``column``, which is its own as it is cut now."""
        if (axis := axis_of(column)) is None:
            return cells if isinstance(column, Category) else cells[[0, -1]][: self.size]
        return np.append(cells[axis.edges.searchsorted(self.lows, "right")], cells[-1:])[: self.size]

    @cached_property
    def is_many_valued(self) -> bool:
        axis = axis_of(self.column)
        return axis is not None and not axis.is_enumerated

    @cached_property
    def is_measure(self) -> bool:
        """Whether it is a number whose values share levels."""
        axis = axis_of(self.column)
        return axis is not None and not _is_code(axis)

    @cached_property
    def rows(self) -> Indices:
        """(K,) the rows in each bin."""
        return np.bincount(self.bins, minlength=self.size)

    @cached_property
    def levels(self) -> Indices:
        """(n,) the level of each row."""
        return self.level[self.bins]

    @cached_property
    def level_rows(self) -> Indices:
        """(L,) the rows at each level."""
        return np.bincount(self.levels, minlength=self.level.max(initial=0) + 1)


@dataclass(frozen=True, eq=False)
class BinnedSample:
    """The columns that vary in the sample, in the table's order."""

    columns: tuple[BinnedColumn, ...]

    @classmethod
    def of(cls, columns: Mapping[str, Column], sample: Mapping[str, pa.Array]) -> BinnedSample:
        binned = (BinnedColumn.of(column, sample[name]) for name, column in columns.items() if name in sample)
        return cls(tuple(each for each in binned if np.count_nonzero(each.rows) > 1))

    @property
    def significance(self) -> float:
        """The nats of evidence that a rule needs, beyond those that it takes to write it for its pair of columns."""
        return 2 * log(max(len(self.columns), 1)) - log(FALSE_ALARMS)

    @cached_property
    def pairs(self) -> list[tuple[BinnedColumn, BinnedColumn]]:
        """Each column with those before it; in a wide table, with those few that it is most correlated with."""
        columns, count = self.columns, len(self.columns)
        if count * (count - 1) // 2 <= _MOST_PAIRS:
            return [(earlier, later) for k, later in enumerate(columns) for earlier in columns[:k]]
        strength, partners = _correlations(columns).round(3), max(_LEAST_PARTNERS, _MOST_PAIRS // count)
        return [
            (columns[j], columns[k])
            for k in range(count)
            for j in np.sort(np.argsort(-strength[k, :k], kind="stable")[:partners])
            if strength[k, j]
        ]


def _is_code(axis: Number) -> bool:
    return axis.is_enumerated and len(axis.spikes) <= _MOST_CODES


def _special(axis: Number) -> Numbers:
    """The values with a cell to themselves that may mean "none" or "unknown": zero, and those at the ends."""
    return np.intersect1d(axis.spikes, [0, *axis.bounds])


def _fine_bins(x: Numbers, alone: Numbers) -> tuple[Indices, Numbers, Numbers]:
    """The bin of each number, and the least and the greatest in each bin. Each of ``alone`` has its own."""
    values, value, counts = np.unique(x, return_inverse=True, return_counts=True)
    rank = np.arange(len(values)) if len(values) <= _MOST_BINS else (counts.cumsum() - 1) * _MOST_BINS // len(x)
    apart = np.isin(values, alone)
    first = (np.diff(rank, prepend=-1) > 0) | apart | np.roll(apart, 1)
    return (first.cumsum() - 1)[value], values[first], values[np.roll(first, -1)]


def crosstab(a: Indices, b: Indices, shape: tuple[int, int]) -> Indices:
    """How many rows have each pair of codes."""
    return np.bincount(a * shape[1] + b, minlength=shape[0] * shape[1]).reshape(shape)


def _correlations(columns: tuple[BinnedColumn, ...]) -> NDArray[np.float32]:
    """For each pair of columns, the largest correlation of some levels of one with levels or ranks of the other."""
    features, is_level, starts = [], [], [0]
    for column in columns:
        occurring = int(np.count_nonzero(column.level_rows))
        group = (np.argsort(np.argsort(-column.level_rows, kind="stable")) % _FEATURES)[column.levels]
        own = [group == k for k in range(int(occurring <= 2), min(occurring, _FEATURES))]
        is_level += [True] * len(own) + [False] * column.is_measure
        for each in own + [column.bins] * column.is_measure:
            features.append(((each - each.mean()) / each.std()).astype(np.float32))
        starts.append(len(features))
    every, levels = np.array(features), np.flatnonzero(is_level)
    owner = np.searchsorted(starts, levels, "right") - 1
    strength = np.zeros((len(columns), len(columns)), np.float32)
    for start, stop in pairwise([*range(0, len(levels), _MOST_BINS), len(levels)]):
        products = np.abs(every[levels[start:stop]] @ every.T) / every.shape[1]
        np.maximum.at(strength, owner[start:stop], np.maximum.reduceat(products, starts[:-1], axis=1))
    return np.maximum(strength, strength.T)

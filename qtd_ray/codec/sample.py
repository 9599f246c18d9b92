"""A bounded sample of a table's rows, in which rules and identifiers are searched for.

The distinct rows with the least hashes are kept, each with its count. So the sample is the same however the table was
split or ordered, and a row that repeats a million times cannot crowd the others out.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from qtd_ray.codec import arrays
from qtd_ray.codec.numbers.counts import Counts, hashes

Hashes = NDArray[np.uint64]

_MOST_PAIRS, _FEWEST_PAIRS = 256, 10


@dataclass(frozen=True, eq=False)
class RowSample:
    """Up to ``cap`` distinct rows, or one row each of as many subjects. Columns that hold lists are left out.

    Attributes:
        columns: Their values, in plain types.
        keys: The hashes of the rows, or of their subjects, ascending.
        ranks: The hashes of the rows. A subject's row with the least is the one kept.
        counts: How many rows of the table have each key.
    """

    columns: Mapping[str, pa.Array]
    keys: Hashes
    ranks: Hashes
    counts: Counts
    cap: int

    @classmethod
    def of(cls, table: Mapping[str, pa.Array], rows: int, cap: int, subjects: Hashes | None = None) -> RowSample:
        columns = {name: array for name, array in table.items() if not arrays.is_list(array.type)}
        ranks = _row_hashes(columns, rows)
        return cls(columns, ranks if subjects is None else subjects, ranks, np.ones(rows, np.int64), cap)._bounded()

    def merge(self, other: RowSample) -> RowSample:
        columns = {name: pa.concat_arrays([array, other.columns[name]]) for name, array in self.columns.items()}
        keys, ranks = np.r_[self.keys, other.keys], np.r_[self.ranks, other.ranks]
        return RowSample(columns, keys, ranks, np.r_[self.counts, other.counts], self.cap)._bounded()

    def summary(self) -> dict[str, pa.Array]:
        """The rows, each as often as the table has it; or in proportion, where that would pass the cap."""
        share = min(1, self.cap / max(int(self.counts.sum()), 1))
        rows = np.repeat(np.arange(len(self.keys)), np.maximum(1, np.rint(self.counts * share)).astype(np.intp))
        return {name: arrays.take(array, rows) for name, array in self.columns.items()}

    @property
    def distinct(self) -> int:
        """How many keys the table has. Beyond the cap, it is estimated from how small their hashes are."""
        return len(self.keys) if len(self.keys) < self.cap else round(self.cap * 2.0**64 / float(self.keys[-1]))

    def _bounded(self) -> RowSample:
        # Sorting values is many times faster than sorting their places, so that is done for the kept rows alone.
        ascending = np.sort(self.keys)
        keys = np.r_[ascending[:1], ascending[1:][ascending[1:] != ascending[:-1]]][: self.cap]
        rows = np.flatnonzero(self.keys <= keys.max(initial=0))
        rows = rows[self.ranks[rows].argsort(kind="stable")]
        _, first, group = np.unique(self.keys[rows], return_index=True, return_inverse=True)
        columns = {name: arrays.take(array, rows[first]) for name, array in self.columns.items()}
        counts = np.bincount(group, self.counts[rows]).astype(np.int64)
        return RowSample(columns, keys, self.ranks[rows[first]], counts, self.cap)


@dataclass(frozen=True, eq=False)
class SampledRows:
    """The rows of a `RowSample`, by column, for what they show of the groups in a table."""

    columns: Mapping[str, pa.Array] = field(default_factory=dict)

    def distinct(self, name: str) -> pa.Array:
        """A column's distinct values, in a random order."""
        if name not in self.columns:
            return pa.nulls(0)
        rows = np.flatnonzero(arrays.present(self.columns[name]))
        first = np.unique(self._words[self._places[name]][rows], return_index=True)[1]
        return arrays.take(self.columns[name], rows[np.sort(first)])

    def constant_within(self, name: str) -> list[str]:
        """The other columns that vary, but hardly ever between rows that have the same value in this one."""
        if name not in self.columns:
            return []
        own, rows = self._words[self._places[name]], np.flatnonzero(arrays.present(self.columns[name]))
        rows = rows[hashes(own[rows]).argsort(kind="stable")]
        pairs = np.flatnonzero(own[rows[1:]] == own[rows[:-1]])
        if len(pairs) < _FEWEST_PAIRS:
            return []
        pairs = pairs[:: -(-len(pairs) // _MOST_PAIRS)]
        first, second = self._words[:, rows[pairs]], self._words[:, rows[pairs + 1]]
        agree, by_chance = (first == second).mean(1), (first == np.roll(first, len(pairs) // 2, 1)).mean(1)
        constant = (agree >= 0.97) & (by_chance < 0.85) & (by_chance ** len(pairs) < 1e-5)
        return [other for other, holds in zip(self.columns, constant, strict=True) if holds and other != name]

    def turns(self, name: str, along: str) -> float:
        """At what share of the values of ``along`` a column turns between rising and falling: near 0 for a curve."""
        _, rows = np.unique(arrays.to_numbers(self.columns[along]), return_index=True)
        column = self.columns[name]
        values = self._words[self._places[name]] if arrays.is_text(column.type) else arrays.to_numbers(column)
        before, after = values.take(rows[:-1]), values.take(rows[1:])
        rising = (after > before).compress(after != before)
        return np.count_nonzero(rising[1:] != rising[:-1]) / len(rows)

    @cached_property
    def _words(self) -> Hashes:
        return np.array([_words(each) for each in self.columns.values()])

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.columns)}


def subject_hashes(table: Mapping[str, pa.Array], subject: str) -> Hashes:
    """A hash of each row's subject. A row that has none counts as a subject of its own."""
    own, named = hashes(_words(table[subject])), arrays.present(table[subject])
    if named.all():
        return own
    columns = {name: array for name, array in table.items() if not arrays.is_list(array.type)}
    return np.where(named, own, _row_hashes(columns, len(own)))


def _row_hashes(columns: Mapping[str, pa.Array], rows: int) -> Hashes:
    hashed = np.zeros(rows, np.uint64)
    for array in columns.values():
        hashed = hashes(hashed + _words(array))
    return hashed


def _words(array: pa.Array) -> Hashes:
    """64 bits for each value, which tell it from other values and from null."""
    if pa.types.is_null(array.type):
        return np.zeros(len(array), np.uint64)
    if arrays.is_text(array.type) or arrays.is_wide(array.type):
        coded = array.cast(pa.large_string()).fill_null("").dictionary_encode()
        words = hashes(coded.dictionary)[coded.indices.to_numpy()]
    else:
        words = arrays.to_numbers(array).view(np.uint64)
    return np.where(arrays.present(array), words, np.uint64(0x9E3779B97F4A7C15))

"""A bounded sample of a table's rows, in which rules are searched for.

The distinct rows with the least hashes are kept, each with its count. So the sample is the same however the table was
split or ordered, and a row that repeats a million times cannot crowd the others out.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from qtd_ray.codec import arrays
from qtd_ray.codec.numbers.counts import Counts, hashes


@dataclass(frozen=True, eq=False)
class RowSample:
    """Up to ``cap`` distinct rows, without the columns that hold lists.

    Attributes:
        columns: Their values, in plain types.
        keys: Their hashes, ascending.
        counts: How often the table has each.
    """

    columns: Mapping[str, pa.Array]
    keys: NDArray[np.uint64]
    counts: Counts
    cap: int

    @classmethod
    def of(cls, table: Mapping[str, pa.Array], rows: int, cap: int) -> RowSample:
        columns = {name: array for name, array in table.items() if not arrays.is_list(array.type)}
        keys = np.zeros(rows, np.uint64)
        for array in columns.values():
            keys = hashes(keys + _words(array))
        return cls(columns, keys, np.ones(rows, np.int64), cap)._bounded()

    def merge(self, other: RowSample) -> RowSample:
        columns = {name: pa.concat_arrays([array, other.columns[name]]) for name, array in self.columns.items()}
        return RowSample(columns, np.r_[self.keys, other.keys], np.r_[self.counts, other.counts], self.cap)._bounded()

    def summary(self) -> dict[str, pa.Array]:
        """The rows, each as often as the table has it; or in proportion, where that would pass the cap."""
        share = min(1, self.cap / max(self.counts.sum(), 1))
        rows = np.repeat(np.arange(len(self.keys)), np.maximum(1, np.rint(self.counts * share)).astype(np.intp))
        return {name: arrays.take(array, rows) for name, array in self.columns.items()}

    def _bounded(self) -> RowSample:
        # Sorting values is many times faster than sorting their places, so that is done for the kept rows alone.
        ascending = np.sort(self.keys)
        keys = np.r_[ascending[:1], ascending[1:][ascending[1:] != ascending[:-1]]][: self.cap]
        rows = np.flatnonzero(self.keys <= keys.max(initial=0))
        _, first, group = np.unique(self.keys[rows], return_index=True, return_inverse=True)
        columns = {name: arrays.take(array, rows[first]) for name, array in self.columns.items()}
        return RowSample(columns, keys, np.bincount(group, self.counts[rows]).astype(np.int64), self.cap)


def _words(array: pa.Array) -> NDArray[np.uint64]:
    """64 bits for each value, which tell it from other values and from null."""
    if pa.types.is_null(array.type):
        return np.zeros(len(array), np.uint64)
    if arrays.is_text(array.type):
        coded = array.cast(pa.large_string()).fill_null("").dictionary_encode()
        words = hashes(coded.dictionary)[coded.indices.to_numpy()]
    else:
        words = arrays.to_numbers(array).view(np.uint64)
    return np.where(arrays.present(array), words, np.uint64(0x9E3779B97F4A7C15))

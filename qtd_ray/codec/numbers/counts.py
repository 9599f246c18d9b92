"""Value counts in bounded memory, which merge to the same result however the rows were split.

Counts are exact up to a cap on distinct values. Beyond it, Misra–Gries keeps every frequent value as a candidate, and
a count sketch says how frequent each is. The candidates' own counts depend on the split; the sketch, a sum, does not.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from qtd_ray.codec.arrays import take
from qtd_ray.codec.limits import MOST_LEVELS

Values = Any
"""A NumPy array of numbers, or an Arrow array of large strings without nulls."""
Counts = NDArray[np.int64]

_DEPTH = 5


@dataclass(frozen=True, eq=False)
class Frequencies:
    """The summary of `ValueCounts`.

    Attributes:
        values: Distinct values; numbers are sorted.
        counts: The rows of each.
        rows: How many values were counted.
        complete: Whether these are all the values, with exact counts. If not, they are the frequent ones, estimated.
        unique: Whether hardly any row shares its value with another.
        mean_count: The mean over the rows of how many rows have their value.
        subjects: If the table has subjects, how many have each value. They are counted only up to ``min_count``.
    """

    values: Values
    counts: Counts
    rows: int
    complete: bool = True
    unique: bool = False
    mean_count: float = 1.0
    subjects: Counts | None = None

    def frequent(self, min_count: int) -> tuple[Values, Counts]:
        """The values that get a cell as categories, most frequent first; equally frequent ones in sorted order."""
        kept = np.flatnonzero((self.counts if self.subjects is None else self.subjects) >= min_count)
        if not isinstance(self.values, np.ndarray):
            kept = kept[pc.sort_indices(select(self.values, kept)).to_numpy()]
        kept = kept[np.argsort(-self.counts[kept], kind="stable")][:MOST_LEVELS]
        return select(self.values, kept), self.counts[kept]


@dataclass(frozen=True, eq=False)
class ValueCounts:
    """How often each value occurs.

    Attributes:
        values: The distinct values; numbers are sorted.
        counts: Their rows: exact, or else lower bounds that are short by at most rows / cap.
        rows: How many values were counted.
        cap: The most distinct values to hold.
        sketch: (depth, cap / 4) signed sums by hash, once there were more distinct values than that.
    """

    values: Values
    counts: Counts
    rows: int
    cap: int
    sketch: Counts | None = None

    @classmethod
    def of(cls, values: Values, cap: int) -> ValueCounts:
        return cls(*count(values), len(values), cap).bounded()

    @property
    def exact(self) -> bool:
        return self.sketch is None

    def merge(self, other: ValueCounts) -> ValueCounts:
        join = np.concatenate if isinstance(self.values, np.ndarray) else pa.concat_arrays
        values, counts = count(join([self.values, other.values]), np.concatenate([self.counts, other.counts]))
        sketch = None if self.exact and other.exact else self._sketched() + other._sketched()
        return ValueCounts(values, counts, self.rows + other.rows, self.cap, sketch).bounded()

    def bounded(self) -> ValueCounts:
        """The same counts, cut down to the cap."""
        if len(self.counts) <= self.cap:
            return self
        counts = self.counts - np.sort(self.counts)[-self.cap - 1]
        kept = np.flatnonzero(counts > 0)
        return ValueCounts(select(self.values, kept), counts[kept], self.rows, self.cap, self._sketched())

    def summary(self) -> Frequencies:
        """Every value and its count; beyond the cap, those in at least 64 / cap of the rows, with close estimates."""
        # The sum of squared counts equals the rows only if no value repeats. A count sketch estimates that sum.
        squares = np.square(self.counts if self.sketch is None else self.sketch, dtype=float).sum(axis=-1).mean()
        mean_count = float(squares / max(self.rows, 1))
        unique = mean_count <= (1.01 if self.exact else 1.05)
        if self.sketch is None:
            return Frequencies(self.values, self.counts, self.rows, True, unique, mean_count)
        least = 64 * self.rows / self.cap
        candidates = select(self.values, np.flatnonzero(self.counts >= least / 4))
        slots = zip(self.sketch, self._slots(candidates), strict=True)
        counts = np.median([row[slot] * sign for row, (slot, sign) in slots], axis=0).astype(np.int64)
        frequent = np.flatnonzero(counts >= least)
        return Frequencies(select(candidates, frequent), counts[frequent], self.rows, False, unique, mean_count)

    def _sketched(self) -> Counts:
        if self.sketch is not None:
            return self.sketch
        rows = [np.bincount(slot, sign * self.counts, self.cap // 4) for slot, sign in self._slots(self.values)]
        return np.array(rows).astype(np.int64)

    def _slots(self, values: Values) -> list[tuple[Counts, Counts]]:
        slots, hashed = [], hashes(values)
        for _ in range(_DEPTH):
            hashed = _mix(hashed)
            signed = hashed.view(np.int64)
            slots.append((signed & (self.cap // 4 - 1), signed >> 63 | 1))
        return slots


def count(values: Values, weights: Counts | None = None) -> tuple[Values, Counts]:
    """The distinct values, and the total weight of each."""
    if not isinstance(values, np.ndarray):
        coded = values.dictionary_encode()
        return coded.dictionary, np.bincount(coded.indices.to_numpy(), weights).astype(np.int64)
    if weights is None or not len(values):
        return np.unique(values, return_counts=True)
    order = np.argsort(values, kind="stable")  # Linear time on the two sorted halves of a merge.
    values = values[order]
    starts = np.flatnonzero(np.r_[True, values[1:] != values[:-1]])
    return values[starts], np.add.reduceat(weights[order], starts)


def select(values: Values, indices: NDArray[np.intp]) -> Values:
    return values[indices] if isinstance(values, np.ndarray) else take(values, indices)


def hashes(values: Values) -> NDArray[np.uint64]:
    """64 well-mixed bits per value, the same in every process."""
    if isinstance(values, np.ndarray):
        return _mix(values.view(np.uint64))
    offsets = np.frombuffer(values.buffers()[1], np.int64)[values.offset : values.offset + len(values) + 1]
    text = np.frombuffer(values.buffers()[2] or b"", np.uint8)
    starts, lengths = offsets[:-1], np.diff(offsets)
    hashed, longer = lengths.astype(np.uint64), np.arange(len(values))
    for position in range(min(lengths.max(initial=0), 256)):  # FNV-1a; a long text is known by its start and length.
        longer = longer[lengths[longer] > position]
        hashed[longer] = (hashed[longer] ^ text[starts[longer] + position]) * np.uint64(0x100000001B3)
    return _mix(hashed)


def _mix(x: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64."""
    x = x + np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ x >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return x ^ x >> np.uint64(31)

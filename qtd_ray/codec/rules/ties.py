"""Columns that often repeat another's value exactly, as when a bill is paid in full.

Cells cannot say that: two numbers in matching cells are still drawn apart. So such a column gets one more small
field, which says which earlier column it equals, if any.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from qtd_ray.bits import FREE, Cells, Field
from qtd_ray.codec import arrays
from qtd_ray.codec.arrays import Mask, Numbers
from qtd_ray.codec.columns.base import field_of
from qtd_ray.codec.columns.numeric import Quantity
from qtd_ray.codec.numbers.tally import Counts, Tally, hashes
from qtd_ray.codec.rules.draft import Draft

MOST_SOURCES = 3
LEAST_SHARE = 0.01
_MOST_PAIRS = 4096
_BINS = 256


def _bins(values: Numbers) -> NDArray[np.uint8]:
    return hashes(values).astype(np.uint8)


@dataclass(frozen=True, eq=False)
class Matches:
    """For pairs of columns of one type, the rows in which they are equal.

    Rows are counted by a hash of the value, so that shared spikes such as 0 can be left out once they are known.
    In a wide table each column is compared with only the nearest before it.
    """

    pairs: Mapping[tuple[str, str], Counts]

    @classmethod
    def of(cls, columns: Mapping[str, pa.Array]) -> Matches:
        earlier: dict[pa.DataType, list[tuple[str, Numbers, Mask]]] = defaultdict(list)
        pairs, reach = {}, max(1, _MOST_PAIRS // max(len(columns), 1))
        for name, array in columns.items():
            values, valid, bins = arrays.to_numbers(array), arrays.present(array), None
            for source, others, also_valid in earlier[array.type]:
                if (equal := values == others).any():
                    bins = _bins(values) if bins is None else bins
                    pairs[source, name] = np.bincount(np.compress(equal & valid & also_valid, bins), minlength=_BINS)
            earlier[array.type] = [*earlier[array.type], (name, values, valid)][-reach:]
        return cls(pairs)

    def merge(self, other: Matches) -> Matches:
        both = {pair: counts + other.pairs[pair] for pair, counts in self.pairs.items() if pair in other.pairs}
        return Matches({**self.pairs, **other.pairs, **both})

    def ties(self, columns: Mapping[str, Quantity], tallies: Mapping[str, Tally], rows: int) -> Iterator[Tie]:
        """The columns that equal an earlier one in many rows, and far more often than chance would have it."""
        found, position = defaultdict(list), {name: i for i, name in enumerate(columns)}
        for (source, target), counts in self.pairs.items():
            if source in columns and target in columns and not columns[target].listed:
                spikes = columns[target].spikes
                others = np.delete(counts, _bins(spikes))
                equal = others.sum() * _BINS / max(len(others), 1)
                least = max(LEAST_SHARE * rows, 20)
                if equal >= least and equal >= 5 * _by_chance(tallies[source], tallies[target], spikes) / rows:
                    found[target].append((-equal, position[source], source))
        for target in sorted(found, key=position.__getitem__):
            best = sorted(found[target])[:MOST_SOURCES]
            tied = np.array([-each[0] for each in best])
            # The counts overlap where several sources are equal, and a row goes to the first of them.
            untied = rows * np.prod(1 - np.minimum(tied / rows, 1))
            yield Tie(target, tuple(each[2] for each in best), np.r_[untied, tied].round())


def _by_chance(a: Tally, b: Tally, spikes: Numbers) -> float:
    (x, m), (y, n) = a.known(), b.known()
    shared, i, j = np.intersect1d(x, y, assume_unique=True, return_indices=True)
    return float((1.0 * m[i] * n[j])[~np.isin(shared, spikes)].sum())


@dataclass(frozen=True, eq=False)
class Tie:
    """Cell 0: ``target`` is its own value. Cell i: it is that of ``sources[i - 1]``."""

    target: str
    sources: tuple[str, ...]
    counts: NDArray[np.float64]

    @property
    def names(self) -> tuple[str, ...]:
        return (self.target, *self.sources)

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        return (field_of(self.counts, 0),)

    def encode(self, table: Mapping[str, pa.Array], loose: Mask, known: Mapping[str, Mask] | None = None) -> Cells:
        """(1, B) cells, and `FREE` where the values that are ``known`` do not settle it.

        Args:
            loose: The rows in which the target's own cell leaves its value open. Only those can be tied.
        """
        values, cells = arrays.to_numbers(table[self.target]), np.zeros(len(loose), np.int32)
        for i, source in reversed(list(enumerate(self.sources, 1))):
            cells[(arrays.to_numbers(table[source]) == values) & arrays.present(table[source])] = i
            if known:
                cells[~known[source]] = FREE
        cells *= loose
        return (np.where(known[self.target], cells, FREE) if known else cells)[None]


def apply_ties(ties: Mapping[Tie, Cells], drafts: Mapping[str, Draft], ruled: Collection[str]) -> None:
    """Copy values as the (B,) cells of the ties say: from a source to its target, or back if the target is given."""
    for tie, cells in reversed(list(ties.items())):
        target = drafts[tie.target]
        for i, source in enumerate(tie.sources, 1):
            if source not in ruled and target.fixed.any():
                drafts[source].copy(target, (cells == i) & target.fixed)
    for tie, cells in ties.items():
        for i, source in enumerate(tie.sources, 1):
            drafts[tie.target].copy(drafts[source], cells == i)

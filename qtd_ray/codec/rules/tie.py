"""Columns that often repeat another's value exactly, as when a bill is paid in full.

Two numbers in matching cells are still drawn independently, so cells cannot express that. Such a column gets one more
small field, which says which earlier column it equals, if any. Ties are found in the data, and never declared.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from qtd_ray.bits import FREE, Cells, Field
from qtd_ray.codec import arrays
from qtd_ray.codec.arrays import Mask, Numbers
from qtd_ray.codec.columns.base import field_of
from qtd_ray.codec.columns.ordered import OrderedColumn
from qtd_ray.codec.numbers.counts import Counts, Frequencies, hashes
from qtd_ray.codec.numbers.tally import Tally
from qtd_ray.codec.records import Record, read_array
from qtd_ray.codec.rules.base import Columns, FitContext, Rule, RuleSpec
from qtd_ray.codec.rules.batch import Batch, ColumnBatch
from qtd_ray.codec.rules.quantity import floats

if TYPE_CHECKING:
    from qtd_ray.codec.config import CodecConfig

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
    """

    pairs: Mapping[tuple[str, str], Counts]

    def merge(self, other: Matches) -> Matches:
        both = {pair: counts + other.pairs[pair] for pair, counts in self.pairs.items() if pair in other.pairs}
        return Matches({**self.pairs, **other.pairs, **both})

    def summary(self) -> Matches:
        return self


@dataclass(frozen=True)
class TieSearch(RuleSpec):
    """Looks for columns that equal an earlier one in many rows, and far more often than chance would have it."""

    def measure(self, table: Mapping[str, pa.Array], tally: Tally) -> Matches:
        """In a wide table, each column is compared with only the nearest before it."""
        columns = {name: array for name, array in table.items() if arrays.is_ordered(array.type)}
        earlier: dict[pa.DataType, list[tuple[str, Numbers, Mask]]] = defaultdict(list)
        pairs, reach = {}, max(1, _MOST_PAIRS // max(len(columns), 1))
        for name, array in columns.items():
            values, valid, bins = arrays.to_numbers(array), arrays.present(array), None
            for source, others, also_valid in earlier[array.type]:
                if (equal := values == others).any():
                    bins = _bins(values) if bins is None else bins
                    pairs[source, name] = np.bincount(np.compress(equal & valid & also_valid, bins), minlength=_BINS)
            earlier[array.type] = [*earlier[array.type], (name, values, valid)][-reach:]
        return Matches(pairs)

    def fit(self, measured: Matches, context: FitContext) -> Iterator[Tie]:
        ordered = {name: column for name, column in context.columns.items() if isinstance(column, OrderedColumn)}
        targets = {name for name, column in ordered.items() if not column.is_enumerated} - context.claimed
        derived = context.claimed - context.gapped
        operands = {name for pair in context.settled if pair & derived for name in pair}
        found, position = defaultdict(list), {name: i for i, name in enumerate(ordered)}
        for pair, counts in measured.pairs.items():
            source, target = pair[::-1] if pair[1] in context.gapped else pair  # A copy would spoil the gap.
            # A tie to a derived column is applied after the formulas, so it may not change one of their operands.
            late = source in derived and target in operands
            if source in ordered and target in targets and not late:
                spikes, rows = ordered[target].spikes, context.summaries[target].rows
                others = np.delete(counts, _bins(spikes))
                equal = others.sum() * _BINS / max(len(others), 1)
                sides = context.summaries[source].numbers.frequencies, context.summaries[target].numbers.frequencies
                if equal >= max(LEAST_SHARE * rows, 20) and equal >= 5 * _equal_pairs(*sides, spikes) / rows:
                    found[target].append((-equal, position[source], source))
        for target in sorted(found, key=position.__getitem__):
            best, rows = sorted(found[target])[:MOST_SOURCES], context.summaries[target].rows
            tied = np.array([-each[0] for each in best])
            # The counts overlap where several sources are equal, and a row goes to the first of them.
            untied = rows * np.prod(1 - np.minimum(tied / rows, 1))
            yield Tie((target, *(each[2] for each in best)), np.r_[untied, tied].round())


def _equal_pairs(a: Frequencies, b: Frequencies, spikes: Numbers) -> float:
    """How many pairs of a row of one column and any row of the other are equal, apart from ``spikes``."""
    shared, i, j = np.intersect1d(a.values, b.values, assume_unique=True, return_indices=True)
    return float((1.0 * a.counts[i] * b.counts[j])[~np.isin(shared, spikes)].sum())


@dataclass(frozen=True, eq=False)
class Tie(Rule):
    """In cell 0 the target has a value of its own. In cell i it has that of source i.

    Attributes:
        names: The target, then its sources.
        counts: The training rows of each cell.
    """

    kind = "tie"

    names: tuple[str, ...]
    counts: NDArray[np.float64]

    @property
    def target(self) -> str:
        return self.names[0]

    @property
    def sources(self) -> list[tuple[int, str]]:
        """Each source's cell and name."""
        return list(enumerate(self.names))[1:]

    @classmethod
    def specs(cls, clauses: Sequence[Any], config: CodecConfig) -> list[TieSearch]:
        return [TieSearch()] if config.ties and config.grid == "quantile" else []

    @property
    def claimed(self) -> tuple[str, ...]:
        return ()  # No row can break a tie.

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        return (field_of(self.counts, 0),)

    def encode(self, batch: Batch) -> Cells:
        """A row is tied only if the target's cell holds more than one value."""
        target = batch[self.target]
        cells = np.zeros(len(target.known), np.int32)
        for i, name in reversed(self.sources):
            cells[(batch[name].numbers == target.numbers) & batch[name].valid] = i
            cells[~batch[name].known] = FREE
        cells *= target.ordered.is_multivalued(target.cells)
        cells[~target.known] = FREE
        return cells[None]

    def determined(self, own: Cells) -> dict[str, Mask]:
        return {self.target: own[0] > 0}

    def propagate(self, batch: Batch, own: Cells) -> None:
        target = batch[self.target]
        for i, name in self.sources:
            if not batch[name].claimed and target.known.any():
                _copy(target, batch[name], (own[0] == i) & target.known)

    def adjust(self, batch: Batch, own: Cells, rng: np.random.Generator) -> None:
        for i, name in self.sources:
            _copy(batch[name], batch[self.target], (own[0] == i) & _keeps_orders(batch, name, self.target))

    def to_record(self) -> Record:
        return {"target": self.target, "sources": list(self.names[1:]), "counts": self.counts.tolist()}

    @classmethod
    def from_record(cls, record: Record, columns: Columns) -> Tie:
        names = (record["target"], *record["sources"])
        return cls(names, read_array(record["counts"], np.float64, len(names)))


def _keeps_orders(batch: Batch, source: str, target: str) -> Mask:
    """The rows in which the target can take the source's value, and still obey its orders."""
    keeps = np.ones(len(batch[target].known), bool)
    for each in batch[target].orders:
        keeps &= ~each.fails(
            *(floats(batch[source if name == target else name].values) for name in (each.low, each.high))
        )
    return keeps


def _copy(source: ColumnBatch, target: ColumnBatch, which: Mask) -> None:
    """Copy the values of these rows, where the target's cells, its range and any condition have room for them."""
    if not len(rows := np.flatnonzero(which)):
        return
    fits = source.valid[rows] & ~target.known[rows] & target.ordered.is_multivalued(target.cells[:, rows])
    rows, numbers = rows[fits & target.admits(source.numbers[rows])], target.numbers.copy()
    numbers[rows], target.known[rows] = source.numbers[rows], source.known[rows]
    target.copied = target.copied | np.isin(np.arange(len(numbers)), rows)
    target.set_numbers(numbers)

"""Categories and booleans: a cell for each value that enough rows have."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from qtd_ray.bits import FREE, Cells, Field
from qtd_ray.codec import arrays, literals
from qtd_ray.codec.columns.base import UNSEEN_NATS, Column, Decoder, Weights, field_of
from qtd_ray.codec.columns.choice import among
from qtd_ray.codec.config import MOST_LEVELS, PLACEHOLDER, suggestion
from qtd_ray.codec.numbers.tally import Counts, Tally, Values, select


def frequent_levels(tally: Tally, min_count: int) -> tuple[Values, Counts]:
    """The values that get a cell, most frequent first; equally frequent ones in their own order."""
    values, counts = tally.known()
    kept = np.flatnonzero(counts >= min_count)
    if not isinstance(values, np.ndarray):
        kept = kept[arrays.view(pc.sort_indices(select(values, kept)), np.int64)]
    kept = kept[np.argsort(-counts[kept], kind="stable")][:MOST_LEVELS]
    return select(values, kept), counts[kept]


@dataclass(frozen=True, eq=False)
class Category(Column):
    """One unordered field: the levels, then one cell for all withheld values if there are any, then null.

    The withheld cell decodes to `PLACEHOLDER`. A type that cannot hold that gets one of the levels instead.

    Attributes:
        levels: The values that are kept, most frequent first.
        counts: The training rows of each.
    """

    levels: pa.Array
    counts: Counts

    @classmethod
    def fit(cls, name: str, kind: pa.DataType, tally: Tally, rows: int, min_count: int) -> Category:
        values, counts = frequent_levels(tally, 1 if pa.types.is_boolean(kind) else min_count)
        if arrays.is_text(kind):
            real = np.flatnonzero(arrays.index_in(values, arrays.from_texts([PLACEHOLDER], values.type)))
            levels, counts = select(values, real).cast(kind), counts[real]
        elif len(levels := values.cast(kind) if arrays.is_wide(kind) else arrays.from_numbers(values, kind)) == 0:
            raise ValueError(f"column {name!r} has no value in {min_count} rows or more, so it cannot be a category")
        # Estimated counts may add up to all the rows, though some values have no cell.
        withheld = max(tally.rows - int(counts.sum()), not tally.exact)
        return cls(name, kind, rows - tally.rows, int(withheld), levels, counts)

    def in_order(self, rank: Mapping[Any, int]) -> Category:
        """With the levels in the order of an ordered dictionary."""
        order = np.argsort([rank.get(level, 0) for level in self.levels.to_pylist()], kind="stable")
        return replace(self, levels=arrays.take(self.levels, order), counts=self.counts[order])

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        return (field_of(np.append(self.counts, [self.withheld] * bool(self.withheld)), self.nulls),)

    @cached_property
    def values(self) -> pa.Array:
        """Every value that can be drawn, but null."""
        if self.withheld and arrays.is_text(self.type):
            return pa.concat_arrays([self.levels, arrays.from_texts([PLACEHOLDER], self.type)])
        return self.levels

    def encode(self, array: pa.Array) -> Cells:
        cells = arrays.index_in(array, self.levels)
        if self.withheld:
            cells[cells == FREE] = len(self.levels)
        cells[~arrays.present(array)] = self.fields[0].size - 1 if self.nulls else FREE
        return cells[None]

    def decode(self, cells: Cells, rng: np.random.Generator, first_row: int = 0) -> pa.Array:
        level = cells[0]
        valid = level < self.fields[0].size - 1 if self.nulls else None
        if self.withheld and not arrays.is_text(self.type):
            others = rng.choice(len(self.counts), len(level), p=self.counts / self.counts.sum())
            level = np.where(level == len(self.levels), others, level)
        return arrays.take(self.values, level, valid)

    def nats(self, array: pa.Array, cells: Cells) -> NDArray[np.float64]:
        # Withheld and unseen values cost the same, so that a score does not tell which were in the training rows.
        return UNSEEN_NATS * (self._unknown(array) & (cells[0] != FREE))

    def _unknown(self, array: pa.Array) -> arrays.Mask:
        return (arrays.index_in(array, self.values) < 0) & arrays.present(array)

    def refusals(self, array: pa.Array, lenient: bool) -> Iterator[str]:
        if lenient and self.withheld:
            return
        for row in np.flatnonzero(self._unknown(array)):
            value = literals.to_json(array[row : row + 1])[0]
            known = [str(each) for each in literals.to_json(self.values)]
            yield f"has no value {value!r}; {suggestion(str(value), known)}"

    def between(self, low: Any, high: Any) -> tuple[Decoder, Weights]:
        values = arrays.to_numbers(self.levels)
        if not len(inside := np.flatnonzero((values >= low) & (values <= high))):
            raise ValueError(f"column {self.name!r} has no value in the given range")
        return among(self, arrays.take(self.levels, inside))

    def details(self) -> dict[str, Any]:
        return {"kind": "category", "categories": tuple(literals.to_json(self.values))}

"""Categories and booleans: a cell for each value that enough rows have."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from qtd_ray.bits import FREE, Cells, Field
from qtd_ray.codec import arrays, literals
from qtd_ray.codec.columns.base import UNSEEN_NATS, Column, Decoder, Notice, Weights, field_of, row_counts
from qtd_ray.codec.columns.ordered import loses_digits
from qtd_ray.codec.columns.value_set import among
from qtd_ray.codec.identifiers.forms import is_personal
from qtd_ray.codec.limits import MOST_LEVELS
from qtd_ray.codec.messages import counted, suggestion
from qtd_ray.codec.numbers.counts import Counts, Frequencies, select
from qtd_ray.codec.numbers.tally import Tally
from qtd_ray.codec.records import Record, read_array
from qtd_ray.codec.summary import ColumnSummary, FitSettings

PLACEHOLDER = "<rare>"
"""What withheld text comes out as."""


@dataclass(frozen=True)
class DictionaryOrder:
    """The position of each value in the dictionary of an ordered categorical."""

    rank: Mapping[Any, int]

    def merge(self, other: DictionaryOrder) -> DictionaryOrder:
        values = {*self.rank, *other.rank}
        return DictionaryOrder({value: max(self.rank.get(value, 0), other.rank.get(value, 0)) for value in values})

    def summary(self) -> DictionaryOrder:
        return self


def _is_ordered_dictionary(dtype: pa.DataType) -> bool:
    return pa.types.is_dictionary(dtype) and dtype.ordered


@dataclass(frozen=True, eq=False)
class Category(Column):
    """One unordered field: the levels, then one cell for all withheld values if there are any, then null.

    The withheld cell decodes to `PLACEHOLDER`. A type that cannot hold that gets one of the levels instead.

    Attributes:
        levels: The values that are kept, most frequent first.
        counts: The training rows of each.
    """

    kind = "category"
    scale = "nominal"

    levels: pa.Array
    counts: Counts

    @classmethod
    def is_default_for(cls, dtype: pa.DataType) -> bool:
        return arrays.is_text(dtype) or pa.types.is_boolean(dtype) or pa.types.is_null(dtype)

    @classmethod
    def accepts(cls, dtype: pa.DataType) -> bool:
        return cls.is_default_for(dtype) or arrays.is_ordered(dtype)

    @classmethod
    def measure(cls, name: str, column: pa.ChunkedArray, plain: pa.Array, tally: Tally) -> DictionaryOrder | None:
        if not _is_ordered_dictionary(column.type):
            return None
        levels = (chunk.dictionary[: tally.cap].to_pylist() for chunk in column.chunks)
        ranks = ({value: i for i, value in enumerate(each)} for each in levels)
        return reduce(DictionaryOrder.merge, map(DictionaryOrder, ranks), DictionaryOrder({}))

    @classmethod
    def recognises(cls, summary: ColumnSummary, settings: FitSettings) -> bool:
        """Numbers and dates that are stored as a dictionary, and recurring decimals too long for a float."""
        if pa.types.is_dictionary(summary.schema_type):
            return not arrays.is_text(summary.type)
        return (
            loses_digits(summary)
            and float(summary.frequencies.frequent(settings.min_count)[1].sum()) >= 0.9 * summary.present
        )

    @classmethod
    def fit(cls, summary: ColumnSummary, settings: FitSettings) -> Category:
        column = cls.of(summary.name, summary.type, summary.frequencies, summary.rows, settings.min_count)
        if arrays.is_text(summary.type) and summary.name not in settings.kinds:
            column = column._without(np.array([is_personal(each) for each in column.levels.to_pylist()], bool))
        if not _is_ordered_dictionary(summary.schema_type):
            return column
        rank = summary.part(DictionaryOrder).rank
        order = np.argsort([rank.get(level, 0) for level in column.levels.to_pylist()], kind="stable")
        return replace(column, levels=arrays.take(column.levels, order), counts=column.counts[order])

    @classmethod
    def of(cls, name: str, dtype: pa.DataType, frequencies: Frequencies, rows: int, min_count: int) -> Category:
        """A level for each value in ``min_count`` rows or more. A boolean keeps both values."""
        values, counts = frequencies.frequent(1 if pa.types.is_boolean(dtype) else min_count)
        if arrays.is_text(dtype):
            real = np.flatnonzero(arrays.index_in(values, arrays.from_texts([PLACEHOLDER], values.type)))
            levels, counts = select(values, real).cast(dtype), counts[real]
        elif len(levels := values.cast(dtype) if arrays.is_wide(dtype) else arrays.from_numbers(values, dtype)) == 0:
            raise ValueError(f"column {name!r} has no value in {min_count} rows or more, so it cannot be a category")
        # Estimated counts may add up to all the rows, though some values have no cell.
        withheld = max(frequencies.rows - int(counts.sum()), not frequencies.complete)
        return cls(name, dtype, rows - frequencies.rows, int(withheld), levels, counts)

    def _without(self, withheld: arrays.Mask) -> Category:
        kept, rows = np.flatnonzero(~withheld), self.withheld + int(self.counts[withheld].sum())
        return replace(self, withheld=rows, levels=arrays.take(self.levels, kept), counts=self.counts[kept])

    def notices(self, summary: ColumnSummary, settings: FitSettings) -> Iterator[Notice]:
        if self.withheld:
            crowded = len(self.levels) == MOST_LEVELS or not summary.frequencies.complete
            which = "All but the most frequent values" if crowded else f"Values in {settings.too_few}"
            if not crowded and len(summary.frequencies.frequent(settings.min_count)[1]) > len(self.levels):
                which += ", and those that hold an e-mail address or an IBAN,"
            yield f"{which} come out as {PLACEHOLDER if arrays.is_text(self.type) else 'frequent ones'}", self.withheld

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        return (field_of(np.append(self.counts, [self.withheld] * bool(self.withheld)), self.nulls),)

    @cached_property
    def categories(self) -> pa.Array:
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
        return arrays.take(self.categories, level, valid)

    def nats(self, array: pa.Array, cells: Cells) -> NDArray[np.float64]:
        # Withheld and unseen values cost the same, so that a score does not tell which were in the training rows.
        return UNSEEN_NATS * (self._unknown(array) & (cells[0] != FREE))

    def _unknown(self, array: pa.Array) -> arrays.Mask:
        return (arrays.index_in(array, self.categories) < 0) & arrays.present(array)

    def refusals(self, array: pa.Array, lenient: bool) -> Iterator[str]:
        if lenient and self.withheld:
            return
        for row in np.flatnonzero(self._unknown(array)):
            value = literals.to_json(array[row : row + 1])[0]
            known = [str(each) for each in literals.to_json(self.categories)]
            yield f"has no value {value!r}; {suggestion(str(value), known)}"

    def between(self, low: Any, high: Any) -> tuple[Decoder, Weights]:
        values = arrays.to_numbers(self.levels)
        if not len(inside := np.flatnonzero((values >= low) & (values <= high))):
            raise ValueError(f"column {self.name!r} has no value in the given range")
        return among(self, arrays.take(self.levels, inside))

    def kept(self) -> str:
        return f"{counted(len(self.levels), 'value')}, as written"

    def details(self) -> dict[str, Any]:
        return {"categories": tuple(literals.to_json(self.categories))}

    def to_record(self) -> Record:
        return super().to_record() | {"levels": arrays.to_list(self.levels), "counts": self.counts.tolist()}

    @classmethod
    def from_record(cls, name: str, dtype: pa.DataType, record: Record) -> Category:
        levels = arrays.from_list(record["levels"], dtype)
        return cls(name, dtype, *row_counts(record), levels, read_array(record["counts"], np.int64, len(levels)))

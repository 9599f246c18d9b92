"""Keys and free text: only where they are null is learnt, and they get fresh values."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from qtd_ray.bits import FREE, Cells, Field
from qtd_ray.codec import arrays, literals
from qtd_ray.codec.columns.base import Column, Notice, field_of, row_counts
from qtd_ray.codec.columns.ordered import loses_digits
from qtd_ray.codec.numbers.sketch import Distribution
from qtd_ray.codec.records import Record
from qtd_ray.codec.summary import ColumnSummary, FitSettings


def _is_integer_key(numbers: Distribution) -> bool:
    """Whether integers label their rows: they do not repeat, and are serial or else random digits of one length."""
    if numbers.rows < 20 or not numbers.frequencies.unique:
        return False
    points = numbers.points
    share = np.cumsum(points.weights) / numbers.rows
    lower, upper = points.values[np.searchsorted(share, [0.25, 0.75])].tolist()
    # Measurements that filled this share of their range would have repeated some ten times.
    filled = numbers.rows / 2 / (upper - lower)
    if filled >= 0.2 and filled * numbers.rows >= 19:
        return True
    least = 10.0 ** (len(str(points.values[0])) - 1)
    unevenness = np.abs(share - (points.values - least) / (9 * least)).max()
    return bool(least >= 1e5 and numbers.rows >= 100 and unevenness < 0.02 + 2 / numbers.rows**0.5)


def _is_free_text(summary: ColumnSummary, min_count: int) -> bool:
    """Whether so little of the text recurs that a category would be almost all placeholder."""
    if pa.types.is_dictionary(summary.schema_type) and summary.schema_type.bit_width < 32:
        return False  # Narrow dictionary indices have no room for fresh values.
    frequencies = summary.frequencies
    many = not frequencies.complete or len(frequencies.counts) >= 20
    return many and frequencies.frequent(max(min_count, 2))[1].sum() < 0.05 * frequencies.rows


@dataclass(frozen=True, eq=False)
class Identifier(Column):
    """Values are made from the row number, so they are unique however the rows are shared among workers.

    Attributes:
        notice: What the user is told.
        start: The number of row 0.
    """

    scale = "identifier"
    notice: ClassVar[str]

    start: int

    @classmethod
    def fit(cls, summary: ColumnSummary, settings: FitSettings) -> Self:
        # Numbers start from a round number above the real keys, if the type has room there.
        top = max(int(summary.numbers.points.values.max(initial=0)), 0)
        unit = 10 ** (len(str(top)) - 1)
        start = (top // unit + 1) * unit
        if arrays.is_text(summary.type) or start + summary.present > _largest(summary.type):
            start = 1
        return cls(summary.name, summary.type, summary.nulls, summary.present, start)

    def notices(self, summary: ColumnSummary, settings: FitSettings) -> Iterator[Notice]:
        yield self.notice, 0

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        return (field_of(np.array([self.withheld]), self.nulls),)

    def encode(self, array: pa.Array) -> Cells:
        return np.where(arrays.present(array), 0, 1 if self.nulls else FREE).astype(np.int32)[None]

    def decode(self, cells: Cells, rng: np.random.Generator, first_row: int = 0) -> pa.Array:
        first, rows, valid = self.start + first_row, cells.shape[1], cells[0] == 0 if self.nulls else None
        if arrays.is_text(self.type):
            numbers = arrays.from_numbers(first + np.arange(rows), pa.int64(), valid).cast(self.type)
            return pc.binary_replace_slice(numbers, 0, 0, f"{self.name}-")
        if first + rows - 1 > _largest(self.type):
            raise ValueError(
                f"the key {self.name!r} is {self.type}, which has no room for {first_row + rows:,} fresh values; "
                "ask for fewer rows, or fit it with a wider type"
            )
        return arrays.from_numbers(first + np.arange(rows), self.type, valid)

    def to_record(self) -> Record:
        return super().to_record() | {"start": self.start}

    @classmethod
    def from_record(cls, name: str, dtype: pa.DataType, record: Record) -> Self:
        return cls(name, dtype, *row_counts(record), int(record["start"]))


class Key(Identifier):
    """Text or numbers that name their row."""

    kind = "key"
    notice = "Keys get fresh values"

    @classmethod
    def accepts(cls, dtype: pa.DataType) -> bool:
        return arrays.is_text(dtype) or arrays.is_number(dtype)

    @classmethod
    def recognises(cls, summary: ColumnSummary, settings: FitSettings) -> bool:
        if arrays.is_text(summary.type):
            return summary.frequencies.unique and _is_free_text(summary, settings.min_count)
        if pa.types.is_integer(summary.type):
            return _is_integer_key(summary.numbers)
        return loses_digits(summary) and summary.type.scale == 0 and summary.frequencies.unique


class FreeText(Identifier):
    """Text that seldom recurs."""

    kind = "text"
    notice = "Free text is not learnt, and gets numbered stand-ins"

    @classmethod
    def accepts(cls, dtype: pa.DataType) -> bool:
        return arrays.is_text(dtype)

    @classmethod
    def recognises(cls, summary: ColumnSummary, settings: FitSettings) -> bool:
        return _is_free_text(summary, settings.min_count)


def _largest(dtype: pa.DataType) -> int:
    """The greatest whole number up to which the type holds them all."""
    if pa.types.is_floating(dtype):
        return {16: 2**11, 32: 2**24}.get(dtype.bit_width, 2**53)
    if arrays.is_wide(dtype):
        return 10 ** min(15, dtype.precision - dtype.scale) - 1
    return min(literals.whole_range(dtype)[1], 2**63 - 1)

"""Lists of numbers that all have one length, such as embeddings."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from qtd_ray.bits import FREE, Cells, Field
from qtd_ray.codec import arrays
from qtd_ray.codec.columns.base import UNSEEN_NATS, Column, Notice, field_of, row_counts
from qtd_ray.codec.columns.numeric import Number
from qtd_ray.codec.columns.ordered import tail_notices
from qtd_ray.codec.draws import Draws
from qtd_ray.codec.limits import check_width, most_distinct
from qtd_ray.codec.numbers.sketch import Distribution
from qtd_ray.codec.numbers.tally import Tally
from qtd_ray.codec.records import Record
from qtd_ray.codec.summary import ColumnSummary, FitSettings, Statistic


@dataclass(frozen=True, eq=False)
class ElementSummary:
    """The distribution of each element of the lists."""

    elements: tuple[Distribution, ...]


@dataclass(frozen=True, eq=False)
class ElementStats:
    elements: tuple[Statistic, ...]

    def merge(self, other: ElementStats) -> ElementStats:
        # A piece without lists has no elements.
        shorter, longer = sorted((self.elements, other.elements), key=len)
        return ElementStats((*(a.merge(b) for a, b in zip(shorter, longer, strict=False)), *longer[len(shorter) :]))

    def summary(self) -> ElementSummary:
        return ElementSummary(tuple(each.summary() for each in self.elements))


def _check_lengths(lengths: NDArray[np.int64], name: str, length: int) -> None:
    if len(wrong := np.setdiff1d(lengths, [length])):
        raise ValueError(f"column {name!r} holds lists of {length} and of {wrong[0]} numbers; all need one length")


def _elements(array: pa.Array, name: str, length: int) -> tuple[arrays.Numbers, arrays.Mask]:
    """(length, n): the numbers of the n lists that are not null, and which of them are present."""
    _check_lengths(arrays.list_lengths(array), name, length)
    flat, shape = array.flatten(), (len(array) - array.null_count, length)
    return arrays.to_numbers(flat).reshape(shape).T.copy(), arrays.present(flat).reshape(shape).T.copy()


@dataclass(frozen=True, eq=False)
class Vector(Column):
    """A field for whether the list is null, then one for each element.

    Attributes:
        rows: The training rows that were not null.
        members: Each element as a column of those rows.
    """

    kind = "vector"
    scale = "vector"

    rows: int
    members: tuple[Number, ...]

    @classmethod
    def is_default_for(cls, dtype: pa.DataType) -> bool:
        return arrays.is_list(dtype) and arrays.is_number(dtype.value_type)

    @classmethod
    def measure(cls, name: str, column: pa.ChunkedArray, plain: pa.Array, tally: Tally) -> ElementStats:
        length = int(next(iter(arrays.list_lengths(plain)), 0))
        check_width(length)
        tally = tally.capped(min(tally.cap, most_distinct(length)))
        elements = zip(*_elements(plain, name, length), strict=True)
        return ElementStats(tuple(tally.rows(valid).sketch(values[valid]) for values, valid in elements))

    @classmethod
    def fit(cls, summary: ColumnSummary, settings: FitSettings) -> Vector | None:
        name, rows, lengths = summary.name, summary.present, summary.frequencies.values
        _check_lengths(lengths, name, length := int(lengths[0]))
        elements = summary.part(ElementSummary).elements
        members = tuple(filter(None, (Number.of(name, summary.type.value_type, x, rows, settings) for x in elements)))
        if not length or (len(members) < length and rows >= 2 * settings.min_count):
            raise ValueError(
                f"column {name!r} has empty lists, or an element that is nearly always missing; leave it out"
            )
        withheld = min(sum(member.withheld for member in members), rows)
        return cls(name, summary.type, summary.nulls, withheld, rows, members) if len(members) == length else None

    def notices(self, summary: ColumnSummary, settings: FitSettings) -> Iterator[Notice]:
        return tail_notices(self, summary, settings)

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        return (field_of(np.array([self.rows]), self.nulls), *(member.fields[0] for member in self.members))

    def encode(self, array: pa.Array) -> Cells:
        there = arrays.present(array)
        null = [1 if self.nulls else FREE, *(member.mixture.cells // 2 for member in self.members)]
        cells = np.repeat(np.array(null, np.int32)[:, None], len(array), axis=1)
        values = zip(self.members, *_elements(array, self.name, len(self.members)), strict=True)
        cells[0, there], cells[1:, there] = 0, [member.cells_of(x, valid) for member, x, valid in values]
        return cells

    def decode(self, cells: Cells, rng: np.random.Generator, first_row: int = 0) -> pa.Array:
        drawn = [member.draw(cells[j : j + 1], rng) for j, member in enumerate(self.members, 1)]
        valid = None
        if any(member.nulls for member in self.members):
            valid = np.array([np.ones(cells.shape[1], bool) if mask is None else mask for _, mask in drawn]).T.ravel()
        flat = arrays.from_numbers(np.array([x for x, _ in drawn]).T.ravel(), self.type.value_type, valid)
        lists = pa.FixedSizeListArray.from_arrays(flat, len(self.members)).cast(self.type)
        return arrays.take(lists, np.arange(len(lists)), cells[0] == 0) if self.nulls else lists

    def nats(self, array: pa.Array, cells: Cells) -> NDArray[np.float64]:
        there, nats = arrays.present(array), np.zeros(len(array))
        values, _ = _elements(array, self.name, len(self.members))
        for member, x, own in zip(self.members, values, cells[1:, there], strict=True):
            nats[there] += member.nats_in_cell(x, own) + UNSEEN_NATS * (own == FREE)
        return nats

    def best_guess(self, draws: Draws) -> pa.Array:
        """The median of each element."""
        elements = draws.plain(self.name).flatten()
        medians = arrays.take(elements, draws.median(elements))
        return pa.FixedSizeListArray.from_arrays(medians, len(self.members)).cast(draws.table[self.name].type)

    def kept(self) -> str:
        return "of each element, a histogram and the values that recur"

    def details(self) -> dict[str, Any]:
        return {"kind": self.kind}  # A vector is described as one even if it is constant.

    def to_record(self) -> Record:
        return super().to_record() | {"rows": self.rows, "elements": [each.to_record() for each in self.members]}

    @classmethod
    def from_record(cls, name: str, dtype: pa.DataType, record: Record) -> Vector:
        members = tuple(Number.from_record(name, dtype.value_type, each) for each in record["elements"])
        return cls(name, dtype, *row_counts(record), int(record["rows"]), members)

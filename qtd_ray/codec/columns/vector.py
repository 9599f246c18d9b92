"""Lists of numbers that all have one length, such as embeddings."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from qtd_ray.bits import FREE, Cells, Field
from qtd_ray.codec import arrays
from qtd_ray.codec.columns.base import UNSEEN_NATS, Column, field_of
from qtd_ray.codec.columns.numeric import Number


def lengths(array: pa.Array) -> NDArray[np.int64]:
    """The length of each list that is not null."""
    return arrays.to_numbers(array.drop_null().value_lengths())


def elements(array: pa.Array, name: str, length: int) -> tuple[arrays.Numbers, arrays.Mask]:
    """(length, n): the numbers of the n lists that are not null, and which of them are present."""
    if len(wrong := np.setdiff1d(lengths(array), [length])):
        raise ValueError(f"column {name!r} holds lists of {length} and of {wrong[0]} numbers; all need one length")
    flat, shape = array.flatten(), (len(array) - array.null_count, length)
    return arrays.to_numbers(flat).reshape(shape).T.copy(), arrays.present(flat).reshape(shape).T.copy()


@dataclass(frozen=True, eq=False)
class Vector(Column):
    """A field for whether the list is null, then one for each element.

    Attributes:
        rows: The training rows that were not null.
        members: Each element as a column of those rows.
    """

    rows: int
    members: tuple[Number, ...]

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        return (field_of(np.array([self.rows]), self.nulls), *(member.fields[0] for member in self.members))

    def encode(self, array: pa.Array) -> Cells:
        there = arrays.present(array)
        null = [1 if self.nulls else FREE, *(member.law.cells // 2 for member in self.members)]
        cells = np.repeat(np.array(null, np.int32)[:, None], len(array), axis=1)
        values = zip(self.members, *elements(array, self.name, len(self.members)), strict=True)
        cells[:, there] = [np.zeros(there.sum()), *(member.cells_of(x, valid) for member, x, valid in values)]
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
        values, _ = elements(array, self.name, len(self.members))
        for member, x, own in zip(self.members, values, cells[1:, there], strict=True):
            nats[there] += member.surprise(x, own) + UNSEEN_NATS * (own == FREE)
        return nats

    def details(self) -> dict[str, Any]:
        return {"kind": "vector"}

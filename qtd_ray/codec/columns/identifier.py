"""Columns of which nothing is learnt but where they are null: keys, free text, and columns with no values."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from qtd_ray.bits import FREE, Cells, Field
from qtd_ray.codec import arrays, literals
from qtd_ray.codec.columns.base import Column, field_of
from qtd_ray.codec.columns.categorical import frequent_levels
from qtd_ray.codec.numbers.sketch import Sketch
from qtd_ray.codec.numbers.tally import Tally


def is_integer_key(sketch: Sketch) -> bool:
    """Whether integers label their rows: they do not repeat, and are serial or else random digits of one length."""
    if sketch.rows < 20 or not sketch.tally.is_unique:
        return False
    points = sketch.points()
    share = np.cumsum(points.weights) / sketch.rows
    lower, upper = points.values[np.searchsorted(share, [0.25, 0.75])].tolist()
    # Measurements that filled this share of their range would have repeated some ten times.
    filled = sketch.rows / 2 / (upper - lower)
    if filled >= 0.2 and filled * sketch.rows >= 19:
        return True
    least = 10.0 ** (len(str(points.values[0])) - 1)
    unevenness = np.abs(share - (points.values - least) / (9 * least)).max()
    return bool(least >= 1e5 and sketch.rows >= 100 and unevenness < 0.02 + 2 / sketch.rows**0.5)


def is_free_text(tally: Tally, min_count: int) -> bool:
    """Whether a category would be little else than its placeholder."""
    many = not tally.exact or len(tally.counts) >= 20
    return many and frequent_levels(tally, max(min_count, 2))[1].sum() < 0.05 * tally.rows


@dataclass(frozen=True, eq=False)
class Identifier(Column):
    """Values are made from the row number, so they are unique however the rows are shared among workers.

    Attributes:
        kind: ``"key"`` or ``"text"``.
        start: The number of row 0.
    """

    kind: str
    start: int

    @classmethod
    def fit(cls, name: str, kind: pa.DataType, seen: Sketch | Tally, rows: int, role: str) -> Identifier:
        start = 1
        if isinstance(seen, Sketch):
            # From a round number above the real keys, if the type has room there.
            top = max(int(seen.points().values.max(initial=0)), 0)
            unit = 10 ** (len(str(top)) - 1)
            start = (top // unit + 1) * unit
            start = start if start + seen.rows <= _largest(kind) else 1
        return cls(name, kind, rows - seen.rows, seen.rows, role, start)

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

    def details(self) -> dict[str, Any]:
        return {"kind": self.kind}


def _largest(kind: pa.DataType) -> int:
    if arrays.is_real(kind):
        return (
            {16: 2**11, 32: 2**24}.get(kind.bit_width, 2**53)
            if pa.types.is_floating(kind)
            else 10 ** min(15, kind.precision - kind.scale) - 1
        )
    return min(literals.whole_range(kind)[1], 2**63 - 1)


@dataclass(frozen=True, eq=False)
class Empty(Column):
    """Always null: the column had no values, or so few that each is an extreme."""

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        return (Field(np.ones(1)),)

    @property
    def nullable(self) -> bool:
        return True

    def encode(self, array: pa.Array) -> Cells:
        return np.where(arrays.present(array), FREE, 0).astype(np.int32)[None]

    def decode(self, cells: Cells, rng: np.random.Generator, first_row: int = 0) -> pa.Array:
        return pa.nulls(cells.shape[1], self.type)

    def refusals(self, array: pa.Array, lenient: bool) -> Iterator[str]:
        if not lenient and arrays.present(array).any():
            yield "is always null"

    def details(self) -> dict[str, Any]:
        return {"kind": "constant"}

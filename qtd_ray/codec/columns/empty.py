"""The encoding of a column of any kind that has no values, or so few that each is an extreme."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from qtd_ray.bits import FREE, Cells, Field
from qtd_ray.codec import arrays
from qtd_ray.codec.columns.base import Column, Notice
from qtd_ray.codec.draws import Draws
from qtd_ray.codec.summary import ColumnSummary, FitSettings


@dataclass(frozen=True, eq=False)
class Empty(Column):
    """Always null."""

    kind = "constant"
    scale = "nominal"

    @classmethod
    def fit(cls, summary: ColumnSummary, settings: FitSettings) -> Empty:
        return cls(summary.name, summary.type, summary.nulls, summary.present)

    def notices(self, summary: ColumnSummary, settings: FitSettings) -> Iterator[Notice]:
        if self.withheld:
            yield "Too few values to keep any, so always null", self.withheld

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

    def best_guess(self, draws: Draws) -> pa.Array:
        return draws.table[self.name].slice(0, len(draws.table) // draws.count)

    def refusals(self, array: pa.Array, lenient: bool) -> Iterator[str]:
        if not lenient and arrays.present(array).any():
            yield "is always null"

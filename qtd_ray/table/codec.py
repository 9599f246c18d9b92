"""A table as cells, and cells as a table."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from qtd_ray.bits import FREE, BitLayout, Cells, Evidence
from qtd_ray.table import arrays, records
from qtd_ray.table.categorical import Category
from qtd_ray.table.column import UNSEEN_NATS, Column, ColumnSummary
from qtd_ray.table.config import CodecConfig, default_bits
from qtd_ray.table.identifier import Empty, Identifier, is_free_text, is_serial
from qtd_ray.table.law import Law, Runs
from qtd_ray.table.numeric import Number
from qtd_ray.table.stats import TableStats

VERSION = 1


@dataclass(frozen=True)
class Given:
    evidence: Evidence


@dataclass(frozen=True, eq=False)
class TableCodec:
    """The encoding of a table."""

    schema: pa.Schema
    rows: int
    columns: tuple[Column, ...]
    gray: bool
    notices: tuple[str, ...]

    @classmethod
    def from_stats(cls, stats: TableStats, config: CodecConfig = CodecConfig()) -> TableCodec:  # noqa: B008
        if stats.rows < 2 * config.min_count:
            raise ValueError(f"the table has {stats.rows} rows, too few to learn from")
        bits = config.bits or default_bits(stats.rows, len(stats.schema))
        columns: list[Column] = []
        for each in stats.schema:
            name, kind, seen = each.name, arrays.plain_type(each.type), stats.parts.get((each.name,))
            role, column = config.columns.get(name), None
            if seen is None or not seen.rows:
                pass
            elif role in ("key", "text") or (
                role is None
                and (
                    is_free_text(seen, config.min_count)
                    if arrays.is_text(kind)
                    else pa.types.is_integer(kind) and is_serial(seen)
                )
            ):
                column = Identifier.fit(name, kind, seen, stats.rows, role or "key")
            elif role == "category" or not arrays.is_ordered(kind):
                column = Category.fit(name, kind, getattr(seen, "tally", seen), stats.rows, config.min_count)
            else:
                column = Number.fit(name, kind, seen, stats.rows, bits, config)
            columns.append(column or Empty(name, kind, stats.rows, 0))
        return cls(stats.schema, stats.rows, tuple(columns), config.gray, ())

    @cached_property
    def layout(self) -> BitLayout:
        return BitLayout(tuple(replace(column.fields[0], gray=self.gray) for column in self.columns))

    def _arrays(self, table: pa.Table) -> list[pa.Array]:
        return [arrays.plain(table[column.name], column.name, column.type) for column in self.columns]

    def encode(self, table: pa.Table) -> Cells:
        cells = [column.encode(array) for column, array in zip(self.columns, self._arrays(table), strict=True)]
        return np.ascontiguousarray(np.concatenate(cells).T).clip(0)

    def locate(self, table: pa.Table) -> tuple[Cells, NDArray[np.float64]]:
        nats = np.zeros(len(table))
        for column, array in zip(self.columns, self._arrays(table), strict=True):
            cells = column.encode(array)
            nats += column.nats(array, cells) + UNSEEN_NATS * (cells[0] == FREE)
        return self.encode(table), nats

    def condition(self, given: Mapping[str, Any] | pa.Table, rows: int) -> Given:
        if len(given):
            raise NotImplementedError
        return Given(Evidence.none(self.layout, rows))

    def decode(
        self, cells: Cells, rng: np.random.Generator, first_row: int = 0, given: Given | None = None
    ) -> pa.Table:
        own = np.ascontiguousarray(cells.T)
        made = [column.decode(own[j : j + 1], rng, first_row) for j, column in enumerate(self.columns)]
        return pa.Table.from_arrays(made, schema=self.schema)

    def describe(self) -> list[ColumnSummary]:
        return [
            ColumnSummary(
                name=c.name,
                type=str(c.type),
                cells=c.fields[0].size,
                bits=c.fields[0].width,
                withheld=c.withheld,
                nullable=c.nulls > 0,
                **c.details(),
            )
            for c in self.columns
        ]

    def to_json(self) -> dict[str, Any]:
        return {"version": VERSION, "codec": records.dump(self)}

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> TableCodec:
        classes = (cls, Category, Empty, Identifier, Law, Number, Runs)
        return records.load(record["codec"], {each.__name__: each for each in classes})

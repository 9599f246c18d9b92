"""A request for rows: what to draw, how it is cut into blocks, and what its answer looks like."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from qtd_ray.diffusion import SampleConfig


@dataclass(frozen=True)
class Request:
    """Rows to draw.

    Attributes:
        rows: How many.
        given: Conditions by column, for every row; or a table of ``rows`` partial rows.
        seed: The same seed gives the same rows on the same hardware.
        first_row: Where these rows stand in a larger job. It numbers keys, and seeds each block.
        fill: To impute: the columns of the table ``given`` whose gaps to fill. The answer is then that table.
        draws: To impute several times: the completed tables are stacked, and a column ``draw`` numbers them.
        best_of: To impute a best guess: each gap gets the commonest or the median of this many draws.
        draw: Which of those draws this part of a request belongs to.
    """

    rows: int
    given: Mapping[str, Any] | pa.Table | None = None
    seed: int | None = None
    config: SampleConfig = field(default_factory=SampleConfig)
    first_row: int = 0
    fill: tuple[str, ...] | None = None
    draws: int = 1
    draw: int | None = None
    best_of: int = 1

    def __post_init__(self) -> None:
        counts = ("rows", self.rows, 0), ("seed", self.seed or 0, 0), ("draws", self.draws, 1)
        for name, value, least in *counts, ("best_of", self.best_of, 1):
            if not isinstance(value, int | np.integer) or isinstance(value, bool) or value < least:
                raise ValueError(f"{name} must be a whole number, {least} or more, not {value!r}")
        if self.best_of > 1 and (self.fill is None or self.draws > 1):
            raise ValueError("best_of fills a table's gaps with one best guess, so it goes with impute and one draw")
        if self.draws > 1 and "draw" in getattr(self.given, "column_names", ()):
            raise ValueError("the table already has a column 'draw', which several draws need; rename it")
        if isinstance(self.given, pa.Table) and len(self.given) != self.rows:
            raise ValueError(f"{len(self.given)} partial rows give as many new ones, not {self.rows}; leave rows out")

    @classmethod
    def to_fill(cls, table: pa.Table, columns: Sequence[str] | None, learnt: pa.Schema, **settings: Any) -> Request:
        """To fill the gaps in these columns of ``table``: by default, in all that the model has ``learnt``."""
        known = [name for name in table.column_names if name in learnt.names]
        if not known:
            raise ValueError(f"the table has none of the model's columns, such as {learnt.names[0]!r}")
        fill = tuple(known if columns is None else [columns] if isinstance(columns, str) else columns)
        if not fill:
            raise ValueError("columns is empty; name some to fill, or leave it out to fill all")
        for name in set(known) & set(fill):
            # Settled here, for the whole table, so that blocks with and without gaps agree.
            column, kind = table[name], learnt.field(name).type
            fractions = pa.types.is_floating(kind) or pa.types.is_decimal(kind)
            if column.null_count and pa.types.is_integer(column.type) and fractions:
                table = table.set_column(table.column_names.index(name), name, column.cast(pa.float64()))
        return cls(len(table), table, fill=fill, **settings)

    def split(self, size: int) -> Iterator[Request]:
        """This request in consecutive parts of at most ``size`` rows. There is always at least one."""
        for k, start in ((k, start) for k in range(self.draws) for start in range(0, max(self.rows, 1), size)):
            rows = min(size, self.rows - start)
            given = self.given.slice(start, rows) if isinstance(self.given, pa.Table) else self.given
            first_row, draw = self.first_row + k * self.rows + start, k if self.draws > 1 else self.draw
            yield replace(self, rows=rows, given=given, first_row=first_row, draws=1, draw=draw)

    def repeats(self, size: int) -> Iterator[list[Request]]:
        """The ``best_of`` draws of this block, in passes of at most ``size`` rows that each have their own seed."""
        if self.best_of == 1:
            yield [self]
            return
        together = max(1, size // max(self.rows, 1))
        seeds = np.random.default_rng(self.seed)
        for start in range(0, self.best_of, together):
            yield [replace(self, seed=int(seeds.integers(2**63)), best_of=1)] * min(together, self.best_of - start)

    def answer(self, drawn: pa.Table) -> pa.Table:
        """The drawn rows or, when imputing, the given table with its gaps filled from them."""
        if self.fill is None:
            return drawn
        table: pa.Table = self.given
        for name in self.fill:
            column = table[name]
            if pa.types.is_floating(column.type):
                column = pc.if_else(pc.is_nan(column), None, column)
            table = table.set_column(table.column_names.index(name), name, _coalesce(name, column, drawn[name]))
        return table if self.draw is None else table.append_column("draw", pa.repeat(self.draw, len(table)))


def _coalesce(name: str, column: pa.ChunkedArray, drawn: pa.ChunkedArray) -> pa.ChunkedArray:
    """``column`` with its nulls taken from ``drawn``, in its own type if that holds them."""
    for kind in column.type, drawn.type:
        with contextlib.suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            both = pa.chunked_array(column.cast(kind).chunks + drawn.cast(kind).chunks, kind)
            return both.take(np.arange(len(column)) + len(column) * column.is_null().to_numpy())
    raise ValueError(f"column {name!r} holds {column.type}, but the model learnt it as {drawn.type}")

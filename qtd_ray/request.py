"""A request for rows: what to draw, how it is cut into blocks, and what its answer looks like."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Mapping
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

    def __post_init__(self) -> None:
        if not isinstance(self.rows, int | np.integer) or self.rows < 0:
            raise ValueError(f"rows must be a whole number, zero or more, not {self.rows!r}")
        if self.seed is not None and self.seed < 0:
            raise ValueError(f"seed must be zero or more, not {self.seed}")
        if self.draws < 1:
            raise ValueError(f"draws must be at least 1, not {self.draws}")
        if self.draws > 1 and "draw" in getattr(self.given, "column_names", ()):
            raise ValueError("the table already has a column 'draw', which several draws need; rename it")
        if isinstance(self.given, pa.Table) and len(self.given) != self.rows:
            raise ValueError(f"{len(self.given)} partial rows give as many new ones, not {self.rows}; leave rows out")

    def split(self, size: int) -> Iterator[Request]:
        """This request in consecutive parts of at most ``size`` rows. There is always at least one."""
        for k, start in itertools.product(range(self.draws), range(0, max(self.rows, 1), size)):
            rows = min(size, self.rows - start)
            given = self.given.slice(start, rows) if isinstance(self.given, pa.Table) else self.given
            first_row, draw = self.first_row + k * self.rows + start, k if self.draws > 1 else self.draw
            yield replace(self, rows=rows, given=given, first_row=first_row, draws=1, draw=draw)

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

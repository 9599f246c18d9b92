"""What can be asked of a model: one type of request for each of sampling, imputation and likelihood.

A request's way is the same through every interface. Its `blocks` cuts it up and checks each piece against the codec,
`passes` says which blocks can be computed together, and `Synthesizer.compute` answers them.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from qtd_ray.bits import Cells
from qtd_ray.codec.conditions import Conditions
from qtd_ray.codec.table import TableCodec
from qtd_ray.io.conditions import respelled, without_index
from qtd_ray.models.base import MAIN_SAMPLERS, SampleConfig

_USUAL_DRAWS, _MOST_PARTS = 8, 32

MOST_ROWS = 10**15
"""Rows are numbered up to this, which leaves room to count keys in 64 bits."""


@dataclass(frozen=True)
class Request:
    """New rows to draw.

    Attributes:
        rows: How many.
        given: Conditions by column, for every row; or a table of ``rows`` partial rows.
        seed: The same seed gives the same rows on the same hardware.
        first_row: Where these rows stand in a larger job. It numbers keys, and seeds each block.
    """

    rows: int
    given: Mapping[str, Any] | pa.Table | None = None
    seed: int | None = None
    config: SampleConfig = field(default_factory=SampleConfig)
    first_row: int = 0

    def __post_init__(self) -> None:
        _check_count("rows", self.rows, 0)
        _check_count("first_row", self.first_row, 0)
        if self.first_row >= MOST_ROWS:
            raise ValueError(f"first_row must be under {MOST_ROWS:,}, not {self.first_row:,}")
        _check_count("seed", self.seed or 0, 0)
        if self.table is not None and len(self.table) != self.rows:
            raise ValueError(f"{len(self.table)} partial rows give as many new ones, not {self.rows}; leave rows out")

    @property
    def table(self) -> pa.Table | None:
        """The partial rows, if there are any."""
        return self.given if isinstance(self.given, pa.Table) else None

    def split(self, size: int) -> Iterator[Request]:
        """This request in consecutive parts of at most ``size`` rows. There is always at least one."""
        for start in _starts(self.rows, size):
            given = self.given if self.table is None else self.table.slice(start, size)
            yield replace(self, rows=min(size, self.rows - start), given=given, first_row=self.first_row + start)

    def block_rows(self, size: int) -> int:
        """The rows of a block, if a pass of the model takes ``size``."""
        return size

    def blocks(self, codec: TableCodec, size: int) -> Iterator[DrawBlock]:
        """The parts of `split`, ready to compute. Conditions that all rows share are compiled once."""
        if self.table is None:
            shared = codec.condition(respelled(self.given or {}, codec.schema), min(size, self.rows))
            yield from (DrawBlock(part, shared.take(slice(part.rows))) for part in self.split(size))
        else:
            for part in self.split(size):
                yield DrawBlock(part, codec.condition(without_index(part.table, codec.schema), part.rows))

    def answer(self, drawn: pa.Table) -> pa.Table:
        """The rows as they were drawn."""
        return drawn


@dataclass(frozen=True)
class _TableRequest:
    """A request with one row of answer for each row of a table. ``first_row`` is as in a `Request`."""

    table: pa.Table
    first_row: int = field(default=0, kw_only=True)

    @property
    def rows(self) -> int:
        """The rows of the answer."""
        return len(self.table)

    @property
    def cost(self) -> int:
        """How many times the usual work a row takes."""
        raise NotImplementedError

    def block_rows(self, size: int) -> int:
        """Costly rows make smaller blocks, so that none holds the model for long. These divide a whole block."""
        return max(1, size >> (min(self.cost, _MOST_PARTS) - 1).bit_length())

    def split(self, size: int) -> Iterator[Self]:
        """As `Request.split`."""
        for start in _starts(self.rows, size):
            yield replace(self, table=self.table.slice(start, size), first_row=self.first_row + start)


@dataclass(frozen=True)
class ImputeRequest(_TableRequest):
    """A table whose gaps are to be filled. `of` makes one from a user's arguments.

    Attributes:
        known: The table's columns that the model reads. The others pass through.
        fill: The columns whose gaps to fill.
        best_of: Each gap gets the commonest or the median of this many draws.
    """

    known: tuple[str, ...]
    fill: tuple[str, ...]
    best_of: int = 1
    seed: int | None = None
    config: SampleConfig = field(default_factory=SampleConfig)

    def __post_init__(self) -> None:
        _check_count("best_of", self.best_of, 1)
        _check_count("seed", self.seed or 0, 0)

    @classmethod
    def of(
        cls, table: pa.Table, learnt: pa.Schema, columns: Sequence[str] | None = None, draws: int = 1, **settings: Any
    ) -> ImputeRequest:
        """To fill these ``columns`` of ``table``: by default, all that the model has ``learnt``.

        For several ``draws`` the table is stacked that many times, and a column ``draw`` numbers the copies.
        """
        known = tuple(name for name in table.column_names if learnt.get_field_index(name) >= 0)
        if not known:
            raise ValueError(f"the table has none of the model's columns, such as {learnt.names[0]!r}")
        named = known if columns is None else [columns] if isinstance(columns, str) else columns
        fill = tuple(dict.fromkeys(map(str, named)))
        if not fill:
            raise ValueError("columns is empty; name some to fill, or leave it out to fill all")
        _check_count("draws", draws, 1)
        request = cls(_stacked(_widened(table, learnt, set(known) & set(fill)), draws), known, fill, **settings)
        if request.best_of > 1 and draws > 1:
            raise ValueError("best_of fills a table's gaps with one best guess, so it goes with one draw")
        return request

    @property
    def cost(self) -> int:
        return int(self.best_of)

    def blocks(self, codec: TableCodec, size: int) -> Iterator[DrawBlock]:
        """The parts of `split`, ready to compute."""
        parts = self.split(self.block_rows(size))
        return (DrawBlock(part, codec.gaps(part.table.select(self.known), self.fill)) for part in parts)

    def answer(self, drawn: pa.Table) -> pa.Table:
        """The table, with its gaps filled from the rows that were drawn."""
        table = self.table
        for name in self.fill:
            column = table[name]
            if pa.types.is_floating(column.type):
                column = pc.if_else(pc.is_nan(column), None, column)
            table = table.set_column(table.column_names.index(name), name, _coalesce(name, column, drawn[name]))
        return table


@dataclass(frozen=True)
class LikelihoodRequest(_TableRequest):
    """A table whose rows are to be scored.

    Attributes:
        draws: Independent estimates to average.
        with_rows: Whether the answer has the table's own columns before the scores.
        sampler: Whose law to score. That of "fast" is computed exactly, in one pass.
    """

    draws: int = _USUAL_DRAWS
    seed: int | None = None
    with_rows: bool = False
    sampler: str = "exact"

    def __post_init__(self) -> None:
        if self.sampler not in MAIN_SAMPLERS:
            raise ValueError(f"only {' and '.join(MAIN_SAMPLERS)} have a likelihood, not {self.sampler!r}")
        if self.draws < 2:
            raise ValueError(f"draws must be at least 2 to estimate the error, not {self.draws}")
        _check_count("seed", self.seed or 0, 0)
        if self.with_rows and (taken := {"nll_bound", "nll_error"} & set(self.table.column_names)):
            raise ValueError(f"the table already has a column {min(taken)!r}, which the scores need; rename it")

    @property
    def cost(self) -> int:
        return math.ceil(self.draws / _USUAL_DRAWS)

    def blocks(self, codec: TableCodec, size: int) -> Iterator[ScoreBlock]:
        """The parts of `split`, ready to compute."""
        return (ScoreBlock(part, *codec.locate(part.table)) for part in self.split(self.block_rows(size)))

    def answer(self, estimates: NDArray[np.float64]) -> pa.Table:
        """The mean of each row's (B, draws) estimates, and its standard error."""
        table = self.table if self.with_rows else self.table.select([])
        error = estimates.std(1, ddof=1) / self.draws**0.5
        return pa.table([*table.columns, estimates.mean(1), error], [*table.column_names, "nll_bound", "nll_error"])


AnyRequest = Request | ImputeRequest | LikelihoodRequest


@dataclass(frozen=True, eq=False)
class DrawBlock:
    """A part of a request that runs a sampler, with its conditions compiled."""

    request: Request | ImputeRequest
    conditions: Conditions


@dataclass(frozen=True, eq=False)
class ScoreBlock:
    """A part of a request for likelihoods, with its rows' (B, F) ``cells`` and (B,) −ln P(values | cells)."""

    request: LikelihoodRequest
    cells: Cells
    nats: NDArray[np.float64]


Block = DrawBlock | ScoreBlock


def passes(blocks: Sequence[Block], size: int) -> list[list[int]]:
    """The places of the ``blocks``, in groups of up to ``size`` rows that one pass of the model can answer.

    Blocks share a pass whatever their conditions, if they have one sampler and no seed. A seeded block gets a pass of
    its own, since rounding can depend on the shape of a batch.
    """
    groups: list[list[int]] = []
    unfilled: dict[Hashable, tuple[list[int], int]] = {}
    for i, block in enumerate(blocks):
        key, rows = _sharing_key(block), block.request.rows
        group, taken = unfilled.get(key, ([], 0))
        if not group or taken + rows > size:
            group, taken = [], 0
            groups.append(group)
        group.append(i)
        unfilled[key] = group, taken + rows
    return groups


def _sharing_key(block: Block) -> Hashable:
    match block.request:
        case Request(seed=None, config=config) | ImputeRequest(seed=None, best_of=1, config=config):
            return config
    return block


def _starts(rows: int, size: int) -> range:
    return range(0, max(rows, 1), size)


def _check_count(name: str, value: object, least: int) -> None:
    if not isinstance(value, int | np.integer) or isinstance(value, bool) or value < least:
        raise ValueError(f"{name} must be a whole number, {least} or more, not {value!r}")


def _widened(table: pa.Table, learnt: pa.Schema, names: set[str]) -> pa.Table:
    """Integer columns whose gaps will get fractions, as floats: so blocks with and without gaps agree on the type."""
    for name in names:
        column, kind = table[name], learnt.field(name).type
        fractions = pa.types.is_floating(kind) or pa.types.is_decimal(kind)
        if column.null_count and pa.types.is_integer(column.type) and fractions:
            table = table.set_column(table.column_names.index(name), name, column.cast(pa.float64()))
    return table


def _stacked(table: pa.Table, draws: int) -> pa.Table:
    if draws == 1:
        return table
    if "draw" in table.column_names:
        raise ValueError("the table already has a column 'draw', which several draws need; rename it")
    return pa.concat_tables(table.append_column("draw", pa.repeat(k, len(table))) for k in range(draws))


def _coalesce(name: str, column: pa.ChunkedArray, drawn: pa.ChunkedArray) -> pa.ChunkedArray:
    """``column`` with its nulls taken from ``drawn``, in its own type if that holds them."""
    if pa.types.is_dictionary(drawn.type) and pa.types.is_dictionary(column.type):
        # Only the values that fill a gap may join the column's own categories.
        values = pc.if_else(column.is_null(), drawn.cast(drawn.type.value_type), None)
        drawn = values.dictionary_encode().cast(drawn.type)
    for kind in column.type, drawn.type:
        with contextlib.suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            both = pa.chunked_array(column.cast(kind).chunks + drawn.cast(kind).chunks, kind)
            return both.take(np.arange(len(column)) + len(column) * column.is_null().to_numpy())
    raise ValueError(f"column {name!r} holds {column.type}, but the model learnt it as {drawn.type}")

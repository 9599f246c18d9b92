"""A table as cells, and cells as a table."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from qtd_ray.bits import FREE, BitLayout, Cells, Evidence
from qtd_ray.codec import arrays
from qtd_ray.codec.columns.base import UNSEEN_NATS, Column, ColumnSummary
from qtd_ray.codec.columns.categorical import Category
from qtd_ray.codec.conditions import Conditions, ConditionsBuilder, obey
from qtd_ray.codec.config import DEFAULTS, MOST_BITS, CodecConfig
from qtd_ray.codec.consensus import consensus
from qtd_ray.codec.notices import notices
from qtd_ray.codec.plan import Plan
from qtd_ray.codec.rules.settle import settle
from qtd_ray.codec.rules.ties import apply_ties
from qtd_ray.codec.stats import TableStats
from qtd_ray.codec.wiring import Wiring


@dataclass(frozen=True, eq=False)
class TableCodec:
    """The encoding of one table.

    >>> table = pa.table({"size": [1, 2, 2, 3] * 5, "colour": ["red", "blue"] * 10})
    >>> codec = TableCodec.fit(table.schema, [table])
    >>> codec.layout.bits, codec.decode(codec.encode(table), np.random.default_rng(0)).equals(table)
    (3, True)

    Attributes:
        schema: The columns and their types, in and out.
        rows: How many rows it was fitted on.
        notices: What the user should know of how the table is treated.
    """

    schema: pa.Schema
    rows: int
    notices: tuple[str, ...]
    plan: Plan
    gray: bool

    @classmethod
    def fit(cls, schema: pa.Schema, tables: Iterable[pa.Table], config: CodecConfig = DEFAULTS) -> TableCodec:
        """The codec for a table that comes in pieces. A fault in the schema is raised before any is read."""
        none = TableStats.of(schema.empty_table(), config)
        return cls.from_stats(
            reduce(TableStats.merge, (TableStats.of(table, config) for table in tables), none), config
        )

    @classmethod
    def from_stats(cls, stats: TableStats, config: CodecConfig = DEFAULTS) -> TableCodec:
        """The codec for a table. ``config`` must be the one that the statistics were gathered with.

        Raises:
            ValueError: The table is too small or too wide, or a rule cannot hold.
        """
        plan = Plan.fit(stats, config)
        # NaN comes out as null, even where the schema allowed none.
        fields = zip(stats.schema, plan.columns, strict=True)
        schema = pa.schema([each.with_nullable(each.nullable or column.nullable) for each, column in fields])
        codec = cls(schema, stats.rows, tuple(notices(plan, stats, config)), plan, config.gray)
        if codec.layout.bits > MOST_BITS:
            raise ValueError(
                f"a row takes {codec.layout.bits:,} bits, and the limit is {MOST_BITS:,}; use fewer columns or bits"
            )
        ConditionsBuilder(codec._wiring, 1).check_orders(in_range=True, culprit="the training data leave")
        return codec

    @cached_property
    def _wiring(self) -> Wiring:
        return Wiring(self.plan, self.gray)

    @property
    def layout(self) -> BitLayout:
        """The fields of a row."""
        return self._wiring.layout

    def encode(self, table: pa.Table) -> Cells:
        """(B, F) cells. A value that has none, being unseen, gets the nearest or the most frequent."""
        return self._wiring.to_rows(self._encode(self._read(table))[0]).clip(0)

    def locate(self, table: pa.Table) -> tuple[Cells, NDArray[np.float64]]:
        """The cells of `encode`, and for each row −ln P(values | cells), which is large if a value is unseen."""
        table, misfits = self._coerced(table)
        wiring, plain = self._wiring, self._read(table)
        cells, unseen = self._encode(plain)
        nats = UNSEEN_NATS * (unseen + misfits)
        copied = {tie.target: cells[wiring.spans[tie].start] > 0 for tie in self.plan.ties}
        for column in self.plan.columns:
            own = cells[wiring.spans[column]]
            nats += np.where(copied.get(column.name, False), 0, column.nats(plain[column.name], own))
            nats += UNSEEN_NATS * (own[0] == FREE)
        for order in self.plan.orders:
            nats += UNSEEN_NATS * order.broken(plain)
        return wiring.to_rows(cells).clip(0), nats

    def _coerced(self, table: pa.Table) -> tuple[pa.Table, NDArray[np.float64]]:
        """The table with the values that their column's type cannot hold rounded, and how many each row has."""
        kinds, misfits = {column.name: column.type for column in self.plan.columns}, np.zeros(len(table))
        for i, (name, found) in enumerate(zip(table.column_names, table.schema.types, strict=True)):
            kind = kinds.get(name, found)
            numbers = arrays.is_number(found) and (pa.types.is_integer(kind) or pa.types.is_decimal(kind))
            if found != kind and (numbers or (arrays.is_moment(found) and arrays.is_moment(kind))):
                array, changed = arrays.rounded(table.column(i), kind)
                table, misfits = table.set_column(i, name, array), misfits + changed
        return table, misfits

    def _read(self, table: pa.Table, names: Collection[str] | None = None) -> dict[str, pa.Array]:
        """These columns, by default all, in their plain types."""
        plain = {}
        for column in self.plan.columns if names is None else map(self._wiring.column, names):
            if len(found := table.schema.get_all_field_indices(column.name)) != 1:
                how_many = f"{len(found)} columns" if found else "no column"
                raise ValueError(f"the table has {how_many} named {column.name!r}, and the model needs one")
            plain[column.name] = arrays.plain(table.column(found[0]), column.name, column.type)
        return plain

    def _encode(self, plain: Mapping[str, pa.Array]) -> tuple[Cells, NDArray[np.float64]]:
        """(A, B) cells, which may be `FREE`, and how many unseen combinations each row has."""
        wiring, rows = self._wiring, len(next(iter(plain.values())))
        cells, unseen = np.empty((len(wiring.fields), rows), np.int32), np.zeros(rows)
        for column in self.plan.columns:
            cells[wiring.spans[column]] = column.encode(plain[column.name])
        for combination in self.plan.combinations:
            cells[wiring.spans[combination]], seen = combination.encode(cells[wiring.first_fields(combination.names)])
            unseen += ~seen
        for link in self.plan.derived:
            cells[wiring.spans[link]] = wiring.encode_link(link, plain, cells)
        return cells, unseen

    def condition(self, given: Mapping[str, Any] | pa.Table, rows: int) -> Conditions:
        """What to tell the sampler and `decode`, so that ``rows`` rows meet some conditions.

        Args:
            given: By column: a value, None for null, a list of those, or ``{"min": ..., "max": ...}``, ends included.
                Values may be strings. Or a table of ``rows`` partial rows, whose null cells are left to the model.

        Raises:
            ValueError: A column or a value is unknown, a range is empty, or the conditions contradict a rule.
        """
        if not isinstance(given, pa.Table) and not given:
            return Conditions(Evidence.none(self.layout, rows))
        conditions = ConditionsBuilder(self._wiring, rows)
        if partial := isinstance(given, pa.Table):
            if len(given) != rows:
                raise ValueError(f"{len(given):,} partial rows give as many new ones, not {rows:,}")
            for name, array in self._read(given, given.column_names).items():
                conditions.partial(self._wiring.column(name), array)
        else:
            for name, condition in given.items():
                conditions.require(self._wiring.column(name), condition)
        culprit = "some partial rows leave" if partial else "the conditions leave"
        conditions.check_orders(not partial, culprit)
        conditions.check_combinations(culprit)
        return conditions.given()

    def gaps(self, table: pa.Table, columns: Collection[str] | None = None) -> Conditions:
        """What to tell the sampler and `decode`, so as to fill the null cells of ``columns``, by default all.

        Every other cell is evidence, null or not. Unseen values raise nothing, and unknown columns are ignored.
        """
        supplied = {*table.column_names, *(columns or ())}
        names = [name for name in self.schema.names if name in supplied]
        wanted = {self._wiring.column(name) for name in (names if columns is None else columns)}
        conditions = ConditionsBuilder(self._wiring, len(table))
        for name, array in self._read(self._coerced(table)[0], names).items():
            column = self._wiring.column(name)
            conditions.observe(column, array, arrays.present(array) if column in wanted else np.ones(len(table), bool))
            if column in wanted:
                conditions.weigh(column, column.filled())
        return conditions.given()

    def decode(
        self, cells: Cells, rng: np.random.Generator, first_row: int = 0, given: Conditions | None = None
    ) -> pa.Table:
        """A table with `schema`: values drawn inside the (B, F) cells, which obey the rules and ``given``.

        Args:
            first_row: Where these rows stand in a larger job, so that keys differ from those of its other parts.
        """
        wiring = self._wiring
        if given is not None and (given.values or given.allowed):
            cells = obey(cells, given.evidence, self.layout, rng)
        given, every = given or Conditions(Evidence.none(self.layout, 0)), wiring.from_rows(cells)
        made = {
            column.name: given.decode(column, every[wiring.spans[column]], rng, first_row)
            for column in self.plan.columns
        }
        made |= self._adjusted(made, every, rng, given)
        return pa.Table.from_arrays(
            list(map(_dress, made.values(), self.plan.columns, self._types)), schema=self.schema
        )

    def _adjusted(
        self, made: Mapping[str, pa.Array], cells: Cells, rng: np.random.Generator, given: Conditions
    ) -> dict[str, pa.Array]:
        """The columns of orders and ties, made to agree with the (A, B) cells of those."""
        spans, columns = self._wiring.spans, map(self._wiring.quantity, self._linked)
        drafts = {each.name: given.draft(each, cells[spans[each]], made[each.name]) for each in columns}
        for order in self.plan.orders:
            settle(order, drafts, cells[spans[order]], rng)
        ruled = {name for order in self.plan.orders for name in order.names}
        apply_ties({tie: cells[spans[tie].start] for tie in self.plan.ties}, drafts, ruled)
        return {name: given.verbatim(name, draft.finish()) for name, draft in drafts.items()}

    @cached_property
    def _linked(self) -> set[str]:
        return {name for link in self.plan.derived for name in link.names}

    @cached_property
    def _types(self) -> list[pa.DataType]:
        return self.schema.types

    def describe(self) -> list[ColumnSummary]:
        """Each column. The bits of a rule or a tie count towards one of its columns, so that all add up."""
        bits = self._wiring.bits_by_column()
        return [
            column.summary(kind, bits[column.name]) for column, kind in zip(self.plan.columns, self._types, strict=True)
        ]

    def best_guess(self, draws: Sequence[pa.Table], filled: Collection[str]) -> pa.Table:
        """One table from ``draws``, which are completions of one table and differ only in the columns ``filled``."""
        return consensus(draws, filled, self.plan)


def _dress(array: pa.Array, column: Column, kind: pa.DataType) -> pa.Array:
    """A plain array in the column's full type. A category has the same dictionary in every batch."""
    if not pa.types.is_dictionary(kind):
        return array if array.type == kind else array.cast(kind)
    levels = pa.concat_arrays([column.values, array] if isinstance(column, Category) else [array]).drop_null().unique()
    indices = arrays.from_numbers(arrays.index_in(array, levels), pa.int32(), arrays.present(array))
    return pa.DictionaryArray.from_arrays(
        indices.cast(kind.index_type), levels.cast(kind.value_type), ordered=kind.ordered
    )

"""The codec of a whole table: its columns and its rules, applied together."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from qtd_ray.bits import FREE, SUBJECT_HASH, BitLayout, Cells, Evidence
from qtd_ray.codec import arrays
from qtd_ray.codec.calendars.formats import DigitFormat
from qtd_ray.codec.columns.base import UNSEEN_NATS, Column, ColumnDescription
from qtd_ray.codec.conditions import Conditions, ConditionsBuilder
from qtd_ray.codec.config import DEFAULTS, CodecConfig
from qtd_ray.codec.decoding import RowDecoder
from qtd_ray.codec.dictionaries import as_field
from qtd_ray.codec.display import COLUMN_HEADINGS, RULE_HEADINGS, Listing, column_row, rule_row
from qtd_ray.codec.draws import Draws
from qtd_ray.codec.fields import FieldMap
from qtd_ray.codec.fitting import find_subject, fit_table
from qtd_ray.codec.limits import MOST_BITS
from qtd_ray.codec.rules.base import Rule, RuleDescription
from qtd_ray.codec.rules.batch import Batch, ColumnBatch
from qtd_ray.codec.rules.formulas.rule import Formulas
from qtd_ray.codec.sample import subject_hashes
from qtd_ray.codec.stats import TableStats, TableSummary, with_digit_formats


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
        columns: The encoding of each column of the schema.
        rules: The declared and discovered rules, in the order in which they are applied.
        gray: Whether the bit codes of neighbouring cells differ in one bit.
        subject: The column that says whose a row is, if a person has several.
    """

    schema: pa.Schema
    rows: int
    notices: tuple[str, ...]
    columns: tuple[Column, ...]
    rules: tuple[Rule, ...]
    gray: bool
    subject: str | None = None

    @classmethod
    def fit(cls, schema: pa.Schema, tables: Iterable[pa.Table], config: CodecConfig = DEFAULTS) -> TableCodec:
        """The codec for a table that comes in pieces, which may be gone through twice."""
        return cls.from_passes(partial(TableStats.gather, schema, tables), config)

    @classmethod
    def from_passes(cls, gather: Callable[[CodecConfig], TableStats], config: CodecConfig = DEFAULTS) -> TableCodec:
        """The codec for a table that ``gather`` goes through: once, or twice if it has a subject or digit dates."""
        found = with_digit_formats(summary := gather(config).summary(), config)
        if config.subject is True and (subject := find_subject(summary, found)):
            found = replace(found, subject=subject)
        return cls.from_summary(summary if found == config else gather(found).summary(), found)

    @classmethod
    def from_stats(cls, stats: TableStats, config: CodecConfig = DEFAULTS) -> TableCodec:
        """The codec for a table. ``config`` must be the one that the statistics were gathered with."""
        return cls.from_summary(stats.summary(), config)

    @classmethod
    def from_summary(cls, summary: TableSummary, config: CodecConfig = DEFAULTS) -> TableCodec:
        """The codec for a table of which only this is known.

        Raises:
            ValueError: The table is too small or too wide, or a rule cannot hold.
        """
        columns, rules, notices = fit_table(summary, config)
        schema = pa.schema([column.drawn_as(each) for each, column in zip(summary.schema, columns, strict=True)])
        codec = cls(schema, summary.rows, notices, columns, rules, config.gray, config.named_subject)
        if codec.layout.bits > MOST_BITS:
            raise ValueError(
                f"a row takes {codec.layout.bits:,} bits, and the limit is {MOST_BITS:,}; use fewer columns or bits"
            )
        ConditionsBuilder(codec._fields, 1).check(rules, "the training data leave", in_range=True)
        return codec

    @cached_property
    def _fields(self) -> FieldMap:
        return FieldMap(self.columns, self.rules, self.gray)

    @cached_property
    def _digits(self) -> dict[str, DigitFormat]:
        return {each.name: each.digits for each in self.columns if each.digits}

    @property
    def plain_schema(self) -> pa.Schema:
        """The types in which the columns are worked on. Digits such as "0930" are times there, and so take ranges."""
        return pa.schema({each.name: each.type for each in self.columns})

    @property
    def layout(self) -> BitLayout:
        """The fields of a row."""
        return self._fields.layout

    def encode(self, table: pa.Table) -> Cells:
        """(B, F) cells. A value that has none, being unseen, gets the nearest or the most frequent."""
        return self._fields.to_rows(self._encode(self._read(table))[0]).clip(0)

    def pack(self, table: pa.Table) -> NDArray[np.uint8]:
        """(B, `row_bytes`) rows for training: their packed codes, and a short hash of any subject."""
        codes = self.layout.pack(self.encode(table))
        if not self.subject:
            return codes
        subjects = subject_hashes(self._read(table), self.subject).astype(SUBJECT_HASH)
        return np.hstack([codes, subjects[:, None].view(np.uint8)])

    @property
    def row_bytes(self) -> int:
        """The length of a row that `pack` gives."""
        return self.layout.bytes + SUBJECT_HASH.itemsize * bool(self.subject)

    def locate(self, table: pa.Table) -> tuple[Cells, NDArray[np.float64]]:
        """The cells of `encode`, and for each row −ln P(values | cells), which is large if a value is unseen."""
        table, misfits = self._coerced(table)
        spans, plain = self._fields.spans, self._read(table)
        cells, batch = self._encode(plain)
        nats = UNSEEN_NATS * misfits
        determined: dict[str, Any] = dict.fromkeys(plain, False)
        for rule in self.rules:
            nats += UNSEEN_NATS * rule.broken(batch, cells[spans[rule]])
            for name, rows in rule.determined(cells[spans[rule]]).items():
                determined[name] = determined[name] | rows
        for column in self.columns:
            own = cells[spans[column]]
            nats += np.where(determined[column.name], 0, column.nats(plain[column.name], own))
            nats += UNSEEN_NATS * (own[0] == FREE)
        return self._fields.to_rows(cells).clip(0), nats

    def violations(self, table: pa.Table) -> list[arrays.Mask]:
        """For each of `describe_rules`, which rows break it. The table needs only the columns that rules name."""
        ruled, known = self._fields.ruled, np.ones(len(table), bool)
        plain = self._read(self._coerced(table)[0], [each.name for each in ruled])
        batch = {each.name: ColumnBatch(each, each.encode(plain[each.name]), plain[each.name], known) for each in ruled}
        return [rows for rule in self.rules for rows in rule.violations(batch)]

    def _coerced(self, table: pa.Table) -> tuple[pa.Table, NDArray[np.float64]]:
        """The table with the values that their column's type cannot hold rounded, and how many each row has."""
        types, misfits = {column.name: column.type for column in self.columns}, np.zeros(len(table))
        for i, (name, found) in enumerate(zip(table.column_names, table.schema.types, strict=True)):
            dtype = types.get(name, found)
            numbers = arrays.is_number(found) and (pa.types.is_integer(dtype) or pa.types.is_decimal(dtype))
            if found != dtype and (numbers or (arrays.is_datetime(found) and arrays.is_datetime(dtype))):
                array, changed = arrays.rounded(table.column(i), dtype)
                table, misfits = table.set_column(i, name, array), misfits + changed
            elif name in self._digits:
                misfits += ~self._digits[name].read_column(table.column(i), name)[1]
        return table, misfits

    def _read(self, table: pa.Table, names: Collection[str] | None = None) -> dict[str, pa.Array]:
        """These columns, by default all, in their plain types."""
        plain = {}
        for column in self.columns if names is None else map(self._fields.column, names):
            if len(found := table.schema.get_all_field_indices(column.name)) != 1:
                how_many = f"{len(found)} columns" if found else "no column"
                raise ValueError(f"the table has {how_many} named {column.name!r}, and the model needs one")
            plain[column.name] = column.read(table.column(found[0]))
        return plain

    def _encode(self, plain: Mapping[str, pa.Array]) -> tuple[Cells, Batch]:
        """(A, B) cells, which may be `FREE`, and the columns that rules name."""
        fields, rows = self._fields, len(next(iter(plain.values())))
        cells, known = np.empty((fields.count, rows), np.int32), np.ones(rows, bool)
        for column in self.columns:
            cells[fields.spans[column]] = column.encode(plain[column.name])
        batch = {
            each.name: ColumnBatch(each, cells[fields.spans[each]], plain[each.name], known) for each in fields.ruled
        }
        for rule in self.rules:
            cells[fields.spans[rule]] = rule.encode(batch)
        return cells, batch

    def condition(self, given: Mapping[str, Any] | pa.Table, rows: int) -> Conditions:
        """Compile conditions for ``rows`` rows. The sampler takes their evidence, and `decode` the whole.

        Args:
            given: By column: a value, None for null, a list of those, or ``{"min": ..., "max": ...}``, ends included.
                Values may be strings. Or a table of ``rows`` partial rows, whose null cells are left to the model.

        Raises:
            ValueError: A column or a value is unknown, a range is empty, or the conditions contradict a rule.
        """
        if not isinstance(given, pa.Table) and not given:
            return Conditions(Evidence.none(self.layout, rows))
        conditions = ConditionsBuilder(self._fields, rows)
        if by_row := isinstance(given, pa.Table):
            if len(given) != rows:
                raise ValueError(f"{len(given):,} partial rows give as many new ones, not {rows:,}")
            for name, array in self._read(given, given.column_names).items():
                if name in self._digits:
                    self._digits[name].check(given[name], name)
                conditions.partial(self._fields.column(name), array)
        else:
            for name, condition in given.items():
                conditions.require(self._fields.column(name), condition)
        cause = "some partial rows leave" if by_row else "the conditions leave"
        conditions.check(conditions.affected(), cause, in_range=not by_row)
        return conditions.build()

    def gaps(self, table: pa.Table, columns: Collection[str] | None = None) -> Conditions:
        """The conditions under which the model fills the null cells of ``columns``, by default all.

        Every other cell is evidence, null or not. Unseen values raise nothing, and unknown columns are ignored.
        """
        supplied = {*table.column_names, *(columns or ())}
        names = [name for name in self.schema.names if name in supplied]
        wanted = {self._fields.column(name) for name in (names if columns is None else columns)}
        conditions = ConditionsBuilder(self._fields, len(table))
        for name, array in self._read(self._coerced(table)[0], names).items():
            if (column := self._fields.column(name)) in wanted:
                conditions.fill(column, array)
                if name in self.decoder.derived:  # It has no field, so no evidence can keep it from null.
                    conditions.allowed[name] = column
            else:
                conditions.observe(column, array, np.ones(len(table), bool))
        return conditions.build()

    def decode(
        self, cells: Cells, rng: np.random.Generator, first_row: int = 0, conditions: Conditions | None = None
    ) -> pa.Table:
        """A table with `schema`: values drawn inside the (B, F) cells, which meet the rules and the ``conditions``.

        Args:
            first_row: Where these rows stand in a larger job, so that keys differ from those of its other parts.
        """
        drawn = self.decoder.decode(cells, rng, conditions or Conditions(Evidence.none(self.layout, 0)), first_row)
        typed = [as_field(drawn[each.name], field, each, rng) for each, field in self._typed]
        return pa.Table.from_arrays(typed, schema=self.schema)

    @cached_property
    def decoder(self) -> RowDecoder:
        """What `decode` runs, and `rejection` asks about rows."""
        return RowDecoder(self._fields)

    @cached_property
    def _typed(self) -> list[tuple[Column, pa.Field]]:
        return list(zip(self.columns, self.schema, strict=True))

    @cached_property
    def derived(self) -> set[str]:
        """The columns that follow from others. Those that a rule only draws together do not."""
        return {name for rule in self.rules if set(rule.replaced) < set(rule.names) for name in rule.replaced}

    def describe(self) -> Listing[ColumnDescription]:
        """Each column. The bits of a rule count towards one of its columns, so that all add up."""
        bits = self._fields.bits_by_column()
        columns = [each.describe(field.type, bits[each.name]) for each, field in self._typed]
        roles = dict.fromkeys(self.derived, "derived") | {self.subject or "": "subject"}
        return Listing.of(columns, COLUMN_HEADINGS, (column_row(each, roles.get(each.name)) for each in columns))

    def describe_rules(self) -> Listing[RuleDescription]:
        """Each rule, declared or found."""
        rules = [each for rule in self.rules for each in rule.describe()]
        return Listing.of(rules, RULE_HEADINGS, map(rule_row, rules))

    def kept(self) -> dict[str, Any]:
        """What a model with this codec holds of the real table besides its weights, as plain data."""
        columns = {
            each.name: {"kind": each.kind, "kept": each.kept, "rows_withheld": each.withheld}
            for each in self.describe()
        }
        return {"subject": self.subject, "columns": columns, "rules": [each.text for each in self.describe_rules()]}

    def best_guess(self, draws: Sequence[pa.Table], filled: Collection[str]) -> pa.Table:
        """One table from ``draws``, which are completions of one table and differ only in the columns ``filled``."""
        if len(draws) == 1:
            return draws[0]
        written = pa.concat_tables(draws, promote_options="permissive")
        stacked = Draws(written, len(draws), filled).read(self._digits)
        guesses = {column.name: column.best_guess(stacked) for column in self.columns if column.name in filled}
        # Formulas go first, since the other rules check the guesses that they are given.
        for rule in sorted(self.rules, key=lambda rule: not isinstance(rule, Formulas)):
            guesses |= rule.best_guess(stacked, guesses)
        table = written.slice(0, len(draws[0]))
        for name, guess in guesses.items():
            values = written[name].take(stacked.position(name, guess)) if name in self._digits else guess
            table = table.set_column(table.column_names.index(name), table.field(name), values)
        return table

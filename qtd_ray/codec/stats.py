"""All that a codec needs to know of a table, gathered in one pass, piece by piece."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa

from qtd_ray.codec import arrays
from qtd_ray.codec.calendars.formats import FORMATS, DigitFormat, DigitStats
from qtd_ray.codec.calendars.recognition import recognise
from qtd_ray.codec.columns.kinds import kind_named, kinds_for
from qtd_ray.codec.config import DEFAULTS, CodecConfig
from qtd_ray.codec.limits import check_width, most_distinct, sampled_rows
from qtd_ray.codec.messages import no_such_column, suggestion
from qtd_ray.codec.numbers.sketch import QuantileSketch
from qtd_ray.codec.numbers.tally import Tally
from qtd_ray.codec.rules.base import RuleSpec
from qtd_ray.codec.rules.formulas.rule import FormulaSpec
from qtd_ray.codec.rules.kinds import rule_specs
from qtd_ray.codec.sample import RowSample, SampledRows, subject_hashes
from qtd_ray.codec.summary import ColumnSummary, Statistic

_NO_NUMBERS = QuantileSketch.of(np.zeros(0, np.int64), 1).summary()


@dataclass(frozen=True, eq=False)
class ColumnStats:
    """The statistics of a column whose kind is not yet known. `ColumnSummary` says what each is.

    Attributes:
        numbers: Its values as numbers, unless they are text.
        texts: Its values as text, if numbers do not hold them exactly.
        parts: What the kinds that accept its type measured for themselves, and any `DigitStats`.
    """

    numbers: Statistic | None
    texts: Statistic | None
    parts: tuple[Statistic, ...]

    @classmethod
    def of(cls, name: str, column: pa.ChunkedArray, plain: pa.Array, tally: Tally) -> ColumnStats:
        numbers: Statistic | None = None
        texts, tally = None, tally.rows(present := arrays.present(plain))
        if arrays.is_text(plain.type):
            texts = tally.capped(2 * tally.cap).counts(plain.drop_null().cast(pa.large_string()))
        elif arrays.is_list(plain.type):
            numbers = QuantileSketch.of(arrays.list_lengths(plain), tally.cap)
        elif not pa.types.is_null(plain.type):
            numbers = tally.sketch(arrays.to_numbers(plain)[present])
            if arrays.is_wide(plain.type):
                texts = tally.counts(plain.drop_null().cast(pa.large_string()))
        kinds = () if pa.types.is_null(plain.type) else kinds_for(plain.type)
        parts = (kind.measure(name, column, plain, tally) for kind in kinds)
        return cls(numbers, texts, tuple(part for part in parts if part is not None))

    def merge(self, other: ColumnStats) -> ColumnStats:
        numbers = self.numbers.merge(other.numbers) if self.numbers and other.numbers else None
        texts = self.texts.merge(other.texts) if self.texts and other.texts else None
        parts = tuple(ours.merge(theirs) for ours, theirs in zip(self.parts, other.parts, strict=True))
        return ColumnStats(numbers, texts, parts)

    def summary(self, field: pa.Field, rows: int, sample: SampledRows) -> ColumnSummary:
        numbers = self.numbers.summary() if self.numbers else _NO_NUMBERS
        frequencies = self.texts.summary() if self.texts else numbers.frequencies
        parts = tuple(each.summary() for each in self.parts)
        return ColumnSummary(field.name, field.type, rows, frequencies, numbers, parts, sample)


@dataclass(frozen=True, eq=False)
class TableSummary:
    """The summary of `TableStats`, attribute by attribute. A codec is fitted from this alone.

    Attributes:
        sample: Some rows; one for each subject, so that none is counted twice in the search for rules.
        subjects: How many subjects there are, if they were counted.
    """

    schema: pa.Schema
    rows: int
    columns: Mapping[str, ColumnSummary]
    rules: Mapping[RuleSpec, Any]
    sample: Mapping[str, pa.Array]
    subjects: int | None = None


@dataclass(frozen=True, eq=False)
class TableStats:
    """Statistics of bounded size. `merge` is associative and commutative, so the split into pieces does not matter.

    They hold real values, rare ones included, and so does their summary: never store or log either.

    Attributes:
        schema: The table's schema, without metadata, and with digits in the types that they are read as.
        rows: How many rows were seen.
        columns: The statistics of each column, by name.
        rules: Those of each declared rule, and of each search for rules.
        sample: Some of the rows.
        subject: The column that they are counted by, if any.
        subjects: One row each of some of its subjects.
    """

    schema: pa.Schema
    rows: int
    columns: Mapping[str, ColumnStats]
    rules: Mapping[RuleSpec, Statistic]
    sample: RowSample
    subject: str | None
    subjects: RowSample | None

    @classmethod
    def of(cls, table: pa.Table, config: CodecConfig = DEFAULTS) -> TableStats:
        """The statistics of one piece of a table.

        Raises:
            ValueError: The table has a column that cannot be encoded, or lacks one that ``config`` names.
        """
        schema = pa.schema([each.remove_metadata() for each in table.schema])
        specs = rule_specs(config, schema.names)
        _check_columns(schema, config)
        digits = _digit_formats(schema, config.kinds)
        schema = _as_read(schema, digits)
        _check_rules(schema, specs, config)
        _check_ignored(schema, config)
        own = dict(zip(schema.names, table.columns, strict=True))
        read = {name: each.read_column(own[name], name) for name, each in digits.items()}
        own |= {name: pa.chunked_array([values]) for name, (values, _) in read.items()}
        plain = {name: arrays.plain(column, name, arrays.plain_type(column.type)) for name, column in own.items()}
        subject, rows, most = config.named_subject, table.num_rows, sampled_rows(len(schema))
        tally = Tally(most_distinct(len(schema)), config.min_count, subject_hashes(plain, subject) if subject else None)
        columns = {name: ColumnStats.of(name, column, plain[name], tally) for name, column in own.items()}
        for name, (_, exact) in read.items():
            columns[name] = replace(columns[name], parts=(*columns[name].parts, DigitStats.of(digits[name], exact)))
        rules = {spec: spec.measure(plain, tally) for spec in specs}
        subjects = RowSample.of(plain, rows, most, tally.subjects) if subject else None
        return cls(schema, rows, columns, rules, RowSample.of(plain, rows, most), subject, subjects)

    @classmethod
    def gather(cls, schema: pa.Schema, tables: Iterable[pa.Table], config: CodecConfig = DEFAULTS) -> TableStats:
        """The statistics of a table that comes in pieces. A fault in the schema is raised before any is read."""
        none = cls.of(schema.empty_table(), config)
        return reduce(cls.merge, (cls.of(table, config) for table in tables), none)

    def merge(self, other: TableStats) -> TableStats:
        """The statistics of both pieces together."""
        if (self.schema.names, self.schema.types) != (other.schema.names, other.schema.types):
            ours, theirs = ([f"{each.name}: {each.type}" for each in stats.schema] for stats in (self, other))
            detail = " against ".join(sorted(set(ours) ^ set(theirs))[:2]) or "their order differs"
            raise ValueError(f"the pieces of the table disagree on its columns: {detail}")
        pairs = zip(self.schema, other.schema, strict=True)
        schema = pa.schema([ours.with_nullable(ours.nullable or theirs.nullable) for ours, theirs in pairs])
        columns = {name: stats.merge(other.columns[name]) for name, stats in self.columns.items()}
        rules = {spec: stats.merge(other.rules[spec]) for spec, stats in self.rules.items()}
        sample, rows = self.sample.merge(other.sample), self.rows + other.rows
        subjects = self.subjects.merge(other.subjects) if self.subjects and other.subjects else None
        return TableStats(schema, rows, columns, rules, sample, self.subject, subjects)

    def summary(self) -> TableSummary:
        sample = SampledRows(self.sample.columns)
        columns = {each.name: self.columns[each.name].summary(each, self.rows, sample) for each in self.schema}
        rules = {spec: own.summary() for spec, own in self.rules.items()}
        if not (self.subject and self.subjects):
            return TableSummary(self.schema, self.rows, columns, rules, self.sample.summary())
        for name in self.subject, *sample.constant_within(self.subject):
            columns[name] = replace(columns[name], subject_rows=self.subjects.counts)
        return TableSummary(self.schema, self.rows, columns, rules, self.subjects.columns, self.subjects.distinct)


def with_digit_formats(table: TableSummary, config: CodecConfig) -> CodecConfig:
    """``config``, with a format for each column that is recognised as digits, where the declared rules allow it."""
    specs = rule_specs(config, table.columns)
    # A formula such as time = 100 * hour + minute is about the digits themselves.
    computed = {
        name for spec in specs if isinstance(spec, FormulaSpec) for each in spec.declared for name in each.names
    }
    free = (each for name, each in table.columns.items() if name not in config.kinds and name not in computed)
    found = {each.name: form for each in free if (form := recognise(each))}
    schema = _as_read(table.schema, _digit_formats(table.schema, found))
    for spec in specs:
        try:
            spec.check(schema, {name: kind_named(form, name) for name, form in found.items()})
        except ValueError:
            found = {name: form for name, form in found.items() if name not in spec.names}
    return replace(config, columns={**config.columns, **found})


def _digit_formats(schema: pa.Schema, kinds: Mapping[str, str]) -> dict[str, DigitFormat]:
    declared = (each for each in schema if kinds.get(each.name) in FORMATS and not pa.types.is_null(each.type))
    return {each.name: DigitFormat(kinds[each.name], each.type) for each in declared}


def _as_read(schema: pa.Schema, digits: Mapping[str, DigitFormat]) -> pa.Schema:
    return pa.schema([each.with_type(digits[each.name].type) if each.name in digits else each for each in schema])


def _check_columns(schema: pa.Schema, config: CodecConfig) -> None:
    if not len(schema):
        raise ValueError("the table has no columns")
    check_width(sum(getattr(dtype, "list_size", 1) for dtype in schema.types))
    for position, (name, times) in enumerate(Counter(schema.names).items(), 1):
        if not name.strip():
            raise ValueError(f"column {position} has no name; give it one")
        if times > 1:
            raise ValueError(f"{times} columns are named {name!r}; give each its own name")
        dtype = arrays.plain_type(schema.field(name).type)
        if not (possible := [kind.kind for kind in kinds_for(dtype)]):
            raise ValueError(f"column {name!r} holds {dtype}, which is not supported; convert it or leave it out")
        formats = FORMATS if DigitFormat.accepts(dtype) or pa.types.is_null(dtype) else ()
        if (wanted := config.kinds.get(name, possible[0])) not in (*possible, *formats):
            choices = ", ".join(possible) + ", or a format of digits such as YYYYMMDD" * bool(formats)
            raise ValueError(f"column {name!r} holds {dtype}, so its kind cannot be {wanted}; choose from {choices}")


def _check_rules(schema: pa.Schema, specs: Sequence[RuleSpec], config: CodecConfig) -> None:
    named, known = [(name, spec) for spec in specs for name in spec.names], schema.names
    for name in (*config.kinds, *dict(named)):
        if name not in known:
            raise no_such_column(name, known)
    owners: dict[str, RuleSpec] = {}
    for name, spec in (each for each in named if each[0] not in each[1].shared):
        if (first := owners.setdefault(name, spec)) is not spec and (first.exclusive or spec.exclusive):
            raise ValueError(f"column {name!r} is in both {first.noun} and {spec.noun}; keep one of the two")
    kinds = {name: kind_named(kind, name) for name, kind in config.kinds.items()}
    for spec in specs:
        spec.check(schema, kinds)


def _check_ignored(schema: pa.Schema, config: CodecConfig) -> None:
    """Each must be a column, or a rule that could be declared."""
    for text in sorted(set(config.ignore).difference(schema.names)):
        try:
            declared = CodecConfig(rules=text)
        except ValueError:
            hint = suggestion(text, schema.names)
            raise ValueError(f"cannot ignore {text!r}, which is neither a rule nor a column; {hint}") from None
        try:
            _check_rules(schema, rule_specs(declared, schema.names), declared)
        except ValueError as error:
            raise ValueError(f"cannot ignore {text!r}: {error}") from None

"""One pass over the parts of a table, which gathers what is needed to give them one schema."""

from __future__ import annotations

import difflib
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from qtd_ray.codec.arrays import plain_type
from qtd_ray.io.choosing import Chooser
from qtd_ray.io.dates import UNITS
from qtd_ray.io.file import File
from qtd_ray.io.header import UNNAMED, check_names, name_missing
from qtd_ray.io.options import ReadOptions, arrow_type
from qtd_ray.io.parsing import Reading, is_text
from qtd_ray.io.parts import Part, Piece, by_value
from qtd_ray.io.survey import Survey
from qtd_ray.io.text_formats import Delimited, JsonLines

KEPT_BYTES = 128 << 20
"""A table that takes less than this is kept from the survey, and so is read only once."""


class Census:
    """The declared types and the surveys of text, over the parts visited so far."""

    def __init__(self, options: ReadOptions, like: pa.Schema | None, guess: bool) -> None:
        self.options, self.guess = options, guess
        self.forced = {name: arrow_type(kind) for name, kind in options.types.items()}
        self.like = {column.name: column.type for column in like or () if column.type != pa.null()}
        self.types: dict[str, tuple[pa.DataType, str]] = {}
        self.surveys: dict[str, Survey] = {}
        self.first: Part | None = None
        self.kept: dict[Piece, list[pa.Table]] = {}
        self.bytes = 0
        self.semicolons = False
        self.notices: list[str] = []

    def visit(self, index: int, part: Part) -> Iterator[int]:
        """Take in one part, yielding the number of rows of each batch that has to be read."""
        schema, content = part.schema(), part.content
        text = isinstance(content, File) and content.text
        if not isinstance(content, JsonLines):
            check_names([name for name in schema.names if not name.startswith(UNNAMED)])
            self._check_columns(schema, part)
        self._add_types(schema, part)
        self.semicolons |= isinstance(content, Delimited) and content.dialect.delimiter == ";"
        for name, value in part.partition.items():
            self._survey(name).add(pa.array([value], pa.string()), pa.array([1]), part.label)
        if isinstance(content, pa.Table) or content.declared:
            for column in schema:
                # Text that the model too takes as text keeps its own type.
                parsed = column.name in self.like and not is_text(plain_type(self.like[column.name]))
                if is_text(column.type) and (column.name in self.forced or parsed):
                    self._survey(column.name, quoted=True)
            return
        totals, table = 0, None
        for table in part.read(0, None, self.options.nulls):
            self._add_batch(table, part, text)
            self.bytes += table.nbytes
            self.kept.setdefault(Piece(index), []).append(table)
            if self.bytes > KEPT_BYTES:
                self.kept.clear()
            totals += _totals(table).true_count if text else 0
            yield len(table)
        if totals == 1 and table and _totals(table)[-1].as_py():
            raise ValueError("the last row is a total, which would be learnt as if it were a record: delete it")
        self.notices += [f"{part.label}: {notice}" for notice in content.notices()]

    def _add_batch(self, table: pa.Table, part: Part, text: bool) -> None:
        if not text:
            check_names(table.column_names)
            self._add_types(table.schema, part)
        for index, (name, column) in enumerate(zip(table.column_names, table.columns, strict=True)):
            if name in part.partition or not (text or is_text(column.type)):
                continue
            encoded = by_value(column)
            values = encoded.dictionary
            if name.startswith(UNNAMED):
                if values.null_count < len(values):
                    raise name_missing(index)
                continue
            counts = np.bincount(encoded.indices.drop_null().to_numpy(), minlength=len(values))
            self._survey(name, quoted=not text).add(values, pa.array(counts), part.label)

    def _survey(self, name: str, quoted: bool = False) -> Survey:
        return self.surveys.setdefault(name, Survey(name, quoted))

    def _check_columns(self, schema: pa.Schema, part: Part) -> None:
        self.first = self.first or part
        names = {name for name in schema.names if not name.startswith(UNNAMED)}
        if self.types and (odd := names ^ self.types.keys()):
            name = min(odd)
            raise ValueError(
                f"{'has' if name in names else 'lacks'} the column {name!r}, unlike {self.first.label}: "
                "all files must have the same columns"
            )

    def _add_types(self, schema: pa.Schema, part: Part) -> None:
        for column in schema:
            if column.name.startswith(UNNAMED):
                continue
            kind = pa.large_string() if column.type == pa.string_view() else column.type
            known, where = self.types.setdefault(column.name, (kind, part.label))
            if known == kind or column.name in self.forced:
                continue
            try:
                both = [pa.schema({"": known}), pa.schema({"": kind})]
                self.types[column.name] = pa.unify_schemas(both, promote_options="permissive")[0].type, part.label
            except pa.ArrowException:
                raise ValueError(
                    f"column {column.name!r} is {kind} here but {known} in {where}: "
                    f"choose one type, as in --type '{column.name}=text'"
                ) from None

    def conclude(self) -> tuple[pa.Schema, dict[str, Reading], tuple[str, ...]]:
        """The schema, how to read each column of text, and the notices."""
        check_names(list(self.types))
        for name in self.forced.keys() - self.types.keys() - self.like.keys():
            nearest = difflib.get_close_matches(name, self.types, n=1, cutoff=0)[0]
            raise ValueError(f"a type is given for {name!r}, but there is no such column; the nearest is {nearest!r}")
        chooser = Chooser(self.surveys.values(), self.options, self.semicolons)
        readings = {name: chooser.choose(survey, self._wanted(survey)) for name, survey in self.surveys.items()}
        types = {name: self.forced.get(name, kind) for name, (kind, _) in self.types.items()}
        schema = pa.schema(types | {name: reading.type for name, reading in readings.items()})
        return schema, readings, (*self.notices[:5], *chooser.notices)

    def _wanted(self, survey: Survey) -> pa.DataType | None:
        if survey.name in self.forced:
            return self.forced[survey.name]
        # A value that is too fine or too great for the model's type is for the model to judge, so the type gives way.
        kind = self.like.get(survey.name, None if self.guess else pa.string())
        if kind and pa.types.is_integer(kind):
            limits = np.iinfo(str(kind))
            if survey.fractional or not limits.min <= survey.extremes[0] <= survey.extremes[1] <= limits.max:
                return pa.float64()
        if kind and pa.types.is_timestamp(kind) and survey.digits > 3 * UNITS.index(kind.unit):
            return pa.timestamp(UNITS[survey.digits // 3], kind.tz)
        return kind


def _totals(table: pa.Table) -> pa.BooleanArray:
    first = by_value(table.column(0))
    return pc.match_substring_regex(first.dictionary, r"(?i)^(grand )?totals?:?$").take(first.indices)

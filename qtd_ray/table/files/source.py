"""One table from wherever it is: a survey settles one schema for all its files, then any piece can be read alone."""

from __future__ import annotations

import csv
import difflib
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from qtd_ray.table.files.formats import BATCH_BYTES, Delimited, File, JsonLines, Piece, open_file
from qtd_ray.table.files.frames import to_arrow
from qtd_ray.table.files.header import UNNAMED, check_names
from qtd_ray.table.files.listing import list_files, partition_of
from qtd_ray.table.files.options import ReadOptions, arrow_type
from qtd_ray.table.files.parsing import Reading, is_text, tidy
from qtd_ray.table.files.survey import Chooser, Survey

_KEPT_BYTES = 128 << 20
"""A table that takes less than this is kept from the survey, and so is read only once."""


@dataclass
class _Part:
    """One file, or the table in memory, as batches whose text columns are tidy and dictionary-encoded.

    Text is thus examined and parsed once for each distinct value of a batch, not once for each row.
    """

    content: File | pa.Table
    label: str = ""
    partition: dict[str, str | None] = field(default_factory=dict)

    def schema(self) -> pa.Schema:
        schema = self.content.schema() if isinstance(self.content, File) else self.content.schema
        self.partition = {name: value for name, value in self.partition.items() if name not in schema.names}
        return pa.schema([*schema, *((name, pa.string()) for name in self.partition)])

    def ranges(self) -> list[tuple[int, int | None]]:
        if isinstance(self.content, File):
            return self.content.ranges()
        rows = len(self.content)
        step = max(rows * BATCH_BYTES // max(self.content.nbytes, 1), 1)
        return [(start, min(start + step, rows)) for start in range(0, rows, step)]

    def read(self, start: int, stop: int | None, nulls: Sequence[str]) -> Iterator[pa.Table]:
        if isinstance(self.content, pa.Table):
            yield self.content[start:stop]
            return
        for table in self.content.read(start, stop):
            if self.content.text:
                table = _tidied(table, nulls)
            for name, value in self.partition.items():
                table = table.append_column(name, pa.repeat(pa.scalar(value, pa.string()), len(table)))
            yield table

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Put the file's name before whatever goes wrong in it."""
        try:
            yield
        except UnicodeError as error:
            encoding = self.content.options.encoding
            raise ValueError(
                f"{self.label} is not {encoding.upper()} text: name its encoding, as in --encoding cp1252 or utf-16"
            ) from error
        except (ValueError, OSError, csv.Error, pa.ArrowException) as error:
            kind = OSError if isinstance(error, OSError) else ValueError
            raise kind(f"{self.label}: {error}" if self.label else str(error)) from error


@dataclass
class Source:
    """A table that has one schema and can be read again and again, whole or piece by piece. Picklable.

    Attributes:
        schema: The columns, in the order of the first file.
        pieces: Parts that can be read independently, in the order of their rows.
        notices: What the reader decided that the user should know.
    """

    schema: pa.Schema
    pieces: list[Piece]
    notices: tuple[str, ...]
    _parts: list[_Part] = field(repr=False)
    _readings: dict[str, Reading] = field(repr=False)
    _nulls: Sequence[str] = field(repr=False)
    _kept: dict[Piece, list[pa.Table]] = field(repr=False)

    def read(self, piece: Piece) -> Iterator[pa.Table]:
        """The rows of one piece, in batches of bounded size."""
        part = self._parts[piece.file]
        with part.blamed():
            for table in self._kept.get(piece) or part.read(piece.start, piece.stop, self._nulls):
                if len(table):
                    yield pa.table([self._column(table, column) for column in self.schema], schema=self.schema)

    def __iter__(self) -> Iterator[pa.Table]:
        for piece in self.pieces:
            yield from self.read(piece)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_kept": {}}

    def _column(self, table: pa.Table, column: pa.Field) -> pa.Array | pa.ChunkedArray:
        if table.schema.get_field_index(column.name) < 0:
            return pa.nulls(len(table), column.type)
        values = table[column.name]
        try:
            if column.name not in self._readings or values.type == pa.null():
                return values.cast(column.type)
            encoded = _encoded(values)
            return self._readings[column.name](encoded.dictionary).take(encoded.indices)
        except (ValueError, pa.ArrowException) as error:
            raise ValueError(f"column {column.name!r}: {error}; mend it, or set --type or --null") from error


def open_source(
    data: Any,
    options: ReadOptions | None = None,
    *,
    like: pa.Schema | None = None,
    on_rows: Callable[[int], object] | None = None,
) -> Source:
    """Survey a table. Files of text are read through, so that every row has a say in its column's type.

    Args:
        data: A file, folder, glob or URI; an Arrow table, a pandas or Polars frame, an array; or a `Source`.
        options: What is not to be guessed.
        like: Columns of text that this schema names are read as its types, so that `00123` matches a model's text.
        on_rows: Called with the number of rows of each batch that the survey reads.
    """
    if isinstance(data, Source):
        return data
    options = options or ReadOptions()
    if isinstance(data, str | os.PathLike):
        filesystem, root, files = list_files(data)
        parts = [
            _Part(
                open_file(filesystem, file.path, file.size, options),
                file.path[len(root) + 1 :],
                partition_of(file.path, root),
            )
            for file in files
        ]
    else:
        parts = [_Part(to_arrow(data))]
    census = _Census(options, like)
    for index, part in enumerate(parts):
        with part.blamed():
            for rows in census.visit(index, part):
                if on_rows:
                    on_rows(rows)
    return census.source(parts)


def read_table(data: Any, options: ReadOptions | None = None, *, like: pa.Schema | None = None) -> pa.Table:
    """The whole of what `open_source` opens, in memory."""
    source = open_source(data, options, like=like)
    return pa.concat_tables(list(source) or [source.schema.empty_table()])


def parse_table(
    content: bytes, format: str, options: ReadOptions | None = None, *, like: pa.Schema | None = None
) -> pa.Table:
    """A table from the bytes of a file, such as a request's body. `format` is the extension that it would have."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"table.{format}")
        path.write_bytes(content)
        return read_table(path, options, like=like)


class _Census:
    """Goes through the parts of a table, and gathers what is needed to give them one schema."""

    def __init__(self, options: ReadOptions, like: pa.Schema | None) -> None:
        self.options = options
        self.forced = {name: arrow_type(kind) for name, kind in options.types.items()}
        self.like = {column.name: column.type for column in like or () if column.type != pa.null()}
        self.types: dict[str, tuple[pa.DataType, str]] = {}
        self.surveys: dict[str, Survey] = {}
        self.first: _Part | None = None
        self.kept: dict[Piece, list[pa.Table]] = {}
        self.bytes = 0
        self.notices: list[str] = []

    def visit(self, index: int, part: _Part) -> Iterator[int]:
        schema, content = part.schema(), part.content
        text = isinstance(content, File) and content.text
        if not isinstance(content, JsonLines):
            check_names([name for name in schema.names if not name.startswith(UNNAMED)])
            self._check_columns(schema, part)
        self._add_types(schema, part)
        for name, value in part.partition.items():
            self._survey(name).add(pa.array([value], pa.string()), pa.array([1]), part.label)
        if isinstance(content, pa.Table) or content.declared:
            for column in schema:
                if is_text(column.type) and (column.name in self.forced or column.name in self.like):
                    self._survey(column.name, quoted=True)
            return
        totals, table = 0, None
        for table in part.read(0, None, self.options.nulls):
            self._add_batch(table, part, text)
            self.bytes += table.nbytes
            self.kept.setdefault(Piece(index), []).append(table)
            if self.bytes > _KEPT_BYTES:
                self.kept.clear()
            totals += _totals(table).true_count if text else 0
            yield len(table)
        if totals == 1 and table and _totals(table)[-1].as_py():
            raise ValueError("the last row is a total, which would be learnt as if it were a record: delete it")
        self.notices += [f"{part.label}: {notice}" for notice in content.notices()]

    def _add_batch(self, table: pa.Table, part: _Part, text: bool) -> None:
        if not text:
            check_names(table.column_names)
            self._add_types(table.schema, part)
        for index, (name, column) in enumerate(zip(table.column_names, table.columns, strict=True)):
            if name in part.partition or not (text or is_text(column.type)):
                continue
            encoded = _encoded(column)
            values = encoded.dictionary
            if name.startswith(UNNAMED):
                if values.null_count < len(values):
                    check_names(table.column_names[index:] if index == 0 else [*map(str, range(index)), name])
                continue
            counts = np.bincount(encoded.indices.drop_null().to_numpy(), minlength=len(values))
            self._survey(name, quoted=not text).add(values, pa.array(counts), part.label)

    def _survey(self, name: str, quoted: bool = False) -> Survey:
        return self.surveys.setdefault(name, Survey(name, quoted))

    def _check_columns(self, schema: pa.Schema, part: _Part) -> None:
        self.first = self.first or part
        names = {name for name in schema.names if not name.startswith(UNNAMED)}
        if self.types and (odd := names ^ self.types.keys()):
            name = min(odd)
            raise ValueError(
                f"{'has' if name in names else 'lacks'} the column {name!r}, unlike {self.first.label}: "
                "all files must have the same columns"
            )

    def _add_types(self, schema: pa.Schema, part: _Part) -> None:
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

    def source(self, parts: list[_Part]) -> Source:
        check_names(list(self.types))
        for name in self.forced.keys() - self.types.keys():
            nearest = difflib.get_close_matches(name, self.types, n=1, cutoff=0)[0]
            raise ValueError(f"a type is given for {name!r}, but there is no such column; the nearest is {nearest!r}")
        semicolons = any(isinstance(p.content, Delimited) and p.content.dialect.delimiter == ";" for p in parts)
        chooser = Chooser(self.surveys.values(), self.options, semicolons)
        readings = {name: chooser.choose(survey, self._wanted(survey)) for name, survey in self.surveys.items()}
        types = {name: self.forced.get(name, kind) for name, (kind, _) in self.types.items()}
        schema = pa.schema(types | {name: reading.type for name, reading in readings.items()})
        pieces = []
        for index, part in enumerate(parts):
            with part.blamed():
                pieces += [Piece(index, *bounds) for bounds in part.ranges()]
        notices = (*self.notices[:5], *chooser.notices)
        return Source(schema, pieces, notices, parts, readings, self.options.nulls, self.kept)

    def _wanted(self, survey: Survey) -> pa.DataType | None:
        if survey.name in self.forced:
            return self.forced[survey.name]
        kind = self.like.get(survey.name)
        # A 2.5 where the model has integers is for the model to judge.
        return pa.float64() if kind and pa.types.is_integer(kind) and survey.fractional else kind


def _encoded(column: pa.ChunkedArray) -> pa.DictionaryArray:
    if pa.types.is_dictionary(column.type):
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column.cast(pa.string()).combine_chunks().dictionary_encode()


def _tidied(table: pa.Table, nulls: Sequence[str]) -> pa.Table:
    """Tidy cells, without the rows that have none. A row with a cell of `""` is a record that has no values."""
    columns, keep = [], np.zeros(len(table), bool)
    for column in table.columns:
        encoded = _encoded(column)
        if not keep.all():
            keep |= (
                pc.invert(pc.utf8_is_space(encoded.dictionary)).take(encoded.indices).fill_null(False).to_numpy(False)
            )
        columns.append(pa.DictionaryArray.from_arrays(encoded.indices, tidy(encoded.dictionary, nulls), safe=False))
    table = pa.table(columns, names=table.column_names)
    return table if keep.all() else table.filter(keep)


def _totals(table: pa.Table) -> pa.BooleanArray:
    first = _encoded(table.column(0))
    return pc.match_substring_regex(first.dictionary, r"(?i)^(grand )?totals?:?$").take(first.indices)

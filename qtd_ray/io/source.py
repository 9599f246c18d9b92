"""One table from wherever it is: a census settles one schema for all its files, then any piece can be read alone."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from qtd_ray.io.census import Census
from qtd_ray.io.options import ReadOptions
from qtd_ray.io.parsing import Reading
from qtd_ray.io.parts import Part, Piece, by_value, find_parts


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
    _parts: list[Part] = field(repr=False)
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
            encoded = by_value(values)
            return self._readings[column.name](encoded.dictionary).take(encoded.indices)
        except (ValueError, pa.ArrowException) as error:
            raise ValueError(f"column {column.name!r}: {error}; mend it, or set --type or --null") from error


def open_source(
    data: Any,
    options: ReadOptions | None = None,
    *,
    like: pa.Schema | None = None,
    guess: bool = True,
    on_rows: Callable[[int], object] | None = None,
) -> Source:
    """Survey a table. Files of text are read through, so that every row has a say in its column's type.

    Args:
        data: A file, folder, glob or URI; an Arrow table, a pandas or Polars frame, an array; or a `Source`.
        options: What is not to be guessed.
        like: Columns of text that this schema names are read as its types, so that `00123` matches a model's text.
        guess: If False, other columns of text stay text, spelled as they are.
        on_rows: Called with the number of rows of each batch that the survey reads.
    """
    if isinstance(data, Source):
        return data
    options = options or ReadOptions()
    parts, census = find_parts(data, options), Census(options, like, guess)
    pieces = []
    for index, part in enumerate(parts):
        with part.blamed():
            for rows in census.visit(index, part):
                if on_rows:
                    on_rows(rows)
            pieces += [Piece(index, *bounds) for bounds in part.ranges()]
    schema, readings, notices = census.conclude()
    return Source(schema, pieces, notices, parts, readings, options.nulls, census.kept)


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

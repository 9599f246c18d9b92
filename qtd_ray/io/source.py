"""A table from wherever it is: one schema is inferred for all its files, and then any fragment can be read alone."""

from __future__ import annotations

import csv
import logging
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow.fs import LocalFileSystem

from qtd_ray.io.binary import ArrowReader, NpyReader, ParquetReader
from qtd_ray.io.delimited import DelimitedReader
from qtd_ray.io.frames import read_frame
from qtd_ray.io.jsonl import JsonLinesReader
from qtd_ray.io.listing import format_of, list_files, partition_of
from qtd_ray.io.options import ReadOptions
from qtd_ray.io.pandas_metadata import with_notes
from qtd_ray.io.parsing import Parser, encoded
from qtd_ray.io.permissions import PRIVATE, PUBLIC, Permissions
from qtd_ray.io.reader import FileReader, Reader
from qtd_ray.io.schema import SchemaInference
from qtd_ray.io.storage import Location
from qtd_ray.io.workbook import WorkbookReader

LOGGER = logging.getLogger("qtd_ray")
"""Takes every notice, as a warning."""

CACHE_BYTES = 128 << 20
"""Text that takes less than this is kept from schema inference, and so is read only once."""

_READERS: dict[str | None, type[FileReader]] = {
    "parquet": ParquetReader,
    "arrow": ArrowReader,
    "npy": NpyReader,
    "jsonl": JsonLinesReader,
    "xlsx": WorkbookReader,
}


class Fragment(NamedTuple):
    """Rows that can be read independently of the others: a file's number, and a range in its format's own unit."""

    file: int
    start: int = 0
    stop: int | None = None


@dataclass
class Source:
    """A table that has one schema and can be read again and again, whole or by fragment. Picklable.

    Attributes:
        schema: The columns, in the order of the first file.
        fragments: All of the table, in the order of its rows.
        notices: What the reader decided that the user should know.
        column_notices: Those about the columns' types. They name no file and no rare value, so a model keeps them.
        left_out: The table's other columns, which were not to be read.
    """

    schema: pa.Schema
    fragments: list[Fragment]
    notices: tuple[str, ...]
    column_notices: tuple[str, ...]
    left_out: tuple[str, ...]
    _readers: list[Reader] = field(repr=False)
    _parsers: dict[str, Parser] = field(repr=False)
    _options: ReadOptions = field(repr=False)
    _cache: dict[Fragment, list[pa.Table]] = field(repr=False)

    def read(self, fragment: Fragment) -> Iterator[pa.Table]:
        """The rows of one fragment, in batches of bounded size."""
        reader = self._readers[fragment.file]
        with _errors_labelled(reader.label, self._options):
            for table in filter(len, self._cache.get(fragment) or reader.read(fragment.start, fragment.stop)):
                yield pa.table([self._column(table, column, reader) for column in self.schema], schema=self.schema)

    def __iter__(self) -> Iterator[pa.Table]:
        for fragment in self.fragments:
            yield from self.read(fragment)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_cache": {}}

    def _column(self, table: pa.Table, column: pa.Field, reader: Reader) -> pa.Array | pa.ChunkedArray:
        if table.schema.get_field_index(column.name) >= 0:
            values = table[column.name]
        else:
            values = pa.chunked_array([pa.repeat(reader.partition.get(column.name), len(table))])
        try:
            if values.type == pa.null():
                return pa.nulls(len(table), column.type)
            if column.name not in self._parsers:
                return values.cast(column.type)
            text = encoded(values)
            return self._parsers[column.name](text.dictionary).take(text.indices)
        except (ValueError, pa.ArrowException) as error:
            raise ValueError(f"column {column.name!r}: {error}; mend it, or set --type or --null") from error


def open_source(
    data: Any,
    options: ReadOptions | None = None,
    *,
    like: pa.Schema | None = None,
    guess: bool = True,
    on_rows: Callable[[int], object] | None = None,
    on_notice: Callable[[str], object] = LOGGER.warning,
) -> Source:
    """Infer a table's schema. Files of text are read through, so that every row has a say in its column's type.

    Args:
        data: A file, folder, glob or URI; an Arrow table, a pandas or Polars frame, an array; or a `Source`.
        options: What is not to be guessed.
        like: Columns of text that this schema names are read as its types, so that `00123` matches a model's text.
        guess: If False, other columns of text stay text, spelled as they are. In memory, ``like`` implies that.
        on_rows: Called with the number of rows of each batch that is read.
        on_notice: Called with each of the `Source.notices`.
    """
    if isinstance(data, Source):
        return data
    options = options or ReadOptions()
    if isinstance(data, str | os.PathLike):
        source = _scanned(_readers(data, options), options, like, guess, on_rows)
    else:
        source = _in_memory(data, options, like, guess)
    for notice in source.notices:
        on_notice(notice)
    return source


def _in_memory(data: Any, options: ReadOptions, like: pa.Schema | None, guess: bool) -> Source:
    reader = read_frame(data, options, like, guess)
    types = {name: kind for name, kind in options.types.items() if options.selects(name)}
    source = _scanned([reader], ReadOptions(types=types), like, guess, None)
    notices = (*reader.notices, *source.column_notices)
    return replace(source, schema=with_notes(source.schema, reader.schema()), notices=notices, column_notices=notices)


def _scanned(
    readers: list[Reader],
    options: ReadOptions,
    like: pa.Schema | None,
    guess: bool,
    on_rows: Callable[[int], object] | None,
) -> Source:
    inference = SchemaInference(options, like, guess)
    fragments, size = [], 0
    cache: dict[Fragment, list[pa.Table]] = {}
    for index, reader in enumerate(readers):
        with _errors_labelled(reader.label, options):
            for table in inference.scan(reader):
                cache.setdefault(Fragment(index), []).append(table)
                if (size := size + table.nbytes) > CACHE_BYTES:
                    cache.clear()
                if on_rows:
                    on_rows(len(table))
            fragments += [Fragment(index, *bounds) for bounds in reader.ranges()]
    schema, parsers, notices = inference.result()
    file_notices = [f"{reader.label}: {notice}" for reader in readers for notice in reader.notices]
    said = (*file_notices[:5], *notices)
    return Source(schema, fragments, said, tuple(notices), inference.left_out, readers, parsers, options, cache)


def read_table(data: Any, options: ReadOptions | None = None, *, like: pa.Schema | None = None) -> pa.Table:
    """The whole of what `open_source` opens, in memory."""
    source = open_source(data, options, like=like)
    return pa.concat_tables(list(source) or [source.schema.empty_table()])


def parse_table(
    content: bytes,
    format: str,
    options: ReadOptions | None = None,
    *,
    like: pa.Schema | None = None,
    on_names: Callable[[list[str]], object] | None = None,
) -> pa.Table:
    """A table from the bytes of a file, such as a request's body. `format` is the extension that it would have.

    Args:
        on_names: Called with the names in the file's header before any row is read, so that it can refuse them.
    """
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"table.{format}")
        path.write_bytes(content)
        if on_names:
            (reader,) = _readers(path, options := options or ReadOptions())
            with _errors_labelled(reader.label, options):
                on_names([column.name for column in reader.schema() or ()])
        return read_table(open_source(path, options, like=like, on_notice=LOGGER.debug))


def permissions_of(data: Source | Location | None) -> Permissions:
    """The most that a file may allow which holds rows of this table, if there is one.

    Nothing says who may read a table in memory or on an object store, so a copy of that is for its owner alone.
    """
    if data is None:
        return PUBLIC
    readers = _readers(data, ReadOptions()) if isinstance(data, str | os.PathLike) else getattr(data, "_readers", ())
    files = [Path(r.path) for r in readers if isinstance(r, FileReader) and isinstance(r.filesystem, LocalFileSystem)]
    return Permissions.for_copy_of(files) if files else PRIVATE


def _readers(data: Location, options: ReadOptions) -> list[Reader]:
    """A reader for each file. Names such as `.txt` are taken for delimited text."""
    filesystem, root, files = list_files(data)
    readers: list[Reader] = []
    for path, size in ((file.path, file.size) for file in files):
        if path.lower().endswith((".zip", ".xz", ".tar", ".tar.gz", ".npz", ".json", ".pkl", ".qtd")):
            raise ValueError(f"cannot read {path} as a table: use CSV, TSV, Parquet, Arrow, .jsonl, .xlsx or .npy")
        reader, label = _READERS.get(format_of(path)[0], DelimitedReader), path[len(root) + 1 :]
        readers.append(reader(filesystem, path, size, options, label=label, partition=partition_of(path, root)))
    return readers


@contextmanager
def _errors_labelled(label: str, options: ReadOptions) -> Iterator[None]:
    """Put a file's name before the message of any error in reading it."""
    try:
        yield
    except UnicodeError as error:
        raise ValueError(
            f"{label} is not {options.encoding.upper()} text: name its encoding, as in --encoding cp1252 or utf-16"
        ) from error
    except (ValueError, OSError, csv.Error, pa.ArrowException) as error:
        kind = OSError if isinstance(error, OSError) else ValueError
        raise kind(f"{label}: {error}" if label else str(error)) from error

"""The parts of a table: each of its files, or the one table in memory, behind a common face."""

from __future__ import annotations

import csv
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from qtd_ray.io.binary_formats import Arrow, Npy, Parquet
from qtd_ray.io.file import BATCH_BYTES, File
from qtd_ray.io.frames import to_arrow
from qtd_ray.io.listing import format_of, list_files, partition_of
from qtd_ray.io.options import ReadOptions
from qtd_ray.io.parsing import tidy
from qtd_ray.io.text_formats import Delimited, JsonLines, Workbook


@dataclass(frozen=True)
class Piece:
    """A part of a table that can be read alone: a file's number, and a range in that format's own unit."""

    file: int
    start: int = 0
    stop: int | None = None


@dataclass
class Part:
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


def find_parts(data: Any, options: ReadOptions) -> list[Part]:
    """The parts of whatever a user passes as a table."""
    if not isinstance(data, str | os.PathLike):
        return [Part(to_arrow(data))]
    filesystem, root, files = list_files(data)
    return [
        Part(
            _reader(file.path)(filesystem, file.path, file.size, options),
            file.path[len(root) + 1 :],
            partition_of(file.path, root),
        )
        for file in files
    ]


def _reader(path: str) -> type[File]:
    """Names such as `.txt` and `.data` are taken for delimited text."""
    if path.lower().endswith((".zip", ".xz", ".tar", ".tar.gz", ".npz", ".json", ".pkl", ".qtd")):
        raise ValueError(f"cannot read {path} as a table: use CSV, TSV, Parquet, Arrow, .jsonl, .xlsx or .npy")
    readers = {"parquet": Parquet, "arrow": Arrow, "jsonl": JsonLines, "xlsx": Workbook, "npy": Npy}
    return readers.get(format_of(path)[0] or "", Delimited)


def by_value(column: pa.ChunkedArray) -> pa.DictionaryArray:
    """A column as its distinct texts, and each row's index among them."""
    if pa.types.is_dictionary(column.type):
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column.cast(pa.string()).combine_chunks().dictionary_encode()


def _tidied(table: pa.Table, nulls: Sequence[str]) -> pa.Table:
    """Tidy cells, without the rows that have none. A row with a cell of `""` is a record that has no values."""
    columns, keep = [], np.zeros(len(table), bool)
    for column in table.columns:
        encoded = by_value(column)
        if not keep.all():
            filled = pc.invert(pc.utf8_is_space(encoded.dictionary)).take(encoded.indices)
            keep |= filled.fill_null(False).to_numpy(zero_copy_only=False)
        columns.append(pa.DictionaryArray.from_arrays(encoded.indices, tidy(encoded.dictionary, nulls), safe=False))
    table = pa.table(columns, names=table.column_names)
    return table if keep.all() else table.filter(keep)

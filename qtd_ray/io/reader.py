"""What the reader of every format offers: a schema, ranges that can be read independently, and a range's rows."""

from __future__ import annotations

import codecs
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import pyarrow as pa
from pyarrow.fs import FileSystem

from qtd_ray.io.listing import format_of
from qtd_ray.io.options import ReadOptions

BATCH_BYTES = 16 << 20
FRAGMENT_BYTES = 64 << 20
LINE_BYTES = 1 << 20
"""How far to look for the end of a line, or of a header."""

Range = tuple[int, int | None]
"""A start and a stop, in the format's own unit. `(0, None)` is the whole file."""


@dataclass(kw_only=True)
class Reader:
    """Reads one file of a table, or a table in memory. Text is left as text.

    Attributes:
        label: The file's name in messages.
        partition: The columns that the names of its folders give it.
        notices: What the user should know about how it is read.
        expected: The types of the columns that a model or the user has named.
        row_numbers: The name of the column that is a saved index, if there is one.
        unnamed: The columns that have no name in the file. One that has no value either is not a column.
        unquoted: In a format that quotes its text, the columns whose numbers had to be made text too.
        left_out: The columns of a table in memory that were not selected, and so are not in its `schema`.
    """

    label: str = ""
    partition: dict[str, str | None] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    expected: dict[str, pa.DataType] = field(default_factory=dict)
    row_numbers: str = ""
    unnamed: set[str] = field(default_factory=set)
    unquoted: set[str] = field(default_factory=set)
    left_out: set[str] = field(default_factory=set)

    def schema(self) -> pa.Schema | None:
        """The columns, if they are known before any row is read."""
        return None

    def scan(self) -> Iterable[pa.Table]:
        """The rows that schema inference must see: none, if the format declares its types."""
        return ()

    def ranges(self) -> list[Range]:
        """Where to split the rows into fragments. Call it after `scan`."""
        return [(0, None)]

    def read(self, start: int, stop: int | None) -> Iterator[pa.Table]:
        """The rows of a range, in batches of bounded size."""
        raise NotImplementedError


@dataclass
class FileReader(Reader):
    """A reader of a local or remote file of `size` bytes."""

    filesystem: FileSystem
    path: str
    size: int
    options: ReadOptions

    def _open(self) -> pa.NativeFile:
        return self.filesystem.open_input_file(self.path)

    def _stream(self, start: int = 0, stop: int | None = None) -> pa.NativeFile:
        """A range of bytes, decompressed and in UTF-8. Only a file that `_line_ranges` splits may have a `stop`."""
        if stop is not None:
            with self._open() as file:
                file.seek(start)
                return pa.BufferReader(file.read_buffer(stop - start))
        stream = self.filesystem.open_input_stream(self.path, compression=format_of(self.path)[1])
        stream = stream if self._utf8 else pa.transcoding_input_stream(stream, self.options.encoding, "utf-8")
        stream.read(start)
        return stream

    def _line_ranges(self, start: int) -> list[Range]:
        """Ranges of bytes that end at line ends, if the file is large and can be read from any byte."""
        if self.size <= FRAGMENT_BYTES or format_of(self.path)[1] or not self._utf8:
            return [(0, None)]
        cuts = [start]
        with self._open() as file:
            for offset in range(start + FRAGMENT_BYTES, self.size, FRAGMENT_BYTES):
                if (end := file.read_at(LINE_BYTES, offset).find(b"\n")) < 0:
                    return [(0, None)]
                cuts.append(offset + end + 1)
        return [(low, high) for low, high in zip(cuts, [*cuts[1:], self.size], strict=True) if low < high]

    @property
    def _utf8(self) -> bool:
        return codecs.lookup(self.options.encoding).name in ("utf-8", "utf-8-sig")


def even_ranges(units: int, size: int, limit: int | None = None) -> list[Range]:
    """Split `units` that take `size` bytes in all into ranges of about `limit` bytes, by default a fragment's."""
    step = max(units * (limit or FRAGMENT_BYTES) // max(size, 1), 1)
    return [(start, min(start + step, units)) for start in range(0, units, step)]


def gathered(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Small batches joined into tables of about `BATCH_BYTES`, so that the cost of a call per column is negligible."""
    held, size = [], 0
    for batch in batches:
        held.append(batch)
        if (size := size + batch.nbytes) >= BATCH_BYTES:
            yield pa.Table.from_batches(held)
            held, size = [], 0
    if held:
        yield pa.Table.from_batches(held)

"""What every file format offers: it cuts a file into pieces and reads a piece, leaving text as text."""

from __future__ import annotations

import codecs
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import ClassVar

import pyarrow as pa
from pyarrow.fs import FileSystem

from qtd_ray.io.listing import format_of
from qtd_ray.io.options import ReadOptions

BATCH_BYTES = 16 << 20
PIECE_BYTES = 64 << 20


@dataclass
class File:
    """One file of a table. Subclasses read it from `start` to `stop`, or whole when `stop` is None."""

    filesystem: FileSystem
    path: str
    size: int
    options: ReadOptions

    text: ClassVar[bool] = False
    """Whether every cell arrives as text that someone typed."""
    declared: ClassVar[bool] = False
    """Whether the file declares its schema, so that no row need be read to know it."""

    def schema(self) -> pa.Schema:
        """The columns that are known before any row is read."""
        return pa.schema([])

    def ranges(self) -> list[tuple[int, int | None]]:
        """Where to cut the file into pieces. Asked after the survey has read it."""
        return [(0, None)]

    def read(self, start: int, stop: int | None) -> Iterator[pa.Table]:
        """The rows of a range, in batches of bounded size."""
        raise NotImplementedError

    def notices(self) -> list[str]:
        """What the user should know about how this file is read."""
        return []

    def _stream(self) -> pa.NativeFile:
        stream = self.filesystem.open_input_stream(self.path, compression=format_of(self.path)[1])
        return stream if self._utf8 else pa.transcoding_input_stream(stream, self.options.encoding, "utf-8")

    @property
    def _utf8(self) -> bool:
        return codecs.lookup(self.options.encoding).name in ("utf-8", "utf-8-sig")


def gathered(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Small batches joined into tables that are large enough to make the cost of a call per column negligible."""
    held, size = [], 0
    for batch in batches:
        held.append(batch)
        if (size := size + batch.nbytes) >= BATCH_BYTES:
            yield pa.Table.from_batches(held)
            held, size = [], 0
    if held:
        yield pa.Table.from_batches(held)

"""One class for each file format: it cuts a file into pieces and reads a piece, leaving text as text."""

from __future__ import annotations

import codecs
import io
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json as pj
import pyarrow.parquet as pq
from pyarrow.fs import FileSystem

from qtd_ray.table.files.delimited import HEAD_BYTES, Dialect, find_dialect, read_rows
from qtd_ray.table.files.frames import from_array
from qtd_ray.table.files.header import find_header
from qtd_ray.table.files.listing import format_of
from qtd_ray.table.files.options import ReadOptions

BATCH_BYTES = 16 << 20
PIECE_BYTES = 64 << 20


@dataclass(frozen=True)
class Piece:
    """A part of a table that can be read alone: a file's number, and a range in that format's own unit."""

    file: int
    start: int = 0
    stop: int | None = None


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

    def _line_ranges(self, start: int) -> list[tuple[int, int | None]]:
        """Byte ranges that end at line ends, if the file is plain enough to seek in."""
        if self.size <= PIECE_BYTES or format_of(self.path)[1] or not self._utf8:
            return [(0, None)]
        cuts = [start]
        with self.filesystem.open_input_file(self.path) as file:
            for offset in range(start + PIECE_BYTES, self.size, PIECE_BYTES):
                if (end := file.read_at(HEAD_BYTES, offset).find(b"\n")) < 0:
                    return [(0, None)]
                cuts.append(offset + end + 1)
        return [(low, high) for low, high in zip(cuts, [*cuts[1:], self.size], strict=True) if low < high]

    def _range(self, start: int, stop: int) -> pa.NativeFile:
        with self.filesystem.open_input_file(self.path) as file:
            file.seek(start)
            return pa.BufferReader(file.read_buffer(stop - start))


class Delimited(File):
    """CSV, TSV and the like. Ranges are in bytes."""

    text = True
    multiline = False
    """Whether a cell with a line break has been read: then a line end is no place to cut."""

    @cached_property
    def dialect(self) -> Dialect:
        with self._stream() as stream:
            head = stream.read(HEAD_BYTES)
        return find_dialect(head, self.options, "\t" if format_of(self.path)[0] == "tsv" else ",")

    def schema(self) -> pa.Schema:
        return pa.schema([(name, pa.string()) for name in self.dialect.names])

    def ranges(self) -> list[tuple[int, int | None]]:
        return [(0, None)] if self.multiline else self._line_ranges(self.dialect.offset)

    def read(self, start: int, stop: int | None) -> Iterator[pa.Table]:
        with self._stream() if stop is None else self._range(start, stop) as stream:
            stream.read(self.dialect.offset if stop is None else 0)
            for table in gathered(read_rows(stream, self.dialect)):
                if stop is None and not self.multiline:
                    texts = (chunk.buffers()[2] for column in table.columns for chunk in column.chunks)
                    self.multiline = any(b"\n" in text.to_pybytes() for text in texts if text)
                yield table

    def notices(self) -> list[str]:
        return _skipped(self.dialect.skipped)


class JsonLines(File):
    """One JSON object on each line. Ranges are in bytes."""

    def ranges(self) -> list[tuple[int, int | None]]:
        return self._line_ranges(0)

    def read(self, start: int, stop: int | None) -> Iterator[pa.Table]:
        with self._stream() if stop is None else self._range(start, stop) as stream:
            lines = io.BufferedReader(stream)
            while block := lines.read(BATCH_BYTES) + lines.readline():
                if block.strip():
                    yield self._parse(block)

    @staticmethod
    def _parse(block: bytes) -> pa.Table:
        def parse(types: dict[str, pa.DataType]) -> pa.Table:
            whole = pj.ReadOptions(block_size=len(block) + 1)
            return pj.read_json(pa.BufferReader(block), whole, pj.ParseOptions(pa.schema(types)))

        block.decode()  # Arrow does not check that JSON is UTF-8.
        table = parse({})
        # Arrow would drop the offsets of timestamps and round integers beyond 64 bits, so those are read again.
        again = {field.name: pa.string() for field in table.schema if pa.types.is_timestamp(field.type)}
        table = parse(again).select(table.column_names) if again else table
        for name, column in zip(table.column_names, table.columns, strict=True):
            if column.type == pa.float64() and 2**63 <= (pc.max(pc.abs(column)).as_py() or 0) < 1e38:
                try:
                    table = parse({**again, name: pa.decimal128(38, 0)}).select(table.column_names)
                except pa.ArrowInvalid:
                    continue  # Some are fractions, so they are floats after all.
                again[name] = pa.decimal128(38, 0)
        return table


class Workbook(File):
    """One sheet of a spreadsheet. Its cells become text, so that it reads as its CSV export would."""

    text = True

    @cached_property
    def _sheet(self) -> tuple[pa.Table, list[str]]:
        import fastexcel

        with self.filesystem.open_input_file(self.path) as file:
            content = file.read()
        try:
            book = fastexcel.read_excel(content)
            name = self.options.sheet or book.sheet_names[0]
            if name not in book.sheet_names:
                raise ValueError(f"there is no sheet {name!r}: choose among {book.sheet_names} with --sheet")
            limit = 100 + (self.options.header_row or 0)
            head = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_arrow()[:limit]
            rows = [[(cell or "").strip() for cell in row.values()] for row in head.to_pylist()]
            above, names = find_header(rows, self.options.header_row)
            body = book.load_sheet(name, header_row=None, skip_rows=above, schema_sample_rows=None).to_arrow()
        except fastexcel.FastExcelError as error:
            raise ValueError(f"not a readable workbook ({str(error).splitlines()[0]})") from error
        notices = _skipped(sum(map(any, rows[: max(above - 1, 0)])))
        if len(book.sheet_names) > 1 and not self.options.sheet:
            notices.append(f"read the sheet {name!r}; --sheet chooses another of {book.sheet_names}")
        return pa.table([self._as_text(column) for column in body.columns], names=names), notices

    @staticmethod
    def _as_text(cells: pa.Array) -> pa.Array:
        if pa.types.is_timestamp(cells.type):
            # A sheet has one type for dates and times, and one for integers and floats.
            text = pc.replace_substring_regex(cells.cast(pa.string()), r"\.0+$", "")
            dates = pc.replace_substring_regex(text, " 00:00:00$", "")
            return text if pc.any(pc.match_substring(dates, ":")).as_py() else dates
        return cells.cast(pa.string())

    def schema(self) -> pa.Schema:
        return self._sheet[0].schema

    def read(self, start: int, stop: int | None) -> Iterator[pa.Table]:
        yield self._sheet[0]

    def notices(self) -> list[str]:
        return self._sheet[1]


class Parquet(File):
    """Ranges are in row groups."""

    declared = True

    def _open(self) -> pq.ParquetFile:
        return pq.ParquetFile(self.path, filesystem=self.filesystem, buffer_size=1 << 20, pre_buffer=False)

    def schema(self) -> pa.Schema:
        with self._open() as file:
            return pa.schema([field for field in file.schema_arrow if not field.name.startswith("__index_level_")])

    def ranges(self) -> list[tuple[int, int | None]]:
        with self._open() as file:
            return _even_ranges(file.num_row_groups, self.size * 4)

    def read(self, start: int, stop: int | None) -> Iterator[pa.Table]:
        with self._open() as file:
            for group in range(start, file.num_row_groups if stop is None else stop):
                about = file.metadata.row_group(group)
                values = sum(about.column(index).num_values for index in range(about.num_columns))
                rows = BATCH_BYTES * about.num_rows // max(about.total_byte_size, 8 * values, 1)
                yield from (pa.table(batch) for batch in file.iter_batches(max(rows, 1), [group]))


class Arrow(File):
    """Arrow IPC, as a file or as a stream. Ranges are in record batches."""

    declared = True

    def _open(self) -> pa.ipc.RecordBatchFileReader | pa.ipc.RecordBatchStreamReader:
        file = self.filesystem.open_input_file(self.path)
        return pa.ipc.open_file(file) if file.read_at(6, 0) == b"ARROW1" else pa.ipc.open_stream(self._stream())

    def schema(self) -> pa.Schema:
        return self._open().schema

    def ranges(self) -> list[tuple[int, int | None]]:
        batches = getattr(self._open(), "num_record_batches", None)
        return [(0, None)] if batches is None else _even_ranges(batches, self.size)

    def read(self, start: int, stop: int | None) -> Iterator[pa.Table]:
        reader = self._open()
        return gathered(reader if stop is None else map(reader.get_batch, range(start, stop)))


class Npy(File):
    """A NumPy array. Ranges are in rows."""

    declared = True

    @cached_property
    def _header(self) -> tuple[tuple[int, ...], bool, np.dtype, int]:
        with self.filesystem.open_input_file(self.path) as file:
            first = np.lib.format.read_magic(file) == (1, 0)
            read = np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0
            shape, by_column, dtype = read(file)
            if dtype.hasobject or not shape:
                raise ValueError("the array holds Python objects or a single value: save a numeric matrix")
            if file.tell() + math.prod(shape) * dtype.itemsize > self.size:
                raise ValueError("the file is truncated")
            return shape, by_column, dtype, file.tell()

    def schema(self) -> pa.Schema:
        shape, _, dtype, _ = self._header
        return from_array(np.zeros((0, *shape[1:]), dtype)).schema

    def ranges(self) -> list[tuple[int, int | None]]:
        return _even_ranges(self._header[0][0], self.size)

    def read(self, start: int, stop: int | None) -> Iterator[pa.Table]:
        shape, by_column, dtype, offset = self._header
        width, item, stop = math.prod(shape[1:]), dtype.itemsize, shape[0] if stop is None else stop
        step = max(BATCH_BYTES // (width * item), 1)
        with self.filesystem.open_input_file(self.path) as file:
            for first in range(start, stop, step):
                rows = min(step, stop - first)
                if by_column:
                    starts = (offset + (column * shape[0] + first) * item for column in range(width))
                    content = b"".join(file.read_at(rows * item, at) for at in starts)
                else:
                    content = file.read_at(rows * width * item, offset + first * width * item)
                yield from_array(np.ndarray((rows, *shape[1:]), dtype, content, order="F" if by_column else "C"))


def open_file(filesystem: FileSystem, path: str, size: int, options: ReadOptions) -> File:
    """The reader that a file's name calls for. Names such as `.txt` and `.data` are taken for delimited text."""
    if path.lower().endswith((".zip", ".xz", ".tar", ".tar.gz", ".npz", ".json", ".pkl", ".qtd")):
        raise ValueError(f"cannot read {path} as a table: use CSV, TSV, Parquet, Arrow, .jsonl, .xlsx or .npy")
    readers = {"parquet": Parquet, "arrow": Arrow, "jsonl": JsonLines, "xlsx": Workbook, "npy": Npy}
    return readers.get(format_of(path)[0] or "", Delimited)(filesystem, path, size, options)


def _even_ranges(units: int, size: int) -> list[tuple[int, int | None]]:
    step = max(units * PIECE_BYTES // max(size, 1), 1)
    return [(start, min(start + step, units)) for start in range(0, units, step)]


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


def _skipped(rows: int) -> list[str]:
    return [f"skipped {rows} row(s) above the column names; --header-row chooses another row"] if rows else []

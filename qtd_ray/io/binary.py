"""Formats that declare their types: Parquet, Arrow and NumPy."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from qtd_ray.io.frames import from_array
from qtd_ray.io.header import is_unnamed, renaming_notice, unique_names
from qtd_ray.io.reader import BATCH_BYTES, FileReader, Range, even_ranges, gathered


class _ColumnarReader(FileReader):
    """A format that stores an Arrow schema. Its batches are given the `_names` that `_named` chose."""

    _names: list[str]

    def _named(self, stored: pa.Schema) -> pa.Schema:
        """The schema with unique names, and without the columns that pandas adds for an unnamed index."""
        self._names = unique_names(stored.names)[0]
        if stored and is_unnamed(stored[0].name) and pa.types.is_integer(stored[0].type):
            self._names[0] = self.row_numbers = stored[0].name
        self.notices = renaming_notice([new for new, old in zip(self._names, stored.names, strict=True) if new != old])
        named = (field.with_name(name) for field, name in zip(stored, self._names, strict=True))
        return pa.schema([field for field in named if not field.name.startswith("__index_level_")])


class ParquetReader(_ColumnarReader):
    """Ranges are in row groups."""

    def _parquet(self) -> pq.ParquetFile:
        return pq.ParquetFile(self.path, filesystem=self.filesystem, buffer_size=1 << 20, pre_buffer=False)

    def schema(self) -> pa.Schema:
        with self._parquet() as file:
            # Impala and Hive leave out the mark that tells text from bytes.
            stored = file.schema_arrow
            unmarked = [
                each.name for each in stored if each.type == pa.binary() and each.name not in self.options.types
            ]
            head = next(file.iter_batches(1000, columns=unmarked), None) if unmarked else None
            texts = {name for name in unmarked if head is None or _is_utf8(head[name])}
            return self._named(
                pa.schema([each.with_type(pa.string()) if each.name in texts else each for each in stored])
            )

    def ranges(self) -> list[Range]:
        with self._parquet() as file:
            return even_ranges(file.num_row_groups, self.size * 4)

    def read(self, start: int, stop: int | None) -> Iterator[pa.Table]:
        with self._parquet() as file:
            for group in range(start, file.num_row_groups if stop is None else stop):
                about = file.metadata.row_group(group)
                values = sum(about.column(index).num_values for index in range(about.num_columns))
                rows = BATCH_BYTES * about.num_rows // max(about.total_byte_size, 8 * values, 1)
                for batch in file.iter_batches(max(rows, 1), [group]):
                    yield pa.table(batch.columns, self._names)


class ArrowReader(_ColumnarReader):
    """Arrow IPC, as a file or as a stream. Ranges are in record batches."""

    def _ipc(self) -> pa.ipc.RecordBatchFileReader | pa.ipc.RecordBatchStreamReader:
        file = self._open()
        return pa.ipc.open_file(file) if file.read_at(6, 0) == b"ARROW1" else pa.ipc.open_stream(self._stream())

    def schema(self) -> pa.Schema:
        return self._named(self._ipc().schema)

    def ranges(self) -> list[Range]:
        batches = getattr(self._ipc(), "num_record_batches", None)
        return [(0, None)] if batches is None else even_ranges(batches, self.size)

    def read(self, start: int, stop: int | None) -> Iterator[pa.Table]:
        reader = self._ipc()
        tables = gathered(reader if stop is None else map(reader.get_batch, range(start, stop)))
        return (table.rename_columns(self._names) for table in tables)


class NpyReader(FileReader):
    """A NumPy array. Ranges are in rows."""

    @cached_property
    def _header(self) -> tuple[tuple[int, ...], bool, np.dtype, int]:
        with self._open() as file:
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

    def ranges(self) -> list[Range]:
        return even_ranges(self._header[0][0], self.size)

    def read(self, start: int, stop: int | None) -> Iterator[pa.Table]:
        shape, by_column, dtype, offset = self._header
        width, item, stop = math.prod(shape[1:]), dtype.itemsize, shape[0] if stop is None else stop
        step = max(BATCH_BYTES // (width * item), 1)
        with self._open() as file:
            for first in range(start, stop, step):
                rows = min(step, stop - first)
                if by_column:
                    starts = (offset + (column * shape[0] + first) * item for column in range(width))
                    content = b"".join(file.read_at(rows * item, at) for at in starts)
                else:
                    content = file.read_at(rows * width * item, offset + first * width * item)
                yield from_array(np.ndarray((rows, *shape[1:]), dtype, content, order="F" if by_column else "C"))


def _is_utf8(values: pa.Array) -> bool:
    try:
        values.cast(pa.string())
    except pa.ArrowInvalid:
        return False
    return True

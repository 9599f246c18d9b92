"""Formats that declare their types: Parquet, Arrow and NumPy."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from qtd_ray.io.frames import from_array
from qtd_ray.io.reader import BATCH_BYTES, FileReader, Range, even_ranges, gathered


class ParquetReader(FileReader):
    """Ranges are in row groups."""

    def _parquet(self) -> pq.ParquetFile:
        return pq.ParquetFile(self.path, filesystem=self.filesystem, buffer_size=1 << 20, pre_buffer=False)

    def schema(self) -> pa.Schema:
        with self._parquet() as file:
            return pa.schema([field for field in file.schema_arrow if not field.name.startswith("__index_level_")])

    def ranges(self) -> list[Range]:
        with self._parquet() as file:
            return even_ranges(file.num_row_groups, self.size * 4)

    def read(self, start: int, stop: int | None) -> Iterator[pa.Table]:
        with self._parquet() as file:
            for group in range(start, file.num_row_groups if stop is None else stop):
                about = file.metadata.row_group(group)
                values = sum(about.column(index).num_values for index in range(about.num_columns))
                rows = BATCH_BYTES * about.num_rows // max(about.total_byte_size, 8 * values, 1)
                yield from (pa.table(batch) for batch in file.iter_batches(max(rows, 1), [group]))


class ArrowReader(FileReader):
    """Arrow IPC, as a file or as a stream. Ranges are in record batches."""

    def _ipc(self) -> pa.ipc.RecordBatchFileReader | pa.ipc.RecordBatchStreamReader:
        file = self._open()
        return pa.ipc.open_file(file) if file.read_at(6, 0) == b"ARROW1" else pa.ipc.open_stream(self._stream())

    def schema(self) -> pa.Schema:
        return self._ipc().schema

    def ranges(self) -> list[Range]:
        batches = getattr(self._ipc(), "num_record_batches", None)
        return [(0, None)] if batches is None else even_ranges(batches, self.size)

    def read(self, start: int, stop: int | None) -> Iterator[pa.Table]:
        reader = self._ipc()
        return gathered(reader if stop is None else map(reader.get_batch, range(start, stop)))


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

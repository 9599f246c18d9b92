"""Tables into files and byte streams, batch by batch."""

from __future__ import annotations

import io
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from qtd_ray.io.header import check_names
from qtd_ray.io.lines import csv_header, csv_lines, json_lines
from qtd_ray.io.listing import format_of
from qtd_ray.io.pandas_metadata import as_file
from qtd_ray.io.parsing import is_list
from qtd_ray.io.permissions import PUBLIC, Permissions
from qtd_ray.io.reader import BATCH_BYTES, gathered
from qtd_ray.io.storage import NO_ROOM, Location, check_writable, naming, replacing

_DELIMITERS = {"csv": ",", "tsv": "\t"}
_TEXT = (*_DELIMITERS, "jsonl")


def write_table(tables: pa.Table | Iterable[pa.Table], location: Location, limit: Permissions = PUBLIC) -> int:
    """Write a table, or its parts in turn, in the format of the extension. The file appears only once it is whole.

    Args:
        limit: The most that the file may allow. For real rows, give `permissions_of` their table.

    Returns:
        The number of rows written.
    """
    format, compression = _output_format(location)
    rows = 0

    def counted() -> Iterator[pa.Table]:
        nonlocal rows
        for table in [tables] if isinstance(tables, pa.Table) else tables:
            rows += len(table)
            yield as_file(table)

    with replacing(location, limit) as file:
        if format in _TEXT:
            with pa.output_stream(file, compression=compression) as stream:
                stream.writelines(stream_bytes(counted(), format))
        else:
            write = {"parquet": _write_parquet, "arrow": _write_arrow, "npy": _write_npy}[format]
            write(file, *_batches(counted()))
    return rows


def check_output(location: Location, schema: pa.Schema | None = None) -> None:
    """Fail now if `write_table` could not write there, or could not write such columns in that format."""
    if _output_format(location)[0] == "npy" and schema is not None:
        _matrix_dtype(schema)
    check_writable(location)


def stream_bytes(tables: Iterable[pa.Table], format: str) -> Iterator[bytes]:
    """The parts of a table as "csv", "tsv", "jsonl" or an "arrow" IPC stream, as soon as each part arrives."""
    if format not in (*_TEXT, "arrow"):
        raise ValueError(f"cannot stream {format!r}: use one of {', '.join(_TEXT)} or arrow")
    schema, batches = _batches(tables)
    if format in _TEXT:
        check_names(schema.names)
    if format == "jsonl":
        yield from map(json_lines, batches)
    elif format == "arrow":
        sink = io.BytesIO()
        with pa.ipc.new_stream(sink, schema) as writer:
            for batch in batches:
                writer.write_batch(batch)
                yield sink.getvalue()
                sink.seek(0)
                sink.truncate()
        yield sink.getvalue()
    else:
        yield csv_header(schema.names, _DELIMITERS[format])
        yield from (csv_lines(batch, _DELIMITERS[format]) for batch in batches)


def _output_format(location: Location) -> tuple[str, str | None]:
    format, compression = format_of(str(location).partition("?")[0] if "://" in str(location) else str(location))
    if format in (None, "xlsx") or (compression and format not in _TEXT):
        raise ValueError(
            f"cannot tell how to write {location}: end its name with .parquet, .arrow, .npy, or with "
            ".csv, .tsv or .jsonl and, to compress those, .gz, .bz2, .zst or .lz4"
        )
    return str(format), compression


def _batches(tables: Iterable[pa.Table]) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    """The first part's schema, and all rows in batches that are small enough to render."""
    tables = iter(tables)
    if (first := next(tables, None)) is None:
        raise ValueError("there is no table to write")
    schema = first.schema
    return schema, (
        batch
        for table in chain([first], tables)
        for batch in table.cast(schema).to_batches(max(len(table) * BATCH_BYTES // max(table.nbytes, 1), 1))
        if len(batch)
    )


def _write_parquet(file: pa.NativeFile, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    with pq.ParquetWriter(file, schema) as writer:
        for table in gathered(batches):
            writer.write_table(table)
            del table  # It would be held while the next row group is gathered.


def _write_arrow(file: pa.NativeFile, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    known: dict[int, pa.Array] = {}
    with pa.ipc.new_file(file, schema, options=pa.ipc.IpcWriteOptions(emit_dictionary_deltas=True)) as writer:
        for batch in batches:
            columns = batch.columns
            for index, column in enumerate(columns):
                if pa.types.is_dictionary(column.type):
                    # An Arrow file lets a dictionary grow from batch to batch, but not change.
                    both = pa.chunked_array([known.get(index, column[:0]), column]).unify_dictionaries()
                    columns[index] = both.chunk(1)
                    known[index] = columns[index][:0]
            writer.write_batch(pa.record_batch(columns, schema=schema))


def _write_npy(file: pa.NativeFile, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    """One matrix, with a vector column spread over as many columns as it is long."""
    dtype = _matrix_dtype(schema)
    rows, width = 0, len(schema)
    # The header holds the number of rows, which is known only at the end.
    with tempfile.TemporaryFile() as spool:
        for batch in batches:
            matrix = np.hstack([_matrix(batch[name], name, dtype) for name in schema.names])
            if rows and matrix.shape[1] != width:
                raise ValueError("a .npy file cannot hold lists of different lengths: write .parquet")
            rows, width = rows + len(matrix), matrix.shape[1]
            with naming(f"a temporary file in {tempfile.gettempdir()}", NO_ROOM):
                spool.write(matrix.tobytes())
        np.lib.format.write_array_header_1_0(file, {"descr": dtype.str, "fortran_order": False, "shape": (rows, width)})
        spool.seek(0)
        shutil.copyfileobj(spool, file)


def _matrix_dtype(schema: pa.Schema) -> np.dtype:
    dtypes = []
    for column in schema:
        kind = column.type.value_type if is_list(column.type) else column.type
        if not (pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)):
            raise ValueError(f"a .npy file holds only numbers, but column {column.name!r} is {kind}: write .parquet")
        dtypes.append(pa.array([], kind).to_numpy(zero_copy_only=False).dtype)
    return np.result_type(*dtypes)


def _matrix(column: pa.Array, name: str, dtype: np.dtype) -> np.ndarray:
    values = column
    if is_list(column.type):
        if column.null_count or len(pc.list_value_length(column).unique()) > 1:
            raise ValueError(f"a .npy file cannot hold the missing or uneven lists of {name!r}: write .parquet")
        values = column.flatten()
    if values.null_count and dtype.kind != "f":
        raise ValueError(f"a .npy file of {dtype} cannot hold the missing values of {name!r}: write .parquet")
    try:
        return values.cast(pa.from_numpy_dtype(dtype)).to_numpy(zero_copy_only=False).reshape(len(column), -1)
    except pa.ArrowInvalid as error:
        raise ValueError(f"a .npy file of {dtype} would round the integers of {name!r}: write .parquet") from error

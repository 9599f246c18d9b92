"""Tables that are already in memory, as Arrow tables: frames, arrays, dicts and lists of rows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from qtd_ray.io.header import check_names
from qtd_ray.io.reader import BATCH_BYTES, Range, Reader, even_ranges


@dataclass
class MemoryReader(Reader):
    """Ranges are in rows."""

    table: pa.Table

    def schema(self) -> pa.Schema:
        return self.table.schema

    def ranges(self) -> list[Range]:
        return even_ranges(len(self.table), self.table.nbytes, BATCH_BYTES)

    def read(self, start: int, stop: int | None) -> Iterator[pa.Table]:
        yield self.table[start:stop]


def to_arrow(data: Any) -> pa.Table:
    """An Arrow table with the same columns. Neither pandas nor Polars is imported to find out what `data` is."""
    library = type(data).__module__.partition(".")[0]
    try:
        if isinstance(data, np.ndarray):
            return from_array(data)
        if library == "pandas":
            return _from_pandas(data.to_frame() if data.ndim == 1 else data)
        if library == "polars":
            return data.lazy().collect().to_arrow()
        if isinstance(data, list) and all(isinstance(row, Mapping) for row in data):
            names = dict.fromkeys(name for row in data for name in row)
            return pa.table({name: [row.get(name) for row in data] for name in names})
        if isinstance(data, Mapping) or hasattr(data, "__arrow_c_stream__"):
            return pa.table(data)
        if hasattr(data, "__array__"):
            return from_array(np.asarray(data))
    except (pa.ArrowException, OverflowError) as error:
        raise ValueError(f"each column must hold values of one type: {'; '.join(map(str, error.args))}") from error
    raise ValueError(f"cannot read a {type(data).__name__}: pass a path, an Arrow table, a data frame or an array")


def from_array(array: np.ndarray) -> pa.Table:
    """The columns of a matrix as x0, x1, ..., or the fields of a structured array. NaN is a missing value."""
    if array.dtype.names and array.ndim == 1:
        columns = {name: array[name] for name in array.dtype.names}
    elif array.ndim in (1, 2):
        matrix = array[:, None] if array.ndim == 1 else array
        columns = {f"x{index}": column for index, column in enumerate(matrix.T)}
    else:
        raise ValueError(f"an array must have one or two axes, not the shape {array.shape}: reshape it to (rows, -1)")
    native = {name: column.astype(column.dtype.newbyteorder("=")) for name, column in columns.items()}
    return pa.table({name: pa.array(column, from_pandas=True) for name, column in native.items()})


def _from_pandas(frame: Any) -> pa.Table:
    # A named index is data; an unnamed one only numbers the rows.
    frame = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True).rename(columns=str)
    check_names(list(frame.columns))
    return pa.Table.from_pandas(frame, preserve_index=False)

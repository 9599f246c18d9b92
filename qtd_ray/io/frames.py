"""The reader of tables that are already in memory: frames, arrays, dicts and lists of rows."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from qtd_ray.io.frame_text import typed
from qtd_ray.io.header import HEAD_ROWS, is_unnamed, numbers_rows, unique_names
from qtd_ray.io.options import ReadOptions
from qtd_ray.io.pandas_metadata import INDEX_PREFIX, noted
from qtd_ray.io.pandas_types import to_column
from qtd_ray.io.reader import BATCH_BYTES, Range, Reader, even_ranges

Labelled = list[tuple[Any, Any]]
"""Each column's label and values, as its library has them."""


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


def read_frame(data: Any, options: ReadOptions, like: pa.Schema | None, guess: bool) -> MemoryReader:
    """A reader of the selected columns, named and typed as a file's would be. See `open_source` for the arguments."""
    if not (labelled := _columns(data)):
        raise ValueError("the table has no columns")
    given = ["" if label is None else str(label) for label, _ in labelled]
    names, notices = unique_names(given)
    if like is None:
        options.check_selection(names)
    fields, columns = [], []
    for name, (label, values) in zip(names, labelled, strict=True):
        if options.selects(name):
            try:
                column, dtype = to_column(values)
            except (pa.ArrowException, TypeError) as error:
                raise ValueError(f"column {name!r} cannot be read ({error}): convert it or leave it out") from error
            fields.append(noted(name, column.type, name if isinstance(label, str | None) else label, dtype))
            columns.append(column)
    # Columns that a model does not know pass through it as they are.
    table, about_types = typed(pa.table(columns, schema=pa.schema(fields)), options, like, guess and like is None)
    reader = MemoryReader(table, notices=notices + about_types, left_out=set(names) - set(table.column_names))
    first = table[0][:HEAD_ROWS].to_pylist() if is_unnamed(given[0]) and options.selects(names[0]) else []
    if first and numbers_rows(given[0], list(map(str, first))):
        reader.row_numbers = names[0]
    return reader


def _columns(data: Any) -> Labelled:
    """Neither pandas nor Polars is imported to find out what `data` is."""
    library = type(data).__module__.partition(".")[0]
    if library == "pandas":
        frame = data.to_frame() if data.ndim == 1 else data
        # A named index is data, unless a column repeats it; an unnamed one only labels the rows.
        levels = [level for level, name in enumerate(frame.index.names) if name is not None and name not in frame]
        return [*((frame.index.names[level], frame.index.get_level_values(level)) for level in levels), *frame.items()]
    if isinstance(data, list) and all(isinstance(row, Mapping) for row in data):
        labels = dict.fromkeys(label for row in data for label in row)
        return [(label, [row.get(label) for row in data]) for label in labels]
    if isinstance(data, Mapping):
        return [(label, _checked(label, values)) for label, values in data.items()]
    if library == "polars" or hasattr(data, "__arrow_c_stream__"):
        table = data.lazy().collect().to_arrow() if library == "polars" else pa.table(data)
        return [each for each in zip(table.column_names, table.columns, strict=True) if INDEX_PREFIX not in each[0]]
    if hasattr(data, "__array__"):
        return _array_columns(np.asarray(data))
    raise ValueError(f"cannot read a {type(data).__name__}: pass a path, an Arrow table, a data frame or an array")


def _checked(label: Any, values: Any) -> Any:
    """One entry of a dict of columns."""
    if isinstance(values, Mapping | str | os.PathLike) or hasattr(values, "columns"):
        raise ValueError(
            f"a dict must hold columns, but {label!r} is a {type(values).__name__}. A model learns one table: "
            "fit each table by itself, or join them first"
        )
    return values


def from_array(array: np.ndarray) -> pa.Table:
    """The columns of a matrix as x0, x1, ..., or the fields of a structured array. NaN is a missing value."""
    return pa.table({name: pa.array(column, from_pandas=True) for name, column in _array_columns(array)})


def _array_columns(array: np.ndarray) -> Labelled:
    if array.dtype.names and array.ndim == 1:
        columns = {name: array[name] for name in array.dtype.names}
    elif array.ndim in (1, 2):
        matrix = array[:, None] if array.ndim == 1 else array
        columns = {f"x{index}": column for index, column in enumerate(matrix.T)}
    else:
        raise ValueError(f"an array must have one or two axes, not the shape {array.shape}: reshape it to (rows, -1)")
    return [(name, column.astype(column.dtype.newbyteorder("="))) for name, column in columns.items()]

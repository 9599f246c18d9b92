"""The metadata from which Arrow's `to_pandas` rebuilds a frame's column labels, dtypes and index.

A field's own metadata says what its column was in the frame. It holds no value, so a model may store it. The schema's
``pandas`` metadata is made anew from those notes for each table that goes out.
"""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from qtd_ray.io.pandas_types import from_column, is_foreign, to_column, to_plain

INDEX_PREFIX = "__index_level_"
"""How Arrow names the columns that hold a frame's index."""

_LABEL, _DTYPE = b"pandas.label", b"pandas.dtype"
_REBUILT_BY_ARROW = re.compile(r"U?Int\d+|Float\d+|boolean|string|\w+(\[\w+\])?\[pyarrow\]")


def noted(name: str, kind: pa.DataType, label: Any, dtype: str) -> pa.Field:
    """The field of a column that had this label and dtype. A label that JSON cannot hold comes back as text."""
    notes = {_DTYPE: dtype} if dtype else {}
    if not isinstance(label, str):
        notes[_LABEL] = json.dumps(label, default=lambda part: int(part) if isinstance(part, np.integer) else str(part))
    return pa.field(name, kind, metadata=notes or None)


def dtype_of(field: pa.Field) -> str:
    """What the column was in its frame, or ""."""
    return (field.metadata or {}).get(_DTYPE, b"").decode()


def with_notes(schema: pa.Schema, *origins: pa.Schema) -> pa.Schema:
    """Each field with the notes of its namesakes in ``origins``: the first label, and the first dtype that fits it."""
    fields = []
    for field in schema:
        notes: dict[bytes, bytes] = {}
        for origin in (each.field(field.name) for each in origins[::-1] if each.get_field_index(field.name) >= 0):
            fits = origin.type == field.type or all(map(pa.types.is_dictionary, (origin.type, field.type)))
            notes |= {key: note for key, note in (origin.metadata or {}).items() if key == _LABEL or fits}
        fields.append(field.with_metadata(notes) if notes else field)
    return pa.schema(fields)


def described(schema: pa.Schema, index: Sequence[Any] = (), names: dict[str, Any] | None = None) -> pa.Schema:
    """The schema with the ``pandas`` metadata that its notes make, if it has any, or an index.

    Args:
        index: Arrow's descriptor of each level of the index: the name of its field, or a range.
        names: The names of those levels, by field.
    """
    if not index and not any(field.metadata for field in schema):
        return schema
    labels = {each.name: json.loads((each.metadata or {}).get(_LABEL, json.dumps(each.name))) for each in schema}
    levels = max((len(label) for label in labels.values() if isinstance(label, list)), default=0)
    if levels:  # Arrow reads the labels of a MultiIndex from their spelling, and needs every level of each.
        paths = {name: label if isinstance(label, list) else [label] for name, label in labels.items()}
        labels = {name: str((*path, *[""] * (levels - len(path)))) for name, path in paths.items()}
    labels |= names or {}
    columns = [
        {"name": labels[each.name], "field_name": each.name, "pandas_type": "object", "numpy_type": _numpy_type(each)}
        for each in schema
    ]
    level = {"name": None, "pandas_type": "object", "numpy_type": "object"}
    metadata = {"index_columns": list(index), "column_indexes": [level] * levels, "columns": columns}
    return schema.with_metadata({"pandas": json.dumps(metadata, default=str)})


def _numpy_type(field: pa.Field) -> str:
    """Arrow takes "object" to mean that the column's own type decides."""
    dtype = dtype_of(field)
    return dtype if _REBUILT_BY_ARROW.fullmatch(dtype) else "object"


def as_frame(table: pa.Table, *origins: pa.Schema, frame: Any = None) -> pa.Table:
    """The table, such that `to_pandas` gives the labels and dtypes that ``origins`` note.

    Args:
        frame: If it is a pandas frame, its index is given to the rows, and repeated if they are several copies of it.
    """
    fields = list(with_notes(table.schema.remove_metadata(), *origins))
    columns = {field.name: (field, column) for field, column in zip(fields, table.columns, strict=True)}
    index: list[Any] = []
    names = {}
    if type(frame).__module__.partition(".")[0] == "pandas":
        labels = frame.index
        if type(labels).__name__ == "RangeIndex" and labels.name is None and len(labels) == len(table):
            index = [{"kind": "range", "name": None, "start": labels.start, "stop": labels.stop, "step": labels.step}]
        for level, label in enumerate(() if index else labels.names):
            values, dtype = to_column(labels.get_level_values(level))
            read_from_index = label is not None and str(label) in columns and label not in getattr(frame, "columns", ())
            index.append(name := str(label) if read_from_index else f"{INDEX_PREFIX}{level}__")
            rows = pa.chunked_array(values.take(np.arange(len(table)) % max(len(labels), 1)))
            columns[name], names[name] = (noted(name, values.type, name, dtype), rows), label
    for name, (field, column) in columns.items():
        if is_foreign(dtype := dtype_of(field)):
            column = from_column(column, dtype)
            columns[name] = field.with_type(column.type), column
    fields, arrays = map(list, zip(*columns.values(), strict=True))
    return pa.table(arrays, schema=described(pa.schema(fields), index, names))


def as_file(table: pa.Table) -> pa.Table:
    """A table of `as_frame` in plain types, and without the columns that only hold an index."""
    names = [name for name in table.column_names if not name.startswith(INDEX_PREFIX)]
    if len(names) == table.num_columns and not any(map(is_foreign, map(dtype_of, table.schema))):
        return table
    columns = [to_plain(table[name]) for name in names]
    fields = [table.field(name).with_type(column.type) for name, column in zip(names, columns, strict=True)]
    return pa.table(columns, schema=described(pa.schema(fields)))

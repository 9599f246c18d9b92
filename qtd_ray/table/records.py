"""A codec's dataclasses as JSON. Reading builds only the classes that the caller lists."""

from __future__ import annotations

from base64 import b64decode, b64encode
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from qtd_ray.table.arrays import from_numbers, from_texts, is_text, is_wide, present, to_numbers


def dump(value: Any) -> Any:
    """Dataclasses, tuples, NumPy and Arrow arrays, Arrow types and schemas as lists, dicts and scalars."""
    if is_dataclass(value):
        return {"is": type(value).__name__} | {each.name: dump(getattr(value, each.name)) for each in fields(value)}
    if isinstance(value, tuple):
        return [dump(each) for each in value]
    if isinstance(value, np.ndarray):
        return {"is": "numbers", "dtype": value.dtype.name, "values": value.tolist()}
    if isinstance(value, pa.Schema):
        return {"is": "schema", "ipc": b64encode(value.serialize()).decode()}
    if isinstance(value, pa.DataType):
        return dump(pa.schema([("", value)])) | {"is": "type"}
    if isinstance(value, pa.Array):
        if is_text(value.type) or is_wide(value.type):
            return {"is": "texts", "type": dump(value.type), "values": value.cast(pa.string()).to_pylist()}
        values, valid = dump(to_numbers(value)), dump(present(value))
        return {"is": "array", "type": dump(value.type), "values": values, "valid": valid}
    return value.item() if isinstance(value, np.generic) else value


def load(record: Any, classes: Mapping[str, type]) -> Any:
    """The inverse of `dump`."""
    if isinstance(record, list):
        return tuple(load(each, classes) for each in record)
    match record:
        case {"is": "numbers", "dtype": "int64" | "float64" | "bool" as dtype, "values": values}:
            return np.array(values, dtype)
        case {"is": "schema" | "type" as which, "ipc": ipc}:
            schema = pa.ipc.read_schema(pa.py_buffer(b64decode(ipc)))
            return schema if which == "schema" else schema.types[0]
        case {"is": "texts", "type": kind, "values": values}:
            return from_texts(values, load(kind, classes))
        case {"is": "array", "type": kind, "values": values, "valid": valid}:
            return from_numbers(load(values, classes), load(kind, classes), load(valid, classes))
        case {"is": name, **members}:
            return classes[name](**{str(key): load(member, classes) for key, member in members.items()})
    return record

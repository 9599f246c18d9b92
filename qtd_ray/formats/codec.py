"""A codec's dataclasses as JSON. Reading builds only the classes that the caller lists."""

from __future__ import annotations

from base64 import b64decode, b64encode
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from qtd_ray.codec.arrays import from_numbers, from_texts, is_text, is_wide, present, to_numbers
from qtd_ray.codec.columns.categorical import Category
from qtd_ray.codec.columns.identifier import Empty, Identifier
from qtd_ray.codec.columns.numeric import Number
from qtd_ray.codec.columns.temporal import Moment
from qtd_ray.codec.columns.vector import Vector
from qtd_ray.codec.config import Below
from qtd_ray.codec.numbers.law import Law, Runs
from qtd_ray.codec.plan import Plan
from qtd_ray.codec.rules.combinations import Combination
from qtd_ray.codec.rules.order import Order
from qtd_ray.codec.rules.ties import Tie
from qtd_ray.codec.table import TableCodec
from qtd_ray.formats.versions import Format, Record

FORMAT = Format("codec")
_STORED = (
    Below,
    Category,
    Combination,
    Empty,
    Identifier,
    Law,
    Moment,
    Number,
    Order,
    Plan,
    Runs,
    TableCodec,
    Tie,
    Vector,
)


def to_record(codec: TableCodec) -> Record:
    """Lists, dicts and scalars. They hold the values that were kept, and none that was withheld."""
    return {"version": FORMAT.version, "codec": dump(codec)}


def from_record(record: Record, where: object) -> TableCodec:
    """The inverse of `to_record`, for a record of any version. ``where`` names the file in a refusal."""
    try:
        record = FORMAT.upgraded(record, record.get("version"), where)
        return load(record["codec"], {each.__name__: each for each in _STORED})
    except (KeyError, TypeError, AttributeError, OSError) as error:
        raise ValueError(f"the encoding of the columns in {where} is damaged ({error!r})") from None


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

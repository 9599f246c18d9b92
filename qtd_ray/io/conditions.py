"""Conditions and partial rows that are spelled as a file's cells are, made plain for the codec."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import pyarrow as pa

from qtd_ray.io.header import is_unnamed
from qtd_ray.io.parsing import parse_text

_PLAIN = r"[-+]?[\d.]*(?:[eE][-+]?\d+)?|\d{4}-\d\d-\d\d.*|\D*"


def respelled(given: Mapping[str, Any], schema: pa.Schema) -> dict[str, Any]:
    """Conditions with texts such as $5, 9:30 AM and 2016-10 as values. What cannot be read is left for the codec.

    >>> respelled({"price": {"min": "$1,200"}, "band": ["5%"]}, pa.schema({"price": pa.int64(), "band": pa.string()}))
    {'price': {'min': 1200}, 'band': ['5%']}
    """
    plain = {
        each.name: each.type for each in schema if pa.types.is_primitive(each.type) or pa.types.is_decimal(each.type)
    }
    return {name: _respelled(each, plain[name]) if name in plain else each for name, each in given.items()}


def without_index(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """Partial rows without their saved index, unless the schema has that column."""
    return rows.drop_columns([name for name in rows.column_names[:1] if is_unnamed(name) and name not in schema.names])


def _respelled(condition: Any, kind: pa.DataType) -> Any:
    if isinstance(condition, Mapping):
        return {side: _values([end], kind)[0] for side, end in condition.items()}
    return _values(condition, kind) if isinstance(condition, list | tuple | set) else _values([condition], kind)[0]


def _values(items: Collection[Any], kind: pa.DataType) -> list[Any]:
    texts = [each for each in items if isinstance(each, str) and not re.fullmatch(_PLAIN, each)]
    # Among timestamps a date stays one, since a range that ends on it includes the whole day.
    for target in [pa.date32()] * pa.types.is_timestamp(kind) + [kind] if texts else ():
        with suppress(ValueError):
            values = dict(zip(texts, parse_text(texts, target).to_pylist(), strict=True))
            return [values.get(each, each) if isinstance(each, str) else each for each in items]
    return list(items)

"""What a frame's categorical asks of the rows that are drawn, as metadata of its field. The metadata holds no value."""

from __future__ import annotations

import json
from dataclasses import replace

import numpy as np
import pyarrow as pa

from qtd_ray.codec import arrays
from qtd_ray.codec.columns.base import Column
from qtd_ray.codec.columns.categorical import Category

_ORDER, _CLOSED = b"levels.order", b"levels.closed"


def listed_like(field: pa.Field, column: Column, values: pa.ChunkedArray, closed: bool) -> pa.Field:
    """The field, such that `as_field` lists the levels that are kept in the order of the dictionary of ``values``.

    Args:
        closed: Whether the placeholder is no value of the column, so that frequent values must stand in for rare ones.
    """
    if not isinstance(column, Category) or not len(column.levels):
        return field
    notes = dict(field.metadata or {}) | ({_CLOSED: b"true"} if closed else {})
    if pa.types.is_dictionary(values.type):
        places = arrays.index_in(column.levels, values.chunk(0).dictionary.cast(column.type))
        notes[_ORDER] = json.dumps(np.argsort(places).tolist())
    return field.with_metadata(notes)


def as_field(array: pa.Array, field: pa.Field, column: Column, rng: np.random.Generator) -> pa.Array:
    """Decoded values in the field's type, and as its metadata asks."""
    if (notes := field.metadata) and isinstance(column, Category):
        if _CLOSED in notes and column.withheld:
            rare = arrays.index_in(array, column.categories) == len(column.levels)
            frequent = rng.choice(len(column.counts), len(array), p=column.counts / column.counts.sum())
            array, column = arrays.where(rare, arrays.take(column.levels, frequent), array), replace(column, withheld=0)
        if _ORDER in notes:
            column = replace(column, levels=column.levels.take(json.loads(notes[_ORDER])))
    return column.cast(array, field.type)

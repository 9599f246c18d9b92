"""Arrow arrays as NumPy arrays, and back.

Whatever has an order becomes int64 or float64: a decimal counts its last digit, and a date, time or duration counts
its unit. Arrays are made from buffers, which is quick and, unlike `pyarrow.array`, does not import pandas.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from qtd_ray.codec.numbers.digits import shortest

Numbers = NDArray[Any]
"""int64 or float64."""
Mask = NDArray[np.bool_]

_WIDEST_DECIMAL = pa.decimal256(76, 38)


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def is_moment(kind: pa.DataType) -> bool:
    return pa.types.is_timestamp(kind) or pa.types.is_date(kind)


def is_ordered(kind: pa.DataType) -> bool:
    return is_number(kind) or is_moment(kind) or pa.types.is_time(kind) or pa.types.is_duration(kind)


def is_wide(kind: pa.DataType) -> bool:
    """Whether this is a decimal with more digits than int64 has. As a number, it keeps the first 15."""
    return pa.types.is_decimal(kind) and kind.precision > 18


def is_real(kind: pa.DataType) -> bool:
    """Whether `to_numbers` gives float64."""
    return pa.types.is_floating(kind) or is_wide(kind)


def ticks_per_second(kind: pa.DataType) -> int:
    return {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[kind.unit]


def ticks_per_day(kind: pa.DataType) -> int:
    return {pa.date32(): 1, pa.date64(): 86_400_000}.get(kind) or 86_400 * ticks_per_second(kind)


def plain_type(kind: pa.DataType) -> pa.DataType:
    """The type in which a column is worked on: no dictionary, and no views."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return pa.large_string() if kind == pa.string_view() else kind


def plain(column: pa.ChunkedArray, name: str, kind: pa.DataType) -> pa.Array:
    """A table's column as one array of the given plain type."""
    try:
        if pa.types.is_dictionary(column.type):
            column = pa.chunked_array([each.dictionary_decode() for each in column.chunks], column.type.value_type)
        if column.null_count == len(column):
            return pa.nulls(len(column), kind)
        return (column if column.type == kind else column.cast(kind)).combine_chunks()
    except pa.ArrowException as error:
        raise ValueError(f"column {name!r} holds {column.type}, which does not convert to {kind}: {error}") from None


def rounded(column: pa.ChunkedArray, kind: pa.DataType) -> tuple[pa.Array, Mask]:
    """Numbers or moments in a type that may be too coarse or too narrow for them, and which of them that changes."""
    array = column.combine_chunks()
    coarse = array.cast(kind, safe=False)
    changed = to_numbers(coarse.cast(array.type, safe=False)) != to_numbers(array)
    if pa.types.is_integer(kind):
        values, limits = to_numbers(array.cast(pa.float64(), safe=False)), np.iinfo(_dtype(kind))
        changed |= (values < limits.min) | (values > limits.max)
        nearest = np.rint(values).clip(limits.min, np.nextafter(limits.max + 1.0, 0)).astype(limits.dtype)
        coarse = from_numbers(np.where(changed, nearest, view(coarse, limits.dtype)), kind, present(array))
    return coarse, changed & present(array)


def view(array: pa.Array, dtype: Any, words: int = 1) -> NDArray[Any]:
    """The data buffer of a fixed-width array; of values that are several words wide, the lowest."""
    data = np.frombuffer(array.buffers()[1] or b"", dtype, count=(array.offset + len(array)) * words)
    return data[array.offset * words :: words]


def _bits(array: pa.Array, buffer: int) -> Mask:
    packed = np.frombuffer(array.buffers()[buffer] or b"", np.uint8)
    return np.unpackbits(packed, count=array.offset + len(array), bitorder="little")[array.offset :].view(bool)


def pack(mask: Mask | None) -> pa.Buffer | None:
    return None if mask is None else pa.py_buffer(np.packbits(mask, bitorder="little"))


def present(array: pa.Array) -> Mask:
    """Which values are neither null nor NaN."""
    if array.null_count == len(array):
        return np.zeros(len(array), bool)
    valid = _bits(array, 0) if array.null_count else np.ones(len(array), bool)
    return valid & ~np.isnan(view(array, _dtype(array.type))) if pa.types.is_floating(array.type) else valid


def _dtype(kind: pa.DataType) -> str:
    letter = "f" if pa.types.is_floating(kind) else "u" if pa.types.is_unsigned_integer(kind) else "i"
    return f"{letter}{min(kind.byte_width, 8)}"


def to_numbers(array: pa.Array) -> Numbers:
    """The values as int64 or float64, with 0 in place of what is not `present`. uint64 wraps round from 2^63."""
    kind = array.type
    if pa.types.is_boolean(kind):
        values = _bits(array, 1)
    elif is_wide(kind):
        values = view(array.cast(pa.string()).cast(pa.float64()), "f8")  # Only text converts to the nearest float.
    else:
        values = view(array, _dtype(kind), max(1, kind.byte_width // 8))
    if array.null_count or is_real(kind):
        values = np.where(present(array), values, 0) + 0  # Adding 0 turns −0.0 into 0.0.
    if values.dtype in (np.float32, np.float16):
        return shortest(values)
    return values.astype(np.float64 if is_real(kind) else np.int64, copy=False)


def from_numbers(values: NDArray[Any], kind: pa.DataType, valid: Mask | None = None) -> pa.Array:
    """The inverse of `to_numbers`."""
    if pa.types.is_boolean(kind):
        return pa.Array.from_buffers(kind, len(values), [pack(valid), pack(values != 0)])
    if is_wide(kind):
        digits = from_numbers(values, pa.float64(), valid).cast(pa.string()).cast(_WIDEST_DECIMAL, safe=False)
        return pc.round(digits, kind.scale).cast(kind)
    data = np.ascontiguousarray(values, _dtype(kind))
    if kind.byte_width > 8:
        data = np.stack([data, *[data >> 63] * (kind.byte_width // 8 - 1)], axis=1)
    return pa.Array.from_buffers(kind, len(values), [pack(valid), pa.py_buffer(data.reshape(-1))])


def from_texts(texts: Sequence[str | None], kind: pa.DataType) -> pa.Array:
    """Texts, or wide decimals written out."""
    if is_wide(kind):
        return from_texts(texts, pa.string()).cast(kind)
    encoded = [(text or "").encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64 if kind == pa.large_string() else np.int32)
    valid = pack(np.array([text is not None for text in texts], bool))
    return pa.Array.from_buffers(kind, len(texts), [valid, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))])


def take(array: pa.Array, indices: NDArray[Any], valid: Mask | None = None) -> pa.Array:
    return array.take(from_numbers(indices, pa.int32(), valid))


def where(mask: Mask, chosen: pa.Array, other: pa.Array) -> pa.Array:
    if mask.all():
        return chosen
    return take(pa.concat_arrays([chosen, other]), np.arange(len(mask)) + len(mask) * ~mask) if mask.any() else other


def index_in(array: pa.Array, levels: pa.Array) -> NDArray[np.int32]:
    """The position of each value among ``levels``, or −1. Null matches null."""
    if pa.types.is_null(array.type):
        return np.zeros(len(array), np.int32)
    if not (is_text(array.type) or is_wide(array.type)):
        array, levels = (
            from_numbers(to_numbers(each).view(np.int64), pa.int64(), present(each)) for each in (array, levels)
        )
    found = pc.index_in(array, value_set=levels)
    return np.where(present(found), view(found, np.int32), np.int32(-1))

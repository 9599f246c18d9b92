"""Arrow arrays as NumPy arrays, and back.

Whatever has an order becomes int64 or float64: a decimal counts its last digit, and a date, time or duration counts
its unit.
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

_TEXT = {pa.string().id, pa.large_string().id, pa.string_view().id}
_WIDEST_DECIMAL = pa.decimal256(76, 38)


def is_text(dtype: pa.DataType) -> bool:
    return dtype.id in _TEXT


def is_list(dtype: pa.DataType) -> bool:
    return pa.types.is_list(dtype) or pa.types.is_large_list(dtype) or pa.types.is_fixed_size_list(dtype)


def is_number(dtype: pa.DataType) -> bool:
    return pa.types.is_integer(dtype) or pa.types.is_floating(dtype) or pa.types.is_decimal(dtype)


def is_datetime(dtype: pa.DataType) -> bool:
    return pa.types.is_timestamp(dtype) or pa.types.is_date(dtype)


def is_ordered(dtype: pa.DataType) -> bool:
    return is_number(dtype) or is_datetime(dtype) or pa.types.is_time(dtype) or pa.types.is_duration(dtype)


def is_wide(dtype: pa.DataType) -> bool:
    """Whether this is a decimal with more digits than int64 has. As a number, it keeps the first 15."""
    return pa.types.is_decimal(dtype) and dtype.precision > 18


def is_real(dtype: pa.DataType) -> bool:
    """Whether `to_numbers` gives float64."""
    return pa.types.is_floating(dtype) or is_wide(dtype)


def number_type(dtype: pa.DataType) -> type:
    """The NumPy type that `to_numbers` gives."""
    return np.float64 if is_real(dtype) else np.int64


def ticks_per_second(dtype: pa.DataType) -> int:
    return {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[dtype.unit]


def ticks_per_day(dtype: pa.DataType) -> int:
    return {pa.date32(): 1, pa.date64(): 86_400_000}.get(dtype) or 86_400 * ticks_per_second(dtype)


def plain_type(dtype: pa.DataType) -> pa.DataType:
    """The type in which a column is worked on: no dictionary, and no views."""
    dtype = dtype.value_type if pa.types.is_dictionary(dtype) else dtype
    return pa.large_string() if dtype == pa.string_view() else dtype


def plain(column: pa.ChunkedArray, name: str, dtype: pa.DataType) -> pa.Array:
    """A table's column as one array of the given plain type."""
    try:
        if pa.types.is_dictionary(column.type):
            column = pa.chunked_array([each.dictionary_decode() for each in column.chunks], column.type.value_type)
        if column.null_count == len(column):
            return pa.nulls(len(column), dtype)
        return (column if column.type == dtype else column.cast(dtype)).combine_chunks()
    except pa.ArrowException as error:
        raise ValueError(f"column {name!r} holds {column.type}, which does not convert to {dtype}: {error}") from None


def rounded(column: pa.ChunkedArray, dtype: pa.DataType) -> tuple[pa.Array, Mask]:
    """Numbers or dates cast to a type that may be too coarse or too narrow, and which of them the cast changed."""
    array = column.combine_chunks()
    coarse = array.cast(dtype, safe=False)
    changed = to_numbers(coarse.cast(array.type, safe=False)) != to_numbers(array)
    if pa.types.is_integer(dtype):
        values, limits = to_numbers(array.cast(pa.float64(), safe=False)), np.iinfo(_numpy_type(dtype))
        changed |= (values < limits.min) | (values > limits.max)
        nearest = np.rint(values).clip(limits.min, np.nextafter(limits.max + 1.0, 0)).astype(limits.dtype)
        coarse = from_numbers(
            np.where(changed, nearest, to_numbers(coarse).astype(limits.dtype)), dtype, present(array)
        )
    return coarse, changed & present(array)


def present(array: pa.Array) -> Mask:
    """Which values are neither null nor NaN."""
    if pa.types.is_floating(array.type):
        return ~np.isnan(array.to_numpy(zero_copy_only=False))
    return array.is_valid().to_numpy(zero_copy_only=False) if array.null_count else np.ones(len(array), bool)


def _numpy_type(dtype: pa.DataType) -> str:
    letter = "f" if pa.types.is_floating(dtype) else "u" if pa.types.is_unsigned_integer(dtype) else "i"
    return f"{letter}{min(dtype.byte_width, 8)}"


def to_numbers(array: pa.Array) -> Numbers:
    """The values as int64 or float64, with 0 in place of what is not `present`. uint64 wraps round from 2^63."""
    dtype = array.type
    if is_wide(dtype):
        array = array.cast(pa.string()).cast(pa.float64())  # Only text converts to the nearest float.
    if is_real(dtype):
        values = array.to_numpy(zero_copy_only=False)
        values = np.where(np.isnan(values), 0, values) + 0  # Adding 0 turns −0.0 into 0.0.
        return values if values.dtype == np.float64 else shortest(values)
    if pa.types.is_decimal(dtype):
        array = array.cast(pa.decimal64(18, dtype.scale), safe=False).view(pa.int64())
    elif pa.types.is_temporal(dtype):
        array = array.view(pa.int32() if dtype.bit_width == 32 else pa.int64())
    if array.null_count:
        array = array.fill_null(False if pa.types.is_boolean(dtype) else 0)
    return array.to_numpy(zero_copy_only=False).astype(np.int64, copy=False)


def from_numbers(values: NDArray[Any], dtype: pa.DataType, valid: Mask | None = None) -> pa.Array:
    """The inverse of `to_numbers`."""
    mask = None if valid is None else ~valid
    if pa.types.is_boolean(dtype):
        return pa.array(values != 0, mask=mask)
    if is_wide(dtype):
        digits = from_numbers(values, pa.float64(), valid).cast(pa.string()).cast(_WIDEST_DECIMAL, safe=False)
        return pc.round(digits, dtype.scale).cast(dtype)
    if pa.types.is_decimal(dtype):
        return from_numbers(values, pa.int64(), valid).view(pa.decimal64(18, dtype.scale)).cast(dtype, safe=False)
    array = pa.array(values.astype(_numpy_type(dtype), copy=False), mask=mask)
    return array.view(dtype) if pa.types.is_temporal(dtype) else array


def from_texts(texts: Sequence[str | None], dtype: pa.DataType) -> pa.Array:
    """Texts, or wide decimals written out."""
    return pa.array(texts, pa.string()).cast(dtype) if is_wide(dtype) else pa.array(texts, dtype)


def to_list(array: pa.Array) -> list[Any]:
    """Values as exact JSON scalars: text, wide decimals written out, the numbers of `to_numbers`, or None."""
    if is_text(array.type) or is_wide(array.type):
        return array.cast(pa.string()).to_pylist()
    return [x if valid else None for x, valid in zip(to_numbers(array).tolist(), present(array), strict=True)]


def from_list(values: Sequence[Any], dtype: pa.DataType) -> pa.Array:
    """The inverse of `to_list`."""
    if is_text(dtype) or is_wide(dtype):
        return from_texts(values, dtype)
    numbers: Numbers = np.array([value or 0 for value in values], number_type(dtype))
    return from_numbers(numbers, dtype, np.array([value is not None for value in values], bool))


def list_lengths(array: pa.Array) -> NDArray[np.int64]:
    """The length of each list that is not null."""
    return to_numbers(array.drop_null().value_lengths())


def take(array: pa.Array, indices: NDArray[Any], valid: Mask | None = None) -> pa.Array:
    return array.take(pa.array(indices.astype(np.int32, copy=False), mask=None if valid is None else ~valid))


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
    return (found.fill_null(-1) if found.null_count else found).to_numpy(zero_copy_only=False, writable=True)

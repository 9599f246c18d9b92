"""Single values as people and JSON write them, converted to and from a column's Arrow type."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from math import ceil, floor, isinf, isnan
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from qtd_ray.codec import arrays
from qtd_ray.codec.messages import counted, holds, not_a_value
from qtd_ray.codec.numbers.digits import shortest

_BOOLEANS = {"true": 1, "yes": 1, "t": 1, "y": 1, "1": 1, "false": 0, "no": 0, "f": 0, "n": 0, "0": 0}
_MICROSECOND = timedelta(microseconds=1)
_UNREADABLE = (ValueError, TypeError, KeyError, ArithmeticError, AttributeError)


def to_array(values: Sequence[Any], name: str, dtype: pa.DataType) -> pa.Array:
    """The values of a condition, which may be strings or None, in the column's type."""
    if arrays.is_text(dtype):
        return arrays.from_texts([None if value is None else str(value) for value in values], dtype)
    if arrays.is_list(dtype):
        lists = [None if value is None else to_array(value, name, dtype.value_type) for value in values]
        try:
            return pa.array(lists, dtype)
        except pa.ArrowException:  # Only a fixed length can be missed.
            raise ValueError(f"column {name!r} holds lists of {dtype.list_size} numbers each") from None
    if pa.types.is_null(dtype):
        return (
            to_array(values, name, pa.string()) if any(value is not None for value in values) else pa.nulls(len(values))
        )
    numbers = [0 if value is None else _number(value, name, dtype) for value in values]
    valid = np.array([value is not None for value in values], bool)
    if arrays.is_wide(dtype):
        try:
            return arrays.from_texts([None if value is None else str(value).strip() for value in values], dtype)
        except pa.ArrowInvalid:
            raise ValueError(f"{holds(name, dtype)} {_digits(dtype)}, and a given one does not fit") from None
    if arrays.is_real(dtype):
        return arrays.from_numbers(np.array(numbers, np.float64), dtype, valid)
    least, most = whole_range(dtype)
    for value, number in zip(values, numbers, strict=True):
        if not least <= number <= most:
            raise ValueError(f"{holds(name, dtype)}, and {value!r} is out of their range")
        if number != int(number) and pa.types.is_decimal(dtype):
            raise ValueError(f"{holds(name, dtype)} {_digits(dtype)}, and {value!r} has more")
        if number != int(number):
            raise not_a_value(value, name, dtype)
    return arrays.from_numbers(np.array([int(n) % 2**64 for n in numbers], np.uint64).view(np.int64), dtype, valid)


def _digits(decimal: pa.DataType) -> str:
    return f"of {decimal.precision - decimal.scale} digits and {counted(decimal.scale, 'decimal')} at most"


def to_bounds(low: Any, high: Any, name: str, dtype: pa.DataType) -> tuple[Any, Any]:
    """The ends of a closed range, either of which may be None, as numbers of `to_numbers`."""
    least, most = (-np.inf, np.inf) if arrays.is_real(dtype) else (-(2**63), 2**63 - 1)
    low = least if low is None else min(max(_number(low, name, dtype), least), most)
    high = most if high is None else min(max(_upper_end(high, name, dtype), least), most)
    if low > high:
        raise ValueError(f"column {name!r} has no value in the given range, which ends before it starts")
    if dtype in (pa.float32(), pa.float16()):
        return _nearest_inside(low, dtype, np.inf), _nearest_inside(high, dtype, -np.inf)
    return (float(low), float(high)) if arrays.is_real(dtype) else (ceil(low), floor(high))


def _upper_end(value: Any, name: str, dtype: pa.DataType) -> Fraction | float:
    """Among timestamps, a range that ends on a date includes the whole of that day."""
    if pa.types.is_timestamp(dtype):
        with suppress(ValueError, OverflowError):
            return _number(date.fromisoformat(str(value).strip()) + timedelta(days=1), name, dtype) - 1
    return _number(value, name, dtype)


def _nearest_inside(bound: Any, dtype: pa.DataType, inwards: float) -> float:
    """The nearest value inside a bound that a narrow float holds, so that rounding to the type cannot cross it."""
    most = float(np.finfo(narrow := f"f{dtype.byte_width}").max)
    near = np.array([min(max(bound, -most), most)], narrow)
    if bound != shortest(near)[0] and (float(near[0]) < bound if inwards > 0 else float(near[0]) > bound):
        near = np.nextafter(near, near.dtype.type(np.sign(inwards) * most))
    return float(shortest(near)[0])


def to_json(array: pa.Array) -> list[Any]:
    """Values as JSON has them; what it has no type for, as text that `to_array` reads back."""
    dtype = array.type
    if pa.types.is_floating(dtype):
        return arrays.to_numbers(array).tolist()
    if pa.types.is_duration(dtype):
        return [ticks / arrays.ticks_per_second(dtype) for ticks in arrays.to_numbers(array).tolist()]
    return (array.cast(pa.string()) if pa.types.is_temporal(dtype) or pa.types.is_decimal(dtype) else array).to_pylist()


def to_words(array: pa.Array) -> list[str]:
    """Values for a message: a duration as on a clock, and a time without a fraction that is zero."""
    spell = _clock if pa.types.is_duration(array.type) else str
    return [re.sub(r"(?<=:\d\d)\.0+(?!\d)", "", spell(each)) for each in to_json(array)]


def _clock(seconds: float) -> str:
    minutes, rest = divmod(Decimal(str(abs(seconds))), 60)
    return f"{'-' * (seconds < 0)}{minutes // 60:f}:{minutes % 60:02f}:{'0' * (rest < 10)}{rest:f}"


def whole_range(dtype: pa.DataType) -> tuple[int, int]:
    if pa.types.is_decimal(dtype):
        return 1 - 10**dtype.precision, 10**dtype.precision - 1
    if pa.types.is_unsigned_integer(dtype) or pa.types.is_boolean(dtype):
        return 0, 2**dtype.bit_width - 1
    return -(2 ** (dtype.bit_width - 1)), 2 ** (dtype.bit_width - 1) - 1


def _number(value: Any, name: str, dtype: pa.DataType) -> Fraction | float:
    """The value in the unit of `to_numbers`, exactly."""
    try:
        if pa.types.is_boolean(dtype):
            return _BOOLEANS[str(value).strip().lower()]
        if arrays.is_datetime(dtype):
            return _seconds_since_1970(value, dtype) * arrays.ticks_per_day(dtype) / 86_400
        if pa.types.is_temporal(dtype):
            return _seconds(value, dtype) * arrays.ticks_per_second(dtype)
        rough = float(str(value))
        if isnan(rough):
            raise ValueError
        if arrays.is_real(dtype) or isinf(rough) or rough == 0:
            return rough
        return Fraction(Decimal(str(value))) * Fraction(10) ** (dtype.scale if pa.types.is_decimal(dtype) else 0)
    except _UNREADABLE:
        raise not_a_value(value, name, dtype) from None


def _seconds_since_1970(value: date | str | np.datetime64, dtype: pa.DataType) -> Fraction:
    """A date or timestamp without an offset is local to the column's zone."""
    text, zone = str(value).strip(), getattr(dtype, "tz", None)
    moment = datetime.fromisoformat(text)
    digits = re.search(r"\.\d+", text)  # A datetime would drop the nanoseconds.
    whole = (
        moment.replace(microsecond=0, tzinfo=moment.tzinfo or UTC) - datetime.fromtimestamp(0, UTC)
    ).total_seconds()
    if zone and not moment.tzinfo:
        local = arrays.from_numbers(np.array([whole]), pa.timestamp("s"))
        whole = arrays.to_numbers(pc.assume_timezone(local, zone, ambiguous="earliest", nonexistent="latest"))[0]
    return int(whole) + Fraction(digits[0] if digits else 0)


def _seconds(value: time | timedelta | str | float, dtype: pa.DataType) -> Fraction:
    """A time of day, or a duration, which may be written as its seconds."""
    if pa.types.is_time(dtype):
        value = datetime.combine(date.min, time.fromisoformat(str(value).strip())) - datetime.min
    return Fraction(value // _MICROSECOND, 10**6) if isinstance(value, timedelta) else Fraction(str(float(str(value))))

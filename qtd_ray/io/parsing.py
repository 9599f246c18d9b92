"""Text into a known type, with the spellings that people use for it."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from qtd_ray.io.clocks import parse_durations, parse_times
from qtd_ray.io.dates import parse_dates
from qtd_ray.io.numbers import parse_numbers

MISSING: tuple[str, ...] = ("", "na", "n/a", "nan", "nat", "null", "none", "<na>", "\\n", "-", "?", ".")
MISSING += ("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!")
"""In lower case, what stands for "no value" among numbers, dates and booleans. Among text it is text."""

_TRUE, _FALSE = ("true", "yes", "t", "y", "1"), ("false", "no", "f", "n", "0")


@dataclass(frozen=True)
class Parser:
    """Parses one column of text, given its type and how its numbers and dates are written."""

    type: pa.DataType
    decimal: str = "."
    date_order: str | None = None
    last_year: int | None = None
    """The latest year that two digits can stand for."""

    def __call__(self, text: pa.Array) -> pa.Array:
        """The texts as values of the type. Raises ValueError, naming the first text that is not such a value."""
        try:
            return self._parse(text)
        except (ValueError, TypeError, OverflowError, RecursionError, pa.ArrowException) as error:
            if len(text) <= 1:
                raise ValueError(f"cannot read {text.to_pylist()[0][:60]!r} as {self.type}") from error
        # Arrow does not say where it failed, so halve the search.
        half = len(text) // 2
        return pa.concat_arrays([self(text[:half]), self(text[half:])])

    def _parse(self, text: pa.Array) -> pa.Array:
        target = self.type
        if pa.types.is_dictionary(target):
            return replace(self, type=target.value_type)(text).dictionary_encode().cast(target)
        if is_text(target) or pa.types.is_binary(target):
            return text.cast(target)
        lower = pc.ascii_lower(text)
        text = pc.if_else(pc.is_in(lower, pa.array(MISSING)), None, text)
        if pa.types.is_boolean(target):
            found = pc.index_in(lower, pa.array(_TRUE + _FALSE))
            if found.null_count > text.null_count:
                raise ValueError("not a boolean")
            return pc.less(found, len(_TRUE))
        if pa.types.is_integer(target) or pa.types.is_floating(target) or pa.types.is_decimal(target):
            return parse_numbers(text, target, self.decimal)
        if pa.types.is_date(target) or pa.types.is_timestamp(target):
            return parse_dates(text, target, self.date_order, self.last_year)
        if pa.types.is_time(target):
            return parse_times(text, target)
        if pa.types.is_duration(target):
            return parse_durations(text, target)
        if is_list(target) and (pa.types.is_floating(target.value_type) or pa.types.is_integer(target.value_type)):
            return _parse_vectors(text, target)
        if pa.types.is_nested(target):
            return pa.array([value and json.loads(value) for value in text.to_pylist()], target)
        return text.cast(target)


def parse_text(values: Sequence[str | None] | pa.Array, target: pa.DataType) -> pa.Array:
    """Texts as values of a type, read as the cells of a CSV file would be.

    >>> parse_text(["yes", "FALSE", "NA"], pa.bool_()).to_pylist()
    [True, False, None]
    """
    text = values.cast(pa.string()) if isinstance(values, pa.Array) else pa.array(values, pa.string())
    return Parser(target)(text)


def encoded(column: pa.ChunkedArray) -> pa.DictionaryArray:
    """A column as its distinct texts, and each row's index among them."""
    if pa.types.is_dictionary(column.type):
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column.cast(pa.string()).combine_chunks().dictionary_encode()


def is_text(kind: pa.DataType) -> bool:
    """Whether a type holds strings."""
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def holds_text(kind: pa.DataType) -> bool:
    """Whether a type holds strings, as they are or in a dictionary."""
    return is_text(kind.value_type if pa.types.is_dictionary(kind) else kind)


def is_list(kind: pa.DataType) -> bool:
    """Whether a type holds lists, of fixed length or not."""
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def _parse_vectors(text: pa.Array, target: pa.DataType) -> pa.Array:
    inner = pc.utf8_trim(text, "[] ")
    lists = pc.split_pattern(inner, ",")
    items = Parser(target.value_type)(pc.utf8_trim_whitespace(lists.values).filter(pc.not_equal(lists.values, "")))
    lengths = pc.if_else(pc.equal(inner, ""), 0, pc.list_value_length(lists)).fill_null(0)
    offsets = pa.concat_arrays([pa.array([0], pa.int32()), pc.cumulative_sum(lengths).cast(pa.int32())])
    if offsets[-1].as_py() != len(items):
        raise ValueError("an item is empty")
    return pa.ListArray.from_arrays(offsets, items, mask=text.is_null()).cast(target)

"""All that a codec needs to know of a table, gathered in one pass, piece by piece."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import pyarrow as pa

from qtd_ray.codec import arrays
from qtd_ray.codec.columns.temporal import day_and_time
from qtd_ray.codec.columns.vector import elements, lengths
from qtd_ray.codec.config import DEFAULTS, KINDS, MOST_COLUMNS, CodecConfig, most_distinct, suggestion
from qtd_ray.codec.numbers.sketch import Sketch
from qtd_ray.codec.numbers.tally import Tally
from qtd_ray.codec.rules.combinations import tally_combinations
from qtd_ray.codec.rules.order import ascending, common_type, measure_order
from qtd_ray.codec.rules.ties import Matches

Key = tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class TableStats:
    """Statistics of bounded size. `merge` is associative and commutative, so the split into pieces does not matter.

    They hold real values, rare ones included: never store or log them.

    Attributes:
        schema: The table's schema, without metadata.
        rows: How many rows were seen.
        parts: Sketches and tallies by what they describe, such as ``("value", name)``. Each has a `merge`.
    """

    schema: pa.Schema
    rows: int
    parts: Mapping[Key, Any]

    @classmethod
    def of(cls, table: pa.Table, config: CodecConfig = DEFAULTS) -> TableStats:
        """The statistics of one piece of a table.

        Raises:
            ValueError: The table has a column that cannot be encoded, or lacks one that ``config`` names.
        """
        schema = pa.schema([each.remove_metadata() for each in table.schema])
        _check_columns(schema, config)
        _check_rules(schema, config)
        cap = most_distinct(len(schema))
        parts: dict[Key, Any] = {}
        plain = {
            name: arrays.plain(column, name, arrays.plain_type(column.type))
            for name, column in zip(schema.names, table.columns, strict=True)
        }
        for (name, array), column in zip(plain.items(), table.columns, strict=True):
            parts.update(_measure(name, array, cap))
            if pa.types.is_dictionary(column.type) and column.type.ordered:
                parts["rank", name] = _Ranks.of(column, cap)
        for names in config.combinations:
            parts["seen", names] = tally_combinations([plain[name] for name in names], 2 * cap)
        for rules in config.orders:
            parts.update(measure_order(rules, plain, common_type(rules, schema), cap))
        if config.ties:
            parts["matches",] = Matches.of({name: each for name, each in plain.items() if arrays.is_ordered(each.type)})
        return cls(schema, table.num_rows, parts)

    def merge(self, other: TableStats) -> TableStats:
        """The statistics of both pieces together."""
        if (self.schema.names, self.schema.types) != (other.schema.names, other.schema.types):
            ours, theirs = ([f"{each.name}: {each.type}" for each in stats.schema] for stats in (self, other))
            detail = " against ".join(sorted(set(ours) ^ set(theirs))[:2]) or "their order differs"
            raise ValueError(f"the pieces of the table disagree on its columns: {detail}")
        both = {key: part.merge(other.parts[key]) for key, part in self.parts.items() if key in other.parts}
        pairs = zip(self.schema, other.schema, strict=True)
        schema = pa.schema([ours.with_nullable(ours.nullable or theirs.nullable) for ours, theirs in pairs])
        return TableStats(schema, self.rows + other.rows, {**self.parts, **other.parts, **both})


@dataclass(frozen=True)
class _Ranks:
    """Where each value stands in the dictionary of an ordered categorical."""

    rank: Mapping[Any, int]

    @classmethod
    def of(cls, column: pa.ChunkedArray, cap: int) -> _Ranks:
        orders = (chunk.dictionary[:cap].to_pylist() for chunk in column.chunks)
        return reduce(cls.merge, (cls({value: i for i, value in enumerate(order)}) for order in orders), cls({}))

    def merge(self, other: _Ranks) -> _Ranks:
        return _Ranks({key: max(self.rank.get(key, 0), other.rank.get(key, 0)) for key in {*self.rank, *other.rank}})


def _measure(name: str, array: pa.Array, cap: int) -> Iterator[tuple[Key, Any]]:
    if arrays.is_text(array.type):
        yield ("value", name), Tally.of(array.drop_null().cast(pa.large_string()), 2 * cap)
    elif arrays.is_list(array.type):
        yield ("value", name), Sketch.of(sizes := lengths(array), cap)
        length = int(sizes[0]) if len(sizes) else 0
        check_width(length)
        for i, (values, valid) in enumerate(zip(*elements(array, name, length), strict=True)):
            yield ("element", name, i), Sketch.of(values[valid], min(cap, most_distinct(length)))
    elif not pa.types.is_null(array.type):
        yield ("value", name), Sketch.of(values := arrays.to_numbers(array)[arrays.present(array)], cap)
        if arrays.is_wide(array.type):
            yield ("digits", name), Tally.of(array.drop_null().cast(pa.large_string()), cap)
        if arrays.is_moment(array.type):
            for part, numbers in zip(("day", "time"), day_and_time(values, array.type), strict=True):
                yield (part, name), Sketch.of(numbers, cap)


def check_width(columns: int) -> None:
    """Refuse a table of too many columns."""
    if columns > MOST_COLUMNS:
        raise ValueError(
            f"the table has at least {columns:,} columns, counting each element of a vector, "
            f"and the limit is {MOST_COLUMNS:,}; leave some out"
        )


def _check_columns(schema: pa.Schema, config: CodecConfig) -> None:
    if not len(schema):
        raise ValueError("the table has no columns")
    check_width(sum(getattr(kind, "list_size", 1) for kind in schema.types))
    for position, (name, times) in enumerate(Counter(schema.names).items(), 1):
        if not name.strip():
            raise ValueError(f"column {position} has no name; give it one")
        if times > 1:
            raise ValueError(f"{times} columns are named {name!r}; give each its own name")
        kind = arrays.plain_type(schema.field(name).type)
        if not (possible := kinds_for(kind)):
            raise ValueError(f"column {name!r} holds {kind}, which is not supported; convert it or leave it out")
        if (wanted := config.columns.get(name, possible[0])) not in possible:
            choices = ", ".join(possible)
            raise ValueError(f"column {name!r} holds {kind}, so its kind cannot be {wanted}; choose from {choices}")


def _check_rules(schema: pa.Schema, config: CodecConfig) -> None:
    combined = [name for names in config.combinations for name in names]
    ordered = [name for rules in config.orders for name in ascending(rules)]
    for name in (*config.columns, *combined, *ordered):
        if name not in schema.names:
            raise ValueError(f"there is no column {name!r}; {suggestion(name, schema.names)}")
    for name in combined:
        kind = schema.field(name).type
        if name in ordered:
            raise ValueError(f"column {name!r} is in both a seen(...) rule and an order; keep one of the two")
        if config.columns.get(name, "category") != "category" or arrays.is_list(kind) or pa.types.is_null(kind):
            raise ValueError(f"column {name!r} is in a seen(...) rule, so it must be a category")
    for name in ordered:
        if config.columns.get(name, "number") not in ("number", "timestamp"):
            raise ValueError(f"column {name!r} is ordered by a rule, so it must be a number or a timestamp")


def kinds_for(kind: pa.DataType) -> tuple[str, ...]:
    """The kinds of column that a plain type can be, the usual one first."""
    if arrays.is_text(kind):
        return "category", "key", "text"
    if arrays.is_list(kind):
        return ("vector",) if arrays.is_number(kind.value_type) else ()
    if arrays.is_moment(kind):
        return "timestamp", "number", "category"
    if arrays.is_ordered(kind):
        return ("number", "category", "key") if arrays.is_number(kind) else ("number", "category")
    return {pa.bool_(): ("category",), pa.null(): KINDS}.get(kind, ())

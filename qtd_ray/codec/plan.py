"""From statistics to an encoding: what kind each column is, and which columns are linked."""

from __future__ import annotations

from dataclasses import dataclass

import pyarrow as pa

from qtd_ray.codec import arrays
from qtd_ray.codec.columns.base import Column
from qtd_ray.codec.columns.categorical import Category, frequent_levels
from qtd_ray.codec.columns.identifier import Empty, Identifier, is_free_text, is_integer_key
from qtd_ray.codec.columns.numeric import Number, Quantity
from qtd_ray.codec.columns.temporal import Moment
from qtd_ray.codec.columns.vector import Vector
from qtd_ray.codec.config import CodecConfig, default_bits
from qtd_ray.codec.numbers.digits import UNROUNDED, roundness
from qtd_ray.codec.numbers.sketch import Sketch
from qtd_ray.codec.numbers.tally import Tally
from qtd_ray.codec.rules.combinations import Combination
from qtd_ray.codec.rules.order import Order, ascending
from qtd_ray.codec.rules.ties import Tie
from qtd_ray.codec.stats import TableStats, check_width, kinds_for


@dataclass(frozen=True, eq=False)
class Plan:
    """The columns of a table, and the links between them, each of which has fields of its own."""

    columns: tuple[Column, ...]
    combinations: tuple[Combination, ...]
    orders: tuple[Order, ...]
    ties: tuple[Tie, ...]

    @property
    def derived(self) -> tuple[Order | Tie, ...]:
        """The links whose cells follow from their columns' values."""
        return (*self.orders, *self.ties)

    @classmethod
    def fit(cls, stats: TableStats, config: CodecConfig) -> Plan:
        if stats.rows < (least := max(10, 2 * config.min_count)):
            rows = f"only {stats.rows} rows" if stats.rows > 1 else "only one row" if stats.rows else "no rows"
            raise ValueError(f"the table has {rows}; it takes at least {least} to learn from")
        width = sum(not arrays.is_list(kind) for kind in stats.schema.types)
        check_width(width := width + sum(key[0] == "element" for key in stats.parts))
        bits = config.bits or default_bits(stats.rows, width)
        combined = [
            Combination.fit(names, stats.schema, stats.parts["seen", names], config.min_count)
            for names in config.combinations
        ]
        members = {column.name: column for _, columns in combined for column in columns}
        ruled = [name for rules in config.orders for name in ascending(rules)]
        columns = [
            members.get(each.name) or _column(each, stats, config, bits, each.name in ruled) for each in stats.schema
        ]
        quantities = {column.name: column for column in columns if isinstance(column, Quantity)}
        for name in ruled:
            if name not in quantities or quantities[name].wraps:
                raise ValueError(f"column {name!r} has too few values, or too large ones, for a rule; leave it out")
        orders = tuple(Order.fit(rules, stats.schema, stats.parts, stats.rows, bits, config) for rules in config.orders)
        ties: tuple[Tie, ...] = ()
        if config.ties and config.grid == "quantile":
            tallies = {name: stats.parts["value", name].tally for name in quantities}
            found = stats.parts["matches",].ties(quantities, tallies, stats.rows)
            ties = tuple(tie for tie in found if tie.target not in ruled)
        return cls(tuple(columns), tuple(combination for combination, _ in combined), orders, ties)


def tally_of(stats: TableStats, name: str) -> Tally:
    """The counts of a column's exact values."""
    seen = stats.parts.get(("digits", name)) or stats.parts["value", name]
    return seen.tally if isinstance(seen, Sketch) else seen


def loses_digits(kind: pa.DataType, seen: Sketch) -> bool:
    """Whether a decimal has values that a float does not hold."""
    return arrays.is_wide(kind) and bool((roundness(seen.points().values) == UNROUNDED).any())


def _guess(field: pa.Field, stats: TableStats, min_count: int) -> str:
    """A column's kind, from its type and values. Its name plays no part."""
    kind, coded = arrays.plain_type(field.type), pa.types.is_dictionary(field.type)
    seen, tally = stats.parts["value", field.name], tally_of(stats, field.name)
    if arrays.is_text(kind):
        # Narrow dictionary indices have no room for fresh values.
        if (not coded or field.type.bit_width >= 32) and is_free_text(tally, min_count):
            return "key" if tally.is_unique else "text"
        return "category"
    if coded or (loses_digits(kind, seen) and frequent_levels(tally, min_count)[1].sum() >= 0.9 * tally.rows):
        return "category"
    if loses_digits(kind, seen) and kind.scale == 0 and tally.is_unique:
        return "key"
    return "key" if pa.types.is_integer(kind) and is_integer_key(seen) else kinds_for(kind)[0]


def _column(field: pa.Field, stats: TableStats, config: CodecConfig, bits: int, ruled: bool) -> Column:
    name, kind, rows = field.name, arrays.plain_type(field.type), stats.rows
    seen = stats.parts.get(("value", name))
    if seen is None or not seen.rows:
        return Empty(name, kind, rows, 0)
    column: Column | None
    match config.columns.get(name) or (kinds_for(kind)[0] if ruled else _guess(field, stats, config.min_count)):
        case "key" | "text" as role:
            column = Identifier.fit(name, kind, seen, rows, role)
        case "category":
            column = Category.fit(name, kind, tally_of(stats, name), rows, config.min_count)
            if ranks := stats.parts.get(("rank", name)):
                column = column.in_order(ranks.rank)
        case "timestamp":
            sketches = [seen, stats.parts["day", name], stats.parts["time", name]]
            column = Moment.fit(name, kind, sketches, rows, bits, config)
        case "vector":
            column = _vector(name, kind, stats, config, bits)
        case _:
            column = Number.fit(name, kind, seen, rows, bits, config)
    return column or Empty(name, kind, rows - seen.rows, seen.rows)


def _vector(name: str, kind: pa.DataType, stats: TableStats, config: CodecConfig, bits: int) -> Vector | None:
    seen = stats.parts["value", name]
    length, *others = seen.tally.values.tolist()
    if others:
        raise ValueError(f"column {name!r} holds lists of {length} and of {others[0]} numbers; all need one length")
    fitted = (
        Number.fit(name, kind.value_type, stats.parts["element", name, i], seen.rows, bits, config)
        for i in range(length)
    )
    members = tuple(filter(None, fitted))
    if not length or (len(members) < length and seen.rows >= 2 * config.min_count):
        raise ValueError(f"column {name!r} has empty lists, or an element that is nearly always missing; leave it out")
    withheld = min(sum(member.withheld for member in members), seen.rows)
    return Vector(name, kind, stats.rows - seen.rows, withheld, seen.rows, members) if len(members) == length else None

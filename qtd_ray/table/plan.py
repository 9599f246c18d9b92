"""From statistics to an encoding: what kind each column is, and what the user should be told."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from qtd_ray.table import arrays
from qtd_ray.table.categorical import PLACEHOLDER, Category
from qtd_ray.table.column import Column
from qtd_ray.table.combinations import Combination
from qtd_ray.table.config import MOST_LEVELS, CodecConfig, default_bits
from qtd_ray.table.identifier import Empty, Identifier, is_free_text, is_serial
from qtd_ray.table.numeric import Number, Quantity
from qtd_ray.table.order import Order, ascending
from qtd_ray.table.sketch import Sketch
from qtd_ray.table.stats import TableStats, check_width, kinds_for
from qtd_ray.table.temporal import Moment
from qtd_ray.table.ties import Tie
from qtd_ray.table.vector import Vector


@dataclass(frozen=True, eq=False)
class Plan:
    """The columns of a table, and the links between them, each of which has fields of its own."""

    columns: tuple[Column, ...]
    combinations: tuple[Combination, ...]
    orders: tuple[Order, ...]
    ties: tuple[Tie, ...]

    @classmethod
    def fit(cls, stats: TableStats, config: CodecConfig) -> Plan:
        if stats.rows < (least := max(10, 2 * config.min_count)):
            rows = f"only {stats.rows} rows" if stats.rows > 1 else "only one row" if stats.rows else "no rows"
            raise ValueError(f"the table has {rows}; it takes at least {least} to learn from")
        width = sum(not arrays.is_list(kind) for kind in stats.schema.types)
        check_width(width := width + sum(key[0] == "element" for key in stats.parts))
        bits = config.bits or default_bits(stats.rows, width)
        combinations, members = [], {}
        for names in config.combinations:
            kinds = [arrays.plain_type(stats.schema.field(name).type) for name in names]
            combination, own = Combination.fit(names, kinds, stats.parts["seen", names], config.min_count)
            combinations.append(combination)
            members.update(zip(names, own, strict=True))
        ruled = {name for rules in config.orders for name in ascending(rules)}
        columns = {
            each.name: members.get(each.name) or _column(each, stats, config, bits, ruled) for each in stats.schema
        }
        for name, column in columns.items():
            if isinstance(column, Category) and ("rank", name) in stats.parts and name not in members:
                columns[name] = column.in_order(stats.parts["rank", name].rank)
        quantities = {name: column for name, column in columns.items() if isinstance(column, Quantity)}
        for name in ruled:
            if name not in quantities or quantities[name].wraps:
                raise ValueError(
                    f"column {name!r} has too few values, or too large ones, for a rule; leave the rule out"
                )
        orders = tuple(Order.fit(rules, stats.schema, stats.parts, stats.rows, bits, config) for rules in config.orders)
        ties: tuple[Tie, ...] = ()
        if config.ties and config.grid == "quantile":
            tallies = {name: stats.parts["value", name].tally for name in quantities}
            found = stats.parts["matches",].ties(quantities, tallies, stats.rows)
            ties = tuple(tie for tie in found if tie.target not in ruled)
        return cls(tuple(columns.values()), tuple(combinations), orders, ties)


def _guess(field: pa.Field, seen: object, config: CodecConfig, ruled: bool) -> str:
    """A column's kind, from its type and values. Its name plays no part."""
    kind, coded = arrays.plain_type(field.type), pa.types.is_dictionary(field.type)
    if isinstance(seen, Sketch):
        if coded and not ruled:
            return "category"
        return "key" if pa.types.is_integer(kind) and not ruled and is_serial(seen) else kinds_for(kind)[0]
    if (not coded or field.type.bit_width >= 32) and is_free_text(seen, config.min_count):
        return "key" if seen.is_unique else "text"
    return "category"


def _column(field: pa.Field, stats: TableStats, config: CodecConfig, bits: int, ruled: set[str]) -> Column:
    name, kind, rows = field.name, arrays.plain_type(field.type), stats.rows
    seen = stats.parts.get(("value", name))
    if seen is None or not seen.rows:
        return Empty(name, kind, rows, 0)
    column: Column | None
    match config.columns.get(name) or _guess(field, seen, config, name in ruled):
        case "key" | "text" as role:
            column = Identifier.fit(name, kind, seen, rows, role)
        case "category":
            column = Category.fit(name, kind, seen.tally if isinstance(seen, Sketch) else seen, rows, config.min_count)
        case "timestamp":
            sketches = [seen, stats.parts["day", name], stats.parts["time", name]]
            column = Moment.fit(name, kind, sketches, rows, bits, config)
        case "vector":
            column = _vector(name, kind, stats, config, bits)
        case _:
            column = Number.fit(name, kind, seen, rows, bits, config)
    if column is None and not field.nullable:
        raise ValueError(f"column {name!r} has too few finite values to learn from; leave it out")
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


def notices(plan: Plan, stats: TableStats, config: CodecConfig) -> Iterator[str]:
    """What was guessed, withheld or found amiss. They give counts, and never a value."""
    seen = {column.name: stats.parts.get(("value", column.name)) for column in plan.columns}
    changed = [column for column in plan.columns if column.withheld]
    ordered = [column for column in changed if isinstance(column, Quantity | Vector)]
    levels = [column for column in changed if isinstance(column, Category)]
    fresh = [column for column in plan.columns if isinstance(column, Identifier)]
    rare = f"in fewer than {config.min_count} rows"
    findings: dict[str, Sequence[Column]] = {
        "Keys get fresh values": [each for each in fresh if each.kind == "key"],
        "Free text is not learnt, and gets numbered stand-ins": [each for each in fresh if each.kind == "text"],
        f"Text {rare} comes out as {PLACEHOLDER}": [each for each in levels if arrays.is_text(each.type)],
        f"Values {rare} are replaced by frequent ones": [each for each in levels if not arrays.is_text(each.type)],
        "There are too many categories to keep all that recur": [
            each
            for each in levels
            if len(each.levels) == MOST_LEVELS or not getattr(seen[each.name], "tally", seen[each.name]).exact
        ],
        f"Values beyond ±{config.half_width:g} are clipped to the outermost cells"
        if config.half_width
        else "The few most extreme values are withheld": ordered,
        "Infinite values are drawn from the finite tail": [each for each in ordered if seen[each.name].infinite.any()],
        "Too few values to keep any, so always null": [each for each in changed if isinstance(each, Empty)],
    }
    for finding, columns in findings.items():
        if columns:
            listed = ", ".join(f"{each.name} ({_rows(each.withheld)})" for each in columns[:6])
            yield f"{finding}: {listed}{f' and {len(columns) - 6:,} more' if len(columns) > 6 else ''}."
    for combination in plan.combinations:
        if combination.withheld:
            yield f"{combination}: a combination {rare} counts as the most similar one ({_rows(combination.withheld)})."
    for rule in (rule for order in plan.orders for rule in order.rules):
        if broken := stats.parts["broken", rule].rows:
            yield f"The rule {rule} is broken by {_rows(broken)} of the training table."


def _rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"

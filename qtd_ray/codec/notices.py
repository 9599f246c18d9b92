"""What the user should be told of an encoding. A notice gives counts, and never a value."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import pyarrow as pa

from qtd_ray.codec import arrays
from qtd_ray.codec.columns.base import Column
from qtd_ray.codec.columns.categorical import Category
from qtd_ray.codec.columns.identifier import Empty, Identifier
from qtd_ray.codec.config import MOST_LEVELS, PLACEHOLDER, CodecConfig
from qtd_ray.codec.plan import Plan, loses_digits, tally_of
from qtd_ray.codec.stats import TableStats

_MOST_NAMED = 6
_FRESH = {"key": "Keys get fresh values", "text": "Free text is not learnt, and gets numbered stand-ins"}


def notices(plan: Plan, stats: TableStats, config: CodecConfig) -> Iterator[str]:
    """One line for each finding, however many columns share it."""
    findings = defaultdict(list)
    for column in plan.columns:
        for finding, rows in _findings(column, stats, config):
            findings[finding].append(f"{column.name} ({_rows(rows)})" if rows else column.name)
    for finding, columns in findings.items():
        more = f" and {len(columns) - _MOST_NAMED:,} more" if len(columns) > _MOST_NAMED else ""
        yield f"{finding}: {', '.join(columns[:_MOST_NAMED])}{more}."
    for combination in plan.combinations:
        if combination.withheld:
            rare = f"in fewer than {config.min_count} rows"
            yield f"{combination}: a combination {rare} counts as the most similar one ({_rows(combination.withheld)})."
    for rule in (rule for order in plan.orders for rule in order.rules):
        if broken := stats.parts["broken", rule].rows:
            yield f"The rule {rule} is broken by {_rows(broken)} of the training table."


def _findings(column: Column, stats: TableStats, config: CodecConfig) -> Iterator[tuple[str, int]]:
    if not column.withheld:
        return
    seen, tally = stats.parts["value", column.name], tally_of(stats, column.name)
    if isinstance(column, Identifier):
        yield _FRESH[column.kind], 0
    elif isinstance(column, Empty):
        yield "Too few values to keep any, so always null", column.withheld
    elif isinstance(column, Category):
        crowded = len(column.levels) == MOST_LEVELS or not tally.exact
        which = "All but the most frequent values" if crowded else f"Values in fewer than {config.min_count} rows"
        stand_in = PLACEHOLDER if arrays.is_text(column.type) else "frequent ones"
        yield f"{which} come out as {stand_in}", column.withheld
    elif config.half_width:
        yield f"Values beyond ±{config.half_width:g} are clipped to the outermost cells", column.withheld
    else:
        yield "The few most extreme values are withheld", column.withheld
        if seen.infinite.any():
            yield "Infinite values are drawn from the finite tail", int(seen.infinite.sum())
        if pa.types.is_integer(column.type) and tally.is_unique and column.name not in config.columns:
            yield "No value repeats, but these look like measurements; if one is an identifier, make it a key", 0
        if loses_digits(column.type, seen):
            yield "Decimals are learnt to 15 significant digits", 0


def _rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"

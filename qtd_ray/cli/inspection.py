"""`qtd-ray inspect`: what the model would make of each column, and the table's rules, before any training."""

from __future__ import annotations

import dataclasses
import json
import sys
from collections.abc import Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated

from typer import Option

from qtd_ray.cli.console import notices, printable, progress
from qtd_ray.cli.flags import CodecFlags, Data, ReadFlags

if TYPE_CHECKING:
    from qtd_ray.codec.rules.base import RuleDescription
    from qtd_ray.codec.table import TableCodec

_MOST_LISTED = 50


def inspect(
    data: Data,
    *,
    as_json: Annotated[bool, Option("--json", help="Print JSON in place of a table.")] = False,
    all_rules: Annotated[bool, Option("--all-rules", help=f"List every rule, not just {_MOST_LISTED}.")] = False,
    codec: CodecFlags,
    read: ReadFlags,
) -> None:
    """Show each column's kind, cells and bits, what is kept and withheld, and the rules."""
    from qtd_ray.codec.rules.base import FOUND_NOTICE
    from qtd_ray.codec.stats import TableStats
    from qtd_ray.codec.table import TableCodec

    config = codec.build()
    source = read.open(data)
    with progress("Counting") as bar:
        table_codec = TableCodec.from_passes(
            lambda config: TableStats.gather(source.schema, bar.counting(source), config), config
        )
    if as_json:
        derived = _derived(table_codec)
        columns = [dataclasses.asdict(each) | {"derived": each.name in derived} for each in table_codec.describe()]
        rules = [dataclasses.asdict(each) for each in table_codec.describe_rules()]
        size = {"rows": table_codec.rows, "bits": table_codec.layout.bits, "subject": table_codec.subject}
        print(json.dumps(size | {"columns": columns, "rules": rules}, indent=2))
    else:
        _print_table(table_codec)
        _print_rules(table_codec.describe_rules(), None if all_rules else _MOST_LISTED)
    notices(each for each in table_codec.notices if each != FOUND_NOTICE)


def _derived(codec: TableCodec) -> set[str]:
    """The columns that follow from others. Those that a rule only draws together do not."""
    return {name for rule in codec.rules if set(rule.replaced) < set(rule.names) for name in rule.replaced}


def _print_rules(rules: Sequence[RuleDescription], most: int | None) -> None:
    """One to a line, never wrapped, so that it can be copied into a flag."""
    headings = {True: "Declared rules:", False: "Found rules (--ignore RULE drops one, and --no-discover all):"}
    for declared, heading in headings.items():
        if own := [each for each in rules if each.declared == declared]:
            print(f"\n{heading}")
            for each in own[:most]:
                remark = f"   # but for {_percent(each.exceptions)} of rows" * bool(each.exceptions)
                print(f"  {_encodable(printable(each.text))}{remark}")
            if most and len(own) > most:
                print(f"  ... and {len(own) - most:,} more, which --all-rules lists")


def _percent(share: float) -> str:
    return f"{Decimal(f'{100 * share:.2g}'):f}%"


def _print_table(codec: TableCodec) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    numbers = (Column(name, justify="right") for name in ("cells", "bits"))
    table = Table(
        Column("column", overflow="fold"),
        "type",
        "kind",
        *numbers,
        "values",
        "kept",
        "rows withheld",
        box=None,
        pad_edge=False,
    )
    derived = _derived(codec)
    for column in codec.describe():
        if column.categories:
            values = ", ".join(map(str, column.categories[:20]))
        else:
            values = "" if column.min is None else f"{column.min} .. {column.max}"
        values = values if len(values) <= 44 else f"{values[:41]}..."
        values = ", ".join(filter(None, [values, "null" * column.nullable]))
        kind = "subject" if column.name == codec.subject else "derived" if column.name in derived else column.kind
        cells = column.name, column.type, kind, column.cells, column.bits, values, column.kept, column.withheld or ""
        table.add_row(*(_encodable(printable(str(cell))) for cell in cells))
    console = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 200)
    console.print(table)
    console.print(f"{codec.rows:,} rows, {len(codec.schema):,} columns, {codec.layout.bits:,} bits per row")


def _encodable(text: str) -> str:
    return text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding)

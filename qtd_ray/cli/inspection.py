"""`qtd-ray inspect`: what the model would make of each column, and the table's rules, before any training."""

from __future__ import annotations

import dataclasses
import json
import sys
from collections.abc import Sequence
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
        derived = table_codec.derived
        columns = [dataclasses.asdict(each) | {"derived": each.name in derived} for each in table_codec.describe()]
        rules = [dataclasses.asdict(each) for each in table_codec.describe_rules()]
        size = {"rows": table_codec.rows, "bits": table_codec.layout.bits, "subject": table_codec.subject}
        print(json.dumps(size | {"columns": columns, "rules": rules}, indent=2))
    else:
        _print_table(table_codec)
        _print_rules(table_codec.describe_rules(), None if all_rules else _MOST_LISTED)
    notices(each for each in table_codec.notices if each != FOUND_NOTICE)


def _print_rules(rules: Sequence[RuleDescription], most: int | None) -> None:
    """One to a line, never wrapped, so that it can be copied into a flag."""
    from qtd_ray.codec.display import percent

    headings = {True: "Declared rules:", False: "Found rules (--ignore RULE drops one, and --no-discover all):"}
    for declared, heading in headings.items():
        if own := [each for each in rules if each.declared == declared]:
            print(f"\n{heading}")
            for each in own[:most]:
                remark = f"   # but for {percent(each.exceptions)} of rows" * bool(each.exceptions)
                print(f"  {_encodable(printable(each.text))}{remark}")
            if most and len(own) > most:
                print(f"  ... and {len(own) - most:,} more, which --all-rules lists")


def _print_table(codec: TableCodec) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    listing = codec.describe()
    headings = (Column(name, justify="right" if name in ("cells", "bits") else "left") for name in listing.headings[1:])
    table = Table(Column(listing.headings[0], overflow="fold"), *headings, box=None, pad_edge=False)
    for row in listing.rows:
        table.add_row(*(_encodable(printable(cell)) for cell in row))
    console = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 200)
    console.print(table)
    console.print(f"{codec.rows:,} rows, {len(codec.schema):,} columns, {codec.layout.bits:,} bits per row")


def _encodable(text: str) -> str:
    return text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding)

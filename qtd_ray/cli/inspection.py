"""`qtd-ray inspect`: what the model would make of each column, before any training."""

from __future__ import annotations

import dataclasses
import json
import sys
from typing import TYPE_CHECKING, Annotated

from typer import Option

from qtd_ray.cli.console import notices, printable, progress
from qtd_ray.cli.flags import CodecFlags, Data, ReadFlags

if TYPE_CHECKING:
    from qtd_ray.codec.table import TableCodec


def inspect(
    data: Data,
    *,
    as_json: Annotated[bool, Option("--json", help="Print JSON in place of a table.")] = False,
    codec: CodecFlags,
    read: ReadFlags,
) -> None:
    """Show each column's kind, cells and bits, and what is withheld."""
    from qtd_ray.codec.table import TableCodec

    config = codec.build()
    source = read.open(data)
    with progress("Counting") as bar:
        table_codec = TableCodec.fit(source.schema, bar.counting(source), config)
    if as_json:
        columns = [dataclasses.asdict(column) for column in table_codec.describe()]
        print(json.dumps({"rows": table_codec.rows, "bits": table_codec.layout.bits, "columns": columns}, indent=2))
    else:
        _print_table(table_codec)
    notices(table_codec.notices)


def _print_table(codec: TableCodec) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    numbers = (Column(name, justify="right") for name in ("cells", "bits"))
    table = Table(
        Column("column", overflow="fold"), "type", "kind", *numbers, "values", "rows withheld", box=None, pad_edge=False
    )
    for column in codec.describe():
        if column.categories:
            values = ", ".join(map(str, column.categories[:20]))
        else:
            values = "" if column.min is None else f"{column.min} .. {column.max}"
        values = values if len(values) <= 44 else f"{values[:41]}..."
        values = ", ".join(filter(None, [values, "null" * column.nullable]))
        cells = column.name, column.type, column.kind, column.cells, column.bits, values, column.withheld or ""
        table.add_row(*(_encodable(printable(str(cell))) for cell in cells))
    console = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 200)
    console.print(table)
    console.print(f"{codec.rows:,} rows, {len(codec.schema):,} columns, {codec.layout.bits:,} bits per row")


def _encodable(text: str) -> str:
    return text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding)

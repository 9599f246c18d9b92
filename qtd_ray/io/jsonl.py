"""JSON Lines: one object on each line, parsed by Arrow."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json as pj

from qtd_ray.io.reader import BATCH_BYTES, FileReader, Range


class JsonLinesReader(FileReader):
    """Each batch has the columns and types of its own rows. Ranges are in bytes."""

    def scan(self) -> Iterator[pa.Table]:
        return self.read(0, None)

    def ranges(self) -> list[Range]:
        return self._line_ranges(0)

    def read(self, start: int, stop: int | None) -> Iterator[pa.Table]:
        with self._stream(start, stop) as stream:
            lines = io.BufferedReader(stream)
            while block := lines.read(BATCH_BYTES) + lines.readline():
                if block.strip():
                    yield _without(self.options.nulls, self._parse_mixed(block))

    def _parse_mixed(self, block: bytes) -> pa.Table:
        """Arrow refuses a column of both numbers and strings, so its numbers are put in quotes."""
        while True:
            try:
                return _parse(block)
            except pa.ArrowInvalid as error:
                if not (mixed := re.search(r"Column\(/(.+)\) changed from (?:string to|\w+ to string)", str(error))):
                    raise
                keys = (re.escape(json.dumps(mixed[1], ensure_ascii=escaped).encode()) for escaped in (True, False))
                block, found = re.subn(rb"((?:%s)\s*:\s*)(?!null)([-+.\w]+)" % b"|".join(keys), rb'\1"\2"', block)
                if not found:
                    raise
                self.unquoted.add(mixed[1])


def _without(nulls: Sequence[str], table: pa.Table) -> pa.Table:
    """The table with these texts made null."""
    for index, column in enumerate(table.columns if nulls else ()):
        if column.type == pa.string():
            table = table.set_column(
                index, table.field(index), pc.if_else(pc.is_in(column, pa.array(nulls)), None, column)
            )
    return table


def _parse(block: bytes) -> pa.Table:
    def parse(types: dict[str, pa.DataType]) -> pa.Table:
        whole = pj.ReadOptions(block_size=len(block) + 1)
        return pj.read_json(pa.BufferReader(block), whole, pj.ParseOptions(pa.schema(types)))

    block.decode()  # Arrow does not check that JSON is UTF-8.
    table = parse({})
    # Arrow would drop the offsets of timestamps and round integers beyond 64 bits, so those are read again.
    again = {field.name: pa.string() for field in table.schema if pa.types.is_timestamp(field.type)}
    table = parse(again).select(table.column_names) if again else table
    for name, column in zip(table.column_names, table.columns, strict=True):
        if column.type == pa.float64() and 2**63 <= (pc.max(pc.abs(column)).as_py() or 0) < 1e38:
            try:
                table = parse({**again, name: pa.decimal128(38, 0)}).select(table.column_names)
            except pa.ArrowInvalid:
                continue  # Some are fractions, so they are floats after all.
            again[name] = pa.decimal128(38, 0)
    return table

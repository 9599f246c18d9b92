"""JSON Lines: one object on each line, parsed by Arrow."""

from __future__ import annotations

import io
from collections.abc import Iterator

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
                    yield _parse(block)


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

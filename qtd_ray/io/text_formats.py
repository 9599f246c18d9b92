"""Formats whose types are known only once their rows have been read: CSV, JSON Lines and workbooks."""

from __future__ import annotations

import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json as pj

from qtd_ray.io.delimited import HEAD_BYTES, Dialect, find_dialect, read_rows
from qtd_ray.io.file import BATCH_BYTES, PIECE_BYTES, File, gathered
from qtd_ray.io.header import find_header
from qtd_ray.io.listing import format_of


class _Lines(File):
    """A file of lines, whose ranges are in bytes."""

    def _line_ranges(self, start: int) -> list[tuple[int, int | None]]:
        """Byte ranges that end at line ends, if the file is plain enough to seek in."""
        if self.size <= PIECE_BYTES or format_of(self.path)[1] or not self._utf8:
            return [(0, None)]
        cuts = [start]
        with self.filesystem.open_input_file(self.path) as file:
            for offset in range(start + PIECE_BYTES, self.size, PIECE_BYTES):
                if (end := file.read_at(HEAD_BYTES, offset).find(b"\n")) < 0:
                    return [(0, None)]
                cuts.append(offset + end + 1)
        return [(low, high) for low, high in zip(cuts, [*cuts[1:], self.size], strict=True) if low < high]

    def _range(self, start: int, stop: int) -> pa.NativeFile:
        with self.filesystem.open_input_file(self.path) as file:
            file.seek(start)
            return pa.BufferReader(file.read_buffer(stop - start))


class Delimited(_Lines):
    """CSV, TSV and the like."""

    text = True
    _multiline = False
    _runaway: str | None = None

    @cached_property
    def dialect(self) -> Dialect:
        with self._stream() as stream:
            head = stream.read(HEAD_BYTES)
        return find_dialect(head, self.options, "\t" if format_of(self.path)[0] == "tsv" else ",")

    def schema(self) -> pa.Schema:
        return pa.schema([(name, pa.string()) for name in self.dialect.names])

    def ranges(self) -> list[tuple[int, int | None]]:
        return [(0, None)] if self._multiline else self._line_ranges(self.dialect.offset)

    def read(self, start: int, stop: int | None) -> Iterator[pa.Table]:
        with self._stream() if stop is None else self._range(start, stop) as stream:
            stream.read(self.dialect.offset if stop is None else 0)
            for table in gathered(read_rows(stream, self.dialect)):
                if stop is None:
                    self._watch_line_breaks(table)
                yield table

    def _watch_line_breaks(self, table: pa.Table) -> None:
        """If a cell holds one, a line end is no place to cut the file, and a stray quote may have swallowed rows."""
        for cells in (chunk for column in table.columns for chunk in column.chunks):
            if b"\n" in cells.buffers()[2].to_pybytes():
                self._multiline = True
                breaks = pc.count_substring(pc.utf8_rtrim(cells, "\r\n"), "\n")
                marks = pc.count_substring(cells, self.dialect.delimiter)
                rows = pc.and_(pc.equal(marks, pc.multiply(breaks, table.num_columns - 1)), pc.greater(marks, 2))
                if rows.true_count:
                    self._runaway = self._runaway or cells.filter(rows)[0].as_py()[:40]

    def notices(self) -> list[str]:
        names = self.dialect.names
        notices = _skipped(self.dialect.skipped, names)
        if len(names) == 1 and len(names[0].split()) > 2:
            notices.append("read as a single column; if spaces separate its cells, add --delimiter ' '")
        if self._runaway:
            notices.append(f"the cell that starts {self._runaway!r} seems to hold whole rows: look for a stray quote")
        return notices


class JsonLines(_Lines):
    """One JSON object on each line."""

    def ranges(self) -> list[tuple[int, int | None]]:
        return self._line_ranges(0)

    def read(self, start: int, stop: int | None) -> Iterator[pa.Table]:
        with self._stream() if stop is None else self._range(start, stop) as stream:
            lines = io.BufferedReader(stream)
            while block := lines.read(BATCH_BYTES) + lines.readline():
                if block.strip():
                    yield self._parse(block)

    @staticmethod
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


class Workbook(File):
    """One sheet of a spreadsheet. Its cells become text, so that it reads as its CSV export would."""

    text = True

    @cached_property
    def _sheet(self) -> tuple[pa.Table, list[str]]:
        import fastexcel

        with self.filesystem.open_input_file(self.path) as file:
            content = file.read()
        try:
            book = fastexcel.read_excel(content)
            name = self.options.sheet or book.sheet_names[0]
            if name not in book.sheet_names:
                raise ValueError(f"there is no sheet {name!r}: choose among {book.sheet_names} with --sheet")
            limit = 100 + (self.options.header_row or 0)
            texts = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_arrow()
            rows = [[(cell or "").strip() for cell in row.values()] for row in texts[:limit].to_pylist()]
            above, names = find_header(rows, self.options.header_row)
            # The library logs a complaint about each empty column that is left for it to type.
            empty: fastexcel.DTypeMap = {
                each: "string" for each in texts.column_names if not texts[each][above:].is_valid().true_count
            }
            body = book.load_sheet(
                name, header_row=None, skip_rows=above, schema_sample_rows=None, dtypes=empty
            ).to_arrow()
        except fastexcel.FastExcelError as error:
            raise ValueError(f"not a readable workbook ({str(error).splitlines()[0]})") from error
        notices = _skipped(sum(map(any, rows[: max(above - 1, 0)])), names)
        if len(book.sheet_names) > 1 and not self.options.sheet:
            notices.append(f"read the sheet {name!r}; --sheet chooses another of {book.sheet_names}")
        return pa.table([self._as_text(column) for column in body.columns], names=names), notices

    def _as_text(self, cells: pa.Array) -> pa.Array:
        """A sheet has one type for dates and times, and one for integers and floats: the values tell them apart."""
        text = cells.cast(pa.string())
        if pa.types.is_timestamp(cells.type):
            text = pc.replace_substring_regex(text, r"^1899-12-3\d |\.0+$", "")
            dates = pc.replace_substring_regex(text, " 00:00:00$", "")
            return text if pc.match_substring(dates, ":").true_count else dates
        if pa.types.is_floating(cells.type):
            with suppress(pa.ArrowInvalid):
                return cells.cast(pa.int64()).cast(pa.string())
            # With a fourth decimal, 1.234 cannot be taken for a thousand.
            text = pc.replace_substring_regex(text, r"\.\d{3}$", r"\00")
            return pc.replace_substring(text, ".", self.options.decimal or ".")
        return text

    def schema(self) -> pa.Schema:
        return self._sheet[0].schema

    def read(self, start: int, stop: int | None) -> Iterator[pa.Table]:
        yield self._sheet[0]

    def notices(self) -> list[str]:
        return self._sheet[1]


def _skipped(rows: int, names: Sequence[str]) -> list[str]:
    notice = f"skipped {rows} row(s) above the column names ({names[0]!r}, ...); --header-row chooses another row"
    return [notice] if rows else []

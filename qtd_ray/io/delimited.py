"""CSV and its relatives: the first lines give the dialect and the header, and Arrow parses the rest."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from qtd_ray.io.cells import CellReader
from qtd_ray.io.header import HEAD_ROWS
from qtd_ray.io.listing import format_of
from qtd_ray.io.parsing import encoded, joined
from qtd_ray.io.reader import LINE_BYTES, Range, gathered

_DELIMITERS = ",;\t|"


@dataclass(frozen=True)
class Dialect:
    """How the cells of one file are separated and quoted.

    Attributes:
        delimiter: The character between cells.
        escape: The character before a quote inside a quoted cell, if that quote is not doubled.
        padded: Whether spaces at the start of a cell must go before it is parsed, as in `1, "a, b"`.
    """

    delimiter: str
    escape: str | None
    padded: bool


def find_dialect(lines: list[str], delimiter: str | None, default: str) -> Dialect:
    """The dialect of a file that starts with `lines`. Without a `delimiter`, a single column gets the `default`."""
    head = "".join(lines)
    declared = re.match(r"sep=(.) *[\r\n]", head)
    delimiter = delimiter or (declared[1] if declared else _find_delimiter("".join(lines[:HEAD_ROWS]), default))
    mark = re.escape(delimiter)
    # Where quotes are doubled, a single one is followed by the end of its cell.
    escape = "\\" if re.search(rf'\\"[^"\s{mark}]', head) else None
    padded = f'{delimiter} "' in re.sub(" +", " ", _unquoted(head, mark)) if ' "' in head else False
    return Dialect(delimiter, escape, padded or delimiter == " ")


def _unquoted(text: str, marks: str) -> str:
    """The text with an x for each quoted cell that starts a line or directly follows one of `marks`."""
    return re.sub(rf'"(?<![^{marks}\r\n]")[^"]*(?:""[^"]*)*"?', "x", text)


def _find_delimiter(head: str, default: str) -> str:
    """Of the marks that are on most lines, the one that gives the most lines the same number of cells.

    Blank lines and comments do not count. `csv.Sniffer` is not used: titles and decimal commas mislead it.
    """
    lines = re.split("[\r\n]", _unquoted(head, _DELIMITERS + " "))
    rows = [line for line in lines if line.strip(_DELIMITERS + " ") and not line.startswith("# ")] or lines
    agreeing = {
        mark: max(widths.values())
        for mark in _DELIMITERS
        if (widths := Counter(row.count(mark) for row in rows if mark in row)) and 2 * widths.total() >= len(rows)
    }
    # A tie goes to the commoner mark, not counting commas that may be decimal or punctuation.
    bare = re.sub(r"\d,\d|, \w", "", "\n".join(rows))
    return max(agreeing, key=lambda mark: (agreeing[mark], bare.count(mark)), default=default)


class DelimitedReader(CellReader):
    """CSV, TSV and the like. Ranges are in bytes."""

    dialect: Dialect
    _offset: int
    """Where the rows below the header start, in bytes of UTF-8."""
    _multiline = False
    _stray_quote = False

    def schema(self) -> pa.Schema:
        with self._stream() as stream:
            head = stream.read(LINE_BYTES)
        raw = head.splitlines(keepends=True)
        lines = [line.decode() for line in (raw[:-1] or raw if len(head) == LINE_BYTES else raw)] or [""]
        if "\0" in lines[0]:
            raise UnicodeError
        lines[0] = lines[0].removeprefix("\ufeff")
        self.dialect = find_dialect(lines, self.options.delimiter, "\t" if format_of(self.path)[0] == "tsv" else ",")
        # Arrow cannot split the rows of a title, which have other lengths, nor tell where a row ends.
        top = csv.reader(lines, delimiter=self.dialect.delimiter, skipinitialspace=True, escapechar=self.dialect.escape)
        rows = [(row, top.line_num) for row in islice(top, HEAD_ROWS + (self.options.header_row or 0))]
        above, schema = self._read_header([row for row, _ in rows])
        self._offset = sum(map(len, raw[: rows[above - 1][1]])) if above else 0
        if len(self._names) == 1 and len(self._names[0].split()) > 2:
            self.notices.append("read as a single column; if spaces separate its cells, add --delimiter ' '")
        return schema

    def ranges(self) -> list[Range]:
        return [(0, None)] if self._multiline else self._line_ranges(self._offset)

    def _rows(self, start: int, stop: int | None) -> Iterator[pa.Table]:
        with self._stream(max(start, self._offset), stop) as stream:
            for table in gathered(_parse(stream, self.dialect, len(self._names))):
                columns = [encoded(column) for column in table.columns]
                for column in columns if stop is None else ():
                    self._check_line_breaks(column.dictionary)
                yield pa.table(columns, names=table.column_names)

    def _check_line_breaks(self, cells: pa.Array) -> None:
        """If a cell holds one, the file cannot be split at line ends, and a stray quote may have swallowed rows."""
        if self._stray_quote or b"\n" not in joined(cells):
            return
        self._multiline = True
        breaks = pc.count_substring(pc.utf8_rtrim(cells, "\r\n"), "\n")
        marks = pc.count_substring(cells, self.dialect.delimiter)
        rows = cells.filter(pc.and_(pc.equal(marks, pc.multiply(breaks, len(self._names) - 1)), pc.greater(marks, 2)))
        if len(rows):
            self._stray_quote, start = True, rows[0].as_py()[:40]
            self.notices.append(f"the cell that starts {start!r} seems to hold whole rows: look for a stray quote")


def _parse(stream: pa.NativeFile, dialect: Dialect, width: int) -> Iterator[pa.RecordBatch]:
    """The rows of a stream that starts below the header, as text. An empty cell is null, and `""` is empty text."""
    types = {str(index): pa.string() for index in range(width)}
    ragged: list[pa.csv.InvalidRow] = []

    def on_ragged(row: pa.csv.InvalidRow) -> str:
        if row.text.replace(dialect.delimiter, "").strip():
            ragged.append(row)
        return "error" if ragged else "skip"

    try:
        yield from pa.csv.open_csv(
            _unpadded(stream, dialect) if dialect.padded else stream,
            pa.csv.ReadOptions(column_names=list(types), block_size=2 << 20, use_threads=False),
            pa.csv.ParseOptions(
                delimiter=dialect.delimiter,
                escape_char=dialect.escape or False,
                newlines_in_values=True,
                invalid_row_handler=on_ragged,
            ),
            pa.csv.ConvertOptions(
                column_types=types, null_values=[""], strings_can_be_null=True, quoted_strings_can_be_null=False
            ),
        )
    except pa.ArrowInvalid as error:
        if ragged:
            raise ValueError(
                f"the header has {width} cells separated by {dialect.delimiter!r}, but the row {ragged[0].text[:60]!r} "
                f"has {ragged[0].actual_columns}: mend that row, or set --delimiter or --header-row"
            ) from None
        if "invalid UTF8" in str(error):
            raise UnicodeError from error
        if "Empty CSV" not in str(error):
            raise


def _unpadded(stream: pa.NativeFile, dialect: Dialect) -> pa.NativeFile:
    """The stream without the spaces that start a cell. Arrow would take a quote after them for text."""
    quoted = r'"(?:[^"\\]|\\.|"")*+"' if dialect.escape else r'"(?:[^"]++|"")*+"'
    padding = re.compile(rf"(?s)(?<![^{re.escape(dialect.delimiter)}\r\n])(?: *({quoted})| +)".encode())
    held = b""

    def strip(block: pa.Buffer) -> bytes:
        nonlocal held
        text = held + block.to_pybytes()
        end = max(text.rfind(b"\n"), text.rfind(b"\r")) + 1 if block.size else len(text)
        if block.size and (text.count(b'"', 0, end) - (text.count(b'\\"', 0, end) if dialect.escape else 0)) % 2:
            end = 0  # The last line end is inside a quoted cell.
        held = text[end:]
        return b"".join(filter(None, padding.split(text[:end])))

    return pa.TransformInputStream(stream, strip)

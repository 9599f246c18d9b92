"""CSV and its relatives: `csv.Sniffer` finds the delimiter, and Arrow parses the rows below the header."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from itertools import dropwhile, islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from qtd_ray.io.cells import CellReader
from qtd_ray.io.header import HEAD_ROWS
from qtd_ray.io.listing import format_of
from qtd_ray.io.parsing import encoded
from qtd_ray.io.reader import LINE_BYTES, Range, gathered

_DELIMITERS = "\t;,|"
_ROW_BYTES = 2 << 20
"""Arrow parses blocks of this size, and a row may lie in two of them at most."""
_TOO_LONG = f"a row is over the limit of {_ROW_BYTES >> 20} MiB: look for a stray quote, or use Parquet or .jsonl"

csv.field_size_limit(max(csv.field_size_limit(), 3 * _ROW_BYTES))  # Python has no limit for one reader alone.


class DelimitedReader(CellReader):
    """CSV, TSV and the like. Ranges are in bytes."""

    delimiter: str
    _escape: str | None
    _padded: bool
    """Whether spaces start a cell and hide its quote from Arrow, as in `1, "a, b"`."""
    _quotes_text: bool
    """Whether the file is written as R does it. Then a bare NA is a missing value in any column."""
    _offset: int
    """Where the rows below the header start, in bytes of UTF-8."""
    _multiline = False

    def schema(self) -> pa.Schema:
        raw = self._head()
        head, lines = b"".join(raw), [line.decode() for line in raw] or [""]
        lines[0] = lines[0].removeprefix("\ufeff")
        declared = self.options.delimiter or "".join(re.findall(r"^sep=(.)\s*$", lines[0]))
        default = "\t" if format_of(self.path)[0] == "tsv" else ","
        of_r = _delimiter_of_r(lines, default)
        declared, self._quotes_text = declared or of_r, bool(of_r)
        self.delimiter = declared or _sniff(lines, default)
        # In standard CSV, neither `\"a` nor `, "a` occurs: a quote inside a cell is doubled, or else ends it.
        mark = re.escape(self.delimiter).encode()
        escaped = b'\\"' in head if of_r == " " else re.search(rb'\\"[^"\s%s]' % mark, head)
        self._escape = "\\" if escaped else None
        padded = self.delimiter == " " or re.search(rb'%s +"[^"\r\n%s]' % (mark, mark), head)
        self._padded = bool(padded) and not of_r
        # Arrow cannot split the rows of a title, which have other lengths, nor tell where a row ends.
        top = csv.reader(lines, skipinitialspace=True, **self._dialect)
        rows = [(row, top.line_num) for row in islice(top, HEAD_ROWS + (self.options.header_row or 0))]
        if of_r == " " and len(rows) > 1 and len(rows[0][0]) < len(rows[1][0]):
            rows[0][0].insert(0, "")  # Above the row names. A single name would look like a title without it.
        above, schema = self._read_header([row for row, _ in rows])
        starts = [0, *(end for _, end in rows[:above])]
        if above and starts[-2] + 1 < starts[-1] == len(lines) and len(head) >= LINE_BYTES:
            raise ValueError("the header goes on over many lines: look for a stray quote in it")
        self._offset = sum(map(len, raw[: starts[-1]]))
        if not declared and not self.delimiter == default == "\t":
            _check_delimiter(self.delimiter, lines, starts[-3:-1] or [0])
        if len(self._names) == 1 and len(self._names[0].split()) > 2:
            self.notices.append("read as a single column; if spaces separate its cells, add --delimiter ' '")
        return schema

    def ranges(self) -> list[Range]:
        return [(0, None)] if self._multiline else self._line_ranges(self._offset)

    @property
    def _dialect(self) -> dict[str, Any]:
        return {"delimiter": self.delimiter, "escapechar": self._escape}

    def _head(self) -> list[bytes]:
        """The lines that start within the first `LINE_BYTES`."""
        with io.BufferedReader(self._stream()) as stream:
            start, rest = stream.read(LINE_BYTES), stream.readline(2 * _ROW_BYTES)
        lines = (start + b"".join(rest.splitlines(keepends=True)[:1])).splitlines(keepends=True)
        if lines and b"\0" in lines[0]:
            raise UnicodeError
        if len(rest) == 2 * _ROW_BYTES and not lines[-1].endswith((b"\r", b"\n")):
            raise ValueError(_TOO_LONG)
        return lines

    def _rows(self, start: int, stop: int | None) -> Iterator[pa.Table]:
        with self._stream(max(start, self._offset), stop) as stream:
            parts = self._unpadded(stream) if self._padded else [stream]
            for table in gathered(batch for part in parts for batch in self._parse(part)):
                # A row of nothing but NA is a record, and must not look blank.
                columns = [encoded(each.fill_null("") if self._quotes_text else each) for each in table.columns]
                for name, column in zip(self._names, columns, strict=True) if stop is None else ():
                    self._note_line_breaks(name, column.dictionary)
                yield pa.table(columns, names=table.column_names)

    def _unpadded(self, stream: pa.NativeFile) -> Iterator[pa.NativeFile]:
        """The stream in parts, without blank rows and the spaces that start a cell."""
        rows = csv.reader(io.TextIOWrapper(stream, "utf-8-sig", newline=""), skipinitialspace=True, **self._dialect)
        try:
            while part := list(islice(filter(any, rows), 1000)):
                csv.writer(text := io.StringIO(), **self._dialect).writerows(part)
                yield pa.BufferReader(text.getvalue().encode())
        except csv.Error as error:
            raise ValueError(_TOO_LONG if "field limit" in str(error) else error) from error

    def _parse(self, stream: pa.NativeFile) -> Iterator[pa.RecordBatch]:
        """Rows as text. An empty cell is null, and `""` is empty text."""
        types = {str(index): pa.string() for index in range(len(self._names))}
        ragged: list[pa.csv.InvalidRow] = []

        def on_ragged(row: pa.csv.InvalidRow) -> str:
            if row.text.replace(self.delimiter, "").strip():
                ragged.append(row)
            return "error" if ragged else "skip"

        try:
            yield from pa.csv.open_csv(
                stream,
                pa.csv.ReadOptions(column_names=list(types), block_size=_ROW_BYTES, use_threads=False),
                pa.csv.ParseOptions(
                    delimiter=self.delimiter,
                    escape_char=self._escape or False,
                    newlines_in_values=True,
                    invalid_row_handler=on_ragged,
                ),
                pa.csv.ConvertOptions(
                    column_types=types,
                    null_values=["", "NA"] if self._quotes_text else [""],
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=False,
                ),
            )
        except pa.ArrowInvalid as error:
            if ragged:
                raise ValueError(
                    f"the header has {len(types)} cells separated by {self.delimiter!r}, but the row "
                    f"{ragged[0].text[:60]!r} has {ragged[0].actual_columns}: "
                    "mend that row, or set --delimiter or --header-row"
                ) from None
            if "invalid UTF8" in str(error):
                raise UnicodeError from error
            if "straddling" in str(error):
                raise ValueError(_TOO_LONG) from error
            if "Empty CSV" not in str(error):
                raise

    def _note_line_breaks(self, name: str, cells: pa.Array) -> None:
        """If a cell holds one, the file cannot be split at line ends, and a stray quote may have swallowed rows."""
        if not self._multiline and pc.match_substring(cells, "\n").true_count:
            self._multiline = True
            self.notices.append(f"a cell of {name!r} spans lines: if it should not, look for a stray quote")


def _delimiter_of_r(lines: list[str], default: str) -> str:
    """The delimiter if the lines are as R writes them, with all names and all text in quotes and no cell empty."""
    quoted = r'"(?:[^"\\]++|""|\\.)*+(?:"|\Z)'  # The last line may end inside a cell.
    if not (names := re.fullmatch(rf"{quoted}(?:([ ,;\t]){quoted})*\s*", lines[0])):
        return ""
    mark = names[1] or (" " if re.match(f"{quoted} ", "".join(lines[1:2])) else default)
    cell = rf'(?:{quoted}|NaN|NA|TRUE|FALSE|Inf|[-\d][^"\r\n{mark}]*+)'
    return mark if re.fullmatch(rf"(?:{cell}(?:{mark}(?![\r\n])|[\r\n]+|\Z))*+", "".join(lines)) else ""


def _sample(lines: list[str]) -> tuple[list[str], dict[str, int]]:
    """The first rows that are not blank, without quoted cells, and in how many of them each delimiter is."""
    text = re.sub(r'"(?<![^\s;,|]")(?:[^"]|"")*+"?|["\']', "x", "".join(lines[:HEAD_ROWS]))
    rows = [row for row in re.split("[\r\n]", text) if row.strip(_DELIMITERS + " ")]
    return rows, {mark: sum(mark in row for row in rows) for mark in _DELIMITERS}


def _sniff(lines: list[str], default: str) -> str:
    """The delimiter, or for a single column the default. Comments and a title would mislead the sniffer."""
    rows, counts = _sample(list(dropwhile(lambda line: line.startswith("# "), lines)))
    sniffer = csv.Sniffer()
    sniffer.preferred = sorted(counts, key=lambda mark: -counts[mark])
    try:
        return sniffer.sniff("\n".join(rows[len(rows) // 3 :]), _DELIMITERS).delimiter
    except csv.Error:
        return default


def _check_delimiter(delimiter: str, lines: list[str], starts: list[int]) -> None:
    """Refuse a sniffed delimiter if another is in as many of the lines, from one of ``starts`` on.

    The last start is the header. Any before it is a title, which may be the true header if the delimiter is wrong: the
    true one is then in that row and in the next.
    """
    for start in starts:
        rows, counts = _sample(lines[start:])
        for mark, count in counts.items():
            fits_top = start == starts[-1] or all(mark in row for row in rows[:2])
            if mark != delimiter and fits_top and count >= counts[delimiter] and 2 * count > len(rows):
                raise ValueError(f"{mark!r} or {delimiter!r} may separate the cells: say which with --delimiter")

"""CSV and its relatives, read as text: find the dialect from the head of a file, then stream its rows."""

from __future__ import annotations

import csv
import io
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from qtd_ray.io.header import find_header
from qtd_ray.io.options import ReadOptions

HEAD_BYTES = 1 << 20
_HEAD_ROWS = 100
_DELIMITERS = ",;\t|"


@dataclass(frozen=True)
class Dialect:
    """How one file is laid out.

    Attributes:
        delimiter: The character between cells.
        names: The column names.
        skipped: How many rows lie above the header, not counting empty ones.
        offset: Where the data starts, in bytes of UTF-8.
        padded: Whether spaces come between a delimiter and an opening quote.
        escape: The character before a quote inside a quoted cell, if that quote is not doubled.
    """

    delimiter: str
    names: tuple[str, ...]
    skipped: int
    offset: int
    padded: bool
    escape: str | None


def find_dialect(head: bytes, options: ReadOptions, usual: str) -> Dialect:
    """The dialect of a file that starts with `head`, in UTF-8. `usual` is the delimiter that its extension implies."""
    lines = head.splitlines(keepends=True)
    texts = [line.decode() for line in (lines[:-1] or lines if len(head) == HEAD_BYTES else lines)]
    if texts and "\0" in texts[0]:
        raise UnicodeError
    texts[:1] = [text.removeprefix("\ufeff") for text in texts[:1]]
    delimiter = options.delimiter or _find_delimiter(texts[:_HEAD_ROWS], usual)
    # Where quotes are doubled, one that stands alone ends its cell.
    escape = "\\" if re.search(rf'\\"[^"\s{re.escape(delimiter)}]', "".join(texts)) else None
    reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=True, escapechar=escape)
    rows, ends = [], [0]
    for row in islice(reader, _HEAD_ROWS + (options.header_row or 0)):
        rows.append([cell.strip() for cell in row])
        ends.append(reader.line_num)
    above, names = find_header(rows, options.header_row)
    return Dialect(
        delimiter,
        tuple(names),
        skipped=sum(map(any, rows[: max(above - 1, 0)])),
        offset=sum(map(len, lines[: ends[above]])),
        padded=delimiter == " " or _is_padded("".join(texts), delimiter),
        escape=escape,
    )


def _is_padded(head: str, delimiter: str) -> bool:
    mark = re.escape(delimiter)
    return ' "' in head and bool(re.search(rf'{mark} +"', re.sub(rf'(?m)(^|{mark})"[^"]*(""[^"]*)*"', r"\1", head)))


def _find_delimiter(lines: list[str], usual: str) -> str:
    if lines and (declared := re.match(r"sep=(.)\s*$", lines[0])):
        return declared[1]
    bare = re.sub(r'"[^"]*"', "", "".join(lines))
    # A delimiter is on most lines; a character that is on a few belongs to their text.
    rows = [line for line in bare.splitlines() if line.strip()]
    candidates = [mark for mark in _DELIMITERS if 2 * sum(mark in row for row in rows) >= len(rows) > 0]
    # Commas that only ever stand between digits are decimal, if the names are separated by something else.
    if len(candidates) > 1 and candidates[1] in rows[0] and not re.search(r"\D,|,\D", "\n".join(rows[1:])):
        candidates = [mark for mark in candidates if mark != ","]
    if len(candidates) < 2:
        return candidates[0] if candidates else usual
    start = next(index for index, line in enumerate(lines) if any(mark in line for mark in candidates))
    return _sniff("".join(lines[start:])) or max(candidates, key=lines[start].count)


def _sniff(sample: str) -> str | None:
    """DuckDB's choice of delimiter, if one splits the sample into a table. Starting DuckDB takes 0.15 s."""
    import duckdb

    offline: dict = {"autoinstall_known_extensions": False, "autoload_known_extensions": False, "threads": 1}
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config=offline) as database:
        path = Path(folder, "sample.csv")
        path.write_text(re.sub(r"\r\n?", "\n", sample), encoding="utf-8")
        # Left free to skip rows, it would drop the header of "a;b" over "1,5;2,5" and split at the commas.
        for skip in (", skip=0", ""):
            query = f"SELECT Delimiter, len(Columns) FROM sniff_csv(?, all_varchar=true, comment=''{skip})"
            try:
                [(delimiter, width)] = database.execute(query, [str(path)]).fetchall()
            except duckdb.InvalidInputException:
                continue
            if width > 1:
                return delimiter
    return None


def read_rows(stream: pa.NativeFile, dialect: Dialect) -> Iterator[pa.RecordBatch]:
    """The rows of a stream that starts below the header, as text. An empty cell is null, and `""` is empty text."""
    schema = pa.schema([(name, pa.string()) for name in dialect.names])
    if dialect.padded:
        yield from _read_padded(stream, dialect, schema)
        return
    ragged: list[str] = []

    def on_ragged(row: pa.csv.InvalidRow) -> str:
        if not row.text.replace(dialect.delimiter, "").strip():
            return "skip"
        ragged.append(_ragged(row.text, row.actual_columns, dialect))
        return "error"

    try:
        yield from pa.csv.open_csv(
            stream,
            pa.csv.ReadOptions(column_names=dialect.names, block_size=2 << 20, use_threads=False),
            pa.csv.ParseOptions(
                delimiter=dialect.delimiter,
                escape_char=dialect.escape or False,
                newlines_in_values=True,
                invalid_row_handler=on_ragged,
            ),
            pa.csv.ConvertOptions(
                column_types=schema, null_values=[""], strings_can_be_null=True, quoted_strings_can_be_null=False
            ),
        )
    except pa.ArrowInvalid as error:
        if ragged:
            raise ValueError(ragged[0]) from None
        if "invalid UTF8" in str(error):
            raise UnicodeError from error
        if "Empty CSV" not in str(error):
            raise


def _read_padded(stream: pa.NativeFile, dialect: Dialect, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """Arrow takes a quote after a space for text, so `1, "a, b"` needs the standard library's slower reader."""
    text = io.TextIOWrapper(stream, encoding="utf-8", newline="")
    rows = filter(any, csv.reader(text, delimiter=dialect.delimiter, skipinitialspace=True, escapechar=dialect.escape))
    while batch := list(islice(rows, 10_000)):
        if ragged := next((row for row in batch if len(row) != len(schema)), None):
            raise ValueError(_ragged(dialect.delimiter.join(ragged), len(ragged), dialect))
        yield pa.record_batch(list(zip(*batch, strict=True)), schema=schema)


def _ragged(text: str, cells: int, dialect: Dialect) -> str:
    return (
        f"the header has {len(dialect.names)} cells separated by {dialect.delimiter!r}, but the row {text[:60]!r} "
        f"has {cells}: mend that row, or set --delimiter or --header-row"
    )

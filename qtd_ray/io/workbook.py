"""One sheet of a spreadsheet. Its cells become text, so that it reads as its CSV export would."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from qtd_ray.io.cells import CellReader
from qtd_ray.io.header import HEAD_ROWS


class WorkbookReader(CellReader):
    """Holds the whole sheet in memory."""

    _sheet: pa.Table

    def schema(self) -> pa.Schema:
        import fastexcel

        with self._open() as file:
            content = file.read()
        try:
            book = fastexcel.read_excel(content)
            name = self.options.sheet or book.sheet_names[0]
            if name not in book.sheet_names:
                raise ValueError(f"there is no sheet {name!r}: choose among {book.sheet_names} with --sheet")
            texts = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_arrow()
            top = texts[: HEAD_ROWS + (self.options.header_row or 0)].to_pylist()
            above, schema = self._read_header([list(row.values()) for row in top])
            # The library logs a complaint about each empty column that is left for it to type.
            empty: fastexcel.DTypeMap = {
                each: "string" for each in texts.column_names if not texts[each][above:].is_valid().true_count
            }
            sheet = book.load_sheet(name, header_row=None, skip_rows=above, schema_sample_rows=None, dtypes=empty)
            columns = [_as_text(column, self.options.decimal or ".") for column in sheet.to_arrow().columns]
        except fastexcel.FastExcelError as error:
            raise ValueError(f"not a readable workbook ({str(error).splitlines()[0]})") from error
        if len(book.sheet_names) > 1 and not self.options.sheet:
            self.notices.append(f"read the sheet {name!r}; --sheet chooses another of {book.sheet_names}")
        self._sheet = pa.table(columns, names=self._names)
        return schema

    def _rows(self, start: int, stop: int | None) -> Iterator[pa.Table]:
        yield self._sheet


def _as_text(cells: pa.Array, decimal: str) -> pa.Array:
    """A column as text. A sheet has one type for dates and times, and one for all numbers: the values decide."""
    text = cells.cast(pa.string())
    if pa.types.is_timestamp(cells.type):
        text = pc.replace_substring_regex(text, r"^1899-12-3\d |\.0+$", "")
        dates = pc.replace_substring_regex(text, " 00:00:00$", "")
        return text if pc.match_substring(dates, ":").true_count else dates
    if pa.types.is_floating(cells.type):
        with suppress(pa.ArrowInvalid):
            return cells.cast(pa.int64()).cast(pa.string())
        # With a fourth decimal, 1.234 cannot be taken for a thousand.
        return pc.replace_substring(pc.replace_substring_regex(text, r"\.\d{3}$", r"\00"), ".", decimal)
    return text

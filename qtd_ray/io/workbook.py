"""One sheet of a spreadsheet. Its cells become text, so that it reads as its CSV export would."""

from __future__ import annotations

import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import closing, suppress

import pyarrow as pa
import pyarrow.compute as pc

from qtd_ray.io.cells import CellReader
from qtd_ray.io.clocks import format_durations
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
            masks, decimal = _digit_masks(content, name, above), self.options.decimal or "."
            columns = [
                _masked(_as_text(cells, decimal), masks.get(about.absolute_index))
                for cells, about in zip(sheet.to_arrow().columns, sheet.selected_columns, strict=True)
            ]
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
    if pa.types.is_duration(cells.type):
        # The days keep 3:05:00 from being read as a time of day.
        return pc.binary_join_element_wise("0 days", pc.replace_substring(format_durations(cells), ".000", ""), " ")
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


def _digit_masks(content: bytes, sheet: str, above: int) -> dict[int, str]:
    """By column, any number format of its first rows that pads with zeros, such as 00000 or 00000-0000.

    The fast library cannot tell formats, so the slow one is asked, but only if the workbook has such a format.
    """
    with suppress(zipfile.BadZipFile, KeyError), zipfile.ZipFile(io.BytesIO(content)) as archive:
        if re.search(rb'formatCode="00[^".]*"', archive.read("xl/styles.xml")):
            import openpyxl

            with closing(openpyxl.load_workbook(io.BytesIO(content), read_only=True)) as book:
                rows = book[sheet].iter_rows(above + 1, above + HEAD_ROWS)
                formats = ((cell, re.sub(r'[\\"]', "", cell.number_format or "")) for row in rows for cell in row)
                return {cell.column - 1: mask for cell, mask in formats if re.fullmatch("0[-0 ]*0", mask)}
    return {}


def _masked(text: pa.Array, mask: str | None) -> pa.Array:
    """Whole numbers as a format of zeros shows them."""
    if not mask:
        return text
    shown = pc.ascii_lpad(text, mask.count("0"), "0")
    for gap in re.finditer("[^0]", mask):
        shown = pc.utf8_replace_slice(shown, gap.start(), gap.start(), gap[0])
    return pc.if_else(pc.ascii_is_decimal(text), shown, text)

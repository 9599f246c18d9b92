"""What delimited files and workbooks share: a grid of text cells, with a header among its first rows."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from qtd_ray.io.formulas import unguard
from qtd_ray.io.header import find_header, unnamed_column
from qtd_ray.io.parsing import encoded
from qtd_ray.io.reader import FileReader


class CellReader(FileReader):
    """Yields cleaned, dictionary-encoded text, so that each distinct value of a batch is examined and parsed once.

    Subclasses call `_read_header` in `schema`, and give the rows below the header in `_rows`.
    """

    _names: list[str]
    """One for each column of the grid. A column whose name is empty must have no values, and is dropped."""

    def _rows(self, start: int, stop: int | None) -> Iterator[pa.Table]:
        raise NotImplementedError

    def _read_header(self, rows: list[list[Any]]) -> tuple[int, pa.Schema]:
        """From the first rows of the grid, how many precede the data, and the schema."""
        rows = [[(cell or "").strip() for cell in row] for row in rows]
        above, self._names = find_header(rows, self.options.header_row)
        if skipped := sum(map(any, rows[: max(above - 1, 0)])):
            self.notices.append(
                f"skipped {skipped} row(s) above the column names ({self._names[0]!r}, ...); "
                "--header-row chooses another row"
            )
        return above, pa.schema([(name, pa.string()) for name in self._names if name])

    def scan(self) -> Iterator[pa.Table]:
        totals, ends_with_total = 0, False
        for table in filter(len, self.read(0, None)):
            first = encoded(table.column(0))
            is_total = pc.match_substring_regex(first.dictionary, r"(?i)^(grand )?totals?:?$").take(first.indices)
            totals, ends_with_total = totals + is_total.true_count, is_total[-1].as_py()
            yield table
        if totals == 1 and ends_with_total:
            raise ValueError("the last row is a total, which would be learnt as if it were a record: delete it")

    def read(self, start: int, stop: int | None) -> Iterator[pa.Table]:
        nulls = pa.array(["", *self.options.nulls])
        for rows in self._rows(start, stop):
            columns, filled = {}, np.zeros(len(rows), bool)
            for index, (name, cells) in enumerate(zip(self._names, map(encoded, rows.columns), strict=True)):
                # Blank rows are dropped. A row with a quoted empty cell is not blank: it is a record of nulls.
                if not filled.all():
                    visible = pc.invert(pc.utf8_is_space(cells.dictionary)).take(cells.indices)
                    filled |= visible.fill_null(False).to_numpy(zero_copy_only=False)
                values = _cleaned(cells.dictionary, nulls)
                if name:
                    columns[name] = pa.DictionaryArray.from_arrays(cells.indices, values, safe=False)
                elif values.null_count < len(values):
                    raise unnamed_column(index)
            yield pa.table(columns) if filled.all() else pa.table(columns).filter(filled)


def _cleaned(text: pa.Array, nulls: pa.Array) -> pa.Array:
    """Cells without padding or formula guards, in Unicode's composed form, and null where they are among `nulls`."""
    text = pc.utf8_trim_whitespace(text)
    if pc.string_is_ascii(text).false_count:
        text = pc.utf8_normalize(text, "NFC")
    return pc.if_else(pc.is_in(text, nulls), None, unguard(text))

"""What delimited files and workbooks share: a grid of text cells, with a header among its first rows."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from qtd_ray.io.formulas import unguard
from qtd_ray.io.header import find_header, first_cells, holds_labels, numbers_rows, renaming_notice, unique_names
from qtd_ray.io.parsing import encoded, holds_text
from qtd_ray.io.reader import FileReader


class CellReader(FileReader):
    """Yields cleaned, dictionary-encoded text, so that each distinct value of a batch is examined and parsed once.

    Subclasses call `_read_header` in `schema`, and give the rows below the header in `_rows`.
    """

    _names: list[str]
    """One for each column of the grid."""
    _renamed: list[str]

    def _rows(self, start: int, stop: int | None) -> Iterator[pa.Table]:
        raise NotImplementedError

    def _read_header(self, rows: list[list[Any]]) -> tuple[int, pa.Schema]:
        """From the first rows of the grid, how many precede the data, and the schema."""
        rows = [[(cell or "").strip() for cell in row] for row in rows]
        above, names = find_header(rows, self.options.header_row)
        if skipped := sum(map(any, rows[: max(above - 1, 0)])):
            self.notices.append(
                f"skipped {skipped} row(s) above the column names ({names[0]!r}, ...); --header-row chooses another row"
            )
        self._names = unique_names(names)[0]
        below = [["" if cell in self.options.nulls else cell for cell in row] for row in rows[above:]]
        texts = {index for index, name in enumerate(self._names) if holds_text(self.expected.get(name, pa.null()))}
        if above and below and holds_labels(below[0], below[1:], texts):
            above += 1
            self.notices.append(f"skipped row {above}, which seems to hold units; if it is a record, set --null")
        if self._names[0] not in self.expected and numbers_rows(names[0], first_cells(rows[above:])):
            self._names[0] = self.row_numbers = names[0]
        self._renamed = [new for new, old in zip(self._names, names, strict=True) if new != old]
        self.unnamed = {new for new, old in zip(self._names, names, strict=True) if not old}
        return above, pa.schema([(name, pa.string()) for name in self._names])

    def scan(self) -> Iterator[pa.Table]:
        totals, ends_with_total, blank = 0, False, set(self.unnamed)
        for table in filter(len, self.read(0, None)):
            blank = {name for name in blank if not encoded(table[name]).dictionary.is_valid().true_count}
            first = encoded(table[next((name for name in self._names if name not in blank), 0)])
            is_total = pc.match_substring_regex(first.dictionary, r"(?i)^(grand )?totals?:?$").take(first.indices)
            totals, ends_with_total = totals + is_total.true_count, is_total[-1].as_py()
            yield table
        if totals == 1 and ends_with_total:
            raise ValueError("the last row is a total, which would be learnt as if it were a record: delete it")
        self.notices += renaming_notice([name for name in self._renamed if name not in blank])

    def read(self, start: int, stop: int | None) -> Iterator[pa.Table]:
        nulls = pa.array(["", *self.options.nulls])
        for rows in self._rows(start, stop):
            columns, filled = {}, np.zeros(len(rows), bool)
            for name, cells in zip(self._names, map(encoded, rows.columns), strict=True):
                # Blank rows are dropped. A row with a quoted empty cell is not blank: it is a record of nulls.
                if not filled.all():
                    visible = pc.invert(pc.utf8_is_space(cells.dictionary)).take(cells.indices)
                    filled |= visible.fill_null(False).to_numpy(zero_copy_only=False)
                values = _cleaned(cells.dictionary, nulls)
                columns[name] = pa.DictionaryArray.from_arrays(cells.indices, values, safe=False)
            yield pa.table(columns) if filled.all() else pa.table(columns).filter(filled)


def _cleaned(text: pa.Array, nulls: pa.Array) -> pa.Array:
    """Cells without padding or formula guards, in Unicode's composed form, and null where they are among `nulls`."""
    text = pc.utf8_trim_whitespace(text)
    if pc.string_is_ascii(text).false_count:
        text = pc.utf8_normalize(text, "NFC")
    return pc.if_else(pc.is_in(text, nulls), None, unguard(text))

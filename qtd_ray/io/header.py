"""Finding the column names among the first rows of a text file or a sheet, below any title."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

import pyarrow as pa

from qtd_ray.io.formulas import unguard

HEAD_ROWS = 100
"""How many rows are searched for the header."""

Row = Sequence[str]


def find_header(rows: Sequence[Row], header_row: int | None) -> tuple[int, list[str]]:
    """How many rows precede the data, and the column names, which may be empty.

    Args:
        rows: The first rows, as trimmed texts.
        header_row: The row of the names, counted from 1; 0 for a table with no header; None to find it.

    >>> find_header([["Loans", ""], [], ["id", "grade"], ["7", "A"]], None)
    (3, ['id', 'grade'])
    """
    if not any(map(any, rows)):
        raise ValueError("the file is empty")
    if header_row == 0:
        return 0, [f"x{index}" for index in range(len(next(filter(any, rows))))]
    if header_row is None:
        header_row = _header_index(rows) + 1
        if _is_data(rows[header_row - 1]):
            raise ValueError(
                f"row {header_row} should hold the column names but looks like data ({rows[header_row - 1][:4]}): "
                "give the row of the names with --header-row (0 if there is none), or check --delimiter"
            )
    if header_row > len(rows) or not any(rows[header_row - 1]):
        raise ValueError(f"--header-row is {header_row}, but no column names are in that row")
    names = unguard(pa.array(rows[header_row - 1], pa.string())).to_pylist()
    # Some programs end every row but the header with a delimiter.
    names += [""] * (min((len(row) for row in rows[header_row:] if any(row)), default=0) - len(names))
    return header_row, names


def unnamed_column(index: int) -> ValueError:
    """The error for a column that has values and no name."""
    hint = " (if pandas saved its index there, save with index=False)" if index == 0 else ""
    return ValueError(f"column {index + 1} has an empty name: give it one{hint}")


def check_names(names: Sequence[str]) -> None:
    """Refuse empty and repeated column names."""
    if not names:
        raise ValueError("the table has no columns")
    for index, name in enumerate(names):
        if not name.strip():
            raise unnamed_column(index)
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise ValueError(f"duplicate column name {name!r}: give each of the {count} columns its own name")


def _header_index(rows: Sequence[Row]) -> int:
    """The index of the header: the first row with a cell in every column that is used, except perhaps the first.

    A row just above that one wins if it fills most columns, since it is then a header with some names left out.
    """
    width = Counter(len(row) for row in reversed(rows) if any(row)).most_common(1)[0][0]
    used = {index for row in rows if len(row) == width for index, cell in enumerate(row) if cell}
    # One row that starts with "# " may be a header, as NumPy writes it; several are comments.
    if (comments := len(list(takewhile(lambda row: row and row[0].startswith("# "), rows)))) > 1:
        rows = [[]] * comments + list(rows[comments:]) if any(map(any, rows[comments:])) else rows
    filled = [{index for index, cell in enumerate(row) if cell} for row in rows]
    spanning = (index for index, cells in enumerate(filled) if cells and cells >= used - {0})
    if (first := next(spanning, None)) is None:
        return next(index for index, cells in enumerate(filled) if cells)
    start = max((index + 1 for index in range(first) if not filled[index]), default=0)
    return next((index for index in range(start, first) if 2 * len(filled[index]) > len(used)), first)


def _is_data(row: Row) -> bool:
    """Whether a row holds dates or numbers, other than the years or the 0, 1, 2... that do name columns."""
    values = [cell for cell in row if re.fullmatch(r"-?\d+([.,]\d+)?([eE][-+]?\d+)?|\d{4}-\d\d-\d\d[ T][\d:]+", cell)]
    counting = [str(number) for number in range(len(values) + 1)]
    if values == counting[:-1] or (len(values) > 1 and values == counting[1:]):
        return False
    return not all(re.fullmatch(r"(19|20)\d\d", value) for value in values)

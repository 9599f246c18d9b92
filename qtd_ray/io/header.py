"""Finding the column names among the first rows of a text file or a sheet, below any title."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import count, pairwise, takewhile

import pyarrow as pa

from qtd_ray.io.formulas import unguard
from qtd_ray.io.parsing import MISSING
from qtd_ray.io.profile import are_values

HEAD_ROWS = 100
"""How many rows are searched for the header."""

_UNIT_MARK = r"[%°$€£²³µ^]|\w/\w|^\(.+\)$|^\[.+\]$"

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
        if _is_data(rows[header_row - 1]) and not numbers_rows(rows[header_row - 1][0], first_cells(rows[header_row:])):
            raise ValueError(
                f"row {header_row} should hold the column names but looks like data ({rows[header_row - 1][:4]}): "
                "give the row of the names with --header-row (0 if there is none), or check --delimiter"
            )
    if header_row > len(rows) or not any(rows[header_row - 1]):
        raise ValueError(f"--header-row is {header_row}, but no column names are in that row")
    names = unguard(pa.array(rows[header_row - 1], pa.string())).to_pylist()
    below = [row for row in rows[header_row:] if any(row)]
    lacking = min(map(len, below), default=0) - len(names)
    # R writes no cell above its row names. Some programs end every row but the header with a delimiter.
    if lacking == 1 and any(row[-1] for row in below) and len(set(first_cells(below))) == len(below):
        return header_row, ["", *names]
    return header_row, names + [""] * lacking


def holds_labels(row: Row, below: Sequence[Row], texts: Collection[int] = ()) -> bool:
    """Whether a row describes the columns, as names and units do: it has no value, and words above those that have.

    Args:
        texts: The columns that are known to be text, whatever they look like.

    >>> holds_labels(["", "kg"], [["Ann", "61"], ["Bob", "80"]]), holds_labels(["Jo", "tbd"], [["Ann", "61"]] * 2)
    (True, False)
    """
    cells = {index: cell for index, cell in enumerate(row) if cell.lower() not in MISSING}
    if not cells or are_values(pa.array(cells.values(), pa.string())).true_count:
        return False
    columns = {index: [each[index] for each in below if len(each) == len(row)] for index in cells}
    if any(cells[index] in column or cells[index][0] in "<>" for index, column in columns.items()):
        return False
    distinct = pa.array(set().union(*columns.values()), pa.string())
    values = set(distinct.filter(are_values(distinct)).to_pylist())
    words = [
        cells[index]
        for index, column in columns.items()
        if index not in texts
        and sum(cell in values for cell in column) > 1
        and all(cell in values or cell.lower() in MISSING for cell in column)
    ]
    # One word among other text is more likely a record's "tbd", unless it has the marks of a unit.
    alone = len(words) == len(cells) and len(row) > 1
    return alone or len(set(words)) > 1 or any(re.search(_UNIT_MARK, word) for word in words)


def is_unnamed(name: str) -> bool:
    """Whether a name is empty, or is what pandas or R calls a first column whose name was."""
    return name.strip() in ("", "Unnamed: 0", "...1")


def numbers_rows(name: str, cells: Sequence[str]) -> bool:
    """Whether a first column that starts with these cells is a saved index: unnamed, and of row numbers but not years.

    Filtering leaves gaps, shuffling leaves them distinct, and joining frames leaves them mostly rising.

    >>> numbers_rows("", ["7", "0", "3"]), numbers_rows("", ["1947", "1948"]), numbers_rows("", ["1", "1", "0"])
    (True, False, False)
    """
    if not is_unnamed(name) or not all(re.fullmatch(r"0|[1-9]\d{0,17}", cell) for cell in cells):
        return False
    numbers = [int(cell) for cell in cells]
    rising = 1 + sum(a < b for a, b in pairwise(numbers))
    years = bool(numbers) and all(1700 <= number <= 2100 for number in numbers)
    return not years and max(rising, len(set(numbers))) >= 0.8 * len(numbers)


def unique_names(names: Sequence[str]) -> tuple[list[str], list[str]]:
    """The names, with new ones for those that are empty or repeated; and a notice if there are any.

    >>> unique_names(["a", "", "a", "a_2"])[0]
    ['a', 'column_2', 'a_3', 'a_2']
    """
    taken, unique = set(names), dict[str, None]()
    for index, name in enumerate(names):
        if not name.strip() or name in unique:
            stem, first = (name, 2) if name.strip() else ("column", index + 1)
            name = next(new for number in count(first) if (new := f"{stem}_{number}") not in taken)
            taken.add(name)
        unique[name] = None
    return list(unique), renaming_notice([new for new, old in zip(unique, names, strict=True) if new != old])


def renaming_notice(new: Sequence[str]) -> list[str]:
    """What to say of the names that `unique_names` made up, if any."""
    listed = ", ".join(map(repr, new[:5])) + (f" and {len(new) - 5} more" if new[5:] else "")
    return [f"empty or repeated column names became {listed}"] if new else []


def check_names(names: Sequence[str]) -> None:
    """Refuse repeated column names, and empty ones but for the first, which a saved index has."""
    if not names:
        raise ValueError("the table has no columns")
    for index, name in enumerate(names):
        if not name.strip() and (name or index):
            raise ValueError(f"column {index + 1} has an empty name: give it one")
    name, times = Counter(names).most_common(1)[0]
    if times > 1:
        raise ValueError(f"duplicate column name {name!r}: give each of the {times} columns its own name")


def first_cells(rows: Sequence[Row]) -> list[str]:
    """The first cell of each row that is not blank."""
    return [row[0] for row in rows if any(row)]


def _header_index(rows: Sequence[Row]) -> int:
    """The index of the header: the first row with a cell in every column that is used, except perhaps the first.

    A row just above that one wins if it fills most columns, or all but those of an unnamed index, since it is then a
    header with some names left out. It is a title if the row below it has words above the numbers.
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
    partly = (
        index
        for index, cells in enumerate(filled[start:first], start)
        if 2 * len(cells) > len(used) or cells == set(range(min(cells), width))
    )
    above = next(partly, first)
    return first if above == first or holds_labels(rows[first], rows[first + 1 :]) else above


def _is_data(row: Row) -> bool:
    """Whether a row holds dates or numbers, other than the years or the 0, 1, 2... that do name columns."""
    values = [cell for cell in row if re.fullmatch(r"-?\d+([.,]\d+)?([eE][-+]?\d+)?|\d{4}-\d\d-\d\d[ T][\d:]+", cell)]
    counting = [str(number) for number in range(len(values) + 1)]
    if values == counting[:-1] or (len(values) > 1 and values == counting[1:]):
        return False
    return not all(re.fullmatch(r"(19|20)\d\d", value) for value in values)

"""What a user can settle when the reader cannot, or should not, guess."""

from __future__ import annotations

import codecs
import difflib
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

_TYPE_NAMES = {
    "text": pa.string(),
    "int": pa.int64(),
    "integer": pa.int64(),
    "float": pa.float64(),
    "date": pa.date32(),
    "time": pa.time32("s"),
    "timestamp": pa.timestamp("us"),
}


@dataclass(frozen=True)
class ReadOptions:
    """How to read a table. Whatever is None is found from the file.

    Attributes:
        delimiter: The character between the cells of a text file.
        encoding: The encoding of a text file.
        decimal: The decimal mark, "." or ",".
        date_order: "dmy" or "mdy": whether 03/04/2021 is in April or in March.
        header_row: The row that holds the column names, counted from 1; 0 if there is none.
        sheet: The name of the workbook's sheet to read, in place of the first.
        nulls: Texts that mean "no value" in every column, besides the empty cell.
        types: Types by column name, as Arrow types or as names that `arrow_type` knows.
        last_year: The latest year that two digits can stand for: with 2068, 68 is 2068 and 69 is 1969.
        drop: The columns to leave out.
        keep: If there are any, the only columns to read. They stay in the table's order.
    """

    delimiter: str | None = None
    encoding: str = "utf-8"
    decimal: str | None = None
    date_order: str | None = None
    header_row: int | None = None
    sheet: str | None = None
    nulls: Sequence[str] = ()
    types: Mapping[str, str | pa.DataType] = field(default_factory=dict)
    last_year: int | None = None
    drop: Sequence[str] = ()
    keep: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.delimiter is not None and not re.fullmatch(r'[\x01-\x7f](?<!["\r\n])', self.delimiter):
            raise ValueError(f"delimiter must be one ASCII character other than a quote, not {self.delimiter!r}")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r}")
        if self.date_order not in (None, "dmy", "mdy"):
            raise ValueError(f"date_order must be 'dmy' or 'mdy', not {self.date_order!r}")
        if self.header_row is not None and self.header_row < 0:
            raise ValueError(f"header_row counts from 1, or is 0 for no header; got {self.header_row}")
        if isinstance(self.nulls, str) or not all(isinstance(text, str) for text in self.nulls):
            raise ValueError(f"nulls must be a list of texts, not {self.nulls!r}")
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise ValueError(f"unknown encoding {self.encoding!r}: try utf-8, utf-16 or cp1252") from None
        for name in self.types.values():
            arrow_type(name)
        if self.last_year is not None and self.last_year not in range(1000, 10_000):
            raise ValueError(f"last_year must be a year of four digits, not {self.last_year!r}")
        for setting, names in ("drop", self.drop), ("keep", self.keep):
            object.__setattr__(self, setting, tuple(map(str, [names] if isinstance(names, str | int) else names)))

    def selects(self, name: str) -> bool:
        """Whether a column is to be read."""
        return name not in self.drop and (not self.keep or name in self.keep)

    def check_selection(self, names: Collection[str]) -> None:
        """Given all of a table's columns, refuse a misspelt `drop` or `keep`, and one that leaves nothing."""
        for verb, chosen in ("drop", self.drop), ("keep", self.keep):
            for name in (each for each in chosen if each not in names):
                nearest = difflib.get_close_matches(name, names, n=1, cutoff=0)[0]
                raise ValueError(f"cannot {verb} {name!r}: there is no such column; the nearest is {nearest!r}")
        if not any(map(self.selects, names)):
            raise ValueError("every column is left out: drop fewer, or keep more")


def arrow_type(name: str | pa.DataType) -> pa.DataType:
    """The Arrow type that a user's word stands for.

    >>> [str(arrow_type(name)) for name in ("text", "float32", "decimal(9,2)", "timestamp[Asia/Tokyo]")]
    ['string', 'float', 'decimal128(9, 2)', 'timestamp[us, tz=Asia/Tokyo]']
    """
    if isinstance(name, pa.DataType):
        return name
    if found := re.fullmatch(r"decimal\((\d+), ?(\d+)\)", name):
        return pa.decimal128(int(found[1]), int(found[2]))
    if found := re.fullmatch(r"timestamp\[([A-Z+-].+)\]", name):
        return pa.timestamp("us", found[1])
    try:
        return _TYPE_NAMES.get(name) or pa.type_for_alias(name)
    except ValueError:
        known = ", ".join([*_TYPE_NAMES, "bool", "decimal(9,2)", "timestamp[Europe/Paris]"])
        raise ValueError(f"unknown type {name!r}: use one of {known}, or an Arrow name such as float32") from None

"""Dates and times of day that are held as digits, such as 20210314 or "0930".

The codec reads such a column as dates, timestamps or durations since midnight, so that cells, conditions and rules
follow the calendar. It writes the digits again last of all.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from qtd_ray.codec import arrays, literals
from qtd_ray.codec.arrays import Mask, Numbers

_YEAR_FIRST = ("YYYYMMDD", "YYYYMM", "YYYYMMDDhh", "YYYYMMDDhhmm", "YYYYMMDDhhmmss", "YYMMDD")
_OTHERS = ("MMDDYYYY", "DDMMYYYY", "MMYYYY", "MMDDYY", "DDMMYY", "hhmm", "hhmmss")
FORMATS = (*_YEAR_FIRST, *_OTHERS, *(name[1:] for name in _OTHERS))
"""One that starts with a single letter, such as ``hmm``, gives text without leading zeros."""

DAY = 86_400
_CENTURY_FROM = 1950
"""The hundred years in which two digits are taken to lie."""

_RUNS = [digit * length for digit in "01789" for length in range(1, 15)]
_PLACEHOLDERS = sorted(
    {*_RUNS, *(f"-{run}" for run in _RUNS), *(f"-{digit}" for digit in "23456")}
    | {"9" * nines + end for nines in range(1, 14) for end in "78"}
    | {"9999" + "0" * zeros for zeros in range(1, 11)},
    key=lambda text: (int(text), text),
)
"""What people write for "none" or "unknown". Each is read as a day of its own, which stored models hold."""
_EARLY, _LATE = np.array(["0002-01-01", "9998-01-01"], "M8[D]").view(np.int64)
"""Where those days start: for the placeholders that are less than any date, and for the rest."""


@dataclass(frozen=True)
class DigitFormat:
    """How one column's digits are read and written.

    >>> digits = DigitFormat("MMDDYYYY", pa.string())
    >>> dates, exact = digits.read(pa.array(["03142021", "02302021", "99999999"]))
    >>> dates[0].as_py(), exact.tolist(), digits.write(dates).to_pylist()
    (datetime.date(2021, 3, 14), [True, False, True], ['03142021', '02282021', '99999999'])

    Attributes:
        name: One of `FORMATS`.
        held_as: The column's type in the table.
    """

    name: str
    held_as: pa.DataType

    def __post_init__(self) -> None:
        if self.name not in FORMATS:
            raise ValueError(f"{self.name!r} is not a format of digits")

    @staticmethod
    def accepts(dtype: pa.DataType) -> bool:
        """Whether a column of this plain type can hold digits."""
        return arrays.is_number(dtype) or arrays.is_text(dtype)

    @property
    def type(self) -> pa.DataType:
        """The type that it is read as."""
        return pa.duration("s") if "M" not in self.name else pa.timestamp("s") if "h" in self.name else pa.date32()

    @cached_property
    def widths(self) -> dict[str, int]:
        """The digits of each part, by its letter, from left to right."""
        return {letter: max(self.name.count(letter), 2) for letter in self.name}

    @property
    def width(self) -> int:
        return sum(self.widths.values())

    def parts(self, numbers: Numbers) -> dict[str, Numbers]:
        """The parts as they are written, valid or not. The leftmost takes any digits too many."""
        parts, (first, *others) = {}, self.widths
        for letter in reversed(others):
            numbers, parts[letter] = np.divmod(numbers, 10 ** self.widths[letter])
        return parts | {first: numbers}

    def seconds(self, numbers: Numbers) -> tuple[Numbers, Mask]:
        """The seconds since 1970 or since midnight, and which numbers are valid. Others get the nearest that is."""
        parts, beyond = self.parts(numbers), np.zeros_like(numbers)

        def part(letter: str, least: int, most: Any) -> Any:
            """Once one part is out of its range, the finer ones go to that end of theirs."""
            if letter not in parts:
                return least
            beyond[:] = np.where(beyond, beyond, np.sign(parts[letter] - parts[letter].clip(least, most)))
            return np.select([beyond < 0, beyond > 0], [least, most], parts[letter])

        days = np.zeros_like(numbers)
        if "M" in parts:
            short = self.widths["Y"] == 2
            year = (part("Y", 0, 99) - _CENTURY_FROM) % 100 + _CENTURY_FROM if short else part("Y", 1, 9999)
            month = ((year - 1970) * 12 + part("M", 1, 12) - 1).view("M8[M]")
            start, stop = (each.astype("M8[D]").view(np.int64) for each in (month, month + np.timedelta64(1, "M")))
            days = start + part("D", 1, stop - start) - 1
        seconds = days * DAY + part("h", 0, 23) * 3600 + part("m", 0, 59) * 60 + part("s", 0, 59)
        closing = (numbers == 24 * 10 ** (self.width - 2)) & ("M" not in parts)  # Timetables end the day at 2400.
        return np.where(closing, DAY, seconds), (beyond == 0) | closing

    def read(self, array: pa.Array) -> tuple[pa.Array, Mask]:
        """Numbers or text in `type`, and which of them `write` gives back. Text that is no number becomes null."""
        numbers, whole, known = whole_numbers(array)
        seconds, exact = self.seconds(numbers)
        if len(odd := np.flatnonzero(~exact & whole)):
            texts = pc.utf8_trim_whitespace(array.take(odd)) if arrays.is_text(array.type) else pa.array(numbers[odd])
            place = arrays.index_in(texts.cast(pa.string()), self._placeholders)
            odd, place = odd[place >= 0], place[place >= 0]
            seconds[odd], exact[odd] = self._placeholder_days[place] * DAY, True
        values = arrays.from_numbers(seconds // self._tick, self.type, None if known.all() else known)
        return values, (exact & whole) | ~arrays.present(array)

    def read_column(self, column: pa.ChunkedArray, name: str) -> tuple[pa.Array, Mask]:
        """As `read`, for a table's column of any type. One that has real dates needs no reading."""
        if self.accepts(dtype := arrays.plain_type(column.type)):
            return self.read(arrays.plain(column, name, dtype))
        return arrays.plain(column, name, self.type), np.ones(len(column), bool)

    def check(self, column: pa.ChunkedArray, name: str) -> None:
        """Refuse values that would not come back as they are."""
        for row in np.flatnonzero(~self.read_column(column, name)[1]):
            raise self._refusal(name, column[row].as_py())

    def write(self, array: pa.Array) -> pa.Array:
        """The inverse of `read`, in the plain type of `held_as`."""
        texts, dtype = self.texts(array), arrays.plain_type(self.held_as)
        return (texts.cast(pa.int64()) if pa.types.is_integer(dtype) else texts).cast(dtype, safe=False)

    def texts(self, array: pa.Array) -> pa.Array:
        """The digits of values of `type`, or of its days."""
        seconds = arrays.to_numbers(array.cast(self.type)) * self._tick
        days, time = np.divmod(seconds, DAY)
        months = days.view("M8[D]").astype("M8[M]")
        year, month = np.divmod(months.view(np.int64), 12)
        parts = {"Y": year + 1970, "M": month + 1, "D": days - months.astype("M8[D]").view(np.int64) + 1}
        parts |= {"h": time // 3600 + 24 * ((seconds == DAY) & ("M" not in self.name)), "m": time // 60 % 60}
        parts["s"], numbers = time % 60, np.zeros_like(days)
        for letter, width in self.widths.items():
            numbers = numbers * 10**width + parts[letter] % 10**width
        texts = arrays.from_numbers(numbers, pa.int64(), arrays.present(array)).cast(pa.string())
        if len(self.name) == self.width and arrays.is_text(arrays.plain_type(self.held_as)):
            texts = pc.ascii_lpad(texts, self.width, "0")
        place = self._placeholder_days.searchsorted(days).clip(max=len(self._placeholders) - 1)
        return arrays.where(self._placeholder_days[place] == days, arrays.take(self._placeholders, place), texts)

    def holds(self, array: pa.Array) -> bool:
        """Whether the digits can say all these values exactly."""
        return self.read(self.texts(array))[0].equals(array.cast(self.type))

    def literal(self, value: Any, column: str, inwards: int = 0) -> Any:
        """A value of a condition or a rule, as `literals` takes it for `type`. A date may also be written as one.

        Args:
            inwards: 1 or -1 for the lower or upper end of a range, which need not be valid: 20219999 ends a year.
        """
        text = re.sub(r"\.0*$", "", str(value).strip())
        if value is None or ("M" in self.name and re.match(r"\d{4}-\d\d-", text)):
            return value
        array, exact = self.read(pa.array([text]))
        in_order = inwards and self.name[0] in "Yh" and not array.null_count
        if not exact[0] and not in_order:
            raise self._refusal(column, value)
        outside = not exact[0] and (int(text) - int(self.texts(array)[0].as_py())) * inwards > 0
        return literals.to_json(arrays.from_numbers(arrays.to_numbers(array) + inwards * outside, self.type))[0]

    def _refusal(self, column: str, value: Any) -> ValueError:
        return ValueError(f"column {column!r} holds {self.name}, and {value!r} is not one")

    @property
    def _tick(self) -> int:
        """The seconds in a unit of `type`."""
        return DAY // arrays.ticks_per_day(self.type)

    @cached_property
    def _placeholders(self) -> pa.Array:
        return pa.array([each for each in _PLACEHOLDERS if len(each.lstrip("-")) <= self.width])

    @cached_property
    def _placeholder_days(self) -> Numbers:
        numbers = arrays.to_numbers(self._placeholders.cast(pa.int64()))
        return np.where(numbers < 10 ** (self.width - 1), _EARLY, _LATE) + np.arange(len(numbers))


@dataclass(frozen=True)
class DigitStats:
    """The format that a column was read in, and in how many rows it is not valid."""

    digits: DigitFormat
    invalid: int

    @classmethod
    def of(cls, digits: DigitFormat, exact: Mask) -> DigitStats:
        return cls(digits, int(np.count_nonzero(~exact)))

    def merge(self, other: DigitStats) -> DigitStats:
        return DigitStats(self.digits, self.invalid + other.invalid)

    def summary(self) -> DigitStats:
        return self


def are_placeholders(days: Numbers) -> Mask:
    """Which days since 1970 are those that "none" or "unknown" is read as."""
    return np.any([(days >= first) & (days < first + len(_PLACEHOLDERS)) for first in (_EARLY, _LATE)], axis=0)


def meaningful(array: pa.Array) -> Mask:
    """Which values of any column are present, and no placeholder."""
    if array.type not in (pa.date32(), pa.timestamp("s"), pa.duration("s")):
        return arrays.present(array)
    return arrays.present(array) & ~are_placeholders(arrays.to_numbers(array) // arrays.ticks_per_day(array.type))


def whole_numbers(array: pa.Array) -> tuple[Numbers, Mask, Mask]:
    """Numbers or text as int64; which of them are whole numbers; and which are numbers at all."""
    if arrays.is_text(array.type):
        array = pc.utf8_trim_whitespace(array)
        array = pc.if_else(pc.match_substring_regex(array, r"^-?[0-9]+$"), array, None)
    values = arrays.to_numbers(array := array.cast(pa.float64(), safe=False))
    numbers, known = values.clip(-1e15, 1e15).astype(np.int64), arrays.present(array)
    return numbers, known & (numbers == values), known

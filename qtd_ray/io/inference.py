"""Type inference: the type that holds every value of a column of text, or a message where the text is ambiguous."""

from __future__ import annotations

import re
from collections.abc import Iterable
from datetime import date

import numpy as np
import pyarrow as pa

from qtd_ray.io import clocks, dates
from qtd_ray.io.options import ReadOptions
from qtd_ray.io.parsing import Parser
from qtd_ray.io.profile import BOOLEANS, NUMBERS, ColumnProfile

_MARKS = {".": {"point", "grouped by commas"}, ",": {"comma", "grouped by points"}}
_ORDERS = {"dmy": {"dmy"}, "mdy": {"mdy"}}
_CODE_NAME = r"(?i)version|release|code|icd|section"


class TypeInference:
    """Gives each column its parser. A column whose decimal mark or date order is ambiguous follows the others."""

    def __init__(self, profiles: Iterable[ColumnProfile], options: ReadOptions, semicolons: bool) -> None:
        self._options = options
        self._semicolons = semicolons
        self._forms = {
            form
            for profile in profiles
            if profile.forms <= NUMBERS or profile.forms <= dates.FORMS.keys()
            for form in profile.forms
        }
        self._notices: dict[str, list[str]] = {}

    @property
    def notices(self) -> list[str]:
        """What the user should know about the choices so far, one line for all columns that it concerns."""
        return [
            f"{', '.join(map(repr, names[:5]))}{f' and {len(names) - 5} more' if names[5:] else ''}: {notice}"
            for notice, names in self._notices.items()
        ]

    def parser(self, profile: ColumnProfile, wanted: pa.DataType | None) -> Parser:
        """The parser of a column: to the wanted type, or else to the type that all its values fit."""
        kind = wanted or self._type(profile)
        if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
            return Parser(kind, decimal=self._decimal(profile))
        if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
            return Parser(kind, date_order=self._date_order(profile), last_year=self._last_year(profile))
        return Parser(kind)

    def _type(self, profile: ColumnProfile) -> pa.DataType:
        forms = profile.forms
        if forms and forms <= dates.FORMS.keys():
            kind = self._temporal_type(profile)
        elif forms and forms <= clocks.FORMS.keys():
            kind = self._clock_type(profile)
        elif (profile.quoted and not any(profile.units)) or not forms:
            if "point" in forms and forms <= NUMBERS:
                self._note(profile, "numbers in quotes are read as text; --type NAME=float reads the numbers")
            return pa.string()
        elif forms <= NUMBERS:
            kind = self._numeric_type(profile)
        elif forms <= BOOLEANS.keys() or forms in ({"t", "f"}, {"y", "n"}):
            kind = pa.bool_()
            if forms != {"true or false"}:
                self._note(profile, "read as booleans, and written as true and false; --type NAME=text keeps the words")
        elif forms == {"vector"}:
            kind = pa.list_(pa.float64(), min(profile.lengths) if len(profile.lengths) == 1 else -1)
        else:
            self._check_text(profile)
            return pa.string()
        if "missing" in profile.counts and kind != pa.string():
            self._note(profile, f"{profile.examples['missing'][0]!r} is read as a missing value")
        return kind

    def _numeric_type(self, profile: ColumnProfile) -> pa.DataType:
        if len(profile.units - {""}) > 1:
            self._note(profile, "amounts in several units are read as text; --type NAME=float reads the numbers")
            return pa.string()
        if profile.units:
            self._note(
                profile, "amounts like $5, 5% or (5) are read as 5, 5 and -5; --type NAME=text keeps them as text"
            )
        elif self._holds_codes(profile):
            return pa.string()
        whole = {"integer", "long", "grouped by commas", "grouped by points", "grouped by gaps"}
        if self._decimal(profile) == ".":
            whole.add("comma or thousands")
        else:
            whole.add("point or thousands")
            self._note(profile, "read with a decimal comma")
        # R and spreadsheets write round integers as 2e+05.
        if profile.forms & whole and not profile.fractional:
            whole.add("exponent")
        if not profile.forms <= whole:
            return pa.float64()
        low, high = profile.extremes
        if low >= -(2**63) and high < 2**63:
            return pa.int64()
        return pa.uint64() if low >= 0 and high < 2**64 else pa.decimal128(38, 0)

    def _holds_codes(self, profile: ColumnProfile) -> bool:
        """Whether 3.1 and 3.10 differ. No program writes one quantity both ways, but people do."""
        ones = {ending[-2:] for ending in profile.endings if re.fullmatch(r".?\.[1-9]", ending)}
        tens = {ending[:2] for ending in profile.endings if re.fullmatch(r"\.[1-9]0", ending)}
        if not (ones and tens and profile.forms <= {"point", "integer"}):
            return False
        # What follows a version's point counts up from 0. A quantity's digits spread from .00 to .99.
        counted = all(re.fullmatch(r"\d\.\d|\.[1-4]\d", ending) for ending in profile.endings)
        if codes := counted or bool(re.search(_CODE_NAME, profile.name)):
            self._note(profile, "read as text, since 3.1 and 3.10 seem to differ; --type NAME=float reads the numbers")
        elif ones & tens:
            self._note(profile, "numbers like 3.1 and 3.10 are read as one; --type NAME=text keeps them apart")
        return codes

    def _clock_type(self, profile: ColumnProfile) -> pa.DataType:
        unit = clocks.UNITS[profile.digits // 3]
        if profile.forms == {"time"}:
            return _time_type(unit)
        if profile.forms != {"duration"}:
            self._note(profile, "read as durations, in which 12:30 is 12 minutes and 12:30:00 is 12 hours")
        return pa.duration(unit)

    def _temporal_type(self, profile: ColumnProfile) -> pa.DataType:
        if profile.forms & {"period", "week"}:
            self._note(profile, "a month, quarter or week is read as its first day; --type NAME=text keeps the text")
        if profile.digits < 0:
            return pa.date32()
        if "" in profile.zones and len(profile.zones) > 1:
            raise ValueError(
                f"column {profile.name!r} has times with and without a UTC offset: "
                f"name the zone of the latter, as in --type '{profile.name}=timestamp[Europe/Paris]'"
            )
        if len(profile.zones) > 1:
            self._note(profile, "mixed UTC offsets became UTC; --type 'NAME=timestamp[Europe/Paris]' names a zone")
        zone = "UTC" if len(profile.zones) > 1 else min(profile.zones)
        return pa.timestamp(clocks.UNITS[profile.digits // 3], zone or None)

    def _check_text(self, profile: ColumnProfile) -> None:
        """Refuse or note a column that is text only because of a few cells, or of how its numbers are written."""
        if "code" in profile.forms:
            return
        rows = sum(profile.counts[form] for form in profile.forms)
        for what, forms in (("numbers", NUMBERS), ("dates", dates.FORMS.keys()), ("times", clocks.FORMS.keys())):
            others = profile.forms - forms
            strays = sum(profile.counts[form] for form in others)
            if strays < 5 and rows > 10 * strays:
                raise ValueError(
                    f"column {profile.name!r} holds {what}, except for {profile.example(others)}: mend that cell, "
                    f"declare it missing with --null, or read the column with --type '{profile.name}=text'"
                )
            if 2 * strays < rows:
                self._note(profile, f"mostly {what}, but read as text; --null declares the other cells missing")
        if profile.forms == {"dated"}:
            self._note(profile, "times with a zone's name are read as text; write its offset, such as -05:00")
        elif profile.forms == {"quantity"}:
            self._note(profile, "numbers with a unit are read as text; remove the unit to model them as numbers")

    def _decimal(self, profile: ColumnProfile) -> str:
        if mark := self._options.decimal or self._proven(profile, _MARKS, "decimal mark"):
            return mark
        # Only where semicolons hint at a European spreadsheet is 1.234 in doubt.
        open_forms = profile.forms & {"comma or thousands", "point or thousands"}
        if not open_forms:
            return "."
        if len(marks := [mark for mark, forms in _MARKS.items() if forms & self._forms]) == 1:
            return marks[0]
        # Money seldom has three decimals, so $1,234 and 1.234 € are thousands.
        currencies = profile.units - {"", "%", "‰"}
        if open_forms == {"point or thousands"} and currencies - {"$", "US$", "£"}:
            return ","
        if not self._semicolons and (open_forms == {"point or thousands"} or (currencies and len(open_forms) == 1)):
            return "."
        raise ValueError(
            f"column {profile.name!r}: {profile.example(open_forms)} may have a decimal mark or a thousands separator: "
            "say which mark is decimal with --decimal . or --decimal ,"
        )

    def _date_order(self, profile: ColumnProfile) -> str | None:
        order = self._options.date_order or self._proven(profile, _ORDERS, "order of day and month")
        if order or "day or month first" not in profile.forms:
            return order
        if len(orders := _ORDERS.keys() & self._forms) == 1:
            return orders.pop()
        raise ValueError(
            f"column {profile.name!r}: {profile.example({'day or month first'})} may have the day or the month first: "
            "say which with --date-order dmy or --date-order mdy"
        )

    def _last_year(self, profile: ColumnProfile) -> int | None:
        if self._options.last_year or not profile.short_years:
            return self._options.last_year
        last = dates.latest_year(profile.name, profile.short_years, date.today().year)
        self._note(profile, f"two-digit years are read as {last - 99} to {last}; --last-year moves that century")
        return last

    @staticmethod
    def _proven(profile: ColumnProfile, conventions: dict[str, set[str]], what: str) -> str | None:
        """The convention that the column's own values prove, if any."""
        proven = [name for name, forms in conventions.items() if forms & profile.forms]
        if len(proven) > 1:
            first, second = (profile.example(conventions[name]) for name in proven)
            raise ValueError(
                f"column {profile.name!r} has no single {what} ({first}, {second}): "
                f"mend it, or read it with --type '{profile.name}=text'"
            )
        return proven[0] if proven else None

    def _note(self, profile: ColumnProfile, notice: str) -> None:
        self._notices.setdefault(notice, []).append(profile.name)


def widened(kind: pa.DataType, profile: ColumnProfile) -> pa.DataType:
    """A model's type for a column, or a wider one if some value is too fine or too great. The model judges those."""
    if pa.types.is_integer(kind):
        limits = np.iinfo(str(kind))
        if profile.fractional or not limits.min <= profile.extremes[0] <= profile.extremes[1] <= limits.max:
            return pa.float64()
    if profile.digits > 3 * clocks.UNITS.index(getattr(kind, "unit", "ns")):
        unit = clocks.UNITS[profile.digits // 3]
        if pa.types.is_timestamp(kind):
            return pa.timestamp(unit, kind.tz)
        return _time_type(unit) if pa.types.is_time(kind) else pa.duration(unit)
    return kind


def _time_type(unit: str) -> pa.DataType:
    return pa.time32(unit) if unit in ("s", "ms") else pa.time64(unit)

"""From the survey of a column of text to its type, or to a message where the text could be read in two ways."""

from __future__ import annotations

from collections.abc import Iterable

import pyarrow as pa

from qtd_ray.io import dates
from qtd_ray.io.options import ReadOptions
from qtd_ray.io.parsing import Reading
from qtd_ray.io.survey import BOOLEANS, NUMBERS, Survey

_MARKS = {".": {"point", "grouped by commas"}, ",": {"comma", "grouped by points"}}
_ORDERS = {"dmy": {"dmy"}, "mdy": {"mdy"}}


class Chooser:
    """Chooses each column's reading. A column that leaves a convention open follows the other columns."""

    def __init__(self, surveys: Iterable[Survey], options: ReadOptions, semicolons: bool) -> None:
        self._options = options
        self._semicolons = semicolons
        self._forms = {
            form
            for survey in surveys
            if survey.forms <= NUMBERS or survey.forms <= dates.FORMS.keys()
            for form in survey.forms
        }
        self._notices: dict[str, list[str]] = {}

    @property
    def notices(self) -> list[str]:
        """What the user should know about the choices so far, one line for all columns that it concerns."""
        return [
            f"{', '.join(map(repr, names[:5]))}{f' and {len(names) - 5} more' if names[5:] else ''}: {notice}"
            for notice, names in self._notices.items()
        ]

    def choose(self, survey: Survey, wanted: pa.DataType | None) -> Reading:
        """The reading of a column: of the wanted type, or of the type that all its values fit."""
        kind = wanted or self._type(survey)
        if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
            return Reading(kind, decimal=self._decimal(survey))
        if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
            return Reading(kind, date_order=self._date_order(survey))
        return Reading(kind)

    def _type(self, survey: Survey) -> pa.DataType:
        forms = survey.forms
        if forms and forms <= dates.FORMS.keys():
            kind = self._temporal_type(survey)
        elif survey.quoted or not forms:
            if "point" in forms and forms <= NUMBERS:
                self._note(survey, "numbers in quotes are read as text; --type NAME=float reads the numbers")
            return pa.string()
        elif forms <= NUMBERS:
            kind = self._numeric_type(survey)
        elif forms <= BOOLEANS.keys() or forms in ({"t", "f"}, {"y", "n"}):
            kind = pa.bool_()
            if forms != {"true or false"}:
                self._note(survey, "read as booleans, and written as true and false; --type NAME=text keeps the words")
        elif forms == {"time"}:
            kind = pa.time32("s")
        elif forms == {"vector"}:
            kind = pa.list_(pa.float64(), min(survey.lengths) if len(survey.lengths) == 1 else -1)
        else:
            self._check_text(survey)
            return pa.string()
        if "missing" in survey.counts:
            self._note(survey, f"{survey.examples['missing'][0]!r} is read as a missing value")
        return kind

    def _numeric_type(self, survey: Survey) -> pa.DataType:
        whole = {"integer", "long", "grouped by commas", "grouped by points", "grouped by gaps"}
        if self._decimal(survey) == ".":
            whole.add("comma or thousands")
        else:
            whole.add("point or thousands")
            self._note(survey, "read with a decimal comma")
        # R and spreadsheets write round integers as 2e+05.
        if survey.forms & whole and not survey.fractional:
            whole.add("exponent")
        if not survey.forms <= whole:
            return pa.float64()
        low, high = survey.extremes
        if low >= -(2**63) and high < 2**63:
            return pa.int64()
        return pa.uint64() if low >= 0 and high < 2**64 else pa.decimal128(38, 0)

    def _temporal_type(self, survey: Survey) -> pa.DataType:
        if survey.digits < 0:
            return pa.date32()
        if "" in survey.zones and len(survey.zones) > 1:
            raise ValueError(
                f"column {survey.name!r} has times with and without a UTC offset: "
                f"name the zone of the latter, as in --type '{survey.name}=timestamp[Europe/Paris]'"
            )
        if len(survey.zones) > 1:
            self._note(survey, "mixed UTC offsets became UTC; --type 'NAME=timestamp[Europe/Paris]' names a zone")
        zone = "UTC" if len(survey.zones) > 1 else min(survey.zones)
        return pa.timestamp(dates.UNITS[survey.digits // 3], zone or None)

    def _check_text(self, survey: Survey) -> None:
        """A column that is text only because of a few of its cells would be modelled wrongly, so say so."""
        if "code" in survey.forms:
            return
        rows = sum(survey.counts[form] for form in survey.forms)
        for what, forms in (("numbers", NUMBERS), ("dates", dates.FORMS.keys())):
            others = survey.forms - forms
            strays = sum(survey.counts[form] for form in others)
            if strays < 5 and rows > 10 * strays:
                raise ValueError(
                    f"column {survey.name!r} holds {what}, except for {survey.show(others)}: mend that cell, "
                    f"declare it missing with --null, or read the column with --type '{survey.name}=text'"
                )
            if 2 * strays < rows and "amount" not in others:
                self._note(survey, f"mostly {what}, but read as text; --null declares the other cells missing")
        if "amount" in survey.forms and survey.forms <= NUMBERS | {"amount"}:
            self._note(survey, "amounts like $5, 5% or (5) are read as text; --type NAME=float reads the numbers")
        elif survey.forms == {"dated"}:
            self._note(survey, "times with a zone's name are read as text; write its offset, such as -05:00")
        elif survey.forms == {"quantity"}:
            self._note(survey, "numbers with a unit are read as text; remove the unit to model them as numbers")

    def _decimal(self, survey: Survey) -> str:
        if mark := self._options.decimal or self._settle(survey, _MARKS, "decimal mark"):
            return mark
        # Only where semicolons hint at a European spreadsheet is 1.234 in doubt.
        open_forms = survey.forms & {"comma or thousands", "point or thousands"}
        if not open_forms:
            return "."
        if len(marks := [mark for mark, forms in _MARKS.items() if forms & self._forms]) == 1:
            return marks[0]
        if open_forms == {"point or thousands"} and not self._semicolons:
            return "."
        raise ValueError(
            f"column {survey.name!r}: {survey.show(open_forms)} may have a decimal mark or a thousands separator: "
            "say which mark is decimal with --decimal . or --decimal ,"
        )

    def _date_order(self, survey: Survey) -> str | None:
        order = self._options.date_order or self._settle(survey, _ORDERS, "order of day and month")
        if order or "day or month first" not in survey.forms:
            return order
        if len(orders := _ORDERS.keys() & self._forms) == 1:
            return orders.pop()
        raise ValueError(
            f"column {survey.name!r}: {survey.show({'day or month first'})} may have the day or the month first: "
            "say which with --date-order dmy or --date-order mdy"
        )

    @staticmethod
    def _settle(survey: Survey, conventions: dict[str, set[str]], what: str) -> str | None:
        """The convention that the column's own values prove, if any."""
        proven = [name for name, forms in conventions.items() if forms & survey.forms]
        if len(proven) > 1:
            first, second = (survey.show(conventions[name]) for name in proven)
            raise ValueError(
                f"column {survey.name!r} has no single {what} ({first}, {second}): "
                f"mend it, or read it with --type '{survey.name}=text'"
            )
        return proven[0] if proven else None

    def _note(self, survey: Survey, notice: str) -> None:
        self._notices.setdefault(notice, []).append(survey.name)

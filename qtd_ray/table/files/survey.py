"""Choosing the type of a column of text from all of its rows, in memory that does not grow with them.

Every value has one *form*, such as "integer" or "dmy". A column's survey counts its forms and keeps an example of
each. The type follows from those counts, so it does not depend on how the rows were split into files or batches.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from qtd_ray.table.files import dates, numbers
from qtd_ray.table.files.options import ReadOptions
from qtd_ray.table.files.parsing import MISSING, Reading

_BOOLEANS = {"true or false": "(?i:true|false)", "yes or no": "(?i:yes|no)"}
_LETTERS = {"t": "[Tt]", "f": "[Ff]", "y": "[Yy]", "n": "[Nn]"}
_ITEM = r" *(?:-?\d+\.?\d*(?:[eE][-+]?\d+)?|null|NaN|-?Infinity) *"
_FORMS = {
    **numbers.FORMS,
    **dates.FORMS,
    **_BOOLEANS,
    **_LETTERS,
    "vector": rf"\[{_ITEM}(?:,{_ITEM})*\]",
    "amount": numbers.ADORNED,
    "quantity": r"-?\d[\d.,]* [\pL°][\pL/²³]{0,3}",
    "missing": "(?i:" + "|".join(rf"\Q{word}\E" for word in MISSING) + ")",
}
_NUMBERS = numbers.FORMS.keys() - {"code"}
_ANY_FORM = "^(?:" + "|".join(_FORMS.values()) + ")$"
_MARKS = {".": {"point", "grouped by commas"}, ",": {"comma", "grouped by points"}}
_ORDERS = {"dmy": {"dmy"}, "mdy": {"mdy"}}


@dataclass
class Survey:
    """What has been seen of one column.

    Attributes:
        name: The column's name.
        quoted: Whether the format marks these values as strings, as JSON does. Then only dates are looked for.
        counts: Rows by form.
        examples: For each form, a value and the file that it is in.
        extremes: The least and the greatest of the integers that are too long to be sure of.
        fractional: Whether some number is not whole, or too great to tell.
        digits: See `dates.clock_of`.
        zones: See `dates.clock_of`.
        lengths: The least and the greatest length of the vectors.
    """

    name: str
    quoted: bool = False
    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, tuple[str, str]] = field(default_factory=dict)
    extremes: tuple[int, int] = (0, 0)
    fractional: bool = False
    digits: int = -1
    zones: set[str] = field(default_factory=set)
    lengths: set[int] = field(default_factory=set)

    def add(self, values: pa.Array, counts: pa.Array, file: str) -> None:
        """Take in a batch, as its distinct values and how many rows hold each."""
        rest = pa.record_batch({"value": values, "count": counts}).drop_null()
        for form, pattern in _FORMS.items():
            if not len(rest):
                return
            found = pc.match_substring_regex(rest["value"], f"^(?:{pattern})$")
            if found.true_count:
                self._count(form, rest.filter(found), file)
                rest = rest.filter(pc.invert(found))
            if form == "integer" and len(rest) and pc.any(pc.match_substring_regex(rest["value"], r"^\pL")).as_py():
                # One pass sets plain text aside, which would otherwise be tried against every form.
                known = pc.match_substring_regex(rest["value"], _ANY_FORM)
                self._count("text", rest.filter(pc.invert(known)), file)
                rest = rest.filter(known)
        self._count("text", rest, file)

    def _count(self, form: str, found: pa.RecordBatch, file: str) -> None:
        if not len(found):
            return
        values = found["value"]
        self.counts[form] += pc.sum(found["count"]).as_py()
        self.examples.setdefault(form, (values[0].as_py()[:60], file))
        if form == "integer" and self.extremes[0] == 0 and pc.any(pc.starts_with(values, "-")).as_py():
            self.extremes = (-1, self.extremes[1])
        elif form == "long":
            low, high = pc.min_max(numbers.parse_numbers(values, pa.decimal128(38, 0), ".")).as_py().values()
            self.extremes = (min(self.extremes[0], int(low)), max(self.extremes[1], int(high)))
        elif form in ("exponent", "point", "point or thousands") and not self.fractional:
            parsed = numbers.parse_numbers(values, pa.float64(), ".")
            self.fractional = pc.any(pc.not_equal(parsed, pc.floor(parsed))).as_py()
            self.fractional |= pc.max(pc.abs(parsed)).as_py() > 2**53
        elif form in dates.FORMS:
            digits, zones = dates.clock_of(values)
            self.digits, self.zones = max(self.digits, digits), self.zones | zones
        elif form == "vector":
            self.lengths.update(count + 1 for count in pc.min_max(pc.count_substring(values, ",")).as_py().values())
            self.lengths = {min(self.lengths), max(self.lengths)}

    @property
    def forms(self) -> set[str]:
        """The forms seen, leaving out the words for a missing value."""
        return self.counts.keys() - {"missing"}

    def show(self, forms: Collection[str]) -> str:
        """An example of one of these forms, and where it is."""
        value, file = next(example for form, example in self.examples.items() if form in forms)
        return f"{value!r} in {file}" if file else repr(value)


class Chooser:
    """Chooses each column's reading. A column that leaves a convention open follows the other columns."""

    def __init__(self, surveys: Iterable[Survey], options: ReadOptions, semicolons: bool) -> None:
        self._options = options
        self._semicolons = semicolons
        self._forms = {
            form
            for survey in surveys
            if survey.forms <= _NUMBERS or survey.forms <= dates.FORMS.keys()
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
            return pa.string()
        elif forms <= _NUMBERS:
            kind = self._numeric_type(survey)
        elif forms <= _BOOLEANS.keys() or forms in ({"t", "f"}, {"y", "n"}):
            kind = pa.bool_()
            if forms != {"true or false"}:
                self._note(survey, "read as booleans, and written as true and false; --type NAME=text keeps the words")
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
        return pa.timestamp(("s", "ms", "us", "ns")[survey.digits // 3], zone or None)

    def _check_text(self, survey: Survey) -> None:
        """A column that is text only because of a few of its cells would be modelled wrongly, so say so."""
        if "code" in survey.forms:
            return
        rows = sum(survey.counts[form] for form in survey.forms)
        for what, forms in (("numbers", _NUMBERS), ("dates", dates.FORMS.keys())):
            others = survey.forms - forms
            strays = sum(survey.counts[form] for form in others)
            if strays < 5 and rows > 10 * strays:
                raise ValueError(
                    f"column {survey.name!r} holds {what}, except for {survey.show(others)}: mend that cell, "
                    f"declare it missing with --null, or read the column with --type '{survey.name}=text'"
                )
            if 2 * strays < rows and "amount" not in others:
                self._note(survey, f"mostly {what}, but read as text; --null declares the other cells missing")
        if "amount" in survey.forms and survey.forms <= _NUMBERS | {"amount"}:
            self._note(survey, "amounts like $5, 5% or (5) are read as text; --type NAME=float reads the numbers")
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

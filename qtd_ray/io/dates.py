"""Dates and timestamps as people write them, respelled as ISO 8601 for Arrow to read.

A *layout* is a regular expression that names the parts of a date. A month, quarter or week stands for its first day.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from qtd_ray.io import clocks

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH_NUMBERS = {name: str(index + 1) for index, name in enumerate(_MONTHS)}
_MONTH_NUMBERS |= {"q1": "1", "q2": "4", "q3": "7", "q4": "10"}
_NAME = (
    "(?P<month>(?i:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?))\.?"
)
_DAY, _DD = r"(?P<day>0?[1-9]|[12]\d|3[01])", r"(?P<day>0[1-9]|[12]\d|3[01])"
_MONTH, _MM = r"(?P<month>0?[1-9]|1[0-2])", r"(?P<month>0[1-9]|1[0-2])"
_YEAR, _YYYY, _YY = r"(?P<year>\d{4}|\d\d)", r"(?P<year>\d{4})", r"(?P<year>\d\d)"
_LIKELY_YEAR = r"(?P<year>(?:1[6-9]|2[01])\d\d)"
_QUARTER = "(?P<month>[Qq][1-4])"
_WEEKDAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? )?"
_ORDINAL = r"(?:\.|st|nd|rd|th)?"
_ZONE = r"Z|UTC|GMT|[-+]\d\d(?::?\d\d)?"
_TIME = rf"(?:(?:T|:|,? +(?:at )?)(?P<clock>{clocks.CLOCK})(?: ?(?P<zone>{_ZONE}))?)?"


def _year_last(first: tuple[str, str], second: tuple[str, str]) -> list[str]:
    """From the patterns of two numbers, each without and with a leading zero."""
    (a, aa), (b, bb) = first, second
    # With a short year, 1.2.10 is a version: only 01.02.10 is a date.
    dates = f"{a}/{b}/{_YEAR}", rf"{a}\.{b}\.{_YYYY}", f"{a}-{b}-{_YYYY}", rf"{aa}\.{bb}\.{_YY}", f"{aa}-{bb}-{_YY}"
    return [each + _TIME for each in dates]


_LAYOUTS = {
    # A value takes the first form that it matches.
    "year first": [
        *(f"{_YYYY}{mark}{_MONTH}{mark}{_DAY}{_TIME}" for mark in ("-", "/", r"\.")),
        f"{_YYYY}[-/ ]{_NAME}[-/ ]{_DAY}{_TIME}",
        f"{_LIKELY_YEAR}{_MM}{_DD}{_TIME}",
        rf"{_LIKELY_YEAR}{_MM}{_DD}T(?P<clock>\d{{6}})(?P<zone>{_ZONE})?",
    ],
    "month by name": [
        f"{_WEEKDAY}{_DAY}{_ORDINAL}[-/ ]{_NAME},?[-/ ]{_YEAR}{_TIME}",
        f"{_WEEKDAY}{_NAME}[-/ ]{_DAY}{_ORDINAL},?[-/ ]{_YEAR}{_TIME}",
        f"{_DAY}{_NAME}{_YEAR}{_TIME}",
    ],
    "day or month first": _year_last((_MONTH, _MM), (_MONTH, _MM)),
    "dmy": _year_last((_DAY, _DD), (_MONTH, _MM)),
    "mdy": _year_last((_MONTH, _MM), (_DAY, _DD)),
    "period": [
        f"{_LIKELY_YEAR}[-/]{_MM}",
        f"{_LIKELY_YEAR} ?[Mm]{_MONTH}",
        f"{_MONTH}[-/]{_LIKELY_YEAR}",
        *(f"{_LIKELY_YEAR}[-/ ]?{part}" for part in (_NAME, _QUARTER)),
        *(f"{part},?[-/ ]?{_LIKELY_YEAR}" for part in (_NAME, _QUARTER)),
        f"{_NAME}(?:-| ?'){_YY}",
    ],
    "week": [rf"{_LIKELY_YEAR}-?W(?P<week>0[1-9]|[1-4]\d|5[0-3])"],
}
FORMS = {form: re.sub(r"\?P<\w+>", "?:", "|".join(layouts)) for form, layouts in _LAYOUTS.items()}
SEASON = "(?:19|20)(?:" + "|".join(f"{year:02}[-/]{year + 1:02}" for year in range(12)) + ")"
"""2010-11 is a month only beside others, such as 2010-12."""


def precision_and_offsets(text: pa.Array) -> tuple[int, set[str]]:
    """The digits after the seconds that dates need (0, 3, 6 or 9; -1 if none has a time), and their UTC offsets.

    A time with no offset gives the offset "".
    """
    timed = text.filter(pc.match_substring_regex(text, r":|\dT|(?i:[ap]\.?m)"))
    if not len(timed):
        return -1, set()
    # The last characters hold the offset, and a million timestamps have few different ones.
    tails = pc.unique(pc.utf8_slice_codeunits(timed, -6))
    zones = pc.extract_regex(tails, rf"(?P<zone>{_ZONE}|)$").field("zone")
    return clocks.precision(timed), {_zone_name(zone) for zone in pc.unique(zones).to_pylist()}


def _zone_name(zone: str) -> str:
    if not zone:
        return ""
    digits = zone[1:].replace(":", "").ljust(4, "0")
    return "UTC" if zone.isalpha() or digits == "0000" else f"{zone[0]}{digits[:2]}:{digits[2:]}"


def short_years(text: pa.Array) -> set[int]:
    """The years that these dates give with two digits."""
    short = text.filter(pc.invert(pc.match_substring_regex(text, r"^[^:]*\d{4}")))
    years = pc.extract_regex(short, rf"(?P<yy>\d\d){_TIME}$").field("yy")
    return set(map(int, pc.unique(years).to_pylist()))


def latest_year(name: str, years: Collection[int], now: int) -> int:
    """The latest year that two digits stand for in a column with these ``years``. As a rule, it is ``now``.

    Dates that run on without a break stay in one century, and the name tells of births and of dates to come.

    >>> [latest_year("day", years, 2025) for years in (range(40, 100), range(22, 29), range(20, 100))]
    [2025, 2035, 2015]
    """

    def unused(after: int, count: int) -> bool:
        return not any((after + 1 + step) % 100 in years for step in range(count))

    if re.search("(?i)expir|matur|(?<![a-z])due", name) and unused(now + 40, 10):
        return now + 40
    if not re.search("(?i)birth|born|dob", name) and unused(now + 10, 60):
        return now + 10
    return next((year for year in range(now, now - 30, -5) if unused(year, 3)), now)


def parse_dates(text: pa.Array, target: pa.DataType, order: str | None, last_year: int | None = None) -> pa.Array:
    """Texts as dates or timestamps. A time with no offset is taken as local to the target's zone.

    A year of two digits is in the century that ends with ``last_year``, by default this one.
    """
    try:
        return text.cast(target)
    except pa.ArrowInvalid:
        iso = _iso(_parts(text, order), last_year or date.today().year)
    if pa.types.is_date(target):
        return pc.replace_substring_regex(iso, "T00:00:00$", "").cast(target)
    if not target.tz:
        return iso.cast(target)
    zoned = pc.match_substring_regex(iso, rf":\d\d(\.\d+)?({_ZONE})$")
    local = pc.if_else(zoned, None, iso).cast(pa.timestamp(target.unit))
    return pc.coalesce(
        pc.if_else(zoned, iso, None).cast(target), pc.assume_timezone(local, target.tz, ambiguous="earliest")
    )


def _parts(text: pa.Array, order: str | None) -> dict[str, pa.Array]:
    """The parts of each date by name. Those that it lacks are empty."""
    if not order and pc.match_substring_regex(text, f"^(?:{FORMS['day or month first']})$").true_count:
        raise ValueError("the day or the month may come first")
    blank = pc.utf8_slice_codeunits(text, 0, 0)
    parts = dict.fromkeys(("year", "month", "day", "week", "clock", "zone"), blank)
    for form in "year first", "month by name", *([order] if order else ["dmy", "mdy"]), "period", "week":
        for layout in _LAYOUTS[form]:
            if (found := pc.extract_regex(text, f"^{layout}$")).null_count < len(found):
                parts |= {
                    name: pc.coalesce(part, parts[name])
                    for name, part in zip(found.type.names, found.flatten(), strict=True)
                }
                text = pc.if_else(found.is_valid(), None, text)
            if text.null_count == len(text):
                return parts
    raise ValueError("not a date")


def _iso(parts: dict[str, pa.Array], last_year: int) -> pa.Array:
    century = pa.array([str(year) for year in range(last_year - 99, last_year + 1)])
    year = _translated(parts["year"], pc.utf8_slice_codeunits(century, -2), century)
    month = pc.ascii_lower(pc.utf8_slice_codeunits(parts["month"], 0, 3))
    month = _translated(month, pa.array(_MONTH_NUMBERS.keys()), pa.array(_MONTH_NUMBERS.values()))
    day = pc.ascii_lpad(parts["day"], 1, "1")
    days = pc.binary_join_element_wise(year, pc.ascii_lpad(month, 2, "0"), pc.ascii_lpad(day, 2, "0"), "-")
    if pc.not_equal(parts["week"], "").true_count:
        import polars as pl

        mondays = pl.Series(pc.binary_join_element_wise(year, parts["week"], "1", "-")).str.to_date(
            "%G-%V-%u", strict=False
        )
        days = pc.coalesce(mondays.to_arrow().cast(pa.string()), days)
    zone = pc.replace_substring_regex(parts["zone"], "UTC|GMT", "Z")
    return pc.binary_join_element_wise(days, "T", clocks.iso_times(parts["clock"]), zone, "")


def _translated(text: pa.Array, words: pa.Array, meanings: pa.Array) -> pa.Array:
    return pc.coalesce(meanings.take(pc.index_in(text, words)), text)

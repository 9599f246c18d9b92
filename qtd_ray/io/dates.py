"""Dates and timestamps as people write them, respelled as ISO 8601 for Arrow to read."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

UNITS = ("s", "ms", "us", "ns")
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_NAME = (
    "(?i:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    "|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_DAY = r"(?:0?[1-9]|[12]\d|3[01])"
_MONTH = r"(?:0?[1-9]|1[0-2])"
_WEEKDAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? )?"
_YEAR = r"(?:\d{4}|\d\d)"
_ZONE = r"Z|UTC|GMT|[-+]\d\d(?::?\d\d)?"
_TIME = rf"(?:(?:T|,? +)\d\d?:\d\d(?::\d\d(?:[.,]\d{{1,9}})?)?(?: ?[AaPp][Mm])?(?: ?(?:{_ZONE}))?)?"
_PARTS = (
    rf"^{_WEEKDAY}(?P<a>\w+)\W+(?P<b>\w+)\W+(?P<c>\d+)"
    r"(?:(?:T|,? +)(?P<hour>\d+):(?P<minute>\d\d)(?::(?P<second>\d\d)"
    rf"(?:[.,](?P<fraction>\d+))?)?(?: ?(?P<half>[AaPp])[Mm])?(?: ?(?P<zone>{_ZONE}))?)?$"
)


def _year_last(first: str, second: str) -> str:
    # With a short year, 1.2.10 is a version: only 01.02.10 is a date.
    short = "|".join(rf"{_padded(first)}{mark}{_padded(second)}{mark}\d\d" for mark in (r"\.", "-"))
    return rf"(?:{first}/{second}/{_YEAR}|{first}\.{second}\.\d{{4}}|{first}-{second}-\d{{4}}|{short}){_TIME}"


def _padded(number: str) -> str:
    return number.replace("0?", "0")


FORMS = {
    # A value takes the first form that it matches.
    "year first": rf"\d{{4}}(?:-{_MONTH}-|/{_MONTH}/|\.{_MONTH}\.){_DAY}{_TIME}",
    "month by name": rf"{_WEEKDAY}(?:{_DAY}\.?[-/ ]{_NAME}[.,]?[-/ ]|{_NAME}\.?[-/ ]{_DAY},?[-/ ]){_YEAR}{_TIME}",
    "day or month first": _year_last(_MONTH, _MONTH),
    "dmy": _year_last(_DAY, _MONTH),
    "mdy": _year_last(_MONTH, _DAY),
}


def precision_and_offsets(text: pa.Array) -> tuple[int, set[str]]:
    """The digits after the seconds that dates need (0, 3, 6 or 9; -1 if none has a time), and their UTC offsets.

    A time with no offset gives the offset "".
    """
    timed = text.filter(pc.match_substring(text, ":"))
    if not len(timed):
        return -1, set()
    # The last characters hold the offset, and a million timestamps have few different ones.
    tails = pc.unique(pc.utf8_slice_codeunits(timed, -6))
    zones = pc.extract_regex(tails, rf"(?P<zone>{_ZONE}|)$").field("zone")
    finer = (count for count in (3, 6, 9) if pc.match_substring_regex(timed, rf":\d\d[.,]\d{{{count - 2}}}").true_count)
    digits = max(finer, default=0)
    return digits, {_zone_name(zone) for zone in pc.unique(zones).to_pylist()}


def _zone_name(zone: str) -> str:
    if not zone:
        return ""
    digits = zone[1:].replace(":", "").ljust(4, "0")
    return "UTC" if zone.isalpha() or digits == "0000" else f"{zone[0]}{digits[:2]}:{digits[2:]}"


def parse_dates(text: pa.Array, target: pa.DataType, order: str | None) -> pa.Array:
    """Texts as dates or timestamps. A time with no offset is taken as local to the target's zone."""
    try:
        return text.cast(target)
    except pa.ArrowInvalid:
        iso = _iso(text, order)
    if pa.types.is_date(target):
        return pc.replace_substring_regex(iso, "T00:00:00$", "").cast(target)
    if not target.tz:
        return iso.cast(target)
    zoned = pc.match_substring_regex(iso, rf":\d\d(\.\d+)?({_ZONE})$")
    local = pc.if_else(zoned, None, iso).cast(pa.timestamp(target.unit))
    return pc.coalesce(
        pc.if_else(zoned, iso, None).cast(target), pc.assume_timezone(local, target.tz, ambiguous="earliest")
    )


def _iso(text: pa.Array, order: str | None) -> pa.Array:
    """Dates of any of the `FORMS` as ISO 8601 timestamps."""

    def matches(*forms: str) -> pa.BooleanArray:
        return pc.match_substring_regex(text, f"^(?:{'|'.join(FORMS[form] for form in forms)})$")

    if matches("year first", "month by name", *([order] if order else ["dmy", "mdy"])).false_count:
        raise ValueError("not a date")
    if not order and matches("day or month first").true_count:
        raise ValueError("the day or the month may come first")
    a, b, c, hour, minute, second, fraction, half, zone = pc.extract_regex(text, _PARTS).flatten()
    year_first = pc.and_(pc.equal(pc.binary_length(a), 4), pc.ascii_is_decimal(a))
    month_first = pc.ascii_is_alpha(a) if order == "dmy" else pc.or_(pc.ascii_is_alpha(a), matches("mdy"))
    year = pc.if_else(year_first, a, c)
    # As POSIX has it, a short year lies between 1969 and 2068.
    year = pc.replace_substring_regex(
        pc.replace_substring_regex(year, r"^(69|[7-9]\d)$", r"19\1"), r"^(\d\d)$", r"20\1"
    )
    month = pc.if_else(month_first, a, b)
    by_name = pc.index_in(pc.ascii_lower(pc.utf8_slice_codeunits(month, 0, 3)), pa.array(_MONTHS))
    month = pc.coalesce(pc.add(by_name, 1).cast(pa.string()), month)
    day = pc.if_else(year_first, c, pc.if_else(month_first, b, a))
    hours = _two_digits(hour).cast(pa.int64())
    hours = pc.if_else(pc.and_(pc.not_equal(half, ""), pc.equal(hours, 12)), 0, hours)
    hours = pc.if_else(pc.equal(pc.ascii_lower(half), "p"), pc.add(hours, 12), hours)
    date = pc.binary_join_element_wise(year, _two_digits(month), _two_digits(day), "-")
    time = pc.binary_join_element_wise(
        _two_digits(hours.cast(pa.string())), _two_digits(minute), _two_digits(second), ":"
    )
    fraction = pc.utf8_rtrim(pc.binary_join_element_wise(".", fraction, ""), ".0")
    return pc.binary_join_element_wise(date, "T", time, fraction, pc.replace_substring_regex(zone, "UTC|GMT", "Z"), "")


def _two_digits(digits: pa.Array) -> pa.Array:
    return pc.ascii_lpad(digits, 2, "0")

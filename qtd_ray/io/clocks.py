"""Times of day and durations as people write them: 09:30, 9:30 AM, 1:02:03.5."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

UNITS = ("s", "ms", "us", "ns")
_SIXTY = r"[0-5]\d"
_SECONDS = rf"{_SIXTY}(?:[.,]\d{{1,9}})?"
_HALF = r"[ \x{a0}\x{202f}]?(?i:[ap]\.?m\.?)"
CLOCK = rf"(?:[01]?\d|2[0-3]):{_SIXTY}(?::{_SECONDS})?(?:{_HALF})?|(?:0?[1-9]|1[0-2])(?:\.{_SIXTY})?{_HALF}"
FORMS = {
    # A value takes the first form that it matches.
    "time": rf"{CLOCK}|24:00(?::00)?",
    "duration": rf"(?:-?\d{{1,6}} days?,? \+?)?-?\d{{1,7}}:{_SIXTY}:{_SECONDS}",
    "minutes": rf"-?\d{{1,3}}:{_SECONDS}",
}
_TIME_PARTS = r"^(?P<hour>\d\d?)?[:.]?(?P<minute>\d\d)?:?(?P<second>\d\d)?[.,]?(?P<fraction>\d*)\PL?(?P<half>[ap]?)"
_DURATION_PARTS = (
    r"^(?:(?P<days>-?\d+) days?,? \+?)?(?P<sign>-?)(?:(?P<hours>\d+):)?"
    rf"(?P<minutes>\d+):(?P<seconds>{_SIXTY})(?:[.,](?P<fraction>\d{{1,9}}))?$"
)


def precision(text: pa.Array) -> int:
    """How many digits after the seconds these times need: 0, 3, 6 or 9."""
    finer = (count for count in (3, 6, 9) if pc.match_substring_regex(text, rf":\d\d[.,]\d{{{count - 2}}}").true_count)
    return max(finer, default=0)


def iso_times(text: pa.Array) -> pa.Array:
    """Readings of a `CLOCK` as hh:mm:ss and any fraction. Empty text is midnight."""
    hour, minute, second, fraction, half = pc.extract_regex(pc.ascii_lower(text), _TIME_PARTS).flatten()
    hours = _count(hour)
    hours = pc.if_else(pc.and_(pc.not_equal(half, ""), pc.equal(hours, 12)), 0, hours)
    hours = pc.if_else(pc.equal(half, "p"), pc.add(hours, 12), hours)
    parts = (pc.ascii_lpad(part, 2, "0") for part in (hours.cast(pa.string()), minute, second))
    fraction = pc.utf8_rtrim(pc.binary_join_element_wise(".", fraction, ""), ".0")
    return pc.binary_join_element_wise(pc.binary_join_element_wise(*parts, ":"), fraction, "")


def parse_times(text: pa.Array, target: pa.DataType) -> pa.Array:
    """Texts as times of day. 24:00 is midnight."""
    if pc.match_substring_regex(text, f"^(?:{FORMS['time']})$").false_count:
        raise ValueError("not a time of day")
    moments = pc.binary_join_element_wise("1970-01-01", pc.replace_substring_regex(iso_times(text), "^24", "00"), "T")
    return moments.cast(pa.timestamp(target.unit)).cast(target)


def parse_durations(text: pa.Array, target: pa.DataType) -> pa.Array:
    """Texts as durations: h:mm:ss, perhaps after a number of days; m:ss; or a count of the target's unit."""
    parts = pc.extract_regex(text, _DURATION_PARTS)
    ticks = pc.if_else(parts.is_valid(), None, text).cast(pa.int64()).cast(target)
    days, sign, hours, minutes, seconds, fraction = parts.flatten()

    def span(digits: pa.Array, seconds_each: int) -> pa.Array:
        return pc.multiply_checked(_count(digits), seconds_each).cast(pa.duration("s")).cast(target)

    clock = _count(pc.ascii_rpad(fraction, 9, "0")).cast(pa.duration("ns")).cast(target)
    for digits, seconds_each in (hours, 3600), (minutes, 60), (seconds, 1):
        clock = pc.add_checked(clock, span(digits, seconds_each))
    clock = pc.if_else(pc.equal(sign, "-"), pc.negate(clock), clock)
    return pc.coalesce(ticks, pc.add_checked(span(days, 86_400), clock))


def format_durations(values: pa.Array) -> pa.Array:
    """Durations as h:mm:ss, with as many hours as they have and the digits of their unit."""
    ticks, hour = pc.abs_checked(values.cast(pa.int64())), 3600 * 1000 ** UNITS.index(values.type.unit)
    hours = pc.divide(ticks, hour)
    rest = pc.subtract(ticks, pc.multiply(hours, hour)).cast(pa.timestamp(values.type.unit)).cast(pa.string())
    sign = pc.if_else(pc.less(values.cast(pa.int64()), 0), "-", "")
    return pc.binary_join_element_wise(
        sign, hours.cast(pa.string()), pc.utf8_slice_codeunits(rest, len("1970-01-01 00")), ""
    )


def _count(digits: pa.Array) -> pa.Array:
    return pc.ascii_lpad(digits, 1, "0").cast(pa.int64())

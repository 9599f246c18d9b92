"""Which columns of digits are dates or times of day.

That every value is valid proves little: so is every year from 2000 on as a time, and every round price. The evidence is
in the gaps. Other numbers, of the same range and as round, would often have had a 13th month or a 60th minute.
"""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from qtd_ray.codec import arrays
from qtd_ray.codec.arrays import Numbers
from qtd_ray.codec.calendars.formats import FORMATS, DigitFormat, meaningful, whole_numbers
from qtd_ray.codec.identifiers.hints import hint
from qtd_ray.codec.numbers.digits import roundness
from qtd_ray.codec.summary import ColumnSummary

_MOST_VALUES, _RIVALS = 256, 32
_LEAST_NATS, _LEAST_NATS_IF_NAMED = 12.0, 4.0
"""The log-likelihood ratio that it takes; and if the column's name speaks of time."""
_STRAY_NATS = 5.0
"""The cost of each distinct value that is not valid."""
_MOST_STRAYS = 0.01
"""As a share of the rows. They come out as valid values, so more would distort the column."""
_YEARS = 1700, 2200
_FULL = {"s": 50, "m": 50, "D": 26}
"""Without a whole year to go by, the finest part must come within a step of this. Rooms 101 to 920 are no times."""


def recognise(summary: ColumnSummary) -> str | None:
    """The name of the column's format, if its values are dates or times held as digits."""
    named = hint(summary.name)
    if not DigitFormat.accepts(summary.schema_type) or summary.name not in summary.sample.columns:
        return None
    if named.about != "time" and (named.says in ("id", "phone") or (named.about and named.says in ("noun", "number"))):
        return None  # An order's number may well start with its date.
    distinct = summary.sample.distinct(summary.name)[:_MOST_VALUES]
    numbers, whole, _ = whole_numbers(distinct)
    if np.count_nonzero(whole) <= max(2, 0.9 * len(distinct)):
        return None
    digits, text = len(str(np.sort(numbers[whole])[-1 - whole.sum() // 4])), arrays.is_text(summary.type)
    found = []
    for each in (DigitFormat(name, summary.type) for name in FORMATS):
        may_be = 0 <= each.width - digits <= 1 and (text or len(each.name) == each.width)
        if may_be and _is_evident(each, distinct, named.about) and _fits(each, summary):
            found.append((_preference(each, numbers), each.name))
    return max(found, key=lambda each: each[0])[1] if found else None


def _is_evident(digits: DigitFormat, distinct: pa.Array, about: str) -> bool:
    """Whether these values are far likelier in this format than as other numbers. A name only moves the bar."""
    values, exact = digits.read(distinct)
    numbers = whole_numbers(distinct)[0][telling := meaningful(values)]
    valid = _are_plausible(digits, numbers) & exact[telling]
    if valid.sum() < max(3, 0.8 * len(numbers)):
        return False
    if digits.widths.get("Y") != 4 and (about == "thing" or not _is_spread(digits, numbers[valid], about == "time")):
        return False
    nats = _surprise(digits, numbers[valid]) - _STRAY_NATS * np.count_nonzero(~valid)
    return bool(nats >= (_LEAST_NATS_IF_NAMED if about == "time" else _LEAST_NATS))


def _are_plausible(digits: DigitFormat, numbers: Numbers) -> arrays.Mask:
    valid, year = digits.seconds(numbers)[1], digits.parts(numbers).get("Y")
    if year is None or digits.widths["Y"] == 2:
        return valid
    return valid & (((year >= _YEARS[0]) & (year <= _YEARS[1])) | np.isin(year, (1, 9999)))


def _is_spread(digits: DigitFormat, numbers: Numbers, named: bool) -> bool:
    """Whether the values use their parts as a clock or a calendar does, and not as a code with small serial parts."""
    parts = digits.parts(numbers)
    finest = next((letter for letter in _FULL if letter in parts and np.ptp(parts[letter])), None)
    full = finest is not None and parts[finest].max() + np.gcd.reduce(parts[finest]) >= _FULL[finest]
    coarse = len(np.unique(parts["h" if "h" in parts else "M"]))
    return coarse >= 3 if named else coarse >= 6 and full


def _surprise(digits: DigitFormat, numbers: Numbers) -> float:
    """−ln of the chance that all would be valid, if they were anywhere in their range, each as round as it is."""
    # Eight digits that could be a day are telling even within one month.
    margin = 10 ** (digits.width - 4) if digits.width >= 8 else 0
    low, high = np.quantile(numbers, [0.05, 0.95]) + np.array([-margin, margin])
    levels = roundness(numbers).astype(np.int64)[:, None]
    steps = 5 ** (levels % 2) * 10 ** (levels // 2)
    places = np.random.default_rng(0).uniform(low, high, (len(numbers), _RIVALS))
    rivals = np.rint(places / steps).astype(np.int64) * steps
    alike = roundness(rivals.ravel()).reshape(rivals.shape) == levels
    valid = _are_plausible(digits, rivals) & alike
    return float(-np.log((valid.sum(1) + 1) / (alike.sum(1) + 1)).sum())


def _fits(digits: DigitFormat, summary: ColumnSummary) -> bool:
    """Whether nearly all rows would come out as they went in. The sample shows rare values, and counts the frequent."""
    rows, counted = summary.sample.columns[summary.name], summary.frequencies
    rows = rows.filter(arrays.present(rows))
    known = counted.values
    known = arrays.from_numbers(known, summary.type) if isinstance(known, np.ndarray) else known.cast(summary.type)
    strays = (_strays(digits, rows).sum(), len(rows)), (counted.counts[_strays(digits, known)].sum(), counted.rows)
    return all(some <= max(_MOST_STRAYS * total, 1) for some, total in strays)


def _strays(digits: DigitFormat, values: pa.Array) -> arrays.Mask:
    """Which values would change, if only by a leading zero. Registers write day 00 where they do not know it."""
    changed = pc.not_equal(digits.write(digits.read(values)[0]), values).fill_null(True).to_numpy(zero_copy_only=False)
    if "YYYY" in digits.name and "D" in digits.name:
        parts = digits.parts(whole_numbers(values)[0])
        changed &= ~((parts["D"] == 0) & (parts["M"] <= 12) & (parts["Y"] >= _YEARS[0]))
    return changed


def _preference(digits: DigitFormat, numbers: Numbers) -> tuple[bool, int, float]:
    """Of several formats: one with a whole year, then the one that gives most months, then the shortest span."""
    seconds, valid = digits.seconds(numbers)
    months = np.unique(digits.parts(numbers[valid]).get("M", []))
    return digits.widths.get("Y") == 4, len(months), -float(seconds[valid].std())

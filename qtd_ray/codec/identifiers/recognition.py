"""Which columns are identifiers, and which of them is the subject.

The evidence is the form of the values, the groups that they make, and the column's name. Where it is unclear a column
is protected: a category that is lost can be declared, and a leak cannot be taken back.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import date
from enum import IntEnum

import numpy as np
import pyarrow as pa

from qtd_ray.codec import arrays
from qtd_ray.codec.identifiers import forms, gazetteer
from qtd_ray.codec.identifiers.hints import hint
from qtd_ray.codec.summary import ColumnSummary

FEWEST_SUBJECTS = 10
_MANY = 20
"""A column with fewer distinct values is a category, unless its form or its name says that they are people's."""

_VERY_MANY = 100

_HASH_DIGITS = 18
"""Numbers as long as this may differ in length and in sign, and still be labels."""

_MOST_EXAMPLES = 256
_PERSONAL = ("email", "iban", "card")
"""The forms that no name of a column outweighs."""
PARTS_OF_NAMES = ("first name", "last name")


def examples(summary: ColumnSummary, most: int | None = _MOST_EXAMPLES) -> list[str]:
    """Some of a column's distinct values as text; none if they are numbers that are not all whole."""
    points = summary.numbers.points.values
    if pa.types.is_floating(summary.type):
        if not len(points) or not ((points == np.rint(points)) & (np.abs(points) < 2.0**53)).all():
            return []
        return [f"{each:.0f}" for each in arrays.to_numbers(summary.sample.distinct(summary.name)[:most])]
    if getattr(summary.type, "scale", 0):
        return []
    return [each.strip() for each in summary.sample.distinct(summary.name)[:most].cast(pa.string()).to_pylist()]


def identify(summary: ColumnSummary) -> str:
    """The form of a column of identifiers: one of `forms.FORMS`, a kind of name, or "code". Else ""."""
    if not (values := examples(summary)):
        return ""
    named, text = hint(summary.name), arrays.is_text(summary.type)
    form = forms.shared_form(values) if text or len(values[0]) > 12 else ""
    # One long number in ten passes for a card by chance.
    if form in _PERSONAL and (form != "card" or text or len(values) >= 5):
        return form
    if named.about in ("thing", "time"):
        return ""
    if named.says == "phone" and forms.share(values, lambda value: sum(map(str.isdigit, value)) >= 7) > 0.5:
        return "phone"
    if not text or forms.share(values, str.isdigit) == 1:
        return form if text and form else "code" if _are_labels(summary, values) else ""
    if named.says == "address" and len(values) >= FEWEST_SUBJECTS:
        return form or "address"
    return form or _names(summary, values) or ("code" if _are_handles(summary, values) else "")


def _are_labels(summary: ColumnSummary, values: Sequence[str]) -> bool:
    """Whether whole numbers name their groups, and measure nothing."""
    named, (digits, so_long) = hint(summary.name), Counter(map(len, values)).most_common(1)[0]
    # A bare noun may head a count, of which a few values fill most rows.
    spread = named.says == "id" or summary.frequencies.mean_count < summary.present / 8
    if named.says in ("id", "noun") and (digits >= 6 or (len(values) >= _fewest(summary) and spread)):
        return True
    if len(values) < _MANY or not all(each.removeprefix("-").isdecimal() for each in values):
        return False
    numbers = sorted(map(int, values))
    if digits >= _HASH_DIGITS or (digits >= 8 and so_long >= 0.9 * len(values) and numbers[0] >= 0):
        rounded = sum(each % 2 == 0 for each in numbers) > 0.9 * len(values) or all(each % 5 == 0 for each in numbers)
        return not rounded and not all(map(_is_instant, values))
    placed = named.says == "number" or summary.name == next(iter(summary.sample.columns))
    if arrays.is_text(summary.type):
        return (placed or digits >= 6) and bool(summary.sample.constant_within(summary.name))
    # A person's salary groups their rows as well as their number does, so there must be some other sign.
    serial = not summary.frequencies.complete or len(summary.numbers.points) > 0.8 * (numbers[-1] - numbers[0])
    if are_years(np.array(numbers)) or not (serial or placed or (digits >= 6 and so_long == len(values))):
        return False
    # And the columns that are constant must not just be curves of it, as a square is.
    constant = summary.sample.constant_within(summary.name)
    constant = [other for other in constant if summary.sample.turns(other, summary.name) > 0.3]
    # The code of a state has its tax beside it too, but its groups are fewer and larger than people's.
    many_small = len(values) >= max(_VERY_MANY, min(summary.frequencies.mean_count, _MOST_EXAMPLES))
    return any(placed or many_small or hint(other).is_trait for other in constant)


def are_years(numbers: arrays.Numbers) -> bool:
    """Whether whole numbers all lie where years do."""
    return bool(((numbers > 1500) & (numbers < 2200)).all())


def _is_instant(digits: str) -> bool:
    """Whether this could be a date written as digits, or the seconds since 1970 in any unit."""
    if len(digits) % 3 == 1 and "0.6" < f"{digits[0]}.{digits[1]}" < "2.2":
        return True
    try:
        return 1800 < date.fromisoformat(digits[:8]).year < 2200
    except ValueError:
        return False


def _are_handles(summary: ColumnSummary, values: Sequence[str]) -> bool:
    """Whether text of no known form names its groups."""
    named, one_word = hint(summary.name), forms.share(values, lambda value: " " in value) < 0.1
    tokens = one_word and forms.share(values, lambda value: any(map(str.isdigit, value))) > 0.8
    if not named.about and forms.share(values, lambda value: value.isalpha() and len(value) <= 4) > 0.8:
        return False  # Abbreviations, as of a team or an airline.
    if named.says == "id" or (named.says == "noun" and tokens):
        return len(values) >= _fewest(summary) or (named.about == "person" and tokens)
    if len(values) < _MANY:
        return False
    if (named.says == "noun" and one_word) or forms.are_codes(values):
        return True
    constant = summary.sample.constant_within(summary.name)
    return any(hint(other).is_trait for other in constant)


def _names(summary: ColumnSummary, values: Sequence[str]) -> str:
    """Which kind of personal name these are, if any."""
    named, parts = hint(summary.name), [each for each in map(forms.name_parts, values) if each]
    if named.says in PARTS_OF_NAMES:
        return named.says
    whole = sum(len(each) > 1 for each in parts) > len(values) / 2
    hinted = named.says in ("name", "noun") and len(values) >= 3
    grouped = len(values) >= _MANY and len(parts) > len(values) / 2 and summary.sample.constant_within(summary.name)
    if hinted or grouped or (whole and len(values) >= 3):
        firsts, lasts = gazetteer.known_names("first"), gazetteer.known_names("last")

        def known(place: int, *lists: frozenset[str]) -> float:
            return sum(any(each[place] in names for names in lists) for each in parts) / len(values)

        # The lists lack most of the world's names, so with a hint a few that they know are enough.
        if whole and hinted and min(known(0, firsts, lasts), known(-1, firsts, lasts)) >= 0.2:
            return "name"
        if whole and known(0, firsts) >= 0.6 and known(-1, lasts) >= 0.3:
            return "name"
        if not whole and max(known(0, firsts), known(0, lasts)) >= (0.5 if hinted else 0.8):
            return "first name" if known(0, firsts) >= known(0, lasts) else "last name"
    other_script = len(values) >= _MANY and not named.rest and forms.share(values, str.isascii) < 0.5
    return "name" if named.says == "name" and (named.about or other_script) else ""


def _fewest(summary: ColumnSummary) -> int:
    named = hint(summary.name)
    return FEWEST_SUBJECTS if named.about == "person" or named.rest == "id" else _MANY


def choose_subject(keys: Iterable[ColumnSummary], min_count: int) -> str | None:
    """Which of the table's identifiers says whose a row is; or None if each row is a subject of its own.

    Among those of one `_Standing`, it is the one within which the most columns are constant.
    """
    ranked = []
    for summary in keys:
        form, frequencies = identify(summary), summary.frequencies
        groups = len(frequencies.counts) if frequencies.complete else frequencies.rows / frequencies.mean_count
        standing, constant = _standing(summary.name, form), len(summary.sample.constant_within(summary.name))
        personal = standing == _Standing.PERSON
        repeats = groups < frequencies.rows if frequencies.complete else personal or not frequencies.unique
        names_one = constant or form not in PARTS_OF_NAMES
        if groups >= max(FEWEST_SUBJECTS, 2 * min_count) and (repeats or personal) and names_one:
            ranked.append(((standing, repeats, constant, groups), summary.name if repeats else None))
    return max(ranked, key=lambda each: each[0])[1] if ranked else None


class _Standing(IntEnum):
    """An identifier's claim to be the subject: people come before their orders, and those before their doctors."""

    STAFF, GROUP, NAMED_GROUP, PERSON = range(4)


def _standing(name: str, form: str) -> _Standing:
    named = hint(name)
    if named.about == "staff" or form in PARTS_OF_NAMES:
        return _Standing.STAFF
    if named.about == "person" or form in (*_PERSONAL, "phone", "name", "address"):
        return _Standing.PERSON
    return _Standing.GROUP if named.says in ("", "number") else _Standing.NAMED_GROUP

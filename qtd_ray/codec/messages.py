"""Phrases that errors and notices share."""

from __future__ import annotations

from collections.abc import Collection
from difflib import get_close_matches

import pyarrow as pa

from qtd_ray.codec import arrays

_CONTENTS = (
    (arrays.is_text, "text", ""),
    (arrays.is_list, "lists of numbers", ""),
    (pa.types.is_boolean, "truth values", "true or false"),
    (pa.types.is_integer, "whole numbers", ""),
    (arrays.is_number, "numbers", ""),
    (pa.types.is_date, "dates", "2021-03-04"),
    (pa.types.is_timestamp, "dates with times", "2021-03-04 or 2021-03-04T09:30"),
    (pa.types.is_time, "times of day", "09:30 or 09:30:15"),
    (pa.types.is_duration, "durations", "1:30:00, or 5400 for as many seconds"),
)
"""For each family of types: its test, what it holds in plain words, and how a value is written."""


def suggestion(word: str, known: Collection[str]) -> str:
    """The end of an error message: the nearest spelling, or else some of the choices.

    >>> suggestion("agee", ["age", "income"])
    "did you mean 'age'?"
    """
    folded = {each.casefold(): each for each in known}
    if nearest := get_close_matches(word.casefold(), folded, n=1):
        return f"did you mean {folded[nearest[0]]!r}?"
    return "choose from " + ", ".join(map(repr, list(known)[:8])) + (", ..." if len(known) > 8 else "")


def no_such_column(name: object, known: Collection[str]) -> ValueError:
    return ValueError(f"there is no column {name!r}; {suggestion(str(name), known)}")


def holds(name: str, dtype: pa.DataType) -> str:
    """The start of an error message, for a user who need not know Arrow's types.

    >>> holds("day", pa.date32())
    "column 'day' holds dates"
    """
    return f"column {name!r} holds {next((words for test, words, _ in _CONTENTS if test(dtype)), 'no values')}"


def not_a_value(value: object, name: str, dtype: pa.DataType) -> ValueError:
    like = next((f"; write it like {example}" for test, _, example in _CONTENTS if test(dtype) and example), "")
    return ValueError(f"{holds(name, dtype)}, and {value!r} is not one{like}")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def in_rows(count: int) -> str:
    return counted(count, "row")


def broken_by(rule: object, share: float) -> str:
    return f"The rule {rule} is broken by {100 * share:.2g}% of the training table."

"""Phrases that errors and notices share."""

from __future__ import annotations

from collections.abc import Collection
from difflib import get_close_matches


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


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def in_rows(count: int) -> str:
    return counted(count, "row")


def broken_by(rule: object, share: float) -> str:
    return f"The rule {rule} is broken by {100 * share:.2g}% of the training table."

"""What a user can decide about the encoding of a table, and the limits on what is encoded."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import chain, pairwise
from math import inf, log2

KINDS = ("number", "category", "timestamp", "key", "text", "vector")

PLACEHOLDER = "<rare>"
"""What withheld text comes out as."""

MOST_COLUMNS = 4096
"""Each element of a vector counts as a column."""
MOST_BITS = 32_768
MOST_LEVELS = 8190
"""With the placeholder and null, 13 bits."""


def default_bits(rows: int, columns: int) -> int:
    """The bits of a numeric field: finer cells need more rows to learn, and a row's cells cost time to sample.

    >>> [default_bits(rows, 15) for rows in (100, 1_000, 30_000, 3_000_000)]
    [4, 5, 6, 7]
    >>> [default_bits(30_000, columns) for columns in (8, 15, 100, 1000)]
    [7, 6, 5, 4]
    """
    bits = 4 + (rows >= 500) + (rows >= 5_000) + (rows >= (12_000 if columns <= 12 else 500_000))
    return max(3, bits - (columns > 64) - (columns > 256))


def most_distinct(columns: int) -> int:
    """How many distinct values of one column the statistics count exactly."""
    return 1 << min(16, max(12, 22 - int(log2(max(columns, 1)))))


def suggestion(word: str, known: Collection[str]) -> str:
    """The end of a refusal: the nearest spelling, or else some of the choices.

    >>> suggestion("agee", ["age", "income"])
    "did you mean 'age'?"
    """
    folded = {each.casefold(): each for each in known}
    if nearest := get_close_matches(word.casefold(), folded, n=1):
        return f"did you mean {folded[nearest[0]]!r}?"
    return "choose from " + ", ".join(map(repr, list(known)[:8])) + (", ..." if len(known) > 8 else "")


@dataclass(frozen=True)
class Below:
    """The rule ``low <= high``, or ``low < high`` if strict."""

    low: str
    high: str
    strict: bool

    def __str__(self) -> str:
        return f"{self.low} {'<' if self.strict else '<='} {self.high}"


@dataclass(frozen=True)
class CodecConfig:
    """How a table becomes cells.

    Attributes:
        columns: The kind of any column that is guessed wrongly, by name: one of `KINDS`.
        rules: What must hold in every row: ``"start <= end"``, ``"low < mid < high"``, or ``"seen(city, state)"``
            for only those combinations that the data has. Put a name with such signs in it between backticks.
        min_count: Text in fewer rows than this is withheld, as are numbers with fewer rows at or beyond them.
        bits: Bits per numeric field. By default they follow from the size of the table.
        grid: ``"quantile"`` cells follow the data. ``"uniform"`` cells are the paper's: equally wide, and flat inside.
        half_width: The paper's L: the uniform grid covers [−L, L]. By default it covers the column's range.
        gray: Whether neighbouring cells differ in one bit. If not, codes are the paper's plain binary.
        ties: Whether to look for columns that often repeat another column's value exactly.
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    rules: Sequence[str] = ()
    min_count: int = 5
    bits: int | None = None
    grid: str = "quantile"
    half_width: float | None = None
    gray: bool = True
    ties: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.columns, Mapping):
            raise ValueError(f"columns must give each name its kind, like {{'zip': 'category'}}, not {self.columns!r}")
        object.__setattr__(self, "columns", dict(self.columns))
        object.__setattr__(self, "rules", (self.rules,) if isinstance(self.rules, str) else tuple(self.rules))
        for name, kind in self.columns.items():
            if kind not in KINDS:
                raise ValueError(f"column {name!r}: {kind!r} is not a kind of column; {suggestion(str(kind), KINDS)}")
        if not isinstance(self.min_count, int) or self.min_count < 1:
            raise ValueError(f"min_count must be a whole number of at least 1, not {self.min_count!r}")
        if self.bits is not None and not (isinstance(self.bits, int) and 1 <= self.bits <= 14):
            raise ValueError(f"bits must be a whole number from 1 to 14, not {self.bits!r}")
        if self.grid not in ("quantile", "uniform"):
            raise ValueError(f"grid must be 'quantile' or 'uniform', not {self.grid!r}")
        if self.half_width is not None and not (self.grid == "uniform" and 0 < self.half_width < inf):
            raise ValueError("half_width must be a positive number, and needs grid='uniform'")
        for rule in self.rules:
            _parse(rule)

    @property
    def orders(self) -> list[tuple[Below, ...]]:
        """The rules that put one column below another, in groups that are linked by shared columns."""
        rules = dict.fromkeys(part for rule in self.rules for part in _parse(rule) if isinstance(part, Below))
        groups = _linked((rule.low, rule.high) for rule in rules)
        return [tuple(rule for rule in rules if rule.low in names) for names in groups]

    @property
    def combinations(self) -> list[tuple[str, ...]]:
        """The columns of the ``seen(...)`` rules. Rules that share a column become one."""
        return _linked(part for rule in self.rules for part in _parse(rule) if isinstance(part, tuple))


def _linked(groups: Iterable[tuple[str, ...]]) -> list[tuple[str, ...]]:
    joined: list[tuple[str, ...]] = []
    for group in groups:
        touching = [each for each in joined if set(each) & set(group)]
        joined = [each for each in joined if each not in touching] + [tuple(dict.fromkeys(chain(*touching, group)))]
    return joined


def _parse(rule: str) -> Sequence[Below | tuple[str, ...]]:
    outside_backticks = r"(?=[^`]*(?:`[^`]*`[^`]*)*$)"
    seen = re.fullmatch(r"\s*seen\s*\((.*)\)\s*", rule)
    words = re.split(("(,)" if seen else "([<>]=?)") + outside_backticks, seen[1] if seen else rule)
    names, signs = tuple(word.strip().strip("`") for word in words[::2]), words[1::2]
    if len(names) < 2 or not all(names) or len(set(names)) < len(names):
        raise ValueError(f"cannot read the rule {rule!r}; write it like 'start <= end' or 'seen(city, state)'")
    if seen:
        return [names]
    return [
        Below(*(pair if "<" in sign else pair[::-1]), strict="=" not in sign)
        for pair, sign in zip(pairwise(names), signs, strict=True)
    ]


DEFAULTS = CodecConfig()

"""Finds the pairs of columns in which one hardly ever exceeds the other, although chance says that it should."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from math import log

import numpy as np
import pyarrow as pa

from qtd_ray.codec import arrays
from qtd_ray.codec.arrays import Mask
from qtd_ray.codec.columns.ordered import OrderedColumn
from qtd_ray.codec.rules.base import FitContext
from qtd_ray.codec.rules.cells.binning import FALSE_ALARMS
from qtd_ray.codec.rules.orders.comparison import Comparison, compared
from qtd_ray.codec.rules.quantity import Floats, fits_floats, mid_ranks

MOST_ORDERS = 32
_MOST_TESTED = 512
_SCREENED_ROWS = 256
_MOST_EXCEPTIONS = 0.02
"""As a share of the rows."""
_MOST_LIFT = 0.05
"""The rows that break an order, over those that would if its columns were independent."""
_LEAST_CHANCE = 0.01
"""Columns that would be out of order in fewer rows barely overlap, and need no rule."""
_WIDE_OVERLAP = 0.1
"""Below this chance, or with exceptions, an order must be more than correlation explains. That drops coincidences."""


@dataclass(frozen=True)
class Finding:
    """A comparison that the table obeys.

    Attributes:
        broken: The share of the rows with both values that break it.
        chance: The share that would, if its columns were independent.
        gap: The mean distance between the columns.
    """

    comparison: Comparison
    broken: float
    chance: float
    gap: float


def find_orders(context: FitContext) -> list[Finding]:
    """The orders among the columns that no rule has taken, without those that follow from others."""
    families: dict[object, dict[str, Floats]] = defaultdict(dict)
    for name, column in context.columns.items():
        free = name not in context.claimed | context.replaced and name not in context.ignored
        suits = isinstance(column, OrderedColumn) and fits_floats(column) and column.fields[0].ordered > 2
        if free and suits and not np.isnan(own := compared(context.sample[name])).all():
            families[_family(column.type)][name] = own
    pairs = sum(len(family) * (len(family) - 1) for family in families.values())
    kept: list[Finding] = []
    for values in families.values():
        found = (_tested(low, high, values, pairs) for low, high in _screened(values))
        kept += _reduced([each for each in found if each], values)
    wanted = (each for each in kept if context.wanted(each.comparison.declaration, ()))
    return sorted(wanted, key=lambda each: -each.chance)[:MOST_ORDERS]


def _family(dtype: pa.DataType) -> object:
    """Columns can be compared if this is equal."""
    return arrays.is_number(dtype), arrays.is_datetime(dtype), pa.types.is_time(dtype), bool(getattr(dtype, "tz", None))


def _screened(values: Mapping[str, Floats]) -> list[tuple[str, str]]:
    """The pairs that overlap, and are in order in a few of the rows. Of too many, those that overlap most."""
    names, found = list(values), []
    table = np.array([own[:: 1 + len(own) // (_SCREENED_ROWS + 1)] for own in values.values()])
    least, most = np.array([np.quantile(own[~np.isnan(own)], [0.005, 0.995]) for own in values.values()]).T
    for i, low in enumerate(table):
        in_order = np.count_nonzero(low > table, axis=1) <= 2 * _MOST_EXCEPTIONS * len(low) + 2
        for j in np.flatnonzero(in_order & (most[i] > least)).tolist():
            found += [((most[j] - least[i]) / (most[i] - least[j]), names[i], names[j])] * (j != i)
    return [(low, high) for _, low, high in sorted(found)[:_MOST_TESTED]]


def _tested(low: str, high: str, values: Mapping[str, Floats], pairs: int) -> Finding | None:
    both = ~np.isnan(values[low] + values[high])
    a, b, present = values[low][both], values[high][both], int(both.sum())
    # That one is 0 wherever the other is, as with a garage's cars and its area, is no evidence of an order.
    telling = (a != b) | (b != b.min(initial=np.inf))
    broken, rows, a, b = int(np.sum(a > b)), int(telling.sum()), a[telling], b[telling]
    if not rows or broken > _MOST_EXCEPTIONS * rows:
        return None
    chance, or_equal = (np.sort(b).searchsorted(np.sort(a), side).mean() / rows for side in ("left", "right"))
    if chance < _LEAST_CHANCE or broken > _MOST_LIFT * chance * rows:
        return None
    # Chernoff's bound on so few breaches. A pair of values counts a few times at most, since its rows may be one case.
    cases = min(rows, 4 * len(np.unique(a + 1j * b)))
    expected, seen = chance * cases, broken / rows * cases
    if expected - seen + (seen and seen * log(seen / expected)) < log(pairs / FALSE_ALARMS):
        return None
    if (chance < _WIDE_OVERLAP or broken > 2) and _correlated_chance(a, b) * rows < 3 * (broken + 1):
        return None
    strict = bool(rows == present and not (a == b).any() and (or_equal - chance) * rows >= 5)
    return Finding(Comparison(low, high, strict), broken / present, chance * rows / present, (b - a).sum() / present)


def _correlated_chance(a: Floats, b: Floats) -> float:
    """The share of a > b if the columns were merely correlated as they are, by a Gaussian copula."""
    ranks = np.array([mid_ranks(a, a), mid_ranks(b, b)])
    if not ranks[0].std() * ranks[1].std():
        return 0.0
    rho = 2 * np.sin(np.pi / 6 * np.asarray(np.corrcoef(ranks))[0, 1])
    x, noise = _simulated()
    drawn = np.sort(b)[np.argsort(np.argsort(rho * x + np.sqrt(max(1 - rho**2, 0)) * noise)) * len(b) // len(x)]
    return float(np.mean(np.sort(a)[np.arange(len(x)) * len(a) // len(x)] > drawn))


@cache
def _simulated() -> tuple[Floats, Floats]:
    """Independent normal draws, the first of them in order."""
    x, noise = np.random.default_rng(0).normal(size=(2, 8192))
    return np.sort(x), noise


def _reduced(found: list[Finding], values: Mapping[str, Floats]) -> Iterator[Finding]:
    """Without those that close a circle, or that follow by way of columns that are present when theirs are."""
    uppers, nulls = defaultdict[str, list[str]](list), {name: np.isnan(own) for name, own in values.items()}

    def reaches(start: str, end: str, present: Mask | None) -> bool:
        seen, waiting = set[str](), [start]
        while waiting and end not in seen:
            new = set(uppers[waiting.pop()]) - seen
            seen |= new
            waiting += [name for name in new if present is None or not (nulls[name] & present).any()]
        return end in seen

    for each in sorted(found, key=lambda each: each.gap):  # An order that follows from two has a wider gap than either.
        low, high = each.comparison.low, each.comparison.high
        if not reaches(low, high, ~nulls[low] & ~nulls[high]) and not reaches(high, low, None):
            uppers[low].append(high)
            yield each

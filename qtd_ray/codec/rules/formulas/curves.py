"""Columns that are a monotone function of another, such as its logarithm or its percentile."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from qtd_ray.codec.columns.ordered import OrderedColumn
from qtd_ray.codec.rules.formulas.equation import Values
from qtd_ray.codec.rules.formulas.expression import Curve, Expression
from qtd_ray.codec.rules.quantity import Floats, scaled

_SCREENED_ROWS = 128
_LEAST_STEPS = 20
"""Chance puts so many steps in one direction once in 20! times, and there are under 10^7 pairs of columns."""
_MOST_KNOTS = 512
"""Besides those at values that recur."""


def named_functions(name: str) -> list[Expression]:
    """The usual transforms of a column, but for the powers that are found as products."""
    return [("log", name), ("log", ("+", name, 1.0)), ("exp", name), ("log", ("/", name, ("-", 1.0, name)))]


def monotone_pairs(names: Sequence[str], values: Values) -> Iterator[tuple[str, str]]:
    """The pairs of these columns of which one never falls, or never rises, as the other rises."""
    table = np.array([values[name] for name in names]).T.copy()
    table[table == 0] = np.nan  # Tables often have 0 for the logarithm of 0.
    for i, name in enumerate(names):
        distinct, rows = np.unique(table[:, i], return_index=True)
        rows = rows[~np.isnan(distinct)][:: 1 + len(rows) // _SCREENED_ROWS]
        steps = np.diff(table[rows, i + 1 :], axis=0)
        up, down = (steps > 0).sum(0), (steps < 0).sum(0)
        for j in (i + 1 + np.flatnonzero((np.minimum(up, down) == 0) & (up + down >= _LEAST_STEPS))).tolist():
            y = _sorted(table[:, i], table[:, j])[1]
            if not ((np.diff(y) > 0).any() and (np.diff(y) < 0).any()):
                yield name, names[j]


def fit_curve(source: OrderedColumn, target: OrderedColumn, values: Values, min_count: int) -> Curve:
    """A knot at each value that recurs, and at the mean of each run of ``min_count`` or more other rows."""
    x, y = _sorted(values[source.name], values[target.name])
    x_ends, y_ends = (scaled(np.array(each.bounds), each.type) for each in (source, target))
    inside = (x >= x_ends[0]) & (x <= x_ends[1]) & (y >= y_ends[0]) & (y <= y_ends[1])
    y_ends, x, y = y_ends if not len(y) or y[0] <= y[-1] else y_ends[::-1], x[inside], y[inside]
    _, first, counts = np.unique(x, return_index=True, return_counts=True)
    recurs, least = counts >= min_count, max(min_count, len(x) // _MOST_KNOTS)
    starts, rows = list[int](), least
    for start, count, alone in zip(first.tolist(), counts.tolist(), recurs | np.r_[False, recurs][:-1], strict=True):
        if alone or rows >= least:
            starts.append(start)
            rows = 0
        rows += count
    runs = [(a, b) for a, b in zip(starts, [*starts[1:], len(x)], strict=False) if b - a >= min_count]
    knots = dict(zip(x_ends.tolist(), y_ends.tolist(), strict=True))
    knots |= {_mean(x[a:b]): _mean(y[a:b]) for a, b in runs}
    return Curve(source.name, tuple(sorted(knots)), tuple(knots[each] for each in sorted(knots)))


def _sorted(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """The complete rows by rising x; where x repeats, by y in the direction that it takes overall."""
    complete = ~np.isnan(x + y)
    x, y = x[complete], y[complete]
    order = np.lexsort((y if not len(x) or y[x.argmax()] >= y[x.argmin()] else -y, x))
    return x[order], y[order]


def _mean(values: Floats) -> float:
    return float(values[0] + (values - values[0]).mean())

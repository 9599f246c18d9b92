"""Where the cells of a numeric column lie, and which extremes are left out of them."""

from __future__ import annotations

from bisect import bisect_right
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qtd_ray.codec.arrays import Numbers
from qtd_ray.codec.numbers.sketch import WeightedValues

TAIL_STRETCH = 1.5
"""Edges lie at the quantiles Φ(k·Φ⁻¹(j/K)) with this k, so that cells are finer in the tails."""

EVEN_SHARE = 0.3
"""This share of the cells is spread evenly over the values instead, or one cell would span a whole sparse valley."""

_Z = np.linspace(-6, 6, 241)
_PHI, _STRETCHED = (np.array([NormalDist().cdf(k * z) for z in _Z]) for k in (1, TAIL_STRETCH))

Cuts = NDArray[np.intp]
"""Ascending positions among sorted values: a cut at i separates value i − 1 from value i."""


def retained(points: WeightedValues, min_count: int) -> slice:
    """The values that have at least ``min_count`` rows at or beyond them, on both sides."""
    start, cut = (
        int(np.searchsorted(np.cumsum(support), min_count)) for support in (points.support, points.support[::-1])
    )
    return slice(start, max(start, len(points) - cut))


def outer_limits(points: WeightedValues, kept: slice, min_count: int) -> tuple[Numbers, Numbers]:
    """The bounds of what is drawn: the outermost retained value if it recurs, else halfway to the first withheld."""
    values, (low_rows, high_rows) = points.values, points.support[kept][[0, -1]]
    floor, ceiling = values[kept][:1], values[kept][-1:]
    if kept.start > 0 and low_rows < min_count:
        floor = np.minimum(floor, just_above(midpoint(values[kept.start - 1 : kept.start], floor)))
    if kept.stop < len(values) and high_rows < min_count:
        first_withheld = values[kept.stop : kept.stop + 1]
        ceiling = np.minimum(midpoint(ceiling, first_withheld), just_below(first_withheld))
    return floor, ceiling


def quantile_cuts(cumulative: NDArray[np.float64], parts: int, least: float, values: Numbers | None = None) -> Cuts:
    """Cuts for up to ``parts`` parts, finer in the tails, and about ``least`` rows apart at the closest.

    Given the ``values``, the parts are also finer wherever those are far apart.
    """
    total, levels = cumulative[-1], _PHI
    if values is not None:
        at = np.searchsorted(cumulative, total * _STRETCHED.clip(0.02, 0.98))
        halves = values[at] / 2 - values[at[0]] / 2
        levels = _PHI + EVEN_SHARE * (halves / halves[-1] - _PHI) if halves[-1] else _PHI
    rows = total * np.interp(np.arange(1, parts) / parts, levels, _STRETCHED)
    steps = max(1, total // least)
    rows = np.rint(rows / total * steps) * (total / steps)
    return cuts_at(cumulative, rows[(rows > 0) & (rows < total - least / 2)])


def cuts_at(cumulative: NDArray[np.float64], rows: NDArray[np.float64]) -> Cuts:
    """The cuts that have most nearly these numbers of rows below them."""
    after = np.minimum(np.searchsorted(cumulative, rows), len(cumulative) - 1)
    before = np.where(after > 0, cumulative[after - 1], 0)
    return after + (cumulative[after] - rows < rows - before)


def unique_cuts(size: int, *cuts: NDArray[Any]) -> Cuts:
    """All these cuts among ``size`` values, once each."""
    merged = np.unique(np.concatenate(cuts)).astype(np.intp)
    return merged[(merged > 0) & (merged < size)]


def choose_cuts(points: WeightedValues, cells: int, min_count: int) -> Cuts:
    """Split the values into as nearly ``cells`` cells as their rows allow, with each spike in a cell of its own."""
    spikes = _spikes(points, cells, min_count)
    rest = points.weights.copy()
    rest[spikes] = 0
    cumulative = np.cumsum(rest)

    def cuts(parts: int) -> Cuts:
        between = quantile_cuts(cumulative, parts, 2 * min_count, points.values) if cumulative[-1] else spikes
        return unique_cuts(len(points), spikes, spikes + 1, between)

    # Cuts that fall on the same value count once, so it may take many more quantiles than cells to fill them all.
    return cuts(bisect_right(range(1, 16 * cells), cells - 1, key=lambda parts: len(cuts(parts))))


def _spikes(points: WeightedValues, cells: int, min_count: int) -> NDArray[np.intp]:
    """The positions of the values that have more rows than an equal share of the remaining cells would hold."""
    recurring = np.flatnonzero(points.support >= max(min_count, 2))
    top = recurring[np.argsort(-points.support[recurring], kind="stable")][: (cells - 1) // 2]
    rows = points.weights[top]
    remaining = points.weights.sum() - np.cumsum(rows) + rows
    return top[np.logical_and.accumulate(rows * (cells - np.arange(len(top))) >= remaining)][: max(1, cells // 3)]


def edges_at(points: WeightedValues, cuts: Cuts, min_count: int) -> Numbers:
    """The least value of each cell but the first: halfway across a cut, but tight around a spike."""
    below, above = points.values[cuts - 1], points.values[cuts]
    alone = (np.diff(np.r_[0, cuts, len(points)]) == 1) & (points.support[np.r_[0, cuts]] >= min_count)
    tight = just_above(below)
    if below.dtype.kind == "f":  # The float after 0 is 0 too, in a process that flushes subnormal numbers.
        tight = np.where(below == 0, np.minimum(np.finfo(float).smallest_normal, above), tight)
    halfway = np.maximum(midpoint(below, above), tight)
    return np.select([alone[:-1] == alone[1:], alone[1:]], [halfway, above], tight)


def midpoint(a: Numbers, b: Numbers) -> Numbers:
    """Without overflow; for integers, rounded down."""
    return np.clip(a / 2 + b / 2, a, b) if a.dtype.kind == "f" else (a >> 1) + (b >> 1) + (a & b & 1)


def just_above(x: Numbers) -> Numbers:
    return np.nextafter(x, np.inf) if x.dtype.kind == "f" else x + 1


def just_below(x: Numbers) -> Numbers:
    return np.nextafter(x, -np.inf) if x.dtype.kind == "f" else x - 1

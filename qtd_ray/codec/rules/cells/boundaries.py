"""Where along one column some rows stop abruptly, rather than dwindle.

An empty region that chance cannot explain is not yet a rule. The corners of two correlated numbers are empty too, and
so is a rare outcome in the group where it is rarest. There the rate has already fallen close to zero next to the
region, and more rows would reach into it. At the boundary of a rule the rate drops at once. So the rows that a
region lacks are reckoned at the rate of its *weakest neighbour*, and not at the column's mean rate.

A function takes ``hits``, (s, K): how many rows of each of s sets lie in each bin; and ``rows``, (K,): all the rows
in each bin. Most return (s, K) the bins that each set avoids, which for most sets are none.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qtd_ray.codec.arrays import Mask
from qtd_ray.codec.rules.cells.binning import MOST_EXCEPTIONS

REGION_NATS = 12.0
"""How surprising an empty region must be at its weakest neighbour's rate."""

LEVEL_NATS = 3.0
"""The same for each level in it, lest small ones be swept in: one in twenty is that empty by chance."""

BOUNDARY_ROWS = 20
"""The rate at the end of a line is measured on this many rows of the set, and further in on twice as many."""

LEAST_SLOPE = 0.7
"""The least ratio of those two rates. In an exponential tail it is about 0.25."""

EDGE_ROWS, LOCAL_ROWS = 5, 400
"""In a set of fewer than `LOCAL_ROWS`, those rates span much of it, and the flank of a cluster can pass for a boundary.
There the set must also start at full strength, with `EDGE_ROWS` in its very first bin."""

_EXCEPTION_COST = 3
"""A stray row ends an empty stretch, unless the stretch goes on for as long as would hold this many."""


def avoided_levels(hits: NDArray[Any], rows: NDArray[Any], tolerance: NDArray[Any]) -> Mask:
    """Among levels without an order, the weakest neighbour is the level with the lowest rate that is not empty.

    Args:
        tolerance: (s, 1) a level counts as empty up to this share of the set's typical rate.
    """
    rate = hits / (rows + 1)
    typical = (hits * rate).sum(1, keepdims=True) / np.maximum(hits.sum(1, keepdims=True), 1)
    empty = hits <= tolerance * typical * rows
    # A rate that rests on a row or two may well be far lower.
    ascending = np.sort(np.where(empty, np.inf, rate * hits / (hits + 1)), axis=1)
    weakest, second = np.split(np.nan_to_num(ascending[:, :2], posinf=0), 2, axis=1)
    # A set that keeps to just one level is simpler said so than with the small ones left open.
    confined = np.count_nonzero(~empty, axis=1, keepdims=True) == 1
    avoided = empty & (confined | (rows * -np.log1p(-weakest) >= LEVEL_NATS))
    return avoided & _is_abrupt((hits * avoided).sum(1), avoided @ rows, _continued(weakest, second)[:, 0])[:, None]


def avoided_start(hits: NDArray[Any], rows: NDArray[Any], pooled: bool) -> Mask:
    """Along a line, the first bins, if the set starts after them at about the rate at which it goes on.

    Args:
        pooled: Whether bins hold many rows and values. The set then starts inside one, whose rate tells nothing.
    """
    sets, last = np.arange(len(hits)), len(rows)
    hits_below, rows_below = np.zeros((len(hits), last + 1)), np.r_[0, rows.cumsum()]
    np.cumsum(hits, axis=1, out=hits_below[:, 1:])
    cut = (rows_below * (hits_below[:, -1:] / max(rows_below[-1], 1)) - _EXCEPTION_COST * hits_below).argmax(1)
    cut -= pooled & (cut > 0) & (hits[sets, cut - 1] > 0)
    after = np.minimum(cut + pooled, last)

    def reaching(start: NDArray[np.intp], more: int) -> NDArray[np.intp]:
        return np.minimum((hits_below < hits_below[sets, start, None] + more).sum(1), last)

    def rate(start: NDArray[np.intp], stop: NDArray[np.intp]) -> NDArray[np.float64]:
        return (hits_below[sets, stop] - hits_below[sets, start]) / (rows_below[stop] - rows_below[start] + 1)

    near = reaching(after, BOUNDARY_ROWS)
    at_boundary, exceptions = rate(after, near), hits_below[sets, cut]
    mirror = np.maximum(rows_below.searchsorted(rows_below[cut] + rows_below[after] - rows_below[near], "right") - 1, 0)
    steep = (
        (hits_below[:, -1] - exceptions >= BOUNDARY_ROWS)
        & ((hits_below[:, -1] >= LOCAL_ROWS) | (hits[sets, np.minimum(cut, last - 1)] >= EDGE_ROWS))
        & (at_boundary >= LEAST_SLOPE * rate(near, reaching(near, 2 * BOUNDARY_ROWS)))
        & (rate(np.minimum(mirror, cut), cut) <= MOST_EXCEPTIONS * at_boundary)
    )
    return (np.arange(last) < cut[:, None]) & (steep & _is_abrupt(exceptions, rows_below[cut], at_boundary))[:, None]


def avoids_up_to(cut: int, hits: NDArray[Any], rows: NDArray[Any]) -> bool:
    """Whether one set, with (K,) ``hits``, would be common just below ``cut`` if it went on as it does above."""
    rates, start = [], cut
    for wanted in BOUNDARY_ROWS, 2 * BOUNDARY_ROWS:
        stop = start + 1 + int(hits[start:].cumsum().searchsorted(wanted))
        rates.append(hits[start:stop].sum() / (rows[start:stop].sum() + 1))
        start = stop
    return bool(_is_abrupt(hits[:cut].sum(), rows[:cut].sum(), _continued(rates[0], rates[1])))


def _continued(weakest: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
    """The next rate of a geometric decline. A ``second`` that is no greater shows none."""
    ratio, declines = np.ones(np.shape(weakest)), second > weakest
    np.divide(weakest, second, out=ratio, where=declines)
    return weakest * ratio


def _is_abrupt(exceptions: NDArray[Any], rows: NDArray[Any], rate: NDArray[Any]) -> Mask:
    """Whether regions of so many ``rows`` have far fewer of a set's than their neighbours' ``rate`` would give."""
    return (rows * -np.log1p(-rate) >= REGION_NATS) & (exceptions <= MOST_EXCEPTIONS * rows * rate)

"""The days that a column of dates keeps to, such as month ends, the 1st and the 15th, or every other Friday.

A cycle gives each day a phase: its place in the month, say. A grid is the days of a few phases. They are chosen one at
a time, by how much likelier the column's days are if they favour that phase than if they fall anywhere.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from qtd_ray.codec.arrays import Mask, Numbers
from qtd_ray.codec.numbers.sketch import WeightedValues

_FIRST, _LAST = np.array(["1500-01-01", "2500-01-01"], "M8[D]").view(np.int64)
"""A date beyond these stands for "never" or "unknown"."""
_SURVEYED = np.arange(28 * 365 + 7)
"""After 28 years the calendar repeats, so these days show how often a phase comes by chance."""
_LEAST_SHARE, _LEAST_COVER = 0.25, 0.5
"""Of the column's days: in each phase of a grid, and in the whole of it."""
_LEAST_LIFT = 3
"""A phase has this many times its share by chance. A busy weekday does not."""
_LEAST_NATS = 14.0
"""There are about 1,500 phases, so one column in a thousand would have one this strong by chance."""


@dataclass(frozen=True, eq=False)
class Grid:
    """The days that most of a column's values fall on.

    Attributes:
        cycle: ``"weekly"`` if its weekdays are fixed, or else ``"monthly"``.
        days: All of them within the column's range, ascending, as days since 1970.
    """

    cycle: str
    days: Numbers


def _cycles(days: Numbers) -> Iterator[tuple[str, Numbers]]:
    """The phase of each day in every cycle: of some weeks; and of some months, by each way to count within one."""
    yield from (("weekly", days % period) for period in (7, 14, 28))
    dates = days.view("M8[D]")
    months = dates.astype("M8[M]")
    start, stop = months.astype("M8[D]"), (months + np.timedelta64(1, "M")).astype("M8[D]")
    since, until = (dates - start).view(np.int64), (stop - dates).view(np.int64) - 1
    working = np.is_busday(dates)
    places = (
        since,
        until,
        np.where(working, np.busday_count(start, dates), 31),
        np.where(working, np.busday_count(dates, stop), 31),
        since // 7 * 7 + days % 7,  # such as the third Friday
        until // 7 * 7 + days % 7,
    )
    for period in (1, 2, 3, 6, 12):
        yield from (("monthly", place * period + months.view(np.int64) % period) for place in places)


_CHANCES = [np.bincount(phases, minlength=35 * 12) / len(_SURVEYED) for _, phases in _cycles(_SURVEYED)]


def find_grid(points: WeightedValues, min_count: int) -> Grid | None:
    """The grid of a column with these days, if it has one. A few strays do not hide it."""
    points = points[(points.values >= _FIRST) & (points.values < _LAST)]
    if not len(points):
        return None
    # Frequent days outweigh strays, but one day is a single piece of evidence however many rows it has.
    weights = np.minimum(points.weights, 4 * min_count)
    weights *= len(points) / weights.sum()
    cycles, chosen, left = [phases for _, phases in _cycles(points.values)], [], np.ones(len(points), bool)
    while found := _likeliest(cycles, weights, left):
        chosen.append(found)
        left &= cycles[found[0]] != found[1]
    if weights[~left].sum() < _LEAST_COVER * len(points):
        return None
    days = np.arange(points.values[0], points.values[-1] + 1)
    names, phases = zip(*_cycles(days), strict=True)
    on = np.any([phases[cycle] == phase for cycle, phase in chosen], axis=0)
    return Grid("weekly" if all(names[cycle] == "weekly" for cycle, _ in chosen) else "monthly", days[on])


def _likeliest(cycles: list[Numbers], weights: Numbers, left: Mask) -> tuple[int, int] | None:
    """The cycle and the phase with the greatest log-likelihood ratio on the days that are ``left``, if it is clear."""
    total, chance = weights[left].sum(), np.array(_CHANCES).clip(1e-9)
    hits = np.array([np.bincount(phases[left], weights[left], chance.shape[1]) for phases in cycles])
    share = (hits / max(total, 1e-9)).clip(1e-9, 1 - 1e-9)
    nats = total * (share * np.log(share / chance) + (1 - share) * np.log((1 - share) / (1 - chance)))
    nats *= (hits >= _LEAST_SHARE * weights.sum()) & (share >= _LEAST_LIFT * chance)
    cycle, phase = divmod(int(nats.argmax()), chance.shape[1])
    return (cycle, phase) if nats.max() >= _LEAST_NATS else None

"""The data behind each chart: shares of rows in bins, never rows. Only values that recur are named."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qtd_ray.codec.numbers.tally import Witnesses
from qtd_ray.report.axes import Axis, Tick, label
from qtd_ray.report.fidelity import associations
from qtd_ray.report.relations import Change
from qtd_ray.report.rows import Facet, Floats, Subjects, Tables, support

_MOST_BARS = 8
_PLOTS = 3
_MOST_MAPPED = 20
_MOST_CHANGES = 50


@dataclass(frozen=True)
class Bar:
    """The share of each table's rows that have one value, or that fall in one of the report's own groups."""

    label: str
    is_value: bool
    real: float
    synthetic: float


@dataclass(frozen=True)
class Histogram:
    """The share of each table's rows in equal bins."""

    real: list[float]
    synthetic: list[float]
    ticks: list[Tick]
    log: bool


@dataclass(frozen=True)
class Distribution:
    """One facet in both tables. The bars and the histogram together hold every row."""

    bars: list[Bar] = field(default_factory=list)
    histogram: Histogram | None = None


@dataclass(frozen=True)
class Side:
    """One axis of a pair plot. A category has a tick in the middle of each bin."""

    name: str
    count: int
    ticks: list[Tick]


@dataclass(frozen=True)
class Density:
    """Two facets in both tables: the share of rows in each bin, [y][x], and 0 in a bin of too few rows to show."""

    x: Side
    y: Side
    real: list[list[float]]
    synthetic: list[list[float]]


def distribution(tables: Tables, j: int, min_count: int) -> Distribution:
    """The chart of facet ``j``."""
    facet, both = tables.facets[j], (tables.real.values[j], tables.synthetic.values[j])
    if not facet.is_number:
        groups, names = _groups(facet, both[0])
        real, synthetic = (_shares(groups[facet.codes(values)], len(names)) for values in both)
        bars = [Bar(*name, a, b) for name, a, b in zip(names, real.tolist(), synthetic.tolist(), strict=True)]
        return Distribution([bar for bar in bars if bar.real or bar.synthetic])

    def bar(text: str, is_value: bool, chosen: list[NDArray[np.bool_]]) -> list[Bar]:
        real, synthetic = (float(rows.mean()) for rows in chosen)
        return [Bar(text, is_value, real, synthetic)] if real or synthetic else []

    spikes = _spikes(both[0], tables.real.subjects, min_count)
    bars = [each for at in spikes for each in bar(label(at, facet.dated), True, [part == at for part in both])]
    missing = bar("missing", False, [np.isnan(part) for part in both])
    rest = [np.where(np.isin(part, spikes), np.nan, part) for part in both]
    bins = int(np.clip(np.sqrt(min(map(len, both))), 8, 48))
    axis = _axis(rest[0], tables.real.subjects, bins, min_count)
    if axis is None:
        return Distribution(bars + bar("other values", False, [~np.isnan(part) for part in rest]) + missing)
    real, synthetic = (_shares(axis.bins(part), axis.count) for part in rest)
    return Distribution(bars + missing, Histogram(real.tolist(), synthetic.tolist(), axis.ticks(facet.dated), axis.log))


def pairs(tables: Tables, changes: list[Change], min_count: int) -> dict[str, Any]:
    """The maps of associations, and plots of the strongest pairs and of the most changed. ``changes`` lead those."""
    real, synthetic = (associations(rows, tables.numbers) for rows in (tables.real, tables.synthetic))
    names, gap, upper = [each.name for each in tables.facets], np.abs(synthetic - real), np.triu_indices(len(real), 1)
    grades = {(names.index(each.columns[0]), names.index(each.columns[1])): each.grade for each in changes}

    def by(interest: Floats) -> Iterable[tuple[int, int]]:
        return map(tuple, np.transpose(upper)[np.argsort(-interest[upper])[: 4 * _PLOTS]].tolist())

    def plots(candidates: Iterable[tuple[int, int]]) -> list[dict[str, Any]]:
        drawn = (
            {"association": {"real": real[i, j], "synthetic": synthetic[i, j]}, "grade": grades.get((i, j), "good")}
            | vars(plot)
            for i, j in itertools.islice(candidates, 4 * _PLOTS)
            if (plot := density(tables, i, j, min_count))
        )
        return list(itertools.islice(drawn, _PLOTS))

    most_changed = list(dict.fromkeys([*grades, *by(gap)]))
    mapped = sorted(list(dict.fromkeys(itertools.chain(*most_changed, np.argsort(-gap.max(axis=1)))))[:_MOST_MAPPED])
    return {
        "changes": changes[:_MOST_CHANGES],
        "changed": len(changes),
        "strongest": plots(by(np.abs(real))),
        "most_changed": plots(most_changed),
        "mean_gap": gap[upper].mean(),
        "among": len(real),
        "names": [names[j] for j in mapped],
        "real": real[np.ix_(mapped, mapped)].tolist(),
        "synthetic": synthetic[np.ix_(mapped, mapped)].tolist(),
    }


def density(tables: Tables, i: int, j: int, min_count: int) -> Density | None:
    """The pair plot of facets ``i`` and ``j``, or None if either has too few values to be shown."""
    if len(tables.facets[i].labels or ()) > len(tables.facets[j].labels or ()):
        i, j = j, i  # labels read best down the side
    rows = min(len(tables.real), len(tables.synthetic))
    bins = int(np.clip(np.sqrt(rows / min_count / 2), 4, 48))
    across, up = _side(tables, i, bins, min_count), _side(tables, j, bins, min_count)
    if across is None or up is None:
        return None
    (x, x_bins), (y, y_bins) = across, up

    def grid(column: NDArray[np.intp], row: NDArray[np.intp], subjects: Subjects) -> list[list[float]]:
        bins = np.where((column < 0) | (row < 0), -1, row * x.count + column)
        shares = _shares(np.where(support(bins, subjects, min_count) < min_count, -1, bins), x.count * y.count)
        # The same share is blanked in both tables, so that the smaller one does not look the thinner.
        return np.where(shares >= min_count / rows, shares, 0).reshape(y.count, x.count).tolist()

    return Density(x, y, *map(grid, x_bins, y_bins, (tables.real.subjects, tables.synthetic.subjects)))


def _spikes(real: Floats, subjects: Subjects, min_count: int) -> Floats:
    """Numbers that get bars of their own: all if they are few, or else one that would flatten the histogram."""
    values, counts = np.unique(real[np.isfinite(real)], return_counts=True)
    least = 0 if len(values) <= 4 else max(counts.sum() / 4, 4 * np.sort(counts)[-2])
    spikes = values[counts >= max(least, min_count)]
    return spikes if subjects is None else spikes[Witnesses.of(real, subjects, min_count).count(spikes) == min_count]


def _axis(real: Floats, subjects: Subjects, bins: int, min_count: int) -> Axis | None:
    """Bins that are placed without a look at the values of the most extreme subjects."""
    if subjects is not None:
        finite = np.isfinite(real)
        real = real[Witnesses.of(real[finite], subjects[finite], min_count).within(real, min_count)]
    return Axis.over(real, bins, min_count)


def _side(tables: Tables, j: int, bins: int, min_count: int) -> tuple[Side, list[NDArray[np.intp]]] | None:
    """An axis for facet ``j``, and the bin on it of each real and each synthetic row."""
    facet, both = tables.facets[j], (tables.real.values[j], tables.synthetic.values[j])
    if facet.is_number:
        axis = _axis(both[0], tables.real.subjects, bins, min_count)
        if axis is None:
            return None
        return Side(facet.name, axis.count, axis.ticks(facet.dated)), [axis.bins(values) for values in both]
    groups, names = _groups(facet, both[0])
    grouped = [groups[facet.codes(values)] for values in both]
    used = np.flatnonzero(np.bincount(np.concatenate(grouped)))
    ticks = [((k + 0.5) / len(used), names[group][0]) for k, group in enumerate(used)]
    return Side(facet.name, len(used), ticks), [np.searchsorted(used, part) for part in grouped]


def _groups(facet: Facet, real: Floats) -> tuple[NDArray[np.intp], list[tuple[str, bool]]]:
    """The group of each code, and each group's name with whether it is a value. The commonest values stand alone."""
    labels = facet.labels or ()
    counts = np.bincount(facet.codes(real), minlength=len(labels))[: len(labels)]
    shown = np.arange(len(labels)) if len(labels) <= _MOST_BARS + 1 else np.argsort(-counts, kind="stable")[:_MOST_BARS]
    groups = np.full(len(labels) + 2, len(shown))
    groups[shown] = np.arange(len(shown))
    groups[-2:] += [1, 2]
    own = [f"{len(labels) - len(shown):,} more values", "rare or unseen", "missing"]
    return groups, [(labels[k], True) for k in shown] + [(name, False) for name in own]


def _shares(bins: NDArray[np.intp], count: int) -> Floats:
    return np.bincount(bins[bins >= 0], minlength=count) / len(bins)

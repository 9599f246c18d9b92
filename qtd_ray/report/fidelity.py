"""How far apart two tables are, column by column (shape) and pair by pair (trend). Errors are in per cent."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qtd_ray.report.rows import LARGEST, Facet, Floats, Rows, Tables

MOST_ROWS = 200_000
MOST_PAIRED = 250
"""Pairs are formed among this many facets at most, since their number grows as the square."""

_PAIR_BUDGET = 150_000_000  # pairs × rows
_TREND_BINS = 10
_LEVELS = 12


@dataclass(frozen=True, eq=False)
class Errors:
    """One measure, taken of the synthetic rows and of real rows alike.

    Attributes:
        each: The synthetic rows' error in each facet or pair. NaN where it is undefined.
        floor: The mean error between two samples of real rows.
        fresh: The floor, rescaled to the number of synthetic rows: what a perfect synthesizer would score.
    """

    each: Floats
    floor: float
    fresh: float

    @property
    def mean(self) -> float:
        """The mean of the defined errors."""
        return _mean(self.each)


def shape(tables: Tables) -> Errors:
    """Per facet: the Kolmogorov–Smirnov distance of a number, or the total variation of a category."""
    return _errors(_shape_errors, tables.select(np.arange(len(tables.facets)), MOST_ROWS))


def trend(tables: Tables) -> Errors:
    """Per pair: half the Pearson gap of two numbers, else the total variation of the contingency table."""
    return _errors(_trend_errors, tables)


def for_pairs(tables: Tables, rng: np.random.Generator) -> Tables:
    """A random choice of facets, and few enough rows, to keep a pass over all their pairs within its budget."""
    facets = np.sort(rng.permutation(len(tables.facets))[:MOST_PAIRED])
    return tables.select(facets, min(MOST_ROWS, 2 * _PAIR_BUDGET // len(facets) ** 2))


def associations(rows: Rows, numbers: NDArray[np.bool_]) -> Floats:
    """(F, F): Spearman's ρ between two numbers, and Cramér's V where there is a category. 0 where undefined."""
    matrix = pearson(np.where(np.isnan(rows.values), np.nan, rows.ranks))
    deciles = np.where(rows.ranks < 0, _LEVELS - 1, rows.ranks * 10)
    levels = np.where(numbers[:, None], deciles, np.minimum(rows.ranks, _LEVELS - 1)).astype(np.intp)
    slots = (np.arange(len(levels))[:, None] * _LEVELS + levels) * _LEVELS
    for j in np.flatnonzero(~numbers):
        counts = np.bincount((slots + levels[j]).ravel(), minlength=len(levels) * _LEVELS**2)
        matrix[j] = matrix[:, j] = _cramers_v(counts.reshape(-1, _LEVELS, _LEVELS))
    np.fill_diagonal(matrix, 1)
    return np.nan_to_num(matrix)


def _errors(measure: Callable[[tuple[Facet, ...], Rows, Rows], Floats], tables: Tables) -> Errors:
    def spread(a: Rows, b: Rows) -> float:
        return (1 / len(a) + 1 / len(b)) ** 0.5

    floor = measure(tables.facets, *tables.real_pair)
    fresh = floor * spread(tables.real, tables.synthetic) / spread(*tables.real_pair)
    each = measure(tables.facets, tables.real, tables.synthetic)
    return Errors(each, _mean(floor), _mean(fresh))


def _mean(errors: Floats) -> float:
    defined = errors[~np.isnan(errors)]
    return float(defined.mean()) if len(defined) else 0.0


def _shape_errors(facets: tuple[Facet, ...], real: Rows, other: Rows) -> Floats:
    return 100 * np.array(
        [
            _ks(a, b) if facet.is_number else _total_variation(facet.codes(a), facet.codes(b))
            for facet, a, b in zip(facets, real.values, other.values, strict=True)
        ]
    )


def _trend_errors(facets: tuple[Facet, ...], real: Rows, other: Rows) -> Floats:
    # A correlation that is lost because a column became constant is an error; one that never existed is not.
    errors = np.abs(pearson(real.values) - np.nan_to_num(pearson(other.values))) / 2
    cells = [_trend_cells(facet, a, b) for facet, a, b in zip(facets, real.values, other.values, strict=True)]
    sizes = [max(a.max(), b.max()) + 1 for a, b in cells]
    for i, j in itertools.combinations(range(len(facets)), 2):
        if not (facets[i].is_number and facets[j].is_number):
            errors[i, j] = _total_variation(*(x * sizes[j] + y for x, y in zip(cells[i], cells[j], strict=True)))
    return 100 * errors[np.triu_indices(len(facets), 1)]


def _trend_cells(facet: Facet, real: Floats, other: Floats) -> list[NDArray[np.intp]]:
    if not facet.is_number:
        return [facet.codes(real), facet.codes(other)]
    finite = real[np.isfinite(real)].clip(-LARGEST, LARGEST)
    edges = np.linspace(finite.min(), finite.max(), _TREND_BINS + 1)[1:-1] if len(finite) else finite
    return [np.where(np.isnan(values), _TREND_BINS, np.digitize(values, edges)) for values in (real, other)]


def _ks(a: Floats, b: Floats) -> float:
    a, b = (np.sort(values[~np.isnan(values)]) for values in (a, b))
    if not len(a) or not len(b):
        return float(len(a) != len(b))
    points = np.concatenate([a, b])
    return np.abs(np.searchsorted(a, points, "right") / len(a) - np.searchsorted(b, points, "right") / len(b)).max()


def _total_variation(a: NDArray[np.intp], b: NDArray[np.intp]) -> float:
    if max(a.max(), b.max()) > 20 * (len(a) + len(b)):  # two many-level categories: count only the pairs that occur
        a, b = np.split(np.unique(np.concatenate([a, b]), return_inverse=True)[1], [len(a)])
    size = max(a.max(), b.max()) + 1
    return np.abs(np.bincount(a, minlength=size) / len(a) - np.bincount(b, minlength=size) / len(b)).sum() / 2


def pearson(values: NDArray[np.floating]) -> Floats:
    """(F, F): each pair's correlation over the rows where both are finite. NaN where either is constant."""
    finite = np.isfinite(values)
    x, known = np.where(finite, values, 0).astype(np.float64), finite.astype(np.float64)
    with np.errstate(all="ignore"):
        x = np.nan_to_num(x / np.abs(x).max(axis=1, keepdims=True))  # so that squares of 1e300 do not overflow
        x = np.nan_to_num(x - x.sum(axis=1, keepdims=True) / known.sum(axis=1, keepdims=True)) * known
        rows, sums, squares = known @ known.T, x @ known.T, x**2 @ known.T
        spread = squares - sums**2 / rows
        spread[spread <= 1e-12 * squares] = np.nan
        return ((x @ x.T - sums * sums.T / rows) / np.sqrt(spread * spread.T)).clip(-1, 1)


def _cramers_v(counts: NDArray[np.intp]) -> Floats:
    """Of each of a stack of contingency tables, less the part of χ² that is chance, so that table sizes may differ."""
    down, across = counts.sum(axis=2), counts.sum(axis=1)
    free_down, free_across = (down > 0).sum(axis=1) - 1, (across > 0).sum(axis=1) - 1
    expected = (down[:, :, None] * across[:, None, :]).clip(min=1)
    ratios = counts**2 / expected
    phi_squared = ratios.sum(axis=(1, 2)) - 1
    by_chance = free_down * free_across / (counts[0].sum() - 1)
    return np.sqrt((phi_squared - by_chance).clip(0) / np.minimum(free_down, free_across).clip(1))

"""Each column's grade. Unlike the score ``shape``, it sees a number's nulls, and a value that has all but gone."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from qtd_ray.report.fidelity import MOST_ROWS, Errors
from qtd_ray.report.grades import FALSE_ALARMS, Excess, Grade, g_statistic, graded, sigmas, worst
from qtd_ray.report.rows import Tables

_FAIR, _POOR = 3, 10  # per cent of the rows
_LEAST_SHARE = 0.005


@dataclass(frozen=True)
class ColumnError:
    """How far one facet is from the real one.

    Attributes:
        error: In per cent: its ``shape``, or the change in its share of nulls if that is more.
        cause: What is wrong with it, in words, if anything is.
    """

    name: str
    error: float
    grade: Grade
    cause: str


def errors(tables: Tables, shape: Errors) -> list[ColumnError]:
    """One for each facet."""
    sampled, design_effect = tables.select(np.arange(len(tables.facets)), MOST_ROWS), tables.design_effect
    return [_error(sampled, j, float(error), design_effect) for j, error in enumerate(shape.each)]


def _error(tables: Tables, j: int, shape: float, design_effect: float) -> ColumnError:
    facet, tests, both = tables.facets[j], 2 * len(tables.facets), (tables.real, tables.synthetic)
    nulls = Excess.of(np.isnan(tables.synthetic.values[j]), np.isnan(tables.real.values[j]), design_effect)
    emptied = 100 * abs(nulls.share - nulls.expected)
    if facet.is_number:
        known = np.array([np.count_nonzero(~np.isnan(rows.values[j])) for rows in both])
        # The Dvoretzky–Kiefer–Wolfowitz bound on the Kolmogorov–Smirnov distance.
        by_chance = np.sqrt(np.log(tests / FALSE_ALARMS) / 2 * (1 / known.clip(1)).sum() * design_effect)
        differs, swing = shape > 100 * by_chance, 0.0
    else:
        size = len(facet.labels or ()) + 2
        counts = np.array([np.bincount(rows.ranks[j].astype(np.intp), minlength=size) for rows in both])
        counts = counts[:, counts.any(axis=0)]
        differs = special.chdtrc(counts.shape[1] - 1, g_statistic(counts) / design_effect) < FALSE_ALARMS / tests
        swing = _largest_swing(counts, tests, design_effect)

    causes = {
        f"{nulls.share:.0%} empty, against {nulls.expected:.0%}": (
            graded(emptied, fair=_FAIR, poor=_POOR) if abs(nulls.z) > sigmas(tests) else "good"
        ),
        f"{shape:.0f}% of its rows are out of place": graded(shape, fair=_FAIR, poor=_POOR) if differs else "good",
        "a value has become far more or less common": graded(swing, fair=2, poor=10),
    }
    grade = worst(causes.values())
    cause = "" if grade == "good" else next(text for text, own in causes.items() if own == grade)
    return ColumnError(facet.name, max(shape, emptied), grade, cause)


def _largest_swing(counts: np.ndarray, tests: int, design_effect: float) -> float:
    """The greatest factor by which a value's share changes beyond doubt, from the (2, K) counts of the two tables."""
    rows = counts.sum(axis=1, keepdims=True)
    z, shares = np.sqrt(g_statistic([counts, rows - counts]) / design_effect), (counts + 0.5) / rows
    certain = (z > sigmas(tests * len(z))) & (shares.max(axis=0) >= _LEAST_SHARE)
    return float((shares.max(axis=0) / shares.min(axis=0))[certain].max(initial=1))

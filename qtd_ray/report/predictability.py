"""How well each column of real rows is predicted from all the others, by a model of real or of synthetic rows.

The model is an additive ridge regression, with a broken line in each number. One inverse gives it for every column at
once: with P = (XᵀX + λI)⁻¹, the residuals of the terms j on all other terms are P_jj⁻¹ · P_j· · x.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qtd_ray.report.grades import Grade, graded, severity, sigmas
from qtd_ray.report.rows import Floats, Rows
from qtd_ray.report.terms import Terms

_KNOTS = (0.25, 0.5, 0.75)
_MOST_ROWS = 10_000
_LEAST_LOSS = 0.05


@dataclass(frozen=True)
class Predictability:
    """The share of a facet's variance in real rows that is explained (R²), after learning from each table.

    The variance is that of a number's rank, or of the indicators of a category's values.
    """

    name: str
    real: float
    synthetic: float
    grade: Grade


def of_each(terms: Terms) -> list[Predictability]:
    """Of each facet that varies, worst first. It is tested on the holdout, or else on real rows set aside."""
    if len(set(terms.facets)) < 2:
        return []
    tables, (learnt, test) = terms.tables, terms.tables.real_pair
    rows, test = min(len(learnt), len(tables.synthetic), _MOST_ROWS), test[:_MOST_ROWS]
    x, owners = _basis(terms, test)
    real, synthetic = (_losses(_basis(terms, part[:rows])[0], x, owners, terms) for part in (learnt, tables.synthetic))
    # The two models differ by their training rows about as much as their losses do by the test rows.
    spread = np.sqrt((1 / rows + 1 / len(test)) * tables.design_effect)
    found = []
    for j in real:
        if (variance := x[: len(terms.each)][terms.facets == j].var(axis=1).sum()) > 1e-9:
            best, own = (max(0.0, float(1 - losses[j].mean() / variance)) for losses in (real, synthetic))
            by_chance = sigmas(len(real)) * (synthetic[j] - real[j]).std() / variance * spread
            grade = graded(
                best - own,
                fair=max(0.1 * best, _LEAST_LOSS),
                poor=max(0.3 * best, 2 * _LEAST_LOSS),
                by_chance=by_chance,
            )
            found.append(Predictability(tables.facets[j].name, best, own, grade))
    return sorted(found, key=lambda each: severity(each.grade, each.real - each.synthetic * (each.grade != "good")))


def _basis(terms: Terms, rows: Rows) -> tuple[Floats, NDArray[np.intp]]:
    """(D, B) the terms, and then hinges of the ranks; and (D,) the facet of each."""
    x, ranked = np.nan_to_num(terms.matrix(rows), nan=0.5).astype(float), [each.value is None for each in terms.each]
    hinges = [(x[ranked] - knot).clip(0) for knot in _KNOTS]
    return np.vstack([x, *hinges]), np.r_[terms.facets, np.tile(terms.facets[ranked], len(_KNOTS))]


def _losses(learnt: Floats, test: Floats, owners: NDArray[np.intp], terms: Terms) -> dict[int, Floats]:
    """By facet, the squared error of its terms in each test row."""
    mean = learnt.mean(axis=1, keepdims=True)
    centred = learnt - mean
    gram = centred @ centred.T
    penalty = max(np.trace(gram) / learnt.shape[1] / 2, 1e-3)  # A prior that spreads the signal over all the terms.
    precision = np.linalg.inv(gram + penalty * np.eye(len(gram)))
    scaled, losses = precision @ (test - mean), {}
    for j in np.unique(owners).tolist():
        own = np.flatnonzero(owners == j)
        residuals = np.linalg.inv(precision[np.ix_(own, own)])[own < len(terms.each)] @ scaled[own]
        losses[j] = np.square(residuals).sum(axis=0)
    return losses

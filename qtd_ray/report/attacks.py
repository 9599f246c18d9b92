"""What someone learns of real people from the synthetic rows nearest to them.

Each attack is run on training rows and on held-out ones. What works on both is knowledge of the population, which
synthetic rows are meant to give. Only what works better on the training rows is a leak.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from qtd_ray.report import neighbours
from qtd_ray.report.grades import Excess, Grade, graded, severity, sigmas
from qtd_ray.report.rows import Rows, Tables

_MEMBERS = 2000
_VICTIMS = 1000
_FOLDS = 4
_CLOSE = 0.05  # of a number's rank
_FALSE_CLAIMS = 0.01


@dataclass(frozen=True)
class Membership:
    """An attacker has a person's row, and claims that it was trained on if a synthetic row lies close to it.

    Attributes:
        auc: How well that distance tells training rows from held-out ones: 0.5 if not at all.
        noise: The standard deviation of ``auc`` if it does not.
        training: The share of training rows that are claimed, by an attacker who is seldom wrong.
        holdout: The share of held-out rows that are.
    """

    auc: float
    noise: float
    training: float
    holdout: float
    grade: Grade


@dataclass(frozen=True)
class Inference:
    """An attacker knows three quarters of a person's columns, and reads this one off the nearest synthetic row.

    Attributes:
        training: The share of right guesses for training rows. A number is right within 5 percentiles.
        holdout: The same for held-out rows.
    """

    name: str
    training: float
    holdout: float
    grade: Grade


def membership(tables: Tables, holdout: Rows) -> Membership:
    ranks, trained = _victims(tables.real, holdout, _MEMBERS)
    nearest = neighbours.search(tables.synthetic.ranks, ranks, tables.numbers)[0]
    distances = neighbours.distances(ranks, tables.synthetic.ranks[:, nearest], tables.numbers)
    auc = float(roc_auc_score(trained, -distances))
    noise = float(np.sqrt((1 / np.bincount(trained)).sum() / 12 * tables.design_effect))  # Mann and Whitney's
    claimed = distances < np.quantile(distances[~trained], _FALSE_CLAIMS, method="higher")
    grade = graded(auc - 0.5, fair=0.05, poor=0.15, by_chance=sigmas() * noise)
    return Membership(auc, noise, claimed[trained].mean(), claimed[~trained].mean(), grade)


def attributes(tables: Tables, holdout: Rows) -> list[Inference]:
    """One for each facet, worst first. None if there is only one column, which leaves the attacker nothing to know."""
    ranks, trained = _victims(tables.real, holdout, _VICTIMS)
    folds = np.unique([facet.column for facet in tables.facets], return_inverse=True)[1] % _FOLDS
    found = []
    for fold in np.unique(folds) if folds.any() else ():
        known = folds != fold
        nearest = neighbours.search(tables.synthetic.ranks[known], ranks[known], tables.numbers[known])[0]
        for j in np.flatnonzero(~known):
            right = np.abs(tables.synthetic.ranks[j, nearest] - ranks[j]) <= _CLOSE
            excess = Excess.of(right[trained], right[~trained], tables.design_effect)
            grade = excess.grade(len(tables.facets), fair=0.05, poor=0.2)
            found.append(Inference(tables.facets[j].name, excess.share, excess.expected, grade))
    return sorted(found, key=lambda each: severity(each.grade, each.training - each.holdout))


def _victims(real: Rows, holdout: Rows, most: int) -> tuple[neighbours.Ranks, NDArray[np.bool_]]:
    """The (F, B) ranks of some rows of each, and which of them were trained on."""
    parts = real.ranks[:, :most], holdout.ranks[:, :most]
    return np.hstack(parts), np.repeat([True, False], [part.shape[1] for part in parts])

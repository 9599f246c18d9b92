"""Two tests by boosted trees: detection, which tells the tables apart; and utility, which trains on synthetic rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import r2_score, roc_auc_score, roc_curve
from sklearn.model_selection import PredefinedSplit, StratifiedKFold, cross_val_predict

from qtd_ray.report.grades import Grade, graded, sigmas
from qtd_ray.report.rows import LARGEST, Floats, Rows, Tables

_DETECTION_ROWS = 10_000
_UTILITY_ROWS = 30_000
_MOST_CELLS = 500_000
_FEWEST_ROWS = 2_000
_MOST_CATEGORIES = 250
_MOST_CLASSES = 8


@dataclass(frozen=True)
class Detection:
    """How well the trees tell two tables apart, on rows that they were not fitted to.

    Attributes:
        auc: The area under the ROC curve: 0.5 if they cannot, 1 if they always can.
        noise: About the standard deviation of ``auc`` when they cannot.
        rows: How many rows of each table they had.
        curve: The true positive rate at evenly spaced false positive rates from 0 to 1.
    """

    auc: float
    noise: float
    rows: int
    curve: list[float]

    @property
    def grade(self) -> Grade:
        """An AUC below 0.5 counts as good: copies cause it, and they have their own check."""
        return graded(self.auc - 0.5, fair=0.05, poor=0.25, by_chance=sigmas() * self.noise)


@dataclass(frozen=True)
class Utility:
    """How well trees predict a column of real rows, having learnt from real or from synthetic rows.

    Attributes:
        target: The column.
        metric: "AUC" for a category, averaged over its classes, or "R²" for a number.
        chance: What a constant guess scores.
        real: The score after learning from real rows.
        synthetic: The score after learning from as many synthetic rows.
        rows: How many rows each learnt from.
        noise: About the standard deviation of the difference, if the synthetic rows were fresh real ones.
    """

    target: str
    metric: str
    chance: float
    real: float
    synthetic: float
    rows: int
    noise: float


def detection(tables: Tables, seed: int) -> tuple[Detection, Detection]:
    """Synthetic against real rows, then real against real.

    The real rows are the holdout if there is one. Against the training rows, a copier would look perfect.
    """
    real = tables.real if tables.holdout is None else tables.holdout
    rows = min(len(real), len(tables.synthetic), _affordable(tables, _DETECTION_ROWS))
    first, second = tables.real_pair
    return (
        _detect(real[:rows], tables.synthetic[:rows], tables.numbers, seed),
        _detect(first[:rows], second[:rows], tables.numbers, seed),
    )


def utility(tables: Tables, target: str, seed: int) -> Utility:
    """Learn ``target`` from the other columns, and test on the holdout, or else on real rows set aside."""
    own = [j for j, facet in enumerate(tables.facets) if facet.column == target and not facet.part]
    others = np.array([facet.column != target for facet in tables.facets])
    if not own or not others.any():
        raise ValueError(f"cannot predict {target!r}: a target is a number, date or category, beside other columns")
    parts = (*tables.real_pair, tables.synthetic)
    real, test, synthetic = (part[np.flatnonzero(np.isfinite(part.values[own[0]]))[:_UTILITY_ROWS]] for part in parts)
    rows = min(len(real), len(synthetic), _affordable(tables, _UTILITY_ROWS))
    if rows < 2 or len(np.unique(test.values[own[0]])) < 2:
        raise ValueError(f"cannot predict {target!r}: it is constant or nearly always empty; choose another target")

    is_number = tables.numbers[own[0]] and len(np.unique(real.values[own[0]])) > 2
    answer = _amounts if is_number else _classes
    learner = HistGradientBoostingRegressor if is_number else HistGradientBoostingClassifier
    numbers, truth = tables.numbers[others], answer(test.values[own[0]], real.values[own[0]])

    def learn_from(part: Rows) -> float:
        trees = learner(
            max_iter=50, learning_rate=0.15, early_stopping=False, categorical_features=~numbers, random_state=seed
        )
        trees.fit(_inputs(part.ranks[others], numbers), answer(part.values[own[0]], real.values[own[0]]))
        questions = _inputs(test.ranks[others], numbers)
        if is_number:
            return float(r2_score(truth, trees.predict(questions)))
        chances = dict(zip(trees.classes_, trees.predict_proba(questions).T, strict=False))
        aucs = [roc_auc_score(truth == k, chances[k]) if k in chances else 0.5 for k in np.unique(truth)]
        return float(np.mean(aucs))

    metric, chance = ("R²", 0.0) if is_number else ("AUC", 0.5)
    # An AUC is about as noisy as the mean of a uniform rank over the rows of its class.
    variance = 1.0 if is_number else np.mean(len(truth) / np.unique(truth, return_counts=True)[1]) / 12
    noise = float(np.sqrt(variance * (1 / rows + 1 / len(test)) * tables.design_effect))
    return Utility(target, metric, chance, learn_from(real[:rows]), learn_from(synthetic[:rows]), rows, noise)


def _affordable(tables: Tables, most: int) -> int:
    return min(most, max(_FEWEST_ROWS, _MOST_CELLS // len(tables.facets)))


def _inputs(ranks: NDArray[np.float32], numbers: NDArray[np.bool_]) -> NDArray[np.float32]:
    return np.where(numbers[:, None], ranks, np.minimum(ranks, _MOST_CATEGORIES)).T


def _detect(a: Rows, b: Rows, numbers: NDArray[np.bool_], seed: int) -> Detection:
    rows = min(len(a), len(b))
    inputs = _inputs(np.hstack([a.ranks[:, :rows], b.ranks[:, :rows]]), numbers)
    label = np.repeat([0, 1], rows)
    trees = HistGradientBoostingClassifier(
        max_iter=300, early_stopping=True, categorical_features=~numbers, random_state=seed
    )
    folds = StratifiedKFold(3, shuffle=True, random_state=seed)
    groups = [each[:rows].groups for each in (a, b)]
    if a.subjects is not None:  # Else the trees would know a real row by its subject's others.
        folds = PredefinedSplit(np.concatenate(groups) % 3)
    belief = cross_val_predict(trees, inputs, label, cv=folds, method="predict_proba")[:, 1]
    curve = np.interp(np.linspace(0, 1, 101), *roc_curve(label, belief)[:2])
    # Mann–Whitney's variance is 1 / (6·rows), or more by subject. Cross-validation about doubles it, as each row also
    # trains two folds.
    noise = (sum(np.square(np.bincount(each)).sum() for each in groups) / 6) ** 0.5 / rows
    return Detection(float(roc_auc_score(label, belief)), noise, rows, curve.tolist())


def _amounts(values: Floats, real: Floats) -> Floats:
    """Clipped and scaled, so that one outlier does not decide R²."""
    low, high = np.quantile(real.clip(-LARGEST, LARGEST), [0.001, 0.999], method="nearest")
    return (values.clip(low, high) - low) / (high - low or 1)


def _classes(values: Floats, real: Floats) -> NDArray[np.intp]:
    """The commonest real values each as a class, and the rest as one more."""
    kinds, counts = np.unique(real, return_counts=True)
    matches = values[:, None] == kinds[np.argsort(-counts)[:_MOST_CLASSES]]
    return np.where(matches.any(axis=1), matches.argmax(axis=1), _MOST_CLASSES)

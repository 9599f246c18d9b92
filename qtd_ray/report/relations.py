"""Relations between two columns: every pair, by the correlations of its terms; and each column's strongest effect."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from qtd_ray.report.fidelity import pearson
from qtd_ray.report.grades import WORST_FIRST, Grade, graded, sigmas
from qtd_ray.report.rows import Floats, Rows
from qtd_ray.report.terms import Terms

_FAIR, _POOR = 0.1, 0.25  # of a correlation
_FEWEST_ROWS = 10
_WEAKEST = 0.1
_INTERVAL = 1.96
_CANDIDATES = 20
"""An effect was picked for being the strongest, which flatters it. So it counts as this many tests."""


@dataclass(frozen=True)
class Change:
    """The two terms of a pair of facets whose correlation changes most, if that is beyond chance.

    Attributes:
        columns: The names of the facets.
        terms: The texts of the terms.
    """

    columns: tuple[str, str]
    terms: tuple[str, str]
    real: float
    synthetic: float
    grade: Grade

    @property
    def name(self) -> str:
        return " with ".join(self.columns)


@dataclass(frozen=True)
class Contrast:
    """The shares of rows with an outcome where a condition holds, and elsewhere.

    Attributes:
        effect: Their difference.
        margin: Half the width of its 95% interval, by Agresti and Caffo's method.
    """

    where: float
    elsewhere: float
    effect: float
    margin: float

    @classmethod
    def of(cls, outcome: NDArray[np.bool_], condition: NDArray[np.bool_], design_effect: float) -> Contrast:
        rows, hits = (np.bincount(each, minlength=2)[::-1] for each in (condition, condition[outcome]))
        overall = int(hits.sum()) / max(int(rows.sum()), 1)
        where, elsewhere = np.where(rows > 0, hits / rows.clip(1), overall).tolist()
        shrunk = (hits + 1) / (rows + 2)
        variance = (shrunk * (1 - shrunk) / (rows + 2)).sum() * design_effect
        return cls(where, elsewhere, where - elsewhere, _INTERVAL * float(np.sqrt(variance)))


@dataclass(frozen=True)
class Effect:
    """How much more often an ``outcome`` is true where a ``condition`` is. A number is high in its upper half.

    Attributes:
        name: Its facets, as in "smoker on weight".
    """

    name: str
    outcome: str
    condition: str
    real: Contrast
    synthetic: Contrast
    grade: Grade

    @property
    def order(self) -> tuple[int, bool, float]:
        """The worst and then the strongest come first. But one that has no exception is a rule, and listed as such."""
        return WORST_FIRST.index(self.grade), self.real.where in (0, 1), -abs(self.real.effect)


@dataclass(frozen=True, eq=False)
class _Correlations:
    """(T, T) matrices of one table.

    Attributes:
        r: Each correlation, over the rows that have both terms.
        filled: The same with each null at the mean, for which the noise is known.
        variance: That of ``filled``, by the delta method. It is infinite if a term varies in too few rows to tell.
        null_variance: What it would be if the terms were unrelated.
    """

    r: Floats
    filled: Floats
    variance: Floats
    null_variance: Floats

    @classmethod
    def of(cls, terms: NDArray[np.float32]) -> _Correlations:
        known = ~np.isnan(terms)
        mean = np.nansum(terms, axis=1, dtype=float) / known.sum(axis=1).clip(1)
        x = np.where(known, terms - mean[:, None].astype(np.float32), np.float32(0))
        x /= x.std(axis=1, keepdims=True).clip(1e-6)
        squares = x * x
        r, m22, m31 = ((a @ b.T).astype(float) / x.shape[1] for a, b in ((x, x), (squares, squares), (squares * x, x)))
        m4 = np.diag(m22)
        variance = m22 - r * (m31 + m31.T) + r**2 / 4 * (m4[:, None] + 2 * m22 + m4)
        thin = (x.shape[1] < _FEWEST_ROWS * m4) | (m4 < 0.5)  # An indicator's kurtosis is about 1 / its share.
        unknown = np.where(thin[:, None] | thin, np.inf, 0)
        paired = r if known.all() else np.nan_to_num(pearson(terms))
        return cls(paired, r, variance.clip(0.25) + unknown, m22.clip(1) + unknown)


@dataclass(frozen=True, eq=False)
class Relations:
    """The correlations of all pairs of terms in both tables."""

    terms: Terms

    @cached_property
    def _both(self) -> list[_Correlations]:
        return [_Correlations.of(self.terms.matrix(rows)) for rows in self._rows]

    @property
    def _rows(self) -> tuple[Rows, Rows]:
        return self.terms.tables.real, self.terms.tables.synthetic

    @property
    def _sigmas(self) -> float:
        """For all pairs and both signs."""
        return sigmas(len(self.terms.each) ** 2)

    @property
    def _noise(self) -> float:
        """The standard deviation of the change in a weak correlation."""
        return (sum(1 / len(rows) for rows in self._rows) * self.terms.tables.design_effect) ** 0.5

    def notes(self) -> list[str]:
        """A warning, if a change that would be poor could pass for chance."""
        if (hidden := min(self._sigmas * self._noise, 1)) <= _POOR or len(set(self.terms.facets)) < 2:
            return []
        return [f"With so little data, a weak correlation could change by {hidden:.1f} and still pass for chance."]

    def changes(self) -> list[Change]:
        """The pairs that are not good, worst first."""
        (real, synthetic), tables, facets = self._both, self.terms.tables, self.terms.facets
        by_chance = self._sigmas * self._noise * np.sqrt(np.maximum(real.variance, synthetic.variance))
        gaps = np.abs(synthetic.r - real.r) * (np.abs(synthetic.filled - real.filled) > by_chance)
        changed = np.argwhere((gaps > _FAIR) & (facets[:, None] < facets))
        changes: dict[tuple[str, str], Change] = {}
        for i, j in changed[np.argsort(-gaps[*changed.T], kind="stable")]:
            if (names := (tables.facets[facets[i]].name, tables.facets[facets[j]].name)) not in changes:
                texts, grade = (
                    (self.terms.each[i].text, self.terms.each[j].text),
                    graded(gaps[i, j], fair=_FAIR, poor=_POOR),
                )
                changes[names] = Change(names, texts, real.r[i, j], synthetic.r[i, j], grade)
        return list(changes.values())

    def effects(self, min_count: int, target: str | None) -> list[Effect]:
        """For each facet, the real table's strongest effect on it, if it has one. The worst come first."""
        real, tables, facets = self._both[0], self.terms.tables, self.terms.facets
        by_chance = self._sigmas * np.sqrt(real.null_variance * tables.design_effect / len(tables.real))
        strength = np.abs(real.filled) * (np.abs(real.filled) > by_chance.clip(_WEAKEST)) * (facets[:, None] != facets)
        found: dict[frozenset[int], Effect | None] = {}
        for facet in sorted(set(facets), key=lambda facet: tables.facets[facet].column != target):
            own = np.flatnonzero(facets == facet)
            row, j = divmod(int(strength[own].argmax()), len(facets))
            if strength[own[row], j] and (pair := frozenset((facet, facets[j]))) not in found:
                found[pair] = self._effect(int(own[row]), j, min_count)
        return sorted(filter(None, found.values()), key=lambda each: each.order)

    def _effect(self, i: int, j: int, min_count: int) -> Effect | None:
        """That of term ``j`` on term ``i``; None if either side of it has too few subjects to be shown."""
        tables, pair = self.terms.tables, (self.terms.each[i], self.terms.each[j])
        middles = np.array([[np.nanmean(term.of(tables.real))] for term in pair])
        contrasts = []
        for rows in self._rows:
            values = np.array([term.of(rows) for term in pair])
            known = ~np.isnan(values).any(axis=0)
            outcome, condition = values[:, known] > middles
            sides = (rows.groups[known][side] for side in (condition, ~condition))
            if rows is tables.real and min(np.count_nonzero(np.bincount(side)) for side in sides) < min_count:
                return None
            contrasts.append(Contrast.of(outcome, condition, tables.design_effect))
        real, synthetic = contrasts
        size, noise = abs(real.effect), float(np.hypot(real.margin, synthetic.margin)) / _INTERVAL
        by_chance = sigmas(_CANDIDATES * len(tables.facets)) * noise
        grade = graded(abs(synthetic.effect - real.effect), fair=size / 4, poor=size / 2, by_chance=by_chance)
        name = " on ".join(tables.facets[term.facet].name for term in pair[::-1])
        return Effect(name, pair[0].text, pair[1].text, real, synthetic, grade) if size > real.margin else None

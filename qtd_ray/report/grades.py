"""Grades, and how much of a difference is put down to chance.

A check is graded by its worst column, pair or rule. The worst of many is large by chance alone, so a difference counts
only beyond the noise that all of them together would pass once in a thousand reports (Bonferroni's bound).
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

Grade = Literal["good", "unknown", "fair", "poor"]

WORST_FIRST: tuple[Grade, ...] = ("poor", "fair", "unknown", "good")
FALSE_ALARMS = 0.001


def sigmas(tests: int = 1) -> float:
    """How many standard deviations chance may explain in the worst of so many one-sided tests.

    >>> [round(sigmas(tests), 1) for tests in (1, 100, 10_000)]
    [3.1, 4.3, 5.2]
    """
    return float(-special.ndtri(FALSE_ALARMS / max(tests, 1)))


def graded(size: float, *, fair: float, poor: float, by_chance: float = 0.0) -> Grade:
    """Good up to ``fair``, or to what chance explains if that is more; and poor only above both it and ``poor``.

    >>> [graded(0.3, fair=0.1, poor=0.25, by_chance=noise) for noise in (0.2, 0.4)]
    ['poor', 'good']
    """
    return "good" if size <= max(fair, by_chance) else "fair" if size <= poor else "poor"


def worst(grades: Iterable[Grade]) -> Grade:
    return min(grades, key=WORST_FIRST.index, default="good")


def severity(grade: Grade, size: float) -> tuple[int, float]:
    """A key that sorts the worst grade first, and within a grade the largest size."""
    return WORST_FIRST.index(grade), -size


def g_statistic(counts: ArrayLike) -> NDArray[np.float64]:
    """Of contingency tables in the first two axes. It is nearer to χ² than Pearson's statistic if counts are small."""
    found = np.asarray(counts, float)
    expected = found.sum(axis=0) * found.sum(axis=1, keepdims=True) / found.sum(axis=(0, 1))
    return 2 * special.rel_entr(found, expected).sum(axis=(0, 1)).clip(0)


@dataclass(frozen=True)
class Excess:
    """A share of some rows, beside the share that is ``expected`` from others.

    Attributes:
        z: By how many standard deviations it is the larger.
    """

    share: float
    expected: float
    z: float

    @classmethod
    def of(cls, found: NDArray[np.bool_], expected: NDArray[np.bool_], design_effect: float) -> Excess:
        """From whether each row of the two counts."""
        g = g_statistic([[np.count_nonzero(each), np.count_nonzero(~each)] for each in (found, expected)])
        share, other = float(found.mean()), float(expected.mean())
        return cls(share, other, float(np.copysign(np.sqrt(g / design_effect), share - other)))

    def grade(self, tests: int, *, fair: float, poor: float) -> Grade:
        """Of the difference, as the worst of so many."""
        return graded(self.share - self.expected, fair=fair, poor=poor) if self.z > sigmas(tests) else "good"

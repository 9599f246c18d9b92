"""Whether the synthetic rows repeat the training rows, or lie nearer to them than to held-out ones.

If the synthesizer learnt only the law of the data, the training and held-out rows are exchangeable: whichever real
row is nearest to a synthetic one, it is a training row with the chance of any other. That holds for any notion of
"nearest" that is blind to which is which.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qtd_ray.report.grades import Excess, Grade
from qtd_ray.report.neighbours import search
from qtd_ray.report.rows import Floats, Rows, Tables, support

_QUERIES = 10_000


@dataclass(frozen=True)
class Copies:
    """Shares of rows that equal a training row in every facet.

    Attributes:
        synthetic: Of the synthetic rows.
        fresh: Of the holdout. Without one, of the training rows, each against all the others.
        noise: The standard deviation of the difference, if the synthetic rows were fresh real ones.
    """

    synthetic: float
    fresh: float
    noise: float

    @classmethod
    def of(cls, synthetic: NDArray[np.bool_], fresh: NDArray[np.bool_]) -> Copies:
        """From whether each row is a copy."""
        pooled = np.concatenate([fresh, synthetic]).mean()
        noise = np.sqrt(pooled * (1 - pooled) * (1 / len(fresh) + 1 / len(synthetic)))
        return cls(float(synthetic.mean()), float(fresh.mean()), float(noise))


@dataclass(frozen=True)
class Nearest:
    """Where the synthetic rows' nearest real rows lie.

    Attributes:
        in_training: The share that are training rows.
        by_chance: The share of all real rows that are training rows.
        memorised: ``in_training`` on a scale from 0, chance, to 1, always.
        noise: The standard deviation of ``memorised`` over all ways to choose the holdout.
    """

    in_training: float
    by_chance: float
    memorised: float
    noise: float


def copies(tables: Tables) -> tuple[Copies, Grade]:
    """Count exact copies, and grade them."""
    hashes = _hashes(tables.real)
    real, counts = np.unique(hashes, return_counts=True)

    def copied(rows: Rows) -> NDArray[np.bool_]:
        own = np.sort(_hashes(rows))
        return real.take(np.searchsorted(real, own), mode="clip") == own

    synthetic, twins = copied(tables.synthetic), np.repeat(counts > 1, counts)
    fresh = twins if tables.holdout is None else copied(tables.holdout)
    # A small holdout says little of what is usual, so the real rows that another subject has too are counted with it.
    others = twins if tables.real.subjects is None else support(hashes, tables.real.subjects, 2) > 1
    usual = others if tables.holdout is None else np.r_[others, fresh]
    return Copies.of(synthetic, fresh), grade_copies(Excess.of(synthetic, usual, tables.real.design_effect(others)))


def grade_copies(excess: Excess, tests: int = 1) -> Grade:
    """Any excess is a fault. It is a bad one if it is large, or if most of the copies are not by chance."""
    return excess.grade(tests, fair=0, poor=0 if excess.share > 3 * excess.expected else 0.05)


def nearest(tables: Tables, holdout: Rows) -> Nearest:
    """Find each synthetic row's nearest real row, by the ranks of its numbers and which of its categories differ."""
    # Equal real rows become one point with a share of training rows. Sorting by hash also breaks ties blindly.
    hashes = np.concatenate([_hashes(tables.real), _hashes(holdout)])
    _, first, point, sizes = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)
    training = np.bincount(point[: len(tables.real)], minlength=len(sizes)) / sizes
    ranks = np.hstack([tables.real.ranks, holdout.ranks])
    found = point[search(ranks, tables.synthetic.ranks[:, :_QUERIES], tables.numbers, among=first)[0]]

    share, chance = float(training[found].mean()), len(tables.real) / len(hashes)
    weights = np.bincount(found, minlength=len(sizes)) / len(found)
    # A subject is held out whole, so its rows are one draw.
    groups = np.concatenate([tables.real.groups, len(tables.real) + holdout.groups])
    squares = np.square(np.bincount(groups, (weights / sizes)[point])).sum()
    variance = chance * (1 - chance) * max(0.0, float(squares) - np.square(np.bincount(groups) / len(groups)).sum())
    return Nearest(share, chance, (share - chance) / (1 - chance), variance**0.5 / (1 - chance))


def _hashes(rows: Rows) -> NDArray[np.uint64]:
    hashes = np.zeros(len(rows), np.uint64)
    for values in rows.values:
        hashes ^= canonical(values).view(np.uint64)
        for _ in range(2):
            hashes ^= hashes >> np.uint64(32)
            hashes *= np.uint64(0x9E3779B97F4A7C15)
    return hashes


def canonical(values: Floats) -> Floats:
    """One bit pattern for both zeros, and one for every NaN."""
    return np.where(np.isnan(values), np.nan, values + 0.0)

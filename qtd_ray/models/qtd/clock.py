"""A tight bound on the informed flip rate, and the Poisson clock that ticks at it.

Σp is the posterior mean of the number of wrong bits, and that number N is Binomial(D, f(u)) whatever
the data. So B(u), the (1 − η) quantile of N, bounds Σp all but rarely, and truncating at it costs

    TV(sampled, data) ≤ ∫ E[(N − B(u))₊] du.

B is a staircase that falls to zero, which ends the process unless a stop comes first.
η is chosen so that the integral over the whole process is the tolerance.
"""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc, betaincinv


@dataclass(frozen=True, eq=False)
class Clock:
    """The staircase B(u) of one row.

    Attributes:
        knots: (D + 1,) rising from 0. B(u) is D − k between ``knots[k]`` and ``knots[k + 1]``, and 0 after the last.
        stop: The level at which the process is cut short, if it is. No knot lies beyond it.
    """

    knots: NDArray[np.float64]
    stop: float = math.inf

    @classmethod
    def at_quantile(cls, bits: int, eta: float, stop: float = math.inf) -> Clock:
        """The bound that the number of wrong bits exceeds with probability at most ``eta``."""
        k = np.arange(bits, 0, -1)
        f = betaincinv(k, bits - k + 1, eta)
        return cls(np.append(0.0, np.log((1 - f) / f).clip(0, stop)), stop)

    @staticmethod
    @functools.lru_cache(maxsize=4096)
    def for_tolerance(bits: int, tolerance: float, stop: float = math.inf) -> Clock:
        """The slowest clock whose `error` is within ``tolerance``.

        >>> round(Clock.for_tolerance(64, 0.001).events, 1)
        102.6
        """

        def excess(log_eta: float) -> float:
            return Clock.at_quantile(bits, math.exp(log_eta), stop).error / tolerance - 1

        low, high = math.log(tolerance / 1e4), math.log(0.5)
        while high - low > 1e-3:
            middle = (low + high) / 2
            low, high = (low, middle) if excess(middle) > 0 else (middle, high)
        return Clock.at_quantile(bits, math.exp(low), stop)

    @property
    def bits(self) -> int:
        """D."""
        return len(self.knots) - 1

    @property
    def end(self) -> float:
        """The level at which the process ends."""
        return float(self.knots[-1]) if math.isinf(self.stop) else self.stop

    @functools.cached_property
    def intensity(self) -> NDArray[np.float64]:
        """(D + 1,) the integral of B up to each knot."""
        return np.append(0.0, np.cumsum(np.diff(self.knots) * np.arange(self.bits, 0, -1)))

    @property
    def events(self) -> float:
        """The expected number of events, and so of network calls, per row."""
        return float(self.intensity[-1])

    @property
    def error(self) -> float:
        """∫ E[(N − B(u))₊] du, by Gauss–Legendre quadrature on each stair and on the tail after the last."""
        nodes, weights = np.polynomial.legendre.leggauss(8)
        knots = np.append(self.knots, self.knots[-1] + np.arange(2, 22, 2)).clip(max=self.stop)
        level = (self.bits - np.arange(len(knots) - 1)).clip(min=0)[:, None]
        half = np.diff(knots)[:, None] / 2
        f = 1 / (1 + np.exp(knots[:-1, None] + half * (nodes + 1)))

        def at_least(k: NDArray[np.int64], trials: int) -> NDArray[np.float64]:
            return np.where(k > trials, 0, np.where(k > 0, betainc(k.clip(min=1), (trials - k + 1).clip(min=1), f), 1))

        excess = self.bits * f * at_least(level, self.bits - 1) - level * at_least(level + 1, self.bits)
        return float((half * weights * excess).sum())

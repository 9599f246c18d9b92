"""The paper's constants: Lemma 3.1's grid, Theorem 4.1's time partition, and the cost that follows from them.

Times here are the forward time t, so sampling goes down from T to δ. For a 10-dimensional standard normal:

>>> grid, partition = theorem(dimensions=10, sigma=1, smoothness=1, second_moment=10, epsilon=0.01)
>>> grid.bits, round(grid.half_width, 2), round(partition.horizon, 2), round(partition.calls)
(16, 3.9, 9.68, 6597)
"""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass

_SHRINK = 1.5
"""Each segment starts at this multiple of the time at which it ends."""


def _require_positive(**values: float) -> None:
    for name, value in values.items():
        if not 0 < value < math.inf:
            raise ValueError(f"{name} must be a positive number, not {value}")


@dataclass(frozen=True)
class Grid:
    """Equal cells on [−L, L] in each coordinate.

    Attributes:
        half_width: L.
        bits: log₂ K, the bits of one coordinate.
    """

    half_width: float
    bits: int

    @property
    def cells(self) -> int:
        """K, the cells of one coordinate."""
        return 2**self.bits

    @property
    def cell_width(self) -> float:
        """l."""
        return 2 * self.half_width / self.cells


@dataclass(frozen=True)
class Partition:
    """The segments of Algorithm 2, on each of which its clock has a constant rate.

    Attributes:
        bits: D, the bits of one row.
        horizon: T, where sampling starts from uniform bits.
        stop_time: δ, where it ends.
        constant: C in the rate bound β = C · D · max(1, 1/t). Lemma 3.3 has 2.
    """

    bits: int
    horizon: float
    stop_time: float
    constant: float = 2.0

    def __post_init__(self) -> None:
        _require_positive(bits=self.bits, horizon=self.horizon, stop_time=self.stop_time, constant=self.constant)
        if self.stop_time >= self.horizon:
            raise ValueError(f"stop_time must be below the horizon {self.horizon}, not {self.stop_time}")

    @classmethod
    def for_tolerance(cls, bits: int, tolerance: float) -> Partition:
        """Theorem 4.1's choice: T = ln(D/ε) and δ = ε/D.

        >>> round(Partition.for_tolerance(64, 0.001).calls)
        3034
        """
        _require_positive(bits=bits, tolerance=tolerance)
        stop_time = tolerance / bits
        return cls(bits, max(-math.log(stop_time), _SHRINK * stop_time), stop_time)

    @property
    def times(self) -> tuple[float, ...]:
        """The ends of the segments, from T to δ. The theorem's recurrence misses δ, so the last is cut short."""
        segments = math.ceil(math.log(self.horizon / self.stop_time, _SHRINK) - 1e-9)
        return (*(self.horizon / _SHRINK**w for w in range(segments)), self.stop_time)

    @property
    def rates(self) -> tuple[float, ...]:
        """β of each segment, taken at its less noisy end, where it is largest."""
        return tuple(self.constant * self.bits / min(1.0, t) for t in self.times[1:])

    @property
    def intensity(self) -> tuple[float, ...]:
        """The expected number of events by each of `times`."""
        lengths = (start - stop for start, stop in itertools.pairwise(self.times))
        return (0.0, *itertools.accumulate(rate * length for rate, length in zip(self.rates, lengths, strict=True)))

    @property
    def calls(self) -> float:
        """The expected number of score evaluations per row. Lemma F.2's bound on this sum is too low."""
        return self.intensity[-1]


def theorem(
    dimensions: int, sigma: float, smoothness: float, second_moment: float, epsilon: float
) -> tuple[Grid, Partition]:
    """The settings under which Theorem 4.1 puts Algorithm 2's law within 5ε of a density, in total variation.

    K is rounded up to a power of two, which only makes the cells narrower than Lemma 3.1 asks.

    Args:
        dimensions: d.
        sigma: σ, such that every projection on a unit vector is σ-sub-Gaussian, with mean zero.
        smoothness: H, a bound on the Hessian of the log density.
        second_moment: m₀, a bound on E‖x‖².
        epsilon: ε, between 0 and 1.
    """
    _require_positive(dimensions=dimensions, sigma=sigma, smoothness=smoothness, second_moment=second_moment)
    if not 0 < epsilon < 1:
        raise ValueError(f"epsilon must lie between 0 and 1, not {epsilon}")
    d = dimensions
    half_width = sigma * math.sqrt(2 * math.log(2 * d / epsilon))
    widest = epsilon / (2 * smoothness * (half_width * math.sqrt(d) + d + math.sqrt(d * second_moment)))
    grid = Grid(half_width, max(1, math.ceil(math.log2(2 * half_width / widest))))
    return grid, Partition.for_tolerance(d * grid.bits, epsilon)

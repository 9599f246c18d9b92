"""The time-stepping rivals of the paper's Table 3: Euler's method and tau-leaping.

Both freeze the score at the start of a step of length h and move every bit independently, so their error is of
first order in h. The steps are geometric from T to δ, since the rates grow like 1/t.
"""

from __future__ import annotations

import itertools
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from qtd_ray.models.evidence import DeviceEvidence
from qtd_ray.models.paper.score import Score, ScoreSampler, partition_for, stopped_at
from qtd_ray.models.qtd.hypercube import flip, uniform_bits
from qtd_ray.models.qtd.sampler import NoisyBits


@dataclass(frozen=True)
class Stepping(ScoreSampler):
    """A fixed grid of times.

    Attributes:
        steps: Network calls per row; by default 256.
        tolerance: Sets T and δ as in Theorem 4.1. It does not bound the error of the steps.
    """

    steps: int | None = None
    tolerance: float = 1e-3

    @staticmethod
    @abstractmethod
    def flip_probability(jumps: Tensor) -> Tensor:
        """The chance that a step changes a bit, from the h·v jumps that its frozen rate would make on average."""

    def times(self, evidence: DeviceEvidence) -> list[float]:
        """The ends of the steps, from T down to δ."""
        partition = partition_for(evidence, self.tolerance)
        return np.geomspace(partition.horizon, partition.stop_time, (self.steps or 256) + 1).tolist()

    def run(self, score: Score, evidence: DeviceEvidence, generator: torch.Generator) -> NoisyBits:
        times = self.times(evidence)
        y = uniform_bits(len(evidence.free), len(evidence), generator)
        for start, stop in itertools.pairwise(times):
            v = score(y, torch.full_like(y[0], start, dtype=torch.float64), evidence)
            y = flip(y, self.flip_probability((start - stop) * v) * evidence.free, generator)
        return stopped_at(times[-1], y, len(times) - 1)


class Euler(Stepping):
    """A bit flips with probability h·v."""

    @staticmethod
    def flip_probability(jumps: Tensor) -> Tensor:
        return jumps.clamp(max=1)


class TauLeaping(Stepping):
    """A bit jumps Poisson(h·v) times, and ends up flipped if that number is odd."""

    @staticmethod
    def flip_probability(jumps: Tensor) -> Tensor:
        return -torch.expm1(-2 * jumps) / 2

"""The paper's view of a model: a score v(y, t) in forward time, run from T down to δ.

The samplers of the paper and of its Table 3 differ only in how they follow a score, which is their `run`.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import Protocol

import torch
from torch import Tensor

from qtd_ray.models.evidence import DeviceEvidence
from qtd_ray.models.paper.theory import Partition
from qtd_ray.models.qtd import hypercube
from qtd_ray.models.qtd.denoiser import Denoiser
from qtd_ray.models.qtd.sampler import NoisyBits


class Score(Protocol):
    """Any estimate of the reverse rates. It need not be bounded, or come from a posterior."""

    def __call__(self, y: Tensor, t: Tensor, evidence: DeviceEvidence) -> Tensor:
        """(D, B) q_t(y with that bit flipped) / q_t(y), for (D, B) signs at the (B,) float64 times ``t``."""


def score_of(denoiser: Denoiser) -> Score:
    """The score that a posterior implies. It lies between tanh t and coth t."""

    def score(y: Tensor, t: Tensor, evidence: DeviceEvidence) -> Tensor:
        return hypercube.score(denoiser(y, hypercube.u_of_t(t).float(), evidence).wrong(y), t.float())

    return score


def partition_for(evidence: DeviceEvidence, tolerance: float) -> Partition:
    """Theorem 4.1's times for the row with the most free bits, which are enough for every other."""
    return Partition.for_tolerance(max(1, int(evidence.free.sum(0).max())), tolerance)


def stopped_at(time: float, y: Tensor, calls: float, truncated: float = 0.0) -> NoisyBits:
    """The result of reaching the (D, B) signs ``y`` at the forward time δ."""
    return NoisyBits(-math.log(math.tanh(time)) * y, calls, truncated)


class ScoreSampler(ABC):
    """A `Sampler` made from a way to follow a score."""

    @abstractmethod
    def run(self, score: Score, evidence: DeviceEvidence, generator: torch.Generator) -> NoisyBits:
        """Go from uniform bits at T to δ. Only the free bits of ``evidence`` move."""

    def __call__(self, denoiser: Denoiser, evidence: DeviceEvidence, generator: torch.Generator) -> NoisyBits:
        return self.run(score_of(denoiser), evidence, generator)

"""The paper's view of a model: a score v(y, t) in forward time, run from T down to δ.

The samplers of the paper and of its Table 3 differ only in how they follow a score, which is their `run`.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import Protocol

import torch
from torch import Tensor

from qtd_ray.discrete import hypercube
from qtd_ray.discrete.denoiser import Clues, Denoiser, Run
from qtd_ray.discrete.theory import Partition


class Score(Protocol):
    """Any estimate of the reverse rates. It need not be bounded, or come from a posterior."""

    def __call__(self, y: Tensor, t: Tensor, clues: Clues) -> Tensor:
        """(D, B) q_t(y with that bit flipped) / q_t(y), for (D, B) signs at the (B,) float64 times ``t``."""


def score_of(denoiser: Denoiser) -> Score:
    """The score that a posterior implies. It lies between tanh t and coth t."""

    def score(y: Tensor, t: Tensor, clues: Clues) -> Tensor:
        return hypercube.score(denoiser(y, hypercube.u_of_t(t).float(), clues).wrong(y), t.float())

    return score


def partition_for(clues: Clues, tolerance: float) -> Partition:
    """Theorem 4.1's times for the row with the most free bits, which are enough for every other."""
    return Partition.for_tolerance(max(1, int(clues.free.sum(0).max())), tolerance)


def stopped_at(time: float, y: Tensor, calls: float, truncated: float = 0.0) -> Run:
    """The run that has reached the (D, B) signs ``y`` at the forward time δ."""
    return Run(-math.log(math.tanh(time)) * y, calls, truncated)


class ScoreSampler(ABC):
    """A `Sampler` made from a way to follow a score."""

    @abstractmethod
    def run(self, score: Score, clues: Clues, generator: torch.Generator) -> Run:
        """Go from uniform bits at T to δ. Only the free bits of ``clues`` move."""

    def __call__(self, denoiser: Denoiser, clues: Clues, generator: torch.Generator) -> Run:
        return self.run(score_of(denoiser), clues, generator)

"""A sampler in which all bits move together, in a few large steps. It is what `fast` does when given ``steps``."""

import itertools
import math
from dataclasses import dataclass

import torch

from qtd_ray.models.evidence import DeviceEvidence
from qtd_ray.models.qtd.denoiser import Denoiser
from qtd_ray.models.qtd.hypercube import flip, uniform_bits
from qtd_ray.models.qtd.sampler import NoisyBits


@dataclass(frozen=True)
class Bridge:
    """At each of ``steps`` levels up to ``stop``, draw clean bits from the posterior and move the bits towards them.

    With a = tanh(u/2), the exact bridge from a to b keeps a bit with probability ½(1 + a/b)(1 + b·x·y)/(1 + a·x·y).
    Only the dependence between fields or bits within one step is lost.
    """

    steps: int
    stop: float

    def __call__(self, denoiser: Denoiser, evidence: DeviceEvidence, generator: torch.Generator) -> NoisyBits:
        levels = [math.tanh(self.stop / 2) * j / self.steps for j in range(self.steps + 1)]
        y = uniform_bits(len(evidence.free), len(evidence), generator)
        for a, b in itertools.pairwise(levels):
            clean = denoiser(y, torch.full_like(y[0], 2 * math.atanh(a)), evidence).draw(generator)
            agree = clean * y
            y = flip(y, 1 - (1 + a / b) * (1 + b * agree) / (2 + 2 * a * agree), generator)
        return NoisyBits(self.stop * y, self.steps)

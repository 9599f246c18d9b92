"""The `fast` sampler when it is given steps: all bits move together, in a few large steps."""

import itertools
import math
from dataclasses import dataclass

import torch

from qtd_ray.discrete.denoiser import Clues, Denoiser, Run
from qtd_ray.discrete.hypercube import flip, uniform_bits


@dataclass(frozen=True)
class Bridge:
    """At each of ``steps`` levels up to ``stop``, draw clean cells from the posterior and move the bits towards them.

    With a = tanh(u/2), the exact bridge from a to b keeps a bit with probability ½(1 + a/b)(1 + b·x·y)/(1 + a·x·y).
    Only the dependence between fields within one step is lost.
    """

    steps: int
    stop: float

    def __call__(self, denoiser: Denoiser, clues: Clues, generator: torch.Generator) -> Run:
        levels = [math.tanh(self.stop / 2) * j / self.steps for j in range(self.steps + 1)]
        y = uniform_bits(len(clues.free), len(clues), generator)
        for a, b in itertools.pairwise(levels):
            clean = denoiser(y, torch.full_like(y[0], 2 * math.atanh(a)), clues).draw(generator)
            agree = denoiser.cube.signs(clean) * y
            y = flip(y, 1 - (1 + a / b) * (1 + b * agree) / (2 + 2 * a * agree), generator)
        return Run(self.stop * y, self.steps)

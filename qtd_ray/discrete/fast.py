"""Drawing in few network calls: field by field along the chain, or all fields together on a short grid."""

import itertools
import math
from dataclasses import dataclass

import torch
from torch import Tensor

from qtd_ray.bits import FREE
from qtd_ray.diffusion import Draw
from qtd_ray.discrete.denoiser import Clues, Denoiser, Reveal, choose
from qtd_ray.discrete.hypercube import flip, uniform_bits


def draw_in_turn(reveal: Reveal, clues: Clues, generator: torch.Generator) -> Draw:
    """Draw each field that is not observed, given those before it. This is the chain rule, so it adds no error."""
    cells = clues.cells.clone()
    wanted = (cells == FREE).any(1).nonzero()[:, 0].tolist()
    for j in wanted:
        cells[j] = torch.where(cells[j] == FREE, choose(reveal.logits(j).softmax(0), generator)[0], cells[j])
        reveal.observe(j, cells[j])
    return Draw(cells.T, len(wanted))


@dataclass(frozen=True)
class Bridge:
    """At each of ``steps`` levels, draw clean cells from the posterior and move the noisy bits towards them.

    With a = tanh(u/2), the exact bridge from a to b keeps a bit with probability ½(1 + a/b)(1 + b·x·y)/(1 + a·x·y).
    Only the dependence between fields within one step is lost.
    """

    steps: int

    def __call__(self, denoiser: Denoiser, clues: Clues, generator: torch.Generator) -> Draw:
        def clean(y: Tensor, a: float) -> Tensor:
            return denoiser(y, torch.full_like(y[0], 2 * math.atanh(a)), clues).draw(generator)

        levels = [math.sin(math.pi * j / (2 * self.steps)) for j in range(self.steps)]
        y = uniform_bits(*clues.free.shape, generator)
        for a, b in itertools.pairwise(levels):
            agree = denoiser.cube.signs(clean(y, a)) * y
            y = flip(y, 1 - (1 + a / b) * (1 + b * agree) / (2 + 2 * a * agree), generator)
        return Draw(clues.complete(clean(y, levels[-1])).T, self.steps)

"""The `fast` sampler: each field goes from pure noise to data in a step of its own.

Stepping all fields together along one grid of u loses their dependence within each step. Here the noise
levels are staggered instead: a field stays at u = 0 until its turn, is drawn from its posterior, and is
observed from then on. With a step per field this is the chain rule, so it has no error of its own; and a
step costs one pass of the backbone, since only one field's input changes and only one's output is needed.
"""

from dataclasses import dataclass

import torch

from qtd_ray.bits import FREE
from qtd_ray.diffusion import Draw
from qtd_ray.discrete.denoiser import Clues, Denoiser, choose


@dataclass(frozen=True)
class Fast:
    """One field per network call or, given fewer ``steps``, several that are drawn independently."""

    steps: int | None = None

    def __call__(self, denoiser: Denoiser, clues: Clues, generator: torch.Generator) -> Draw:
        cells = clues.cells.clone()
        wanted = (cells == FREE).any(1).nonzero()[:, 0].tolist()
        steps = min(self.steps or len(wanted), len(wanted))
        reveal = denoiser.reveal(clues)
        for step in range(steps):
            fields = wanted[step::steps]  # neighbours in a table tend to be related, so keep them apart
            for j, logits in zip(fields, reveal.logits(fields), strict=True):
                cells[j] = torch.where(cells[j] == FREE, choose(logits.softmax(0), generator)[0], cells[j])
                reveal.observe(j, cells[j])
        return Draw(cells.T, steps)

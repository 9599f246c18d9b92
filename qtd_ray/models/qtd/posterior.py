"""What a denoiser returns: a distribution over each field's clean cells."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from qtd_ray.models.cube import Cube
from qtd_ray.models.randomness import categorical


@dataclass(frozen=True)
class Posterior:
    """Each field's law over its clean cells, as one (fields, K, B) tensor of logits per stack of the cube."""

    cube: Cube
    logits: list[Tensor]

    def wrong(self, y: Tensor) -> Tensor:
        """(D, B) p, the chance that each bit of ``y`` differs from the clean one."""
        is_set, is_clear = self.cube.bit_masses([logits.softmax(1) for logits in self.logits])
        return torch.lerp(is_set, is_clear, y.clamp(min=0).to(is_set.dtype)).to(y.dtype)

    def nats(self, cells: Tensor) -> Tensor:
        """(F, B) −ln of the probability of each of ``cells``."""
        log_probability = self.cube.join([logits.log_softmax(1) for logits in self.logits])
        return -log_probability.gather(0, self.cube.first_cell + cells).float()

    def draw(self, generator: torch.Generator) -> Tensor:
        """(F, B) a cell of each field, drawn independently."""
        cells = torch.cat([categorical(logits.softmax(1), generator)[0] for logits in self.logits])
        return cells.index_select(0, self.cube.unstacked_fields)

"""The closing step: clean cells from noisy bits, one field at a time.

The paper stops at a small time δ and takes the bits as they are, which costs an error of about D·δ. Drawing from
P(cells | noisy bits) by the chain rule costs none, at any level. So a run can stop long before the last stray bits
are mended, which is where most of a clock's events are wasted.
"""

from typing import Protocol

import torch
from torch import Tensor

from qtd_ray.bits import FREE
from qtd_ray.discrete.denoiser import choose


class Reveal(Protocol):
    """A posterior over rows whose fields become observed one by one."""

    def logits(self, field: int) -> Tensor:
        """(K, B) the field's log posterior given all that is known so far; or (K, 1) if the rows know the same."""

    def observe(self, field: int, cells: Tensor) -> None:
        """Fix ``field`` at (B,) cells."""


def close(reveal: Reveal, observed: Tensor, generator: torch.Generator) -> Tensor:
    """(F, B) cells: each that is `FREE` in ``observed`` is drawn given those before it."""
    cells, free = observed.clone(), observed == FREE
    for j in free.any(1).nonzero()[:, 0].tolist():
        chances = reveal.logits(j).softmax(0).expand(-1, cells.shape[1])
        cells[j] = torch.where(free[j], choose(chances, generator)[0], cells[j])
        reveal.observe(j, cells[j])
    return cells

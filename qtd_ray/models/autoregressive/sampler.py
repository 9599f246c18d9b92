"""Sampling and scoring by the chain rule: one field at a time, each given those before it."""

from collections.abc import Collection
from typing import Protocol

import torch
from torch import Tensor

from qtd_ray.bits import FREE
from qtd_ray.models.randomness import categorical


class Conditionals(Protocol):
    """A distribution over rows, whose fields become observed one by one, in order."""

    def logits(self, field: int) -> Tensor:
        """(K, B) the field's logits given all that is known so far; or (K, 1) if that is the same for every row."""

    def observe(self, field: int, cells: Tensor) -> None:
        """Fix ``field`` at (B,) cells."""


def sample_fields(
    conditionals: Conditionals, observed: Tensor, generator: torch.Generator, drawn: Collection[int] | None = None
) -> Tensor:
    """(F, B) cells: each that is `FREE` in ``observed`` is drawn given those before it.

    Args:
        drawn: The fields that have such cells. A caller that knows them saves a wait for the device.
    """
    cells, free = observed.clone(), observed == FREE
    drawn = set(free.any(1).nonzero()[:, 0].tolist()) if drawn is None else drawn
    for j in range((last := max(drawn, default=-1)) + 1):
        if j in drawn:
            chances = conditionals.logits(j).softmax(0).expand(-1, cells.shape[1])
            cells[j] = torch.where(free[j], categorical(chances, generator)[0], cells[j])
        if j < last:
            conditionals.observe(j, cells[j])
    return cells


def score_fields(conditionals: Conditionals, cells: Tensor, drawn: Collection[int]) -> Tensor:
    """(B,) −ln of the chance that `sample_fields` gives the ``drawn`` fields of the (F, B) ``cells``."""
    terms = []
    for j in range((last := max(drawn)) + 1):
        if j in drawn:
            terms.append(conditionals.logits(j).log_softmax(0).expand(-1, cells.shape[1]).gather(0, cells[j, None]))
        if j < last:
            conditionals.observe(j, cells[j])
    return -torch.cat(terms).sum(0)

"""The weights in training: the live ones with their optimizer, their running average, and the best average so far."""

from __future__ import annotations

import copy
from collections.abc import Iterable

import torch
from torch import Tensor

from qtd_ray.models.base import Model
from qtd_ray.training.recipe import Recipe


class Learner:
    """AdamW on ``model``.

    Attributes:
        averaged: A copy with the averaged weights, to evaluate. It shares the buffers.
        tensors: Everything that a checkpoint holds, by its part, such as "best", and its weight's path. Writing into
            them restores it.
    """

    def __init__(self, model: Model, recipe: Recipe) -> None:
        self.averaged = copy.deepcopy(model, {id(each): each for each in model.buffers()}).requires_grad_(False).eval()
        named = dict(model.named_parameters())
        self._live = [weight.detach() for weight in named.values()]
        self._average: list[Tensor] = list(self.averaged.parameters())
        self._best = [weight.clone() for weight in self._live]
        # A decayed bias would leave each field's marginal law off for good.
        free = [weight for name, weight in named.items() if name.endswith(("bias", "gain"))]
        decayed = [weight for name, weight in named.items() if not name.endswith(("bias", "gain"))]
        groups = [{"params": decayed, "weight_decay": recipe.weight_decay}, {"params": free, "weight_decay": 0.0}]
        self._optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)
        self.tensors = {("fitted", name): each for name, each in model.fitted().items()}
        for i, (name, weight) in enumerate(named.items()):
            moments = {part: torch.zeros_like(weight) for part in ("exp_avg", "exp_avg_sq")}
            self._optimizer.state[weight] = state = {"step": weight.new_zeros(()), **moments}
            parts = {"live": self._live[i], "average": self._average[i], "best": self._best[i], **state}
            self.tensors |= {(part, name): value for part, value in parts.items()}

    def step(self, losses: Iterable[Tensor], learning_rate: float) -> Tensor:
        """Move the live weights down the gradient of the sum of ``losses``, and give it. Memory holds one at a time."""
        for group in self._optimizer.param_groups:
            group["lr"] = learning_rate
        self._optimizer.zero_grad()
        terms = []
        for loss in losses:
            loss.backward()
            terms.append(loss.detach())
        self._optimizer.step()
        return torch.stack(terms).sum()

    def average(self, share: float) -> None:
        """Move the average this ``share`` of the way to the live weights."""
        torch._foreach_lerp_(self._average, self._live, min(share, 1.0))

    def keep(self) -> None:
        """Note the average as the best so far."""
        torch._foreach_copy_(self._best, self._average)

    def finish(self) -> None:
        """Put the best weights into the model."""
        torch._foreach_copy_(self._live, self._best)

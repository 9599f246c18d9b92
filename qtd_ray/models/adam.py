"""AdamW with all its state on the device, the learning rate too, so that a step can be replayed."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim.adamw import adamw

_PARTS = "step", "exp_avg", "exp_avg_sq"
_SETTINGS = {"beta1": 0.9, "beta2": 0.99, "eps": 1e-8, "amsgrad": False, "maximize": False, "fused": True}


class AdamW:
    """Each of the ``groups`` is a weight decay, and the weights that have it.

    Attributes:
        learning_rate: Fill it before a step.
        state: For each weight, its ``step``, ``exp_avg`` and ``exp_avg_sq``.
    """

    def __init__(self, *groups: tuple[float, Sequence[Tensor]]) -> None:
        self._groups, weights = groups, [weight for _, group in groups for weight in group]
        self.learning_rate = weights[0].new_zeros(())
        self.state = {
            each: {"step": each.new_zeros(()), "exp_avg": torch.zeros_like(each), "exp_avg_sq": torch.zeros_like(each)}
            for each in weights
        }

    @torch.no_grad()
    def step(self) -> None:
        """Move the weights, and drop their gradients."""
        for decay, group in self._groups:
            weights = [each for each in group if each.grad is not None]
            steps, means, squares = ([self.state[each][part] for each in weights] for part in _PARTS)
            gradients = [each.grad for each in weights]
            adamw(weights, gradients, means, squares, [], steps, lr=self.learning_rate, weight_decay=decay, **_SETTINGS)  # type: ignore[arg-type]
            for each in weights:
                each.grad = None

"""The weights in training: the live ones with their optimizer, their running average, and the best average so far."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from contextlib import nullcontext

import torch
from torch import Tensor, nn

from qtd_ray.models.adam import AdamW
from qtd_ray.models.base import Model
from qtd_ray.models.graphs import Graphs, replayed
from qtd_ray.training.recipe import Recipe


class Learner:
    """AdamW on ``model``, whose losses are computed by ``module``: itself, or what averages its gradients over workers.

    Attributes:
        tensors: Everything that a checkpoint holds, by its part, such as "best", and its weight's path.
    """

    def __init__(self, model: Model, module: nn.Module, recipe: Recipe) -> None:
        self._module, shared = module, {id(each): each for each in model.buffers()}
        self._averaged = copy.deepcopy(model, shared).requires_grad_(False).eval()
        named = dict(model.named_parameters())
        self._live = [weight.detach() for weight in named.values()]
        self._average: list[Tensor] = list(self._averaged.parameters())
        self._best = [weight.clone() for weight in self._live]
        # A decayed bias would leave each field's marginal law off for good.
        free = [weight for name, weight in named.items() if name.endswith(("bias", "gain"))]
        decayed = [weight for name, weight in named.items() if not name.endswith(("bias", "gain"))]
        self._optimizer = AdamW((recipe.weight_decay, decayed), (0.0, free))
        self.tensors = {("fitted", name): each for name, each in model.fitted().items()}
        for i, (name, weight) in enumerate(named.items()):
            parts = {"live": self._live[i], "average": self._average[i], "best": self._best[i]}
            self.tensors |= {(part, name): value for part, value in (parts | self._optimizer.state[weight]).items()}
        # Gradients that are averaged over workers are exchanged from Python, which a graph would skip.
        self._graphs = Graphs(model.device) if self._module is model else nullcontext()

    def step(self, batch: Tensor, part_rows: int, learning_rate: float, generator: torch.Generator) -> Tensor:
        """Move the live weights down the gradient of the mean loss, and give it. Memory holds one part at a time."""
        self._optimizer.learning_rate.fill_(learning_rate)
        with self._graphs:
            return self._descend(batch, part_rows, generator)

    def evaluate(self, cells: Tensor, part_rows: int) -> float:
        """The mean loss of the averaged weights, with the same noise each time so that losses compare."""
        with torch.no_grad(), self._graphs:
            return float(self._averaged_loss(cells, part_rows, torch.Generator(cells.device).manual_seed(0)))

    def restore(self, tensors: Mapping[tuple[str, str], Tensor], evaluate: Callable[[], float]) -> float:
        """Take a checkpoint's ``tensors``, and ``evaluate`` its best weights anew.

        On another device or in another release the noise differs, so the loss that it recorded would not compare.
        """
        for name, value in tensors.items():
            self.tensors[name].copy_(value)
        average = [each.clone() for each in self._average]
        torch._foreach_copy_(self._average, self._best)
        best = evaluate()
        torch._foreach_copy_(self._average, average)
        return best

    @replayed
    def _descend(self, batch: Tensor, part_rows: int, generator: torch.Generator) -> Tensor:
        terms = []
        for part in batch.split(part_rows):
            (loss := self._module(part, generator).sum() / len(batch)).backward()
            terms.append(loss.detach())
        self._optimizer.step()
        return torch.stack(terms).sum()

    @replayed
    def _averaged_loss(self, cells: Tensor, part_rows: int, generator: torch.Generator) -> Tensor:
        return torch.cat([self._averaged(part, generator) for part in cells.split(part_rows)]).mean()

    def average(self, share: float) -> None:
        """Move the average this ``share`` of the way to the live weights."""
        torch._foreach_lerp_(self._average, self._live, min(share, 1.0))

    def keep(self) -> None:
        """Note the average as the best so far."""
        torch._foreach_copy_(self._best, self._average)

    def finish(self) -> None:
        """Put the best weights into the model."""
        torch._foreach_copy_(self._live, self._best)

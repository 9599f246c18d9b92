"""The network of the closing step: each field's law given the fields before it and the clues on all of them.

Like `network`, it reads every field's posterior π and corrects log π. But only one field's π changes in a turn and
only one field's output is needed, so a turn costs one pass of the backbone however many cells the row has.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from qtd_ray.discrete.cube import Cube
from qtd_ray.discrete.denoiser import Clues, Posterior
from qtd_ray.discrete.weights import CellWeights
from qtd_ray.networks import Backbone, normalize


class ChainNetwork(nn.Module):
    """The weights. `fold` makes them ready for use."""

    def __init__(self, cube: Cube, width: int, depth: int) -> None:
        super().__init__()
        self.cube = cube
        self.cells = CellWeights(cube, width, curves=16)
        self.turn = nn.Parameter(0.5 * torch.randn(len(cube.layout.fields), width, 1))
        self.backbone = Backbone(width, depth)

    def fold(self, dtype: torch.dtype) -> Chain:
        """The chain with the current weights, computing in ``dtype``. Gradients flow through it."""
        read, write, bias = self.cells(self.cube, dtype)
        return Chain(self.cube, self.backbone.fold(dtype), read, self.turn.to(dtype), write, bias)


@dataclass(frozen=True)
class Chain:
    """The chain as plain matrices.

    Attributes:
        read: (N, width) what each cell adds to the first layer.
        turn: (F, width, 1) tells the backbone which field is next.
        write: (N, width) and ``write_bias`` (N, 1): the correction of each cell.
    """

    cube: Cube
    backbone: Callable[[Tensor], Tensor]
    read: Tensor
    turn: Tensor
    write: Tensor
    write_bias: Tensor

    def tilted(self, tilt: Tensor) -> Chain:
        """This chain with (N, 1) added to its logits."""
        return replace(self, write_bias=self.write_bias + tilt)

    def start(self, clues: Clues) -> tuple[Tensor, Tensor, Tensor]:
        """From the clues alone: (N, B) logits to correct, (N, B) π, and the (width, B) first layer.

        The first layer is 0 where nothing is known.
        """
        logits = self.cube.logits(clues.known.to(self.read.dtype), clues.log_weights)
        beliefs = self.cube.join([each.softmax(1) for each in logits])
        first = self.read.T @ (beliefs - self.cube.prior.to(beliefs.dtype))
        return self.cube.join(logits).add_(self.write_bias), beliefs, first

    def nats(self, cells: Tensor, clues: Clues) -> Tensor:
        """(F, B) −ln of the chance of each of ``cells`` at its turn. All turns are computed in one pass."""
        cube = self.cube
        logits, beliefs, first = self.start(clues)
        changes = cube.split(_settled(beliefs, cube.first_cell + cells))
        updates = torch.cat([read.mT @ change for read, change in zip(cube.split(self.read), changes, strict=True)])
        earlier = (cube.stacked_fields[:, None] > cube.stacked_fields).to(updates.dtype)
        turns = (earlier @ updates.flatten(1)).view_as(updates) + self.turn[cube.stacked_fields] + first
        features = normalize(self.backbone(turns.transpose(0, 1).flatten(1))).unflatten(1, cells.shape)
        by_stack = features.transpose(0, 1).split_with_sizes([len(stack.fields) for stack in cube.stacks])
        parts = zip(cube.split(logits), cube.split(self.write), by_stack, strict=True)
        return Posterior(cube, [torch.baddbmm(*part) for part in parts]).nats(cells)

    def reveal(self, clues: Clues) -> _Turns:
        """Start drawing from ``clues``. One row of them can stand for many that know the same."""
        logits, beliefs, first = self.start(clues)
        return _Turns(self, logits, beliefs, first.float())  # a sum of many updates, too long for bfloat16


@dataclass
class _Turns:
    """A `Reveal` that keeps the first layer's output, and updates it for the one field that changes."""

    chain: Chain
    own_logits: Tensor
    beliefs: Tensor
    first: Tensor

    def logits(self, field: int) -> Tensor:
        chain, span = self.chain, self.chain.cube.cell_spans[field]
        features = normalize(chain.backbone(self.first.to(chain.turn.dtype) + chain.turn[field]))
        return torch.addmm(self.own_logits[span], chain.write[span], features)

    def observe(self, field: int, cells: Tensor) -> None:
        span = self.chain.cube.cell_spans[field]
        change = _settled(self.beliefs[span].expand(-1, len(cells)), cells[None])
        self.first = self.first + self.chain.read[span].T @ change


def _settled(beliefs: Tensor, cells: Tensor) -> Tensor:
    """How ``beliefs`` change when they become certain of the rows ``cells``."""
    return (-beliefs).scatter_add_(0, cells, torch.ones_like(cells, dtype=beliefs.dtype))

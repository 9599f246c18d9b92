"""The cell-posterior network.

A field's own noisy code and evidence already give a posterior over its cells, π ∝ prior · e^(−u·Hamming) · weight.
The network reads every field's π and adds a correction to each log π. So an untrained network has the right
marginals, spare codes never get mass, and the rates are bounded by construction. π carries the noise level, so there
is no time input.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from qtd_ray.discrete.cube import Cube
from qtd_ray.discrete.denoiser import Clues, Posterior
from qtd_ray.discrete.weights import CellWeights
from qtd_ray.networks import Backbone, normalize


class CellNetwork(nn.Module):
    """The weights. `fold` turns them into a denoiser."""

    def __init__(self, cube: Cube, width: int, depth: int) -> None:
        super().__init__()
        self.cube = cube
        self.cells = CellWeights(cube, width, curves=6)
        self.bias = nn.Parameter(0.3 * torch.randn(width, 1))
        self.backbone = Backbone(width, depth)

    def fold(self, dtype: torch.dtype) -> FoldedNetwork:
        """The denoiser with the current weights, computing in ``dtype``. Gradients flow through it."""
        read, write, write_bias = self.cells(self.cube, dtype)
        read_bias = self.bias.to(dtype) - read.T @ self.cube.prior.to(dtype)
        return FoldedNetwork(self.cube, self.backbone.fold(dtype), read.T.contiguous(), read_bias, write, write_bias)


@dataclass(frozen=True)
class FoldedNetwork:
    """The network as plain matrices: a `Denoiser`."""

    cube: Cube
    backbone: Callable[[Tensor], Tensor]
    read: Tensor
    read_bias: Tensor
    write: Tensor
    write_bias: Tensor

    def __call__(self, y: Tensor, u: Tensor, clues: Clues) -> Posterior:
        logits = self.cube.logits(clues.llr(y, u).to(self.read.dtype), clues.log_weights)
        beliefs = self.cube.join([each.softmax(1) for each in logits])
        bias = self.read_bias if clues.context is None else self.read_bias + clues.context
        features = normalize(self.backbone(torch.addmm(bias, self.read, beliefs)))
        corrected = self.cube.join(logits).add_(self.write_bias).addmm_(self.write, features)
        return Posterior(self.cube, self.cube.split(corrected))

"""The cell-posterior network.

A field's own noisy code and evidence already give a posterior over its cells, π ∝ prior · e^(−u·Hamming) · weight.
The network reads every field's π and adds a correction to each log π. So an untrained network has the right
marginals, spare codes never get mass, and the rates are bounded by construction.

π carries the noise level, so there is no time input. But π saturates, and a near-certain field must still be able to
overrule another, so the bits' log-likelihood ratios go to the first layer too, and straight to the other fields.
"""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from qtd_ray.discrete.cube import Cube
from qtd_ray.discrete.denoiser import Clues, Posterior
from qtd_ray.discrete.weights import CellWeights
from qtd_ray.networks import Backbone, normalize

_CAP = 10.0
"""The network reads log-likelihood ratios up to this, as a fraction of it."""

_MOST_DIRECT_WEIGHTS = 1 << 20
"""The straight path grows with the square of the row's length, so the widest tables go without."""


class CellNetwork(nn.Module):
    """The weights. `fold` turns them into a denoiser."""

    others: Tensor

    def __init__(self, cube: Cube, width: int, depth: int) -> None:
        super().__init__()
        fields, bits = len(cube.layout.fields), cube.layout.bits
        self.cube = cube
        self.direct_bits = bits if bits * cube.cells <= _MOST_DIRECT_WEIGHTS else 0
        others = cube.field_of_cell[:, None] != cube.field_of_bit[: self.direct_bits]
        self.register_buffer("others", others, persistent=False)
        self.read = CellWeights(cube, width, fields**-0.5, curves=6)
        self.read_bits = nn.Parameter(0.3 * bits**-0.5 * torch.randn(width, bits))
        self.read_bias = nn.Parameter(torch.zeros(width, 1))
        self.backbone = Backbone(width, depth)
        self.write = CellWeights(cube, width + self.direct_bits + 1, 0.0, curves=6)

    def fold(self, dtype: torch.dtype) -> FoldedNetwork:
        """The denoiser with the current weights, computing in ``dtype``. Gradients flow through it."""
        read = self.read(self.cube, dtype).T
        write, direct, bias = self.write(self.cube, dtype).split_with_sizes([len(read), self.direct_bits, 1], dim=1)
        return FoldedNetwork(
            self.cube,
            self.backbone,
            read=torch.cat([read, self.read_bits.to(dtype)], dim=1),
            read_bias=self.read_bias.to(dtype) - read @ self.cube.prior.to(dtype),
            write=torch.cat([write, 2 * direct * self.others], dim=1),
            write_bias=bias,
        )


@dataclass(frozen=True)
class FoldedNetwork:
    """The network as plain matrices: a `Denoiser`."""

    cube: Cube
    backbone: Backbone
    read: Tensor
    read_bias: Tensor
    write: Tensor
    write_bias: Tensor

    def __call__(self, y: Tensor, u: Tensor, clues: Clues) -> Posterior:
        llr = clues.llr(y, u).to(self.read.dtype)
        logits = self.cube.logits(llr, clues.log_weights)
        capped = (llr / _CAP).clamp_(-1, 1)
        inputs = torch.cat([*(each.softmax(1).flatten(0, 1) for each in logits), capped])
        bias = self.read_bias if clues.context is None else self.read_bias + clues.context
        features = normalize(self.backbone(torch.addmm(bias, self.read, inputs)))
        if self.write.shape[1] > len(features):
            features = torch.cat([features, capped])
        corrected = torch.addmm(self.cube.join(logits).add_(self.write_bias), self.write, features)
        return Posterior(self.cube, self.cube.split(corrected))

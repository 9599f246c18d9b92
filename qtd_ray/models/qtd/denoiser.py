"""The denoiser: from noisy bits to a posterior over each field's clean cells.

A field's own noisy code and evidence already give a belief about its cells, π ∝ prior · e^(−u·Hamming) · weight.
The network reads every field's π and adds a correction to each log π. So an untrained network has the right
marginals, spare codes never get mass, and the rates are bounded by construction. π carries the noise level, so there
is no time input.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor, nn

from qtd_ray.models.cube import Cube
from qtd_ray.models.embedding import CellEmbedding
from qtd_ray.models.evidence import DeviceEvidence
from qtd_ray.models.layers import Backbone, Layer, normalize
from qtd_ray.models.qtd.posterior import Posterior


class Denoiser(Protocol):
    """The learned network, or the exact posterior of a known law."""

    @property
    def cube(self) -> Cube:
        """The space it works on."""

    def __call__(self, y: Tensor, u: Tensor, evidence: DeviceEvidence) -> Posterior:
        """The posterior given (D, B) noisy signs at the (B,) levels ``u``."""


class DenoiserNetwork(nn.Module):
    """The weights of the learned denoiser."""

    def __init__(self, cube: Cube, width: int, depth: int) -> None:
        super().__init__()
        self.cube = cube
        self.embedding = CellEmbedding(cube, width, curves=6)
        self.bias = nn.Parameter(0.3 * torch.randn(width, 1))
        self.backbone = Backbone(width, depth)

    def prepare(self, dtype: torch.dtype) -> Denoiser:
        """The denoiser at the present weights, computing in ``dtype``. Gradients flow back through it."""
        read, write, write_bias = self.embedding.prepare(self.cube, dtype)
        read_bias = self.bias.to(dtype) - read.T @ self.cube.prior.to(dtype)
        return _Prepared(self.cube, read.T.contiguous(), read_bias, self.backbone.prepare(dtype), write, write_bias)


@dataclass(frozen=True)
class _Prepared:
    cube: Cube
    read: Tensor
    read_bias: Tensor
    backbone: Layer
    write: Tensor
    write_bias: Tensor

    def __call__(self, y: Tensor, u: Tensor, evidence: DeviceEvidence) -> Posterior:
        logits = self.cube.logits(evidence.llr(y, u).to(self.read.dtype), evidence.log_weights)
        beliefs = self.cube.join([each.softmax(1) for each in logits])
        bias = self.read_bias if evidence.embedding is None else self.read_bias + evidence.embedding
        features = normalize(self.backbone(torch.addmm(bias, self.read, beliefs)))
        corrected = self.cube.join(logits).add_(self.write_bias).addmm_(self.write, features)
        return Posterior(self.cube, self.cube.split(corrected))

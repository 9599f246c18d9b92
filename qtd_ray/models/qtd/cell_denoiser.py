"""The cell denoiser: from noisy bits to a posterior over each field's clean cells.

A field's own noisy code and evidence already give a belief about its cells, π ∝ prior · e^(−u·Hamming) · weight.
The network reads every field's π and adds a correction to each log π. So an untrained network has the right
marginals, spare codes never get mass, and the rates are bounded by construction. π carries the noise level, so there
is no time input. It can follow long codes to the end, where a posterior is sharp.
"""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from qtd_ray.models.cube import Cube
from qtd_ray.models.embedding import CellEmbedding
from qtd_ray.models.evidence import DeviceEvidence
from qtd_ray.models.layers import Backbone, Layer, normalize
from qtd_ray.models.qtd.denoiser import Denoiser
from qtd_ray.models.randomness import categorical


class CellDenoiserNetwork(nn.Module):
    """The weights."""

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
        return _Prepared(self.cube, read, read_bias, self.backbone.prepare(dtype), write, write_bias)


@dataclass(frozen=True, eq=False)
class _Prepared:
    cube: Cube
    read: Tensor
    read_bias: Tensor
    backbone: Layer
    write: Tensor
    write_bias: Tensor

    def absorb(self, evidence: DeviceEvidence) -> DeviceEvidence:
        return evidence

    def __call__(self, y: Tensor, u: Tensor, evidence: DeviceEvidence) -> CellPosterior:
        logits = self.cube.logits(evidence.llr(y, u).to(self.read.dtype), evidence.log_weights)
        beliefs = self.cube.join([each.softmax(1) for each in logits])
        bias = self.read_bias if evidence.embedding is None else self.read_bias + evidence.embedding
        features = normalize(self.backbone(torch.addmm(bias.T, beliefs.T, self.read))).T
        corrected = self.cube.join(logits).add_(self.write_bias).addmm_(self.write, features)
        return CellPosterior(self.cube, self.cube.split(corrected))


@dataclass(frozen=True)
class CellPosterior:
    """Each field's law over its clean cells, as one (fields, K, B) tensor of logits per stack of the cube."""

    cube: Cube
    logits: list[Tensor]

    def wrong(self, y: Tensor) -> Tensor:
        is_set, is_clear = self.cube.bit_masses([logits.softmax(1) for logits in self.logits])
        return torch.lerp(is_set, is_clear, y.clamp(min=0).to(is_set.dtype)).to(y.dtype)

    def nats(self, cells: Tensor) -> Tensor:
        log_probability = self.cube.join([logits.log_softmax(1) for logits in self.logits])
        return -log_probability.gather(0, self.cube.first_cell + cells).float().sum(0)

    def draw(self, generator: torch.Generator) -> Tensor:
        cells = torch.cat([categorical(logits.softmax(1), generator)[0] for logits in self.logits])
        return self.cube.signs(cells.index_select(0, self.cube.unstacked_fields))

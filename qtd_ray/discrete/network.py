"""The cell-posterior network.

A field's own noisy code and evidence already give a posterior over its cells, π ∝ prior · e^(−u·Hamming) · weight.
The network reads every field's π and adds a correction to each log π. So an untrained network has the right
marginals, spare codes never get mass, and the rates are bounded by construction. π carries the noise level, so
there is no time input; but it saturates, so the bits' log-likelihood ratios are read as well.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import ndtri
from torch import Tensor, nn

from qtd_ray.bits import BitLayout, Field
from qtd_ray.discrete.cube import Cube
from qtd_ray.discrete.denoiser import Clues, Posterior
from qtd_ray.networks import Backbone

_CAP = 10.0
"""The network reads log-likelihood ratios up to this, as a fraction of it."""
_CURVES = 16


def smooth_basis(field: Field) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The prior over a field's weights: (K, curves) shapes that its cells share, and (K,) each cell's own freedom."""
    curves, own = np.zeros((field.size, _CURVES)), np.ones(field.size)
    if (count := field.ordered) > 2:
        mass = field.prior[:count] / field.prior[:count].sum()
        z = ndtri(np.cumsum(mass) - mass / 2)
        frequency = np.arange(1, _CURVES - 1)
        cosines = np.cos(np.pi * np.outer((np.arange(count) + 0.5) / count, frequency)) / frequency**0.75
        curves[:count] = np.column_stack([0.7 * z, 0.2 * (z * z - 1), cosines])
        own[:count] = np.sqrt(mass).clip(0.1)
    return curves, own


class CellWeights(nn.Module):
    """An (N, columns) matrix, written so that neighbouring cells of a number learn together."""

    def __init__(self, cube: Cube, columns: int, scale: float) -> None:
        super().__init__()
        self.own = nn.Parameter(scale * torch.randn(cube.cells, columns))
        self.shared = nn.Parameter(scale * torch.randn(len(cube.layout.fields), _CURVES, columns))

    def forward(self, cube: Cube, curves: Tensor, own: Tensor, dtype: torch.dtype) -> Tensor:
        shared = self.shared.split_with_sizes([len(stack.fields) for stack in cube.stacks])
        smooth = cube.join([torch.bmm(basis, part) for basis, part in zip(cube.split(curves), shared, strict=True)])
        return torch.addcmul(smooth, own, self.own).to(dtype)


class CellNetwork(nn.Module):
    """The weights. `fold` turns them into a denoiser."""

    curves: Tensor
    own: Tensor
    others: Tensor

    def __init__(self, layout: BitLayout, width: int, depth: int) -> None:
        super().__init__()
        self.cube = cube = Cube(layout)
        curves, own = np.zeros((cube.cells, _CURVES), np.float32), np.zeros((cube.cells, 1), np.float32)
        for field, span in zip(layout.fields, cube.cell_spans, strict=True):
            curves[span], own[span, 0] = smooth_basis(field)
        self.register_buffer("curves", torch.from_numpy(curves))
        self.register_buffer("own", torch.from_numpy(own))
        self.register_buffer("others", (cube.field_of_cell[:, None] != cube.field_of_bit).float(), persistent=False)
        self.read_cells = CellWeights(cube, width, len(layout.fields) ** -0.5)
        self.read_bits = nn.Parameter(torch.randn(width, layout.bits) * 0.3 / layout.bits**0.5)
        self.read_bias = nn.Parameter(torch.zeros(width, 1))
        self.backbone = Backbone(width, depth)
        self.write = CellWeights(cube, width + layout.bits + 1, 0.0)

    def fold(self, dtype: torch.dtype) -> FoldedNetwork:
        """The denoiser with the current weights, computing in ``dtype``. Gradients flow through it."""
        read = self.read_cells(self.cube, self.curves, self.own, torch.float32)
        prior = self.cube.join([logits.softmax(1) for logits in self.cube.split(self.cube.log_prior)])
        write, direct, bias = self.write(self.cube, self.curves, self.own, dtype).split_with_sizes(
            [len(self.read_bias), self.cube.layout.bits, 1], dim=1
        )
        return FoldedNetwork(
            self.cube,
            self.backbone,
            torch.cat([read.T, self.read_bits], dim=1).to(dtype),
            (self.read_bias - read.T @ prior).to(dtype),
            torch.cat([write * 0.25, direct * self.others.to(dtype), bias], dim=1),
        )


@dataclass(frozen=True)
class FoldedNetwork:
    """The network as plain matrices: a `Denoiser`."""

    cube: Cube
    backbone: Backbone
    read: Tensor
    read_bias: Tensor
    write: Tensor

    def inputs(self, llr: Tensor, log_weights: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        llr = llr.to(self.read.dtype)
        logits = self.cube.logits(llr, log_weights)
        capped = (llr / _CAP).clamp_(-1, 1)
        return self.cube.join(logits), torch.cat([*(each.softmax(1).flatten(0, 1) for each in logits), capped]), capped

    def __call__(self, y: Tensor, u: Tensor, clues: Clues) -> Posterior:
        logits, inputs, capped = self.inputs(clues.llr(y, u), clues.log_weights)
        hidden = self.backbone(torch.addmm(self.read_bias, self.read, inputs))
        features = torch.cat([hidden, capped, torch.ones_like(capped[:1])])
        return Posterior(self.cube, self.cube.split(torch.addmm(logits, self.write, features)))

    def reveal(self, clues: Clues) -> _NetworkReveal:
        """Start from ``clues`` alone."""
        return _NetworkReveal(self, clues)


class _NetworkReveal:
    """Keeps the first layer's output, and updates it for the one field that changes."""

    def __init__(self, network: FoldedNetwork, clues: Clues) -> None:
        self.network = network
        self.own_logits, self.inputs, self.capped = network.inputs(clues.known, clues.log_weights)
        self.first = torch.addmm(network.read_bias, network.read, self.inputs).float()

    def logits(self, fields: list[int]) -> list[Tensor]:
        network = self.network
        hidden = network.backbone(self.first.to(network.read.dtype))
        features = torch.cat([hidden, self.capped, torch.ones_like(hidden[:1])])
        spans = [network.cube.cell_spans[j] for j in fields]
        return [torch.addmm(self.own_logits[span], network.write[span], features) for span in spans]

    def observe(self, field: int, cells: Tensor) -> None:
        cube, read = self.network.cube, self.network.read
        span, bits = cube.cell_spans[field], cube.layout.spans[field]
        signs = (torch.from_numpy(cube.layout.fields[field].codes).to(read) * 2 - 1)[cells].T
        change = (-self.inputs[span]).scatter_add_(0, cells[None], torch.ones_like(signs[:1]))
        self.first += torch.addmm(read[:, span] @ change, read[:, cube.cells :][:, bits], signs - self.capped[bits])
        self.capped[bits] = signs

"""The models that the ablation passes through on its way to the package's own."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from qtd_ray.bits import FREE, BitLayout, Evidence
from qtd_ray.diffusion import Diffusion, Draw, SampleConfig
from qtd_ray.discrete.cube import Cube
from qtd_ray.discrete.denoiser import Clues, Denoiser
from qtd_ray.discrete.hypercube import flip, wrong_probability
from qtd_ray.discrete.loss import LAST_U, draw_levels, score_entropy, stratified
from qtd_ray.discrete.method import QTD, choose_sampler
from qtd_ray.networks import Backbone, Linear, compute_dtype

_LEVEL_WAVES = 8


def plain_score_entropy(denoiser: Denoiser, cells: Tensor, generator: torch.Generator) -> Tensor:
    """(B,) the paper's loss of (B, F) cells: no cross-entropy, and no observed fields."""
    cells = cells.T.long().contiguous()
    u, weight = draw_levels(stratified(cells.shape[1], generator))
    x = denoiser.cube.signs(cells)
    y = flip(x, wrong_probability(u), generator)
    posterior = denoiser(y, u, Clues.observing(denoiser.cube, torch.full_like(cells, FREE)))
    return weight * score_entropy(posterior.wrong(y), (1 - x * y) / 2, u).sum(0)


class PlainQTD(QTD):
    """The package's network with the paper's loss."""

    def forward(self, cells: Tensor, generator: torch.Generator) -> Tensor:
        return plain_score_entropy(self.network.fold(compute_dtype(cells.device, len(cells))), cells, generator)


@dataclass(frozen=True)
class BitPosterior:
    """(D, B) log odds that each clean bit is set. It knows nothing of cells."""

    layout: BitLayout
    log_odds: Tensor

    def wrong(self, y: Tensor) -> Tensor:
        return torch.sigmoid(-y * self.log_odds)

    def draw(self, generator: torch.Generator) -> Tensor:
        bits = torch.bernoulli(self.log_odds.sigmoid(), generator=generator).bool()
        return torch.from_numpy(self.layout.to_cells(bits.T.numpy())).T.long()


@dataclass(frozen=True)
class BitDenoiser:
    """Reads the noisy bits and the level, and corrects each bit's own log-likelihood ratio."""

    model: BitModel
    cube: Cube

    def __call__(self, y: Tensor, u: Tensor, clues: Clues) -> BitPosterior:
        level = (torch.arange(1, _LEVEL_WAVES + 1)[:, None] * torch.pi * (u / LAST_U).clamp(max=1).sqrt()).cos()
        inputs = torch.cat([y * (u / 2).tanh(), level]).to(compute_dtype(y.device, len(u)))
        return BitPosterior(self.cube.layout, u * y + self.model.layers(inputs))


class BitModel(Diffusion):
    """Bits in and bits out, the plain reading of the paper, which names no network. It takes no conditions."""

    def __init__(self, layout: BitLayout, width: int, depth: int) -> None:
        super().__init__(layout)
        self.cube = Cube(layout)
        read, write = Linear(layout.bits + _LEVEL_WAVES, width), Linear(width, layout.bits, gain=0.0)
        self.layers = torch.nn.Sequential(read, Backbone(width, depth), write)

    def forward(self, cells: Tensor, generator: torch.Generator) -> Tensor:
        return plain_score_entropy(BitDenoiser(self, self.cube), cells, generator)

    @torch.inference_mode()
    def sample(self, evidence: Evidence, config: SampleConfig, generator: torch.Generator) -> Draw:
        return choose_sampler(config)(BitDenoiser(self, self.cube), Clues.of(self.cube, evidence), generator)

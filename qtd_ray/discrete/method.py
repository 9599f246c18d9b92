"""QTD as a `Diffusion`: the cell-posterior network, trained by score entropy with random evidence."""

from __future__ import annotations

import torch
from torch import Tensor

from qtd_ray.bits import FREE, BitLayout, Evidence
from qtd_ray.diffusion import Diffusion, Draw, SampleConfig
from qtd_ray.discrete.denoiser import Clues, Sampler
from qtd_ray.discrete.exact import Exact
from qtd_ray.discrete.fast import Fast
from qtd_ray.discrete.hypercube import flip, wrong_probability
from qtd_ray.discrete.loss import draw_levels, likelihood_bound, score_entropy, stratified
from qtd_ray.discrete.network import CellNetwork
from qtd_ray.discrete.stepping import Euler, TauLeaping
from qtd_ray.discrete.uniformization import Paper, Uniformization
from qtd_ray.networks import compute_dtype

_BOUND_LEVELS = 8


def choose_sampler(config: SampleConfig) -> Sampler:
    """The sampler that ``config`` names."""
    match config.sampler:
        case "exact":
            return Exact(config.tolerance)
        case "fast":
            return Fast(config.steps)
        case "paper":
            return Paper(config.tolerance)
        case "uniformization":
            return Uniformization(config.tolerance)
        case "euler":
            return Euler(config.steps, config.tolerance)
        case "tau-leaping":
            return TauLeaping(config.steps, config.tolerance)
    raise ValueError(f"the sampler {config.sampler!r} needs a model fitted with the method 'gaussian'")


class QTD(Diffusion):
    """Quantized Transition Diffusion."""

    def __init__(self, layout: BitLayout, width: int, depth: int) -> None:
        super().__init__(layout)
        self.network = CellNetwork(layout, width, depth)

    def forward(self, cells: Tensor, generator: torch.Generator) -> Tensor:
        cells = cells.T.long().contiguous()
        rows = cells.shape[1]
        denoiser = self.network.fold(compute_dtype(cells.device, rows))
        chance = torch.rand(len(cells) + 2, rows, generator=generator, device=cells.device)
        staggered = chance[-1] < 0.25
        hidden = (chance[:-2] > chance[-2]) | (chance[-1] > 0.4)
        clues = Clues.observing(denoiser.cube, torch.where(hidden, FREE, cells))
        u, weight = draw_levels(stratified(rows, generator))
        x = denoiser.cube.signs(cells)
        y = flip(x, wrong_probability(u), generator)
        posterior = denoiser(y, u * ~staggered, clues)
        entropy = (score_entropy(posterior.wrong(y), (1 - x * y) / 2, u) * clues.free).sum(0) * weight
        return entropy * ~staggered + posterior.nats(cells).sum(0)

    @torch.inference_mode()
    def sample(self, evidence: Evidence, config: SampleConfig, generator: torch.Generator) -> Draw:
        denoiser = self.network.fold(compute_dtype(self.device, len(evidence)))
        return choose_sampler(config)(denoiser, Clues.of(denoiser.cube, evidence), generator)

    @torch.inference_mode()
    def nll_bound(self, cells: Tensor, draws: int, generator: torch.Generator) -> Tensor:
        denoiser = self.network.fold(compute_dtype(self.device, len(cells)))
        cells = cells.T.long().contiguous()
        return torch.stack([likelihood_bound(denoiser, cells, _BOUND_LEVELS, generator) for _ in range(draws)], dim=1)

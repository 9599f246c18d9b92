"""QTD as a `Diffusion`.

A row is drawn in two stages. The reverse process, with the cell-posterior network as its denoiser, draws the leading
bits of every field together. Its closing step then draws each field's cell within the run that those bits name, in
turn, from the chain. Given no leading bits at all, the chain draws the whole row, which is the `fast` sampler.
"""

from __future__ import annotations

from dataclasses import replace

import torch
from torch import Tensor, nn

from qtd_ray.bits import FREE, BitLayout, Evidence
from qtd_ray.diffusion import Diffusion, Draw, SampleConfig
from qtd_ray.discrete.chain import Chain, ChainNetwork
from qtd_ray.discrete.coarse import Coarsening
from qtd_ray.discrete.denoiser import Clues, Sampler
from qtd_ray.discrete.exact import Exact
from qtd_ray.discrete.fast import Bridge, draw_in_turn
from qtd_ray.discrete.hints import random_hints
from qtd_ray.discrete.loss import likelihood_bound, training_loss
from qtd_ray.discrete.network import CellNetwork
from qtd_ray.discrete.stepping import Euler, TauLeaping
from qtd_ray.discrete.uniformization import Paper, Uniformization
from qtd_ray.networks import compute_dtype

_BOUND_LEVELS = 8

_HINTED = 4
"""One training row in this many comes with random evidence."""

_CHAINED = 16
"""The chain trains on one row in this many: every field of a clean row teaches it, so it learns that much sooner."""


def choose_sampler(config: SampleConfig) -> Sampler:
    """The sampler that ``config`` names."""
    match config.sampler:
        case "exact":
            return Exact(config.tolerance)
        case "fast":
            return Bridge(config.steps or 1)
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
    """Quantized Transition Diffusion on the ``coarse_bits`` leading bits of each field."""

    def __init__(self, layout: BitLayout, width: int, depth: int, coarse_bits: int = 3) -> None:
        super().__init__(layout)
        self.runs = Coarsening(layout, coarse_bits)
        self.network = CellNetwork(self.runs.coarse, width, depth)
        self.chain = ChainNetwork(self.runs.fine, width, depth)
        self.read_context = nn.Parameter(torch.zeros(width, width))

    def forward(self, cells: Tensor, generator: torch.Generator) -> Tensor:
        cells = cells.T.long().contiguous()
        rows = cells.shape[1]
        dtype = compute_dtype(cells.device, rows)
        chain, runs = self.chain.fold(dtype), self.runs.cells(cells)
        hints = random_hints(self.runs.fine, cells[:, : -(-rows // _HINTED)], generator)
        loss = training_loss(self.network.fold(dtype), runs, self._about_runs(chain, hints).padded(rows), generator)

        # The chain's rows straddle the end of the hinted ones, and every other one is told its runs.
        count = -(-rows // _CHAINED) if self.training else rows
        start = len(hints) - -(-count // _HINTED)
        told = runs[:, start : start + count].clone()
        told[:, 1::2] = FREE
        clues = self.runs.within(hints[start:].padded(count), told)
        return loss + chain.nats(cells[:, start : start + count], clues).sum(0).mean()

    @torch.inference_mode()
    def sample(self, evidence: Evidence, config: SampleConfig, generator: torch.Generator) -> Draw:
        dtype = compute_dtype(self.device, len(evidence))
        chain, clues = self.chain.fold(dtype), Clues.of(self.runs.fine, evidence)
        if config.sampler == "fast" and config.steps is None:
            return draw_in_turn(chain.reveal(clues), clues, generator)
        informed = evidence.weights or (evidence.cells != FREE).any()
        about_runs = self._about_runs(chain, clues) if informed else self.runs.clues(clues)
        draw = choose_sampler(config)(self.network.fold(dtype), about_runs, generator)
        clues = self.runs.within(clues, draw.cells.T)
        return replace(draw, cells=draw_in_turn(chain.reveal(clues), clues, generator).cells)

    @torch.inference_mode()
    def nll_bound(self, cells: Tensor, draws: int, generator: torch.Generator) -> Tensor:
        dtype = compute_dtype(self.device, len(cells))
        cells = cells.T.long().contiguous()
        denoiser, runs = self.network.fold(dtype), self.runs.cells(cells)
        clues = self.runs.within(Clues.observing(self.runs.fine, torch.full_like(cells, FREE)), runs)
        closing = self.chain.fold(dtype).nats(cells, clues).sum(0)
        return torch.stack(
            [closing + likelihood_bound(denoiser, runs, _BOUND_LEVELS, generator) for _ in range(draws)], 1
        )

    def _about_runs(self, chain: Chain, clues: Clues) -> Clues:
        """The clues for the first stage. A given value says more than its run does, and the context carries that."""
        with torch.no_grad():
            first = chain.start(clues)[2]
        return replace(self.runs.clues(clues), context=self.read_context.to(first.dtype) @ first)

"""QTD as a `Diffusion`.

The reverse process, with the cell-posterior network as its denoiser, moves the leading bits of all fields together
from pure noise up to the level ``stop``. The closing step then draws whole cells given those bits, from the chain.
Given no bits at all it draws the row alone, which is the `fast` sampler.
"""

from __future__ import annotations

from dataclasses import replace

import torch
from torch import Tensor, nn

from qtd_ray.bits import FREE, BitLayout, Evidence
from qtd_ray.diffusion import Diffusion, Draw, SampleConfig
from qtd_ray.discrete.chain import Chain, ChainNetwork
from qtd_ray.discrete.closing import close
from qtd_ray.discrete.coarse import Coarsening
from qtd_ray.discrete.denoiser import Clues, Sampler
from qtd_ray.discrete.exact import Exact
from qtd_ray.discrete.fast import Bridge
from qtd_ray.discrete.hints import random_hints
from qtd_ray.discrete.loss import LAST_U, noised, path_nats, training_loss
from qtd_ray.discrete.network import CellNetwork
from qtd_ray.discrete.stepping import Euler, TauLeaping
from qtd_ray.discrete.uniformization import Paper, Uniformization
from qtd_ray.networks import compute_dtype

_BOUND_LEVELS = 4
_CALIBRATION_BLOCK = 2048

_HINTED = 2
"""One training row in this many comes with random evidence."""

_CHAINED = 8
"""The chain trains on one row in this many, or on more if they are short: each of a row's fields costs it a pass."""


def choose_sampler(config: SampleConfig, stop: float) -> Sampler | None:
    """The sampler that ``config`` names, if any is to run before the closing step. The paper's run to their own δ."""
    match config.sampler:
        case "exact":
            return Exact(config.tolerance, stop)
        case "fast":
            return Bridge(config.steps, stop) if config.steps else None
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
    """Quantized Transition Diffusion on the ``coarse_bits`` leading bits of each field, closed at u = ``stop``."""

    closing_levels: Tensor
    tilts: Tensor

    def __init__(self, layout: BitLayout, width: int, depth: int, coarse_bits: int, stop: float) -> None:
        super().__init__(layout)
        self.stop = stop
        self.runs = Coarsening(layout, coarse_bits)
        self.network = CellNetwork(self.runs.coarse, width, depth)
        self.chain = ChainNetwork(self.runs.fine, width, depth)
        self.read_context = nn.Parameter(torch.zeros(width, width))
        # What the chain is taught to close: no bits for `fast`, `exact`'s, and now and then the paper's.
        self.register_buffer("closing_levels", torch.tensor([stop, 0] * 7 + [stop, LAST_U]), persistent=False)
        self.register_buffer("tilts", torch.zeros(2, self.runs.fine.cells, 1))

    def forward(self, cells: Tensor, generator: torch.Generator) -> Tensor:
        cells = cells.T.long().contiguous()
        rows = cells.shape[1]
        dtype = compute_dtype(cells.device, rows)
        chain, runs = self.chain.fold(dtype), self.runs.cells(cells)
        hints = random_hints(self.runs.fine, cells[:, : -(-rows // _HINTED)], generator)
        about_runs = self._about_runs(chain, hints).padded(rows)
        loss = training_loss(self.network.fold(dtype), runs, about_runs, self.stop, generator)

        # The chain's rows straddle the end of the hinted ones, so that the same share of them has hints.
        count = -(-rows // min(_CHAINED, max(2, len(cells) // 2))) if self.training else rows
        start = len(hints) - -(-count // _HINTED)
        u = self.closing_levels.repeat(count // len(self.closing_levels) + 1)[:count]
        closing = self._closing_nats(chain, cells[:, start : start + count], hints[start:].padded(count), u, generator)
        return loss + closing.mean()

    @torch.inference_mode()
    def sample(self, evidence: Evidence, config: SampleConfig, generator: torch.Generator) -> Draw:
        dtype = compute_dtype(self.device, len(evidence))
        sampler, clues = choose_sampler(config, self.stop), Clues.of(self.runs.fine, evidence)
        chain = self.chain.fold(dtype).tilted(self.tilts[int(sampler is not None)])
        informed = evidence.weights or (evidence.cells != FREE).any()
        if sampler is None:
            return Draw(close(chain.reveal(clues if informed else clues[:1]), clues.cells, generator).T, 0)
        about_runs = self._about_runs(chain, clues) if informed else self.runs.clues(clues)
        run = sampler(self.network.fold(dtype), about_runs, generator)
        cells = close(chain.reveal(self.runs.hearing(clues, run.llr)), clues.cells, generator)
        return Draw(cells.T, run.calls, run.truncated)

    def details(self) -> list[Tensor]:
        parts = self.network, self.chain
        return [weights for part in parts for weights in (*part.cells.details(), *part.backbone.parameters())]

    @torch.no_grad()
    def calibrate(self, cells: Tensor, rows: int, generator: torch.Generator) -> None:
        """Tilt the chain's logits by Robbins–Monro steps, once for `fast` and once for the runs that it closes.

        The loss fits each conditional law on real rows. What is left of their errors adds up along a drawn row.
        """
        cube, dearer = self.runs.fine, max(1, len(self.layout.fields) // 30)  # `exact` costs the square of the fields
        wanted, nothing = cube.frequencies(cells.T), Evidence.none(self.layout, _CALIBRATION_BLOCK)
        self.tilts.zero_()
        for tilt, sampler, count in zip(self.tilts, ("fast", "exact"), (rows, rows // dearer), strict=True):
            blocks = min(count // _CALIBRATION_BLOCK, 128)
            for k in range(blocks if blocks >= 4 else 0):  # fewer would add more noise than they take away
                found = cube.frequencies(self.sample(nothing, SampleConfig(sampler), generator).cells.T)
                tilt += 2 / (k + 2) * (wanted - found) / (wanted + 4 / _CALIBRATION_BLOCK)

    @torch.inference_mode()
    def nll_bound(self, cells: Tensor, draws: int, generator: torch.Generator) -> Tensor:
        dtype = compute_dtype(self.device, len(cells))
        cells = cells.T.long().contiguous()
        denoiser, chain = self.network.fold(dtype), self.chain.fold(dtype).tilted(self.tilts[1])
        nothing = Clues.observing(self.runs.fine, torch.full_like(cells, FREE))
        u = torch.full_like(nothing.free[0], self.stop)
        estimates = [
            path_nats(denoiser, self.runs.cells(cells), self.stop, _BOUND_LEVELS, generator)
            + self._closing_nats(chain, cells, nothing, u, generator)
            for _ in range(draws)
        ]
        return torch.stack(estimates, 1)

    def _closing_nats(self, chain: Chain, cells: Tensor, clues: Clues, u: Tensor, generator: torch.Generator) -> Tensor:
        """(B,) −ln of the chance that the chain closes on (F, B) ``cells``, from their leading bits at the levels u."""
        y = noised(self.runs.coarse.signs(self.runs.cells(cells)), u, generator)
        return chain.nats(cells, self.runs.hearing(clues, u * y)).sum(0)

    def _about_runs(self, chain: Chain, clues: Clues) -> Clues:
        """The clues for the reverse process. A given value says more than its run, and the context carries that."""
        with torch.no_grad():
            first = chain.start(clues)[2]
        return replace(self.runs.clues(clues), context=self.read_context.to(first.dtype) @ first)

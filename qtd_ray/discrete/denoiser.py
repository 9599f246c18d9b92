"""What a sampler needs: evidence on the device, and a denoiser that turns noisy bits into a posterior."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional as F

from qtd_ray.bits import FREE, Evidence
from qtd_ray.discrete.cube import NEVER, Cube

CERTAIN = 64.0
"""The u of an observed bit. It stands for ∞: no prior or correction outweighs it."""


@dataclass(frozen=True)
class Clues:
    """`Evidence` on the device.

    Attributes:
        cells: (F, B) the observed cells, and `FREE` for the others.
        free: (D, B) 1 for a bit that is to be drawn, and 0 for an observed one.
        known: (D, B) each bit's log-likelihood ratio for being set: ±`CERTAIN` if it is observed, and at first 0.
        log_weights: (N, B) the log-likelihood of a set or range for each cell, if any row has one.
        context: (width, B) what a network has read from evidence that is finer than these cells, if any.
    """

    cells: Tensor
    free: Tensor
    known: Tensor
    log_weights: Tensor | None
    context: Tensor | None = None

    @classmethod
    def of(cls, cube: Cube, evidence: Evidence) -> Clues:
        """Move ``evidence`` to the cube's device."""
        device = cube.log_prior.device
        cells = torch.tensor(evidence.cells.T, device=device).long().contiguous()
        log_weights = torch.zeros(cube.cells, len(evidence), device=device) if evidence.weights else None
        for j, weights in evidence.weights.items():
            assert log_weights is not None
            log_weight = torch.tensor(weights.T, device=device).log().clamp(min=NEVER)
            log_weights[cube.cell_spans[j]] = log_weight * (cells[j] == FREE)
        return cls.observing(cube, cells, log_weights)

    @classmethod
    def observing(cls, cube: Cube, cells: Tensor, log_weights: Tensor | None = None) -> Clues:
        """The clues of (F, B) partly observed cells."""
        free = (cells == FREE).float().index_select(0, cube.field_of_bit)
        return cls(cells, free, CERTAIN * cube.signs(cells.clamp(min=0)) * (1 - free), log_weights)

    def __len__(self) -> int:
        return self.cells.shape[1]

    def __getitem__(self, rows: slice | Tensor) -> Clues:
        parts = {name: each[:, rows].contiguous() for name, each in vars(self).items() if each is not None}
        return replace(self, **parts)

    def padded(self, rows: int) -> Clues:
        """These clues, followed by rows of which nothing is known, to make ``rows`` in all."""
        blanks = {"cells": FREE, "free": 1}
        parts = {name: each for name, each in vars(self).items() if each is not None}
        sides = 0, rows - len(self)
        return replace(self, **{name: F.pad(each, sides, value=blanks.get(name, 0)) for name, each in parts.items()})

    def llr(self, y: Tensor, u: Tensor) -> Tensor:
        """(D, B) each bit's log-likelihood ratio for being set: u·y where it is free."""
        return torch.addcmul(self.known, y * u.to(y.dtype), self.free)

    def hearing(self, llr: Tensor) -> Clues:
        """These clues, and noisy copies of the free bits with the (D, B) log-likelihood ratios ``llr``."""
        return replace(self, known=torch.addcmul(self.known, llr, self.free))


def choose(weights: Tensor, generator: torch.Generator, at_least: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Draw an index in proportion to (..., K, B) weights, by inverting their running sum.

    Where the weights sum to less than ``at_least``, the rest of it goes to the index K, meaning none.

    Returns:
        The indices and the sums of the weights, each (..., B).
    """
    running = weights.float().mT.contiguous().cumsum(-1)
    total = running[..., -1]
    scale = total if at_least is None else torch.maximum(total, at_least)
    # In (0, 1], so that neither end of the range can land on a weight of zero.
    uniform = 1 - torch.rand(total.shape, generator=generator, device=total.device)
    return torch.searchsorted(running, (uniform * scale)[..., None])[..., 0], total


@dataclass(frozen=True)
class Posterior:
    """Each field's law over its clean cells, as one (fields, K, B) tensor of logits per stack of the cube."""

    cube: Cube
    logits: list[Tensor]

    def wrong(self, y: Tensor) -> Tensor:
        """(D, B) p, the chance that each bit of ``y`` differs from the clean one."""
        is_set, is_clear = self.cube.bit_masses([logits.softmax(1) for logits in self.logits])
        return torch.lerp(is_set, is_clear, y.clamp(min=0).to(is_set.dtype)).to(y.dtype)

    def nats(self, cells: Tensor) -> Tensor:
        """(F, B) −ln of the probability of each of ``cells``."""
        log_probability = self.cube.join([logits.log_softmax(1) for logits in self.logits])
        return -log_probability.gather(0, self.cube.first_cell + cells).float()

    def draw(self, generator: torch.Generator) -> Tensor:
        """(F, B) a cell of each field, drawn independently."""
        cells = torch.cat([choose(logits.softmax(1), generator)[0] for logits in self.logits])
        return cells.index_select(0, self.cube.unstacked_fields)


class Denoiser(Protocol):
    """The learned network, or the exact posterior of a known law."""

    @property
    def cube(self) -> Cube:
        """The space it works on."""

    def __call__(self, y: Tensor, u: Tensor, clues: Clues) -> Posterior:
        """The posterior given (D, B) noisy signs at the (B,) levels ``u``."""


@dataclass(frozen=True)
class Run:
    """Where the reverse process stopped.

    Attributes:
        llr: (D, B) u·y: the noisy signs, times the level that they have reached.
        calls: The mean number of network calls per row.
        truncated: The share of those calls at which the rates passed their bound and were scaled down.
    """

    llr: Tensor
    calls: float
    truncated: float = 0.0


class Sampler(Protocol):
    """A way to run the reverse process."""

    def __call__(self, denoiser: Denoiser, clues: Clues, generator: torch.Generator) -> Run:
        """Go from pure noise towards data, for each row of ``clues``. `closing.close` then draws the cells."""

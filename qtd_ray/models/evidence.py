"""Evidence as tensors on the device: what users give when sampling, and random evidence to train with."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional as F

from qtd_ray.bits import FREE, Evidence
from qtd_ray.models.cube import NEVER, Cube
from qtd_ray.models.graphs import Tensors
from qtd_ray.models.randomness import stratified

CERTAIN = 64.0
"""The log-likelihood ratio of an observed bit. It stands for ∞: no prior or correction outweighs it."""

CONDITIONED_SHARE = 0.5
"""The share of training rows that come with random evidence."""


@dataclass(frozen=True)
class DeviceEvidence(Tensors):
    """`Evidence`, in the form that the networks read. A tensor of one row holds for all the rows.

    Attributes:
        cells: (F, B) the observed cells, and `FREE` for the others.
        free: (D, B) 1 for a bit that is to be drawn, and 0 for an observed one.
        known: (D, B) each bit's log-likelihood ratio for being set: ±`CERTAIN` if it is observed, and at first 0.
        log_weights: (N, B) the log-likelihood of a set or range for each cell, if any row has one.
        embedding: (width, B) a network's encoding of evidence that is finer than these cells, if there is any.
        noisy: (D′, B) for the closing step, the log-likelihood ratios of the leading bits that the diffusion has left.
    """

    cells: Tensor
    free: Tensor
    known: Tensor
    log_weights: Tensor | None
    embedding: Tensor | None = None
    noisy: Tensor | None = None

    @classmethod
    def of(cls, cube: Cube, evidence: Evidence) -> DeviceEvidence:
        """Move ``evidence`` to the cube's device."""
        evidence.check_context(cube.layout)
        device = cube.log_prior.device
        cells = torch.tensor(evidence.cells.T).to(device, non_blocking=True).long().contiguous()
        if not evidence.weights:
            return cls.observing(cube, cells)
        log_weights = torch.zeros(cube.cells, len(evidence), device=device)
        for j, weights in evidence.weights.items():
            log_weight = torch.tensor(weights.T, device=device).log().clamp(min=NEVER)
            log_weights[cube.cell_spans[j]] = log_weight * (cells[j] == FREE)
        return cls.observing(cube, cells, log_weights)

    @classmethod
    def of_context(cls, cube: Cube, cells: Tensor) -> DeviceEvidence:
        """Only the context fields of (F, B) ``cells`` are known."""
        return cls.observing(cube, torch.where(cube.is_context, cells, FREE))

    @classmethod
    def observing(cls, cube: Cube, cells: Tensor, log_weights: Tensor | None = None) -> DeviceEvidence:
        """The (F, B) ``cells`` that are not `FREE` are known."""
        free = (cells == FREE).float().index_select(0, cube.field_of_bit)
        return cls(cells, free, CERTAIN * cube.signs(cells.clamp(min=0)) * (1 - free), log_weights)

    def __len__(self) -> int:
        return (self.cells if self.noisy is None else self.noisy).shape[1]

    def __getitem__(self, rows: slice | Tensor) -> DeviceEvidence:
        return self._map_rows(lambda each: each[:, rows].contiguous())

    def context(self, cube: Cube) -> DeviceEvidence:
        """Only what this says of the context fields. If there are none, that is one row."""
        return self.of_context(cube, self.cells if cube.layout.is_context.any() else self.cells[:, :1])

    def repeated(self, times: int) -> DeviceEvidence:
        """All the rows, and then all of them again."""
        return self._map_rows(lambda each: each.repeat(1, times))

    def expanded(self, rows: int) -> DeviceEvidence:
        """With so many ``rows`` in every tensor."""
        return self.map(lambda each: each.expand(-1, rows))

    def padded(self, rows: int) -> DeviceEvidence:
        """This evidence, followed by rows of which nothing is known, to make ``rows`` in all."""
        sides = 0, rows - len(self)
        blank = self.map(lambda each: F.pad(each, sides))
        return replace(blank, cells=F.pad(self.cells, sides, value=FREE), free=F.pad(self.free, sides, value=1))

    def llr(self, y: Tensor, u: Tensor) -> Tensor:
        """(D, B) each bit's log-likelihood ratio for being set: u·y where it is free."""
        return torch.addcmul(self.known, y * u.to(y.dtype), self.free)

    def with_noisy_bits(self, llr: Tensor) -> DeviceEvidence:
        """This evidence, and noisy copies of the free bits with the (D, B) log-likelihood ratios ``llr``."""
        return replace(self, known=torch.addcmul(self.known, llr, self.free))

    def _map_rows(self, function: Callable[[Tensor], Tensor]) -> DeviceEvidence:
        return self.map(lambda each: function(each) if each.shape[1] == len(self) else each)


def random_evidence(
    cube: Cube, cells: Tensor, generator: torch.Generator, share: float = CONDITIONED_SHARE
) -> DeviceEvidence:
    """Evidence that is true of (F, B) training ``cells``, so that one model learns every conditional law.

    Every row gives its context. With probability ``share`` it also gives some values, and one or two sets or ranges.
    Such a set is made by partitioning a field's cells at random, without looking at the row, and telling which part
    the row is in. Its likelihood is then exactly the part's indicator, as it is for a condition that a user states.
    """
    fields, rows = cells.shape

    def uniform(*shape: int) -> Tensor:
        return torch.rand(*shape, rows, generator=generator, device=cells.device)

    conditioned = stratified(rows, generator) < share
    # Users give a few fields, to set a scenario, or nearly all, to impute. The arcsine law favours both ends too.
    observed = cube.is_context | (conditioned & (uniform(fields) < (uniform() * math.pi / 2).sin().square()))
    restricted = conditioned & ~observed & (uniform(fields) < uniform() * 3 / fields)
    first, second, sort = uniform(3, fields).index_select(1, cube.field_of_cell)
    in_range = (cube.position > first).float() + ((cube.position > second) & (sort < 0.65))  # one cut or two
    part = torch.where((cube.position < 0) | (sort < 0.15), 3.0 + (uniform(cube.cells) < first), in_range)
    own_part = part.gather(0, cube.first_cell + cells).index_select(0, cube.field_of_cell)
    excluded = (part != own_part) & restricted.index_select(0, cube.field_of_cell)
    return DeviceEvidence.observing(cube, torch.where(observed, cells, FREE), NEVER * excluded)

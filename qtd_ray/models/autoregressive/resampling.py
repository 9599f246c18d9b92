"""Rows under evidence that follow the model's own joint law, by importance resampling.

A field that comes after all the evidence is simply drawn from p, the model as it is when it is told nothing. One that
comes before must allow for what follows, which the network learns only roughly. So that law, q, is only a proposal:
several candidates are drawn from it, and one is kept by its weight, p(cells) · P(evidence | cells) / q(cells).
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from qtd_ray.bits import FREE
from qtd_ray.models.autoregressive.sampler import Conditionals, sample_fields
from qtd_ray.models.cube import Cube
from qtd_ray.models.evidence import DeviceEvidence
from qtd_ray.models.graphs import Tensors, replayed
from qtd_ray.models.randomness import categorical

Start = Callable[[int], Conditionals]
"""Starts drawing so many rows."""

_MOST_CANDIDATES = 10
_FEWEST_EFFECTIVE, _MOST_EXCESS = 3.5, 0.01
"""Candidates are drawn until a row has this many effective ones, and a pool is this close to its law."""

_FEW_ROWS = 256
"""A pass costs much the same for any number of rows up to this, so fewer draw several candidates at once."""


def sample_given(
    read: Callable[[DeviceEvidence], Start],
    cube: Cube,
    told: DeviceEvidence,
    untold: DeviceEvidence,
    rows: int,
    generator: torch.Generator,
) -> Tensor:
    """(F, B) cells for so many ``rows``. Evidence of one row stands for all, which then pool their candidates.

    Args:
        read: Prepares the model to draw under some evidence.
        told: All that is known, and ``untold`` the part of it that p is told too: the context and any noisy bits.
    """
    target = read(untold)
    if told is untold:
        return _finish(target, told.cells, cube.layout.drawn, rows, generator)
    prefix = _Prefix.of(cube, told, untold)
    if prefix.last_proposed < 0:
        cells = prefix.draw(target, target, rows, generator)[0]
    elif (copies := min(_FEW_ROWS // rows, _MOST_CANDIDATES)) > 1:
        told, untold = (each.repeated(copies) if len(each) > 1 else each for each in (told, untold))
        cells = _resample(replace(prefix, evidence=told), read(told), read(untold), rows, copies, generator)
    else:
        cells = _resample(prefix, read(told), target, rows, 1, generator)
    rest = tuple(j for j, is_free in enumerate(prefix.is_free) if is_free and j > prefix.last)
    return _finish(target, cells, rest, rows, generator)


@replayed
def _finish(target: Start, cells: Tensor, drawn: tuple[int, ...], rows: int, generator: torch.Generator) -> Tensor:
    return sample_fields(target(rows), cells.expand(-1, rows), generator, frozenset(drawn))


def _resample(
    prefix: _Prefix, proposal: Start, target: Start, rows: int, copies: int, generator: torch.Generator
) -> Tensor:
    """(F, B) the prefixes that are kept, of candidates that are drawn ``copies`` at a time for each row."""
    groups = 1 if len(prefix.evidence) == 1 else rows
    candidates: list[Tensor] = []
    log_weights = prefix.evidence.free.new_zeros(0, groups)
    while len(candidates) * copies < _MOST_CANDIDATES and not (candidates and _suffice(log_weights, rows // groups)):
        cells, log_weight = prefix.draw(proposal, target, copies * rows, generator)
        candidates.append(cells)
        log_weights = torch.cat([log_weights, log_weight.view(-1, groups)])
    return torch.cat(candidates, 1)[:, _choose(log_weights, rows, generator)]


def _suffice(log_weights: Tensor, kept: int) -> bool:
    """Whether (candidates, groups) log weights are enough to keep so many of each group.

    A candidate is kept once at most, so any of its weight beyond 1 / ``kept`` is lost. That excess is the total
    variation between the law of the kept rows and the weighted one.
    """
    weights = log_weights.softmax(0)
    effective, excess = weights.square().sum(0).reciprocal().mean(), (weights - 1 / kept).clamp(min=0).sum(0).mean()
    return bool((effective >= _FEWEST_EFFECTIVE) & (excess <= _MOST_EXCESS))


def _choose(log_weights: Tensor, rows: int, generator: torch.Generator) -> Tensor:
    """(B,) places in the flattened (candidates, groups) log weights: one from each of B groups, or B from one.

    A pool is sampled by priority, without replacement, so that no row repeats another. A row's own few candidates make
    a Metropolis–Hastings chain, whose error falls geometrically with their number; a weighted draw's falls only as 1/K.
    """
    noise = torch.rand(log_weights.shape, generator=generator, device=log_weights.device).log()
    if log_weights.shape[1] < rows:
        return (log_weights - noise)[:, 0].topk(rows).indices.sort().values
    places = torch.arange(log_weights.numel(), device=noise.device).view_as(noise)
    kept = places[0]
    for place, priority in zip(places[1:], (log_weights - noise)[1:], strict=True):
        kept = torch.where(priority > log_weights.take(kept), place, kept)
    return kept


@dataclass(frozen=True)
class _Prefix(Tensors):
    """The fields from the ``first`` that any row leaves free, to the ``last`` that any has evidence on."""

    cube: Cube
    evidence: DeviceEvidence
    is_free: tuple[bool, ...]
    first: int
    last: int

    @classmethod
    def of(cls, cube: Cube, told: DeviceEvidence, untold: DeviceEvidence) -> _Prefix:
        free = told.cells == FREE
        known, is_free = ~free.all(1) & (untold.cells[:, 0] == FREE), tuple(free.any(1).tolist())
        if told.log_weights is not None:
            known[cube.field_of_cell[told.log_weights.any(1)]] = True
        return cls(cube, told, is_free, [*is_free, True].index(True), max(known.nonzero()[:, 0].tolist(), default=-1))

    @property
    def last_proposed(self) -> int:
        """The last field that must be drawn before one that has evidence, or −1. The proposal ends there."""
        return max((j for j in range(self.last) if self.is_free[j]), default=-1)

    @replayed
    def draw(self, proposal: Start, target: Start, rows: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """(F, B) cells that are `FREE` after the prefix, and their (B,) log importance weights."""
        cells, weights = self.evidence.cells.expand(-1, rows).clone(), self.evidence.log_weights
        q, p, log_weight = proposal(rows), target(rows), self.evidence.free.new_zeros(rows)
        last_proposed = self.last_proposed
        for j in range(self.last + 1):
            if j >= self.first:
                wanted = p.logits(j).log_softmax(0) + (0 if weights is None else weights[self.cube.cell_spans[j]])
                if self.is_free[j]:
                    proposed, free = (q.logits(j) if j < self.last else wanted).log_softmax(0), cells[j] == FREE
                    cells[j] = torch.where(free, categorical(proposed.exp(), generator)[0], cells[j])
                    log_weight -= proposed.gather(0, cells[j, None])[0] * free
                log_weight += wanted.gather(0, cells[j, None])[0]
            if j < self.last:
                p.observe(j, cells[j])
            if j < last_proposed:
                q.observe(j, cells[j])
        return cells, log_weight

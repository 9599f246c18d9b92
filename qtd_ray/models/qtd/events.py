"""The events of each row's `Clock`. Their times do not depend on the state, so they are all drawn first."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from qtd_ray.models.graphs import Tensors
from qtd_ray.models.qtd.clock import Clock


@dataclass(frozen=True)
class Stairs(Tensors):
    """The staircases of several clocks, laid end to end along the integral of B, so that one search serves any row.

    Attributes:
        starts: (S,) where each stair begins.
        lines: (3, S) the intercept and the slope of u on it, and its B. A clock's last is flat, with B = 0.
    """

    starts: Tensor
    lines: Tensor

    @classmethod
    def of(cls, clocks: Sequence[Clock], device: torch.device) -> tuple[Stairs, Tensor]:
        """Those, and (2, C) where each clock's first and last stairs begin."""
        parts, offset = [], 0.0
        for clock in clocks:
            starts, bound = offset + clock.intensity, np.arange(clock.bits, -1, -1)
            slope = np.divide(1, bound, out=np.zeros(len(bound)), where=bound > 0)
            intercept = np.append(clock.knots[:-1], clock.end) - slope * starts
            parts.append(np.stack([starts, intercept, slope, bound])[:, np.append(np.diff(starts) > 0, True)])
            offset = starts[-1] + 1
        arrays = np.hstack(parts), np.array([each[0, [0, -1]] for each in parts]).T.copy()
        table, ends = (torch.from_numpy(each).to(device, non_blocking=True) for each in arrays)
        return cls(table[0].contiguous(), table[1:]), ends

    def at(self, arrivals: Tensor) -> tuple[Tensor, Tensor]:
        """u and B(u), where the integral of B reaches the ``arrivals``."""
        stair = torch.searchsorted(self.starts, arrivals, right=True).view(-1) - 1
        intercept, slope, bound = self.lines.index_select(1, stair).view(3, *arrivals.shape)
        return torch.addcmul(intercept, slope, arrivals).float(), bound.float()


@dataclass(frozen=True)
class Events:
    """The events of B rows, with the rows that have most first. So the unfinished rows are always the leading ones.

    Attributes:
        order: (B,) the rows.
        arrivals: (B, E) each event's place on the ``stairs``. Past a row's last event, that of its clock's end.
        unfinished: Before each event in turn, the number of rows that still have it.
    """

    stairs: Stairs
    order: Tensor
    arrivals: Tensor
    unfinished: list[int]

    @classmethod
    def draw(cls, free_bits: Tensor, tolerance: float, stop: float, spare: int, generator: torch.Generator) -> Events:
        """For rows with (B,) ``free_bits`` to draw. At least ``spare`` places follow the last event."""
        kinds, kind = free_bits.unique(return_inverse=True)
        clocks = [Clock.for_tolerance(max(bits, 1), tolerance, stop) for bits in kinds.tolist()]
        stairs, ends = Stairs.of(clocks, free_bits.device)
        mean = max(clock.events for clock in clocks)
        most = int(mean + 7 * mean**0.5 + 12)  # a Poisson count passes this once in 10^11 rows
        uniform = torch.rand(len(kind), most + spare, generator=generator, device=generator.device)
        first, last = ends.index_select(1, kind)[..., None]
        waits = uniform.neg_().log1p_().neg_().add_(1e-9)  # an event at u = 0 has no defined rate
        arrivals = waits.cumsum(1, dtype=torch.float64).add_(first).clamp_(max=last)
        counts, order = torch.searchsorted(arrivals, last)[:, 0].clamp_(max=most).sort(descending=True, stable=True)
        unfinished = (len(kind) - counts.bincount().cumsum(0))[:-1].tolist()
        return cls(stairs, order, arrivals[:, : len(unfinished) + spare].index_select(0, order), unfinished)

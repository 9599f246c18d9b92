"""Continuous batching: rows with different numbers of events, run in steps that all have one shape.

A step takes one event in each of L *lanes*. The events of all the rows are laid end to end and cut into L equal
lengths, so a lane goes on with the next row when one ends, and hardly a network call is idle. A row that a cut falls
in starts in the later lane and finishes in the earlier one. This is McNaughton's wrap-around rule.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

_FEW_ROWS = 128
"""Up to this many rows get a lane each, since moving them would cost more than the idle calls do."""


@dataclass(frozen=True)
class Lanes:
    """Which event each lane takes at each of T steps.

    >>> lanes = Lanes.of(torch.tensor([3, 2, 2]), lanes=2)
    >>> lanes.rows.T.tolist(), lanes.events.T.tolist()
    ([[0, 0, 0, 1], [1, 2, 2, 3]], [[0, 1, 2, 1], [0, 0, 1, 0]])

    Attributes:
        rows: (T, L) the row. One past the last row means that the lane is idle.
        events: (T, L) the number of the event within that row.
    """

    rows: Tensor
    events: Tensor

    @classmethod
    def of(cls, counts: Tensor, lanes: int | None = None) -> Lanes:
        """For rows with these (B,) numbers of events. By default, about as many steps as the longest row needs."""
        total, longest = int(counts.sum()), max(1, int(counts.max()))
        if lanes is None and len(counts) <= _FEW_ROWS:
            steps, rows = (torch.arange(each, device=counts.device) for each in (longest, len(counts)))
            return cls(rows.expand(longest, -1), torch.minimum(steps[:, None], counts))
        # In eighths of the batch, since each new shape costs a kernel's set-up.
        unit = 32 * max(1, len(counts) // 256)
        lanes = lanes or unit * max(1, total // (longest * unit))
        length = max(longest, math.ceil(total / lanes))
        starts = torch.cat([counts.new_zeros(1), counts.cumsum(0)])
        slots = torch.cat([counts, lanes * length - starts[-1:]])
        wrapped = (starts % length + slots - length).clamp(min=0)
        rows = torch.repeat_interleave(slots)
        events = (torch.arange(len(rows), device=rows.device) + (wrapped - starts).take(rows)) % slots.take(rows)
        events *= rows < len(counts)
        return cls(rows.view(lanes, length).T, events.view(lanes, length).T)

    def handovers(self) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Before each step: the lanes that change their row, the rows that leave them, and the rows that enter."""
        changed = self.rows != torch.cat([self.rows[:1], self.rows[:-1]])
        (steps, lanes), sizes = changed.nonzero(as_tuple=True), changed.sum(1).tolist()
        leaving, entering = self.rows[steps - 1, lanes], self.rows[steps, lanes]
        return zip(lanes.split(sizes), leaving.split(sizes), entering.split(sizes), strict=True)

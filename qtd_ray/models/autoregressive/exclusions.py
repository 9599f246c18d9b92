"""A layout's exclusions on a device: penalties on the logits of a field, given the cells of other fields."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor, nn

from qtd_ray.bits import Exclusion
from qtd_ray.models.cube import Cube

FORBIDDEN = -20.0
"""The penalty of a hard exclusion. A given value outweighs it."""


class Exclusions(nn.Module):
    """Each exclusion acts on one of its fields, in the rows that have its cells in all the others: its premises.

    Args:
        acts_on: Picks that field. A row that is drawn in order has all the premises once it reaches the last.

    Attributes:
        penalty: (R, 1) the logarithm of each lift. The exclusions are in the order of the fields that they act on.
        is_soft: (R, 1) 1 where that is finite, so that a fit may add a bias to it.
        premises: (3, ·) for each premise its exclusion, its field, and where that field's cells start in ``unmet``.
        unmet: 1 for a cell that does not meet the premise, and for `FREE`, which stands just before them.
        barred: (N, d) which cells each of a field's exclusions bars, and ``place`` (R,) as `Cube.combine` takes it.
    """

    penalty: Tensor
    is_soft: Tensor
    premises: Tensor
    unmet: Tensor
    barred: Tensor
    place: Tensor

    def __init__(self, cube: Cube, exclusions: Iterable[Exclusion], acts_on: Callable[..., int] = max) -> None:
        super().__init__()
        by_field = defaultdict(list)
        for each in exclusions:
            by_field[acts_on(each.cells)].append(each)
        barred = np.zeros((cube.cells, max(map(len, by_field.values()), default=0)), np.float32)
        lifts: list[float] = []
        premises: list[tuple[int, int, int]] = []
        unmet: list[bool] = []
        place, self.cube, self._spans = [], cube, {}
        for j, own in sorted(by_field.items()):
            starts = len(lifts), len(premises)
            for rank, each in enumerate(own):
                for i in sorted(each.cells.keys() - {j}):
                    premises.append((len(lifts), i, len(unmet) + 1))
                    unmet += [True, *~each.cells[i]]
                barred[cube.cell_spans[j], rank] = each.cells[j]
                place.append(int(cube.unstacked_fields[j]) * barred.shape[1] + rank)
                lifts.append(each.lift)
            self._spans[j] = slice(starts[0], len(lifts)), slice(starts[1], len(premises))
        buffers = {
            "penalty": np.array([math.log(lift) if lift else FORBIDDEN for lift in lifts], np.float32)[:, None],
            "is_soft": np.sign(lifts, dtype=np.float32)[:, None],
            "premises": np.array(premises, np.int64).reshape(-1, 3).T.copy(),
            "unmet": np.array(unmet, np.float32),
            "barred": barred,
            "place": np.array(place, np.int64),
        }
        for name, value in buffers.items():
            self.register_buffer(name, torch.from_numpy(value), persistent=False)

    def add_to(self, logits: Tensor, cells: Tensor, bias: Tensor | float = 0.0) -> Tensor:
        """(N, B) ``logits`` with the penalties that the (F, B) cells incur, the soft ones with their (R, 1) bias."""
        if not self._spans:
            return logits
        return logits + self.cube.combine(self.barred, self.place, self._incurred(cells, bias, slice(0, None)))

    def add_to_field(self, field: int, logits: Tensor, cells: Tensor, bias: Tensor) -> Tensor:
        """The same for the (K, B) logits of one field."""
        if field not in self._spans:
            return logits
        incurred = self._incurred(cells, bias, *self._spans[field])
        return torch.addmm(logits, self.barred[self.cube.cell_spans[field], : len(incurred)], incurred)

    def _incurred(self, cells: Tensor, bias: Tensor | float, own: slice, premises: slice = slice(None)) -> Tensor:
        """(R, B) for these exclusions, the penalty of each in the rows that meet all its premises."""
        penalty, (exclusion, field, start) = (self.penalty + self.is_soft * bias)[own], self.premises[:, premises]
        unmet = self.unmet.take(start[:, None] + cells.index_select(0, field))
        unmet = unmet.new_zeros(len(penalty), cells.shape[1]).index_add_(0, exclusion - own.start, unmet)
        return penalty * (1 - unmet).clamp_(min=0)

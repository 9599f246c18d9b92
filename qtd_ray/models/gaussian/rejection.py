"""Sets and ranges by rejection, for a model that can itself be given only single values.

A drawn row is kept with probability in proportion to its cells' weights. That is the model's conditional law
exactly, at a cost that grows as the condition gets rarer; so the work is bounded. A row that is left then takes cells
from the weights and the fields' own frequencies, which is exact only if no two of its conditions are related.
"""

from collections.abc import Callable

import numpy as np
import torch

from qtd_ray.bits import FREE, BitLayout, Cells, Evidence
from qtd_ray.models.randomness import categorical

_ROUNDS, _FEWEST_TRIES = 50, 256


def reject(
    draw: Callable[[Cells], Cells], layout: BitLayout, evidence: Evidence, generator: torch.Generator
) -> tuple[Cells, float]:
    """(B, F) cells that follow all of ``evidence``, and the mean tries per row.

    Args:
        draw: Fills in the `FREE` ones among (B, F) cells.
    """
    if not evidence.weights:
        return draw(evidence.cells), 1
    cells, pending, tried = evidence.cells.copy(), np.arange(len(evidence)), 0
    for _ in range(_ROUNDS):
        # The rows that are left share a whole batch, so the last few do not take a round for each try.
        rows = pending.repeat(max(len(evidence), _FEWEST_TRIES) // len(pending))
        drawn, chance = draw(evidence.cells[rows]), np.ones(len(rows))
        for j, weights in evidence.weights.items():
            free = evidence.cells[rows, j] == FREE
            chance[free] *= weights[rows[free], drawn[free, j]] / weights.max(1)[rows[free]]
        kept = torch.rand(len(rows), generator=generator, device=generator.device).cpu().numpy() < chance
        done, first = np.unique(rows[kept], return_index=True)
        cells[done], pending, tried = drawn[kept][first], np.setdiff1d(pending, done), tried + len(rows)
        if not len(pending):
            return cells, tried / len(evidence)
    for j, weights in evidence.weights.items():
        rows = pending[(cells[pending, j] == FREE) & (weights[pending] != weights[pending, :1]).any(1)]
        chances = torch.tensor(weights[rows] * layout.fields[j].prior, device=generator.device)
        cells[rows, j] = categorical(chances.T, generator)[0].cpu().numpy()
    cells[pending] = draw(cells[pending])
    return cells, (tried + len(pending)) / len(evidence)

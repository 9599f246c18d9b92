"""Rows under conditions on derived columns, which have no cells to tell the model of.

Rows that miss such a condition are drawn again, so that those that are kept follow the model's law among the rows that
comply. Where the budget runs out, the nearest row is kept, and decoding moves its operands.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from qtd_ray.bits import Cells, Evidence
from qtd_ray.codec import arrays
from qtd_ray.codec.conditions import Conditions
from qtd_ray.codec.rules.batch import Rows
from qtd_ray.codec.table import TableCodec

MOST_DRAWS = 32
"""The budget, in rows drawn for each that is wanted."""
_LEAST_BATCH = 256
"""A pass over fewer rows takes hardly less time."""


def complying(
    codec: TableCodec,
    conditions: Conditions,
    cells: Cells,
    draw: Callable[[Evidence], Cells],
    rng: np.random.Generator,
    alike: bool,
) -> Cells:
    """(B, F) ``cells``, with others from ``draw`` for those that miss. If ``alike``, all have the same conditions."""
    cells, distances = cells.copy(), codec.distances(cells, rng, conditions)
    most, drawn, met = max(len(cells), _LEAST_BATCH), len(cells), np.count_nonzero(distances == 0)
    while len(left := np.flatnonzero(distances)) and drawn < MOST_DRAWS * most:
        expected = len(left) * (drawn + 1) / (met + 1) if alike else 2 * len(left)
        rows = np.resize(left, int(np.clip(1.1 * expected, _LEAST_BATCH, most)))
        repeated = _taken(conditions, rows)
        candidates = draw(repeated.evidence)
        new = codec.distances(candidates, rng, repeated)
        drawn, met = drawn + len(rows), met + np.count_nonzero(new == 0)
        if alike:
            pool = np.r_[distances[left], new]
            nearest = np.argsort(pool, kind="stable")[: len(left)]
            cells[left], distances[left] = np.r_[cells[left], candidates][nearest], pool[nearest]
        else:
            order = np.lexsort((new, rows))
            best = order[np.unique(rows[order], return_index=True)[1]]
            best = best[new[best] < distances[rows[best]]]
            cells[rows[best]], distances[rows[best]] = candidates[best], new[best]
    return rng.permutation(cells) if alike and drawn > len(cells) else cells


def _taken(conditions: Conditions, rows: Rows) -> Conditions:
    evidence = Evidence(
        conditions.evidence.cells[rows], {j: own[rows] for j, own in conditions.evidence.weights.items()}
    )
    values = {name: (arrays.take(array, rows), known[rows]) for name, (array, known) in conditions.values.items()}
    return Conditions(
        evidence, values, conditions.allowed, {name: own[rows] for name, own in conditions.derived.items()}
    )

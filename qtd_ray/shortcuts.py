"""Ways to a block's cells that ask less of the model than a pass under the block's evidence. None changes their law."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from qtd_ray.bits import FREE, BitLayout, Cells, Evidence

Draw = Callable[[Evidence], Cells]
"""One row of cells for each row of evidence."""

_RESAMPLING_COST = 6.0
"""What resampling adds to the cost of a free row, under evidence on the last field. On the first it adds nothing."""

_WORTH_UNDER_SETS = 8.0
"""The denoiser reads a set or a range only roughly, so rejection is worth up to this many free rows there."""

_STOCK_CELLS = 4096
"""A pass over this many cells takes about twice as long as a pass over one row."""


def incomplete_only(draw: Draw, evidence: Evidence) -> Cells:
    """Rows of which every cell is known need no drawing. Most rows of a table with gaps are such."""
    cells = evidence.cells.copy()
    if (incomplete := (cells == FREE).any(1)).any():
        cells[incomplete] = draw(evidence[incomplete])
    return cells


def filtered(
    draw: Draw, evidence: Evidence, layout: BitLayout, diffuses: bool, pass_rows: int, rng: np.random.Generator
) -> Cells:
    """Rows that share a common condition, by rejection from free rows. That gives the model's conditional law exactly.

    How common it is, is judged by each field alone. If it proves rarer, the rows that are lacking are drawn under it.
    """
    rows, shared = len(evidence), evidence[:1]
    weights = {j: each[0] / each.max() for j, each in shared.weights.items() if each.any()}
    weights |= {j: np.arange(layout.fields[j].size) == cell for j, cell in enumerate(shared.cells[0]) if cell != FREE}
    weights = {j: each for j, each in weights.items() if not layout.is_context[j]}
    share = math.prod(float(layout.fields[j].prior @ each) for j, each in weights.items())
    cost = 1 + _RESAMPLING_COST * max(weights, default=0) / len(layout.fields)
    if not weights or share * (_WORTH_UNDER_SETS if diffuses and shared.weights else cost) < 1:
        return draw(evidence)
    tries, kept = math.ceil((rows + 3 * math.sqrt(rows * max(1 - share, 0))) / share), []
    for start in range(0, tries, pass_rows):
        free = draw(Evidence.of_context(layout, shared.cells).resized(min(pass_rows, tries - start)))
        chance = np.prod([each[free[:, j]] for j, each in weights.items()], axis=0)
        kept.append(free[rng.random(len(free)) < chance])
    if (lacking := rows - sum(map(len, kept))) > 0:
        kept.append(draw(evidence[:lacking]))
    return np.concatenate(kept)[:rows]


class Stock:
    """Free rows that were drawn ahead, for small requests that have no seed. Each is handed out once.

    The stock doubles as it is used up, so a single request pays for its own rows alone. A copy of it starts empty, and
    so does that of a forked process: they would repeat its rows.
    """

    def __init__(self) -> None:
        self._kept: dict[tuple[int, str], tuple[Cells, int]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Stock, ()

    def take(self, sampler: str, draw: Draw, nothing: Evidence) -> Cells:
        """A row for each row of ``nothing``, which is empty evidence."""
        rows, most = len(nothing), _STOCK_CELLS // nothing.cells.shape[1]
        if rows >= most:
            return draw(nothing)
        # While one thread has taken the stock away, another starts a new one.
        left, ahead = self._kept.pop(key := (os.getpid(), sampler), (nothing.cells[:0], 0))
        if len(left) < rows:
            left, ahead = draw(nothing.resized(rows + ahead)), min(2 * ahead + rows, most)
        self._kept[key] = left[rows:], ahead
        return left[:rows]

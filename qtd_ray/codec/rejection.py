"""Rows under conditions on derived columns, which have no cells to tell the model of.

Rows that miss such a condition are drawn again, so those that are kept follow the model's law among the rows that
comply. That alone would cost 1 / P(condition) draws a row, so it stops early. Each row that is left takes the operands
of one that complies, or solves for its own, and the model draws the rest of it given those.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from qtd_ray.bits import FREE, Cells, Evidence
from qtd_ray.codec.conditions import Conditions
from qtd_ray.codec.decoding import RowDecoder
from qtd_ray.codec.rules.batch import Rows

_Candidates = Callable[[Rows], tuple[Cells, NDArray[np.float64]]]
"""New cells under the conditions of some rows, and their distances from those."""

_LEAST_BATCH = 256
"""A pass over fewer rows takes hardly less time."""
_LEAST_DONORS, _ENOUGH_DONORS = 32, 256
"""The rows of a block that lend their operands. If too few comply, the nearest do."""
_MOST_PASSES = 8
"""To find those."""
_TRIES = 3
"""More draws for a row that has conditions of its own."""


def complying(
    decoder: RowDecoder,
    conditions: Conditions,
    cells: Cells,
    draw: Callable[[Evidence], Cells],
    rng: np.random.Generator,
    alike: bool,
) -> Cells:
    """(B, F) ``cells``, with others from ``draw`` for those that miss. If ``alike``, all have the same conditions."""
    if not (distances := decoder.distances(cells, rng, conditions)).any():
        return cells

    def candidates(rows: Rows) -> tuple[Cells, NDArray[np.float64]]:
        repeated = conditions.take(rows)
        return (new := draw(repeated.evidence)), decoder.distances(new, rng, repeated)

    cells, distances = (_pooled if alike else _nearest)(cells, distances, candidates, rng)
    if len(left := np.flatnonzero(distances)):
        evidence = (rest := conditions.take(left)).evidence
        operands = np.where(evidence.cells == FREE, decoder.operands(cells[left], rng, rest), evidence.cells)
        cells[left] = draw(Evidence(operands, evidence.weights))
    return cells


def _pooled(
    cells: Cells, distances: NDArray[np.float64], candidates: _Candidates, rng: np.random.Generator
) -> tuple[Cells, NDArray[np.float64]]:
    """The rows that comply, from as many passes as it takes; and copies of them, with a distance, for the others."""
    count = len(cells)
    for _ in range(_MOST_PASSES - 1):
        if np.count_nonzero(distances == 0) >= min(count, _ENOUGH_DONORS):
            break
        new, own = candidates(np.arange(max(count, _LEAST_BATCH)) % count)
        cells, distances = np.r_[cells, new], np.r_[distances, own]
    met, order = min(int(np.sum(distances == 0)), count), np.argsort(distances, kind="stable")
    copies = np.resize(rng.permutation(order[: max(met, _LEAST_DONORS)]), count - met)
    places = rng.permutation(count)
    return cells[np.r_[order[:met], copies][places]], (places >= met).astype(float)


def _nearest(
    cells: Cells, distances: NDArray[np.float64], candidates: _Candidates, rng: np.random.Generator
) -> tuple[Cells, NDArray[np.float64]]:
    """For each row, the first of a few candidates that complies, or else the nearest."""
    cells, size = cells.copy(), max(int(np.sum(distances > 0)), _LEAST_BATCH)
    for _ in range(_TRIES):
        if not len(left := np.flatnonzero(distances)):
            break
        new, own = candidates(rows := np.resize(rng.permutation(left), size))
        order = np.lexsort((own, rows))
        best = order[np.unique(rows[order], return_index=True)[1]]
        best = best[own[best] < distances[rows[best]]]
        cells[rows[best]], distances[rows[best]] = new[best], own[best]
    return cells, distances

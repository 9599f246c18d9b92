"""Nearest rows, by the ranks of their numbers and by which of their categories differ.

A large table is cut into blocks of similar rows, and a query is answered within its block. That may miss the nearest
row, but it is blind to which table a row comes from.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Ranks = NDArray[np.float32]
Indices = NDArray[np.intp]

_MOST_CATEGORIES = 50
_BLOCK_CELLS = 4_000_000  # rows × coordinates searched for each query
_BLOCK_ROWS = 40_000
_CHUNK = 128


def search(
    ranks: Ranks, queries: Ranks, numbers: NDArray[np.bool_], count: int = 1, among: Indices | None = None
) -> Indices:
    """(count, Q): for each of the (F, Q) queries, its nearest rows of (F, B) ``ranks``, or of those ``among`` them."""
    among = np.arange(ranks.shape[1]) if among is None else among
    widths = np.where(numbers, 1, np.minimum(ranks.max(axis=1) + 1, _MOST_CATEGORIES)).astype(np.intp)
    found = np.empty((count, queries.shape[1]), np.intp)
    # Among few numbers, neighbours lie too close for single precision to tell which is nearer.
    precision: type[np.floating] = np.float32 if numbers.sum() > 3 else np.float64
    block_rows = int(np.clip(_BLOCK_CELLS // widths.sum(), 1000, _BLOCK_ROWS))
    for rows, asking in _blocks(ranks, queries, among, np.arange(queries.shape[1]), block_rows):
        points = _coordinates(ranks[:, rows], numbers, widths).astype(precision, copy=False)
        half_norms = np.einsum("db,db->b", points, points) / 2
        for chunk in np.array_split(asking, -(-len(asking) // _CHUNK)):
            closeness = _coordinates(queries[:, chunk], numbers, widths).T @ points
            closeness -= half_norms
            for place in found:
                nearest = closeness.argmax(axis=1)
                place[chunk], closeness[np.arange(len(chunk)), nearest] = rows[nearest], -np.inf
    return found


def distances(a: Ranks, b: Ranks, numbers: NDArray[np.bool_]) -> NDArray[np.float32]:
    """(B,) between the rows of two (F, B) tables, in turn."""
    return np.sqrt(np.where(numbers[:, None], np.square(a - b), np.float32(0.5) * (a != b)).sum(axis=0))


def _blocks(
    ranks: Ranks, queries: Ranks, rows: Indices, asking: Indices, most: int
) -> Iterator[tuple[Indices, Indices]]:
    """The leaves of a k-d tree that hold a query: the rows in each, and the queries."""
    if not len(asking):
        return
    probe = ranks[:, rows[:1000]]
    cuts = np.quantile(probe, 0.5, axis=1, method="lower")
    cuts = np.where(cuts == probe.max(axis=1), np.nextafter(cuts, -np.inf), cuts)
    above = (probe > cuts[:, None]).mean(axis=1)
    j = np.abs(above - 0.5).argmin()
    if len(rows) <= most or not 0 < above[j] < 1:
        yield rows, asking
        return
    high, high_asking = ranks[j, rows] > cuts[j], queries[j, asking] > cuts[j]
    yield from _blocks(ranks, queries, rows[high], asking[high_asking], most)
    yield from _blocks(ranks, queries, rows[~high], asking[~high_asking], most)


def _coordinates(ranks: Ranks, numbers: NDArray[np.bool_], widths: Indices) -> Ranks:
    """(coordinates, B): a number's rank, and half of a category's indicator."""
    return np.concatenate(
        [
            row[None] if is_number else np.float32(0.5) * (row == np.arange(width, dtype=np.float32)[:, None])
            for row, is_number, width in zip(ranks, numbers, widths, strict=True)
        ]
    )

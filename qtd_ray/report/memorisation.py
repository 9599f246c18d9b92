"""Whether the synthetic rows repeat the training rows, exactly or nearly.

If the synthesizer learnt only the law of the data, the training and held-out rows are exchangeable: whichever real
row is nearest to a synthetic one, it is a training row with the chance of any other. That holds for any notion of
"nearest" that is blind to which is which, so a large table is cut into blocks of similar rows and searched by block.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qtd_ray.report.rows import Floats, Rows, Tables

Ranks = NDArray[np.float32]
Indices = NDArray[np.intp]

_QUERIES = 10_000
_MOST_CATEGORIES = 50
_BLOCK_CELLS = 4_000_000  # real rows × coordinates searched for each synthetic row
_BLOCK_ROWS = 40_000
_CHUNK = 128


@dataclass(frozen=True)
class Copies:
    """Shares of rows that equal a training row in every facet.

    Attributes:
        synthetic: Of the synthetic rows.
        fresh: Of the holdout. Without one, of the training rows, each against all the others.
        noise: The standard deviation of the difference, if the synthetic rows were fresh real ones.
    """

    synthetic: float
    fresh: float
    noise: float

    @classmethod
    def of(cls, synthetic: NDArray[np.bool_], fresh: NDArray[np.bool_]) -> Copies:
        """From whether each row is a copy."""
        pooled = np.concatenate([fresh, synthetic]).mean()
        noise = np.sqrt(pooled * (1 - pooled) * (1 / len(fresh) + 1 / len(synthetic)))
        return cls(float(synthetic.mean()), float(fresh.mean()), float(noise))


@dataclass(frozen=True)
class Nearest:
    """Where the synthetic rows' nearest real rows lie.

    Attributes:
        in_training: The share that are training rows.
        by_chance: The share of all real rows that are training rows.
        memorised: ``in_training`` on a scale from 0, chance, to 1, always.
        noise: The standard deviation of ``memorised`` over all ways to choose the holdout.
    """

    in_training: float
    by_chance: float
    memorised: float
    noise: float


def copies(tables: Tables) -> Copies:
    """Count exact copies."""
    real, counts = np.unique(_hashes(tables.real), return_counts=True)

    def copied(rows: Rows) -> NDArray[np.bool_]:
        hashes = np.sort(_hashes(rows))
        return real.take(np.searchsorted(real, hashes), mode="clip") == hashes

    fresh = np.repeat(counts > 1, counts) if tables.holdout is None else copied(tables.holdout)
    return Copies.of(copied(tables.synthetic), fresh)


def nearest(tables: Tables, holdout: Rows) -> Nearest:
    """Find each synthetic row's nearest real row, by the ranks of its numbers and which of its categories differ."""
    # Equal real rows become one point with a share of training rows. Sorting by hash also breaks ties blindly.
    hashes = np.concatenate([_hashes(tables.real), _hashes(holdout)])
    _, first, point, sizes = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)
    training = np.bincount(point[: len(tables.real)], minlength=len(sizes)) / sizes
    ranks = np.hstack([tables.real.ranks, holdout.ranks])
    found = point[_search(ranks, first, tables.synthetic.ranks[:, :_QUERIES], tables.numbers)]

    share, chance = float(training[found].mean()), len(tables.real) / len(hashes)
    weights = np.bincount(found, minlength=len(sizes)) / len(found)
    # A subject is held out whole, so its rows are one draw.
    groups = np.concatenate([tables.real.groups, len(tables.real) + holdout.groups])
    squares = np.square(np.bincount(groups, (weights / sizes)[point])).sum()
    variance = chance * (1 - chance) * max(0.0, float(squares) - np.square(np.bincount(groups) / len(groups)).sum())
    return Nearest(share, chance, (share - chance) / (1 - chance), variance**0.5 / (1 - chance))


def _hashes(rows: Rows) -> NDArray[np.uint64]:
    hashes = np.zeros(len(rows), np.uint64)
    for values in rows.values:
        hashes ^= _canonical(values).view(np.uint64)
        for _ in range(2):
            hashes ^= hashes >> np.uint64(32)
            hashes *= np.uint64(0x9E3779B97F4A7C15)
    return hashes


def _canonical(values: Floats) -> Floats:
    """One bit pattern for both zeros, and one for every NaN."""
    return np.where(np.isnan(values), np.nan, values + 0.0)


def _search(real: Ranks, among: Indices, queries: Ranks, numbers: NDArray[np.bool_]) -> Indices:
    """For each query, the nearest within its block of the real rows ``among``."""
    widths = np.where(numbers, 1, np.minimum(real.max(axis=1) + 1, _MOST_CATEGORIES)).astype(np.intp)
    found = np.empty(queries.shape[1], np.intp)
    # Among few numbers, neighbours lie too close for single precision to tell which is nearer.
    precision: type[np.floating] = np.float32 if numbers.sum() > 3 else np.float64
    block_rows = np.clip(_BLOCK_CELLS // widths.sum(), 1000, _BLOCK_ROWS)
    for rows, asking in _blocks(real, queries, among, np.arange(len(found)), block_rows):
        points = _coordinates(real[:, rows], numbers, widths).astype(precision, copy=False)
        half_norms = np.einsum("db,db->b", points, points) / 2
        for chunk in np.array_split(asking, -(-len(asking) // _CHUNK)):
            closeness = _coordinates(queries[:, chunk], numbers, widths).T @ points
            closeness -= half_norms
            found[chunk] = rows[closeness.argmax(axis=1)]
    return found


def _blocks(
    real: Ranks, queries: Ranks, rows: Indices, asking: Indices, most: int
) -> Iterator[tuple[Indices, Indices]]:
    """The leaves of a k-d tree that hold a query: the real rows in each, and the queries."""
    if not len(asking):
        return
    probe = real[:, rows[:1000]]
    cuts = np.quantile(probe, 0.5, axis=1, method="lower")
    cuts = np.where(cuts == probe.max(axis=1), np.nextafter(cuts, -np.inf), cuts)
    above = (probe > cuts[:, None]).mean(axis=1)
    j = np.abs(above - 0.5).argmin()
    if len(rows) <= most or not 0 < above[j] < 1:
        yield rows, asking
        return
    high, high_asking = real[j, rows] > cuts[j], queries[j, asking] > cuts[j]
    yield from _blocks(real, queries, rows[high], asking[high_asking], most)
    yield from _blocks(real, queries, rows[~high], asking[~high_asking], most)


def _coordinates(ranks: Ranks, numbers: NDArray[np.bool_], widths: Indices) -> Ranks:
    """(coordinates, B): a number's rank, and half of a category's indicator."""
    return np.concatenate(
        [
            row[None] if is_number else np.float32(0.5) * (row == np.arange(width, dtype=np.float32)[:, None])
            for row, is_number, width in zip(ranks, numbers, widths, strict=True)
        ]
    )

"""Fit the `Mixture` inside the cells of a numeric column.

Values that recur are kept exactly, at their rates, as atoms. The others are not stored: they are grouped into narrow
bins, and each bin keeps only its extent and how many of its rows lie on each lattice, such as cents or whole numbers.
"""

from __future__ import annotations

from math import lcm

import numpy as np
from numpy.typing import NDArray

from qtd_ray.codec.arrays import Mask, Numbers
from qtd_ray.codec.numbers.cells import (
    cuts_at,
    just_above,
    just_below,
    midpoint,
    outer_limits,
    quantile_cuts,
    unique_cuts,
)
from qtd_ray.codec.numbers.digits import UNROUNDED, Step, roundness, scale_for, shared_step, step_of
from qtd_ray.codec.numbers.mixture import Mixture, Progressions
from qtd_ray.codec.numbers.sketch import WeightedValues

MOST_RECURRING = 4096
BINS_PER_CELL = 4


def fit_mixture(
    points: WeightedValues, kept: slice, edges: Numbers, min_count: int, grid: Numbers | None = None
) -> Mixture:
    """The mixture of ``points[kept]``. It extends a little beyond them, but never to a withheld extreme.

    Args:
        grid: Ascending whole numbers that most values keep to, in place of lattices.
    """
    inside = points[kept]
    recurs = _recurring(inside, min_count)
    atoms, rest = inside[recurs], inside[~recurs]
    components, masses = [Progressions.single(atoms.values)], [atoms.weights]
    cells = [edges.searchsorted(atoms.values, "right")]
    if len(rest):
        cell = edges.searchsorted(rest.values, "right")
        starts = _bins(rest, cell, BINS_PER_CELL * (len(edges) + 1), min_count)
        floor, ceiling = outer_limits(points, kept, min_count)
        low, high = _extents(rest.values, starts, floor, ceiling)
        low, high = _blurred(low, high, np.add.reduceat(rest.weights, starts) < min_count)
        lows, highs, own = np.r_[floor, edges], np.r_[just_below(edges), ceiling], cell[starts]
        low, high = low.clip(min=lows.take(own)), high.clip(max=highs.take(own))
        if grid is None:
            lattices, rows, covered = _lattice_components(rest, starts, low, high, atoms.values)
            components, masses = components + lattices, [np.maximum(atoms.weights - covered, 0), *rows]
            cells += [cell[starts]] * len(lattices)
        else:
            spread, shares, bins = _grid_components(rest, starts, low, high, np.setdiff1d(grid, atoms.values))
            components, masses, cells = [*components, spread], [*masses, shares], [*cells, cell[starts][bins]]
    mass = np.concatenate(masses).round(3)
    return Mixture.of(Progressions.concatenate(components), np.concatenate(cells), mass, len(edges) + 1)


def _recurring(points: WeightedValues, min_count: int) -> Mask:
    too_many = np.sort(points.support)[-MOST_RECURRING - 1] if len(points) > MOST_RECURRING else 0
    return points.support >= max(min_count, 2, too_many + 1)


def _bins(rest: WeightedValues, cell: NDArray[np.intp], parts: int, min_count: int) -> NDArray[np.intp]:
    """Where each bin starts: at cells, at quantiles, ever more often towards the ends, and after a wide gap."""
    cumulative = np.cumsum(rest.weights)
    total, least = cumulative[-1], max(min_count, 5)
    tail = least * np.unique(np.rint(1.3 ** np.arange(80)))
    tail = tail[tail < total / 16]
    x = rest.values / 4
    gap, side = np.diff(x)[least : -least or None], x[least:] - x[:-least]
    after_gap = np.flatnonzero(gap / 8 > np.maximum(side[: len(gap)], side[least + 1 :])) + least + 1
    cuts = quantile_cuts(cumulative, parts, 4 * least), cuts_at(cumulative, np.r_[tail, total - tail])
    return np.r_[0, unique_cuts(len(rest), np.flatnonzero(np.diff(cell)) + 1, after_gap[:parts], *cuts)]


def _extents(values: Numbers, starts: NDArray[np.intp], floor: Numbers, ceiling: Numbers) -> tuple[Numbers, Numbers]:
    """Bins meet halfway between their values, except across a gap that is many times their own spacing."""
    stops = np.r_[starts[1:], len(values)]
    first, last = values[starts], values[stops - 1]
    middle = np.minimum(midpoint(last[:-1], first[1:]), just_below(first[1:]))
    below, above = first - np.r_[floor, just_above(middle)], np.r_[middle, ceiling] - last
    spacing = (last / 2 - first / 2) / np.maximum(stops - starts - 1, 1) * 2
    reach = np.where(stops - starts > 1, np.minimum(spacing, 1e307) * 4, np.minimum(below, above))
    reach[[0, -1]] /= 4  # Outwards, the density is falling.
    below, above = (np.where(reach < room, np.minimum(reach, room).astype(room.dtype), room) for room in (below, above))
    return first - below, last + above


def _blurred(low: Numbers, high: Numbers, thin: Mask) -> tuple[Numbers, Numbers]:
    """The ``thin`` bins widened to a grid of about their width, since their ends would tell their few values."""
    exponent = np.frexp(high / 2 - low / 2)[1]
    if low.dtype.kind == "f":
        width = np.ldexp(1.0, exponent)
        wide = np.floor(low / width) * width, np.ceil(high / width) * width
    else:
        below_width = (1 << exponent.clip(0, 62).astype(np.int64)) - 1
        wide = low & ~below_width, high | below_width
    thin = thin & (low < high)
    return np.maximum.accumulate(np.where(thin, wide[0], low)), np.where(thin, wide[1], high)


def _levels(values: Numbers) -> NDArray[np.int8]:
    """Each value's roundness. Among many unrounded floats, one that is a digit or two short counts as unrounded."""
    levels = roundness(values)
    if (unrounded := levels == UNROUNDED).mean() > 0.2:
        # A float32 leaves the last 29 bits of a float64 empty.
        digits = 10 if (values[unrounded].view(np.int64) % 2**29).any() else 4
        levels[-(levels // 2) > np.log10(scale_for(values, digits))] = UNROUNDED
    return levels


def _steps(values: Numbers, levels: NDArray[np.int8], atoms: Numbers) -> dict[int, Step]:
    """For each roundness that occurs, the stride, offset and decimal places of the numbers that are that round.

    A step that all the values share, such as 60 or 0.25, is part of each. Recurring values may be sentinels off that
    step, so they are counted only where the others are few enough to share one by chance.
    """
    occurring = np.unique(levels[levels != UNROUNDED]).tolist()
    own = {level: (step_of(level)[0], 0, step_of(level)[1]) for level in occurring}
    if len(values) < 16:
        values = np.union1d(values, atoms if len(atoms) >= 16 else np.append(atoms, 0))
    if not (step := shared_step(values)):
        return own
    shared, offset, places = step
    if offset:
        return {occurring[0]: step}
    strides = {level: lcm(shared, step * 10 ** (places - digits)) for level, (step, _, digits) in own.items()}
    return {level: (stride, 0, places) for level, stride in strides.items() if stride < 2**62}


def _grid_components(
    rest: WeightedValues, starts: NDArray[np.intp], low: Numbers, high: Numbers, grid: Numbers
) -> tuple[Progressions, NDArray[np.float64], NDArray[np.intp]]:
    """Share a bin's rows on the grid evenly among all its grid points, and its strays among all its whole numbers.

    Returns:
        The components, the rows of each, and its bin.
    """
    hits = np.isin(rest.values, grid)
    on, off = (np.add.reduceat(rest.weights * each, starts) for each in (hits, ~hits))
    first, stop = grid.searchsorted(low), grid.searchsorted(high, "right")
    bins = np.repeat(np.arange(len(starts)), sizes := stop - first)
    points = grid[np.arange(len(bins)) + (stop - np.cumsum(sizes))[bins]]
    components = Progressions.concatenate([Progressions.single(points), Progressions.lattice(low, high, 1)])
    return components, np.r_[on[bins] / sizes[bins], off], np.r_[bins, np.arange(len(starts))]


def _lattice_components(
    rest: WeightedValues, starts: NDArray[np.intp], low: Numbers, high: Numbers, atoms: Numbers
) -> tuple[list[Progressions], list[NDArray[np.float64]], NDArray[np.float64]]:
    """Share each bin's rows among lattices, from the finest to the roundest.

    A lattice contains all the rounder ones and some recurring values. So it gets only the rows per value that the
    finer lattices leave unexplained, and the rows that the lattices give to a recurring value are taken off its own.

    Returns:
        For each lattice, its component and its rows in every bin; and the rows that each of ``atoms`` is given.
    """
    levels = _levels(rest.values)
    steps = _steps(rest.values, levels, atoms)
    lattices = [Progressions.lattice(low, high, *step) for step in steps.values()]
    home = np.maximum(np.searchsorted(low, atoms, "right") - 1, 0)
    on = [
        (components.count[home] > 0) & (components[home].rank(atoms, "right") > components[home].rank(atoms, "left"))
        for components in lattices
    ]
    none = np.zeros(len(starts))
    spots = [
        components.count - np.bincount(home, hit, len(starts)) for components, hit in zip(lattices, on, strict=True)
    ] + [none]
    rows = [np.add.reduceat(rest.weights * (levels >= level), starts) for level in steps] + [none]
    density, gains = none, []
    for j in range(len(lattices)):
        seen, room = rows[j] - rows[j + 1], spots[j] - spots[j + 1]
        expected = density * room
        clear = (density == 0) | (((seen > 1) | (room > 4)) & (seen > expected + 2 * np.sqrt(np.abs(expected))))
        gains.append(np.where(clear, seen / np.maximum(room, 1) - density, 0).clip(0))
        density = density + gains[-1]
    explained = sum((gain * room for gain, room in zip(gains, spots, strict=False)), none)
    gains = [gain * rows[0] / np.where(explained > 0, explained, 1) for gain in gains]
    masses = [gain * components.count for gain, components in zip(gains, lattices, strict=True)]
    covered = sum((gain[home] * hit for gain, hit in zip(gains, on, strict=True)), np.zeros(len(atoms)))
    if levels.min() == UNROUNDED:
        unrounded = np.add.reduceat(rest.weights * (levels == UNROUNDED), starts)
        return [*lattices, Progressions.continuous(low, high)], [*masses, unrounded], covered
    return lattices, masses, covered

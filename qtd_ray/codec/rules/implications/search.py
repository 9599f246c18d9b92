"""Find the boxes S × T, of some values of one column and some of another, that the rows avoid.

A box grows from a seed, such as one level: T is what the seed's rows avoid, S what T's rows avoid, and so on. It must
end abruptly on both columns, and be too empty for chance, allowing for all the boxes that could have been tried. It
is adopted unless the boxes before it imply it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from math import lgamma, log
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qtd_ray.codec.arrays import Mask
from qtd_ray.codec.rules.base import FitContext
from qtd_ray.codec.rules.cells.base import MOST_EXCLUSIONS
from qtd_ray.codec.rules.cells.binning import MOST_EXCEPTIONS, MOST_TABLE, BinnedColumn, crosstab
from qtd_ray.codec.rules.cells.boundaries import (
    BOUNDARY_ROWS,
    LEVEL_NATS,
    REGION_NATS,
    avoided_levels,
    avoided_start,
    avoids_up_to,
)
from qtd_ray.codec.rules.implications.clause import Clause
from qtd_ray.codec.rules.implications.phrasing import phrased

_MOST_SEEDS = 64
_LEAST_ROWS = 15
"""What holds in each of fewer rows may well fail in the next one, unless those rows are a column's nulls."""
_LEAST_NEW = 0.5
"""This share of a box along a line must be new, or a slanting boundary would become a long staircase."""


@dataclass(frozen=True, eq=False)
class _Box:
    """Some bins of two columns, the rows that are in both, and by how many nats that beats chance."""

    sides: tuple[BinnedColumn, BinnedColumn]
    bins: tuple[Mask, Mask]
    inside: int
    nats: float

    @classmethod
    def of(cls, x: BinnedColumn, y: BinnedColumn, s: Mask, t: Mask, inside: int, cost: float) -> _Box:
        n, a, b = len(x.bins), int(x.rows @ s), int(y.rows @ t)
        return cls((x, y), (s, t), inside, _surprise(n, a, b, inside) - cost)

    @property
    def flipped(self) -> _Box:
        return replace(self, sides=self.sides[::-1], bins=self.bins[::-1])

    @property
    def rows(self) -> list[int]:
        return [int(side.rows @ bins) for side, bins in zip(self.sides, self.bins, strict=True)]

    @property
    def is_along_line(self) -> bool:
        sides = zip(self.sides, self.bins, strict=True)
        return any(side.is_measure and 1 < bins[: side.line].sum() < side.line - 1 for side, bins in sides)

    @property
    def is_in_a_tail(self) -> bool:
        """Whether its levels are those at one end of a number, towards which the other side's rows dwindle."""
        for (x, y), (s, t) in (self.sides, self.bins), (self.sides[::-1], self.bins[::-1]):
            inside = int(s[: x.line].sum())
            if x.line > 2 and np.count_nonzero(np.diff(s[: x.line])) == 1 and (inside == 1 or not x.is_measure):
                line = np.arange(x.line)[:: 1 if s[0] else -1]
                if not avoids_up_to(inside, np.bincount(x.bins, t[y.bins], x.size)[line], x.rows[line]):
                    return True
        return False

    def rests_on(self, min_count: int) -> bool:
        """Whether there are enough rows on each side."""
        nulls = (side.column.nullable and not bins[:-1].any() for side, bins in zip(self.sides, self.bins, strict=True))
        return all(
            rows >= max(min_count, _LEAST_ROWS * (not null)) for rows, null in zip(self.rows, nulls, strict=True)
        )

    @property
    def clause(self) -> Clause:
        n, (a, b) = len(self.sides[0].bins), self.rows
        return replace(phrased(self.sides, self.bins), lift=self.inside * n / (a * b), exceptions=self.inside / n)


def find_clauses(context: FitContext) -> list[Clause]:
    """The implications between pairs of columns, in the order of the later column of each."""
    binned, adopted, found = context.binned, _Adopted(context), list[_Box]()
    for _, pairs in groupby(binned.pairs, key=lambda pair: pair[1]):
        boxes = []
        for x, y in pairs:
            if not {x.name, y.name} & context.replaced and frozenset((x.name, y.name)) not in context.settled:
                boxes += [*_boxes(x, y), *(each.flipped for each in _boxes(y, x))]
        sure = (box for box in boxes if box.nats >= binned.significance and box.rests_on(context.settings.min_count))
        ranked = sorted(sure, key=lambda box: (box.inside > 0, -round(box.nats, 6)))
        found += _pruned([box for box in ranked if not box.is_in_a_tail and adopted.add(box)])
    strongest = set(sorted(found, key=lambda box: -box.nats)[:MOST_EXCLUSIONS])
    clauses = (box.clause for box in found if box in strongest)
    return [clause for clause in clauses if context.wanted(str(clause), clause.names)]


def _pruned(boxes: list[_Box]) -> list[_Box]:
    """Without those that others of the same columns, which were adopted later, cover between them."""
    for box in list(boxes):
        left = np.ones([bins.sum() for bins in box.bins], bool)
        for other in boxes:
            if other is not box and other.sides == box.sides and other.inside <= box.inside:
                left[np.ix_(*(theirs[ours] for ours, theirs in zip(box.bins, other.bins, strict=True)))] = False
        if not left.any():
            boxes.remove(box)
    return boxes


def _boxes(x: BinnedColumn, y: BinnedColumn) -> Iterator[_Box]:
    """The boxes that grow from seeds in the levels of x."""
    if (levels := len(x.level_rows)) < 2 or levels * y.size > MOST_TABLE:
        return
    table = crosstab(x.levels, y.bins, (levels, y.size)).astype(np.float32)
    seeds = _seeds(x)
    if len(y.level_rows) > 1:
        by_level = table @ (y.level[:, None] == np.arange(len(y.level_rows))) if y.is_measure else table
        for s, t in _level_boxes(by_level, seeds, x.level_rows, y.level_rows):
            yield _Box.of(x, y, s[x.level], t[y.level], int(s @ by_level @ t), _choice(s) + _choice(t))
    if y.line > 2:
        hits, rows, ends = (seeds @ table)[:, : y.line], y.rows[: y.line], np.zeros((2 * len(seeds), y.size), bool)
        pooled = bool((y.lows < y.highs).any() and np.median(rows) >= BOUNDARY_ROWS)
        ends[:, : y.line] = np.vstack([avoided_start(hits[:, ::way], rows[::way], pooled)[:, ::way] for way in (1, -1)])
        for t in {each.tobytes(): each for each in ends[ends.any(1)]}.values():
            for s in avoided_levels(np.tile(table @ t, (2, 1)), x.level_rows, np.array([[0], [MOST_EXCEPTIONS]])):
                if s.any():
                    yield _Box.of(x, y, s[x.level], t, int(s @ table @ t), _choice(s) + log(2 * y.line))


def _seeds(side: BinnedColumn) -> Mask:
    """(s, L) sets of levels: each frequent one alone; all but null; and all but null and the commonest."""
    levels = np.arange(len(side.level_rows))
    frequent = np.argsort(-side.level_rows, kind="stable")[:_MOST_SEEDS]
    if len(levels) == 2:
        return frequent[:, None] == levels
    present = levels < len(levels) - side.column.nullable
    return np.vstack([frequent[:, None] == levels, present, present & (levels != (side.level_rows * present).argmax())])


def _level_boxes(
    table: NDArray[Any], seeds: Mask, x_rows: NDArray[Any], y_rows: NDArray[Any]
) -> list[tuple[Mask, Mask]]:
    """Each seed grows twice: into a box that no row is in, and into one that a few may be in."""
    s = t = np.tile(seeds, (2, 1))
    tolerance = np.repeat([0, MOST_EXCEPTIONS], len(seeds))[:, None]
    for counts, rows in [(table, y_rows), (table.T, x_rows)] * 2:
        t, s = s, avoided_levels(s @ counts, rows, tolerance)
        if not (alive := s.any(1)).any():
            return []
        s, t, tolerance = s[alive], t[alive], tolerance[alive]
    return list({(a.tobytes(), b.tobytes()): (a, b) for a, b in zip(s, t, strict=True)}.values())


def _choice(levels: Mask) -> float:
    """The nats that it takes to name this set of levels."""
    return log(len(levels) - 1) + _log_choose(len(levels), int(levels.sum()))


def _surprise(n: int, a: int, b: int, both: int) -> float:
    """−ln P(random sets of a and b of the n rows have only ``both`` in common), by the hypergeometric law."""
    if both * n >= a * b:
        return 0.0
    return _log_choose(n, b) - _log_choose(a, both) - _log_choose(n - a, b - both)


def _log_choose(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)


class _Adopted:
    """The pairs of bins that the rules so far allow: by their hard boxes alone, and by their soft ones too."""

    def __init__(self, context: FitContext) -> None:
        self._allowed: dict[bool, dict[BinnedColumn, dict[BinnedColumn, Mask]]] = {
            soft: defaultdict(dict) for soft in (False, True)
        }
        binned, names = {each.name: each for each in context.binned.columns}, list(context.columns)
        place = {name: j for j, name in enumerate(names)}
        for exclusion in (each for rule in context.forbidding for each in rule.exclusions(context.columns, place)):
            sides = {binned[names[j]]: cells for j, cells in exclusion.cells.items() if names[j] in binned}
            if len(sides) == len(exclusion.cells) == 2:
                bins = [side.bins_within(cells, context.columns[side.name]) for side, cells in sides.items()]
                self._forbid(list(sides), bins, soft=exclusion.lift > 0)

    def add(self, box: _Box) -> bool:
        """Adopt the box, if it forbids enough that is still allowed, directly and by way of any third column.

        Pairs come in the order of their later column, so the third is drawn before that, and is no dead end.
        """
        (x, y), (s, t) = box.sides, box.bins
        allowed = self._allowed[box.inside > 0]
        open_pairs = allowed[x][y][np.ix_(s, t)] if y in allowed[x] else np.ones((s.sum(), t.sum()), bool)
        for third in allowed[x].keys() & allowed[y].keys():
            open_pairs &= allowed[x][third][s].astype(np.float32) @ allowed[third][y][:, t] > 0
        share = x.rows[s] @ open_pairs @ y.rows[t] / (x.rows[s].sum() * y.rows[t].sum())
        enough = share * box.nats >= (REGION_NATS if box.inside else LEVEL_NATS)
        new_rows = x.rows[s] @ open_pairs.any(1), y.rows[t] @ open_pairs.any(0)
        enough &= bool(np.all(new_rows >= np.minimum(box.rows, _LEAST_ROWS)))
        adopted = enough and share >= _LEAST_NEW * box.is_along_line
        if adopted or not share:  # One that is implied may in turn imply others.
            self._forbid(box.sides, box.bins, soft=box.inside > 0)
        return bool(adopted)

    def _forbid(self, sides: Sequence[BinnedColumn], bins: Sequence[Mask], soft: bool) -> None:
        x, y = sides
        for allowed in (self._allowed[each] for each in {True, soft}):
            pairs = allowed[x].setdefault(y, np.ones((x.size, y.size), bool))
            pairs[np.ix_(*bins)] = False
            allowed[y][x] = pairs.T

"""Values that obey the rules of an `Order`, and agree with the cells of the columns and of their gaps.

Each row settles its columns one at a time, those with least freedom first. The settled ones, the conditions and the
training ranges leave the next an interval in which the rest can still follow. It takes the first of a short, fixed
list of proposals that lies there: its own draw if the gaps agree, a neighbour plus a drawn gap if its own cells agree,
and then the same with less asked. If all fail, it falls anywhere in the interval: nothing piles up at a bound.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qtd_ray.bits import Cells
from qtd_ray.codec import arrays
from qtd_ray.codec.arrays import Mask, Numbers
from qtd_ray.codec.columns.numeric import Number
from qtd_ray.codec.numbers.cells import just_above, just_below
from qtd_ray.codec.numbers.law import Runs
from qtd_ray.codec.rules.draft import Draft
from qtd_ray.codec.rules.order import Order, convert, difference

Rows = NDArray[np.intp]

# Where a proposal comes from, and whether it must agree with the cells that it was not drawn from.
_PROPOSALS = [("own", True), ("gap", True)] * 4 + [("gap", False)] * 3 + [("own", False)] * 3 + [("any", False)] * 8


@dataclass(frozen=True, eq=False)
class _Domain:
    """What a column may be: on its step, within bounds, and one of ``choices`` if there are any."""

    step: tuple[int, int, int] | None
    low: Any
    high: Any
    choices: Numbers | None = None

    def up(self, x: Numbers) -> Numbers:
        """The least such value from x up. Above `high` if there is none."""
        x = np.maximum(x, self.low)
        if self.choices is not None:
            return np.maximum(x, self.choices.take(self.choices.searchsorted(x), mode="clip"))
        return np.maximum(x, Runs.lattice(x, x, *self.step).at(0)) if self.step else x

    def down(self, x: Numbers) -> Numbers:
        """The greatest such value from x down. Below `low` if there is none."""
        whole = x.dtype.kind != "f"

        def mirror(v: Any) -> Any:
            return -1 - v if whole else 0 - v  # the least int64 has no negative

        step = self.step and (self.step[0], mirror(self.step[1]), self.step[2])
        choices = None if self.choices is None else mirror(self.choices[::-1])
        return mirror(_Domain(step, mirror(self.high), mirror(self.low), choices).up(mirror(x)))

    def nearest(self, x: Numbers) -> Numbers:
        """The nearest value on the step."""
        free = replace(self, low=-_far(x), high=_far(x), choices=None)
        above, below = free.up(x), free.down(x)
        return np.where(above - x < x - below, above, below)


def _far(x: Numbers) -> Any:
    return 1e308 if x.dtype.kind == "f" else 2**63 - 2**50


class _Puzzle:
    """The drafts of an order's columns, as (n, B) arrays in its common type."""

    def __init__(self, order: Order, drafts: Mapping[str, Draft]) -> None:
        self.order, self.drafts = order, [drafts[name] for name in order.names]
        self.values = np.array([convert(each.values, each.column.type, order.type) for each in self.drafts])
        self.valid = np.array([each.valid for each in self.drafts])
        self.settled = np.array([each.fixed for each in self.drafts]) | ~self.valid
        self.links = [(order.names.index(rule.low), order.names.index(rule.high), rule.strict) for rule in order.rules]
        self.usual, self.utmost = zip(*map(self._domains, self.drafts, order.steps), strict=True)

    def _domains(self, draft: Draft, step: tuple[int, int, int] | None) -> tuple[_Domain, _Domain]:
        """Within the training range; and without it, for when a given value leaves no room there."""
        kinds = draft.column.type, self.order.type
        ends = convert(draft.bounds, *kinds)
        usual = _Domain(step, ends[0], ends[1], None if draft.options is None else convert(draft.options, *kinds))
        return usual, usual if draft.allowed else _Domain(step, -_far(ends), _far(ends))

    def bounds(self, rows: Rows, domains: tuple[_Domain, ...]) -> tuple[Numbers, Numbers]:
        """(n, rows): the least and the greatest value of each column that leaves room for all the others."""
        values, valid, settled = self.values[:, rows], self.valid[:, rows], self.settled[:, rows]
        low, high = values.copy(), values.copy()
        for c, domain in enumerate(domains):
            floor = np.full_like(values[c], domain.low)
            for a, _, strict in (link for link in self.links if link[1] == c):
                floor = np.where(valid[a], np.maximum(floor, just_above(low[a]) if strict else low[a]), floor)
            low[c] = np.where(settled[c], values[c], domain.up(floor))
        for c, domain in reversed(list(enumerate(domains))):
            ceiling = np.full_like(values[c], domain.high)
            for _, b, strict in (link for link in self.links if link[0] == c):
                ceiling = np.where(valid[b], np.minimum(ceiling, just_below(high[b]) if strict else high[b]), ceiling)
            high[c] = np.where(settled[c], values[c], domain.down(ceiling))
        return low, high

    def neighbours(self, c: int, rows: Rows) -> Iterator[tuple[int, int, int, Mask]]:
        """For each rule on column c: its number, the other column, the gap's sign, and where that column is settled."""
        for i, (a, b, _) in enumerate(self.links):
            if c in (a, b):
                other = a + b - c
                yield i, other, 1 if c == b else -1, self.settled[other, rows] & self.valid[other, rows]

    def next_columns(self) -> NDArray[np.intp]:
        """For each row, the column to settle now, or −1.

        First one with a condition, then a spike, then one beside a settled one; and among equals, the coarsest, since
        a finer column can copy its value and not the other way round.
        """
        rows, urgency = np.arange(self.values.shape[1]), []
        for c, draft in enumerate(self.drafts):
            beside = np.any([there for *_, there in self.neighbours(c, rows)], axis=0)
            rank = 4 * bool(draft.allowed) + 2 * ~draft.column.loose(draft.cells) + beside
            urgency.append(np.where(self.settled[c], -1, rank * len(self.drafts) + self.order.coarseness[c]))
        return np.where(self.settled.all(0), -1, np.argmax(urgency, axis=0))

    def settle(self, c: int, rows: Rows, gap_cells: Cells, rng: np.random.Generator) -> None:
        """Give column c its values in these rows."""
        low, high = self.bounds(rows, self.usual)
        cramped = np.asarray((low > high).any(0))
        if cramped.any():
            low[:, cramped], high[:, cramped] = self.bounds(rows[cramped], self.utmost)
        low, high, left = low[c], high[c], np.arange(len(rows))
        for source, careful in _PROPOSALS:
            at = rows[left]
            if source == "gap":
                values, good = self._beside(c, at, gap_cells[:, at], rng)
                values, good = self._fitted(c, at, values, good, careful)
            else:
                values, good = self._own(c, at, source == "any", rng)
                good &= self._gaps_agree(c, at, values, gap_cells[:, at]) if careful else True
            good &= (values >= low[left]) & (values <= high[left])
            self.values[c, at[good]] = values[good]
            if not len(left := left[~good]):
                break
        else:
            at, low, high = rows[left], low[left], high[left]
            anywhere = low + ((high / 2 - low / 2) * 2 * rng.random(len(at)) * ~cramped[left]).astype(low.dtype)
            beyond = self.utmost[c].up(self._beside(c, at, gap_cells[:, at], rng)[0])
            self.values[c, at] = np.clip(np.where(cramped[left], beyond, self.usual[c].up(anywhere)), low, high)
        self.settled[c, rows] = True

    def _own(self, c: int, rows: Rows, any_cell: bool, rng: np.random.Generator) -> tuple[Numbers, Mask]:
        draft = self.drafts[c]
        cells = draft.cells[:, rows]
        if any_cell:
            cells = np.array([rng.choice(each.size, len(rows), p=each.prior) for each in draft.column.fields])
        array = (draft.allowed or draft.column).decode(cells, rng)
        return convert(arrays.to_numbers(array), array.type, self.order.type), arrays.present(array).copy()

    def _gaps_agree(self, c: int, rows: Rows, values: Numbers, gap_cells: Cells) -> Mask:
        agree = np.ones(len(rows), bool)
        for i, other, sign, there in self.neighbours(c, rows):
            if (gap := self.order.gaps[i]) and (there := there & _has_gap(gap, gap_cells[i])).any():
                gaps = sign * difference(self.values[other, rows], values)
                agree &= ~there | (gap.cells_of(gaps, there) == gap_cells[i])
        return agree

    def _beside(self, c: int, rows: Rows, gap_cells: Cells, rng: np.random.Generator) -> tuple[Numbers, Mask]:
        """A settled neighbour plus a drawn gap, on the column's step; and which rows have such a neighbour."""
        values, found = self.values[c, rows], np.zeros(len(rows), bool)
        for i, other, sign, there in self.neighbours(c, rows):
            if gap := self.order.gaps[i]:
                there = there & _has_gap(gap, gap_cells[i])
                proposed = self.values[other, rows] + sign * gap.draw(gap_cells[i : i + 1], rng)[0]
                values, found = np.where(there, proposed, values), found | there
        return self.usual[c].nearest(values), found

    def _fitted(self, c: int, rows: Rows, values: Numbers, good: Mask, careful: bool) -> tuple[Numbers, Mask]:
        """The values as the column's own type holds them, and which the column could itself have drawn."""
        draft, domain, column = self.drafts[c], self.usual[c], self.drafts[c].column
        good = good & (values >= domain.low) & (values <= domain.high)
        array = arrays.from_numbers(
            convert(np.where(good, values, domain.low), self.order.type, column.type), column.type
        )
        own = arrays.to_numbers(array)
        good &= (column.encode(array) == draft.cells[:, rows]).all(0) if careful else column.supports(own)
        return convert(own, column.type, self.order.type), good & draft.admits(own)


def _has_gap(gap: Number, cells: Cells) -> Mask:
    return cells < gap.law.cells


def settle(order: Order, drafts: Mapping[str, Draft], gap_cells: Cells, rng: np.random.Generator) -> None:
    """Redraw the drafts' values, but for the fixed ones, so that they obey ``order``."""
    puzzle = _Puzzle(order, drafts)
    while not puzzle.settled.all():
        turn = puzzle.next_columns()
        for c in np.unique(turn[turn >= 0]):
            puzzle.settle(c, np.flatnonzero(turn == c), gap_cells, rng)
    for draft, values in zip(puzzle.drafts, puzzle.values, strict=True):
        draft.values = np.where(draft.fixed, draft.values, convert(values, order.type, draft.column.type))


def unsolvable(order: Order, drafts: Mapping[str, Draft], in_range: bool) -> Mask:
    """The rows whose fixed values and conditions contradict ``order``; if ``in_range``, or the training range."""
    puzzle = _Puzzle(order, drafts)
    low, high = puzzle.bounds(np.arange(puzzle.values.shape[1]), puzzle.usual if in_range else puzzle.utmost)
    crossed = [
        puzzle.valid[a] & puzzle.valid[b] & (low[a] >= high[b] if strict else low[a] > high[b])
        for a, b, strict in puzzle.links
    ]
    return np.any(crossed, axis=0)

"""Finds values that satisfy an `Order` and agree with the cells of its columns and of their gaps.

Each row assigns its columns one at a time, the most constrained first. The columns assigned so far, the conditions and
the training ranges bound the next one to an interval that leaves room for the rest. Its value is then found by
rejection sampling with a fixed list of proposals: a draw from its own cells, or an assigned neighbour plus a drawn gap.
The first proposals must agree with all the cells, and the later ones need only lie in the interval. If all are
rejected, the value is uniform in the interval, so that nothing piles up at a bound.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from qtd_ray.bits import Cells
from qtd_ray.codec import arrays
from qtd_ray.codec.arrays import Mask, Numbers
from qtd_ray.codec.calendars.formats import meaningful
from qtd_ray.codec.columns.ordered import OrderedColumn
from qtd_ray.codec.numbers.cells import just_above, just_below
from qtd_ray.codec.numbers.digits import Step
from qtd_ray.codec.numbers.mixture import Progressions
from qtd_ray.codec.rules.batch import Batch, ColumnBatch, Rows
from qtd_ray.codec.rules.orders.comparison import convert, difference
from qtd_ray.codec.rules.quantity import Floats, cell_ends, scaled, unscaled

if TYPE_CHECKING:
    from qtd_ray.codec.rules.orders.rule import Order

# Where a proposal comes from, and whether it must agree with the cells that it was not drawn from.
_PROPOSALS = (
    [("own", True), ("gap", True)] * 4
    + [("gap", False)] * 3
    + [("near gap", False)] * 8
    + [("own", False)] * 3
    + [("any", False)] * 8
)
_NEAR = 3
"""By how many cells a "near gap" may differ from the one that was drawn."""

_WIDER = 4
"""A column leaves its cell only for a gap whose cell is at most this many times as wide."""

_REDRAWS = 8


@dataclass(frozen=True, eq=False)
class _Domain:
    """The values that a column may take: on its step, within bounds, and one of ``choices`` if there are any."""

    step: Step | None
    low: Any
    high: Any
    choices: Numbers | None = None

    def up(self, x: Numbers) -> Numbers:
        """The least such value from x up. Above `high` if there is none."""
        x = np.maximum(x, self.low)
        if self.choices is not None:
            return np.maximum(x, self.choices.take(self.choices.searchsorted(x), mode="clip"))
        return np.maximum(x, Progressions.lattice(x, x, *self.step).at(0)) if self.step else x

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


class OrderSolver:
    """The n columns of an order in one batch, as (n, B) arrays in its common type.

    Args:
        drawn: Whether the unknown values have been drawn. If not, none of them is taken to be null.

    Attributes:
        assigned: (n, B) which values stay as they are.
        applies: (k, B) in which rows each comparison must hold.
        room: For some columns, (2, B) narrower bounds than their range, in the rows in which the order can meet them.
    """

    def __init__(self, order: Order, batch: Batch, drawn: bool) -> None:
        self.order, self.columns, index = order, [batch[name] for name in order.names], order.names.index
        self.values = np.array([convert(each.numbers, each.column.type, order.type) for each in self.columns])
        self.valid = np.array([meaningful(each.values) | (~each.known & (not drawn)) for each in self.columns])
        self.assigned = np.array([each.known for each in self.columns]) | ~self.valid
        self.edges = [(index(each.low), index(each.high), each.strict) for each in order.comparisons]
        self.applies = np.array([self.valid[a] & self.valid[b] for a, b, _ in self.edges])
        self.in_range, self.unbounded = zip(*map(self._domains, self.columns, order.steps), strict=True)
        self._last_gaps = np.array([[gap.mixture.cells - 1 if gap else 0] for gap in order.gaps])
        self.room = {c: unscaled(each.room, order.type) for c, each in enumerate(self.columns) if each.room is not None}
        if self.room:
            cramped = self.infeasible(in_range=True)
            for c, ends in self.room.items():
                ends[:, cramped] = [[self.in_range[c].low], [self.in_range[c].high]]

    def solve(self, gap_cells: Cells, rng: np.random.Generator) -> Numbers:
        """(n, B) values that satisfy the order. Known values stay as they are."""
        null = gap_cells > self._last_gaps  # The model may have drawn a null gap between two values.
        gap_cells = np.where(null, self._any_gaps(gap_cells.shape[1], rng), gap_cells)
        while not self.assigned.all():
            turn = self._next_columns()
            for c in np.unique(turn[turn >= 0]).tolist():
                self._assign(c, np.flatnonzero(turn == c), gap_cells, rng)
        return self.values

    def mend(self, gap_cells: Cells, waived: Mask, rng: np.random.Generator) -> Numbers:
        """As `solve`, but the values that were drawn stay unless they have a gap, or break a comparison.

        The order yields where it is (k, B) ``waived``, and to values that leave it no room.
        """
        known, self.valid = self.assigned.copy(), self.valid & np.isfinite(self.values)
        self.values[~np.isfinite(self.values)] = 0
        self.applies = ~waived & np.array(
            [self.valid[a] & self.valid[b] & ~(known[a] & known[b]) for a, b, _ in self.edges]
        )
        gapped = np.array([[bool(gap)] for gap in self.order.gaps])
        for _ in range(_REDRAWS):
            if not (wrong := self._ends(self._broken() & ~gapped) & ~known).any():
                break
            for c in np.flatnonzero(wrong.any(1)).tolist():
                self.values[c, wrong[c]] = self._from_cells(c, np.flatnonzero(wrong[c]), False, rng)[0]
        self.assigned = known | ~self._ends(self._broken() | gapped)
        if not self.assigned.all() and (cramped := self.infeasible(in_range=True)).any():
            self.assigned[:, cramped] = known[:, cramped]
            self.assigned |= self.infeasible(in_range=False)
        return self.solve(gap_cells, rng)

    def _broken(self) -> Mask:
        """(k, B) where each comparison applies, and fails."""
        pairs = zip(self.order.comparisons, self.edges, strict=True)
        return self.applies & np.array([each.fails(self.values[a], self.values[b]) for each, (a, b, _) in pairs])

    def _ends(self, which: Mask) -> Mask:
        """(n, B) the columns of (k, B) comparisons."""
        ends = np.zeros_like(self.valid)
        for (a, b, _), rows in zip(self.edges, which, strict=True):
            ends[[a, b]] |= rows
        return ends

    def infeasible(self, in_range: bool) -> Mask:
        """The rows whose known values and conditions leave no solution; if ``in_range``, none in the training range."""
        low, high = self._bounds(np.arange(self.values.shape[1]), self.in_range if in_range else self.unbounded)
        crossed = [
            applies & (low[a] >= high[b] if strict else low[a] > high[b])
            for (a, b, strict), applies in zip(self.edges, self.applies, strict=True)
        ]
        return np.any(crossed, axis=0)

    def _domains(self, side: ColumnBatch, step: Step | None) -> tuple[_Domain, _Domain]:
        """A column's domain within the training range; and without it, for when a known value leaves no room there."""
        types = side.column.type, self.order.type
        ends = convert(side.bounds, *types)
        in_range = _Domain(step, ends[0], ends[1], None if side.options is None else convert(side.options, *types))
        return in_range, in_range if side.allowed else _Domain(step, -_far(ends), _far(ends))

    def _bounds(self, rows: Rows, domains: tuple[_Domain, ...]) -> tuple[Numbers, Numbers]:
        """(n, rows): the least and the greatest value of each column that leaves room for all the others."""
        values, assigned = self.values[:, rows], self.assigned[:, rows]
        edges = [(*edge, applies) for edge, applies in zip(self.edges, self.applies[:, rows], strict=True)]
        low, high = values.copy(), values.copy()
        unassigned = [(c, domains[c]) for c in np.flatnonzero(~assigned.all(1)).tolist()]
        room = self.room if domains is self.in_range else {}
        for c, domain in unassigned:
            floor = room[c][0, rows] if c in room else np.full_like(values[c], domain.low)
            for a, _, strict, applies in (edge for edge in edges if edge[1] == c):
                least: Numbers = just_above(low[a]) if strict else low[a]
                floor = np.where(applies, floor.clip(min=least), floor)
            low[c] = np.where(assigned[c], values[c], domain.up(floor))
        for c, domain in reversed(unassigned):
            ceiling = room[c][1, rows] if c in room else np.full_like(values[c], domain.high)
            for _, b, strict, applies in (edge for edge in edges if edge[0] == c):
                most: Numbers = just_below(high[b]) if strict else high[b]
                ceiling = np.where(applies, ceiling.clip(max=most), ceiling)
            high[c] = np.where(assigned[c], values[c], domain.down(ceiling))
        return low, high

    def _neighbours(self, c: int, rows: Rows) -> Iterator[tuple[int, int, int, Mask]]:
        """For each comparison of column c: its number, the other column, the gap's sign, and where that has a value."""
        for i, (a, b, _) in enumerate(self.edges):
            if c in (a, b):
                other = a + b - c
                yield i, other, 1 if c == b else -1, self.assigned[other, rows] & self.valid[other, rows]

    def _next_columns(self) -> NDArray[np.intp]:
        """For each row, the column to assign now, or −1.

        A column with a range or a set goes first, then one whose cell holds a single value, then one that is compared
        with an assigned one. Among equals the coarsest goes first, since a may one can take its value exactly.
        """
        rows, priority = np.arange(self.values.shape[1]), np.full(self.values.shape, -1)
        for c in np.flatnonzero(~self.assigned.all(1)).tolist():
            side = self.columns[c]
            beside = np.any([there for *_, there in self._neighbours(c, rows)], axis=0)
            rank = 4 * bool(side.allowed) + 2 * ~side.ordered.is_multivalued(side.cells) + beside
            priority[c] = np.where(self.assigned[c], -1, rank * len(self.columns) + self.order.coarseness[c])
        return np.where(self.assigned.all(0), -1, np.argmax(priority, axis=0))

    def _assign(self, c: int, rows: Rows, gap_cells: Cells, rng: np.random.Generator) -> None:
        """Give column c its values in these rows."""
        low, high = self._bounds(rows, self.in_range)
        no_room = np.asarray((low > high).any(0))
        if no_room.any():
            low[:, no_room], high[:, no_room] = self._bounds(rows[no_room], self.unbounded)
        low, high, left = low[c], high[c], np.arange(len(rows))
        for source, match_cells in _PROPOSALS:
            at = rows[left]
            if source in ("gap", "near gap"):
                cells = gap_cells[:, at] if source == "gap" else self._near_gaps(gap_cells[:, at], rng)
                values, accepted = self._from_neighbour(c, at, cells, rng)
                values, accepted = self._representable(c, at, values, accepted, match_cells)
                accepted &= match_cells or self._may_follow_gap(c, at, cells)
            else:
                values, accepted = self._from_cells(c, at, source == "any", rng)
                accepted &= self._gaps_agree(c, at, values, gap_cells[:, at]) if match_cells else True
            accepted &= (values >= low[left]) & (values <= high[left])
            self.values[c, at[accepted]] = values[accepted]
            if not len(left := left[~accepted]):
                break
        else:
            at, low, high = rows[left], low[left], high[left]
            anywhere = low + ((high / 2 - low / 2) * 2 * rng.random(len(at)) * ~no_room[left]).astype(low.dtype)
            beyond = self.unbounded[c].up(self._from_neighbour(c, at, gap_cells[:, at], rng)[0])
            self.values[c, at] = np.clip(np.where(no_room[left], beyond, self.in_range[c].up(anywhere)), low, high)
        self.assigned[c, rows] = True

    def _any_gaps(self, count: int, rng: np.random.Generator) -> Cells:
        """(k, count) cells at their rates, but for null."""
        rates = (gap.counts / gap.counts.sum() if gap else np.ones(1) for gap in self.order.gaps)
        return np.array([rng.choice(len(each), count, p=each) for each in rates], np.int32)

    def _near_gaps(self, gap_cells: Cells, rng: np.random.Generator) -> Cells:
        return np.clip(gap_cells + rng.integers(-_NEAR, _NEAR + 1, gap_cells.shape), 0, self._last_gaps)

    def _from_cells(self, c: int, rows: Rows, any_cell: bool, rng: np.random.Generator) -> tuple[Numbers, Mask]:
        side = self.columns[c]
        cells = side.cells[:, rows]
        if any_cell:
            cells = np.array([rng.choice(each.size, len(rows), p=each.prior) for each in side.column.fields])
        array = side.draw(cells, rng)
        return convert(arrays.to_numbers(array), array.type, self.order.type), meaningful(array)

    def _may_follow_gap(self, c: int, rows: Rows, gap_cells: Cells) -> Mask:
        """Where column c may leave its cell for a gap. A small value is not the difference of two large ones."""
        side, may = self.columns[c], np.zeros(len(rows), bool)
        own = _half_widths(side.ordered)[side.cells[0, rows]]
        for i, _, _, there in self._neighbours(c, rows):
            if gap := self.order.gaps[i]:
                may |= there & (scaled(_half_widths(gap), self.order.type)[gap_cells[i]] / _WIDER <= own)
        return may

    def _gaps_agree(self, c: int, rows: Rows, values: Numbers, gap_cells: Cells) -> Mask:
        agree = np.ones(len(rows), bool)
        for i, other, sign, there in self._neighbours(c, rows):
            if (gap := self.order.gaps[i]) and there.any():
                gaps = sign * difference(self.values[other, rows], values)
                inside = there & (gap.cells_of(gaps, there) == gap_cells[i])
                inside[inside] = gap.supports(gaps[inside])  # The outer cells have no end, and a cell may have holes.
                agree &= ~there | inside
        return agree

    def _from_neighbour(self, c: int, rows: Rows, gap_cells: Cells, rng: np.random.Generator) -> tuple[Numbers, Mask]:
        """An assigned neighbour plus a drawn gap, on the column's step; and which rows have such a neighbour."""
        values, found = self.values[c, rows], np.zeros(len(rows), bool)
        for i, other, sign, there in self._neighbours(c, rows):
            if gap := self.order.gaps[i]:
                proposed = self.values[other, rows] + sign * gap.draw(gap_cells[i : i + 1], rng)[0]
                values, found = np.where(there, proposed, values), found | there
        return self.in_range[c].nearest(values), found

    def _representable(
        self, c: int, rows: Rows, values: Numbers, accepted: Mask, match_cells: bool
    ) -> tuple[Numbers, Mask]:
        """The values as the column's own type holds them, and which the column could itself have drawn."""
        side, domain, column = self.columns[c], self.in_range[c], self.columns[c].ordered
        accepted = accepted & (values >= domain.low) & (values <= domain.high)
        numbers = convert(np.where(accepted, values, domain.low), self.order.type, column.type)
        array = arrays.from_numbers(column.on_grid(numbers), column.type)
        own = arrays.to_numbers(array)
        accepted &= (column.encode(array) == side.cells[:, rows]).all(0) if match_cells else column.supports(own)
        return convert(own, column.type, self.order.type), accepted & side.admits(own)


def _half_widths(column: OrderedColumn) -> Floats:
    low, high = cell_ends(column)
    return high / 2 - low / 2

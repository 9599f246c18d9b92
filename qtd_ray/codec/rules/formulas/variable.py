"""One column of a formula in one batch, as floats: the values that it has, and those that it may have."""

from __future__ import annotations

from functools import cached_property
from statistics import NormalDist

import numpy as np

from qtd_ray.bits import Cells
from qtd_ray.codec import arrays
from qtd_ray.codec.arrays import Mask
from qtd_ray.codec.rules.batch import ColumnBatch, Rows
from qtd_ray.codec.rules.quantity import Floats, Rounding, cell_ends, floats, nearest_place, scaled

_SCORES = np.linspace(-4, 4, 81)
_LEVELS = np.array([NormalDist().cdf(z) for z in _SCORES])


class Variable:
    """Arguments that go with n ``rows`` are (n,), or (K, n) for K candidates.

    Attributes:
        values: (B,) its values. Those of a derived column mean nothing unless they are known.
        movable: Which of them a solver may change.
        low: The least value that the column and its condition allow.
        high: The greatest.
    """

    def __init__(self, side: ColumnBatch, rounding: Rounding) -> None:
        self.side, self.rounding, self.known, self.values = side, rounding, side.known, floats(side.values)
        self.movable = (~side.known | side.copied) & ~np.isnan(self.values) & (not side.replaced)
        self.low, self.high = scaled(side.bounds, side.column.type)
        self._noise = rounding.slack(max(-self.low, self.high))

    @cached_property
    def options(self) -> Floats | None:
        """The values that it may have, if they are a finite set."""
        return None if self.side.options is None else scaled(self.side.options, self.side.column.type)

    @property
    def resolution(self) -> float:
        """About how many values it may have."""
        return (
            len(self.options) if self.options is not None else (self.high - self.low) / (self.rounding.step or 1e-200)
        )

    def nearest(self, values: Floats) -> Floats:
        """The nearest values that it may have."""
        if self.options is None:
            return np.clip(values, self.low, self.high)
        return np.where(np.isnan(values), np.nan, self.options[nearest_place(self.options, values)])

    def strays(self, rows: Rows, values: Floats) -> Mask:
        """Which of these values leave a cell that they must stay in."""
        if not self.side.pinned:
            return np.zeros(values.shape, bool)
        low, high = (end[rows] for end in self._cell)
        return self.movable[rows] & ((values < low) | (values > high))

    @cached_property
    def _cell(self) -> tuple[Floats, Floats]:
        """(B,) the ends of each row's cell. A null one, or one that was not drawn, spans the column."""
        ends, cells = cell_ends(self.side.ordered), np.where(self.side.replaced, -1, self.side.cells[0])
        low, high = (np.append(end, whole)[cells] for end, whole in zip(ends, (self.low, self.high), strict=True))
        return low.clip(self.low, self.high), high.clip(self.low, self.high)

    def draw(self, cells: Cells, rng: np.random.Generator) -> Floats:
        """A value in each of the (f, ...) cells."""
        return floats(self.side.draw(cells.reshape(len(cells), -1), rng)).reshape(cells.shape[1:])

    def cells_near(self, values: Floats) -> Cells:
        """(f, n) the cells of these values; for null, any other."""
        numbers = self.rounding.numbers(np.where(np.isnan(values), self.low / 2 + self.high / 2, values))
        return self.side.column.encode(arrays.from_numbers(numbers, self.side.column.type))

    # The rest is for a derived column.

    @property
    def conditioned(self) -> Mask:
        """The rows in which it has a condition."""
        return self.known | self.side.is_confined

    def goal(self, rows: Rows, derived: Floats) -> Floats:
        """What it should be, where its formula gives ``derived``."""
        allowed = np.clip(derived, *(end[rows] for end in self._cell))
        allowed = self.nearest(allowed) if self.side.is_confined else allowed
        return np.where(self.known[rows], self.values[rows], allowed)

    def miss(self, rows: Rows, derived: Floats) -> Floats:
        """The distance to the `goal`, over its range; 1 for a null that may not be."""
        goal, span = self.goal(rows, derived), self.high - self.low or 1.0
        distance = np.abs(derived - goal)
        met = distance <= self.rounding.error(goal) + self._noise
        met |= np.isnan(derived) & np.where(self.known[rows], np.isnan(goal), self.side.admits_null)
        return np.where(met, 0, np.where(np.isnan(distance), 1, distance / span))

    def is_plausible(self, derived: Floats) -> Mask:
        """(B,) which values would do, although they miss their cell."""
        return ~self.conditioned & (derived >= self.low) & (derived <= self.high)

    def normal_scores(self, values: Floats) -> Floats:
        """Φ⁻¹ of the column's distribution function."""
        (low, high), prior = cell_ends(self.side.ordered), self.side.column.fields[0].prior
        cumulative = np.cumsum(np.r_[0, prior[: len(low)]]) / prior[: len(low)].sum()
        ends, levels = np.maximum.accumulate(np.c_[low, high].ravel()), np.c_[cumulative[:-1], cumulative[1:]].ravel()
        return np.interp(np.interp(values, ends, levels), _LEVELS, _SCORES)

    def settle(self, derived: Floats, rng: np.random.Generator) -> None:
        """Write its values. A condition outranks the formula, and a value that may not be null is drawn alone."""
        side, numbers = self.side, self.rounding.numbers(derived)
        if side.is_confined and self.options is not None:
            numbers = np.asarray(side.options)[nearest_place(self.options, derived)]
        elif side.is_confined:
            numbers = np.clip(numbers, *side.bounds)
        else:  # Or noise could take it just out of range.
            numbers = np.where(
                np.abs(derived - self.nearest(derived)) <= self._noise, numbers.clip(*side.bounds), numbers
            )
        if (alone := np.isnan(derived) & (not side.admits_null) & ~self.known).any():
            numbers[alone] = arrays.to_numbers(side.draw(side.any_cells(int(alone.sum()), rng), rng))
        side.write(~self.known, numbers, ~np.isnan(derived) | alone)

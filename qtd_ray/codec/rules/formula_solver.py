"""Derives the columns of `Formulas`, and moves operands where a derived value would miss its condition or its range.

Operands are first drawn again inside their cells. Then one of them is solved for, by bisection. A row that is still
unsolved starts afresh from other values. No move may break a formula that holds, or an order.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np

from qtd_ray.bits import Cells
from qtd_ray.codec import arrays
from qtd_ray.codec.arrays import Mask
from qtd_ray.codec.rules.batch import Batch, ColumnBatch, Rows
from qtd_ray.codec.rules.expression import Floats
from qtd_ray.codec.rules.quantity import cell_ends, floats, scaled

if TYPE_CHECKING:
    from qtd_ray.codec.rules.formula import Formulas

_REDRAWS = 4
_RESTARTS = 12
_MOST_HALVINGS = 60
_TRIALS = 128
"""Conditions are refused if none of so many rows can be solved."""
_NEAR = 0.25
"""How far a row may be moved to a given value, in standard deviations of the derived column's normal scores."""
_BEYOND = 100
"""A given value may push an operand this many times its range beyond it."""
_SCORES = np.linspace(-4, 4, 81)
_LEVELS = np.array([NormalDist().cdf(z) for z in _SCORES])


class FormulaSolver:
    """The columns of some formulas in one batch, as floats. ``own`` are the cells of their exceptions."""

    def __init__(self, rule: Formulas, batch: Batch, own: Cells, rng: np.random.Generator) -> None:
        self.rule, self.batch, self.rng, self.rows = rule, batch, rng, np.arange(own.shape[1])
        self.orders = list(dict.fromkeys(each for name in rule.names for each in batch[name].orders))
        names = {*rule.names, *(name for each in self.orders for name in (each.low, each.high))}
        self.values = {name: floats(batch[name].values) for name in names}
        self.exceptions = [step.exceptions.draw(cells, rng) for step, cells in zip(rule.steps, own, strict=True)]
        self.moved = {name: np.zeros(own.shape[1], bool) for name in rule.names if name not in rule.replaced}
        self.misses = self._derive(self.rows, {})[2]

    @classmethod
    def is_solvable(cls, rule: Formulas, batch: Batch) -> bool:
        """Whether any values meet the conditions of the batch's first row."""
        if not any(batch[name].known[0] or batch[name].is_confined for name in rule.replaced):
            return True
        rng, trials = np.random.default_rng(0), {}
        for name in rule.names:
            side = batch[name].take(np.zeros(_TRIALS, np.intp))
            if not side.known[0]:
                cells = side.any_cells(_TRIALS, rng)
                cells[0, (rng.random(_TRIALS) < 0.1) & side.admits_null] = side.column.fields[0].size - 1
                side = replace(side, cells=cells, values=side.draw(cells, rng))
            trials[name] = side
        own = np.array([rng.integers(len(step.exceptions.counts), size=_TRIALS) for step in rule.steps])
        solver = cls(rule, trials, own * (rng.random(own.shape) < 0.5), rng)
        solver._solve(enough=1)
        unmet = np.array([solver._unmet(i, solver.rows) for i in range(len(rule.steps))]) & solver._conditioned()
        excused = rule.given(trials) & np.array([[step.exceptions.share > 0] for step in rule.steps])
        return not (unmet & ~excused).any(0).all()

    def apply(self) -> None:
        """Write the derived values, and the operands that had to move. A condition outranks a formula."""
        self._solve(enough=len(self.rows))
        values = self._derive(self.rows, {})[0]
        for name in self.rule.names:
            side, rounding = self.batch[name], self.rule.roundings[name]
            if name in self.rule.replaced:
                side.write(~side.known, *self._settled(side, values[name]))
            elif self.moved[name].any():
                side.write(self.moved[name], rounding.numbers(values[name]), side.valid)

    def distances(self) -> Floats:
        """(B,) how far each row is from the conditions on derived columns. At 0, a small move will do."""
        derived, total, conditioned = self._derive(self.rows, {})[1], np.zeros(len(self.rows)), self._conditioned()
        for i, name in enumerate(self.rule.replaced):
            side, sources = self.batch[name], self.rule.sources[name]
            # The evidence alone places a single unknown operand.
            conditioned[i] &= ~side.known | (sum(~self.batch[source].known for source in sources) > 1)
            scores = _normal_scores(side, np.array([derived[i], self._goal(i, self.rows, derived[i])]))
            distance = np.nan_to_num(np.abs(scores[0] - scores[1]), nan=np.ptp(_SCORES))
            exact = side.known.any() or side.options is not None
            near = exact & (not side.ordered.is_enumerated) & (distance < _NEAR)
            total += conditioned[i] * (self.misses[i] > 0) * ~near * (1 + distance)
        for i in range(len(self.rule.steps)):
            self._sweep(i, self.rows[conditioned[i] & (total == 0)], partial=False)
        return total + np.any([self._unmet(i, self.rows) & own for i, own in enumerate(conditioned)], axis=0)

    def _conditioned(self) -> Mask:
        """(k, B): where each derived column has a condition."""
        return np.array([self.batch[name].known | self.batch[name].is_confined for name in self.rule.replaced])

    def _solve(self, enough: int) -> None:
        """Move operands until so many rows miss nothing."""
        if not self.misses.any():
            return
        for restart in range(_RESTARTS):
            tried = 0
            for i, target in enumerate(self.rule.replaced):
                rows = self.rows[self.misses[i] > 0]
                unknown = sum(self._movable(name, rows) for name in self.rule.sources[target])
                rows = rows[(unknown > 1) & self._unmet(i, rows) if restart else unknown > 0]
                tried += len(rows)
                for _ in range(1 if restart else _REDRAWS):
                    self._redraw(i, rows[self.misses[i, rows] > 0], afresh=bool(restart))
                self._sweep(i, rows, partial=False)
                self._sweep(i, rows, partial=True)
            if np.count_nonzero(~self.misses[: len(self.rule.steps)].any(0)) >= enough:
                return
            if not tried:
                break
        for i, target in enumerate(self.rule.replaced):
            self._sweep(i, self.rows[self.batch[target].known & self._unmet(i, self.rows)], partial=False, beyond=True)

    def _unmet(self, i: int, rows: Rows) -> Mask:
        """Which rows miss the i-th goal; if the value is given, by more than the formula's tolerance."""
        equation, values = self.rule.steps[i].equation, self._evaluate(rows, {}, i + 1)[0]
        tolerated = self.batch[equation.target].known[rows] & equation.holds(values, self.rule.roundings)
        return (self.misses[i, rows] > 0) & ~tolerated

    def _derive(self, rows: Rows, moves: dict[str, Floats]) -> tuple[dict[str, Floats], list[Floats], Floats]:
        """All values after some ``moves``; what each formula gives; and how far each, then each order, is missed."""
        values, derived = self._evaluate(rows, moves, len(self.rule.steps))
        misses = [self._miss(i, rows, each) for i, each in enumerate(derived)]
        misses += [each.fails(values[each.low], values[each.high]).astype(float) for each in self.orders]
        return values, derived, np.array(misses)

    def _evaluate(self, rows: Rows, moves: dict[str, Floats], steps: int) -> tuple[dict[str, Floats], list[Floats]]:
        values, derived = {name: own[rows] for name, own in self.values.items()} | moves, []
        for step, (drawn, stands_in) in zip(self.rule.steps[:steps], self.exceptions, strict=False):
            name, value = step.equation.target, step.equation.value(values)
            derived.append(np.where(stands_in[rows], drawn[rows], self.rule.roundings[name].round(value + drawn[rows])))
            values[name] = np.where(self.batch[name].known[rows], values[name], derived[-1])
        return values, derived

    def _goal(self, i: int, rows: Rows, derived: Floats) -> Floats:
        """The nearest values that the i-th derived column may have."""
        side = self.batch[name := self.rule.replaced[i]]
        goal = _nearest(side, derived) if side.is_confined else np.clip(derived, *_bounds(side))
        return np.where(side.known[rows], self.values[name][rows], goal)

    def _miss(self, i: int, rows: Rows, derived: Floats) -> Floats:
        """The distance to the `_goal`, over the column's range; 1 for a null that may not be."""
        side, goal = self.batch[name := self.rule.replaced[i]], self._goal(i, rows, derived)
        span, rounding = (
            np.ptp(scaled(np.array(side.ordered.bounds), side.column.type)) or 1.0,
            self.rule.roundings[name],
        )
        distance = np.abs(derived - goal)
        near = distance <= rounding.error(goal) + rounding.noise * span
        null = np.where(side.known[rows], np.isnan(goal), np.isnan(derived) & side.admits_null)
        return np.where(near | null, 0, np.nan_to_num(distance / span, nan=1))

    def _movable(self, name: str, rows: Rows) -> Mask:
        side = self.batch[name]
        return ~side.known[rows] & ~np.isnan(self.values[name][rows]) & (not side.replaced)

    def _try(self, i: int, rows: Rows, moves: dict[str, Floats], partial: bool) -> None:
        """Make the moves that meet the i-th formula's goal or, if ``partial``, come nearer; and that spoil nothing."""
        misses, before = self._derive(rows, moves)[2], self.misses[:, rows]
        spoilt = ((misses > 0) & (before == 0))[: i if partial else None].any(0)
        spoilt |= self._disordered(rows, misses)
        self._move(rows, moves, misses, (misses[i] < before[i] if partial else misses[i] == 0) & ~spoilt)

    def _disordered(self, rows: Rows, misses: Floats) -> Mask:
        """In which rows these ``misses`` have an order broken that was not."""
        return np.asarray((misses > self.misses[:, rows])[len(self.rule.steps) :].any(0))

    def _move(self, rows: Rows, moves: dict[str, Floats], misses: Floats, accepted: Mask) -> None:
        self.misses[:, rows[accepted]] = misses[:, accepted]
        for name, values in moves.items():
            self.moved[name][rows[accepted]] |= self._movable(name, rows[accepted])
            self.values[name][rows[accepted]] = values[accepted]

    def _redraw(self, i: int, rows: Rows, afresh: bool) -> None:
        """Other values from the operands' cells; if ``afresh``, from any cells, and whether they come nearer or not."""
        if not len(rows):
            return
        moves = {}
        for name in self.rule.sources[self.rule.replaced[i]]:
            side = self.batch[name]
            drawn = floats(side.draw(side.any_cells(len(rows), self.rng) if afresh else side.cells[:, rows], self.rng))
            moves[name] = np.where(self._movable(name, rows) & ~np.isnan(drawn), drawn, self.values[name][rows])
        if afresh:
            misses = self._derive(rows, moves)[2]
            self._move(rows, moves, misses, ~self._disordered(rows, misses))
        else:
            self._try(i, rows, moves, partial=False)

    def _sweep(self, i: int, rows: Rows, partial: bool, beyond: bool = False) -> None:
        """Solve for each operand in turn, the one with most values first, in the rows that still miss."""
        sources = self.rule.sources[self.rule.replaced[i]]
        for name in sorted(sources, key=lambda name: -_resolution(self.batch[name], self.rule.roundings[name].step)):
            if len(left := rows[(self.misses[i, rows] > 0) & self._movable(name, rows)]):
                for values in self._roots(i, name, left, beyond and not self.batch[name].is_confined):
                    still = self.misses[i, left] > 0
                    self._try(i, left[still], {name: values[still]}, partial)

    def _roots(self, i: int, name: str, rows: Rows, beyond: bool) -> Iterator[Floats]:
        """The operand's values on either side of where the i-th formula meets its goal, or else its bounds."""
        side, rounding, target = self.batch[name], self.rule.roundings[name], self.batch[self.rule.replaced[i]]

        def derived(x: Floats) -> Floats:
            return self._evaluate(rows, {name: x}, i + 1)[1][i]

        goal = self._goal(i, rows, derived(self.values[name][rows]))
        if target.options is None or not target.is_confined:  # Aim inside a range, or values would pile up at its ends.
            goal = np.where(target.known[rows], goal, floats(target.draw(self._cells_near(target, goal), self.rng)))
        least, most = _bounds(side)
        if beyond:
            least, most = (
                max(least - _BEYOND * (most - least), -np.inf if least < 0 else 0),
                most + _BEYOND * (most - least),
            )
        low, high = np.full(len(rows), least), np.full(len(rows), most)
        rising = ~(derived(high) < derived(low + (high - low) * 1e-9))
        for _ in range(min(_MOST_HALVINGS, int(np.log2(1 + (most - least) / (rounding.step or 1e-200))) + 3)):
            middle = low / 2 + high / 2
            short = (derived(middle) < goal) == rising
            low, high = np.where(short, middle, low), np.where(short, high, middle)
        for root in (low, high, low - rounding.step, high + rounding.step):
            root = np.clip(rounding.round(root), least, most)
            yield root if beyond else _nearest(side, root)

    def _cells_near(self, side: ColumnBatch, values: Floats) -> Cells:
        numbers = self.rule.roundings[side.column.name].numbers(np.nan_to_num(values, nan=_bounds(side).mean()))
        return side.column.encode(arrays.from_numbers(numbers, side.column.type))

    def _settled(self, side: ColumnBatch, values: Floats) -> tuple[arrays.Numbers, Mask]:
        """Derived values as numbers, and which are not null. One that may not be null, and is, is drawn alone."""
        rounding, alone = self.rule.roundings[side.column.name], np.isnan(values) & (not side.admits_null) & ~side.known
        numbers = rounding.numbers(values)
        if side.is_confined and side.options is not None:
            numbers = side.options[_nearest_place(scaled(side.options, side.column.type), values)]
        elif side.is_confined:
            numbers = np.clip(numbers, *side.bounds)
        if alone.any():
            numbers[alone] = arrays.to_numbers(side.draw(side.any_cells(alone.sum(), self.rng), self.rng))
        return numbers, ~np.isnan(values) | alone


def _bounds(side: ColumnBatch) -> Floats:
    return scaled(side.bounds, side.column.type)


def _resolution(side: ColumnBatch, step: float) -> float:
    """About how many values a column can take."""
    return len(side.options) if side.options is not None else np.ptp(_bounds(side)) / (step or 1e-200)


def _nearest_place(options: Floats, values: Floats) -> Rows:
    return (options[1:] / 2 + options[:-1] / 2).searchsorted(values)


def _nearest(side: ColumnBatch, values: Floats) -> Floats:
    """The nearest values that the column can draw."""
    if side.options is None:
        return np.clip(values, *_bounds(side))
    options = scaled(side.options, side.column.type)
    return np.where(np.isnan(values), np.nan, options[_nearest_place(options, values)])


def _normal_scores(side: ColumnBatch, values: Floats) -> Floats:
    """Φ⁻¹ of the column's distribution function."""
    (low, high), prior = cell_ends(side.ordered), side.column.fields[0].prior
    cumulative = np.cumsum(np.r_[0, prior[: len(low)]]) / prior[: len(low)].sum()
    ends = np.maximum.accumulate(np.c_[low, high].ravel())
    return np.interp(np.interp(values, ends, np.c_[cumulative[:-1], cumulative[1:]].ravel()), _LEVELS, _SCORES)

"""Derives the columns of `Formulas`, and moves operands where a derived value would miss its condition or its range.

Operands are first drawn again, inside their cells and then near them. Next, one of them is solved for. A row that is
still unsolved starts afresh from other values. No move may break an order, or a formula that was met before.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from qtd_ray.bits import Cells
from qtd_ray.codec.arrays import Mask
from qtd_ray.codec.rules.batch import Batch, Rows
from qtd_ray.codec.rules.formulas.variable import Variable
from qtd_ray.codec.rules.quantity import Floats, floats

if TYPE_CHECKING:
    from qtd_ray.codec.rules.formulas.rule import Formulas

Moves = dict[str, Floats]
"""By column, (K, n) candidate values for n rows, the preferred ones first."""

_CANDIDATES = 4096
"""About how many are tried at once, over all rows. Fewer would take hardly less time."""
_SHIFTS = np.repeat([0, 1, 2, 3, 5, 8], 8)
"""By how many cells each candidate may move an operand."""
_RESTARTS = 6
_TRIALS = 128
"""Conditions are refused if none of so many rows can be solved."""
_NEAR = 0.25
"""How far a row may be moved to a given value, in standard deviations of the derived column's normal scores."""
_BEYOND = 100
"""A given value may push an operand this many times its range beyond it."""


class FormulaSolver:
    """The columns of k formulas in one batch. ``own`` are the cells of their exceptions.

    Attributes:
        misses: (k + orders, B) how far each derived column is from its goal; then 1 where an order is broken.
    """

    def __init__(self, rule: Formulas, batch: Batch, own: Cells, rng: np.random.Generator) -> None:
        self.rule, self.rng, self.rows = rule, rng, np.arange(own.shape[1])
        self.variables = {name: Variable(batch[name], rounding) for name, rounding in rule.roundings.items()}
        self.targets = [self.variables[name] for name in rule.targets]
        self.orders = list(dict.fromkeys(each for name in rule.names for each in batch[name].orders))
        compared = {name for each in self.orders for name in (each.low, each.high)} - set(self.variables)
        self.values = {name: floats(batch[name].values) for name in compared}
        self.values |= {name: each.values.copy() for name, each in self.variables.items()}
        self.exceptions = [step.exceptions.draw(cells, rng) for step, cells in zip(rule.steps, own, strict=True)]
        self.misses = self._misses(self.rows, {})

    @classmethod
    def is_solvable(cls, rule: Formulas, batch: Batch) -> bool:
        """Whether any values meet the declared formulas under the conditions of the batch's first row."""
        declared = [i for i, step in enumerate(rule.steps) if step.declaration]
        if not any(batch[rule.targets[i]].known[0] or batch[rule.targets[i]].is_confined for i in declared):
            return True
        rng, trials = np.random.default_rng(0), {}
        for name in rule.names:
            side = batch[name].take(np.zeros(_TRIALS, np.intp))
            if not side.known[0]:
                cells = side.any_cells(_TRIALS, rng)
                cells[0, (rng.random(_TRIALS) < 0.1) & side.admits_null] = side.column.fields[0].size - 1
                side = replace(side, cells=cells, values=side.draw(cells, rng), replaced=name in rule.targets)
            trials[name] = side
        own = np.array([rng.integers(len(step.exceptions.counts), size=_TRIALS) for step in rule.steps], np.int32)
        solver = cls(rule, trials, own * (rng.random(own.shape) < 0.5), rng)
        solver._solve(enough=1)
        unmet = [solver.targets[i].conditioned & solver._unmet(i) for i in declared]
        return not np.any(unmet, axis=0).all()

    def apply(self) -> None:
        """Write the derived values, and the operands that had to move."""
        self._solve(enough=len(self.rows))
        for target, derived in zip(self.targets, self._evaluate(self.rows, {})[1], strict=True):
            target.settle(derived, self.rng)
        for name, each in self.variables.items():
            if (moved := each.movable & (self.values[name] != each.values)).any():
                each.side.write(moved, each.rounding.numbers(self.values[name]), each.side.valid)

    def distances(self) -> Floats:
        """(B,) how far each row is from the conditions on derived columns. At 0, a small move will do."""
        total, open_rows = np.zeros(len(self.rows)), []
        for i, (target, derived) in enumerate(zip(self.targets, self._evaluate(self.rows, {})[1], strict=True)):
            # Evidence alone places a single unknown operand, and the model is told of a column that has cells.
            unknown = sum(~each.known for each in self._sources(i).values())
            open_rows.append(target.conditioned & (~target.known | (unknown > 1)) & target.side.replaced)
            scores = target.normal_scores(np.array([derived, target.goal(self.rows, derived)]))
            distance = np.nan_to_num(np.abs(scores[0] - scores[1]), nan=10)
            near = (target.known | (target.options is not None)) & (distance < _NEAR)
            near &= not target.side.ordered.is_enumerated
            total += open_rows[i] * (self.misses[i] > 0) * ~near * (1 + distance)
        for i, rows in enumerate(open_rows):
            self._sweep(i, rows & (total == 0))
        return total + np.any([self._unmet(i) & rows for i, rows in enumerate(open_rows)], axis=0)

    def _solve(self, enough: int) -> None:
        """Move operands until so many rows miss nothing."""
        for restart in range(_RESTARTS):
            tried = False
            for i in (i for i in range(len(self.targets)) if self.misses[i].any()):
                movable = sum(each.movable for each in self._sources(i).values())
                if (rows := self._unmet(i) & (movable > 1) if restart else (self.misses[i] > 0) & (movable > 0)).any():
                    if restart:
                        self._restart(i, self.rows[rows], evenly=restart > 1)
                    else:
                        self._redraw(i, self.rows[rows])
                    self._sweep(i, rows)
                    self._sweep(i, rows, partial=True)
                    tried = True
            if not tried or np.count_nonzero(~self.misses[: len(self.targets)].any(0)) >= enough:
                break
        for i, target in enumerate(self.targets):
            if (rows := target.known & (self.misses[i] > 0)).any():
                self._sweep(i, rows & self._unmet(i), beyond=True)

    def _sources(self, i: int) -> dict[str, Variable]:
        return {name: self.variables[name] for name in self.rule.sources[self.rule.targets[i]]}

    def _evaluate(self, rows: Rows, moves: Moves, steps: int | None = None) -> tuple[Moves, list[Floats]]:
        """Every column's values after some ``moves``, and what each of the first formulas gives."""
        values, derived = {name: own[rows] for name, own in self.values.items()} | moves, []
        for step, target, (drawn, stands_in) in zip(
            self.rule.steps[:steps], self.targets, self.exceptions, strict=False
        ):
            value = target.rounding.round(step.equation.value(values) + drawn[rows])
            derived.append(np.where(stands_in[rows], drawn[rows], value))
            values[step.equation.target] = np.where(target.known[rows], target.values[rows], derived[-1])
        return values, derived

    def _misses(self, rows: Rows, moves: Moves) -> Floats:
        values, derived = self._evaluate(rows, moves)
        misses = [target.miss(rows, own) for target, own in zip(self.targets, derived, strict=True)]
        return np.array(
            np.broadcast_arrays(*misses, *(each.fails(values[each.low], values[each.high]) for each in self.orders))
        )

    def _unmet(self, i: int) -> Mask:
        """The rows whose i-th derived value is implausible, or misses a condition by more than its tolerance."""
        values, derived = self._evaluate(self.rows, {}, i + 1)
        equation, target = self.rule.steps[i].equation, self.targets[i]
        holds = equation.holds(values | {equation.target: target.goal(self.rows, derived[i])}, self.rule.roundings)
        return (self.misses[i] > 0) & ~(target.conditioned & holds) & ~target.is_plausible(derived[i])

    def _try(self, i: int, rows: Rows, moves: Moves, partial: bool = False, forced: bool = False) -> None:
        """Take the first candidate that meets the i-th goal.

        If ``partial``, take the nearest, though it spoil later goals; if ``forced``, even one that is no nearer.
        """
        misses, before = self._misses(rows, moves), self.misses[:, None, rows]
        worse = (misses > 0) & (before == 0)
        spoilt = worse[len(self.targets) :].any(0) | worse[: 0 if forced else i if partial else None].any(0)
        for name, values in moves.items():
            spoilt |= self.variables[name].strays(rows, values)
        scores = np.where(spoilt, np.inf, misses[i])
        best, places = scores.argmin(0), np.arange(len(rows))
        score = scores[best, places]
        places = places[score < np.inf if forced else score < before[i, 0] if partial else score == 0]
        self.misses[:, rows[places]] = misses[:, best[places], places]
        for name, values in moves.items():
            self.values[name][rows[places]] = values[best[places], places]

    def _redraw(self, i: int, rows: Rows) -> None:
        """Try other values from the operands' cells, and then from cells nearby."""
        given, sources, moves = self.targets[i].known[rows].all(), self._sources(i), {}
        # A given value is seldom hit, and solving for one operand moves its row less.
        reach = _SHIFTS[: 4 if given else _candidates(rows), None]
        for name, each in sources.items():
            cells = np.repeat(each.side.cells[:, None, rows], len(reach), axis=1)
            shifts = self.rng.integers(-reach, reach + 1, cells[0].shape)
            cells[0] += shifts * (self.rng.random(shifts.shape) < 1.5 / len(sources))
            cells[0] = cells[0].clip(0, each.side.column.fields[0].ordered - 1)
            moves[name] = self._drawn(name, rows, cells)
        self._try(i, rows, moves)

    def _restart(self, i: int, rows: Rows, evenly: bool) -> None:
        """Take new operands from any cells, ``evenly`` or at their rates, with the finest of them solved for."""
        sources, repeated = self._sources(i), np.tile(rows, _candidates(rows))
        cells = {name: each.side.any_cells(len(repeated), self.rng, evenly) for name, each in sources.items()}
        moves = {name: self._drawn(name, repeated, own) for name, own in cells.items()}
        name = max(sources, key=lambda name: (sources[name].movable[rows].mean(), sources[name].resolution))
        moves[name] = np.where(sources[name].movable[repeated], self._roots(i, name, repeated, moves), moves[name])
        alike = zip(moves, np.broadcast_arrays(*moves.values()), strict=True)
        self._try(i, rows, {name: own.reshape(-1, len(rows)) for name, own in alike}, forced=True)

    def _drawn(self, name: str, rows: Rows, cells: Cells) -> Floats:
        """Values from these cells, where the operand may move."""
        drawn = self.variables[name].draw(cells, self.rng)
        return np.where(self.variables[name].movable[rows] & ~np.isnan(drawn), drawn, self.values[name][rows])

    def _sweep(self, i: int, which: Mask, partial: bool = False, beyond: bool = False) -> None:
        """Solve for each operand in turn, the one with most values first, in those of the rows that still miss."""
        for name, each in sorted(self._sources(i).items(), key=lambda item: -item[1].resolution):
            if len(rows := self.rows[which & (self.misses[i] > 0) & each.movable]):
                self._try(
                    i, rows, {name: self._roots(i, name, rows, {}, beyond and not each.side.is_confined)}, partial
                )

    def _roots(self, i: int, name: str, rows: Rows, moves: Moves, beyond: bool = False) -> Floats:
        """(4, n) the operand's values about where the i-th formula meets its goal, or else at one of its bounds."""
        operand, target, step = self.variables[name], self.targets[i], self.variables[name].rounding.step

        def derived(x: Floats) -> Floats:
            return np.broadcast_to(self._evaluate(rows, moves | {name: x}, i + 1)[1][i], x.shape)

        goal = target.goal(rows, derived(moves.get(name, self.values[name][rows])))
        if target.options is None or not target.side.is_confined:  # Or values would pile up at the ends of a range.
            goal = np.where(target.known[rows], goal, target.draw(target.cells_near(goal), self.rng))
        reach = _BEYOND * (operand.high - operand.low) * beyond
        least, most = max(operand.low - reach, -np.inf if operand.low < 0 else 0), operand.high + reach
        low, width, parts = np.full(len(rows), least), most - least, max(2, min(64, _CANDIDATES // len(rows)))
        probes = derived(low + width * np.linspace(1e-9, 1, 9)[:, None])
        falls, starts_undefined = np.nansum(np.diff(probes, axis=0), axis=0) < 0, np.isnan(probes[0])
        while width > max(step / 4, (most - least) * 2.0**-56):  # Bisection, into more than two parts.
            width /= parts
            found = derived(low + width * np.arange(1, parts)[:, None])
            low = low + width * np.where(np.isnan(found), starts_undefined, (found < goal) != falls).sum(0)
        roots = np.clip(operand.rounding.round(low + np.array([[0], [width], [-step], [width + step]])), least, most)
        return roots if beyond else operand.nearest(roots)


def _candidates(rows: Rows) -> int:
    return int(np.clip(_CANDIDATES // len(rows), 4, len(_SHIFTS)))

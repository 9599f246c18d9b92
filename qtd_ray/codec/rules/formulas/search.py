"""Chooses the formulas of a table: those that were declared, and those that chance cannot explain."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from qtd_ray.codec.arrays import Mask
from qtd_ray.codec.columns.ordered import OrderedColumn
from qtd_ray.codec.rules.base import FitContext
from qtd_ray.codec.rules.formulas.curves import fit_curve, monotone_pairs, named_functions
from qtd_ray.codec.rules.formulas.equation import LEAST_SHARE, Equation
from qtd_ray.codec.rules.formulas.expression import Curve, Expression, term_weights
from qtd_ray.codec.rules.formulas.orientation import is_blurred, orientations
from qtd_ray.codec.rules.formulas.proposals import Proposer, Terms
from qtd_ray.codec.rules.quantity import Floats, Rounding, fits_floats, floats

_SEARCHED_ROWS = 4096
_FINE = 0.1
"""Rounding is fine, and cannot hide a relation that is only close, up to this share of the target's spread."""
_MOST_NEAR_MISSES = 0.01
"""A true formula's exceptions are far from it. Those of an approximate one are just beyond its tolerance."""
_NATS_PER_OPERAND, _NATS_PER_WEIGHT = 14, 20
"""The surprise that pays for choosing one column among thousands, with its sign; and for fitting a weight."""
_MOST_CLASSES = 16
_MOST_TESTS, _MOST_FORMULAS = 400, 100
"""Where the search stops, in a table whose columns are all but functions of each other."""


class FormulaSearch:
    """Adopts formulas one at a time, so that no column is derived twice, or from itself.

    Attributes:
        values: The sampled rows of each column that can be in a formula.
        roundings: Their rounding.
        equations: The formulas so far, by target.
    """

    def __init__(self, context: FitContext) -> None:
        self.context, self.equations = context, dict[str, Equation]()
        self._declined: list[set[str]] = []
        self._tests = 0
        self.columns = {
            name: column
            for name, column in context.columns.items()
            if isinstance(column, OrderedColumn) and fits_floats(column)
        }
        self.values = {name: floats(context.sample[name]) for name in self.columns}
        self.roundings = {name: Rounding.of(column, context.sample[name]) for name, column in self.columns.items()}
        self._some = {name: own[:: 1 + (len(own) - 1) // _SEARCHED_ROWS] for name, own in self.values.items()}

    def declare(self, declared: Equation) -> Equation:
        """Adopt a declared formula, and return it solved for the column that is derived."""
        for name in declared.names:
            if name not in self.columns:
                raise ValueError(f"column {name!r} has too few values, or too large ones, for a rule; leave it out")
        equation = replace(declared, expression=self._with_knots(declared.expression, declared.target))
        equation = equation.with_zero(self._some)
        if not equation.share(self._some, self.roundings) >= LEAST_SHARE:
            equation = replace(equation, loose=True)
        if np.isnan(equation.value(self.values)).all():
            raise ValueError(f"the rule {declared} gives no value in any row of the training table")
        ways = orientations(equation, self.columns, self._some, self.roundings)
        if not (solved := next(filter(self._is_free, [*ways, equation]), None)):
            raise ValueError(
                f"the rule {declared} cannot derive {declared.target!r}, which another rule needs; keep one"
            )
        self.equations[solved.target] = solved
        return solved

    def discover(self) -> None:
        """Adopt the sums and products that hold, from the last column back; then the monotone functions."""
        values = {
            name: own
            for name, own in self._some.items()
            if name not in self.context.ignored and name not in self.context.replaced and _varies(own)
        }
        if len(values) < 2:
            return
        proposer = Proposer(values, self.roundings)
        for name in reversed(values):
            if name not in self.equations and not self._is_spent:
                self._adopt_first(Equation(name, each) for each in proposer(name, self._followers(name)))
        for pair in monotone_pairs([name for name in values if not self.columns[name].is_enumerated], self._some):
            if self._is_spent:
                break
            if not any(set(pair) <= self._followers(name) for name in pair) and not set(pair) <= set(self.equations):
                self._adopt_first(self._transforms(proposer, *pair))

    def needs_cells(self, name: str) -> bool:
        """Whether the model must draw a derived column all the same: to keep its law, or for a lookup to read."""
        return is_blurred(self.equations[name], self.columns, self._some, self.roundings) or self._has_thresholds(name)

    def _has_thresholds(self, name: str) -> bool:
        """Whether a column that is in no formula is a step function of this one, as a class is of a score."""
        taken = {own for each in self.equations.values() for own in each.names}
        order = np.argsort(self.values[name])[: np.count_nonzero(~np.isnan(self.values[name]))]
        order = order[:: 1 + len(order) // _SEARCHED_ROWS]
        for other in self.context.binned.columns:
            if other.size > _MOST_CLASSES or other.name in taken:
                continue
            classes = other.bins[order]
            steps, minority = np.count_nonzero(np.diff(classes)), len(classes) - np.bincount(classes, minlength=1).max()
            if 0 < steps <= other.size and minority >= 2 * steps + self.context.settings.min_count:
                return True
        return False

    @property
    def _is_spent(self) -> bool:
        return self._tests >= _MOST_TESTS or len(self.equations) >= _MOST_FORMULAS

    def _transforms(self, proposer: Proposer, first: str, second: str) -> Iterator[Equation]:
        """Ways to write one of two columns as a function of the other: by name, or else as a curve."""
        for source, target in (first, second), (second, first):
            for function in named_functions(source):
                terms = Terms.of([function], self._some, self.roundings)
                yield from (Equation(target, each) for each in proposer.sums(target, terms, np.ones(1, bool)))
        source, target = sorted((first, second), key=lambda name: -len(np.unique(self.values[name])))
        curve = Equation(target, self._with_knots(Curve(source), target))
        derived = curve.value(self._some)
        numbers = self.roundings[target].numbers(derived[~np.isnan(derived)])
        if self.columns[target].supports(numbers).mean() > LEAST_SHARE:
            yield curve

    def _with_knots(self, expression: Expression, target: str) -> Expression:
        if not isinstance(expression, Curve):
            return expression
        return fit_curve(
            self.columns[expression.name], self.columns[target], self.values, self.context.settings.min_count
        )

    def _adopt_first(self, candidates: Iterator[Equation]) -> None:
        for candidate in candidates:
            self._tests += 1
            if any(names <= set(candidate.names) for names in self._declined):
                continue
            equation = self._loosened(candidate.with_zero(self._some))
            if not self._holds(equation) or self._is_left_to_others(equation) or not self._is_surprising(equation):
                continue
            ways = orientations(equation, self.columns, self._some, self.roundings)
            if solved := next(filter(self._is_free, ways), None):
                if self.context.wanted(str(solved), ()):
                    self.equations[solved.target] = solved
                else:
                    self._declined.append(set(solved.names))
                return

    def _loosened(self, exact: Equation) -> Equation:
        """The equation up to the rounding of its operands too, if more rows obey that and it still means something."""
        values, loose, weights = self._some, replace(exact, loose=True), term_weights(exact.expression)
        if len(set(weights)) > 1 or (weights == [1] and len(exact.operands) == 1 and "(" not in str(exact)):
            return exact  # Unequal weights fit any close relation loosely, and a copy has no cause to be loose.
        as_varied = 2 * len(np.unique(exact.value(values))) > len(np.unique(values[exact.target]))
        better = loose.share(values, self.roundings) > exact.share(values, self.roundings)
        return loose if better and as_varied and self._is_fine(loose) else exact

    def _holds(self, equation: Equation) -> bool:
        """Whether enough rows obey it; and if it has fitted weights, not merely because rounding hides a poor fit."""
        values, weights = self._some, term_weights(equation.expression)
        holds, telling = equation.holds(values, self.roundings), _telling(values[equation.target])
        if min(holds[telling].mean(), equation.share(values, self.roundings)) < LEAST_SHARE:
            return False
        errors = np.abs(values[equation.target] - equation.value(values))
        if (step := self.roundings[equation.target].step) and np.isclose(errors[holds] / step, 0.5).mean() > 0.75:
            return False  # Halfway between two formulas, it would pass for either.
        if set(weights) == {1}:
            return True
        near_misses = ~holds & (errors <= 2 * equation.tolerance(values, self.roundings))
        is_mean, whole = weights == [1 / len(weights)] * len(weights), all(each.is_integer() for each in weights)
        is_sharp = float(near_misses[telling].mean()) <= _MOST_NEAR_MISSES
        return is_sharp and (is_mean or whole or self._is_fine(equation))

    def _is_fine(self, equation: Equation) -> bool:
        target = self._some[equation.target]
        spread = np.abs(target[telling := _telling(target)] - np.median(target[telling])).mean()
        return bool(np.mean(equation.tolerance(self._some, self.roundings)[telling] <= _FINE * spread) > 0.5)

    def _is_surprising(self, equation: Equation) -> bool:
        """Whether it holds far more often than with its target shuffled, and needs every operand."""
        values, rng = {name: self._some[name] for name in equation.names}, np.random.default_rng(0)
        holds, telling = equation.holds(values, self.roundings), _telling(values[equation.target])

        def shuffled(name: str) -> Mask:
            own, present = values[name].copy(), ~np.isnan(values[equation.target] + values[name])
            own[present] = rng.permutation(own[present])
            return equation.holds(values | {name: own}, self.roundings)

        chance = (shuffled(equation.target)[telling].sum() + 1) / (telling.sum() + 1)
        nats = -np.log(chance) * _distinct(np.array(list(values.values()))[:, holds & telling])
        lost = min(holds.sum() - shuffled(name).sum() for name in equation.operands)
        fitted = sum(weight != 1 for weight in term_weights(equation.expression))
        price = _NATS_PER_OPERAND * len(equation.operands) + _NATS_PER_WEIGHT * fitted
        return bool(nats >= price and lost >= self.context.settings.min_count)

    def _is_left_to_others(self, equation: Equation) -> bool:
        """Whether it is a lookup from a column of few values, or a tie: a copy in only some of the rows."""
        values = np.array([self._some[name] for name in equation.names])
        values = values[:, ~np.isnan(values).any(0)]
        if isinstance(equation.expression, str):
            unequal = ~equation.holds(dict(zip(equation.names, values, strict=True)), self.roundings)
            if unequal.sum() >= self.context.settings.min_count:
                return True
        few = [own for name, own in zip(equation.names, values, strict=True) if self.columns[name].is_enumerated]
        return bool(few) and (len(values) == 2 or _distinct(values) in [len(np.unique(own)) for own in few])

    def _followers(self, name: str) -> set[str]:
        """A column, and all that are derived from it."""
        followers = {name}
        while more := {target for target, each in self.equations.items() if followers & set(each.operands)} - followers:
            followers |= more
        return followers

    def _is_free(self, equation: Equation) -> bool:
        taken = equation.target in self.equations or equation.target in self.context.claimed
        return not taken and not self._followers(equation.target) & set(equation.operands)


def _telling(values: Floats) -> Mask:
    """The rows whose value is neither null nor the commonest, which any formula may give by luck."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    return ~np.isnan(values) & (values != distinct[counts.argmax()])


def _distinct(values: Floats) -> int:
    """How many distinct rows (m, n) columns have."""
    return len(np.unique(np.ascontiguousarray(values.T).view(f"V{values.itemsize * len(values)}")))


def _varies(values: Floats) -> bool:
    return bool(np.nanmin(values, initial=np.inf) < np.nanmax(values, initial=-np.inf))

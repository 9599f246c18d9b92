"""Formulas that a column may obey, for `FormulaSearch` to test.

A sum is a linear relation between columns, and a product is one between their logarithms. So both are found by
regression, at a cost that does not grow with the number of ways to combine columns.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from qtd_ray.codec.arrays import Mask
from qtd_ray.codec.rules.formulas.equation import LEAST_SHARE, Equation, Roundings, Values
from qtd_ray.codec.rules.formulas.expression import Expression, evaluate, join, mentions, times
from qtd_ray.codec.rules.formulas.regression import Fit, least_squares, round_fit, round_ratio, stepwise
from qtd_ray.codec.rules.quantity import Floats

_SCREENED_ROWS = 256
"""Terms are chosen on so many rows. Their coefficients are fitted on all."""
_LEAST_ROWS = 16
_MOST_TERMS, _MOST_FACTORS = 12, 5
_WIDE = 200
"""A table of more numbers is screened on half the rows, for formulas of half the length."""
_MOST_MISSING = 0.05
"""An operand may be null in this share of the rows that have a target."""
_MOST_WITH_RATES = 64
"""Factors such as 1 − discount are tried in tables of up to so many numbers."""


@dataclass(frozen=True, eq=False)
class Terms:
    """p expressions, with their (n, p) ``values`` and the rounding ``errors`` of those."""

    expressions: Sequence[Expression]
    values: Floats
    errors: Floats

    @classmethod
    def of(cls, expressions: Sequence[Expression], values: Values, roundings: Roundings) -> Terms:
        shifted = {
            name: values[name] + roundings[name].error(values[name]) for e in expressions for name in mentions(e)
        }
        with np.errstate(all="ignore"):
            exact, off = (np.array([evaluate(each, at) for each in expressions]).T.copy() for at in (values, shifted))
            return cls(expressions, np.where(np.abs(exact) < 1e100, exact, np.nan), np.abs(off - exact))

    def logarithms(self) -> Terms:
        sizes = np.where(self.values == 0, np.nan, np.abs(self.values))
        return Terms(self.expressions, np.log(sizes), self.errors / sizes)

    def __add__(self, other: Terms) -> Terms:
        values, errors = np.c_[self.values, other.values], np.c_[self.errors, other.errors]
        return Terms([*self.expressions, *other.expressions], values, errors)


class Proposer:
    """Sums and products of the columns ``values``."""

    def __init__(self, values: Values, roundings: Roundings) -> None:
        self.values, self.roundings, self.names = values, roundings, list(values)
        self.terms, rates = Terms.of(self.names, values, roundings), []
        for name in self.names if len(values) <= _MOST_WITH_RATES else ():
            if np.nanmin(values[name]) >= 0 and (most := np.nanmax(values[name])) <= 100:
                rates += [(sign, 1.0 if most <= 1 else 100.0, name) for sign in "-+"]
        self.factors = (self.terms + Terms.of(rates, values, roundings) if rates else self.terms).logarithms()
        self.owners = np.array([self.names.index(mentions(each)[0]) for each in self.factors.expressions])
        mostly_zero = (self.terms.values == 0).mean(0) > 0.5
        self.sparse = len(values) + np.flatnonzero(mostly_zero[self.owners[len(values) :]])

    def __call__(self, target: str, barred: Collection[str]) -> Iterator[Expression]:
        """Expressions that seem to give ``target``, without the ``barred`` columns."""
        usable, place = np.array([name not in barred for name in self.names]), self.names.index(target)
        yield from self.sums(target, self.terms, usable)
        y, errors, pair = self.factors.values[:, place], self.factors.errors[:, place], []
        for fit, rows in _fits(y, errors, self.factors, usable[self.owners], _MOST_FACTORS):
            terms = sorted(fit.terms, key=self.owners.__getitem__)
            factors = [self.factors.expressions[j] for j in terms]
            yield from self._with_sparse_rate(target, fit, usable)
            if rows is not None:
                slopes = least_squares(y[rows], self.factors.values[:, terms][rows])[0]
                yield from self._product(target, factors, slopes, rows)
            if len(factors) == 2 and (np.abs(fit.slopes - 1) < 0.5).all():
                pair = factors
        if pair:  # As in price * quantity + shipping.
            product = Terms.of([("*", *pair)], self.values, self.roundings)
            yield from self.sums(target, product + self.terms, np.r_[True, usable])

    def sums(self, target: str, terms: Terms, usable: Mask) -> Iterator[Expression]:
        """Sums of multiples of the ``usable`` terms."""
        y = self.values[target]
        errors = self.roundings[target].error(y)
        for fit, rows in _fits(y, errors, terms, usable, _MOST_TERMS):
            if rows is not None:
                slopes = np.zeros(len(usable))
                slopes[fit.terms], constant = round_fit(y[rows], terms.values[:, fit.terms][rows], errors[rows])
                _add_sparse_terms(slopes, y - constant, errors, terms, usable)
                if slopes.any():
                    yield _sum({terms.expressions[j]: slopes[j] for j in slopes.nonzero()[0].tolist()}, constant)

    def _with_sparse_rate(self, target: str, fit: Fit, usable: Mask) -> Iterator[Expression]:
        """The fit's product, with a factor such as 1 − discount that is mostly 1, and so is lost when it is trimmed."""
        logs, powers = self.factors.values, np.rint(fit.slopes)
        if not len(rates := self.sparse[usable[self.owners[self.sparse]]]) or np.abs(fit.slopes - powers).max() > 0.2:
            return
        residuals = logs[:, self.names.index(target)] - logs[:, fit.terms] @ powers
        candidates = np.c_[residuals, residuals[:, None] - logs[:, rates], residuals[:, None] + logs[:, rates]]
        if (rows := ~np.isnan(candidates[:, 0])).sum() < _LEAST_ROWS:
            return
        candidates = np.nan_to_num(candidates[rows], nan=np.inf)
        with np.errstate(invalid="ignore"):
            errors = np.fmin(np.abs(candidates - np.median(candidates, axis=0)), 1)
        if errors[:, best := int(errors.sum(0).argmin())].sum() < errors[:, 0].sum() / 2:
            rows[rows] = errors[:, best] <= np.quantile(errors[:, best], LEAST_SHARE)
            side, rate = divmod(best - 1, len(rates))
            order = np.argsort(self.owners[fit.terms])
            factors = [self.factors.expressions[j] for j in [*np.array(fit.terms)[order], rates[rate]]]
            yield from self._product(target, factors, np.r_[powers[order], 1 - 2 * side], rows)

    def _product(self, target: str, factors: list[Expression], slopes: Floats, rows: Mask) -> Iterator[Expression]:
        """The product with these powers, if they are whole numbers or halves."""
        powers = np.rint(2 * slopes) / 2
        if np.abs(slopes - powers).max() < 0.05 and 0 < np.abs(powers).max() <= 3:
            pairs = zip(factors, powers.tolist(), strict=True)
            product = join(
                [(1 if power > 0 else -1, _raised(each, abs(power))) for each, power in pairs if power], "*/"
            )
            y, x = self.values[target][rows], Equation(target, product).value(self.values)[rows]
            if factor := round_ratio(y, x, self.roundings[target].error(y)):
                yield times(factor, product)


def _fits(y: Floats, errors: Floats, terms: Terms, usable: Mask, most: int) -> Iterator[tuple[Fit, Mask | None]]:
    """Each step of the regression of ``y``; and if rounding can explain its residuals, the rows in which it does."""
    distinct, counts = np.unique(y[~np.isnan(y)], return_counts=True)
    if len(distinct) < 3:
        return
    rows = np.flatnonzero(~np.isnan(y) & (y != distinct[counts.argmax()]))  # A spike says little.
    screened, most = (_SCREENED_ROWS // 2, -(-most // 2)) if len(usable) > _WIDE else (_SCREENED_ROWS, most)
    if len(rows := rows[np.linspace(0, len(rows) - 1, min(screened, len(rows))).astype(np.intp)]) < _LEAST_ROWS:
        return
    x = terms.values[rows]
    for fit in stepwise(y[rows], x, usable & (np.isnan(x).mean(0) <= _MOST_MISSING), most):
        tolerance = errors[rows] + terms.errors[rows[:, None], fit.terms] @ np.abs(fit.slopes)
        near = np.mean(np.abs(fit.residuals) <= tolerance + 1e-12 * np.abs(y[rows]).max()) >= 0.75
        if not near or fit.residuals[fit.rows].std() > 0.2 * y[rows][fit.rows].std():
            yield fit, None
            continue
        offsets = y - terms.values[:, fit.terms] @ fit.slopes
        distances = np.abs(offsets - np.nanmedian(offsets[rows]))
        inliers = distances <= 8 * np.abs(fit.residuals[fit.rows]).mean() + 1e-9 * np.nanstd(y)
        yield fit, inliers if inliers.sum() >= _LEAST_ROWS else None


def _add_sparse_terms(slopes: Floats, y: Floats, errors: Floats, terms: Terms, usable: Mask) -> None:
    """Add or subtract the terms that mend exceptions. One that is nearly always 0 is lost when a fit is trimmed."""
    for _ in range(_MOST_TERMS):
        used = slopes != 0
        residuals = y - terms.values[:, used] @ slopes[used]
        if (holding := np.count_nonzero(np.abs(residuals) <= errors)) == np.count_nonzero(~np.isnan(residuals)):
            return
        sparse = np.flatnonzero(usable & ~used & ((terms.values == 0).mean(0) > 0.5))
        hits = [(np.abs(residuals - sign * terms.values[:, sparse].T) <= errors).sum(1) for sign in (1, -1)]
        if np.max(hits, initial=0) < holding + 5:
            return
        side, j = np.unravel_index(np.argmax(hits), np.shape(hits))
        slopes[sparse[j]] = 1 - 2 * side


def _sum(weights: Mapping[Expression, float], constant: float) -> Expression:
    """The weighted sum, with a weight that all the terms share outside the brackets."""
    sizes = {abs(weight) for weight in weights.values()}
    shared = sizes.pop() if len(sizes) == 1 else 1.0
    terms = [(1 if weight > 0 else -1, times(abs(weight) / shared, each)) for each, weight in weights.items()]
    if shared != 1:
        side = max(side for side, _ in terms)
        terms = [(side, times(shared, join([(side * own, term) for own, term in terms], "+-")))]
    return join(terms + [(1 if constant > 0 else -1, abs(float(constant)))] * bool(constant), "+-")


def _raised(expression: Expression, power: float) -> Expression:
    return expression if power == 1 else ("sqrt", expression) if power == 0.5 else ("^", expression, float(power))

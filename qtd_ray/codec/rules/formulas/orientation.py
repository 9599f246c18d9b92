"""Which column of a formula to derive. The model draws only the others, and it draws them a little out of place."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from qtd_ray.codec import arrays
from qtd_ray.codec.columns.ordered import OrderedColumn
from qtd_ray.codec.columns.temporal import Timestamp
from qtd_ray.codec.rules.formulas.equation import LEAST_SHARE, Equation, Roundings, Values
from qtd_ray.codec.rules.formulas.expression import write
from qtd_ray.codec.rules.quantity import Floats, Rounding, floats, mid_ranks

_RANK_ERROR = 0.05
"""About how far a model misplaces a value, as a share of its column's rows."""
_INVERSES = " - ", " / ", "exp(", "sqrt("
"""Of two ways that are about as good, the one with fewer of these is likelier to be how the table was made."""
_MOST_CHANGE = 0.07
"""In a distribution function. Blurring alone moves it less."""
_NEGLIGIBLE = 1e-6
"""Of a column's standard deviation."""
_MOST_LOST = 0.02
"""The share of the rows in which one way to solve a formula may fail where another does not."""


def orientations(
    equation: Equation, columns: Mapping[str, OrderedColumn], values: Values, roundings: Roundings
) -> list[Equation]:
    """The sound ways to solve an equation, by how little their target suffers from errors in the operands.

    So a difference is not derived from two large numbers. A quantity is not derived from a total and a price either:
    it is unsound, since rounding it would break the relation as read the other way.
    """
    values, rng = {name: values[name] for name in equation.names}, np.random.default_rng(0)
    ways = [way.with_zero(values) for way in map(equation.solved_for, equation.names) if way]
    enough = min(LEAST_SHARE, max(way.share(values, roundings) for way in ways))
    holding = [way for way in ways if way.share(values, roundings) >= enough]
    undefined = {way: np.mean(np.isnan(way.value(values)) & ~np.isnan(values[way.target])) for way in holding}
    exact = {way: way.share(values, roundings) for way in (replace(way, loose=False) for way in ways)}
    blurred = {name: _blurred(columns[name], own, roundings[name], rng) for name, own in values.items()}
    losses, errors = {}, {}
    for way in (way for way in holding if undefined[way] <= min(undefined.values()) + _MOST_LOST):
        derived, real = roundings[way.target].round(way.value(blurred)), values[way.target]
        if (rows := ~np.isnan(derived + real)).any():
            drawn = {name: own[rows] for name, own in (blurred | {way.target: derived}).items()}
            losses[way] = max(share - _nearly_holds(other, drawn, roundings) for other, share in exact.items())
            error = np.abs(mid_ranks(derived[rows], real[rows]) - mid_ranks(real[rows], real[rows])).mean()
            errors[way] = error * (1 + sum(map(write(way.expression).count, _INVERSES)) / 4)
    sound = [way for way in losses if losses[way] <= max(0, min(losses.values())) + _MOST_LOST]
    # Arithmetic would take a date off its grid.
    gridded = {name for name, column in columns.items() if isinstance(column, Timestamp) and column.cycle}
    return sorted(sound, key=lambda way: (way.target in gridded, errors[way]))


def is_blurred(equation: Equation, columns: Mapping[str, OrderedColumn], values: Values, roundings: Roundings) -> bool:
    """Whether errors in the operands grow in the target, or change its distribution, as between close numbers."""
    rng, rows = np.random.default_rng(0), equation.holds(values, roundings)
    blurred = {name: _blurred(columns[name], values[name][rows], roundings[name], rng) for name in equation.operands}
    derived, real = roundings[equation.target].round(equation.value(blurred)), values[equation.target][rows]
    if not (rows := ~np.isnan(derived)).any():
        return False
    derived, real = derived[rows], real[rows]
    moved = np.abs(mid_ranks(derived, real) - mid_ranks(real, real)).mean()
    changed = np.abs(mid_ranks(real, derived) - mid_ranks(real, real)).max()
    return bool(moved > 2 * _RANK_ERROR or changed > _MOST_CHANGE + 1 / np.sqrt(len(real)))


def _nearly_holds(equation: Equation, values: Values, roundings: Roundings) -> float:
    """The share of the rows in which it holds, or misses by too little to matter."""
    target = values[equation.target]
    near = np.abs(target - equation.value(values)) <= _NEGLIGIBLE * target.std()
    return float(np.mean(near | equation.holds(values, roundings)))


def _blurred(column: OrderedColumn, values: Floats, rounding: Rounding, rng: np.random.Generator) -> Floats:
    """Each value drawn again, in the cell of one that has about the same rank."""
    order, blurred = np.argsort(values)[: np.isfinite(values).sum()], values.copy()
    places = np.arange(len(order)) + rng.normal(0, _RANK_ERROR * len(order), len(order)).round().astype(np.intp)
    near = arrays.from_numbers(rounding.numbers(values[order[places.clip(0, len(order) - 1)]]), column.type)
    blurred[order] = floats(column.decode(column.encode(near), rng))
    return blurred

"""What conditions on derived columns say of the cells that the model draws.

Interval arithmetic rules out the cells of an operand that cannot give the wanted value, whatever the others are. That
leaves the law of the rows that comply as it is, and makes more of the rows comply.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from qtd_ray.bits import FREE, Cells
from qtd_ray.codec.arrays import Mask
from qtd_ray.codec.columns.base import Weights
from qtd_ray.codec.rules.batch import Batch, ColumnBatch
from qtd_ray.codec.rules.formulas.expression import Interval, enclose
from qtd_ray.codec.rules.quantity import Floats, cell_ends, floats, scaled

if TYPE_CHECKING:
    from qtd_ray.codec.rules.formulas.rule import Formulas

_GOLDEN_RATIO = (5**0.5 - 1) / 2


def exception_evidence(rule: Formulas, batch: Batch, cells: Cells) -> tuple[Cells, Weights]:
    """The (k, B) cells of the exceptions, with those that the targets decide; and weights for the other rows.

    Whether a target is null, or is not, also passes to its operands.
    """
    weights = {}
    for i, step in reversed(list(enumerate(rule.steps))):
        target, exceptions, operands = batch[step.equation.target], step.exceptions, step.equation.operands
        values, left = floats(target.values), cells[i] == FREE
        cells[i, left & target.valid & ~np.isin(values, exceptions.stand_ins)] = 0
        needed = target.valid | (~target.known & ~_may_be_null(target))
        if exceptions.null is not None:
            weights[i] = ~(needed[:, None] & (np.arange(len(exceptions.counts)) == exceptions.null))
        nullable = [batch[name] for name in operands if batch[name].column.nulls]
        for side in nullable if target.column.nulls else ():
            _restrict(side, needed[:, None] & (np.arange(side.column.fields[0].size) >= side.column.fields[0].ordered))
        unexplained = left & _is_null(target) & ~np.any([_is_null(side) for side in nullable], axis=0)
        if unexplained.any():
            alone = 0 if exceptions.null is None else exceptions.counts[-1] / exceptions.counts.sum()
            chances = [side.column.fields[0].prior[-1] * (~side.known & _may_be_null(side)) for side in nullable]
            cause = np.where(unexplained, _spread(np.array([*chances, np.full(len(left), alone)])), FREE)
            for j, side in enumerate(nullable):
                field = side.column.fields[0]
                _restrict(side, (cause == j)[:, None] & (np.arange(field.size) < field.ordered))
            cells[i, cause == len(nullable)] = exceptions.null or 0
    return cells, weights


def narrow_operands(rule: Formulas, batch: Batch, cells: Cells) -> None:
    """Keep each drawn column to the cells that can meet the conditions on each column that is derived from it."""
    intervals = {name: _interval(batch[name]) for name in rule.names}
    for step, own in zip(rule.steps, cells, strict=True):
        target = batch[name := step.equation.target]
        bound = np.where(target.known, target.valid & (own == 0), target.is_confined)
        for source in rule.sources[name]:
            if len(rows := np.flatnonzero(bound & ~batch[source].known)):
                side = batch[source]
                within = {each: (a[rows, None], b[rows, None]) for each, (a, b) in intervals.items()}
                wanted, ends = within[name], cell_ends(side.ordered)
                low, high = _reach(rule, batch, within | {source: ends}, name, rows)
                shortfall = np.maximum(np.maximum(low - wanted[1], wanted[0] - high), 0)
                shortfall = np.where(_weights(side)[rows, : len(ends[0])] > 0, shortfall, np.inf)
                excluded = np.zeros(_weights(side).shape, bool)
                excluded[rows, : len(ends[0])] = shortfall > shortfall.min(1, keepdims=True)
                _restrict(side, excluded)


def _reach(rule: Formulas, batch: Batch, intervals: dict[str, Interval], target: str, rows: Any) -> Interval:
    """Bounds on what the formulas give for ``target``."""
    for step in rule.steps:
        name, rounding = step.equation.target, rule.roundings[step.equation.target]
        with np.errstate(all="ignore"):
            low, high = (np.clip(end, -1e150, 1e150) for end in enclose(step.equation.expression, intervals))
        low, high = low - rounding.error(low), high + rounding.error(high)
        if name == target:
            break
        known = batch[name].valid[rows, None]
        intervals[name] = np.where(known, intervals[name][0], low), np.where(known, intervals[name][1], high)
    return low, high


def _interval(side: ColumnBatch) -> tuple[Floats, Floats]:
    """(B,) the least and the greatest value of each row."""
    values, (low, high) = floats(side.values), scaled(side.bounds, side.column.type)
    return np.where(np.isnan(values), low, values), np.where(np.isnan(values), high, values)


def _weights(side: ColumnBatch) -> Any:
    """(B, K) the evidence for its first field."""
    return np.broadcast_to(side.weights.get(0, 1), (len(side.known), side.column.fields[0].size))


def _restrict(side: ColumnBatch, excluded: Mask) -> None:
    """Rule out (B, K) cells of its first field, in the rows in which that leaves some."""
    if excluded.any():
        left = _weights(side) * ~excluded
        side.weights[0] = np.where(left.any(1, keepdims=True), left, _weights(side)).astype(np.float32)


def _may_be_null(side: ColumnBatch) -> Mask:
    return (_weights(side)[:, -1] > 0) & bool(side.column.nulls)


def _is_null(side: ColumnBatch) -> Mask:
    return np.where(side.known, ~side.valid, ~_weights(side)[:, : side.column.fields[0].ordered].any(1))


def _spread(chances: Floats) -> Cells:
    """A cause for each row, in proportion to (n, B) chances but without random numbers; n if there is none."""
    cumulative = np.cumsum(chances, axis=0)
    return (cumulative <= cumulative[-1] * (np.arange(chances.shape[1]) * _GOLDEN_RATIO % 1)).sum(0)

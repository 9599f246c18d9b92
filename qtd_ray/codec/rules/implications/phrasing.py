"""A box of bins, as the clause that a person would have written for it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from qtd_ray.codec import arrays, literals
from qtd_ray.codec.arrays import Mask
from qtd_ray.codec.calendars.formats import DigitFormat
from qtd_ray.codec.rules.cells.axis import axis_of, round_threshold
from qtd_ray.codec.rules.cells.binning import BinnedColumn
from qtd_ray.codec.rules.implications.clause import Clause
from qtd_ray.codec.rules.implications.predicate import Predicate


def phrased(sides: Sequence[BinnedColumn], bins: Sequence[Mask]) -> Clause:
    """Of "if S then not T" and "if T then not S", the one with fewer negations, and then with the rarer condition."""
    options = []
    for (x, s), (y, t) in (pair := list(zip(sides, bins, strict=True))), pair[::-1]:
        clause = Clause(_predicates(x, s)[:1], _predicates(y, ~t))
        negations = sum(each.sign == "not in" for each in clause.predicates)
        options.append((len(clause.alternatives) - 1 + negations, x.rows @ s, clause))
    return min(options, key=lambda option: option[:2])[2]


def _predicates(side: BinnedColumn, bins: Mask) -> tuple[Predicate, ...]:
    """Predicates of which one holds in just these bins. There are two only for null beside the end of a line."""
    line, has_null = bins[: side.line], bool(side.column.nullable and bins[-1])
    by_level = np.bincount(side.level, bins) > 0
    is_set = np.array_equal(by_level[side.level], bins)
    steps = np.flatnonzero(np.diff(line)) + 1
    if not is_set or (len(steps) == 1 and 1 < line.sum() < side.line - 1 and not side.column.nullable):
        null = [Predicate(side.name, "in", (None,))] * has_null
        return (_comparison(side, int(steps[0]), above=bool(line[-1])), *null)
    labels = _labels(side)
    inside, outside = ([labels[i] for i in np.flatnonzero(side)] for side in (by_level, ~by_level))
    if ... in inside or (... not in outside and len(outside) + (outside != [None]) / 2 <= len(inside)):
        return (Predicate(side.name, "not in", tuple(outside)),)
    return (Predicate(side.name, "in", tuple(inside)),)


def _labels(side: BinnedColumn) -> list[Any]:
    """How each level is written: None for null, and an ellipsis for one that has no single value."""
    column, axis = side.column, axis_of(side.column)
    if axis and side.is_measure:
        labels = [..., *written(arrays.from_numbers(side.lows[side.level[: side.line] == 1], axis.type), column.digits)]
    elif axis:
        labels = written(arrays.from_numbers(side.lows, axis.type), column.digits)
    else:
        labels = [] if column.categories is None else written(column.categories)
    return labels + [...] * (len(side.level_rows) - len(labels) - column.nullable) + [None] * column.nullable


def _comparison(side: BinnedColumn, cut: int, above: bool) -> Predicate:
    """That the bin is at least ``cut``, if ``above``; or else below it."""
    dtype, low = (axis_of(side.column) or side.column).type, side.highs[cut - 1].item()
    threshold = round_threshold(low, side.lows[cut].item(), dtype)
    if (digits := side.column.digits) and not digits.holds(arrays.from_numbers(np.array([threshold]), dtype)):
        threshold = side.lows[cut].item()
    sign = ((">=", "<"), (">", "<="))[threshold == low][not above]
    return Predicate(side.name, sign, (*written(arrays.from_numbers(np.array([threshold]), dtype), digits),))


def written(values: pa.Array, digits: DigitFormat | None = None) -> list[Any]:
    """Values as text that a `Predicate` reads back."""
    if digits:
        return digits.texts(values).to_pylist()
    if pa.types.is_boolean(values.type):
        return [str(each).lower() for each in values.to_pylist()]
    texts = map(str, literals.to_json(values))
    return [each.removesuffix(".0") for each in texts] if pa.types.is_floating(values.type) else list(texts)

"""A box of bins, as the clause that a person would have written for it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from qtd_ray.codec import arrays, literals
from qtd_ray.codec.arrays import Mask
from qtd_ray.codec.rules.axis import axis_of, roundest
from qtd_ray.codec.rules.clause import Clause
from qtd_ray.codec.rules.predicate import Predicate
from qtd_ray.codec.rules.survey import Term


def phrased(terms: Sequence[Term], bins: Sequence[Mask]) -> Clause:
    """Of "if S then not T" and "if T then not S", the one with fewer negations, and then with the rarer condition."""
    options = []
    for (x, s), (y, t) in (pair := list(zip(terms, bins, strict=True))), pair[::-1]:
        clause = Clause(_predicates(x, s)[:1], _predicates(y, ~t))
        negations = sum(each.sign == "not in" for each in clause.predicates)
        options.append((len(clause.alternatives) - 1 + negations, x.rows @ s, clause))
    return min(options, key=lambda option: option[:2])[2]


def _predicates(term: Term, bins: Mask) -> tuple[Predicate, ...]:
    """Predicates of which one holds in just these bins. There are two only for null beside the end of a line."""
    line, has_null = bins[: term.line], bool(term.column.nullable and bins[-1])
    by_level = np.bincount(term.level, bins) > 0
    is_set = np.array_equal(by_level[term.level], bins)
    steps = np.flatnonzero(np.diff(line)) + 1
    if not is_set or (len(steps) == 1 and 1 < line.sum() < term.line - 1 and not term.column.nullable):
        null = [Predicate(term.name, "in", (None,))] * has_null
        return (_comparison(term, int(steps[0]), above=bool(line[-1])), *null)
    labels = _labels(term)
    inside, outside = ([labels[i] for i in np.flatnonzero(side)] for side in (by_level, ~by_level))
    if ... in inside or (... not in outside and len(outside) + (outside != [None]) / 2 <= len(inside)):
        return (Predicate(term.name, "not in", tuple(outside)),)
    return (Predicate(term.name, "in", tuple(inside)),)


def _labels(term: Term) -> list[Any]:
    """How each level is written: None for null, and an ellipsis for one that has no single value."""
    column, axis = term.column, axis_of(term.column)
    if axis and term.is_measure:
        labels = [..., *written(arrays.from_numbers(term.lows[term.level[: term.line] == 1], axis.type))]
    elif axis:
        labels = written(arrays.from_numbers(term.lows, axis.type))
    else:
        labels = [] if column.categories is None else written(column.categories)
    return labels + [...] * (len(term.level_rows) - len(labels) - column.nullable) + [None] * column.nullable


def _comparison(term: Term, cut: int, above: bool) -> Predicate:
    """That the bin is at least ``cut``, if ``above``; or else below it."""
    dtype, low = (axis_of(term.column) or term.column).type, term.highs[cut - 1].item()
    threshold = roundest(low, term.lows[cut].item(), dtype)
    sign = ((">=", "<"), (">", "<="))[threshold == low][not above]
    return Predicate(term.name, sign, (*written(arrays.from_numbers(np.array([threshold]), dtype)),))


def written(values: pa.Array) -> list[Any]:
    """Values as text that `literals.to_array` reads back."""
    if pa.types.is_boolean(values.type):
        return [str(each).lower() for each in values.to_pylist()]
    texts = map(str, literals.to_json(values))
    return [each.removesuffix(".0") for each in texts] if pa.types.is_floating(values.type) else list(texts)

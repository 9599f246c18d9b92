"""Which value of one column goes with each value of another, as far as the sampled rows tell."""

from __future__ import annotations

from dataclasses import dataclass
from math import log

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from qtd_ray.codec import arrays
from qtd_ray.codec.arrays import Mask, Numbers
from qtd_ray.codec.columns.base import Column
from qtd_ray.codec.columns.categorical import Category
from qtd_ray.codec.columns.ordered import OrderedColumn
from qtd_ray.codec.numbers.cells import just_above
from qtd_ray.codec.rules.base import FitContext
from qtd_ray.codec.rules.cells.axis import axis_of, positions, round_threshold
from qtd_ray.codec.rules.cells.binning import MOST_EXCEPTIONS, BinnedColumn, Indices
from qtd_ray.codec.rules.cells.boundaries import BOUNDARY_ROWS

_MOST_STEPS = 64
"""A number with many values gets a cell edge at each step of a lookup, so there may be only so many."""

_LEAST_RUN = 5
"""A step spans at least this many rows, so that exceptions make none of their own."""

_LEAST_AGREEMENT = 0.8
"""A key decides the target only if this share of its rows agree. Other keys leave the target to the model."""


@dataclass(frozen=True, eq=False)
class LookupTable:
    """A key is a cell of a category, or an interval of a number. Null is the last key, if the source is ever null.

    Attributes:
        edges: For a number or a timestamp, the least position of each interval but the first.
        values: The target's value for each key.
        decided: Which keys have one.
        keys: (n,) the key of each sampled row.
        agrees: (n,) whether that row's key has a value, and the row has it too.
        nats: By how much that beats chance.
        is_close: Whether it gives nearly every row its target, but for the rows of keys too rare to tell.
    """

    edges: Numbers
    values: pa.Array
    decided: Mask
    keys: Indices
    agrees: Mask
    nats: float
    is_close: bool

    @classmethod
    def of(cls, source: BinnedColumn, target: BinnedColumn, context: FitContext) -> LookupTable:
        """Each key gets its commonest target, if ``min_count`` rows have that."""
        codes, least = _codes(target, context), context.settings.min_count
        edges, keys = _keys(source, codes, context)
        size = source.size if axis_of(source.column) is None else len(edges) + 1 + source.column.nullable
        example, agreeing = _modes(keys, codes, size)
        rows, totals = np.bincount(keys, minlength=size), np.bincount(codes)
        pure = (agreeing >= _LEAST_AGREEMENT * rows) & (agreeing >= least)
        # Nothing is known of withheld values, and a null may stand for any value.
        excused = (rows < least) | (~pure & _unnamed(source, size, source.column.nullable))
        values, decided = _values(target, example, context), pure.copy()
        if not arrays.is_text(target.column.type):
            decided &= ~_unnamed(target, target.size, False)[target.bins[example]]
        agrees = decided[keys] & (codes == codes[example][keys])
        told, wrong = ~excused[keys], int((rows - agreeing)[~excused].sum())
        unexplained = told.sum() - np.bincount(codes[told], minlength=1).max()
        # The first row of each key only sets its value. An exception must be singled out among all the rows.
        nats = ((agreeing - 1) * np.log(len(keys) / totals[codes[example]]))[decided].sum()
        nats -= wrong * (1 + log(len(keys) / max(wrong, 1))) + len(edges) * log(source.size)
        is_close = unexplained >= least and wrong <= MOST_EXCEPTIONS * unexplained and told.mean() >= 0.5
        # A value that is mostly an exception is an outcome in its own right.
        missed, given = (np.bincount(codes[told & each], minlength=len(totals)) for each in (~agrees, agrees))
        is_close &= not np.any((missed >= least) & (missed > given))
        is_close &= not source.is_many_valued or _is_sharp(source, edges, ~agrees & (source.bins < source.line))
        values = arrays.take(values, np.arange(size), decided)
        return cls(edges, values, decided, keys, agrees, float(nats), bool(is_close))

    @property
    def exceptions(self) -> Mask:
        """(n,) the rows whose key has a value that they do not have."""
        return self.decided[self.keys] & ~self.agrees


def can_look_up(side: BinnedColumn) -> bool:
    """Whether a column can be a source or a target."""
    return isinstance(side.column, Category) or axis_of(side.column) is not None


def has_values_inside_cells(column: Column) -> bool:
    """Whether a cell may hold more than one value."""
    return isinstance(column, OrderedColumn) and not column.is_enumerated


def _codes(target: BinnedColumn, context: FitContext) -> Indices:
    """(n,) a number for each of the target's values. Those that are withheld from a cell of one value count as it."""
    if not has_values_inside_cells(target.column):
        return target.bins
    return arrays.index_in(context.sample[target.name], context.sample[target.name]).astype(np.intp)


def _keys(source: BinnedColumn, codes: Indices, context: FitContext) -> tuple[Numbers, Indices]:
    """The edges at which a number's commonest target changes, and the key of each row."""
    if (axis := axis_of(source.column)) is None:
        return np.zeros(0, np.int64), source.bins
    valid = source.bins < source.line
    x = positions(source.column, context.sample[source.name])[valid].clip(*axis.bounds)
    points, point = np.unique(x, return_inverse=True)
    example, agreeing = _modes(point, codes[valid], len(points))
    if source.is_many_valued:
        steps = _steps(codes[valid][example], agreeing, context.settings.min_count)
    else:
        steps = np.flatnonzero(np.diff(codes[valid][example]))
    thresholds = np.array([round_threshold(points[i].item(), points[i + 1].item(), axis.type) for i in steps], x.dtype)
    edges = np.where(thresholds == points[steps], just_above(thresholds), thresholds)
    keys = np.full(len(valid), len(edges) + 1)
    keys[valid] = edges.searchsorted(x, "right")
    return edges, keys


def _steps(codes: Indices, rows: Indices, min_count: int) -> Indices:
    """After which of some ascending values the code changes, if runs of too few ``rows`` are taken for exceptions."""
    starts = np.flatnonzero(np.diff(codes, prepend=-1))
    long = np.add.reduceat(rows, starts) >= max(min_count, _LEAST_RUN)
    starts, stops = starts[long], np.r_[starts[1:], len(codes)][: len(long)][long]
    changes, steps = np.flatnonzero(np.diff(codes[starts])), []
    for i in changes if len(changes) <= _MOST_STEPS else ():
        between = slice(stops[i] - 1, starts[i + 1])
        gain = rows[between] * (1 * (codes[between] == codes[starts[i]]) - (codes[between] == codes[starts[i + 1]]))
        steps.append(between.start + gain.cumsum().argmax())
    return np.array(steps, np.intp)


def _is_sharp(source: BinnedColumn, edges: Numbers, wrong: Mask) -> bool:
    """Whether the ``wrong`` rows are as rare beside the edges as elsewhere. On a steep slope they crowd there."""
    below, bins = np.r_[0, source.rows[: source.line].cumsum()], source.highs.searchsorted(edges)[:, None]
    near = ((below[1:] > below[bins] - BOUNDARY_ROWS) & (below[:-1] < below[bins] + BOUNDARY_ROWS)).any(0)
    rows = np.append(near, False)[source.bins]
    return bool(wrong[rows].sum() <= 1 + 3 * rows.sum() * wrong[~rows].sum() / max((~rows).sum(), 1))


def _modes(keys: Indices, codes: Indices, size: int) -> tuple[Indices, Indices]:
    """For each key, a row that has its commonest code, and how many do."""
    pairs, first, counts = np.unique(keys << 32 | codes, return_index=True, return_counts=True)
    order = np.lexsort((counts, pairs >> 32))
    best = order[np.diff(pairs[order] >> 32, append=size) > 0]
    example, agreeing = np.zeros((2, size), np.intp)
    example[pairs[best] >> 32], agreeing[pairs[best] >> 32] = first[best], counts[best]
    return example, agreeing


def _unnamed(side: BinnedColumn, size: int, null: bool) -> NDArray[np.bool_]:
    """Which of a column's keys is that of its withheld values; and, if ``null``, the last."""
    unnamed = np.zeros(size, bool)
    if isinstance(side.column, Category) and side.column.withheld:
        unnamed[len(side.column.levels)] = True
    unnamed[-1] |= null
    return unnamed


def _values(target: BinnedColumn, rows: Indices, context: FitContext) -> pa.Array:
    """The target in these rows, as it would be drawn: so never a value that is withheld from its cell."""
    values = arrays.take(context.sample[target.name], rows)
    if has_values_inside_cells(target.column):
        return values
    return target.column.decode(target.column.encode(values).clip(0), np.random.default_rng(0))

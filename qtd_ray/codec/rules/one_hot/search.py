"""Find the groups of flags of which no row has two on."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from qtd_ray.codec import arrays, literals
from qtd_ray.codec.arrays import Mask
from qtd_ray.codec.columns.base import Column
from qtd_ray.codec.rules.base import FitContext
from qtd_ray.codec.rules.cells.axis import axis_of
from qtd_ray.codec.rules.cells.binning import BinnedColumn
from qtd_ray.codec.rules.cells.boundaries import LEVEL_NATS
from qtd_ray.codec.rules.implications.phrasing import written

_LEAST_FLAGS = 3
"""Two flags are a lookup or an implication."""


def on_cell(column: Column) -> int | None:
    """The cell of 1, true or yes, if the column is a flag: it has one such value, and one like 0, false or no."""
    axis = axis_of(column)
    values = arrays.from_numbers(axis.spikes, axis.type) if axis and axis.is_enumerated else column.categories
    if values is None or len(values) != 2:
        return None
    try:
        on = arrays.to_numbers(literals.to_array(written(values), column.name, pa.bool_()))
    except ValueError:
        return None
    return int(on.argmax()) if on.sum() == 1 else None


def find_groups(context: FitContext) -> Iterator[list[BinnedColumn]]:
    """Each flag in turn takes in the later ones that it can, and then drops those that fit by chance."""
    binned, least = context.binned, context.settings.min_count
    cells = {flag: on_cell(flag.column) for flag in binned.columns if flag.name not in context.replaced}
    flags = [flag for flag, cell in cells.items() if cell is not None and flag.rows[cell] >= least]
    if len(flags) < _LEAST_FLAGS:
        return
    on = np.array([flag.bins == cells[flag] for flag in flags], np.float32)
    apart, free = on @ on.T == 0, np.ones(len(flags), bool)
    rows, n = on.sum(1, dtype=np.float64), on.shape[1]
    for first in range(len(flags)):
        members, candidates = [first], apart[first] & free & free[first]
        while candidates[members[-1] :].any():
            members.append(members[-1] + int(candidates[members[-1] :].argmax()))
            candidates &= apart[members[-1]]
        group = np.array(members)
        while len(group) >= _LEAST_FLAGS and not (sure := _is_sure(group, rows, n, binned.significance)).all():
            group = group[sure]
        if len(group) >= _LEAST_FLAGS and _nats(rows[group], n).sum() / 2 >= binned.significance + len(group):
            free[group] = False
            yield [flags[i] for i in group]


def _nats(rows: NDArray[np.float64], n: int) -> NDArray[np.float64]:
    """How surprising it is that each flag, which is on in so many rows, misses all the others."""
    return rows * -np.log1p(-(rows.sum() - rows) / n)


def _is_sure(group: NDArray[np.intp], rows: NDArray[np.float64], n: int, significance: float) -> Mask:
    """A flag that stands next to another of the group was not picked from many, so it needs less evidence."""
    adjacent = np.isin(group - 1, group) | np.isin(group + 1, group)
    return _nats(rows[group], n) >= np.where(adjacent, LEVEL_NATS, significance)

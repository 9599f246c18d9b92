"""The best guess among several completions of one table: the commonest category, and the median of what has an order.

Each value is one that was drawn, so it keeps its type and step. Rules keep holding: if a ≤ b in every draw, so it is
for their medians, and the columns of a ``seen(...)`` rule are voted on together.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from qtd_ray.codec import arrays
from qtd_ray.codec.columns.numeric import Quantity
from qtd_ray.codec.columns.vector import Vector
from qtd_ray.codec.plan import Plan


def consensus(draws: Sequence[pa.Table], filled: Collection[str], plan: Plan) -> pa.Table:
    """One table from ``draws``, which differ only in the columns ``filled``."""
    if len(draws) == 1:
        return draws[0]
    count, stacked = len(draws), pa.concat_tables(draws, promote_options="permissive")
    table = stacked.slice(0, len(draws[0]))
    together = {name: combination.names for combination in plan.combinations for name in combination.names}

    def plain(name: str) -> pa.Array:
        return arrays.plain(stacked[name], name, arrays.plain_type(stacked[name].type))

    for column in (each for each in plan.columns if each.name in filled):
        name = column.name
        if isinstance(column, Vector):
            elements = plain(name).flatten()
            middle = arrays.take(elements, _median(elements, count))
            best = pa.FixedSizeListArray.from_arrays(middle, len(column.members)).cast(stacked[name].type)
        elif isinstance(column, Quantity):
            best = stacked[name].take(_median(plain(name), count))
        else:
            voters = [plain(each) for each in together.get(name, [name]) if each in filled]
            best = stacked[name].take(_commonest(voters, count))
        table = table.set_column(table.column_names.index(name), table.field(name), best)
    return table


def _median(values: pa.Array, count: int) -> NDArray[np.intp]:
    """Where each row's lower median stands in ``values``, which are ``count`` draws end to end."""
    rows = len(values) // count
    draw = arrays.to_numbers(values).reshape(count, rows).argsort(0, kind="stable")[(count - 1) // 2]
    return draw * rows + np.arange(rows)


def _commonest(columns: Sequence[pa.Array], count: int) -> NDArray[np.intp]:
    """Likewise, where each row's most frequent combination of ``columns`` stands. Of equals, the first drawn wins."""
    rows = len(columns[0]) // count
    group = np.tile(np.arange(rows), count)
    for each in columns:
        group = np.unique(group << 32 | arrays.index_in(each, each), return_inverse=True)[1]
    draw = np.bincount(group)[group].reshape(count, rows).argmax(0)
    return draw * rows + np.arange(rows)

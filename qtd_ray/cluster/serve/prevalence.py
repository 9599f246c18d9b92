"""How often conditions occur together. The real rows are not at hand, so it is estimated from drawn ones.

P(c₁, …, cₖ) = Π P(cⱼ | c₁, …, cⱼ₋₁), and each factor is counted in rows drawn under the conditions before it.
So the estimate reaches shares far smaller than one in `DRAWN_ROWS`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from qtd_ray.codec import arrays, literals
from qtd_ray.codec.columns.base import Column
from qtd_ray.codec.table import TableCodec
from qtd_ray.io.conditions import respelled

DRAWN_ROWS = 2048
_LEAST_LIFT = 1 / 20
"""A model leaks a little into what never occurs, so a condition that the others make this much rarer is excluded."""


@dataclass(frozen=True)
class Prevalence:
    """What a model knows of some conditions.

    Attributes:
        share: About what share of rows meets them all.
        rare: Whether less than one real row is expected to, or some of them all but exclude another.
    """

    share: float
    rare: bool


def prevalence(
    given: Mapping[str, Any], codec: TableCodec, draw: Callable[[Mapping[str, Any]], pa.Table]
) -> Prevalence:
    """Of conditions that the model accepts. ``draw`` gives rows under some of them."""
    columns, given, free = {each.name: each for each in codec.columns}, respelled(given, codec.schema), draw({})
    alone = {name: _share(free, columns[name], condition) for name, condition in given.items()}
    # The rarest go first: it is in their rows that the lack of a common value shows.
    names, share, excluded = sorted(given, key=alone.__getitem__), 1.0, False
    for j, name in enumerate(names):
        rows = draw({each: given[each] for each in names[:j]}) if j else free
        factor = _share(rows, columns[name], given[name])
        share, excluded = share * factor, excluded or factor < _LEAST_LIFT * alone[name]
    return Prevalence(share, excluded or share * codec.rows < 1)


def _share(rows: pa.Table, column: Column, condition: Any) -> float:
    """The share of ``rows`` that meets a condition. If none does, half a row is counted."""
    name, dtype, values = column.name, column.type, column.read(rows[column.name])
    if condition is None:
        met = ~arrays.present(values)
    elif isinstance(condition, Mapping):
        low, high = column.ends(condition)
        numbers = arrays.to_numbers(values)
        met = arrays.present(values) & (low <= numbers) & (numbers <= high)
    elif arrays.is_list(dtype):  # No drawn vector equals a given one.
        met = np.zeros(len(rows), bool)
    else:
        options = [column.literal(each) for each in (condition if isinstance(condition, list) else [condition])]
        met = arrays.index_in(values, literals.to_array(options, name, dtype)) >= 0
    return max(int(met.sum()), 0.5) / len(rows)

"""Find the columns that follow from another, and choose one source for each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from qtd_ray.codec import arrays
from qtd_ray.codec.rules.base import FitContext
from qtd_ray.codec.rules.cells.binning import MOST_TABLE, BinnedColumn, crosstab
from qtd_ray.codec.rules.lookups.table import LookupTable, can_look_up, has_values_inside_cells

_ROUGH_SHARE = 0.5
"""Before a table is made, the source's bins must explain this share of what the target's commonest bin does not."""


def find_lookups(context: FitContext) -> Iterator[tuple[BinnedColumn, BinnedColumn, LookupTable]]:
    """Targets with their sources and tables. The caller adopts each before the next is chosen.

    A source has at least as many values as its target, so there is no circle. Of two columns that match one to one,
    the source is the number, whose order the model can use, or else the earlier.
    """
    binned, sources = context.binned, defaultdict(list)
    rank = {
        side: (-_distinct(context.sample[side.name]), has_values_inside_cells(side.column), not side.line, position)
        for position, side in enumerate(binned.columns)
    }
    for pair in binned.pairs:
        source, target = sorted(pair, key=rank.__getitem__)
        if all(map(can_look_up, pair)) and not (source.is_many_valued and target.is_many_valued):
            sources[target].append(source)
    for target in sorted(sources, key=rank.__getitem__):
        if target.name in context.claimed | context.replaced:
            continue
        likely = (each for each in sources[target] if each.name not in context.replaced and _is_likely(each, target))
        tables = [(each, LookupTable.of(each, target, context)) for each in likely]
        tables = [(each, table) for each, table in tables if table.is_close and table.nats >= binned.significance]
        if tables:
            source, table = min(tables, key=lambda each: (-each[1].agrees.sum(), len(each[1].decided)))
            yield target, source, table


def _distinct(array: pa.Array) -> int:
    return int(np.count_nonzero(np.bincount(arrays.index_in(array, array))))


def _is_likely(source: BinnedColumn, target: BinnedColumn) -> bool:
    if source.size * target.size > MOST_TABLE:
        return True
    explained = crosstab(source.bins, target.bins, (source.size, target.size)).max(1).sum() - target.rows.max()
    return bool(explained >= _ROUGH_SHARE * (len(target.bins) - target.rows.max()))

"""Which fields belong to which column or link, and which of them the model sees.

Inside the codec, cells are (A, B), with a row for every field. The model's (B, F) cells lack the fields that have a
single cell, and those that a combination stands in for.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import accumulate
from typing import Any, cast

import numpy as np
import pyarrow as pa

from qtd_ray.bits import BitLayout, Cells
from qtd_ray.codec.arrays import Mask
from qtd_ray.codec.columns.base import Column
from qtd_ray.codec.columns.numeric import Quantity
from qtd_ray.codec.config import suggestion
from qtd_ray.codec.plan import Plan
from qtd_ray.codec.rules.order import Order
from qtd_ray.codec.rules.ties import Tie


class Wiring:
    """The fields of a plan.

    Attributes:
        fields: All A of them.
        spans: The fields of each column and link.
        modelled: The F fields of the layout.
    """

    def __init__(self, plan: Plan, gray: bool) -> None:
        self.plan, self._columns = plan, {column.name: column for column in plan.columns}
        owners: tuple[Any, ...] = (*plan.columns, *plan.combinations, *plan.derived)
        self.fields = [each for owner in owners for each in owner.fields]
        stops = accumulate(len(owner.fields) for owner in owners)
        self.spans = {owner: slice(stop - len(owner.fields), stop) for owner, stop in zip(owners, stops, strict=True)}
        combined = {j for combination in plan.combinations for j in self.first_fields(combination.names)}
        # The model draws fields in this order. After its two columns, a gap would inherit the blur of their difference.
        drawn: tuple[Any, ...] = (*plan.combinations, *plan.orders, *plan.columns, *plan.ties)
        own = [j for owner in drawn for j in range(len(self.fields))[self.spans[owner]] if j not in combined]
        self.modelled = np.array([j for j in own if self.fields[j].size > 1] or own[:1])
        self.layout = BitLayout(tuple(replace(self.fields[j], gray=gray) for j in self.modelled))

    def column(self, name: str) -> Column:
        if name not in self._columns:
            raise ValueError(f"there is no column {name!r}; {suggestion(str(name), self._columns)}")
        return self._columns[name]

    def quantity(self, name: str) -> Quantity:
        """A column of an order or a tie."""
        return cast(Quantity, self._columns[name])

    def first_fields(self, names: Iterable[str]) -> list[int]:
        return [self.spans[self._columns[name]].start for name in names]

    def bits_by_column(self) -> dict[str, int]:
        """The bits of a row. Those of a link go to its first column."""
        widths, bits = np.zeros(len(self.fields), int), dict.fromkeys(self._columns, 0)
        widths[self.modelled] = [each.width for each in self.layout.fields]
        for owner, span in self.spans.items():
            bits[owner.name if isinstance(owner, Column) else owner.names[0]] += int(widths[span].sum())
        return bits

    def encode_link(
        self, link: Order | Tie, table: Mapping[str, pa.Array], cells: Cells, known: Mapping[str, Mask] | None = None
    ) -> Cells:
        """A link's cells, from the values and the (A, B) cells of its columns."""
        if isinstance(link, Order):
            return link.encode(table, known)
        target = self.quantity(link.target)
        return link.encode(table, target.loose(cells[self.spans[target]]), known)

    def to_rows(self, cells: Cells) -> Cells:
        """(A, B) to (B, F)."""
        return np.ascontiguousarray(cells[self.modelled].T)

    def from_rows(self, rows: Cells) -> Cells:
        """(B, F) to (A, B)."""
        cells = np.zeros((len(self.fields), len(rows)), np.int32)
        cells[self.modelled] = rows.T
        for combination in self.plan.combinations:
            cells[self.first_fields(combination.names)] = combination.table[:, cells[self.spans[combination].start]]
        return cells

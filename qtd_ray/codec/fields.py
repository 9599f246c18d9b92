"""Which fields belong to which column or rule, and which of them the model draws.

Inside the codec, cells are (A, B), with a row for every field. The model's (B, F) cells lack the fields that have a
single cell, and those of the columns that a rule replaces.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np

from qtd_ray.bits import BitLayout, Cells
from qtd_ray.codec.columns.base import Column
from qtd_ray.codec.messages import no_such_column
from qtd_ray.codec.propagation import BindingExclusion
from qtd_ray.codec.rules.base import Rule


class FieldMap:
    """The fields of a table, in the order in which the model draws them. A model's weights depend on that order.

    Attributes:
        columns: The columns, by name.
        ruled: Those that some rule names.
        claimed: The names of those that some rule claims.
        replaced: Those that some rule replaces.
        count: A, the number of all the fields.
        spans: The fields of each column and rule.
        modelled: The F fields of `layout`.
        first_field: The place among those of each column's first field, if the model draws it.
    """

    def __init__(self, columns: Sequence[Column], rules: Sequence[Rule], gray: bool) -> None:
        self.columns, self.rules = {column.name: column for column in columns}, rules
        self.ruled = [self.columns[name] for name in dict.fromkeys(name for rule in rules for name in rule.names)]
        self.claimed = {name for rule in rules for name in rule.claimed}
        first, last = ([rule for rule in rules if rule.drawn_first == side] for side in (True, False))
        owners: list[Column | Rule] = [*first, *columns, *last]
        fields, stops = [each for owner in owners for each in owner.fields], accumulate(len(o.fields) for o in owners)
        self.count = len(fields)
        self.spans = {owner: slice(stop - len(owner.fields), stop) for owner, stop in zip(owners, stops, strict=True)}
        self.replaced = {self.columns[name] for rule in rules for name in rule.replaced}
        drawn = [j for owner in owners if owner not in self.replaced for j in range(self.count)[self.spans[owner]]]
        self.modelled = np.array([j for j in drawn if fields[j].size > 1] or drawn[:1])
        place = {j: i for i, j in enumerate(self.modelled.tolist())}
        self.first_field = {each.name: place[j] for each in columns if (j := self.spans[each].start) in place}
        exclusions = tuple(
            BindingExclusion(each.cells, rule=str(rule)) if rule.binding else each
            for rule in rules
            for each in rule.exclusions(self.columns, self.first_field)
        )
        self.layout = BitLayout(tuple(replace(fields[j], gray=gray) for j in self.modelled), exclusions)

    def column(self, name: str) -> Column:
        """The column that a user named."""
        if name not in self.columns:
            raise no_such_column(name, self.columns)
        return self.columns[name]

    def bits_by_column(self) -> dict[str, int]:
        """The bits of a row. Those of a rule go to its first column."""
        widths, bits = np.zeros(self.count, int), dict.fromkeys(self.columns, 0)
        widths[self.modelled] = [each.width for each in self.layout.fields]
        for owner, span in self.spans.items():
            bits[owner.name if isinstance(owner, Column) else owner.names[0]] += int(widths[span].sum())
        return bits

    def to_rows(self, cells: Cells) -> Cells:
        """(A, B) to (B, F)."""
        return np.ascontiguousarray(cells[self.modelled].T)

    def from_rows(self, rows: Cells) -> Cells:
        """(B, F) to (A, B)."""
        cells = np.zeros((self.count, len(rows)), np.int32)
        cells[self.modelled] = rows.T
        for rule in (rule for rule in self.rules if rule.replaced):
            by_column = {name: cells[self.spans[self.columns[name]]] for name in rule.names}
            for name, own in rule.replaced_cells(by_column, cells[self.spans[rule]]).items():
                by_column[name][:] = own
        return cells

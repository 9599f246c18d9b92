"""From cells to values: each column alone, then the rules, then whatever follows from a value that left its cell."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from qtd_ray.bits import FREE, Cells, Evidence
from qtd_ray.codec import arrays
from qtd_ray.codec.columns.base import Column
from qtd_ray.codec.columns.ordered import OrderedColumn
from qtd_ray.codec.conditions import Conditions
from qtd_ray.codec.fields import FieldMap
from qtd_ray.codec.propagation import Constraints, Domains, constraints_of
from qtd_ray.codec.rules.base import Rule
from qtd_ray.codec.rules.batch import ColumnBatch
from qtd_ray.codec.rules.cells.base import CellRule
from qtd_ray.codec.rules.formulas.rule import Formulas
from qtd_ray.codec.rules.orders.rule import Order
from qtd_ray.codec.rules.quantity import Floats, cell_ends


class RowDecoder:
    """Decodes the rows of one table.

    Attributes:
        derived: The columns that formulas give.
    """

    def __init__(self, fields: FieldMap) -> None:
        self._fields, rules = fields, fields.rules
        self._formulas = [rule for rule in rules if isinstance(rule, Formulas)]
        self._cell_rules = [rule for rule in rules if isinstance(rule, CellRule)]
        self._by_value = _names(rule for rule in rules if not isinstance(rule, CellRule) and not rule.replaced)
        self._by_value |= _names(self._formulas)
        self.derived = {name for rule in self._formulas for name in rule.targets}

    def decode(
        self, cells: Cells, rng: np.random.Generator, conditions: Conditions, first_row: int
    ) -> dict[str, pa.Array]:
        """Each column in its plain type, from (B, F) cells."""
        cells, drawn = self._draw(self._fields.columns.values(), cells, rng, conditions, first_row)
        batch = self._apply(self._fields.rules, drawn, cells, rng, conditions)
        if moved := [name for name in self._watched if batch[name].values is not drawn[name]]:
            self._follow(batch, moved, cells, rng, conditions)
        changed = {name: each.values for name, each in batch.items() if each.values is not drawn[name]}
        return drawn | {name: conditions.restore(name, values) for name, values in changed.items()}

    def distances(self, cells: Cells, rng: np.random.Generator, conditions: Conditions) -> NDArray[np.float64]:
        """(B,) how far values drawn in these cells are from the conditions on `derived` columns.

        At 0, `decode` can meet the conditions without bending the row.
        """
        if not self.derived & {*conditions.values, *conditions.allowed}:
            return np.zeros(len(cells))
        cells, drawn = self._draw(self._fields.ruled, cells, rng, conditions, 0)
        before = self._fields.rules[: self._fields.rules.index(self._formulas[0])]
        batch = self._apply(before, drawn, cells, rng, conditions)
        return np.sum([rule.distances(batch, cells[self._fields.spans[rule]], rng) for rule in self._formulas], axis=0)

    def operands(self, cells: Cells, rng: np.random.Generator, conditions: Conditions) -> Cells:
        """(B, F) the cells that decide the `derived` columns, moved to meet the conditions; `FREE` for the others."""
        fields, operands = self._fields, _names(self._formulas)
        cells, drawn = self._draw(fields.ruled, cells, rng, conditions, 0)
        batch, kept = self._apply(fields.rules, drawn, cells, rng, conditions), np.full_like(cells, FREE)
        for rule in (rule for rule in fields.rules if operands & set(rule.names)):
            kept[fields.spans[rule]] = cells[fields.spans[rule]]
            for name in rule.names if rule in self._formulas or operands & set(rule.replaced) else ():
                kept[fields.spans[batch[name].column]] = batch[name].column.encode(batch[name].values)
        return fields.to_rows(kept)

    def _draw(
        self, columns: Iterable[Column], cells: Cells, rng: np.random.Generator, conditions: Conditions, first_row: int
    ) -> tuple[Cells, dict[str, pa.Array]]:
        """The (A, B) cells of all fields, and values in them for these columns."""
        cells, spans = self._fields.from_rows(conditions.impose(cells, self._fields.layout, rng)), self._fields.spans
        return cells, {each.name: conditions.decode(each, cells[spans[each]], rng, first_row) for each in columns}

    def _apply(
        self,
        rules: Sequence[Rule],
        drawn: dict[str, pa.Array],
        cells: Cells,
        rng: np.random.Generator,
        conditions: Conditions,
    ) -> dict[str, ColumnBatch]:
        """The columns that any rule names, changed so that these ``rules`` hold and agree with the (A, B) cells."""
        fields, batch = self._fields, {}
        for column in fields.ruled:
            name, known = column.name, conditions.known(column.name, cells.shape[1])
            batch[name] = ColumnBatch(
                column, cells[fields.spans[column]], drawn[name], known, conditions.allowed.get(name)
            )
            batch[name].claimed, batch[name].replaced = name in fields.claimed, column in fields.replaced
            batch[name].pinned = name in self._pinned
        for name, room in self._rooms(conditions):
            batch[name].room = room
        for rule in reversed(rules):
            rule.propagate(batch, cells[fields.spans[rule]])
        for rule in rules:
            rule.adjust(batch, cells[fields.spans[rule]], rng)
        return batch

    def _rooms(self, conditions: Conditions) -> Iterator[tuple[str, Floats]]:
        """For the columns that an order moves, (2, B) bounds on the cells that the rules about cells leave them."""
        fields, ordered = self._fields, _names(rule for rule in self._fields.rules if isinstance(rule, Order))
        names = [name for name in self._watched if name in ordered and name in fields.first_field]
        if not names or not (conditions.values or conditions.allowed):
            return
        domains = Domains.of(conditions.evidence)
        self._cell_constraints.propagate(domains, domains.limited)
        for name in names:
            low, high = cell_ends(cast(OrderedColumn, fields.columns[name]))
            if (left := domains.allowed.get(fields.first_field[name])) is not None:
                left = left[:, : len(low)]
                first, last = left.argmax(1), len(low) - 1 - left[:, ::-1].argmax(1)
                yield name, np.stack([low.take(first), high.take(last)])

    def _follow(
        self,
        batch: dict[str, ColumnBatch],
        moved: list[str],
        cells: Cells,
        rng: np.random.Generator,
        conditions: Conditions,
    ) -> None:
        """Where values have ``moved`` to other cells, change the other columns of the rules about those cells."""
        fields, spans, new = self._fields, self._fields.spans, cells.copy()
        for each in map(batch.__getitem__, moved):
            new[spans[each.column]] = np.where(each.known, each.cells, each.column.encode(each.values).clip(0))
        if np.array_equal(new, cells):
            return
        held = np.full_like(new, FREE)
        for name in self._by_value:
            held[spans[fields.columns[name]]] = new[spans[fields.columns[name]]]
        given = conditions.evidence if len(conditions.evidence) else Evidence.none(fields.layout, new.shape[1])
        given = Evidence(np.where(given.cells == FREE, fields.to_rows(held), given.cells), given.weights)
        new = fields.from_rows(constraints_of(fields.layout).repair(fields.to_rows(new), given, fields.layout, rng))
        for name in sorted(_names(self._cell_rules) - self._by_value):
            each, own = batch[name], new[spans[batch[name].column]]
            if (rows := (own != each.cells).any(0)).any():
                values = arrays.where(rows, conditions.decode(each.column, own, rng, 0), each.values)
                batch[name] = replace(each, cells=own, values=values)
        for rule in self._cell_rules:
            if rule.names[0] not in self._by_value:
                rule.adjust(batch, new[spans[rule]], rng)

    @cached_property
    def _cell_constraints(self) -> Constraints:
        columns, places = self._fields.columns, self._fields.first_field
        return Constraints(each for rule in self._cell_rules for each in rule.exclusions(columns, places))

    @cached_property
    def _watched(self) -> list[str]:
        """The columns that may leave their cell, and that a rule about cells reads."""
        return sorted(self._by_value & _names(self._cell_rules) - {each.name for each in self._fields.replaced})

    @cached_property
    def _pinned(self) -> set[str]:
        """The columns whose cell decides an operand, or is bound by a declaration."""
        operands = _names(self._formulas)
        return _names(rule for rule in self._cell_rules if rule.binding or operands & set(rule.replaced))


def _names(rules: Iterable[Rule]) -> set[str]:
    return {name for rule in rules for name in rule.names}

"""A user's conditions, compiled for some rows: evidence about cells, and limits on the values drawn inside them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from qtd_ray.bits import FREE, BitLayout, Cells, Evidence, Field
from qtd_ray.codec import arrays, literals
from qtd_ray.codec.arrays import Mask
from qtd_ray.codec.columns.base import Column, Decoder, Weights
from qtd_ray.codec.columns.value_set import among
from qtd_ray.codec.fields import FieldMap
from qtd_ray.codec.messages import holds
from qtd_ray.codec.propagation import Domains, constraints_of, draw_cells
from qtd_ray.codec.rules.base import Rule
from qtd_ray.codec.rules.batch import Batch, ColumnBatch, Rows


@dataclass(frozen=True, eq=False)
class Conditions:
    """The conditions of B rows.

    Attributes:
        evidence: What they say of the cells, for the sampler.
        values: By column, (B,) values to return as they are, and in which rows.
        allowed: By column, its part that lies in a range or set.
        derived: For the columns that a rule replaces, the (B, K) weights of their first field.
    """

    evidence: Evidence
    values: Mapping[str, tuple[pa.Array, Mask]] = field(default_factory=dict)
    allowed: Mapping[str, Decoder] = field(default_factory=dict)
    derived: Mapping[str, NDArray[np.float32]] = field(default_factory=dict)

    def take(self, rows: Rows | slice) -> Conditions:
        """The conditions of some of the rows."""
        weights = {j: each[rows] for j, each in self.evidence.weights.items()}
        values = {
            name: (array[rows] if isinstance(rows, slice) else arrays.take(array, rows), known[rows])
            for name, (array, known) in self.values.items()
        }
        derived = {name: each[rows] for name, each in self.derived.items()}
        return Conditions(Evidence(self.evidence.cells[rows], weights), values, self.allowed, derived)

    def decode(self, column: Column, cells: Cells, rng: np.random.Generator, first_row: int) -> pa.Array:
        """A column's values in its (f, B) cells, as far as the conditions leave them open."""
        if column.name in self.values and self.values[column.name][1].all():
            return self.values[column.name][0]
        if column.name in self.derived:  # Its rule yields where it gives a cell that the conditions forbid.
            _redraw(cells[0], self.derived[column.name], column.fields[0], True, rng)
        return self.restore(column.name, self.allowed.get(column.name, column).decode(cells, rng, first_row))

    def restore(self, name: str, drawn: pa.Array) -> pa.Array:
        """``drawn``, with the values that the conditions fix put back exactly."""
        if name not in self.values:
            return drawn
        array, known = self.values[name]
        return arrays.where(known, array, drawn)

    def known(self, name: str, rows: int) -> Mask:
        """A new mask of the rows in which the conditions fix a column's value."""
        return self.values[name][1].copy() if name in self.values else np.zeros(rows, bool)

    def impose(self, cells: Cells, layout: BitLayout, rng: np.random.Generator) -> Cells:
        """(B, F) cells, with any that the evidence or a hard exclusion rules out drawn again.

        An exact sampler leaves hardly any.
        """
        if not self.values and not self.allowed:
            return constraints_of(layout).repair(cells, None, layout, rng)
        observed = self.evidence.cells
        cells = np.where(observed == FREE, cells, observed)
        for j, weights in self.evidence.weights.items():
            _redraw(cells[:, j], weights, layout.fields[j], observed[:, j] == FREE, rng)
        return constraints_of(layout).repair(cells, self.evidence, layout, rng)


def _redraw(cells: Cells, weights: NDArray[np.float32], of: Field, free: Mask | bool, rng: np.random.Generator) -> None:
    """Draw those of a field's (B,) cells again that are ``free`` and have no weight."""
    rows = np.flatnonzero((weights[np.arange(len(cells)), cells] == 0) & free)
    cells[rows] = draw_cells(weights[rows] * of.prior, rng)


class ConditionsBuilder:
    """Collects the conditions of some rows, column by column."""

    def __init__(self, fields: FieldMap, rows: int) -> None:
        self.fields, self.rows = fields, rows
        self.cells = np.full((fields.count, rows), FREE, np.int32)
        self.weights: dict[Column | Rule, Weights] = {}
        self.values: dict[str, tuple[pa.Array, Mask]] = {}
        self.allowed: dict[str, Decoder] = {}
        self._filled: list[Column] = []

    def require(self, column: Column, condition: Any) -> None:
        """In every row: a value, None, a collection of those, or a mapping with ``min`` and ``max``."""
        if isinstance(condition, Mapping):
            return self._confine(column, condition)
        options = literals.to_array(
            [column.literal(each) for each in _options(column, condition)], column.name, column.type
        )
        if not column.nulls and not arrays.present(options).all():
            raise ValueError(f"column {column.name!r} is never null")
        _refuse(column, options, lenient=False)
        if not arrays.is_list(column.type):
            options = arrays.take(options, np.unique(arrays.index_in(options, options)))
        if len(options) == 1:
            return self.observe(column, arrays.take(options, np.zeros(self.rows)), np.ones(self.rows, bool))
        self.allowed[column.name], self.weights[column] = among(column, options)
        return None

    def partial(self, column: Column, array: pa.Array) -> None:
        """A value for each row, or null to leave it to the model."""
        _refuse(column, array, lenient=True)
        self.observe(column, array, arrays.present(array))

    def observe(self, column: Column, array: pa.Array, known: Mask) -> None:
        """These values in the rows that are ``known``. One that has no cell tells the sampler nothing."""
        self.cells[self.fields.spans[column]] = np.where(known, column.encode(array), FREE)
        self.values[column.name] = array, known

    def fill(self, column: Column, array: pa.Array) -> None:
        """A value for each row, or null where the model must draw one: not null, unless a declared rule says so."""
        self.observe(column, array, arrays.present(array))
        self.weights[column] = column.not_null()
        if self.weights[column] and any(rule.binding and column.name in rule.names for rule in self.fields.rules):
            del self.weights[column][0]
            self._filled.append(column)

    def _confine(self, column: Column, ends: Mapping[str, Any]) -> None:
        if not set(ends) <= {"min", "max"} or not ends:
            raise ValueError(f"column {column.name!r}: a range has 'min', 'max' or both, not {list(ends)}")
        if not arrays.is_ordered(column.type):
            raise ValueError(f"{holds(column.name, column.type)}, so it takes no range; give its values")
        self.allowed[column.name], self.weights[column] = column.between(*column.ends(ends))

    def affected(self) -> Iterator[Rule]:
        """The rules that name a column with a condition."""
        return filter(self._is_affected, self.fields.rules)

    def _is_affected(self, rule: Rule) -> bool:
        return any(name in self.values or self.weights.get(self.fields.columns[name]) for name in rule.names)

    def check(self, rules: Iterable[Rule], cause: str, in_range: bool) -> None:
        """Refuse what contradicts a rule; if ``in_range``, also what needs a value outside the training range."""
        for rule in rules:
            if rule.contradicted(self._batch(rule), in_range).any():
                raise ValueError(f"{cause} no way to obey the rule {rule}")
        if any(rule.binding for rule in self.fields.rules):
            domains = Domains.of(self._evidence())
            for group in constraints_of(self.fields.layout).propagate(domains, domains.limited, binding_only=True):
                raise ValueError(f"{cause} no way to obey the rule {group.rule}")

    def build(self) -> Conditions:
        """All that was collected, with what it implies under the rules."""
        fields = self.fields
        derived = {
            column.name: self._by_row(self.weights[column][0], column.fields[0])
            for column in fields.replaced
            if 0 in self.weights.get(column, {})
        }
        # From the last rule back, since one may pass evidence to a column of an earlier one.
        for rule in filter(self._is_affected, reversed(fields.rules)):
            self.cells[fields.spans[rule]], self.weights[rule] = rule.evidence(self._batch(rule))
        return Conditions(self._propagated(self._evidence()), self.values, self.allowed, derived)

    def _evidence(self) -> Evidence:
        fields = self.fields
        by_field = {fields.spans[owner].start + j: w for owner, own in self.weights.items() for j, w in own.items()}
        weights = {
            i: self._by_row(by_field[j], fields.layout.fields[i])
            for i, j in enumerate(fields.modelled.tolist())
            if j in by_field and (self.cells[j] == FREE).any() and (by_field[j] != 1).any()
        }
        return Evidence(fields.to_rows(self.cells), weights)

    def _by_row(self, weights: NDArray[Any], of: Field) -> NDArray[np.float32]:
        return np.broadcast_to(np.asarray(weights, np.float32), (self.rows, of.size))

    def _propagated(self, evidence: Evidence) -> Evidence:
        """The evidence, less the cells that a later field's would forbid. The rows' law stays as it is."""
        layout, domains = self.fields.layout, Domains.of(evidence)
        constraints, told = constraints_of(layout), set(evidence.weights)
        constraints.propagate(domains, domains.limited, binding_only=True)
        for column in self._filled:
            if (j := self.fields.first_field.get(column.name)) is not None:
                rows = np.flatnonzero(domains.cells[j] == FREE)
                domains.forbid(j, rows, np.tile(~column.not_null()[0], (len(rows), 1)))
                constraints.propagate(domains, [j], binding_only=True)
                told.add(j)
        constraints.propagate(domains, domains.limited)
        weights = dict(evidence.weights)
        for j in sorted(told | domains.foreseen):
            allowed, cells = domains.allowed[j], evidence.cells[:, j]
            if j not in weights or not np.array_equal(allowed, weights[j] > 0):
                weights[j] = self._by_row(weights.get(j, 1) * allowed, layout.fields[j])
            # A model makes more of a cell than of a set of one.
            np.copyto(cells, allowed.argmax(1), "unsafe", (cells == FREE) & (allowed.sum(1) == 1))
        return Evidence(evidence.cells, weights)

    def _batch(self, rule: Rule) -> Batch:
        batch = {}
        for name in rule.names:
            column = self.fields.columns[name]
            values, known = self.values.get(name) or (pa.nulls(self.rows, column.type), np.zeros(self.rows, bool))
            cells, weights = self.cells[self.fields.spans[column]], self.weights.setdefault(column, {})
            batch[name] = ColumnBatch(column, cells, values, known, self.allowed.get(name), weights)
        return batch


def _options(column: Column, condition: Any) -> list[Any]:
    condition = condition.to_pylist() if isinstance(condition, pa.Array | pa.ChunkedArray) else condition
    many = isinstance(condition, Collection) and not isinstance(condition, str | bytes)
    options = list(condition) if many else [condition]
    if not options:
        raise ValueError(f"column {column.name!r}: the set of values is empty")
    if arrays.is_list(column.type) and condition is not None:
        if not many:
            raise ValueError(f"column {column.name!r} holds lists of numbers, and {condition!r} is not one")
        return [options]
    if isinstance(condition, tuple) and len(condition) == 2 and arrays.is_ordered(column.type):
        raise ValueError(
            f"column {column.name!r}: a pair could be a range or a set; write {{'min': a, 'max': b}} or [a, b]"
        )
    if any(isinstance(each, Collection) and not isinstance(each, str) for each in options):
        raise ValueError(f"column {column.name!r}: give a value, a list of values, or a range with 'min' and 'max'")
    # A set has no order of its own, and a seed must give the same rows in every process.
    return sorted(options, key=str) if isinstance(condition, set | frozenset) else options


def _refuse(column: Column, array: pa.Array, lenient: bool) -> None:
    if reason := next(column.refusals(array, lenient), None):
        raise ValueError(f"column {column.name!r} {reason}")

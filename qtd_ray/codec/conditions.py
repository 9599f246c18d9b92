"""Conditions as evidence about cells, and as limits on the values that are then drawn inside them."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from qtd_ray.bits import FREE, BitLayout, Cells, Evidence
from qtd_ray.codec import arrays, literals
from qtd_ray.codec.arrays import Mask
from qtd_ray.codec.columns.base import Column, Decoder, Weights
from qtd_ray.codec.columns.choice import among
from qtd_ray.codec.columns.numeric import Quantity
from qtd_ray.codec.rules.draft import Draft
from qtd_ray.codec.rules.settle import unsolvable
from qtd_ray.codec.wiring import Wiring


@dataclass(frozen=True, eq=False)
class Conditions:
    """What was asked for.

    Attributes:
        evidence: What the sampler is told.
        values: By column, (B,) values to return as they are, and in which rows.
        allowed: By column, its part that lies in a given range or set.
    """

    evidence: Evidence
    values: Mapping[str, tuple[pa.Array, Mask]] = field(default_factory=dict)
    allowed: Mapping[str, Decoder] = field(default_factory=dict)

    def head(self, rows: int) -> Conditions:
        """The conditions of the first ``rows`` rows."""
        weights = {j: each[:rows] for j, each in self.evidence.weights.items()}
        values = {name: (array[:rows], known[:rows]) for name, (array, known) in self.values.items()}
        return Conditions(Evidence(self.evidence.cells[:rows], weights), values, self.allowed)

    def decode(self, column: Column, cells: Cells, rng: np.random.Generator, first_row: int) -> pa.Array:
        """A column's values in its (f, B) cells, as far as the conditions leave them open."""
        if column.name in self.values and self.values[column.name][1].all():
            return self.values[column.name][0]
        return self.verbatim(column.name, self.allowed.get(column.name, column).decode(cells, rng, first_row))

    def verbatim(self, name: str, drawn: pa.Array) -> pa.Array:
        """``drawn``, but with the values that were given."""
        if name not in self.values:
            return drawn
        array, known = self.values[name]
        return arrays.where(known, array, drawn)

    def draft(self, column: Quantity, cells: Cells, drawn: pa.Array) -> Draft:
        """``drawn``, for rules and ties to adjust."""
        fixed = self.values[column.name][1].copy() if column.name in self.values else np.zeros(len(drawn), bool)
        values, valid = arrays.to_numbers(drawn).copy(), arrays.present(drawn)
        return Draft(column, cells, values, valid, fixed, self.allowed.get(column.name))


class ConditionsBuilder:
    """Collects what is known about some rows, column by column."""

    def __init__(self, wiring: Wiring, rows: int) -> None:
        self.wiring, self.rows = wiring, rows
        self.cells = np.full((len(wiring.fields), rows), FREE, np.int32)
        self.weights: dict[int, NDArray[Any]] = {}
        self.values: dict[str, tuple[pa.Array, Mask]] = {}
        self.allowed: dict[str, Decoder] = {}

    def require(self, column: Column, condition: Any) -> None:
        """In every row: a value, None, a collection of those, or a mapping with ``min`` and ``max``."""
        if isinstance(condition, Mapping):
            return self._confine(column, condition)
        options = literals.to_array(_options(column, condition), column.name, column.type)
        if not column.nulls and not arrays.present(options).all():
            raise ValueError(f"column {column.name!r} is never null")
        _refuse(column, options, lenient=False)
        if not arrays.is_list(column.type):
            options = arrays.take(options, np.unique(arrays.index_in(options, options)))
        if len(options) == 1:
            return self.observe(column, arrays.take(options, np.zeros(self.rows)), np.ones(self.rows, bool))
        choice, weights = among(column, options)
        self.allowed[column.name] = choice
        return self.weigh(column, weights)

    def partial(self, column: Column, array: pa.Array) -> None:
        """A value for each row, or null to leave it to the model."""
        _refuse(column, array, lenient=True)
        self.observe(column, array, arrays.present(array))

    def observe(self, column: Column, array: pa.Array, known: Mask) -> None:
        """These values in the rows that are ``known``. One that has no cell tells the sampler nothing."""
        self.cells[self.wiring.spans[column]] = np.where(known, column.encode(array), FREE)
        self.values[column.name] = array, known

    def weigh(self, column: Column, weights: Weights) -> None:
        """Evidence for the rows that are not observed."""
        self.weights.update({self.wiring.spans[column].start + j: each for j, each in weights.items()})

    def _confine(self, column: Column, ends: Mapping[str, Any]) -> None:
        if not set(ends) <= {"min", "max"} or not ends:
            raise ValueError(f"column {column.name!r}: a range has 'min', 'max' or both, not {list(ends)}")
        if not arrays.is_ordered(column.type):
            raise ValueError(f"column {column.name!r} holds {column.type}, which has no ranges; give its values")
        low, high = literals.to_bounds(ends.get("min"), ends.get("max"), column.name, column.type)
        part, weights = column.between(low, high)
        self.allowed[column.name] = part
        self.weigh(column, weights)

    def check_orders(self, in_range: bool, culprit: str) -> None:
        """Refuse what contradicts an order; if ``in_range``, also what needs a value outside the training range."""
        for order in self.wiring.plan.orders:
            if unsolvable(order, {name: self._draft(name) for name in order.names}, in_range).any():
                raise ValueError(f"{culprit} no way to obey the rule {' and '.join(map(str, order.rules))}")

    def check_combinations(self, culprit: str) -> None:
        """Refuse what no kept combination has."""
        for combination in self.wiring.plan.combinations:
            if not combination.evidence(*self._members(combination.names))[2].all():
                raise ValueError(f"{culprit} no way to obey the rule {combination}")

    def _known(self, name: str) -> tuple[pa.Array, Mask]:
        return self.values.get(name) or (pa.nulls(self.rows, self.wiring.column(name).type), np.zeros(self.rows, bool))

    def _draft(self, name: str) -> Draft:
        """The column as far as it is known. Where it is not, the sampler may draw a value, so there must be room."""
        column, (array, known), allowed = self.wiring.quantity(name), self._known(name), self.allowed.get(name)
        valid = arrays.present(array) | ~known
        return Draft(column, self.cells[self.wiring.spans[column]], arrays.to_numbers(array), valid, known, allowed)

    def _members(self, names: Collection[str]) -> tuple[Cells, dict[int, NDArray[Any]]]:
        own = self.wiring.first_fields(names)
        return self.cells[own], {i: self.weights[j] for i, j in enumerate(own) if j in self.weights}

    def given(self) -> Conditions:
        """All that was collected, with what it implies for the fields that link columns."""
        wiring, plan = self.wiring, self.wiring.plan
        for combination in plan.combinations:
            members, weights = self._members(combination.names)
            if weights or (members != FREE).any():
                j = wiring.spans[combination].start
                self.cells[j], self.weights[j], _ = combination.evidence(members, weights)
        for link in plan.derived:
            if self.values.keys() & set(link.names):
                table, known = zip(*map(self._known, link.names), strict=True)
                self.cells[wiring.spans[link]] = wiring.encode_link(
                    link,
                    dict(zip(link.names, table, strict=True)),
                    self.cells,
                    dict(zip(link.names, known, strict=True)),
                )
        weights = {
            i: np.broadcast_to(np.asarray(self.weights[j], np.float32), (self.rows, wiring.fields[j].size))
            for i, j in enumerate(wiring.modelled.tolist())
            if j in self.weights and (self.cells[j] == FREE).any() and (self.weights[j] != 1).any()
        }
        return Conditions(Evidence(wiring.to_rows(self.cells), weights), self.values, self.allowed)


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


def obey(cells: Cells, evidence: Evidence, layout: BitLayout, rng: np.random.Generator) -> Cells:
    """(B, F) cells, with any that the evidence rules out drawn again. An exact sampler leaves none."""
    cells = np.where(evidence.cells == FREE, cells, evidence.cells)
    for j, weights in evidence.weights.items():
        rows = np.flatnonzero((weights[np.arange(len(cells)), cells[:, j]] == 0) & (evidence.cells[:, j] == FREE))
        running = np.cumsum(weights[rows] * layout.fields[j].prior, axis=1)
        cells[rows, j] = (running <= running[:, -1:] * rng.random((len(rows), 1))).sum(1)
    return cells

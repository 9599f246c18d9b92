"""Rules such as ``total = price * quantity``. One column of each is derived from the others, and seldom takes bits.

A formula that was found, and that some training rows break, has a small field for its `Exceptions`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import TopologicalSorter
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from qtd_ray.bits import FREE, Cells, Field
from qtd_ray.codec import arrays
from qtd_ray.codec.arrays import Mask
from qtd_ray.codec.columns.base import Column, Weights
from qtd_ray.codec.columns.kinds import fit_column
from qtd_ray.codec.columns.ordered import OrderedColumn
from qtd_ray.codec.draws import Draws
from qtd_ray.codec.messages import broken_by, no_such_column
from qtd_ray.codec.records import Record
from qtd_ray.codec.rules.base import Columns, FitContext, Rule, RuleDescription, RuleSpec, connected
from qtd_ray.codec.rules.batch import Batch
from qtd_ray.codec.rules.formulas.equation import Equation, Exceptions, Roundings
from qtd_ray.codec.rules.formulas.evidence import exception_evidence, narrow_operands
from qtd_ray.codec.rules.formulas.expression import Curve, Expression, isolate, mentions, parse, write
from qtd_ray.codec.rules.formulas.search import FormulaSearch
from qtd_ray.codec.rules.formulas.solver import FormulaSolver
from qtd_ray.codec.rules.quantity import Floats, Rounding, floats
from qtd_ray.codec.summary import FitSettings

if TYPE_CHECKING:
    from qtd_ray.codec.config import CodecConfig


@dataclass(frozen=True)
class FormulaSpec(RuleSpec):
    """The ``declared`` formulas and, if ``discover``, a search for more. Their operands may be in other rules too."""

    noun = "a formula"

    declared: tuple[Equation, ...]
    discover: bool

    @property
    def _columns(self) -> list[str]:
        return list(dict.fromkeys(name for each in self.declared for name in each.names))

    def check(self, schema: pa.Schema, kinds: Mapping[str, type[Column]]) -> None:
        for name in self._columns:
            if name not in schema.names:
                raise no_such_column(name, schema.names)
            ordered = arrays.is_ordered(arrays.plain_type(schema.field(name).type))
            if not ordered or not issubclass(kinds.get(name, OrderedColumn), OrderedColumn):
                raise ValueError(f"column {name!r} is in a formula, so it must be a number or a timestamp")

    def fit_columns(self, measured: None, context: FitContext) -> Iterator[Column]:
        """A column of a declared formula is not guessed to be a key."""
        return (fit_column(context.summaries[name], context.settings, guess=False) for name in self._columns)

    def fit(self, measured: None, context: FitContext) -> Iterator[Formulas]:
        search = FormulaSearch(context)
        declared = {search.declare(each): each for each in self.declared}
        if self.discover:
            search.discover()
        values, roundings, steps = search.values, search.roundings, {}
        for name, each in search.equations.items():
            exceptions = Exceptions.of(each, values, roundings, None if each in declared else context.settings)
            broken = exceptions.encode(each, values, roundings)[1].mean() if each in declared else 0.0
            declaration = str(declared.get(each, ""))
            steps[name] = Derivation(each, exceptions, declaration, search.needs_cells(name), float(broken))
        graph = TopologicalSorter({name: each.operands for name, each in search.equations.items()})
        ordered = [steps[name] for name in graph.static_order() if name in steps]
        for names in connected(each.equation.names for each in ordered):
            own = tuple(each for each in ordered if each.equation.target in names)
            context.settled.update(frozenset((each.equation.target, name)) for each in own for name in names)
            rule = Formulas(own, {name: roundings[name] for name in sorted(names)})
            yield replace(rule, steps=tuple(sorted(own, key=lambda each: len(rule.sources[each.equation.target]))))


@dataclass(frozen=True, eq=False)
class Derivation:
    """How one column is derived.

    Attributes:
        declaration: The formula as it was declared, which may be solved for another column; empty if it was found.
        has_cells: Whether the column keeps its field, and its operands move so that it lies in the cell that is drawn.
        broken: The share of the training rows that break a declared one.
    """

    equation: Equation
    exceptions: Exceptions
    declaration: str
    has_cells: bool
    broken: float = 0.0

    def __str__(self) -> str:
        return self.declaration or str(self.equation)


@dataclass(frozen=True, eq=False)
class Formulas(Rule):
    """Formulas that are connected by shared columns, with a field for the exceptions of each.

    Attributes:
        steps: Each after those that derive its operands. Those with fewer `sources` to solve for come first.
        roundings: The rounding of every column.
    """

    kind = "formula"
    example = "total = price * quantity"

    steps: tuple[Derivation, ...]
    roundings: Roundings

    def __str__(self) -> str:
        return " and ".join(map(str, self.steps))

    def __post_init__(self) -> None:
        object.__setattr__(self, "names", tuple(dict.fromkeys([*self.targets, *self.roundings])))

    @classmethod
    def parse(cls, text: str) -> list[Equation] | None:
        signs = re.sub("`[^`]*`", lambda name: "_" * len(name[0]), text)
        if signs.count("=") != 1 or re.search(r"(?i)[<>!]|^\s*if\s", signs):
            return None
        match parse(text[: signs.index("=")]), parse(text[signs.index("=") + 1 :]):
            case (str(target), Curve() as expression):
                return [Equation(target, expression)] * (target != expression.name)
            case (str(target), str() | tuple() as expression) | (tuple() as expression, str(target)):
                solved: Expression | None = expression
            case (tuple() as expression, float(total)) | (float(total), tuple() as expression) if mentions(expression):
                solved = isolate(target := mentions(expression)[-1], expression, total)
            case _:
                return []
        if solved is None or not mentions(solved) or target in mentions(solved) or "monotone(" in write(solved):
            return []
        return [Equation(target, solved)]

    @classmethod
    def specs(cls, clauses: Sequence[Equation], config: CodecConfig) -> list[FormulaSpec]:
        return [FormulaSpec(tuple(dict.fromkeys(clauses)), config.searches)] if clauses or config.searches else []

    def notices(self, measured: None, settings: FitSettings) -> Iterator[str]:
        for step in self.steps:
            if step.broken:
                yield broken_by(step, step.broken)

    def describe(self) -> Iterator[RuleDescription]:
        return (RuleDescription(str(step), bool(step.declaration), step.exceptions.share) for step in self.steps)

    @property
    def claimed(self) -> tuple[str, ...]:
        return self.targets  # Formulas are applied last, so other rules may change their operands.

    @cached_property
    def targets(self) -> tuple[str, ...]:
        """The derived columns."""
        return tuple(step.equation.target for step in self.steps)

    @property
    def replaced(self) -> tuple[str, ...]:
        return tuple(step.equation.target for step in self.steps if not step.has_cells)

    @cached_property
    def sources(self) -> dict[str, tuple[str, ...]]:
        """For each column, those that it is derived from in the end. One that is drawn has only itself."""
        sources: dict[str, tuple[str, ...]] = {name: (name,) for name in self.names}
        for each in (step.equation for step in self.steps):
            sources[each.target] = tuple(dict.fromkeys(name for own in each.operands for name in sources[own]))
        return sources

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        return tuple(step.exceptions.field for step in self.steps)

    def encode(self, batch: Batch) -> Cells:
        cells = np.array([own for own, _ in self._encoded(batch)])
        return np.where(self._given(batch), cells, np.int32(FREE))

    def broken(self, batch: Batch, own: Cells) -> Mask:
        return np.any([broken for _, broken in self._encoded(batch)], axis=0)

    def violations(self, batch: Batch) -> Iterator[Mask]:
        values = self._values(batch)
        for each in (step.equation for step in self.steps):
            yield ~each.holds(values, self.roundings) & ~np.isnan(values[each.target] + each.value(values))

    def determined(self, own: Cells) -> dict[str, Mask]:
        steps = zip(self.steps, own, strict=True)
        return {step.equation.target: (cells == 0) | (cells >= step.exceptions.first_stand_in) for step, cells in steps}

    def contradicted(self, batch: Batch, in_range: bool) -> Mask:
        """One that was found yields. A partial row need only obey a declared one that it gives in full."""
        rows = len(batch[self.names[0]].known)
        if in_range:
            return np.full(rows, bool(rows) and not FormulaSolver.is_solvable(self, batch))
        declared = np.array([bool(step.declaration) for step in self.steps])[:, None]
        return (np.array([broken for _, broken in self._encoded(batch)]) & self._given(batch) & declared).any(0)

    def evidence(self, batch: Batch) -> tuple[Cells, Weights]:
        cells, weights = exception_evidence(self, batch, self.encode(batch))
        narrow_operands(self, batch, cells)
        return cells, weights

    def adjust(self, batch: Batch, own: Cells, rng: np.random.Generator) -> None:
        FormulaSolver(self, batch, own, rng).apply()

    def distances(self, batch: Batch, own: Cells, rng: np.random.Generator) -> Floats:
        """(B,) how far the values that were drawn are from meeting the conditions on derived columns."""
        return FormulaSolver(self, batch, own, rng).distances()

    def best_guess(self, draws: Draws, guesses: Mapping[str, pa.Array]) -> dict[str, pa.Array]:
        """The one draw that is nearest to the columns' medians."""
        filled = [name for name in self.names if name in draws.filled]
        best = draws.medoid(filled) if len(filled) > 1 else None
        return {} if best is None else {name: draws.table[name].take(best) for name in filled}

    def _given(self, batch: Batch) -> Mask:
        """(k, B): where all the columns of each formula are known."""
        return np.array([np.all([batch[name].known for name in step.equation.names], 0) for step in self.steps])

    def _values(self, batch: Batch) -> dict[str, Floats]:
        return {name: floats(batch[name].values) for name in self.names}

    def _encoded(self, batch: Batch) -> list[tuple[Cells, Mask]]:
        values = self._values(batch)
        return [step.exceptions.encode(step.equation, values, self.roundings) for step in self.steps]

    def to_record(self) -> Record:
        formulas = [
            step.equation.to_record()
            | step.exceptions.to_record()
            | {"declaration": step.declaration, "has_cells": step.has_cells}
            for step in self.steps
        ]
        roundings = {name: [each.stride, each.places, each.noise] for name, each in self.roundings.items()}
        return {"formulas": formulas, "roundings": roundings}

    @classmethod
    def from_record(cls, record: Record, columns: Columns) -> Formulas:
        steps = tuple(
            Derivation(
                Equation.from_record(each), Exceptions.from_record(each), each["declaration"], bool(each["has_cells"])
            )
            for each in record["formulas"]
        )
        roundings = {}
        for name in sorted({name for step in steps for name in step.equation.names}):
            stride, places, noise = record["roundings"][name]
            roundings[name] = Rounding.at(columns[name], int(stride), int(places), float(noise))
        return cls(steps, roundings)

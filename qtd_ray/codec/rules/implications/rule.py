"""Rules such as ``if status = retired then salary is null``, declared or found."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from qtd_ray.codec.arrays import Mask
from qtd_ray.codec.records import Record
from qtd_ray.codec.rules.base import Columns, FitContext, RuleDescription, RuleSpec
from qtd_ray.codec.rules.batch import Batch
from qtd_ray.codec.rules.cells.base import Box, CellRule, CellRuleSpec
from qtd_ray.codec.rules.implications.clause import Clause
from qtd_ray.codec.rules.implications.predicate import Predicate
from qtd_ray.codec.rules.implications.search import find_clauses
from qtd_ray.codec.rules.syntax import Tokens

if TYPE_CHECKING:
    from qtd_ray.codec.config import CodecConfig


@dataclass(frozen=True)
class ImplicationSpec(CellRuleSpec):
    """All the declared clauses."""

    noun = "a bound or an if-then rule"

    clauses: tuple[Clause, ...]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(each.name for each in _predicates(self.clauses))

    @property
    def shared(self) -> set[str]:
        """Those of which it only asks whether they are null. An order leaves nulls alone."""
        return set(self.names) - {each.name for each in _predicates(self.clauses) if not each.is_about_null}

    def fit(self, measured: None, context: FitContext) -> Iterator[Implication]:
        for each in _predicates(self.clauses):
            each.check(self.column(each.name, context))
        _cut(self.clauses, context)
        for clause in self.clauses:
            only_null = clause.bound and not clause.bound.cells(context.columns[clause.bound.name]).any()
            if only_null or all(cells.all() for cells in clause.box(context.columns, cautious=True).values()):
                raise ValueError(f"the training data leave no way to obey the rule {clause}")
            context.forbidding.append(rule := Implication(context.columns, True, (clause,)))
            yield rule.checked(context)


@dataclass(frozen=True)
class ImplicationSearch(RuleSpec):
    """Looks for values of two columns that never meet, or hardly ever."""

    def fit(self, measured: None, context: FitContext) -> Iterator[FoundImplications]:
        if clauses := find_clauses(context):
            _cut(clauses, context)
            yield FoundImplications(context.columns, False, tuple(clauses))


def _predicates(clauses: Sequence[Clause]) -> list[Predicate]:
    return list(dict.fromkeys(each for clause in clauses for each in clause.predicates))


def _cut(clauses: Sequence[Clause], context: FitContext) -> None:
    """Make every predicate hold in whole cells."""
    for each in _predicates(clauses):
        context.cut(each.name, each.edges(context.columns[each.name]))


@dataclass(frozen=True, eq=False)
class _Clauses(CellRule):
    clauses: tuple[Clause, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "names", tuple(dict.fromkeys(each.name for each in _predicates(self.clauses))))

    def describe(self) -> Iterator[RuleDescription]:
        return (RuleDescription(str(each), self.declared, each.exceptions) for each in self.clauses)

    def violations(self, batch: Batch) -> Iterator[Mask]:
        for clause in self.clauses:
            met = [each.holds(batch[each.name]) for each in clause.conditions]
            yield np.all(met + [~each.holds(batch[each.name]) for each in clause.alternatives], axis=0)

    def boxes(self) -> Iterator[Box]:
        return (Box(each.box(self.columns, cautious=self.declared), each.lift) for each in self.clauses)

    def to_record(self) -> Record:
        return {"declared": self.declared, "clauses": [each.to_record() for each in self.clauses]}

    @classmethod
    def from_record(cls, record: Record, columns: Columns) -> Self:
        return cls(columns, bool(record["declared"]), tuple(map(Clause.from_record, record["clauses"])))


@dataclass(frozen=True, eq=False)
class Implication(_Clauses):
    """One declared clause."""

    kind = "implication"
    example = "if status = retired then salary is null"

    @classmethod
    def parse(cls, text: str) -> list[Clause] | None:
        if not (tokens := Tokens(text)).skip("if"):
            return None
        try:
            return Clause.read(tokens)
        except SyntaxError:
            return []

    @classmethod
    def specs(cls, clauses: Sequence[Clause], config: CodecConfig) -> list[ImplicationSpec]:
        return [ImplicationSpec(tuple(dict.fromkeys(clauses)))] if clauses else []


@dataclass(frozen=True, eq=False)
class FoundImplications(_Clauses):
    """All the clauses that were found. They are fitted late, so as to leave out what other rules imply."""

    kind = "found-implications"

    @classmethod
    def specs(cls, clauses: Sequence[Any], config: CodecConfig) -> list[ImplicationSearch]:
        return [ImplicationSearch()] if config.searches else []

    @property
    def claimed(self) -> tuple[str, ...]:
        return ()

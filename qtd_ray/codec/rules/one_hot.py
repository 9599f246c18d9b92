"""The rules ``one of (a, b, c)`` and ``at most one of (a, b, c)``, for flags that code one category between them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np

from qtd_ray.codec.arrays import Mask
from qtd_ray.codec.columns.base import Column
from qtd_ray.codec.records import Record
from qtd_ray.codec.rules.base import Columns, FitContext, RuleDescription, RuleSpec
from qtd_ray.codec.rules.cell_rule import MOST_EXCLUSIONS, Box, CellRule, CellRuleSpec
from qtd_ray.codec.rules.one_hot_search import find_groups, on_cell
from qtd_ray.codec.rules.survey import MOST_EXCEPTIONS
from qtd_ray.codec.rules.syntax import Tokens, written_name

if TYPE_CHECKING:
    from qtd_ray.codec.config import CodecConfig


@dataclass(frozen=True)
class OneHotSpec(CellRuleSpec):
    """One declared group."""

    noun = "a one-of rule"

    members: tuple[str, ...]
    exactly: bool

    @property
    def names(self) -> tuple[str, ...]:
        return self.members

    def fit(self, measured: None, context: FitContext) -> Iterator[OneHot]:
        for name in self.names:
            if on_cell(self.column(name, context)) is None:
                raise ValueError(f"column {name!r} is in {self.noun}, so it must hold 0 and 1, or no and yes")
        context.settled.update(map(frozenset, combinations(self.names, 2)))
        yield OneHot(context.columns, True, self.names, self.exactly).checked(context)


@dataclass(frozen=True)
class OneHotSearch(RuleSpec):
    """Looks for three or more flags of which no row has two."""

    def fit(self, measured: None, context: FitContext) -> Iterator[OneHot]:
        room = MOST_EXCLUSIONS
        for terms in find_groups(context):
            names = tuple(each.name for each in terms)
            off = np.array([_off(each.column)[each.bins] for each in terms])
            none, by_chance = float(off.all(0).mean()), float(off.mean(1).prod())
            exactly = none <= MOST_EXCEPTIONS * by_chance
            rule = OneHot(context.columns, False, names, exactly, exactly * none, exactly * none / by_chance)
            pairs = list(combinations(names, 2))
            if len(pairs) <= room:
                context.settled.update(map(frozenset, pairs))
                if context.wanted(str(rule), names):
                    room -= len(pairs)
                    yield rule


def _on(flag: Column) -> Mask:
    return np.arange(flag.fields[0].size) == on_cell(flag)


def _off(flag: Column) -> Mask:
    return ~_on(flag) & flag.not_null().get(0, True)


@dataclass(frozen=True, eq=False)
class OneHot(CellRule):
    """No row has two of the flags on. A flag that is null is neither on nor off.

    Attributes:
        exactly: Whether no row has them all off either, but for a share of ``exceptions`` with this ``lift``.
    """

    kind = "one-hot"
    example = "one of (red, green, blue)"

    names: tuple[str, ...]
    exactly: bool
    exceptions: float = 0.0
    lift: float = 0.0

    @classmethod
    def parse(cls, text: str) -> list[OneHotSpec] | None:
        tokens = Tokens(text)
        if not ((exactly := tokens.skip("one", "of", "(")) or tokens.skip("at", "most", "one", "of", "(")):
            return None
        try:
            names = tokens.separated(tokens.name, ",")
            tokens.end(")")
        except SyntaxError:
            return []
        return [OneHotSpec(names, exactly)] if len(set(names)) == len(names) > 1 else []

    @classmethod
    def specs(cls, clauses: Sequence[OneHotSpec], config: CodecConfig) -> list[RuleSpec]:
        return [*dict.fromkeys(clauses), *[OneHotSearch()] * config.searches]

    def describe(self) -> Iterator[RuleDescription]:
        text = f"{'' if self.exactly else 'at most '}one of ({', '.join(map(written_name, self.names))})"
        yield RuleDescription(text, self.declared, self.exceptions)

    def boxes(self) -> Iterator[Box]:
        on = {name: _on(self.columns[name]) for name in self.names}
        yield from (Box({a: on[a], b: on[b]}) for a, b in combinations(self.names, 2))
        if self.exactly:
            yield Box({name: _off(self.columns[name]) for name in self.names}, self.lift)

    def to_record(self) -> Record:
        none = {"exactly": self.exactly, "exceptions": self.exceptions, "lift": self.lift}
        return {"declared": self.declared, "columns": list(self.names)} | none

    @classmethod
    def from_record(cls, record: Record, columns: Columns) -> OneHot:
        none = bool(record["exactly"]), float(record["exceptions"]), float(record["lift"])
        return cls(columns, bool(record["declared"]), tuple(record["columns"]), *none)

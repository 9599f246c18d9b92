"""The rules ``one of (a, b, c)`` and ``at most one of (a, b, c)``, for flags that code one category between them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from qtd_ray.bits import FREE, Cells, Field
from qtd_ray.codec.arrays import Mask
from qtd_ray.codec.columns.base import Column, Weights, field_of
from qtd_ray.codec.records import Record, read_array
from qtd_ray.codec.rules.base import Columns, FitContext, RuleDescription, RuleSpec
from qtd_ray.codec.rules.batch import Batch
from qtd_ray.codec.rules.cells.base import MOST_EXCLUSIONS, Box, CellRule, CellRuleSpec
from qtd_ray.codec.rules.cells.binning import MOST_EXCEPTIONS
from qtd_ray.codec.rules.one_hot.search import find_groups, on_cell
from qtd_ray.codec.rules.syntax import Tokens, written_name

if TYPE_CHECKING:
    from qtd_ray.codec.config import CodecConfig

_MOST_PAIRS = 66
"""Each pair of flags is an exclusion. A group of more than twelve becomes one field instead."""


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
        for flags in find_groups(context):
            names = tuple(each.name for each in flags)
            off = np.array([_off(each.column)[each.bins] for each in flags])
            none, by_chance = float(off.all(0).mean()), float(off.mean(1).prod())
            exactly = none <= MOST_EXCEPTIONS * by_chance
            rule = OneHot(context.columns, False, names, exactly, exactly * none, exactly * none / by_chance)
            pairs = list(map(frozenset, combinations(names, 2)))
            context.settled.update(pairs)
            if not context.wanted(str(rule), names):
                continue
            if len(pairs) > min(room, _MOST_PAIRS) and _can_replace(names, context):
                yield replace(rule, counts=(*(~off).sum(1).tolist(), *[int(off.all(0).sum())] * bool(none)))
            elif len(pairs) <= room:
                room -= len(pairs)
                yield rule


def _can_replace(names: Sequence[str], context: FitContext) -> bool:
    taken = context.claimed.union(*(rule.names for rule in context.forbidding))
    return not any(name in taken or context.columns[name].fields[0].size != 2 for name in names)


def _on(flag: Column) -> Mask:
    return np.arange(flag.fields[0].size) == on_cell(flag)


def _off(flag: Column) -> Mask:
    return ~_on(flag) & flag.not_null().get(0, True)


@dataclass(frozen=True, eq=False)
class OneHot(CellRule):
    """No row has two of the flags on. A flag that is null is neither on nor off.

    Attributes:
        exactly: Whether no row has them all off either, but for a share of ``exceptions`` with this ``lift``.
        counts: If a field of its own replaces the flags: the rows with each one on, and those with none if any have.
    """

    kind = "one-hot"
    example = "one of (red, green, blue)"

    names: tuple[str, ...]
    exactly: bool
    exceptions: float = 0.0
    lift: float = 0.0
    counts: tuple[int, ...] = ()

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

    def violations(self, batch: Batch) -> Iterator[Mask]:
        yield np.any([self._breaches(batch) > 0, *(box.holds(batch) for box in self.boxes() if box.lift)], axis=0)

    def boxes(self) -> Iterator[Box]:
        if self.counts:
            return
        on = {name: _on(self.columns[name]) for name in self.names}
        yield from (Box({a: on[a], b: on[b]}) for a, b in combinations(self.names, 2))
        if self.exactly:
            yield Box({name: _off(self.columns[name]) for name in self.names}, self.lift)

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        return (field_of(np.array(self.counts), 0),) if self.counts else ()

    @property
    def replaced(self) -> tuple[str, ...]:
        return self.names if self.counts else ()

    def encode(self, batch: Batch) -> Cells:
        return self._misses(batch).argmin(0)[None].astype(np.int32) if self.counts else super().encode(batch)

    def evidence(self, batch: Batch) -> tuple[Cells, Weights]:
        """Its field is kept to the cells that break the fewest conditions."""
        if not self.counts:
            return super().evidence(batch)
        misses = self._misses(batch)
        return np.full((1, misses.shape[1]), FREE, np.int32), {0: (misses == misses.min(0)).T}

    def replaced_cells(self, cells: Mapping[str, Cells], own: Cells) -> dict[str, Cells]:
        members = enumerate(self._on_cells.items())
        return {name: np.where(own == i, on, 1 - on).astype(np.int32) for i, (name, on) in members}

    def _breaches(self, batch: Batch) -> NDArray[np.intp]:
        return self._misses(batch).min(0) if self.counts else super()._breaches(batch)

    def _misses(self, batch: Batch) -> NDArray[np.intp]:
        """(K, B) for each cell of its field, how many of the flags are known to be otherwise."""
        on, off = (
            np.array([batch[name].cells[0] == cell ^ flip for name, cell in self._on_cells.items()], np.intp)
            for flip in (0, 1)
        )
        return np.vstack([on.sum(0) - on + off, on.sum(0)])[: len(self.counts)]

    @cached_property
    def _on_cells(self) -> dict[str, int]:
        return {name: int(_on(self.columns[name]).argmax()) for name in self.names}

    def to_record(self) -> Record:
        none = {"exactly": self.exactly, "exceptions": self.exceptions, "lift": self.lift}
        return {"declared": self.declared, "columns": list(self.names), "counts": list(self.counts)} | none

    @classmethod
    def from_record(cls, record: Record, columns: Columns) -> OneHot:
        none = bool(record["exactly"]), float(record["exceptions"]), float(record["lift"])
        counts = tuple(read_array(record["counts"], np.int64).tolist())
        return cls(columns, bool(record["declared"]), tuple(record["columns"]), *none, counts)

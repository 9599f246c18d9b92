"""The rule ``state = lookup(city)``: a column that follows from another's category, or from thresholds on a number.

If every key has a value and no row is an exception, the target takes no bits. Otherwise it keeps its field, and
exclusions keep it from the other values.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from qtd_ray.bits import FREE, Cells
from qtd_ray.codec import arrays
from qtd_ray.codec.arrays import Mask, Numbers
from qtd_ray.codec.columns.base import Weights
from qtd_ray.codec.columns.value_set import ValueSet
from qtd_ray.codec.records import Record, read_array
from qtd_ray.codec.rules.base import Columns, FitContext, RuleDescription, RuleSpec
from qtd_ray.codec.rules.batch import Batch, ColumnBatch
from qtd_ray.codec.rules.cells.axis import axis_of
from qtd_ray.codec.rules.cells.base import MOST_EXCLUSIONS, Box, CellRule, CellRuleSpec
from qtd_ray.codec.rules.cells.binning import BinnedColumn
from qtd_ray.codec.rules.lookups.search import find_lookups
from qtd_ray.codec.rules.lookups.table import LookupTable, can_look_up, has_values_inside_cells
from qtd_ray.codec.rules.syntax import Tokens, written_name

if TYPE_CHECKING:
    from qtd_ray.codec.config import CodecConfig


@dataclass(frozen=True)
class LookupSpec(CellRuleSpec):
    """One declared lookup. Its table is learnt: each key gets its commonest target.

    Attributes:
        is_shared: Whether another lookup names the target too, so that it must keep its field.
    """

    noun = "a lookup"

    target: str
    source: str
    is_shared: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        return self.target, self.source

    def fit(self, measured: None, context: FitContext) -> Iterator[Lookup]:
        columns = [self.column(name, context) for name in self.names]
        sides = [BinnedColumn.of(each, context.sample[each.name]) for each in columns if each.name in context.sample]
        if len(sides) < 2 or not all(map(can_look_up, sides)):
            raise ValueError(f"{_text(*self.names)}: a lookup takes categories, numbers and timestamps")
        table = LookupTable.of(sides[1], sides[0], context)
        if table.agrees.mean() < 0.5:
            raise ValueError(f"{_text(*self.names)}: in most rows, {self.source!r} does not decide {self.target!r}")
        may_replace = not self.is_shared and self.target not in context.claimed
        rule = Lookup.of(self.names, table, context, declared=True, may_replace=may_replace)
        yield _adopted(replace(rule, failures=float(table.exceptions.mean())), context)


@dataclass(frozen=True)
class LookupSearch(RuleSpec):
    """Looks for columns that follow from another, always or nearly."""

    def fit(self, measured: None, context: FitContext) -> Iterator[Lookup]:
        room = MOST_EXCLUSIONS
        for target, source, table in find_lookups(context):
            rule = Lookup.of((target.name, source.name), table, context, declared=False, may_replace=True)
            if not context.wanted(str(rule), rule.names):
                context.settled.add(frozenset(rule.names))
            elif (cost := 0 if rule.is_derived else len(np.unique(rule.target_cells()[0]))) <= room:
                room -= cost
                yield _adopted(rule, context)


def _adopted(rule: Lookup, context: FitContext) -> Lookup:
    context.cut(rule.source, rule.edges)
    context.settled.add(frozenset(rule.names))
    context.forbidding.append(rule)
    return rule


def _text(target: str, source: str) -> str:
    return f"{written_name(target)} = lookup({written_name(source)})"


@dataclass(frozen=True, eq=False)
class Lookup(CellRule):
    """The target's value for each key of the source. `LookupTable` says what the attributes are.

    Attributes:
        names: The target and the source.
        rows: The sampled rows of each key.
        exceptions: Those of them that are exceptions, and are to be drawn as such.
        is_derived: Whether the target has no field of its own.
    """

    kind = "lookup"
    example = "state = lookup(city)"

    names: tuple[str, ...]
    edges: Numbers
    values: pa.Array
    decided: Mask
    rows: NDArray[np.int64]
    exceptions: NDArray[np.int64]
    is_derived: bool

    @classmethod
    def of(
        cls, names: tuple[str, ...], table: LookupTable, context: FitContext, declared: bool, may_replace: bool
    ) -> Lookup:
        size = len(table.decided)
        rows, exceptions = (np.bincount(keys, minlength=size) for keys in (table.keys, table.keys[table.exceptions]))
        exceptions *= not declared
        is_derived = bool(may_replace and table.decided.all() and not exceptions.any())
        return cls(
            context.columns, declared, names, table.edges, table.values, table.decided, rows, exceptions, is_derived
        )

    @classmethod
    def parse(cls, text: str) -> list[tuple[str, str]] | None:
        tokens = Tokens(text)
        try:
            target = tokens.name()
            if not tokens.skip("=", "lookup", "("):
                return None
        except SyntaxError:
            return None
        try:
            source = tokens.name()
            tokens.end(")")
        except SyntaxError:
            return []
        return [(target, source)] if target != source else []

    @classmethod
    def specs(cls, clauses: Sequence[tuple[str, str]], config: CodecConfig) -> Iterator[RuleSpec]:
        distinct = dict.fromkeys(clauses)
        for target, source in distinct:
            others = [name for pair in distinct if pair != (target, source) for name in pair]
            yield LookupSpec(target, source, is_shared=target in others)
        if config.searches:
            yield LookupSearch()

    def describe(self) -> Iterator[RuleDescription]:
        yield RuleDescription(_text(*self.names), self.declared, float(self.exceptions.sum() / self.rows.sum()))

    @property
    def target(self) -> str:
        return self.names[0]

    @property
    def source(self) -> str:
        return self.names[1]

    @property
    def claimed(self) -> tuple[str, ...]:
        return self.names if self.declared else (self.target,)

    @property
    def replaced(self) -> tuple[str, ...]:
        return (self.target,) if self.is_derived else ()

    def target_cells(self) -> Cells:
        """(f, keys) the target's cells for each key."""
        return self.columns[self.target].encode(self.values).clip(0)

    def _key_of_cell(self) -> NDArray[np.intp]:
        """(K,) the key of each cell of the source."""
        column = self.columns[self.source]
        if (axis := axis_of(column)) is None:
            return np.arange(len(self.decided))
        return np.r_[self.edges.searchsorted(axis.lows, "right"), [len(self.decided) - 1] * column.nullable].astype(int)

    def boxes(self) -> Iterator[Box]:
        """For each cell of the target, its keys with its other cells."""
        if self.is_derived:
            return
        cells, key, prior = self.target_cells()[0], self._key_of_cell(), self.columns[self.target].fields[0].prior
        for cell in np.unique(cells[self.decided]):
            keys, others = self.decided & (cells == cell), np.arange(len(prior)) != cell
            by_chance = self.rows[keys].sum() * (1 - prior[cell])
            yield Box({self.source: keys[key], self.target: others}, self.exceptions[keys].sum() / max(by_chance, 1))

    def replaced_cells(self, cells: Mapping[str, Cells], own: Cells) -> dict[str, Cells]:
        keys = self._keys[cells[self.source][0]]
        return {self.target: self._cells[:, keys]}

    def determined(self, own: Cells) -> dict[str, Mask]:
        return {self.target: np.ones(own.shape[1], bool)} if self.is_derived else {}

    def contradicted(self, batch: Batch, in_range: bool) -> Mask:
        source = batch[self.source]
        if not self.declared:
            return np.zeros(len(source.known), bool)
        fits, cells = self._fitting(batch[self.target])[:, self._keys], source.cells[0]
        return np.where(cells == FREE, ~(fits * source.weights.get(0, 1)).any(1), ~fits[np.arange(len(cells)), cells])

    def evidence(self, batch: Batch) -> tuple[Cells, Weights]:
        """The source is kept to the keys that can give the target, in the rows in which that leaves it any."""
        source, before = batch[self.source], batch[self.source].weights.get(0, 1)
        if (source.cells[0] == FREE).any():
            after = self._fitting(batch[self.target])[:, self._keys] * before
            source.weights[0] = np.where(after.any(1, keepdims=True), after, before)
        return super().evidence(batch)

    def adjust(self, batch: Batch, own: Cells, rng: np.random.Generator) -> None:
        """A target with many values to a cell gets the very value."""
        if not self._is_inside_cells:
            return
        target, key = batch[self.target], self._keys[batch[self.source].cells[0]]
        follows = (self.decided & self._admitted(target))[key] & (self._cells[0, key] == target.cells[0])
        target.set_numbers(np.where(follows & ~target.known, arrays.to_numbers(self.values)[key], target.numbers))

    def violations(self, batch: Batch) -> Iterator[Mask]:
        yield self._differs(batch, self.decided)

    def _breaches(self, batch: Batch) -> NDArray[np.intp]:
        return self._differs(batch, self._is_hard).astype(np.intp)

    def _differs(self, batch: Batch, keys: Mask) -> Mask:
        """Which rows have one of these keys, but not its value."""
        target, cell = batch[self.target], batch[self.source].cells[0]
        (wanted, found), key = self._codes(target), self._keys[cell]
        return keys[key] & (cell != FREE) & target.known & (found != wanted[key])

    def _fitting(self, target: ColumnBatch) -> Mask:
        """(B, keys) which keys can give what is known or asked of the target."""
        wanted, found = self._codes(target)
        asked = target.weights[0][..., self._cells[0]] > 0 if 0 in target.weights else np.True_
        if target.is_confined:
            asked = asked & self._admitted(target)
        return np.where(target.known[:, None], found[:, None] == wanted, asked) | ~self._is_hard

    def _admitted(self, target: ColumnBatch) -> Mask:
        """Which keys have a value that lies in the target's range or set."""
        if isinstance(target.allowed, ValueSet):
            return arrays.index_in(self.values, target.allowed.options) >= 0
        return arrays.present(self.values) & (not target.is_confined or target.admits(arrays.to_numbers(self.values)))

    def _codes(self, target: ColumnBatch) -> tuple[NDArray[Any], NDArray[Any]]:
        """A number for the target of each key and for that of each row, which are equal if those are."""
        if not self._is_inside_cells:
            return self._cells[0], target.cells[0]
        return arrays.index_in(self.values, self.values), arrays.index_in(target.values, self.values)

    _cells = cached_property(target_cells)
    _keys = cached_property(_key_of_cell)

    @cached_property
    def _is_hard(self) -> Mask:
        """Which keys always give their value: those that have one, of which no key has an exception."""
        return self.decided & ~np.isin(self._cells[0], self._cells[0, self.exceptions > 0])

    @cached_property
    def _is_inside_cells(self) -> bool:
        return has_values_inside_cells(self.columns[self.target])

    def to_record(self) -> Record:
        return {
            "declared": self.declared,
            "target": self.target,
            "source": self.source,
            "edges": self.edges.tolist(),
            "values": arrays.to_list(self.values),
            "decided": self.decided.tolist(),
            "rows": self.rows.tolist(),
            "exceptions": self.exceptions.tolist(),
            "derived": self.is_derived,
        }

    @classmethod
    def from_record(cls, record: Record, columns: Columns) -> Lookup:
        target, source = columns[record["target"]], columns[record["source"]]
        axis, values = axis_of(source), arrays.from_list(record["values"], target.type)
        edges = read_array(record["edges"], arrays.number_type(axis.type) if axis else np.int64)
        size = len(edges) + 1 + source.nullable if axis else source.fields[0].size
        if len(values) != size:
            raise ValueError("a lookup has not one value for each key")
        decided = read_array(record["decided"], np.bool_, size)
        rows, exceptions = (read_array(record[key], np.int64, size) for key in ("rows", "exceptions"))
        names, declared = (target.name, source.name), bool(record["declared"])
        return cls(columns, declared, names, edges, values, decided, rows, exceptions, bool(record["derived"]))

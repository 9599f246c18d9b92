"""Rules such as ``a <= b`` and ``a < b < c``.

Both columns of a comparison keep their fields, so that either can have a condition, and the gap b − a becomes one more
field. The model thus learns that a trip takes minutes, although a cell of its start spans days.

An order that was found has a gap only where it needs one. It keeps the model to the cells that can obey it, and
decoding then mends just the rows that break it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from qtd_ray.bits import FREE, Cells, Exclusion, Field
from qtd_ray.codec import arrays
from qtd_ray.codec.arrays import Mask, Numbers
from qtd_ray.codec.columns.base import Column
from qtd_ray.codec.columns.kinds import fit_column
from qtd_ray.codec.columns.numeric import Number
from qtd_ray.codec.columns.ordered import OrderedColumn
from qtd_ray.codec.draws import Draws
from qtd_ray.codec.messages import in_rows
from qtd_ray.codec.numbers.cells import retained
from qtd_ray.codec.numbers.digits import Step, shared_step
from qtd_ray.codec.numbers.sketch import Distribution, QuantileSketch
from qtd_ray.codec.numbers.tally import Tally
from qtd_ray.codec.records import Record, read_array
from qtd_ray.codec.rules.base import Columns, FitContext, Rule, RuleDescription, RuleSpec, connected
from qtd_ray.codec.rules.batch import Batch
from qtd_ray.codec.rules.orders.comparison import Comparison, ascending, common_type, convert
from qtd_ray.codec.rules.orders.enforcement import Enforcement, fit_enforcements
from qtd_ray.codec.rules.orders.search import find_orders
from qtd_ray.codec.rules.orders.solver import OrderSolver
from qtd_ray.codec.rules.quantity import cell_ends, floats, pooled
from qtd_ray.codec.rules.syntax import split_names
from qtd_ray.codec.summary import FitSettings, Statistic

if TYPE_CHECKING:
    from qtd_ray.codec.config import CodecConfig


@dataclass(frozen=True, eq=False)
class GapSummary:
    """For each comparison, the gaps of the rows in which it holds, and the number of rows in which it fails."""

    gaps: tuple[Distribution, ...]
    failures: Numbers


@dataclass(frozen=True, eq=False)
class GapStats:
    gaps: tuple[Statistic, ...]
    failures: Numbers

    def merge(self, other: GapStats) -> GapStats:
        gaps = tuple(ours.merge(theirs) for ours, theirs in zip(self.gaps, other.gaps, strict=True))
        return GapStats(gaps, self.failures + other.failures)

    def summary(self) -> GapSummary:
        return GapSummary(tuple(each.summary() for each in self.gaps), self.failures)


def _gap_type(dtype: pa.DataType) -> pa.DataType:
    return pa.float64() if arrays.is_real(dtype) else pa.int64()


@dataclass(frozen=True)
class OrderSpec(RuleSpec):
    """The declared comparisons that are connected by shared columns."""

    noun = "an order"

    comparisons: tuple[Comparison, ...]

    @property
    def names(self) -> tuple[str, ...]:
        return ascending(self.comparisons)

    def check(self, schema: pa.Schema, kinds: Mapping[str, type[Column]]) -> None:
        for name in self.names:
            if not issubclass(kinds.get(name, OrderedColumn), OrderedColumn):
                raise ValueError(f"column {name!r} is ordered by a rule, so it must be a number or a timestamp")
        common_type({name: arrays.plain_type(schema.field(name).type) for name in self.names})

    def measure(self, table: Mapping[str, pa.Array], tally: Tally) -> GapStats:
        dtype, sketches, failures = common_type({name: table[name].type for name in self.names}), [], []
        for gaps, holds, fails in (each.evaluate(table, dtype) for each in self.comparisons):
            sketches.append(tally.rows(holds).sketch(gaps[holds]))
            failures.append(fails.sum())
        return GapStats(tuple(sketches), np.array(failures))

    def fit_columns(self, measured: GapSummary, context: FitContext) -> Iterator[Column]:
        """A column that is compared is not guessed to be a key or a category."""
        return (fit_column(context.summaries[name], context.settings, guess=False) for name in self.names)

    def fit(self, measured: GapSummary, context: FitContext) -> Iterator[Order]:
        yield self.order(measured.gaps, context.summaries[self.names[0]].rows, context)

    def order(self, gaps: Sequence[Distribution | None], rows: int, context: FitContext) -> Order:
        """The rule, from the gaps that each comparison has in so many rows."""
        columns, settings = context.columns, replace(context.settings, grid="quantile", half_width=None)
        dtype, values = common_type({name: columns[name].type for name in self.names}), []
        for name in self.names:
            column, points = columns[name], context.summaries[name].numbers.points
            if not isinstance(column, OrderedColumn) or column.wraps:
                raise ValueError(f"column {name!r} has too few values, or too large ones, for a rule; leave it out")
            values.append(convert(points[retained(points, settings.min_count)].values, column.type, dtype))
        measures = zip(self.comparisons, gaps, strict=True)
        fitted = tuple(
            Number.of(str(each), _gap_type(dtype), own, rows, settings) if own else None for each, own in measures
        )
        coarseness = np.argsort(np.argsort([-len(each) for each in values], kind="stable"))
        return Order(self.names, self.comparisons, dtype, fitted, tuple(map(shared_step, values)), coarseness)


@dataclass(frozen=True)
class OrderSearch(RuleSpec):
    """Looks for orders."""

    def fit(self, measured: None, context: FitContext) -> Iterator[Order]:
        enforcements, gapped = fit_enforcements(find_orders(context), context)
        context.gapped.update(name for each in gapped for name in (each.low, each.high))
        for names in connected((each.low, each.high) for each in enforcements):
            spec = OrderSpec(tuple(each for each in enforcements if each.low in names))
            dtype, gaps = common_type({name: context.columns[name].type for name in names}), []
            for each in spec.comparisons:
                distances, holds, fails = each.evaluate(context.sample, dtype)
                exceptions = distances[fails & bool(enforcements[each].exceptions)]
                kept = np.r_[distances[holds], pooled(exceptions, context.settings.min_count)]
                gaps.append(QuantileSketch.of(kept, len(distances)).summary() if each in gapped else None)
            order = spec.order(gaps, len(distances), context)
            context.forbidding.append(
                order := replace(order, enforcements=tuple(map(enforcements.__getitem__, spec.comparisons)))
            )
            yield order


@dataclass(frozen=True, eq=False)
class Order(Rule):
    """Comparisons that are connected by shared columns, with a field for the gap of each.

    Attributes:
        names: The columns, each after all that are below it.
        comparisons: What must hold in a row that has both values.
        type: The type in which values are compared.
        gaps: For each comparison, its gap, which is null unless it holds; None if it holds in hardly any row.
        steps: For each column, the `shared_step` of its values.
        coarseness: For each column, its rank by how few distinct values it has.
        enforcements: For each comparison, if they were found rather than declared.
    """

    kind = "order"
    example = "start <= end"
    drawn_first = True  # Drawn after its two columns, a gap would inherit the blur of their difference.

    names: tuple[str, ...]
    comparisons: tuple[Comparison, ...]
    type: pa.DataType
    gaps: tuple[Number | None, ...]
    steps: tuple[Step | None, ...]
    coarseness: Numbers
    enforcements: tuple[Enforcement, ...] = ()

    def __str__(self) -> str:
        return " and ".join(map(str, self.comparisons))

    @classmethod
    def parse(cls, text: str) -> list[Comparison] | None:
        names, signs = split_names(text, "[<>]=?")
        pairs = zip(pairwise(names), signs, strict=True)
        return [
            Comparison(*(pair if "<" in sign else pair[::-1]), strict="=" not in sign) for pair, sign in pairs
        ] or None

    @classmethod
    def specs(cls, clauses: Sequence[Comparison], config: CodecConfig) -> Iterator[RuleSpec]:
        distinct = dict.fromkeys(clauses)
        for names in connected((each.low, each.high) for each in distinct):
            yield OrderSpec(tuple(each for each in distinct if each.low in names))
        if config.searches:
            yield OrderSearch()

    def notices(self, measured: GapSummary | None, settings: FitSettings) -> Iterator[str]:
        for comparison, rows in zip(self.comparisons, measured.failures.tolist() if measured else (), strict=False):
            if rows:
                yield f"The rule {comparison} is broken by {in_rows(rows)} of the training table."

    def describe(self) -> Iterator[RuleDescription]:
        for each, exceptions in zip(self.comparisons, self._exceptions, strict=True):
            yield RuleDescription(each.declaration, not self.enforcements, exceptions)

    @property
    def _exceptions(self) -> list[float]:
        return [enforcement.exceptions for enforcement in self.enforcements] or [0.0] * len(self.comparisons)

    @property
    def claimed(self) -> tuple[str, ...]:
        gapped = (each for each, gap in zip(self.comparisons, self.gaps, strict=True) if gap)
        return ascending(list(gapped)) if self.enforcements else self.names

    def exclusions(self, columns: Columns, first_field: Mapping[str, int]) -> Iterator[Exclusion]:
        for each, enforcement in zip(self.comparisons, self.enforcements, strict=False):
            yield from enforcement.staircase(each, columns, first_field)

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        return tuple(gap.fields[0] if gap else Field(np.ones(1)) for gap in self.gaps)

    def encode(self, batch: Batch) -> Cells:
        cells = np.zeros((len(self.gaps), len(batch[self.names[0]].known)), np.int32)
        for own, comparison, gap, signed in zip(cells, self.comparisons, self.gaps, self._exceptions, strict=True):
            if gap:
                distances, holds, fails = self._evaluate(comparison, batch)
                own[:] = gap.cells_of(distances, holds | fails if signed else holds)
            own[~(batch[comparison.low].known & batch[comparison.high].known)] = FREE
        return cells

    def broken(self, batch: Batch, own: Cells) -> Mask:
        pairs = zip(self.comparisons, self._exceptions, strict=True)
        return np.any([self._evaluate(each, batch)[2] & (not exceptions) for each, exceptions in pairs], axis=0)

    def violations(self, batch: Batch) -> Iterator[Mask]:
        return (self._evaluate(each, batch)[2] for each in self.comparisons)

    def contradicted(self, batch: Batch, in_range: bool) -> Mask:
        if self.enforcements:  # One that was found yields to conditions.
            return super().contradicted(batch, in_range)
        return OrderSolver(self, batch, drawn=False).infeasible(in_range)

    def adjust(self, batch: Batch, own: Cells, rng: np.random.Generator) -> None:
        solver = OrderSolver(self, batch, drawn=True)
        solved = solver.mend(own, self._waived(own, rng), rng) if self.enforcements else solver.solve(own, rng)
        for name, numbers in zip(self.names, solved, strict=True):
            side = batch[name]
            side.set_numbers(np.where(side.known, side.numbers, convert(numbers, self.type, side.column.type)))
            side.orders += tuple(each for each in self.comparisons if name in (each.low, each.high))

    def best_guess(self, draws: Draws, guesses: Mapping[str, pa.Array]) -> dict[str, pa.Array]:
        """Medians obey it. A row in which another rule's guess does not gets one whole draw."""
        table = pa.table({name: guesses[name] for name in self.names if name in guesses})
        plain = {
            name: arrays.plain(table[name], name, arrays.plain_type(table[name].type)) for name in table.column_names
        }
        pairs = (each for each in self.comparisons if each.low in plain and each.high in plain)
        wrong = np.any([each.fails(floats(plain[each.low]), floats(plain[each.high])) for each in pairs], axis=0)
        return draws.instead(guesses, np.asarray(wrong)) if wrong.any() else {}

    def _waived(self, own: Cells, rng: np.random.Generator) -> Mask:
        """(k, B) the rows that may be exceptions."""
        waived = np.zeros(own.shape, bool)
        for i, (comparison, gap, enforcement) in enumerate(
            zip(self.comparisons, self.gaps, self.enforcements, strict=True)
        ):
            if gap and enforcement.exceptions:
                waived[i] = np.append(comparison.fails(np.zeros(1), cell_ends(gap)[0]), False)[own[i]]
            elif enforcement.spared:
                waived[i] = rng.random(own.shape[1]) < enforcement.spared
        return waived

    def _evaluate(self, comparison: Comparison, batch: Batch) -> tuple[Numbers, Mask, Mask]:
        return comparison.evaluate({name: batch[name].values for name in self.names}, self.type)

    def to_record(self) -> Record:
        comparisons = [
            {"low": each.low, "high": each.high, "strict": each.strict, "gap": gap and gap.to_record()}
            for each, gap in zip(self.comparisons, self.gaps, strict=True)
        ]
        steps = [step and list(step) for step in self.steps]
        found = {"enforcements": [each.to_record() for each in self.enforcements]} if self.enforcements else {}
        return {"comparisons": comparisons, "steps": steps, "coarseness": self.coarseness.tolist()} | found

    @classmethod
    def from_record(cls, record: Record, columns: Columns) -> Order:
        comparisons = tuple(Comparison(each["low"], each["high"], each["strict"]) for each in record["comparisons"])
        names = ascending(comparisons)
        dtype = common_type({name: columns[name].type for name in names})
        gaps = tuple(
            each["gap"] and Number.from_record(str(comparison), _gap_type(dtype), each["gap"])
            for comparison, each in zip(comparisons, record["comparisons"], strict=True)
        )
        stored = zip(names, record["steps"], strict=True)
        steps = tuple(step and tuple(read_array(step, np.int64, 3).tolist()) for _, step in stored)
        coarseness = read_array(record["coarseness"], np.int64, len(names))
        enforcements = tuple(map(Enforcement.from_record, record.get("enforcements", ())))
        return cls(names, comparisons, dtype, gaps, steps, coarseness, enforcements)

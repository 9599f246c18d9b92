"""What the rules about cells share: each forbids boxes of cells, which the model then never draws, or hardly ever."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from qtd_ray.bits import FREE, Cells, Exclusion
from qtd_ray.codec import arrays
from qtd_ray.codec.arrays import Mask
from qtd_ray.codec.columns.base import Column
from qtd_ray.codec.draws import Draws
from qtd_ray.codec.messages import broken_by
from qtd_ray.codec.rules.base import Columns, FitContext, Rule, RuleSpec
from qtd_ray.codec.rules.batch import Batch, ColumnBatch
from qtd_ray.codec.summary import FitSettings

MOST_EXCLUSIONS = 600
"""What one search may add. Each costs time in every step of training and sampling."""


class Box(NamedTuple):
    """An `Exclusion` by name: for each column, some cells of its first field."""

    cells: Mapping[str, Mask]
    lift: float = 0.0

    def holds(self, batch: Batch) -> Mask:
        """Which rows are in it."""
        sides = ((inside, batch[name].cells[0]) for name, inside in self.cells.items())
        return np.logical_and.reduce([inside[cells] & (cells != FREE) for inside, cells in sides])


class CellRuleSpec(RuleSpec):
    """A declared rule about cells. Such rules only forbid cells, so they may share columns with one another."""

    exclusive = False

    def column(self, name: str, context: FitContext) -> Column:
        """One of its columns, which must have cells that the model draws."""
        if name in context.replaced:
            raise ValueError(f"column {name!r} follows from another rule, so it cannot be in {self.noun}")
        return context.columns[name]


@dataclass(frozen=True, eq=False)
class CellRule(Rule):
    """A declared one refuses the conditions that contradict it. One that was found yields to them.

    Attributes:
        columns: All the table's columns. A later rule may still cut their cells while the table is fitted.
        declared: Whether it was, rather than found.
        failures: The share of the training rows that break a declared one. It is only kept for a notice.
    """

    columns: Columns = field(repr=False)
    declared: bool
    failures: float = field(default=0.0, kw_only=True)

    def __str__(self) -> str:
        return "; ".join(each.text for each in self.describe())

    @abstractmethod
    def boxes(self) -> Iterable[Box]:
        """The cells of the rows that break it."""

    def checked(self, context: FitContext) -> Self:
        """This rule, with the ``failures`` of the sample."""
        rows = len(next(iter(context.sample.values()), ()))
        table = {name: pa.chunked_array([each]) for name, each in context.sample.items()}
        return replace(self, failures=np.count_nonzero(self._breaches(self._batch(table, rows))) / max(rows, 1))

    def notices(self, measured: Any, settings: FitSettings) -> Iterator[str]:
        if self.failures:
            yield broken_by(self, self.failures)

    @property
    def binding(self) -> bool:
        return self.declared

    def exclusions(self, columns: Columns, first_field: Mapping[str, int]) -> Iterator[Exclusion]:
        for cells, lift in self.boxes():
            if all(each.any() for each in cells.values()):
                yield Exclusion({first_field[name]: each for name, each in cells.items() if not each.all()}, lift)

    def broken(self, batch: Batch, own: Cells) -> Mask:
        return self._breaches(batch) > 0

    def best_guess(self, draws: Draws, guesses: Mapping[str, pa.Array]) -> dict[str, pa.Array]:
        """A row whose guesses break it gets the draw that is most like them, whole, so that other rules hold too."""
        if not (filled := [name for name in self.names if name in guesses]):
            return {}
        rows = len(draws.table) // draws.count
        first = dict(zip(draws.table.column_names, draws.table.slice(0, rows).columns, strict=True))
        guessed = {name: pa.table([each], [name])[name] for name, each in guesses.items()}
        wrong = self._breaches(self._batch(first | guessed, rows)) > self._breaches(self._batch(first, rows))
        if not wrong.any():
            return {}
        alike = np.zeros((draws.count, rows), int)
        for name in filled:
            drawn = draws.plain(name)
            guess = arrays.index_in(arrays.plain(guessed[name], name, drawn.type), drawn)
            alike += arrays.index_in(drawn, drawn).reshape(alike.shape) == guess
        return draws.instead(guesses, wrong, alike.argmax(0))

    @cached_property
    def _hard(self) -> list[Box]:
        return [box for box in self.boxes() if not box.lift]

    def _breaches(self, batch: Batch) -> NDArray[np.intp]:
        """How many hard boxes each row is in."""
        breaches = np.zeros(len(batch[self.names[0]].known), np.intp)
        for box in self._hard:
            breaches += box.holds(batch)
        return breaches

    def _batch(self, table: Mapping[str, pa.ChunkedArray], rows: int) -> Batch:
        """Its columns in a user's table, which may lack some, or hold them in a type that does not convert."""
        batch = {}
        for name in self.names:
            column = self.columns[name]
            try:
                values = arrays.plain(table[name], name, column.type)
                batch[name] = ColumnBatch(column, column.encode(values), values, np.ones(rows, bool))
            except (KeyError, ValueError):
                cells = np.full((len(column.fields), rows), FREE, np.int32)
                batch[name] = ColumnBatch(column, cells, pa.nulls(rows, column.type), np.zeros(rows, bool))
        return batch

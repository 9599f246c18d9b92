"""What every kind of column does. Here cells are (f, B): one row for each of the column's own fields."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from qtd_ray.bits import Cells, Field

UNSEEN_NATS = 20.0
"""What a value costs that the column has no cell for: it is taken to be one in 500 million."""

Weights = dict[int, NDArray[Any]]
"""For some of a column's fields, (K,): in proportion to the probability of a condition given each cell."""


@dataclass(frozen=True)
class ColumnSummary:
    """What the codec made of one column.

    Attributes:
        name: The column's name.
        type: Its Arrow type.
        kind: One of `KINDS`, or ``"constant"``.
        cells: The cells of all its fields.
        bits: The bits of all its fields.
        withheld: How many training rows have a value that is not kept.
        nullable: Whether null can be drawn.
        categories: The values of a category, most frequent first.
        min: The least number or date that can be drawn.
        max: The greatest.
    """

    name: str
    type: str
    kind: str
    cells: int
    bits: int
    withheld: int
    nullable: bool
    categories: tuple[Any, ...] | None = None
    min: Any = None
    max: Any = None


class Decoder(Protocol):
    """A column, or the part of one that meets a condition."""

    def decode(self, cells: Cells, rng: np.random.Generator, first_row: int = 0) -> pa.Array:
        """A value in each of the (f, B) cells, for the rows numbered from ``first_row``."""


@dataclass(frozen=True, eq=False)
class Column(ABC):
    """The encoding of one column.

    Attributes:
        name: The column's name.
        type: Its plain Arrow type.
        nulls: How many training rows were null. If any, null is the last cell of the first field.
        withheld: How many had a value that is not kept.
    """

    name: str
    type: pa.DataType
    nulls: int
    withheld: int

    @property
    @abstractmethod
    def fields(self) -> tuple[Field, ...]:
        """At least one, though it may have a single cell."""

    @abstractmethod
    def encode(self, array: pa.Array) -> Cells:
        """(f, B) cells, with `FREE` for a value that belongs in none."""

    @abstractmethod
    def decode(self, cells: Cells, rng: np.random.Generator, first_row: int = 0) -> pa.Array:
        """A value in each of the (f, B) cells, for the rows numbered from ``first_row``."""

    @abstractmethod
    def details(self) -> dict[str, Any]:
        """The kind, and whatever else of a `ColumnSummary` depends on it."""

    @property
    def nullable(self) -> bool:
        """Whether null can be drawn."""
        return self.nulls > 0

    def summary(self, kind: pa.DataType, bits: int) -> ColumnSummary:
        """For a column of this full type, which takes so many bits of a row."""
        cells, details = sum(each.size for each in self.fields if each.size > 1) or 1, self.details()
        if (
            cells == 1
            and not self.withheld
            and details.get("min") == details.get("max")
            and details["kind"] != "vector"
        ):
            details["kind"] = "constant"
        return ColumnSummary(
            self.name, str(kind), cells=cells, bits=bits, withheld=self.withheld, nullable=self.nullable, **details
        )

    def nats(self, array: pa.Array, cells: Cells) -> NDArray[np.float64]:
        """−ln P(value | its cells), for the rows that `encode` found a cell for."""
        return np.zeros(len(array))

    def log_chance(self, array: pa.Array, cells: Cells) -> NDArray[np.float64]:
        """ln P(value), whatever the other columns are."""
        logs = [np.log(each.prior[own]) for each, own in zip(self.fields, cells, strict=True)]
        return np.sum(logs, axis=0) - self.nats(array, cells)

    def refusals(self, array: pa.Array, lenient: bool) -> Iterator[str]:
        """Why values cannot be given. Real rows hold values that were withheld, so a ``lenient`` check allows those."""
        return iter(())

    def between(self, low: Any, high: Any) -> tuple[Decoder, Weights]:
        """The part of the column in [low, high], as numbers of `to_numbers`, and the evidence that this is."""
        raise ValueError(f"column {self.name!r} takes no range, as its kind is {self.details()['kind']}; give values")

    def filled(self) -> Weights:
        """The evidence that the value is not null."""
        size = self.fields[0].size
        return {0: np.arange(size) < size - 1} if self.nulls and size > 1 else {}


def field_of(rows: NDArray[Any], nulls: int, ordered: bool = False) -> Field:
    """A field with so many rows in each cell, and then a cell for null if there are any."""
    counts = np.maximum(np.append(rows, [nulls] if nulls else []), 0.5)
    return Field(counts / counts.sum(), len(rows) if ordered else 0)

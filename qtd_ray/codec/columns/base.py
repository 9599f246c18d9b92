"""The contract of a kind of column. Here cells are (f, B): one row for each of the column's own f fields."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Literal, Protocol, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from qtd_ray.bits import Cells, Field
from qtd_ray.codec import arrays, literals
from qtd_ray.codec.calendars.formats import DigitFormat, DigitStats
from qtd_ray.codec.draws import Draws
from qtd_ray.codec.numbers.tally import Tally
from qtd_ray.codec.records import Record
from qtd_ray.codec.summary import ColumnSummary, FitSettings, Statistic

UNSEEN_NATS = 20.0
"""The cost of a value that the column has no cell for: it is taken to be one in 500 million."""

Weights = dict[int, NDArray[Any]]
"""For some fields, by position, (K,) or (B, K): in proportion to the probability of a condition given each cell."""

Scale = Literal["nominal", "quantitative", "vector", "identifier"]
"""The level of measurement, which says how a report compares real values with synthetic ones."""

Notice = tuple[str, int]
"""A finding that several columns may share, and how many rows it concerns, or 0. It never holds a value."""


@dataclass(frozen=True)
class ColumnDescription:
    """What the codec made of one column, for a user to read.

    Attributes:
        name: The column's name.
        type: Its Arrow type.
        kind: The name of its kind, or of the format of its digits, or ``"constant"``.
        cells: The cells of all its fields.
        bits: The bits of all its fields.
        withheld: How many training rows have a value that is not kept.
        nullable: Whether null can be drawn.
        kept: What a model holds of its real values.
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
    kept: str
    categories: tuple[Any, ...] | None = None
    min: Any = None
    max: Any = None


class Decoder(Protocol):
    """A column, or the part of one that meets a condition."""

    def decode(self, cells: Cells, rng: np.random.Generator, first_row: int = 0) -> pa.Array:
        """A value in each of the (f, B) cells, for the rows numbered from ``first_row``."""


@dataclass(frozen=True, eq=False)
class Column(ABC):
    """A subclass is a kind of column, and an instance is the encoding of one column.

    Attributes:
        kind: The kind's name, for users and in stored records.
        scale: How its values are compared.
        name: The column's name.
        type: Its plain Arrow type; or the one that its ``digits`` are read as.
        nulls: How many training rows were null. If any, null is the last cell of the first field.
        withheld: How many had a value that is not kept.
        digits: How the table holds it, if it is a date or a time written in digits.
    """

    kind: ClassVar[str]
    scale: ClassVar[Scale]

    name: str
    type: pa.DataType
    nulls: int
    withheld: int
    _: KW_ONLY
    digits: DigitFormat | None = None

    # Choosing the kind, and fitting it

    @classmethod
    def is_default_for(cls, dtype: pa.DataType) -> bool:
        """Whether a column of this plain type has this kind, unless it is declared or recognised as another."""
        return False

    @classmethod
    def accepts(cls, dtype: pa.DataType) -> bool:
        """Whether a column of this plain type can have this kind."""
        return cls.is_default_for(dtype)

    @classmethod
    def measure(cls, name: str, column: pa.ChunkedArray, plain: pa.Array, tally: Tally) -> Statistic | None:
        """What the kind needs of a piece of any column that it accepts, beyond what every `ColumnSummary` has.

        Args:
            column: The piece as the table has it.
            plain: The same values in their plain type.
            tally: Counts one value for each row that is not null, by subject if the table has subjects.
        """
        return None

    @classmethod
    def recognises(cls, summary: ColumnSummary, settings: FitSettings) -> bool:
        """Whether the values show that a column has this kind, rather than its type's default."""
        return False

    @classmethod
    @abstractmethod
    def fit(cls, summary: ColumnSummary, settings: FitSettings) -> Self | None:
        """The encoding of a column that has some values, or None if all of them must be withheld."""

    def notices(self, summary: ColumnSummary, settings: FitSettings) -> Iterator[Notice]:
        """What the user should be told of how the column was fitted."""
        if self.digits:
            other = "category" if arrays.is_text(self.digits.held_as) else "number"
            yield f"Digits are read as {self.digits.name} (--column NAME={other} keeps one that is no date or time)", 0
            if invalid := summary.part(DigitStats).invalid:
                yield (
                    "Digits that are no date or time are learnt as the nearest that is, and other text as null",
                    invalid,
                )

    # Values and cells

    def read(self, column: pa.ChunkedArray) -> pa.Array:
        """A table's column as one array of `type`."""
        if self.digits:
            return self.digits.read_column(column, self.name)[0]
        return arrays.plain(column, self.name, self.type)

    def write(self, array: pa.Array) -> pa.Array:
        """The inverse of `read`, in the table's plain type."""
        return self.digits.write(array) if self.digits else array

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

    def nats(self, array: pa.Array, cells: Cells) -> NDArray[np.float64]:
        """−ln P(value | its cells), for the rows that `encode` found a cell for."""
        return np.zeros(len(array))

    def log_probability(self, array: pa.Array, cells: Cells) -> NDArray[np.float64]:
        """ln P(value), whatever the other columns are."""
        logs = [np.log(each.prior[own]) for each, own in zip(self.fields, cells, strict=True)]
        return np.sum(logs, axis=0) - self.nats(array, cells)

    def best_guess(self, draws: Draws) -> pa.Array:
        """One value for each row, in the type of the draws. By default, the one that was drawn most often."""
        return draws.table[self.name].take(draws.mode([self.name]))

    @property
    def nullable(self) -> bool:
        """Whether null can be drawn."""
        return self.nulls > 0

    @property
    def categories(self) -> pa.Array | None:
        """Every value that can be drawn but null, if the kind keeps a list of them."""
        return None

    def drawn_as(self, field: pa.Field) -> pa.Field:
        """The column's place in the schema of drawn rows. NaN comes out as null, even where the table allowed none."""
        field = field.with_type(self.digits.held_as) if self.digits else field
        return field.with_nullable(field.nullable or self.nullable)

    def cast(self, array: pa.Array, dtype: pa.DataType) -> pa.Array:
        """Decoded values in the schema's type. A dictionary starts with `categories`, so all batches share it."""
        array = self.write(array)
        if not pa.types.is_dictionary(dtype):
            return array if array.type == dtype else array.cast(dtype)
        levels = (array if self.categories is None else pa.concat_arrays([self.categories, array])).drop_null().unique()
        indices = arrays.from_numbers(arrays.index_in(array, levels), pa.int32(), arrays.present(array))
        return pa.DictionaryArray.from_arrays(
            indices.cast(dtype.index_type), levels.cast(dtype.value_type), ordered=dtype.ordered
        )

    # Conditions

    def literal(self, value: Any, inwards: int = 0) -> Any:
        """A user's value, or with ``inwards`` 1 or -1 the lower or upper end of a range, as one of `type`."""
        return self.digits.literal(value, self.name, inwards) if self.digits else value

    def ends(self, condition: Mapping[str, Any]) -> tuple[Any, Any]:
        """A user's ``min`` and ``max``, as numbers of `to_numbers`."""
        low, high = self.literal(condition.get("min"), 1), self.literal(condition.get("max"), -1)
        return literals.to_bounds(low, high, self.name, self.type)

    def refusals(self, array: pa.Array, lenient: bool) -> Iterator[str]:
        """Why values cannot be conditions. Real rows hold withheld values, so a ``lenient`` check allows those."""
        return iter(())

    def between(self, low: Any, high: Any) -> tuple[Decoder, Weights]:
        """The part of the column in [low, high], as numbers of `to_numbers`, and the evidence for that range."""
        raise ValueError(f"column {self.name!r} takes no range, as its kind is {self.kind}; give values")

    def not_null(self) -> Weights:
        """The evidence that the value is not null."""
        size = self.fields[0].size
        return {0: np.arange(size) < size - 1} if self.nulls and size > 1 else {}

    # Describing and storing

    def shown(self, array: pa.Array) -> list[str]:
        """Values of `type` as a user writes them."""
        return literals.to_words(self.write(array))

    def kept(self) -> str:
        """What a model holds of the column's real values, for a user to read."""
        return "no value"

    def details(self) -> dict[str, Any]:
        """The attributes of a `ColumnDescription` that only this kind sets."""
        return {}

    def describe(self, dtype: pa.DataType, bits: int) -> ColumnDescription:
        """For a column of this type in the schema, which takes so many bits of a row."""
        cells, details = sum(each.size for each in self.fields if each.size > 1) or 1, self.details()
        constant = cells == 1 and not self.withheld and details.get("min") == details.get("max")
        details = {"kind": "constant" if constant else self.digits.name if self.digits else self.kind} | details
        details |= {"withheld": self.withheld, "nullable": self.nullable, "kept": self.kept()}
        return ColumnDescription(self.name, str(dtype), cells=cells, bits=bits, **details)

    def to_record(self) -> Record:
        """All that was fitted, as JSON. A kind adds its own keys to these."""
        digits = {"digits": self.digits.name} if self.digits else {}
        return {"nulls": self.nulls, "withheld": self.withheld} | digits

    @classmethod
    def from_record(cls, name: str, dtype: pa.DataType, record: Record) -> Self:
        """The inverse of `to_record`, for a column of this name and plain type."""
        return cls(name, dtype, *row_counts(record))


def row_counts(record: Record) -> tuple[int, int]:
    """The ``nulls`` and ``withheld`` of a column's record."""
    return int(record["nulls"]), int(record["withheld"])


def field_of(rows: NDArray[Any], nulls: int, ordered: bool = False) -> Field:
    """A field with so many rows in each cell, and then a cell for null if there are any."""
    counts = np.maximum(np.append(rows, [nulls] if nulls else []), 0.5)
    return Field(counts / counts.sum(), len(rows) if ordered else 0)

"""What fitting may know of a column: a summary of its statistics, and the user's settings.

Statistics are built to merge. A summary is their final reading as plain counts and values, and it is all that a column
kind or a rule sees when it is fitted. So a codec can be fitted from a summary that was made in any other way.
"""

from __future__ import annotations

import builtins
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

import pyarrow as pa

from qtd_ray.codec import arrays
from qtd_ray.codec.numbers.counts import Counts, Frequencies
from qtd_ray.codec.numbers.sketch import Distribution
from qtd_ray.codec.sample import SampledRows


class Statistic(Protocol):
    """What is measured on one piece of a table. Its size is bounded, however many rows it has seen."""

    def merge(self, other: Self) -> Self:
        """The statistic of both pieces. The summary must not depend on how the rows were split."""

    def summary(self) -> Any:
        """What fitting reads."""


class NoStatistic:
    """For what needs nothing measured."""

    def merge(self, other: Self) -> Self:
        return self

    def summary(self) -> None:
        return None


@dataclass(frozen=True, eq=False)
class ColumnSummary:
    """One column of the training table. It still includes the rare values, which fitting withholds.

    Attributes:
        name: The column's name.
        schema_type: Its Arrow type in the table.
        rows: The table's rows.
        frequencies: How often each exact value occurs.
        numbers: The distribution of its values as numbers; for lists, of their lengths. Empty for text.
        parts: The summaries of what kinds of column measured for themselves.
        sample: Some of the table's rows, with all their columns.
        subject_rows: If it is the subject, or never changes within one: the rows of each of some subjects.
    """

    name: str
    schema_type: pa.DataType
    rows: int
    frequencies: Frequencies
    numbers: Distribution
    parts: tuple[Any, ...] = ()
    sample: SampledRows = field(default_factory=SampledRows)
    subject_rows: Counts | None = None

    @property
    def type(self) -> pa.DataType:
        """The plain Arrow type."""
        return arrays.plain_type(self.schema_type)

    @property
    def present(self) -> int:
        """The rows that are not null."""
        return max(self.frequencies.rows, self.numbers.rows)

    @property
    def nulls(self) -> int:
        return self.rows - self.present

    @property
    def width(self) -> int:
        """How many columns this counts as: a list counts each element."""
        return int(self.numbers.points.values.max(initial=0)) if arrays.is_list(self.type) else 1

    def part[T](self, cls: builtins.type[T]) -> T:
        """The one of `parts` that has this class."""
        return next(each for each in self.parts if isinstance(each, cls))


@dataclass(frozen=True)
class FitSettings:
    """The fields of `CodecConfig` that columns and rules read, with ``bits`` decided. ``kinds`` is its ``columns``."""

    kinds: Mapping[str, str]
    min_count: int
    bits: int
    grid: str = "quantile"
    half_width: float | None = None
    subject: str | None = None

    @property
    def too_few(self) -> str:
        """In how many a value is that gets withheld, for a notice."""
        return f"fewer than {self.min_count} {'subjects' if self.subject else 'rows'}"

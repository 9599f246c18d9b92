"""Some rows of a table, column by column, as rules see them while encoding, conditioning and decoding."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from qtd_ray.bits import Cells
from qtd_ray.codec import arrays
from qtd_ray.codec.arrays import Mask, Numbers
from qtd_ray.codec.columns.base import Column, Decoder, Weights
from qtd_ray.codec.columns.ordered import OrderedColumn
from qtd_ray.codec.columns.value_set import ValueSet
from qtd_ray.codec.rules.orders.comparison import Comparison
from qtd_ray.codec.rules.quantity import Floats

Rows = NDArray[np.intp]


@dataclass(eq=False)
class ColumnBatch:
    """B rows of one column.

    Attributes:
        column: Its encoding.
        cells: (f, B) its cells, which may be `FREE` except when decoding.
        values: (B,) its values. Those that are not known are null until they are drawn.
        known: Which values are in the table or the conditions, or were copied from one that is. These must stay.
        allowed: The part of the column that a range or a set leaves to the other rows, if there is one. It is the
            column itself if they need only not be null.
        weights: The evidence for the other rows, while conditions are compiled.
        copied: Which of those were copied. A formula may still move them.
        claimed: Whether some rule has claimed the column, while decoding.
        replaced: Whether some rule gives its cells, while decoding.
        pinned: Whether its values must stay in their cells, while decoding.
        room: (2, B) bounds that other columns' conditions put on its values, as `floats`, while decoding.
        orders: The comparisons of it that have been applied, which a later rule must not break.
    """

    column: Column
    cells: Cells
    values: pa.Array
    known: Mask
    allowed: Decoder | None = None
    weights: Weights = field(default_factory=dict)
    copied: Mask | np.bool_ = np.False_
    claimed: bool = False
    replaced: bool = False
    pinned: bool = False
    room: Floats | None = None
    orders: tuple[Comparison, ...] = ()

    def take(self, rows: Rows) -> ColumnBatch:
        """These rows, without their evidence."""
        values = arrays.take(self.values, rows)
        return replace(self, cells=self.cells[:, rows], values=values, known=self.known[rows], weights={})

    @property
    def is_confined(self) -> bool:
        """Whether the column has a range or a set."""
        return self.allowed is not None and self.allowed is not self.column

    @property
    def admits_null(self) -> bool:
        """Whether a value that is not known may be null."""
        if isinstance(self.allowed, ValueSet):
            return self.allowed.options.null_count > 0
        return self.allowed is None and self.column.nullable

    def draw(self, cells: Cells, rng: np.random.Generator) -> pa.Array:
        """A value in each of the (f, n) cells, within the condition."""
        return (self.allowed or self.column).decode(cells, rng)

    @cached_property
    def valid(self) -> Mask:
        """Which values are not null."""
        return arrays.present(self.values)

    # The rest is only for ordered columns.

    @property
    def ordered(self) -> OrderedColumn:
        return cast(OrderedColumn, self.column)

    @cached_property
    def numbers(self) -> Numbers:
        """The values, as numbers of `to_numbers`."""
        return arrays.to_numbers(self.values)

    def set_numbers(self, numbers: Numbers) -> None:
        """Replace the values that are not null."""
        self.numbers = numbers
        self.values = arrays.from_numbers(numbers, self.column.type, self.valid if self.values.null_count else None)

    def write(self, rows: Mask, numbers: Numbers, valid: Mask) -> None:
        """Replace the values of some rows, and whether they are null."""
        self.numbers, self.valid = np.where(rows, numbers, self.numbers), np.where(rows, valid, self.valid)
        self.values = arrays.from_numbers(self.numbers, self.column.type, None if self.valid.all() else self.valid)

    def any_cells(self, count: int, rng: np.random.Generator, evenly: bool = False) -> Cells:
        """(f, count) cells but for null, ``evenly`` or else from the column's own distribution."""
        priors = (each.prior[: each.ordered or 1] ** (not evenly) for each in self.column.fields)
        return np.array([rng.choice(len(prior), count, p=prior / prior.sum()) for prior in priors], np.int32)

    @cached_property
    def options(self) -> Numbers | None:
        """The values that may be drawn, in order, if they are a finite set."""
        if isinstance(self.allowed, ValueSet):
            return np.sort(arrays.to_numbers(self.allowed.options.drop_null()))
        (low, high), options = self.bounds, self.ordered.options
        return None if options is None else options[(options >= low) & (options <= high)]

    @cached_property
    def bounds(self) -> Numbers:
        """The least and the greatest value that may be drawn."""
        part = self.allowed or self.column
        return np.array(part.bounds) if isinstance(part, OrderedColumn) else np.asarray(self.options)[[0, -1]]

    def admits(self, numbers: Numbers) -> Mask:
        """Which numbers lie within the condition and the training range."""
        low, high = self.bounds
        return (numbers >= low) & (numbers <= high) if self.options is None else np.isin(numbers, self.options)


Batch = Mapping[str, ColumnBatch]

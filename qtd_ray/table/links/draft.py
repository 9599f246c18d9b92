"""A column in mid-decoding, while rules and ties still adjust it to the others."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from qtd_ray.bits import Cells
from qtd_ray.table import arrays
from qtd_ray.table.arrays import Mask, Numbers
from qtd_ray.table.columns.base import Decoder
from qtd_ray.table.columns.numeric import Quantity


@dataclass(frozen=True, eq=False)
class Allowed:
    """A range or a set that a column is confined to.

    Attributes:
        decoder: Draws only such values.
        values: The set; or the least and the greatest value of the range that the column has.
        is_set: Which of the two.
    """

    decoder: Decoder
    values: pa.Array
    is_set: bool

    def admits(self, values: Numbers) -> Mask:
        own = arrays.to_numbers(self.values.drop_null())
        return np.isin(values, own) if self.is_set else (values >= own[0]) & (values <= own[1])


@dataclass(eq=False)
class Draft:
    """The rows of one ordered column.

    Attributes:
        column: Its encoding.
        cells: (f, B) its cells.
        values: (B,) its numbers so far.
        valid: Which are not null.
        fixed: Which were given, or copied from a given value, and so must stay.
        allowed: The condition on the others, if any.
    """

    column: Quantity
    cells: Cells
    values: Numbers
    valid: Mask
    fixed: Mask
    allowed: Allowed | None

    def copy(self, other: Draft, rows: NDArray[np.intp]) -> None:
        """Take these rows' values from ``other``, where the cells, the range and any condition leave room for it."""
        values, (low, high) = other.values[rows], self.column.bounds
        fits = other.valid[rows] & ~self.fixed[rows] & self.column.loose(self.cells[:, rows])
        fits &= self.allowed.admits(values) if self.allowed else (values >= low) & (values <= high)
        self.values[rows[fits]], self.fixed[rows[fits]] = values[fits], other.fixed[rows[fits]]

    def finish(self) -> pa.Array:
        return arrays.from_numbers(self.values, self.column.type, None if self.valid.all() else self.valid)

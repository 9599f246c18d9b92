"""A column in mid-decoding, while rules and ties still adjust it to the others."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from qtd_ray.bits import Cells
from qtd_ray.codec import arrays
from qtd_ray.codec.arrays import Mask, Numbers
from qtd_ray.codec.columns.base import Decoder
from qtd_ray.codec.columns.choice import Choice
from qtd_ray.codec.columns.numeric import Quantity


@dataclass(eq=False)
class Draft:
    """The rows of one ordered column.

    Attributes:
        column: Its encoding.
        cells: (f, B) its cells.
        values: (B,) its numbers so far.
        valid: Which are not null.
        fixed: Which were given, or copied from a given value, and so must stay.
        allowed: The part of the column that a range or a set leaves to the others, if there is one.
    """

    column: Quantity
    cells: Cells
    values: Numbers
    valid: Mask
    fixed: Mask
    allowed: Decoder | None

    @cached_property
    def options(self) -> Numbers | None:
        """The values that may be drawn, in order, if they are a set."""
        part = self.allowed or self.column
        if isinstance(part, Choice):
            return np.sort(arrays.to_numbers(part.options.drop_null()))
        low, high = self.bounds
        spikes = self.column.spikes
        return spikes[(spikes >= low) & (spikes <= high)] if self.column.listed else None

    @cached_property
    def bounds(self) -> Numbers:
        """The least and the greatest value that may be drawn."""
        part = self.allowed or self.column
        return np.array(part.bounds) if isinstance(part, Quantity) else np.asarray(self.options)[[0, -1]]

    def admits(self, values: Numbers) -> Mask:
        """Which values lie within the condition and the training range."""
        low, high = self.bounds
        return (values >= low) & (values <= high) if self.options is None else np.isin(values, self.options)

    def copy(self, other: Draft, which: Mask) -> None:
        """Take these rows' values from ``other``, where the cells, the range and any condition leave room for it."""
        if not len(rows := np.flatnonzero(which)):
            return
        values = other.values[rows]
        fits = other.valid[rows] & ~self.fixed[rows] & self.column.loose(self.cells[:, rows])
        fits &= self.admits(values)
        self.values[rows[fits]], self.fixed[rows[fits]] = values[fits], other.fixed[rows[fits]]

    def finish(self) -> pa.Array:
        return arrays.from_numbers(self.values, self.column.type, None if self.valid.all() else self.valid)

"""What numbers and timestamps share: their values have an order, so they take ranges and can be compared by rules."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from qtd_ray.bits import Cells
from qtd_ray.codec import arrays, literals
from qtd_ray.codec.arrays import Mask, Numbers
from qtd_ray.codec.columns.base import Column, Notice
from qtd_ray.codec.draws import Draws
from qtd_ray.codec.numbers.digits import UNROUNDED, roundness
from qtd_ray.codec.summary import ColumnSummary, FitSettings


def loses_digits(summary: ColumnSummary) -> bool:
    """Whether a column of decimals has values that a float does not hold."""
    return arrays.is_wide(summary.type) and bool((roundness(summary.numbers.points.values) == UNROUNDED).any())


def tail_notices(column: Column, summary: ColumnSummary, settings: FitSettings) -> Iterator[Notice]:
    """The notices of a column whose most extreme numbers were withheld or clipped."""
    if column.withheld and settings.half_width:
        yield f"Values beyond ±{settings.half_width:g} are clipped to the outermost cells", column.withheld
    elif column.withheld:
        yield "The few most extreme values are withheld", column.withheld
        if infinite := int(summary.numbers.infinite.sum()):
            yield "Infinite values are drawn from the finite tail", infinite
        if pa.types.is_integer(column.type) and summary.frequencies.unique and column.name not in settings.kinds:
            yield "No value repeats, but these look like measurements; if one is an identifier, make it a key", 0
        if loses_digits(summary):
            yield "Decimals are learnt to 15 significant digits", 0


@dataclass(frozen=True, eq=False)
class OrderedColumn(Column):
    """A column whose values are drawn as the numbers of `to_numbers`."""

    scale = "quantitative"

    @property
    @abstractmethod
    def bounds(self) -> tuple[Any, Any]:
        """The least and the greatest number that can be drawn."""

    @abstractmethod
    def draw(self, cells: Cells, rng: np.random.Generator) -> tuple[Numbers, Mask | None]:
        """A number for each of the (f, B) cells, and which are not null, or None if none is null."""

    @abstractmethod
    def supports(self, values: Numbers) -> Mask:
        """Which values could be drawn."""

    @property
    def spikes(self) -> Numbers:
        """The values that have a cell to themselves."""
        return np.zeros(0, np.int64)

    @property
    def is_enumerated(self) -> bool:
        """Whether every value that can be drawn is a spike."""
        return False

    @property
    def options(self) -> Numbers | None:
        """The values that a rule may give it, in order, if they are a finite set."""
        return self.spikes if self.is_enumerated else None

    def on_grid(self, values: Numbers) -> Numbers:
        """The nearest values on the column's grid, if it has one that is no mere step."""
        return values

    def is_multivalued(self, cells: Cells) -> Mask:
        """Which of the (f, B) cells hold more than one value."""
        return (cells[0] >= 0) & (cells[0] < self.fields[0].ordered)

    @property
    def wraps(self) -> bool:
        """Whether the column has values from 2^63 up, which `to_numbers` puts out of order."""
        return self.type == pa.uint64() and self.bounds[0] < 0

    def notices(self, summary: ColumnSummary, settings: FitSettings) -> Iterator[Notice]:
        yield from super().notices(summary, settings)
        yield from tail_notices(self, summary, settings)

    def decode(self, cells: Cells, rng: np.random.Generator, first_row: int = 0) -> pa.Array:
        values, valid = self.draw(cells, rng)
        return arrays.from_numbers(values, self.type, valid)

    def best_guess(self, draws: Draws) -> pa.Array:
        """The median. If a ≤ b in every draw, the same holds for their medians."""
        return draws.table[self.name].take(draws.median(draws.plain(self.name)))

    def refusals(self, array: pa.Array, lenient: bool) -> Iterator[str]:
        if lenient:
            return
        values, (low, high) = arrays.to_numbers(array), self.bounds
        wrong = ~np.isin(values, self.spikes) if self.is_enumerated else (values < low) | (values > high)
        for row in np.flatnonzero(wrong & arrays.present(array)):
            hint = self._extent()
            if self.is_enumerated:
                nearest = np.abs(self.spikes / 2 - values[row] / 2).argmin()
                hint = f"the nearest is {self._shown(self.spikes)[nearest]}"
            yield f"has no value {self.shown(array[row : row + 1])[0]}; {hint}"

    def details(self) -> dict[str, Any]:
        if self.wraps:
            return {"min": None, "max": None}
        low, high = literals.to_json(self.write(arrays.from_numbers(np.array(self.bounds), self.type)))
        return {"min": low, "max": high}

    def _empty_range(self) -> ValueError:
        return ValueError(f"column {self.name!r} has no value in the given range; {self._extent()}")

    def _extent(self) -> str:
        return "its values run from {} to {}".format(*self._shown(np.array(self.bounds)))

    def _shown(self, values: Numbers) -> list[str]:
        return self.shown(arrays.from_numbers(values, self.type))

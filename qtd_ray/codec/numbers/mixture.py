"""The distribution of a number given its cell: a mixture of uniform distributions on arithmetic progressions.

A component is uniform on (first + stride·k) / scale, for 0 ≤ k < count. A value that recurs is a progression of one;
cents and multiples of 500 are progressions with that stride; an unrounded interval is one of 2^40 values. The part of a
progression that lies in a range is again a progression, so a range condition is met without clipping or rejecting.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qtd_ray.codec.arrays import Numbers
from qtd_ray.codec.numbers.cells import just_below
from qtd_ray.codec.numbers.guide_table import GuideTable

CONTINUUM = 2**40
_BLOCK = 4096


@dataclass(frozen=True, eq=False)
class Progressions:
    """As parallel arrays. ``first`` and ``stride`` have the column's dtype, and integers ignore ``scale``."""

    first: Numbers
    stride: Numbers
    count: NDArray[np.int64]
    scale: NDArray[np.float64]

    @classmethod
    def single(cls, values: Numbers) -> Progressions:
        return cls(values, np.ones_like(values), np.ones(len(values), np.int64), np.ones(len(values)))

    @classmethod
    def continuous(cls, low: Numbers, high: Numbers) -> Progressions:
        stride = high / CONTINUUM - low / CONTINUUM
        return cls(low, np.where(stride > 0, stride, 1), np.where(stride > 0, CONTINUUM, 1), np.ones(len(low)))

    @classmethod
    def lattice(cls, low: Numbers, high: Numbers, stride: int, offset: int = 0, places: int = 0) -> Progressions:
        """In each [low, high], the numbers (offset + stride·k) / 10^places. There may be none."""
        scale = np.full(len(low), 10.0**places)
        if low.dtype.kind == "f":
            start, stop = (np.rint(np.clip(x, -(2.0**53) / scale, 2.0**53 / scale) * scale) for x in (low, high))
            start, stop = (start + (start / scale < low)).astype(np.int64), (stop - (stop / scale > high)).astype(int)
        else:
            start, stop = low, np.where(high / 2 - low / 2 > 2.0**61, low + 2**62, high)
        skip = (offset - start % stride) % stride
        count = np.maximum((stop - start - skip) // stride + 1, 0)
        return cls((start + skip).astype(low.dtype), np.full(len(low), stride, low.dtype), count, scale)

    @classmethod
    def concatenate(cls, parts: list[Progressions]) -> Progressions:
        return cls(*(np.concatenate(each) for each in zip(*(vars(part).values() for part in parts), strict=True)))

    def __getitem__(self, which: NDArray[Any]) -> Progressions:
        return Progressions(self.first[which], self.stride[which], self.count[which], self.scale[which])

    @property
    def real(self) -> bool:
        return self.first.dtype.kind == "f"

    def at(self, k: Any) -> Numbers:
        ticks = self.first + self.stride * k
        return ticks / self.scale if self.real else ticks

    def rank(self, x: Any, side: str) -> NDArray[np.int64]:
        """How many values of each progression are below x (``"left"``), or at most x (``"right"``)."""
        near = np.clip(x, self.at(0), self.at(self.count - 1))
        k = np.rint((near * self.scale - self.first) / self.stride) if self.real else (near - self.first) // self.stride
        k = np.clip(k.astype(np.int64), 0, self.count - 1)
        return k + (self.at(k) < x if side == "left" else self.at(k) <= x)


@dataclass(frozen=True, eq=False)
class Mixture:
    """Weighted progressions, each inside one cell.

    Attributes:
        components: In order of cell.
        cell: The cell of each component.
        mass: The rows of each component.
        cells: How many cells there are. After `within`, some are empty.
    """

    components: Progressions
    cell: NDArray[np.int64]
    mass: NDArray[np.float64]
    cells: int

    @classmethod
    def of(cls, components: Progressions, cell: NDArray[np.int64], mass: NDArray[np.float64], cells: int) -> Mixture:
        """From components in any order, some of them empty."""
        kept = np.flatnonzero((mass > 0) & (components.count > 0))
        kept = kept[np.argsort(cell[kept], kind="stable")]
        return cls(components[kept], cell[kept], mass[kept], cells)

    @cached_property
    def _guide_table(self) -> GuideTable:
        return GuideTable(self.cell, self.mass, self.cells)

    @property
    def totals(self) -> NDArray[np.float64]:
        """The rows of each cell."""
        return self._guide_table.totals

    @cached_property
    def bounds(self) -> tuple[Any, Any]:
        """The least and the greatest value that can be drawn."""
        return self._ends[0].min(), self._ends[1].max()

    @cached_property
    def _ends(self) -> tuple[Numbers, Numbers]:
        return self.components.at(0), self.components.at(self.components.count - 1)

    @cached_property
    def single_valued(self) -> NDArray[np.bool_]:
        """Which cells hold just one value."""
        return np.bincount(self.cell, np.minimum(self.components.count, 2), self.cells) == 1

    @cached_property
    def spikes(self) -> Numbers:
        """The values of those cells."""
        return self._ends[0][self.single_valued[self.cell]]

    @cached_property
    def _counts(self) -> NDArray[np.float64] | None:
        return self.components.count.astype(np.float64) if (self.components.count > 1).any() else None

    def draw(self, cells: NDArray[Any], rng: np.random.Generator) -> Numbers:
        """One value from each of ``cells``; for an empty cell, one from the whole mixture."""
        components, component = self.components, self._guide_table(cells, rng)
        values = components.first.take(component)
        if self._counts is not None:
            k = self._counts.take(component)
            k *= rng.random(len(component))
            values += components.stride.take(component) * (
                np.floor(k, out=k) if components.real else k.astype(np.int64)
            )
        return values / components.scale.take(component) if components.real else values

    def within(self, low: Any, high: Any) -> Mixture:
        """The part of the mixture in [low, high], not normalised."""
        components = self.components
        start, stop = components.rank(low, "left"), components.rank(high, "right")
        cut = replace(components, first=components.first + components.stride * start, count=stop - start)
        return Mixture.of(cut, self.cell, self.mass * (cut.count / components.count), self.cells)

    def split(self, edges: Numbers) -> Mixture:
        """The same mixture, with no component that has values on both sides of one of the ascending ``edges``."""
        low, high = self.bounds
        edges = edges[(edges > low) & (edges <= high)]
        parts = [self.within(*ends) for ends in zip(np.r_[low, edges], np.r_[just_below(edges), high], strict=True)]
        components = Progressions.concatenate([part.components for part in parts])
        if components.real:  # A part of an interval is again an interval, with a density.
            cut = np.isin(components.stride, self.components.stride[self.continuous]) & (components.count > 1)
            cut &= components.count < CONTINUUM
            stride = np.where(cut, components.stride * ((components.count - 1) / CONTINUUM), components.stride)
            components = replace(components, stride=stride, count=np.where(cut, CONTINUUM, components.count))
        cell, mass = np.concatenate([part.cell for part in parts]), np.concatenate([part.mass for part in parts])
        return Mixture.of(components, cell, mass, self.cells)

    @cached_property
    def _point_mass(self) -> NDArray[np.float64]:
        """Per component, the probability of one of its values given the cell; if it is continuous, its density."""
        extent = self.components.count * np.where(self.continuous, self.components.stride, 1.0)
        return self.mass / self.totals[self.cell] / extent

    @cached_property
    def continuous(self) -> NDArray[np.bool_]:
        """Which components stand for a whole interval of real numbers."""
        return self.components.real & (self.components.count == CONTINUUM)

    @property
    def least_likelihood(self) -> float:
        """The lowest `likelihood` of a value that can be drawn."""
        return float(self._point_mass.min())

    def likelihood(self, values: Numbers, cells: NDArray[Any]) -> NDArray[np.float64]:
        """The probability of each value given its cell, or the density around it if that is greater."""
        starts = np.searchsorted(self.cell, np.arange(self.cells + 1))
        low, high = self._ends
        found = np.zeros((2, len(values)))
        for block in range(0, len(values), _BLOCK):
            first = starts[own := cells[block : block + _BLOCK]]
            sizes = starts[own + 1] - first
            # Every pair of a row and a component in its cell; then those in which the component spans the value.
            row = np.repeat(block + np.arange(len(own)), sizes)
            component = np.repeat(first - np.cumsum(sizes) + sizes, sizes) + np.arange(len(row))
            spanned = np.flatnonzero((low[component] <= (x := values[row])) & (x <= high[component]))
            row, component, x = row[spanned], component[spanned], x[spanned]
            components, smooth = self.components[component], self.continuous[component]
            hit = smooth | (components.at(components.rank(x, "left")) == x)
            np.add.at(found, (smooth.astype(np.intp), row), hit * self._point_mass[component])
        return found.max(axis=0)

"""Numbers, and whatever counts something: decimals, times of day, durations."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from qtd_ray.bits import FREE, Cells, Field
from qtd_ray.codec import arrays, literals
from qtd_ray.codec.arrays import Mask, Numbers
from qtd_ray.codec.columns.base import UNSEEN_NATS, Column, Weights, field_of
from qtd_ray.codec.config import CodecConfig
from qtd_ray.codec.numbers.cells import choose_cuts, edges_at, just_below, retained
from qtd_ray.codec.numbers.law import Law, Runs
from qtd_ray.codec.numbers.shape import fit_law
from qtd_ray.codec.numbers.sketch import Points, Sketch


@dataclass(frozen=True, eq=False)
class Quantity(Column):
    """A column whose values have an order, and are drawn as the numbers of `to_numbers`."""

    @property
    @abstractmethod
    def bounds(self) -> tuple[Any, Any]:
        """The least and the greatest number that can be drawn."""

    @abstractmethod
    def draw(self, cells: Cells, rng: np.random.Generator) -> tuple[Numbers, Mask | None]:
        """A number for each of the (f, B) cells, and which are not null, unless all are."""

    @abstractmethod
    def supports(self, values: Numbers) -> Mask:
        """Which values could be drawn."""

    @property
    def spikes(self) -> Numbers:
        """The values that have a cell to themselves."""
        return np.zeros(0, np.int64)

    @property
    def listed(self) -> bool:
        """Whether the spikes are all the values there are."""
        return False

    def loose(self, cells: Cells) -> Mask:
        """Whether the (f, B) cells leave a choice of value."""
        return (cells[0] >= 0) & (cells[0] < self.fields[0].ordered)

    def decode(self, cells: Cells, rng: np.random.Generator, first_row: int = 0) -> pa.Array:
        values, valid = self.draw(cells, rng)
        return arrays.from_numbers(values, self.type, valid)

    def refusals(self, array: pa.Array, lenient: bool) -> Iterator[str]:
        if lenient:
            return
        values, (low, high) = arrays.to_numbers(array), self.bounds
        wrong = ~np.isin(values, self.spikes) if self.listed else (values < low) | (values > high)
        for row in np.flatnonzero(wrong & arrays.present(array)):
            hint = self._extent()
            if self.listed:
                nearest = np.abs(self.spikes / 2 - values[row] / 2).argmin()
                hint = f"the nearest is {self._shown(self.spikes)[nearest]}"
            yield f"has no value {literals.to_json(array[row : row + 1])[0]}; {hint}"

    def details(self) -> dict[str, Any]:
        low, high = (None, None) if self.wraps else self._shown(np.array(self.bounds))
        return {"kind": "number", "min": low, "max": high}

    @property
    def wraps(self) -> bool:
        """Whether the column has values from 2^63 up, which `to_numbers` puts out of order."""
        return self.type == pa.uint64() and self.bounds[0] < 0

    def _empty_range(self) -> ValueError:
        return ValueError(f"column {self.name!r} has no value in the given range; {self._extent()}")

    def _extent(self) -> str:
        return "its values run from {} to {}".format(*self._shown(np.array(self.bounds)))

    def _shown(self, values: Numbers) -> list[Any]:
        return literals.to_json(arrays.from_numbers(values, self.type))


@dataclass(frozen=True, eq=False)
class Number(Quantity):
    """One ordered field. The outermost cells also take in whatever lies beyond them.

    Attributes:
        edges: The least value of each cell but the first.
        counts: The training rows of each cell.
        law: Where in a cell its values lie.
    """

    edges: Numbers
    counts: NDArray[np.float64]
    law: Law

    @classmethod
    def fit(
        cls, name: str, kind: pa.DataType, sketch: Sketch, rows: int, bits: int, config: CodecConfig
    ) -> Number | None:
        """Up to 2^bits cells, null among them; or None if there are so few values that all are extremes."""
        points, nulls = sketch.points(), rows - sketch.rows
        kept, cells = retained(points, config.min_count), max(1, 2**bits - (nulls > 0))
        if not len(inside := points[kept]):
            return None
        half = config.half_width if pa.types.is_integer(kind) or pa.types.is_floating(kind) else None
        if config.grid == "uniform":
            edges, law = _uniform(points, kept, cells, half, kind)
        elif len(inside) <= cells and _mostly_recurs(inside, config.min_count):
            edges = edges_at(inside.values, np.arange(1, len(inside)))
            law = Law(Runs.single(inside.values), np.arange(len(inside)), inside.weights, len(inside))
        else:
            edges = edges_at(inside.values, choose_cuts(inside, cells, config.min_count))
            law = fit_law(points, kept, edges, config.min_count)
        counts = np.bincount(edges.searchsorted(points.values, "right"), points.weights, law.cells).astype(float)
        np.add.at(counts, [0, -1], sketch.infinite)
        low, high = (-half, half) if half else inside.values[[0, -1]]
        beyond = points.weights[(points.values < low) | (points.values > high)].sum() + sketch.infinite.sum()
        return cls(name, kind, nulls, round(beyond), edges, counts, law)

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        return (field_of(self.counts, self.nulls, ordered=True),)

    @property
    def bounds(self) -> tuple[Any, Any]:
        return self.law.bounds

    @property
    def spikes(self) -> Numbers:
        return self.law.spikes

    @property
    def listed(self) -> bool:
        return bool(self.law.single.all())

    def loose(self, cells: Cells) -> Mask:
        return np.append(~self.law.single, False)[cells[0]]

    def cells_of(self, values: Numbers, valid: Mask) -> Cells:
        """(B,) cells."""
        cells = self.edges.searchsorted(values, "right").astype(np.int32)
        cells[~valid] = self.law.cells if self.nulls else FREE
        return cells

    def encode(self, array: pa.Array) -> Cells:
        return self.cells_of(arrays.to_numbers(array), arrays.present(array))[None]

    def draw(self, cells: Cells, rng: np.random.Generator) -> tuple[Numbers, Mask | None]:
        if not self.nulls:
            return self.law.draw(cells[0], rng), None
        return self.law.draw(np.minimum(cells[0], self.law.cells - 1), rng), cells[0] < self.law.cells

    def supports(self, values: Numbers) -> Mask:
        return self.law.likelihood(values, self.edges.searchsorted(values, "right")) > 0

    def nats(self, array: pa.Array, cells: Cells) -> NDArray[np.float64]:
        return self.surprise(arrays.to_numbers(array), cells[0])

    def surprise(self, values: Numbers, cells: Cells) -> NDArray[np.float64]:
        """−ln P(value | cell). A value that cannot be drawn is rarer than all that can, and more so far outside."""
        rows = np.flatnonzero((cells >= 0) & (cells < self.law.cells))
        likelihood = self.law.likelihood(values[rows], cells[rows])
        low, high = (float(bound) / 4 for bound in self.bounds)
        x = np.nan_to_num(values[rows] / 1.0) / 4
        span, distance = high - low or 1.0, np.abs(x - np.clip(x, low, high))
        unseen = np.log(self.counts.sum()) + UNSEEN_NATS * (np.log(distance + span) - np.log(span))
        nats = np.zeros(len(values))
        nats[rows] = unseen * (likelihood == 0) - np.log(np.where(likelihood > 0, likelihood, self.law.thinnest))
        return nats

    def between(self, low: Any, high: Any) -> tuple[Number, Weights]:
        if self.wraps:
            raise ValueError(f"column {self.name!r} has values from 2^63 up, which ranges do not cover; give values")
        law = self.law.within(low, high)
        if not len(law.mass):
            raise self._empty_range()
        return replace(self, law=law), {0: np.append(law.totals / self.law.totals, [0] * bool(self.nulls))}


def _mostly_recurs(points: Points, min_count: int) -> bool:
    """Whether these are a few codes or counts, rather than a few measurements."""
    return bool(points.sure[points.sure >= max(min_count, 2)].sum() >= 0.9 * points.weights.sum())


def _uniform(points: Points, kept: slice, cells: int, half: float | None, kind: pa.DataType) -> tuple[Numbers, Law]:
    """The paper's Algorithm 1: equal cells [a, b) on [−L, L], or else on the retained range, and flat inside."""
    low, high = (-half, half) if half else points.values[kept][[0, -1]].tolist()
    if arrays.is_real(kind):
        ends = np.unique(np.linspace(low / 2, high / 2, cells + 1) * 2)
        edges = ends[1:-1]
        runs = Runs.continuous(np.r_[low, edges], np.r_[edges, high])
    else:
        least, most = literals.whole_range(kind) if half else (low, high)
        low, high = max(int(low), least, -(2**63)), min(int(high), most, 2**63 - 1)
        span = int(high - low) + 1
        edges = np.array([low + span * j // min(cells, span) for j in range(1, min(cells, span))], np.int64)
        runs = Runs.lattice(np.r_[low, edges], np.r_[just_below(edges), high], 1)
    rows = np.bincount(edges.searchsorted(points.values, "right"), points.weights, len(edges) + 1)
    return edges, Law(runs, np.arange(len(rows)), np.maximum(rows, 0.5), len(rows))

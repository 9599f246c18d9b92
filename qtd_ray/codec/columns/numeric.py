"""Numbers: integers, floats, decimals, times of day and durations."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from qtd_ray.bits import FREE, Cells, Field
from qtd_ray.codec import arrays, literals
from qtd_ray.codec.arrays import Mask, Numbers
from qtd_ray.codec.columns.base import UNSEEN_NATS, Weights, field_of, row_counts
from qtd_ray.codec.columns.ordered import OrderedColumn
from qtd_ray.codec.messages import counted
from qtd_ray.codec.numbers.cells import choose_cuts, edges_at, just_below, retained, unique_cuts
from qtd_ray.codec.numbers.density import fit_mixture
from qtd_ray.codec.numbers.mixture import Mixture, Progressions
from qtd_ray.codec.numbers.sketch import Distribution, WeightedValues
from qtd_ray.codec.records import Record, read_array
from qtd_ray.codec.summary import ColumnSummary, FitSettings


@dataclass(frozen=True, eq=False)
class Number(OrderedColumn):
    """One ordered field. The outermost cells also take in whatever lies beyond them.

    Attributes:
        edges: The least value of each cell but the first.
        counts: The training rows of each cell.
        mixture: The distribution of the values inside each cell.
    """

    kind = "number"

    edges: Numbers
    counts: NDArray[np.float64]
    mixture: Mixture

    @classmethod
    def is_default_for(cls, dtype: pa.DataType) -> bool:
        return arrays.is_ordered(dtype) and not arrays.is_datetime(dtype)

    @classmethod
    def accepts(cls, dtype: pa.DataType) -> bool:
        return arrays.is_ordered(dtype)

    @classmethod
    def fit(cls, summary: ColumnSummary, settings: FitSettings) -> Number | None:
        return cls.of(summary.name, summary.type, summary.numbers, summary.rows, settings)

    @classmethod
    def of(
        cls,
        name: str,
        dtype: pa.DataType,
        numbers: Distribution,
        rows: int,
        settings: FitSettings,
        grid: Numbers | None = None,
    ) -> Number | None:
        """Up to 2^bits cells, null among them; or None if there are so few values that all are extremes.

        Args:
            grid: Whole numbers that most values keep to, and so do those that are drawn.
        """
        points, nulls = numbers.points, rows - numbers.rows
        kept, cells = retained(points, settings.min_count), max(1, 2**settings.bits - (nulls > 0))
        if not len(inside := points[kept]):
            return None
        half = settings.half_width if pa.types.is_integer(dtype) or pa.types.is_floating(dtype) else None
        if settings.grid == "uniform":
            edges, mixture = _uniform(points, kept, cells, half, dtype)
        else:
            edges, mixture = _quantiles(points, kept, cells, settings.min_count, grid)
        weights = points.weights * numbers.unit
        counts = np.bincount(edges.searchsorted(points.values, "right"), weights, mixture.cells).astype(float)
        np.add.at(counts, [0, -1], numbers.infinite)
        low, high = (-half, half) if half else inside.values[[0, -1]]
        beyond = weights[(points.values < low) | (points.values > high)].sum() + numbers.infinite.sum()
        return cls(name, dtype, nulls, round(beyond), edges, counts, mixture)

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        return (field_of(self.counts, self.nulls, ordered=True),)

    @property
    def bounds(self) -> tuple[Any, Any]:
        return self.mixture.bounds

    @property
    def spikes(self) -> Numbers:
        return self.mixture.spikes

    @property
    def is_enumerated(self) -> bool:
        return bool(self.mixture.single_valued.all())

    def is_multivalued(self, cells: Cells) -> Mask:
        return np.append(~self.mixture.single_valued, False)[cells[0]]

    @cached_property
    def lows(self) -> Numbers:
        """The least value that can be drawn in each cell."""
        starts = np.searchsorted(self.mixture.cell, np.arange(self.mixture.cells))
        return np.minimum.reduceat(self.mixture.components.at(0), starts)

    def cut_at(self, pinned: Numbers) -> Number:
        """The same distribution, with a cell starting at each of ``pinned`` that has values on both sides.

        The lightest neighbours are then joined, as far as that keeps the field from taking another bit.
        """
        edges = np.union1d(self.edges, pinned)
        pieces = self.mixture.split(pinned)
        piece = edges.searchsorted(pieces.components.at(0), "right")
        filled, cell = np.unique(piece, return_inverse=True)
        # Of the edges between two pieces that have values, a pinned one is kept.
        is_pinned = np.isin(edges, pinned)
        kept = np.array([a + is_pinned[a:b].argmax() for a, b in pairwise(filled)], np.intp)
        rows = pieces.mass * (self.counts / self.mixture.totals)[pieces.cell]
        counts, spike = np.bincount(cell, rows), Mixture.of(pieces.components, cell, rows, len(filled)).single_valued
        while len(counts) + bool(self.nulls) > 2 ** self.fields[0].width:
            if not len(loose := np.flatnonzero(~is_pinned[kept] & ~spike[:-1] & ~spike[1:])):
                break
            i = loose[(counts[loose] + counts[loose + 1]).argmin()]
            kept, spike, cell = np.delete(kept, i), np.delete(spike, i), cell - (cell > i)
            counts = np.bincount(cell, rows)
        mixture = Mixture.of(pieces.components, cell, pieces.mass, len(counts))
        return replace(self, edges=edges[kept], counts=counts.astype(float), mixture=mixture)

    def cells_of(self, values: Numbers, valid: Mask) -> Cells:
        """(B,) cells."""
        cells = self.edges.searchsorted(values, "right").astype(np.int32)
        cells[~valid] = self.mixture.cells if self.nulls else FREE
        return cells

    def encode(self, array: pa.Array) -> Cells:
        return self.cells_of(arrays.to_numbers(array), arrays.present(array))[None]

    def draw(self, cells: Cells, rng: np.random.Generator) -> tuple[Numbers, Mask | None]:
        if not self.nulls:
            return self.mixture.draw(cells[0], rng), None
        return self.mixture.draw(np.minimum(cells[0], self.mixture.cells - 1), rng), cells[0] < self.mixture.cells

    def supports(self, values: Numbers) -> Mask:
        return self.mixture.likelihood(values, self.edges.searchsorted(values, "right")) > 0

    def nats(self, array: pa.Array, cells: Cells) -> NDArray[np.float64]:
        return self.nats_in_cell(arrays.to_numbers(array), cells[0])

    def nats_in_cell(self, values: Numbers, cells: Cells) -> NDArray[np.float64]:
        """−ln P(value | cell). A value that cannot be drawn costs more than any that can, and more if far out."""
        rows = np.flatnonzero((cells >= 0) & (cells < self.mixture.cells))
        likelihood = self.mixture.likelihood(values[rows], cells[rows])
        low, high = (float(bound) / 4 for bound in self.bounds)
        x = np.nan_to_num(values[rows] / 1.0) / 4
        span, distance = high - low or 1.0, np.abs(x - np.clip(x, low, high))
        unseen = np.log(self.counts.sum()) + UNSEEN_NATS * (np.log(distance + span) - np.log(span))
        nats = np.zeros(len(values))
        nats[rows] = unseen * (likelihood == 0) - np.log(
            np.where(likelihood > 0, likelihood, self.mixture.least_likelihood)
        )
        return nats

    def between(self, low: Any, high: Any) -> tuple[Number, Weights]:
        if self.wraps:
            raise ValueError(f"column {self.name!r} has values from 2^63 up, which ranges do not cover; give values")
        mixture = self.mixture.within(low, high)
        if not len(mixture.mass):
            raise self._empty_range()
        return replace(self, mixture=mixture), {
            0: np.append(mixture.totals / self.mixture.totals, [0] * bool(self.nulls))
        }

    def kept(self) -> str:
        exact = int(np.count_nonzero(self.mixture.components.count == 1))
        kept = [counted(exact, "exact value")] * bool(exact) + ["a histogram"] * (not self.is_enumerated)
        return " and ".join(kept)

    def to_record(self) -> Record:
        mixture, components = self.mixture, self.mixture.components
        return super().to_record() | {
            "edges": self.edges.tolist(),
            "counts": self.counts.tolist(),
            "mixture": {
                "cell": mixture.cell.tolist(),
                "mass": mixture.mass.tolist(),
                "first": components.first.tolist(),
                "stride": components.stride.tolist(),
                "count": components.count.tolist(),
                "scale": components.scale.tolist(),
            },
        }

    @classmethod
    def from_record(cls, name: str, dtype: pa.DataType, record: Record) -> Number:
        own, stored = arrays.number_type(dtype), record["mixture"]
        edges = read_array(record["edges"], own)
        counts = read_array(record["counts"], np.float64, len(edges) + 1)
        types = {"cell": np.int64, "mass": float, "first": own, "stride": own, "count": np.int64, "scale": float}
        cell, mass, *components = (read_array(stored[key], each, len(stored["cell"])) for key, each in types.items())
        if not len(cell) or cell.min() < 0 or cell.max() >= len(counts):
            raise ValueError(f"the values of {name!r} are not in its cells")
        mixture = Mixture(Progressions(*components), cell, mass, len(counts))
        return cls(name, dtype, *row_counts(record), edges, counts, mixture)


def _quantiles(
    points: WeightedValues, kept: slice, cells: int, min_count: int, grid: Numbers | None
) -> tuple[Numbers, Mixture]:
    """Cells that follow the data. Of a few codes or counts, each that may be kept has a cell to itself."""
    inside = points[kept]
    frequent = np.flatnonzero(inside.support >= min_count)
    recurring = inside.weights[inside.support >= max(min_count, 2)].sum()
    few = len(inside) <= cells and recurring >= 0.9 * inside.weights.sum()
    cuts = unique_cuts(len(inside), frequent, frequent + 1) if few else choose_cuts(inside, cells, min_count)
    edges = edges_at(inside, cuts, min_count)
    if few and len(frequent) == len(inside):
        return edges, Mixture(Progressions.single(inside.values), frequent, inside.weights, len(inside))
    return edges, fit_mixture(points, kept, edges, min_count, grid)


def _uniform(
    points: WeightedValues, kept: slice, cells: int, half: float | None, dtype: pa.DataType
) -> tuple[Numbers, Mixture]:
    """The paper's Algorithm 1: equal cells [a, b) on [−L, L], or else on the retained range, and flat inside."""
    low, high = (-half, half) if half else points.values[kept][[0, -1]].tolist()
    if arrays.is_real(dtype):
        ends = np.unique(np.linspace(low / 2, high / 2, cells + 1) * 2)
        edges = ends[1:-1]
        components = Progressions.continuous(np.r_[low, edges], np.r_[edges, high])
    else:
        least, most = literals.whole_range(dtype) if half else (low, high)
        low, high = max(int(low), least, -(2**63)), min(int(high), most, 2**63 - 1)
        span = int(high - low) + 1
        edges = np.array([low + span * j // min(cells, span) for j in range(1, min(cells, span))], np.int64)
        components = Progressions.lattice(np.r_[low, edges], np.r_[just_below(edges), high], 1)
    rows = np.bincount(edges.searchsorted(points.values, "right"), points.weights, len(edges) + 1)
    return edges, Mixture(components, np.arange(len(rows)), np.maximum(rows, 0.5), len(rows))

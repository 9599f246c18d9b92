"""A column as the numbers and categories by which it is compared, according to its kind's scale of measurement.

Each function takes the column of all the tables end to end, the real rows first, and gives values in that order.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from sklearn.utils.extmath import randomized_svd

from qtd_ray.codec.arrays import is_text, plain_type, ticks_per_second
from qtd_ray.codec.columns.base import Scale
from qtd_ray.codec.identifiers.forms import is_personal
from qtd_ray.report.rows import Facet, Floats, Subjects, support

Stacked = list[tuple[Facet, Floats]]

_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MOST_COMPONENTS = 8
_COMPONENT_CELLS = 2_000_000


@dataclass(frozen=True, eq=False)
class Support:
    """A column, and how many real subjects have its values. The report names only those of ``min_count`` or more."""

    column: pa.ChunkedArray
    real_rows: int
    subjects: Subjects
    min_count: int

    @cached_property
    def counts(self) -> NDArray[np.int64]:
        """For each row of all the tables, how many real subjects have its value, up to one more than ``min_count``."""
        codes = self.column.dictionary_encode().combine_chunks().indices.fill_null(-1).to_numpy() + 1
        counts = np.zeros(codes.max() + 1, np.int64)
        counts[codes[: self.real_rows]] = support(codes[: self.real_rows], self.subjects, self.min_count + 1)
        return counts[codes] * (codes > 0)

    @property
    def repeats_rare(self) -> NDArray[np.bool_]:
        """Whether some real subjects have each row's value, but too few. A real row does not count its own subject."""
        others = self.counts - (np.arange(len(self.column)) < self.real_rows)
        return (others > 0) & (others < self.min_count)


def stack(parts: list[pa.ChunkedArray], scale: Scale) -> pa.ChunkedArray:
    """One column of all the tables, in a type that holds them all."""
    common = plain_type(parts[0].type)
    if scale == "vector":
        common = pa.large_list(pa.float64())
    elif is_text(common) or pa.types.is_null(common):
        common = pa.large_string()
    elif scale == "quantitative" and not pa.types.is_temporal(common):
        common = pa.float64()
    return pa.chunked_array([chunk for part in parts for chunk in part.cast(common, safe=False).chunks], common)


def of(name: str, support: Support, scale: Scale) -> Stacked:
    """The facets of a column."""
    column = support.column
    match scale:
        case "nominal":
            return _category(name, support)
        case "quantitative":
            return _temporal(name, column) if pa.types.is_temporal(column.type) else [(Facet(name), _floats(column))]
        case "vector":
            return _vector(name, column)
        case "identifier":
            return _presence(name, column)


def _presence(name: str, column: pa.ChunkedArray) -> Stacked:
    """Only whether the column is null, if it ever is."""
    return [(Facet(name, "nulls", ("present",)), np.where(column.is_null(), np.nan, 0))] if column.null_count else []


def _category(name: str, support: Support) -> Stacked:
    """The values that may be shown, commonest first. The rest, and any placeholder for them, are one."""
    column, real = support.column, slice(support.real_rows)
    enough = support.counts[real] >= (1 if pa.types.is_boolean(column.type) else support.min_count)
    found = column[real].filter(enough).value_counts().sort("descending", by="counts")
    values = found.field("values")
    values = values.filter(pa.array([not is_personal(str(each)) for each in values.to_pylist()], pa.bool_()))
    codes = pc.index_in(column, values).fill_null(len(values)).to_numpy()
    return [(Facet(name, labels=tuple(map(str, values.to_pylist()))), np.where(column.is_null(), np.nan, codes))]


def _temporal(name: str, column: pa.ChunkedArray) -> Stacked:
    """A duration in seconds; a time in hours; a date by the local calendar, with its weekday and any time of day."""
    if pa.types.is_duration(column.type):
        return [(Facet(name), _floats(column.cast(pa.int64())) / ticks_per_second(column.type))]
    if pa.types.is_time(column.type):
        return [(Facet(name), _floats(column.cast(pa.time64("ns")).cast(pa.int64())) / 3600e9)]
    column = column.cast(pa.timestamp("ms")) if pa.types.is_date(column.type) else pc.local_timestamp(column)
    ticks, per_hour = _floats(column.cast(pa.int64())), 3600 * ticks_per_second(column.type)
    days, within = np.divmod(ticks, 24 * per_hour)
    facets = [(Facet(name, dated=True), ticks / (24 * per_hour)), (Facet(name, "weekday", _WEEKDAYS), (days + 3) % 7)]
    return [*facets, (Facet(name, "hour"), within / per_hour)] if (within > 0).any() else facets


def _vector(name: str, column: pa.ChunkedArray) -> Stacked:
    """The entries of a short vector; of a long one, its principal components and the length of what they leave."""
    known = column.is_valid().to_numpy()
    lengths = pc.unique(pc.list_value_length(column).drop_null())
    if len(lengths) > 1:
        raise ValueError(f"the vectors of column {name!r} differ in length: {lengths[0]} and {lengths[1]}")
    entries = _floats(pc.list_flatten(column)).reshape(known.sum(), -1 if known.any() else 1)
    parts = {f"[{k}]": entry for k, entry in enumerate(entries.T)}
    if len(parts) > _MOST_COMPONENTS:
        parts = _components(np.where(np.isfinite(entries), entries, 0))
    values = np.full((len(parts), len(column)), np.nan)
    values[:, known] = list(parts.values())
    return [(Facet(name, part), row) for part, row in zip(parts, values, strict=True)]


def _components(entries: Floats) -> dict[str, Floats]:
    # Fitted to all the tables alike: fitted to the real rows alone, they would fit those better than fresh ones.
    probe = entries[:: -(-entries.size // _COMPONENT_CELLS)]
    centre = probe.mean(axis=0)
    axes = randomized_svd(probe - centre, _MOST_COMPONENTS - 1, random_state=0)[2]
    # einsum, unlike a matrix product, rounds equal rows equally, so that copies stay exact.
    centred = entries - centre
    along = np.einsum("kd,bd->kb", axes, centred)
    rest = np.einsum("bd,bd->b", centred, centred) - np.einsum("kb,kb->b", along, along)
    # Rounding keeps a remainder of next to nothing from being compared as if it were data.
    rest = np.where(rest > 1e-9 * (along**2).sum(axis=0), rest, 0)
    return {f"component {k + 1}": row for k, row in enumerate(along)} | {"remainder": np.sqrt(rest)}


def _floats(column: pa.ChunkedArray) -> Floats:
    return column.cast(pa.float64(), safe=False).to_numpy()

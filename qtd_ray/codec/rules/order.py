"""Rules ``a <= b`` and ``a < b``: what they add to the encoding.

Both columns keep their fields, so that either can be given, and the gap b − a becomes one more. The model thus learns
that a trip takes minutes, although a cell of its start spans days. `settle` makes values that obey the rules.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
import pyarrow as pa

from qtd_ray.bits import FREE, Cells, Field
from qtd_ray.codec import arrays
from qtd_ray.codec.arrays import Mask, Numbers
from qtd_ray.codec.columns.numeric import Number
from qtd_ray.codec.config import Below, CodecConfig
from qtd_ray.codec.numbers.cells import retained
from qtd_ray.codec.numbers.digits import UNROUNDED, roundness, scale_for, shared_step
from qtd_ray.codec.numbers.sketch import Sketch


def ascending(rules: Sequence[Below]) -> tuple[str, ...]:
    """The columns of these rules, each after all that are below it."""
    sorter: TopologicalSorter[str] = TopologicalSorter()
    for rule in rules:
        sorter.add(rule.high, rule.low)
    try:
        return tuple(sorter.static_order())
    except CycleError as error:
        raise ValueError(f"the rules go round in a circle, {' < '.join(error.args[1])}; leave one out") from None


def common_type(rules: Sequence[Below], schema: pa.Schema) -> pa.DataType:
    """The type in which the columns of these rules are compared."""
    kinds = {name: arrays.plain_type(schema.field(name).type) for name in ascending(rules)}
    distinct = set(kinds.values())
    if len(distinct) == 1 and all(map(arrays.is_ordered, distinct)):
        return distinct.pop()
    if all(map(arrays.is_number, distinct)):
        return pa.int64() if all(map(pa.types.is_integer, distinct)) else pa.float64()
    finest = max(distinct, key=lambda kind: arrays.ticks_per_day(kind) if pa.types.is_temporal(kind) else 0)
    zoned = {bool(getattr(kind, "tz", None)) for kind in distinct}
    families = arrays.is_moment, pa.types.is_time, pa.types.is_duration
    if len(zoned) == 1 and any(all(map(family, distinct)) for family in families):
        return finest
    described = " and ".join(f"{name!r} ({kind})" for name, kind in kinds.items())
    raise ValueError(f"a rule cannot compare {described}; it takes numbers, or dates that all have a zone or none")


def convert(values: Numbers, source: pa.DataType, target: pa.DataType) -> Numbers:
    """The numbers of one type as those of another, rounded if it is coarser."""
    if source == target or (arrays.is_real(source) and target == pa.float64()):
        return values
    if pa.types.is_decimal(source) and target == pa.float64():
        return values / 10.0**source.scale
    return arrays.to_numbers(arrays.from_numbers(values, source).cast(target, safe=False))


def difference(low: Numbers, high: Numbers) -> Numbers:
    """high − low; between decimal floats, without the noise of binary arithmetic.

    >>> difference(np.array([0.1]), np.array([0.3])).tolist()
    [0.2]
    """
    if low.dtype.kind != "f":
        return high - low
    gap = np.nan_to_num(high) / 2 - np.nan_to_num(low) / 2
    gap = gap.clip(-8e307, 8e307) * 2
    decimal = np.flatnonzero((roundness(low) != UNROUNDED) & (roundness(high) != UNROUNDED))
    scale = scale_for(np.maximum(np.abs(low), np.abs(high))[decimal], 14)
    gap[decimal] = np.rint(gap[decimal] * scale) / scale
    return gap


def _gaps(rule: Below, table: Mapping[str, pa.Array], kind: pa.DataType) -> tuple[Numbers, Mask, Mask]:
    """Each row's gap, whether it has both values, and whether they obey the rule."""
    sides = table[rule.low], table[rule.high]
    low, high = (convert(arrays.to_numbers(side), side.type, kind) for side in sides)
    both = arrays.present(sides[0]) & arrays.present(sides[1])
    return difference(low, high), both, both & (low < high if rule.strict else low <= high)


def measure_order(
    rules: Sequence[Below], table: Mapping[str, pa.Array], kind: pa.DataType, cap: int
) -> Iterator[tuple[tuple[str, Below], Sketch]]:
    """For each rule, the gaps of the rows that obey it, and a count of those that do not."""
    for rule in rules:
        gaps, both, obeyed = _gaps(rule, table, kind)
        yield ("gap", rule), Sketch.of(gaps[obeyed], cap)
        yield ("broken", rule), Sketch.of(np.zeros((both & ~obeyed).sum(), np.int64), cap)


@dataclass(frozen=True, eq=False)
class Order:
    """Rules that are linked by their columns.

    Attributes:
        rules: The rules.
        type: The type in which values are compared.
        gaps: For each rule, its gap, which is null unless the row has both values and obeys; None if hardly any does.
        steps: For each of `names`, the `shared_step` of its values.
        coarseness: For each, its rank by how few distinct values it has.
    """

    rules: tuple[Below, ...]
    type: pa.DataType
    gaps: tuple[Number | None, ...]
    steps: tuple[tuple[int, int, int] | None, ...]
    coarseness: Numbers

    @classmethod
    def fit(
        cls,
        rules: tuple[Below, ...],
        schema: pa.Schema,
        parts: Mapping[Any, Any],
        rows: int,
        bits: int,
        config: CodecConfig,
    ) -> Order:
        kind, config = common_type(rules, schema), replace(config, grid="quantile", half_width=None)
        lane = pa.float64() if arrays.is_real(kind) else pa.int64()
        gaps = tuple(Number.fit(str(rule), lane, parts["gap", rule], rows, bits, config) for rule in rules)
        values = []
        for name in ascending(rules):
            points, own = parts["value", name].points(), arrays.plain_type(schema.field(name).type)
            values.append(convert(points[retained(points, config.min_count)].values, own, kind))
        coarseness = np.argsort(np.argsort([-len(each) for each in values], kind="stable"))
        return cls(rules, kind, gaps, tuple(map(shared_step, values)), coarseness)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return ascending(self.rules)

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        return tuple(gap.fields[0] if gap else Field(np.ones(1)) for gap in self.gaps)

    def encode(self, table: Mapping[str, pa.Array], known: Mapping[str, Mask] | None = None) -> Cells:
        """(rules, B) cells, and `FREE` where a side is not ``known``."""
        cells = []
        for rule, gap in zip(self.rules, self.gaps, strict=True):
            values, _, obeyed = _gaps(rule, table, self.type)
            own = gap.cells_of(values, obeyed) if gap else np.zeros(len(values), np.int32)
            cells.append(np.where(known[rule.low] & known[rule.high], own, FREE) if known else own)
        return np.array(cells, np.int32)

    def broken(self, table: Mapping[str, pa.Array]) -> Mask:
        """Which rows break a rule."""
        return np.any([both & ~obeyed for _, both, obeyed in (_gaps(rule, table, self.type) for rule in self.rules)], 0)

"""Dates and timestamps as three fields: the local day, its weekday, and the time of day.

A cell of days spans weeks, so the model could not otherwise know of weekends or office hours.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from qtd_ray.bits import FREE, Cells, Field
from qtd_ray.codec import arrays
from qtd_ray.codec.arrays import Mask, Numbers
from qtd_ray.codec.columns.base import Weights, field_of
from qtd_ray.codec.columns.numeric import Number, Quantity
from qtd_ray.codec.config import CodecConfig
from qtd_ray.codec.numbers.cells import outer_limits, retained
from qtd_ray.codec.numbers.law import Law, Runs
from qtd_ray.codec.numbers.sketch import Sketch

_EVERY_DAY = np.ones(7, bool)


def day_and_time(instants: Numbers, kind: pa.DataType) -> tuple[Numbers, Numbers]:
    """Days since 1970 and ticks since midnight, on the clocks of the column's zone."""
    if getattr(kind, "tz", None):
        instants = arrays.to_numbers(pc.local_timestamp(arrays.from_numbers(instants, kind)))
    return np.divmod(instants, arrays.ticks_per_day(kind))


def _instants(days: Numbers, times: Numbers, kind: pa.DataType) -> Numbers:
    local = days * arrays.ticks_per_day(kind) + times
    if not getattr(kind, "tz", None):
        return local
    naive = arrays.from_numbers(local, pa.timestamp(kind.unit))
    return arrays.to_numbers(pc.assume_timezone(naive, kind.tz, ambiguous="earliest", nonexistent="latest"))


def _weekday(days: Numbers) -> Numbers:
    return (days + 3) % 7  # Monday is 0.


def _by_weekday(law: Law, weekdays: Mask = _EVERY_DAY) -> Law:
    """A law of days in which cell 7·c + w is weekday w of cell c. Each run's rows go to the given ``weekdays``."""
    runs = law.runs
    parts = Runs.concatenate(
        [Runs(runs.at(j), 7 * runs.stride, (runs.count + 6 - j) // 7, runs.scale) for j in range(7)]
    )
    days = (parts.count * weekdays[_weekday(parts.first)]).reshape(7, -1)
    mass = law.mass * days / np.maximum(days.sum(0), 1)
    return Law.of(parts, 7 * np.tile(law.cell, 7) + _weekday(parts.first), mass.ravel(), 7 * law.cells)


@dataclass(frozen=True, eq=False)
class _Days:
    """The days that may go with some times of day."""

    law: Law

    @cached_property
    def by_weekday(self) -> Law:
        return _by_weekday(self.law)

    def draw(self, cells: Cells, weekdays: Cells, rng: np.random.Generator) -> Numbers:
        """A day in each cell, on that weekday if the cell has one."""
        both = 7 * cells + weekdays % 7
        days = self.by_weekday.draw(both, rng)
        lacking = np.flatnonzero((self.by_weekday.totals[both] == 0) | (weekdays == 7))
        days[lacking] = self.law.draw(cells[lacking], rng)
        return days


@dataclass(frozen=True, eq=False)
class Moment(Quantity):
    """A date or a timestamp. A field that tells nothing, such as a date's time of day, has one cell.

    Attributes:
        day: Days since 1970.
        weekdays: The training rows of each weekday; empty if every day has a cell of its own.
        time: Ticks since midnight.
        low: The first instant that can be drawn.
        high: The last.
    """

    day: Number
    weekdays: NDArray[np.float64]
    time: Number
    low: int
    high: int

    @classmethod
    def fit(
        cls, name: str, kind: pa.DataType, sketches: list[Sketch], rows: int, bits: int, config: CodecConfig
    ) -> Moment | None:
        """From the sketches of the instants, the days and the times; None if every value is an extreme."""
        instants, days = sketches[0].points(), sketches[1].points()
        day = Number.fit(name, pa.date32(), sketches[1], rows, bits, config)
        time = Number.fit(name, pa.duration(getattr(kind, "unit", "ms")), sketches[2], rows, bits, config)
        kept = retained(instants, config.min_count)
        if day is None or time is None or not len(instants[kept]):
            return None
        weekdays = np.zeros(0) if day.law.single.all() else np.bincount(_weekday(days.values), days.weights, 7)
        if not weekdays.all():
            split = _by_weekday(day.law, weekdays > 0)
            law = replace(split, cell=split.cell // 7, cells=day.law.cells)
            day = replace(day, law=law) if law.totals.all() else day
        time = time if time.law.cells > 1 else replace(time, nulls=0)
        low, high = (int(limit[0]) for limit in outer_limits(instants, kept, config.min_count))
        withheld = round(instants.weights.sum() - instants[kept].weights.sum())
        whole = cls(name, kind, day.nulls, withheld, day, weekdays.astype(float), time, low, high)
        if not (parts := whole._parts):
            return None
        ends = np.array([[(days.law.bounds[end], times.bounds[end]) for end in (0, 1)] for times, days in parts])
        reached = _instants(ends[..., 0].ravel(), ends[..., 1].ravel(), kind)
        return replace(whole, low=max(low, int(reached.min())), high=min(high, int(reached.max())))

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        weekday = field_of(self.weekdays, self.nulls, ordered=True) if len(self.weekdays) else Field(np.ones(1))
        return (*self.day.fields, weekday, *self.time.fields)

    @property
    def bounds(self) -> tuple[Any, Any]:
        return self.low, self.high

    @cached_property
    def _parts(self) -> list[tuple[Law, _Days]]:
        """Up to three stretches of the day, each with its days: the bounds cut into the first day and the last."""
        (first, last), (start, end) = (each.tolist() for each in day_and_time(np.array(self.bounds), self.type))
        parts = []
        for early, late in pairwise(sorted({0, start, end + 1, arrays.ticks_per_day(self.type)})):
            times = self.time.law.within(early, late - 1)
            days = self.day.law.within(first + (early < start), last - (early > end))
            if len(times.mass) and len(days.mass):
                parts.append((times, _Days(days)))
        return parts

    @cached_property
    def _times(self) -> Law:
        """The law of the time of day within the bounds. Its null cell is empty, so any time is drawn for it."""
        laws = [times for times, _ in self._parts]
        mass = np.concatenate([times.mass * days.law.mass.sum() for times, days in self._parts])
        runs, cell = Runs.concatenate([law.runs for law in laws]), np.concatenate([law.cell for law in laws])
        return Law.of(runs, cell, mass, self.fields[2].size)

    def encode(self, array: pa.Array) -> Cells:
        valid, (days, times) = arrays.present(array), day_and_time(arrays.to_numbers(array), self.type)
        weekdays = np.where(valid, _weekday(days), 7 if self.nulls else FREE) * bool(len(self.weekdays))
        return np.stack([self.day.cells_of(days, valid), weekdays, self.time.cells_of(times, valid)], dtype=np.int32)

    def draw(self, cells: Cells, rng: np.random.Generator) -> tuple[Numbers, Mask | None]:
        times = self._times.draw(cells[2], rng)
        days, day_cells = np.zeros_like(times), np.minimum(cells[0], self.day.law.cells - 1)
        for law, allowed in self._parts:
            rows = np.flatnonzero((times >= law.bounds[0]) & (times <= law.bounds[1]))
            if len(rows) and len(self.weekdays):
                days[rows] = allowed.draw(day_cells[rows], cells[1, rows], rng)
            elif len(rows):
                days[rows] = allowed.law.draw(day_cells[rows], rng)
        # Only the hour that clocks repeat in autumn can fall outside.
        instants = np.clip(_instants(days, times, self.type), self.low, self.high)
        return instants, cells[0] < self.day.law.cells if self.nulls else None

    @property
    def spikes(self) -> Numbers:
        return _instants(self.day.spikes, self.time.spikes, self.type) if self.listed else super().spikes

    @property
    def listed(self) -> bool:
        return self.day.listed and self.time.listed and self.time.law.cells == 1

    def supports(self, values: Numbers) -> Mask:
        days, times = day_and_time(values, self.type)
        return self.day.supports(days) & self.time.supports(times)

    def nats(self, array: pa.Array, cells: Cells) -> NDArray[np.float64]:
        days, times = day_and_time(arrays.to_numbers(array), self.type)
        day, day_cells = self.day, cells[0]
        if len(self.weekdays):
            day, day_cells = replace(day, law=_by_weekday(day.law)), 7 * cells[0] + cells[1] % 7
        return (day.surprise(days, day_cells) + self.time.surprise(times, cells[2])) * arrays.present(array)

    def log_chance(self, array: pa.Array, cells: Cells) -> NDArray[np.float64]:
        # The weekday follows from the day, so it has no share in this.
        days, times = day_and_time(arrays.to_numbers(array), self.type)
        of_time = np.log(self.fields[2].prior[cells[2]]) - self.time.surprise(times, cells[2])
        return (
            np.log(self.fields[0].prior[cells[0]]) - self.day.surprise(days, cells[0]) + of_time * arrays.present(array)
        )

    def between(self, low: Any, high: Any) -> tuple[Moment, Weights]:
        """The evidence is exact for each field alone. Drawing then keeps the fields that fit together."""
        part = replace(self, low=max(low, self.low), high=min(high, self.high))
        if part.low > part.high or not part._parts:
            raise self._empty_range()
        day_rows = sum(days.law.totals * times.mass.sum() for times, days in part._parts)
        weights = {
            0: day_rows / self.day.law.totals,
            2: part._times.totals[: self.time.law.cells] / self.time.law.totals,
        }
        if len(self.weekdays):
            # Each day counts in full, however little of it is in the range: the time of day accounts for that.
            touched = np.max([days.by_weekday.totals for _, days in part._parts], axis=0).reshape(-1, 7).sum(0)
            reached = _by_weekday(self.day.law).totals.reshape(-1, 7)[day_rows > 0].sum(0)
            weights[1] = touched / np.where(reached > 0, reached, 1)
        return part, {j: np.pad(w / w.max(), (0, self.fields[j].size - len(w))) for j, w in weights.items()}

    def filled(self) -> Weights:
        return {
            j: np.arange(each.size) < each.ordered for j, each in enumerate(self.fields) if self.nulls and each.size > 1
        }

    def details(self) -> dict[str, Any]:
        return super().details() | {"kind": "timestamp"}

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
from qtd_ray.codec.calendars.grids import find_grid
from qtd_ray.codec.columns.base import Weights, field_of, row_counts
from qtd_ray.codec.columns.numeric import Number
from qtd_ray.codec.columns.ordered import OrderedColumn
from qtd_ray.codec.numbers.cells import outer_limits, retained
from qtd_ray.codec.numbers.mixture import Mixture, Progressions
from qtd_ray.codec.numbers.sketch import Distribution
from qtd_ray.codec.numbers.tally import Tally
from qtd_ray.codec.records import Record, read_array
from qtd_ray.codec.summary import ColumnSummary, FitSettings, Statistic

_EVERY_DAY = np.ones(7, bool)


def day_and_time(instants: Numbers, dtype: pa.DataType) -> tuple[Numbers, Numbers]:
    """Days since 1970 and ticks since midnight, on the clocks of the column's zone."""
    if getattr(dtype, "tz", None):
        instants = arrays.to_numbers(pc.local_timestamp(arrays.from_numbers(instants, dtype)))
    return np.divmod(instants, arrays.ticks_per_day(dtype))


def _instants(days: Numbers, times: Numbers, dtype: pa.DataType) -> Numbers:
    local = days * arrays.ticks_per_day(dtype) + times
    if not getattr(dtype, "tz", None):
        return local
    naive = arrays.from_numbers(local, pa.timestamp(dtype.unit))
    return arrays.to_numbers(pc.assume_timezone(naive, dtype.tz, ambiguous="earliest", nonexistent="latest"))


def _time_type(dtype: pa.DataType) -> pa.DataType:
    return pa.duration(getattr(dtype, "unit", "ms"))


def _weekday(days: Numbers) -> Numbers:
    return (days + 3) % 7  # Monday is 0.


def _by_weekday(mixture: Mixture, weekdays: Mask = _EVERY_DAY) -> Mixture:
    """A mixture of days with each cell c split into cells 7·c + weekday. All its mass goes to these ``weekdays``."""
    components = mixture.components
    parts = Progressions.concatenate(
        [
            Progressions(components.at(j), 7 * components.stride, (components.count + 6 - j) // 7, components.scale)
            for j in range(7)
        ]
    )
    days = (parts.count * weekdays[_weekday(parts.first)]).reshape(7, -1)
    mass = mixture.mass * days / np.maximum(days.sum(0), 1)
    return Mixture.of(parts, 7 * np.tile(mixture.cell, 7) + _weekday(parts.first), mass.ravel(), 7 * mixture.cells)


@dataclass(frozen=True, eq=False)
class CalendarSummary:
    """The local days of a column, and its times of day."""

    days: Distribution
    times: Distribution


@dataclass(frozen=True, eq=False)
class CalendarStats:
    days: Statistic
    times: Statistic

    def merge(self, other: CalendarStats) -> CalendarStats:
        return CalendarStats(self.days.merge(other.days), self.times.merge(other.times))

    def summary(self) -> CalendarSummary:
        return CalendarSummary(self.days.summary(), self.times.summary())


@dataclass(frozen=True, eq=False)
class _Days:
    """The days that can be drawn with some interval of the time of day."""

    mixture: Mixture

    @cached_property
    def by_weekday(self) -> Mixture:
        return _by_weekday(self.mixture)

    def draw(self, cells: Cells, weekdays: Cells, rng: np.random.Generator) -> Numbers:
        """A day in each cell, on that weekday if the cell has one."""
        both = 7 * cells + weekdays % 7
        days = self.by_weekday.draw(both, rng)
        lacking = np.flatnonzero((self.by_weekday.totals[both] == 0) | (weekdays == 7))
        days[lacking] = self.mixture.draw(cells[lacking], rng)
        return days


@dataclass(frozen=True, eq=False)
class Timestamp(OrderedColumn):
    """A date or a timestamp. A field that never varies, such as a date's time of day, has one cell.

    Attributes:
        day: Days since 1970.
        weekdays: The training rows of each weekday; empty if every day has a cell of its own, or the cycle is monthly.
        time: Ticks since midnight.
        low: The first instant that can be drawn.
        high: The last.
        cycle: That of the `Grid` that the days keep to, if they have one.
    """

    kind = "timestamp"

    day: Number
    weekdays: NDArray[np.float64]
    time: Number
    low: int
    high: int
    cycle: str = ""

    @classmethod
    def is_default_for(cls, dtype: pa.DataType) -> bool:
        return arrays.is_datetime(dtype)

    @classmethod
    def measure(cls, name: str, column: pa.ChunkedArray, plain: pa.Array, tally: Tally) -> CalendarStats:
        days, times = day_and_time(arrays.to_numbers(plain.drop_null()), plain.type)
        return CalendarStats(tally.sketch(days), tally.sketch(times))

    @classmethod
    def fit(cls, summary: ColumnSummary, settings: FitSettings) -> Timestamp | None:
        name, dtype, calendar = summary.name, summary.type, summary.part(CalendarSummary)
        instants, days = summary.numbers.points, calendar.days.points
        grid = find_grid(days, settings.min_count) if settings.grid == "quantile" else None
        day = Number.of(name, pa.date32(), calendar.days, summary.rows, settings, grid.days if grid else None)
        time = Number.of(name, _time_type(dtype), calendar.times, summary.rows, settings)
        kept = retained(instants, settings.min_count)
        if day is None or time is None or not len(instants[kept]):
            return None
        rows, cycle = days.weights * calendar.days.unit, grid.cycle if grid else ""
        # A cell has few monthly dates, so a weekday that was drawn would often leave it only strays.
        incidental = day.is_enumerated or cycle == "monthly"
        weekdays = np.zeros(0) if incidental else np.bincount(_weekday(days.values), rows, 7)
        if not weekdays.all():
            split = _by_weekday(day.mixture, weekdays > 0)
            mixture = replace(split, cell=split.cell // 7, cells=day.mixture.cells)
            day = replace(day, mixture=mixture) if mixture.totals.all() else day
        time = time if time.mixture.cells > 1 else replace(time, nulls=0)
        low, high = (int(limit[0]) for limit in outer_limits(instants, kept, settings.min_count))
        withheld = round((instants.weights.sum() - instants[kept].weights.sum()) * summary.numbers.unit)
        whole = cls(name, dtype, day.nulls, withheld, day, weekdays.astype(float), time, low, high, cycle)
        if not (parts := whole._parts):
            return None
        ends = np.array([[(days.mixture.bounds[end], times.bounds[end]) for end in (0, 1)] for times, days in parts])
        reached = _instants(ends[..., 0].ravel(), ends[..., 1].ravel(), dtype)
        return replace(whole, low=max(low, int(reached.min())), high=min(high, int(reached.max())))

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        weekday = field_of(self.weekdays, self.nulls, ordered=True) if len(self.weekdays) else Field(np.ones(1))
        return (*self.day.fields, weekday, *self.time.fields)

    @property
    def bounds(self) -> tuple[Any, Any]:
        return self.low, self.high

    @cached_property
    def _parts(self) -> list[tuple[Mixture, _Days]]:
        """Up to three intervals of the day, each with its days, since the bounds cut the first day and the last."""
        (first, last), (start, end) = (each.tolist() for each in day_and_time(np.array(self.bounds), self.type))
        parts = []
        for early, late in pairwise(sorted({0, start, end + 1, arrays.ticks_per_day(self.type)})):
            times = self.time.mixture.within(early, late - 1)
            days = self.day.mixture.within(first + (early < start), last - (early > end))
            if len(times.mass) and len(days.mass):
                parts.append((times, _Days(days)))
        return parts

    @cached_property
    def _times(self) -> Mixture:
        """The times of day within the bounds. Its null cell is empty, so any time is drawn for it."""
        mixtures = [times for times, _ in self._parts]
        mass = np.concatenate([times.mass * days.mixture.mass.sum() for times, days in self._parts])
        components, cell = (
            Progressions.concatenate([mixture.components for mixture in mixtures]),
            np.concatenate([mixture.cell for mixture in mixtures]),
        )
        return Mixture.of(components, cell, mass, self.fields[2].size)

    def encode(self, array: pa.Array) -> Cells:
        valid, (days, times) = arrays.present(array), day_and_time(arrays.to_numbers(array), self.type)
        weekdays = np.where(valid, _weekday(days), 7 if self.nulls else FREE) * bool(len(self.weekdays))
        return np.stack([self.day.cells_of(days, valid), weekdays, self.time.cells_of(times, valid)], dtype=np.int32)

    def draw(self, cells: Cells, rng: np.random.Generator) -> tuple[Numbers, Mask | None]:
        times = self._times.draw(cells[2], rng)
        days, day_cells = np.zeros_like(times), np.minimum(cells[0], self.day.mixture.cells - 1)
        for mixture, allowed in self._parts:
            rows = np.flatnonzero((times >= mixture.bounds[0]) & (times <= mixture.bounds[1]))
            if len(rows) and len(self.weekdays):
                days[rows] = allowed.draw(day_cells[rows], cells[1, rows], rng)
            elif len(rows):
                days[rows] = allowed.mixture.draw(day_cells[rows], rng)
        # Only the hour that clocks repeat in autumn can fall outside.
        instants = np.clip(_instants(days, times, self.type), self.low, self.high)
        return instants, cells[0] < self.day.mixture.cells if self.nulls else None

    @property
    def spikes(self) -> Numbers:
        return _instants(self.day.spikes, self.time.spikes, self.type) if self.is_enumerated else super().spikes

    @property
    def is_enumerated(self) -> bool:
        return self.day.is_enumerated and self.time.is_enumerated and self.time.mixture.cells == 1

    @property
    def options(self) -> Numbers | None:
        if not self.cycle or not self.time.is_enumerated or self.time.mixture.cells > 1:
            return super().options
        return _instants(self._grid, self.time.spikes, self.type)

    def on_grid(self, values: Numbers) -> Numbers:
        if not self.cycle or not len(grid := self._grid):
            return values
        days, times = day_and_time(values, self.type)
        return _instants(grid[((grid[1:] + grid[:-1]) / 2).searchsorted(days)], times, self.type)

    @cached_property
    def _grid(self) -> Numbers:
        """The days that can be drawn, but for strays that do not recur."""
        return np.unique(self.day.mixture.components.first[self.day.mixture.components.count == 1])

    def supports(self, values: Numbers) -> Mask:
        days, times = day_and_time(values, self.type)
        return self.day.supports(days) & self.time.supports(times)

    def nats(self, array: pa.Array, cells: Cells) -> NDArray[np.float64]:
        days, times = day_and_time(arrays.to_numbers(array), self.type)
        day, day_cells = self.day, cells[0]
        if len(self.weekdays):
            day, day_cells = replace(day, mixture=_by_weekday(day.mixture)), 7 * cells[0] + cells[1] % 7
        return (day.nats_in_cell(days, day_cells) + self.time.nats_in_cell(times, cells[2])) * arrays.present(array)

    def log_probability(self, array: pa.Array, cells: Cells) -> NDArray[np.float64]:
        # The weekday follows from the day, so it has no share in this.
        days, times = day_and_time(arrays.to_numbers(array), self.type)
        day_prior, time_prior = (self.fields[j].prior[cells[j]] for j in (0, 2))
        of_day = np.log(day_prior) - self.day.nats_in_cell(days, cells[0])
        of_time = np.log(time_prior) - self.time.nats_in_cell(times, cells[2])
        return of_day + of_time * arrays.present(array)

    def between(self, low: Any, high: Any) -> tuple[Timestamp, Weights]:
        """The evidence is exact for each field alone. Drawing then keeps the fields that fit together."""
        part = replace(self, low=max(low, self.low), high=min(high, self.high))
        if part.low > part.high or not part._parts:
            raise self._empty_range()
        day_rows = sum(days.mixture.totals * times.mass.sum() for times, days in part._parts)
        weights = {
            0: day_rows / self.day.mixture.totals,
            2: part._times.totals[: self.time.mixture.cells] / self.time.mixture.totals,
        }
        if len(self.weekdays):
            # Each day counts in full, however little of it is in the range: the time of day accounts for that.
            touched = np.max([days.by_weekday.totals for _, days in part._parts], axis=0).reshape(-1, 7).sum(0)
            reached = _by_weekday(self.day.mixture).totals.reshape(-1, 7)[day_rows > 0].sum(0)
            weights[1] = touched / np.where(reached > 0, reached, 1)
        return part, {j: np.pad(w / w.max(), (0, self.fields[j].size - len(w))) for j, w in weights.items()}

    def not_null(self) -> Weights:
        return {
            j: np.arange(each.size) < each.ordered for j, each in enumerate(self.fields) if self.nulls and each.size > 1
        }

    def kept(self) -> str:
        days = f"frequent values and a histogram on a {self.cycle} grid" if self.cycle else self.day.kept()
        days = self.day.kept() if self.day.is_enumerated else days
        return f"of the days, {days}" + f"; of the times, {self.time.kept()}" * (self.time.mixture.cells > 1)

    def to_record(self) -> Record:
        parts = {"day": self.day.to_record(), "weekdays": self.weekdays.tolist(), "time": self.time.to_record()}
        cycle = {"cycle": self.cycle} if self.cycle else {}
        return super().to_record() | parts | {"min": self.low, "max": self.high} | cycle

    @classmethod
    def from_record(cls, name: str, dtype: pa.DataType, record: Record) -> Timestamp:
        day = Number.from_record(name, pa.date32(), record["day"])
        weekdays = read_array(record["weekdays"], np.float64, 7 if record["weekdays"] else 0)
        time = Number.from_record(name, _time_type(dtype), record["time"])
        low, high, cycle = int(record["min"]), int(record["max"]), str(record.get("cycle", ""))
        return cls(name, dtype, *row_counts(record), day, weekdays, time, low, high, cycle)

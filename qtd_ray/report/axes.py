"""Bins and ticks for a chart. An axis ends at round numbers short of the real extremes, and so gives none away."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qtd_ray.report.rows import LARGEST, Floats

Tick = tuple[float, str]
"""A place along an axis, from 0 to 1, and its label."""

_TAIL = 0.005
_DAY = 86_400


@dataclass(frozen=True)
class Axis:
    """Equal bins on a linear or logarithmic scale. The outer two also take everything beyond them."""

    start: float
    step: float
    count: int
    log: bool = False

    @classmethod
    def over(cls, real: Floats, bins: int, hidden: int) -> Axis | None:
        """At most about ``bins`` bins, placed without regard to the ``hidden`` lowest and highest values.

        Returns:
            None if that leaves no values.

        >>> Axis.over(np.append(np.arange(100.0), 1e9), bins=10, hidden=5)
        Axis(start=-0.5, step=9.0, count=11, log=False)
        """
        ordered = np.sort(real[np.isfinite(real)])
        tail = max(hidden, int(_TAIL * len(ordered)))
        body = ordered[tail : len(ordered) - tail].clip(-LARGEST, LARGEST)
        if len(ordered) <= 2 * tail:
            return None
        low, middle, high = body[[0, len(body) // 2, -1]].tolist()
        whole = bool((body == np.rint(body)).all())
        log = low > 0 and high > 100 * low and high > 15 * middle
        if log:
            low, high, whole = math.log10(low), math.log10(high), False
        step = _round_up(max((high - low or abs(high) or 1) / bins, 1 if whole else 0, 1e-13 * abs(high), 1e-300))
        # Edges lie just short of round numbers, so that values on a grid do not fall either side by rounding.
        start = math.floor(low / step) * step - (0.5 if whole else step * 1e-6)
        return cls(start, step, int((high - start) // step) + 1, log)

    def bins(self, values: Floats) -> NDArray[np.intp]:
        """The bin of each value, and -1 for null."""
        with np.errstate(all="ignore"):
            places = ((np.log10(values.clip(0)) if self.log else values) - self.start) / self.step
        return np.where(np.isnan(values), -1, places.clip(0, self.count - 1)).astype(np.intp)

    def ticks(self, dated: bool) -> list[Tick]:
        """A few round numbers, or dates if the values are days since 1970."""
        span = self.step * self.count
        stop = self.start + span
        if self.log:
            powers = range(math.ceil(self.start), math.floor(stop) + 1)
            marks = [(float(power), label(10.0**power, dated)) for power in powers[:: len(powers) // 5 + 1]]
        elif dated:
            marks = _calendar(self.start, stop)
        else:
            unit = 10.0 ** math.floor(math.log10(least := max(span / 5, self.step)))
            gap = next((unit * k for k in (1, 2, 5) if unit * k >= least), unit * 10)
            multiples = range(math.ceil(self.start / gap), math.ceil(stop / gap))
            marks = [(k * gap, label(k * gap)) for k in multiples]
        return [((at - self.start) / span, text) for at, text in marks]


def label(value: float, dated: bool = False) -> str:
    """A number or a date, briefly.

    >>> [label(0.1 + 0.2), label(2010), label(250_000), label(-1.5e6), label(18_690, dated=True)]
    ['0.3', '2010', '250k', '-1.5M', '2021-03-04']
    """
    if dated:
        return str(np.datetime_as_string(np.datetime64(round(value * _DAY), "s"), unit="auto")).replace("T", " ")
    for size, suffix, least in ((1e9, "G", 1e9), (1e6, "M", 1e6), (1e3, "k", 1e4)):
        if least <= abs(value) < 1e12 and value % (size / 10) == 0:
            return f"{value / size:.12g}{suffix}"
    return f"{value:.12g}"


def _round_up(step: float) -> float:
    """To one significant digit."""
    unit = 10.0 ** math.floor(math.log10(step))
    return math.ceil(step / unit - 1e-9) * unit


def _calendar(start: float, stop: float) -> list[tuple[float, str]]:
    """Starts of years, or else of months, days, hours, minutes or seconds: the coarsest of which there are two."""
    first, last = (np.datetime64(math.floor(day * _DAY), "s") for day in (start, stop))
    for unit in "YMDhms":
        after, until = (int(each.astype(f"M8[{unit}]").astype(np.int64)) for each in (first, last))
        marks: NDArray[Any] = np.arange(after + 1, until + 1).astype(f"M8[{unit}]")
        if len(marks) >= 2:
            break
    marks = marks[:: -(-len(marks) // (5 if unit == "Y" else 3)) or 1]
    texts = np.datetime_as_string(marks.astype("M8[m]") if unit == "h" else marks)
    days = marks.astype("M8[s]").astype(float) / _DAY
    return [(day, text.partition("T")[2] or text) for day, text in zip(days.tolist(), texts.tolist(), strict=True)]

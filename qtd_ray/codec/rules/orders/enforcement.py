"""How an order that was found is kept: by exclusions, by a gap if it needs one, and with which exceptions."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, cast

import numpy as np

from qtd_ray.bits import Exclusion
from qtd_ray.codec.calendars.formats import are_placeholders
from qtd_ray.codec.columns.ordered import OrderedColumn
from qtd_ray.codec.records import Record
from qtd_ray.codec.rules.base import Columns, FitContext
from qtd_ray.codec.rules.orders.comparison import Comparison, compared
from qtd_ray.codec.rules.orders.search import Finding
from qtd_ray.codec.rules.quantity import Floats, cell_ends

_MOST_GAPS = 8
"""Each is a field, and has every row decoded by rejection."""
_MOST_STEPS = 256
"""The exclusions of all the orders of a table."""
_LEAST_CHANGE, _LEAST_LOST_EQUALITY = 0.1, 0.02
"""A gap is finer than the cells if drawing inside them moves its distribution function, or its share of 0, so far."""


class Enforcement(NamedTuple):
    """How one comparison is kept.

    Attributes:
        exceptions: The share of the rows that are drawn to break it. With a gap, they are its negative values.
        spared: Without one, the share of the rows that are left as they are drawn, broken or not.
        lift: That of its exclusions.
        steps: The most exclusions that it may have.
    """

    exceptions: float
    spared: float
    lift: float
    steps: int

    def staircase(
        self, comparison: Comparison, columns: Columns, first_field: Mapping[str, int]
    ) -> Iterator[Exclusion]:
        """Each step is the cells of the low column from one up, with those of the high column that lie below it."""
        low, high = (cast(OrderedColumn, columns[name]) for name in (comparison.low, comparison.high))
        below = comparison.fails(cell_ends(low)[0][:, None], cell_ends(high)[1]).sum(1)
        corners = np.flatnonzero(np.diff(below, prepend=0) > 0)
        ours, theirs = (np.arange(column.fields[0].size) for column in (low, high))
        for column, own in ((low, ours), (high, theirs)):
            if column.digits:  # Like null, a placeholder is beyond every step.
                own[np.flatnonzero(are_placeholders(cell_ends(column)[0]))] = len(own)
        for cell in corners[:: max(1, -(-len(corners) // self.steps))]:
            cells = {low.name: (ours >= cell) & (ours < len(below)), high.name: theirs < below[cell]}
            if all(own.any() for own in cells.values()):
                yield Exclusion({first_field[name]: own for name, own in cells.items()}, self.lift)

    def to_record(self) -> Record:
        return {"exceptions": self.exceptions, "spared": self.spared, "lift": self.lift, "steps": self.steps}

    @classmethod
    def from_record(cls, record: Record) -> Enforcement:
        return cls(float(record["exceptions"]), float(record["spared"]), float(record["lift"]), int(record["steps"]))


def fit_enforcements(
    found: Sequence[Finding], context: FitContext
) -> tuple[dict[Comparison, Enforcement], set[Comparison]]:
    """The enforcement of each comparison, and those that need a gap."""
    rng, enforcements, gapped = np.random.default_rng(0), {}, set[Comparison]()
    for each in found:
        real, redrawn = _gaps(each.comparison, context, rng)
        if len(gapped) < _MOST_GAPS and _is_changed(real, redrawn):
            gapped.add(each.comparison)
        withheld = each.comparison in gapped and round(each.broken * len(real)) < context.settings.min_count
        exceptions = 0.0 if withheld else each.broken
        by_cells = max(float(each.comparison.fails(np.zeros(1), redrawn).mean()), exceptions)
        spared = exceptions / by_cells if exceptions and each.comparison not in gapped else 0.0
        enforcements[each.comparison] = Enforcement(
            exceptions, spared, float(each.broken / each.chance), _MOST_STEPS // len(found)
        )
    return enforcements, gapped


def _gaps(comparison: Comparison, context: FitContext, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """The gaps of the rows that have both values; and the same once these are drawn again inside their cells."""
    sides = [(context.columns[name], context.sample[name]) for name in (comparison.low, comparison.high)]
    real = [compared(array) for _, array in sides]
    redrawn = [compared(column.decode(column.encode(array).clip(0), rng)) for column, array in sides]
    both = ~np.isnan(real[0] + real[1])
    return (real[1] - real[0])[both], (redrawn[1] - redrawn[0])[both]


def _is_changed(real: Floats, redrawn: Floats) -> bool:
    before, after = (np.sort(gaps[gaps >= 0]) for gaps in (real, redrawn))
    at = np.r_[0, before]
    ours, theirs = np.array([gaps.searchsorted(at, "right") / max(len(gaps), 1) for gaps in (before, after)])
    moved = np.abs(ours - theirs).max() > _LEAST_CHANGE + 2 / np.sqrt(len(before))
    return bool(moved or ours[0] > 1.5 * theirs[0] + _LEAST_LOST_EQUALITY)

"""Hard exclusions as constraints on the cells of B rows: unit propagation, and the repair of rows that break one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from heapq import heappop, heappush

import numpy as np
from numpy.typing import NDArray

from qtd_ray.bits import FREE, BitLayout, Cells, Evidence, Exclusion
from qtd_ray.codec.arrays import Mask

_ATTEMPTS = 32
"""Propagation does not foresee every dead end, so a row that is still broken is tried again with other cells."""


@dataclass(frozen=True, eq=False)
class BindingExclusion(Exclusion):
    """An exclusion of a declared ``rule``. Where not all can hold, the others yield to these."""

    rule: str = ""


@dataclass(frozen=True, eq=False)
class _Group:
    """E exclusions of the same fields: for each field, (E, K) its cells. ``rule`` is empty unless they are binding."""

    rule: str
    masks: Mapping[int, Mask]

    @cached_property
    def _packed(self) -> dict[int, NDArray[np.uint8]]:
        return {j: np.packbits(mask.T, axis=1) for j, mask in self.masks.items()}

    def broken_by(self, cells: Cells) -> Mask:
        """Which rows of (F, B) ``cells`` break one."""
        return np.bitwise_and.reduce([bits.take(cells[j], axis=0) for j, bits in self._packed.items()]).any(1)


@dataclass(eq=False)
class Domains:
    """The cells that each field may still have in each row.

    Attributes:
        cells: (F, B) the cell of each field, or `FREE`.
        allowed: For the fields that are limited where they are free, (B, K) the cells that are left.
        foreseen: The fields that lost cells for the sake of a later one. A model that draws in turn cannot see that.
    """

    cells: Cells
    allowed: dict[int, Mask]
    foreseen: set[int] = field(default_factory=set)

    @classmethod
    def of(cls, evidence: Evidence, rows: NDArray[np.intp] | slice = slice(None)) -> Domains:
        return cls(evidence.cells[rows].T.copy(), {j: each[rows] > 0 for j, each in evidence.weights.items()})

    @property
    def limited(self) -> list[int]:
        """The fields of which something is known in some row."""
        return [*np.flatnonzero((self.cells != FREE).any(1)).tolist(), *self.allowed]

    def within(self, j: int, masks: Mask) -> Mask:
        """(B, E) whether field j must be in each of (E, K) sets of cells."""
        inside, free = masks.T[self.cells[j]], np.flatnonzero(self.cells[j] == FREE)
        inside[free] = self.allowed[j][free].astype(np.float32) @ ~masks.T == 0 if j in self.allowed else False
        return inside

    def forbid(self, j: int, rows: NDArray[np.intp], cells: Mask) -> tuple[bool, NDArray[np.intp]]:
        """Take ``cells`` from these rows. Returns whether any went, and the rows that had no others to keep."""
        if j not in self.allowed:
            self.allowed[j] = np.ones((self.cells.shape[1], cells.shape[1]), bool)
        before = self.allowed[j][rows]
        after = before & ~cells
        possible = after.any(1)
        self.allowed[j][rows[possible]] = after[possible]
        return bool((after != before)[possible].any()), rows[~possible]


class Constraints:
    """The hard ones among some exclusions, the binding ones first."""

    def __init__(self, exclusions: Iterable[Exclusion]) -> None:
        grouped = defaultdict(list)
        for each in exclusions:
            if not each.lift:
                grouped[each.rule if isinstance(each, BindingExclusion) else "", tuple(sorted(each.cells))].append(each)
        self._groups = [
            _Group(rule, {j: np.array([each.cells[j] for each in members]) for j in fields})
            for (rule, fields), members in sorted(grouped.items(), key=lambda item: not item[0][0])
        ]
        self._groups_of: dict[int, list[int]] = {}
        for i, group in enumerate(self._groups):
            for j in group.masks:
                self._groups_of.setdefault(j, []).append(i)

    def __bool__(self) -> bool:
        return bool(self._groups)

    def propagate(self, domains: Domains, changed: Iterable[int], binding_only: bool = False) -> dict[_Group, Mask]:
        """Narrow the domains by all that follows from those of the ``changed`` fields.

        Returns:
            The groups that cannot hold in some rows, and in which. They have yielded there.
        """
        unary = (i for i, group in enumerate(self._groups) if len(group.masks) == 1)
        waiting = {*unary, *(i for j in changed for i in self._groups_of.get(j, ()))}
        queue, conflicts = sorted(waiting), {}
        while queue and (self._groups[queue[0]].rule or not binding_only):
            waiting.remove(i := heappop(queue))
            narrowed, stuck = _revise(self._groups[i], domains)
            if stuck.any():
                conflicts[self._groups[i]] = stuck
            for other in {other for j in narrowed for other in self._groups_of[j]} - waiting:
                waiting.add(other)
                heappush(queue, other)
        return conflicts

    def repair(self, cells: Cells, given: Evidence | None, layout: BitLayout, rng: np.random.Generator) -> Cells:
        """(B, F) ``cells``, changed where they break an exclusion and the evidence ``given`` leaves a choice.

        The fields of such a row are fixed in turn. Each keeps its cell unless the earlier ones forbid it.
        """
        if not self:
            return cells
        columns, rows = np.array(cells.T, order="C"), np.arange(len(cells))
        for attempt in range(_ATTEMPTS):
            part = columns[:, rows] if attempt else columns
            broken = {group: found for group in self._groups if (found := group.broken_by(part)).any()}
            if not broken:
                break
            bad = np.any(list(broken.values()), axis=0)
            domains = Domains.of(given or Evidence.none(layout, len(cells)), rows[bad])
            yielded = self.propagate(domains, domains.limited)
            avoidable = np.any([found[bad] & ~yielded.get(group, np.False_) for group, found in broken.items()], axis=0)
            if not avoidable.any():
                break
            # What was broken twice may be a dead end, so it is drawn first and afresh.
            afresh = rng.permutation(sorted({j for group in broken for j in group.masks})).tolist() if attempt else []
            rows = rows[bad]
            for j in dict.fromkeys(afresh + sorted(self._groups_of)):
                if (domains.cells[j] == FREE).any():
                    prior = np.ones(layout.fields[j].size) if attempt else layout.fields[j].prior
                    keep = ~np.any([found[bad] for g, found in broken.items() if j in g.masks], axis=0) | (not attempt)
                    _fix(j, domains, columns[j, rows], keep, prior, rng)
                    self.propagate(domains, [j])
                    columns[j, rows[avoidable]] = domains.cells[j, avoidable]
            rows = rows[avoidable]
        return columns.T


@lru_cache(maxsize=8)
def constraints_of(layout: BitLayout) -> Constraints:
    """Those of a layout, which every block of rows shares."""
    return Constraints(layout.exclusions)


def _revise(group: _Group, domains: Domains) -> tuple[list[int], Mask]:
    """Where all its fields but one are inside an exclusion, keep that one out. Returns those fields, and stuck rows."""
    inside = {j: domains.within(j, masks) for j, masks in group.masks.items()}
    count, narrowed = np.sum(list(inside.values()), axis=0, dtype=np.int16), []
    stuck = (count == len(inside)).any(1)
    for j, masks in group.masks.items():
        unit = (count == len(inside) - 1) & ~inside[j]
        if len(rows := np.flatnonzero(unit.any(1) & (domains.cells[j] == FREE))):
            changed, emptied = domains.forbid(j, rows, unit[rows].astype(np.float32) @ masks > 0)
            stuck[emptied] = True
            narrowed += [j] * changed
    domains.foreseen.update(j for j in narrowed if j < max(group.masks))
    return narrowed, stuck


def _fix(
    j: int, domains: Domains, cells: Cells, keep: Mask, prior: NDArray[np.float64], rng: np.random.Generator
) -> None:
    """Give field j a cell in every row: the one of ``cells`` if it is to be kept and is allowed, or else a new one."""
    allowed = domains.allowed.get(j, np.ones((len(cells), len(prior)), bool))
    new = np.flatnonzero(~(keep & allowed[np.arange(len(cells)), cells]))
    cells[new] = draw_cells(allowed[new] * prior, rng)
    domains.cells[j] = np.where(domains.cells[j] == FREE, cells, domains.cells[j])


def draw_cells(weights: NDArray[np.float64], rng: np.random.Generator) -> NDArray[np.intp]:
    """A cell for each row, in proportion to its (B, K) weights."""
    cumulative = np.cumsum(weights, axis=1)
    return (cumulative <= cumulative[:, -1:] * rng.random((len(weights), 1))).sum(1)

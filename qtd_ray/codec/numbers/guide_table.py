"""Weighted draws from many small groups at once, in constant time per draw, by the guide table method."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

_FEW = 512


@dataclass(frozen=True, eq=False)
class GuideTable:
    """Items in groups. Group g owns the integers from g·2^32 to (g + 1)·2^32, and shares them out by mass.

    Attributes:
        group: The group of each item, ascending.
        mass: The weight of each item, positive.
        groups: How many groups there are. Some may be empty.
    """

    group: NDArray[Any]
    mass: NDArray[np.float64]
    groups: int

    @cached_property
    def totals(self) -> NDArray[np.float64]:
        """The mass of each group."""
        return np.bincount(self.group, self.mass, self.groups).astype(np.float64)

    @cached_property
    def _stops(self) -> NDArray[np.int64]:
        share = np.cumsum(self.mass / self.totals[self.group])
        within = share - (np.cumsum(self.totals > 0) - 1)[self.group]
        within[np.r_[self.group[1:] != self.group[:-1], True]] = 1
        return (self.group.astype(np.int64) << 32) + (np.clip(within, 0, 1) * 2**32).astype(np.int64)

    @property
    def _slot_bits(self) -> int:
        return min((16 * len(self.group) // self.groups).bit_length(), 10)

    @cached_property
    def _guide(self) -> NDArray[np.int32]:
        """The first item of each of a group's equal slots: most draws need no search."""
        starts = np.arange(self.groups << self._slot_bits) << 32 - self._slot_bits
        return np.searchsorted(self._stops, starts, "right").astype(np.int32)

    @cached_property
    def _has_empty(self) -> bool:
        return not self.totals.all()

    def __call__(self, groups: NDArray[Any], rng: np.random.Generator) -> NDArray[np.intp]:
        """One item from each of ``groups``. For an empty group, one from all the items."""
        groups = groups.astype(np.intp)
        if self._has_empty and (empty := self.totals[groups] == 0).any():
            groups[empty] = rng.choice(self.groups, empty.sum(), p=self.totals / self.totals.sum())
        elif not self._has_empty and len(self.group) == self.groups:
            return groups
        keys = groups << 32 | (rng.bit_generator.random_raw(len(groups)) & np.uint64(2**32 - 1)).view(np.int64)
        if len(keys) < _FEW:
            return self._stops.searchsorted(keys, "right")
        items = self._guide.take(keys >> 32 - self._slot_bits).astype(np.intp)
        beyond = np.flatnonzero(self._stops.take(items) <= keys)
        items[beyond] = self._stops.searchsorted(keys[beyond], "right")
        return items

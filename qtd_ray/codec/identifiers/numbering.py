"""From a row's number to a stand-in's number. Both steps are functions of that alone, so workers need not agree."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qtd_ray.codec.numbers.counts import Counts, hashes

Indices = NDArray[np.int64]

_MOST_SIZES = 256
_SPARSE = 0.01
"""Where real identifiers fill less than this share of their form, stand-ins may fall among them."""


def group_sizes(counts: Counts, min_count: int) -> tuple[int, ...]:
    """A fair choice of these rows per identifier, in no order, with the few largest cut down to the next.

    >>> sorted(group_sizes(np.array([1, 1, 2, 3, 900]), min_count=2))
    [1, 1, 2, 3, 3]
    """
    sizes = np.sort(counts).clip(max=np.sort(counts)[-min(min_count, len(counts))])
    if len(sizes) > _MOST_SIZES:
        sizes = np.rint([each.mean() for each in np.array_split(sizes, _MOST_SIZES)]).astype(np.int64)
    sizes = sizes[:1] if sizes[0] == sizes[-1] else sizes
    return tuple(sizes[hashes(np.arange(len(sizes))).argsort()].tolist())


def groups(rows: Indices, sizes: Sequence[int]) -> Indices:
    """The group of each row, where runs of rows take these sizes in turn.

    >>> groups(np.arange(8), (1, 3)).tolist()
    [0, 1, 1, 1, 2, 3, 3, 3]
    """
    laps, within = np.divmod(rows, sum(sizes))
    return laps * len(sizes) + np.cumsum(sizes).searchsorted(within, "right")


def round_above(top: int) -> int:
    """The next number that has one significant digit. It tells little of the greatest real key."""
    unit = 10 ** (len(str(top)) - 1)
    return (top // unit + 1) * unit


@dataclass(frozen=True)
class Numbering:
    """Each number of ``ranges`` once, range by range, and then those from ``stop`` up.

    Attributes:
        ranges: Pairs of a first number and the one after the last.
        salt: Picks the order inside a range. With None, it is ascending.
    """

    ranges: tuple[tuple[int, int], ...]
    stop: int
    salt: int | None

    @classmethod
    def beside(cls, low: int, stop: int, real: tuple[int, int], count: int, salt: int) -> Numbering:
        """For a form that holds [low, stop), of which ``count`` real numbers lie between the two of ``real``.

        Those above the real ones come first, so that stand-ins equal no real one while the form has other room.
        """
        start = min(round_above(real[1]), stop)
        below = [(low, start)] if count < _SPARSE * (start - low) else []
        serial = count >= _SPARSE * (real[1] - real[0])
        return cls(((start, stop), *below), stop, None if serial and start < stop else salt)

    def __call__(self, indices: Indices) -> Indices:
        numbers, left = np.zeros_like(indices), indices.copy()
        for first, stop in self.ranges:
            if (here := (left >= 0) & (left < stop - first)).any():
                numbers[here] = first + (
                    left[here] if self.salt is None else _shuffled(left[here], stop - first, self.salt)
                )
            left -= stop - first
        return np.where(left >= 0, self.stop + left, numbers)


def _shuffled(indices: Indices, size: int, salt: int) -> Indices:
    """A permutation of [0, size): one of whole bits, repeated on what it takes beyond the size."""
    bits = max((size - 1).bit_length(), 2)
    mask, values, todo = np.uint64((1 << bits) - 1), indices.astype(np.uint64), np.arange(len(indices))
    while len(todo):
        own = values[todo]
        for odd in 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB:
            own = (own + np.uint64(salt)) * np.uint64(odd) & mask
            own ^= own >> np.uint64(bits // 2)
        values[todo] = own
        todo = todo[own >= size]
    return values.astype(np.int64)

"""Training rows: shards of packed codes, of which a bounded window is held on the device."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from qtd_ray.bits import SUBJECT_HASH, BitLayout, Cells
from qtd_ray.models.base import SMALL_TABLE

Codes = NDArray[np.uint8]
"""(rows, bytes) packed codes, each followed by a `SUBJECT_HASH` if the table has subjects."""

FEWEST_ROWS = 10
_WINDOW_CELLS = 1 << 26
_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.1, 4096
_HELD_OUT_SHARDS = 32


class Corpus:
    """Rows to train on, and a fixed set that is held out.

    Args:
        layout: What the codes mean.
        shards: They are fetched by index when needed, so they may load lazily.
        sizes: The rows in each shard.
        by_subject: Whether rows have subjects. Those are then held out whole, and `batches` thins the large ones.

    Attributes:
        effective_rows: How many rows one pass of `batches` has, were none held out.
    """

    def __init__(
        self, layout: BitLayout, shards: Sequence[Codes], sizes: Sequence[int], by_subject: bool = False
    ) -> None:
        self.layout, self.shards, self.sizes, self.by_subject = layout, shards, np.asarray(sizes, np.int64), by_subject
        self.rows = self.effective_rows = int(self.sizes.sum())
        if self.rows < FEWEST_ROWS:
            raise ValueError(f"the table has {self.rows} rows, too few to learn from; it needs at least {FEWEST_ROWS}")
        # Shards may be in any order, such as by time, so the held-out rows come from many of them.
        rng = np.random.default_rng(0)
        sources = np.sort(rng.permutation(np.flatnonzero(self.sizes))[:_HELD_OUT_SHARDS])
        starts = np.append(0, np.cumsum(self.sizes[sources]))
        if by_subject:
            subjects = np.concatenate([self.subjects(shards[i]) for i in sources.tolist()])
            hashes, counts = np.unique(subjects, return_counts=True)
            held_out = min(int(_HELD_OUT_SHARE * len(hashes)), int(counts.cumsum().searchsorted(_MOST_HELD_OUT)))
            self._last_held_out = hashes[max(held_out, 1) - 1]
            self.effective_rows = round(self.rows * _chances(subjects).mean())
            picks = np.flatnonzero(subjects <= self._last_held_out)
        else:
            held_out = min(max(1, int(_HELD_OUT_SHARE * starts[-1])), _MOST_HELD_OUT)
            picks = rng.choice(starts[-1], held_out, replace=False)
        self._held_out = {
            int(shard): picks[(start <= picks) & (picks < stop)] - start
            for shard, start, stop in zip(sources, starts, starts[1:], strict=False)
        }

    def cells(self, codes: Codes) -> Cells:
        return self.layout.unpack(codes[:, : self.layout.bytes])

    def subjects(self, codes: Codes) -> NDArray[np.int64]:
        """A number for each row's subject. Without subjects, each row has its own."""
        if not self.by_subject:
            return np.arange(len(codes))
        return codes[:, self.layout.bytes :].copy().view(SUBJECT_HASH)[:, 0].astype(np.int64)

    def held_out(self) -> Codes:
        """Rows that no batch contains, in a random order."""
        codes = np.concatenate([self.shards[i][rows] for i, rows in self._held_out.items()])
        return np.random.default_rng(0).permutation(codes)

    def trained_on(self, rng: np.random.Generator) -> Codes:
        """One window of the other rows, in a random order."""
        return rng.permutation(np.concatenate([self._trained_on(i) for i in self._windows(rng)[0]]))

    def some(self, most: int, rng: np.random.Generator) -> Codes:
        """A fair sample of all the rows, held out or not: every one, or else about ``most``."""
        sources = rng.permutation(len(self.sizes))[: len(self.sizes) if self.rows <= most else _HELD_OUT_SHARDS]
        share = most / self.sizes[sources].sum()
        return np.concatenate([self.shards[i][rng.random(self.sizes[i]) < share] for i in sources.tolist()])

    def batches(self, size: int, rng: np.random.Generator, device: torch.device) -> Iterator[Tensor]:
        """(size, F) cells, for ever. Each window of shards is gone through once, in a random order."""
        window, chances, loaded = torch.empty(0), None, None
        spare = torch.empty(0, len(self.layout.fields), dtype=torch.int16, device=device)
        while True:
            for shards in self._windows(rng):
                if shards != loaded:
                    (window, chances), loaded = self._load(shards, device), shards
                order = rng.permutation(len(window))
                order = order if chances is None else order[rng.random(len(order)) < chances[order]]
                spare = torch.cat([spare, window[torch.from_numpy(order).to(device)]])
                whole = len(spare) - len(spare) % size
                yield from (spare[start : start + size] for start in range(0, whole, size))
                spare = spare[whole:]

    def _windows(self, rng: np.random.Generator) -> list[list[int]]:
        count = -(-self.rows * len(self.layout.fields) // _WINDOW_CELLS)
        windows = np.array_split(rng.permutation(len(self.sizes)), min(count, len(self.sizes)))
        return [sorted(window.tolist()) for window in windows]

    def _trained_on(self, shard: int) -> Codes:
        codes = self.shards[shard]
        if self.by_subject:
            return codes[self.subjects(codes) > self._last_held_out]
        return np.delete(codes, self._held_out.get(shard, []), axis=0)

    def _load(self, shards: list[int], device: torch.device) -> tuple[Tensor, NDArray[np.float64] | None]:
        """The cells of a window; and if it has subjects, each row's chance of being in a pass."""
        kept = [self._trained_on(i) for i in shards]
        cells = torch.from_numpy(np.concatenate([self.cells(codes).astype(np.int16) for codes in kept])).to(device)
        return cells, _chances(np.concatenate(list(map(self.subjects, kept)))) if self.by_subject else None


def _chances(subjects: NDArray[np.int64]) -> NDArray[np.float64]:
    """The share of each row's subject that a pass keeps: one row, or as large a part of the table as a row is of a
    `SMALL_TABLE`. So the networks see no more of a person for their having many rows, and memorise them no more."""
    _, subject, rows = np.unique(subjects, return_inverse=True, return_counts=True)
    return np.minimum(1, max(1, len(subjects) / SMALL_TABLE) / rows)[subject]

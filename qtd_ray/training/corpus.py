"""Training rows: shards of packed codes, of which a bounded window is held on the device."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from qtd_ray.bits import BitLayout, Cells

FEWEST_ROWS = 20
_WINDOW_CELLS = 1 << 26
_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.1, 4096
_HELD_OUT_SHARDS = 32


class Corpus:
    """Rows to train on, and a fixed set that is held out.

    Args:
        layout: What the codes mean.
        shards: (rows, bytes) packed codes. They are fetched by index when needed, so they may load lazily.
        sizes: The rows in each shard.
    """

    def __init__(self, layout: BitLayout, shards: Sequence[NDArray[np.uint8]], sizes: Sequence[int]) -> None:
        self.layout, self.shards, self.sizes = layout, shards, np.asarray(sizes, np.int64)
        self.rows = int(self.sizes.sum())
        if self.rows < FEWEST_ROWS:
            raise ValueError(f"the table has {self.rows} rows, too few to learn from; it needs at least {FEWEST_ROWS}")
        # Shards may be in any order, such as by time, so the held-out rows come from many of them.
        rng = np.random.default_rng(0)
        sources = np.sort(rng.permutation(np.flatnonzero(self.sizes))[:_HELD_OUT_SHARDS])
        starts = np.append(0, np.cumsum(self.sizes[sources]))
        picks = rng.choice(starts[-1], min(max(1, int(_HELD_OUT_SHARE * starts[-1])), _MOST_HELD_OUT), replace=False)
        self._held_out = {
            int(shard): picks[(start <= picks) & (picks < stop)] - start
            for shard, start, stop in zip(sources, starts, starts[1:], strict=False)
        }

    def held_out(self) -> Cells:
        """The rows that no batch contains, in a random order."""
        codes = np.concatenate([self.shards[i][rows] for i, rows in self._held_out.items()])
        return self.layout.unpack(np.random.default_rng(0).permutation(codes))

    def some(self, most: int, rng: np.random.Generator, device: torch.device) -> Tensor:
        """(B, F) a fair sample of all the rows, held out or not: every one, or else about ``most``."""
        sources = rng.permutation(len(self.sizes))[: len(self.sizes) if self.rows <= most else _HELD_OUT_SHARDS]
        share = most / self.sizes[sources].sum()
        picked = (self.shards[i][rng.random(self.sizes[i]) < share] for i in sources.tolist())
        return torch.from_numpy(np.concatenate([self.layout.unpack(codes) for codes in picked])).to(device)

    def batches(self, size: int, rng: np.random.Generator, device: torch.device) -> Iterator[Tensor]:
        """(size, F) cells, for ever. Each window of shards is gone through once, in a random order."""
        window, loaded = torch.empty(0), None
        spare = torch.empty(0, len(self.layout.fields), dtype=torch.int16, device=device)
        while True:
            for shards in self._windows(rng):
                if shards != loaded:
                    window, loaded = self._load(shards).to(device), shards
                order = torch.from_numpy(rng.permutation(len(window))).to(device)
                spare = torch.cat([spare, window[order]])
                whole = len(spare) - len(spare) % size
                yield from (spare[start : start + size] for start in range(0, whole, size))
                spare = spare[whole:]

    def _windows(self, rng: np.random.Generator) -> list[list[int]]:
        count = -(-self.rows * len(self.layout.fields) // _WINDOW_CELLS)
        windows = np.array_split(rng.permutation(len(self.sizes)), min(count, len(self.sizes)))
        return [sorted(window.tolist()) for window in windows]

    def _load(self, shards: list[int]) -> Tensor:
        kept = (np.delete(self.shards[i], self._held_out.get(i, []), axis=0) for i in shards)
        return torch.from_numpy(np.concatenate([self.layout.unpack(codes).astype(np.int16) for codes in kept]))

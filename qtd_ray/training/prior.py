"""The prior of the networks: a simple model that is fitted first, and whose rows top up a small table.

Shrinking towards a simpler model by training on its rows is a *catalytic prior* (Huang, Stein, Rubin and Kou). Weight
decay alone shrinks towards independence, and so weakens a strong relation as much as it does noise.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from itertools import islice, takewhile

import torch
import torch.distributed as dist
from torch import Tensor

from qtd_ray.models.base import Model
from qtd_ray.models.randomness import generators
from qtd_ray.training.config import TrainConfig
from qtd_ray.training.corpus import Corpus

_STEPS, _TIME_SHARE, _MOST_CELLS = 250, 0.25, 1 << 21
_BATCHES_AT_ONCE = 16


def fit_prior(model: Model, corpus: Corpus, config: TrainConfig, seed: int) -> None:
    """Fit it to a fair sample of all the rows, within the limits of training. Every worker gets the first one's."""
    rng, generator = generators([seed], model.device)
    codes = corpus.some(_MOST_CELLS // min(len(corpus.layout.fields), 128), rng)
    cells, subjects = (torch.from_numpy(read(codes)).to(model.device) for read in (corpus.cells, corpus.subjects))
    steps, seconds = min(_STEPS, config.max_steps or _STEPS), _TIME_SHARE * (config.time_budget or torch.inf)
    started = time.perf_counter()
    progress = (max(step / steps, (time.perf_counter() - started) / seconds) for step in range(steps))
    model.fit_prior(cells, subjects, takewhile(lambda fraction: fraction < 1, progress), generator)
    for each in model.fitted().values() if dist.is_initialized() else ():
        dist.broadcast(each, 0)


def topped_up(model: Model, cells: Tensor, real_share: float, generator: torch.Generator) -> Tensor:
    """(B, F) ``cells``, each of them replaced by a row from the prior unless it is among the ``real_share``."""
    if real_share == 1:
        return cells
    replaced = (torch.rand(len(cells), generator=generator, device=cells.device) >= real_share).nonzero()[:, 0]
    return cells.index_copy(0, replaced, model.draw_prior(cells[replaced], generator).to(cells.dtype))


def topped_up_batches(
    model: Model, batches: Iterator[Tensor], real_share: float, generator: torch.Generator
) -> Iterator[Tensor]:
    """`topped_up` for ever, on several batches at a time."""
    while True:
        cells = torch.cat(list(islice(batches, _BATCHES_AT_ONCE)))
        yield from topped_up(model, cells, real_share, generator).chunk(_BATCHES_AT_ONCE)

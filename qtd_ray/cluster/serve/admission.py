"""From a request's body to the blocks that answer it. What can be refused is refused here, before it queues."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

import pyarrow as pa

from qtd_ray.cluster.serve.bodies import ImputeBody, LikelihoodBody, SampleBody
from qtd_ray.cluster.serve.config import Limits
from qtd_ray.cluster.serve.prevalence import DRAWN_ROWS
from qtd_ray.models.base import SampleConfig
from qtd_ray.requests import AnyRequest, Block, ImputeRequest, LikelihoodRequest, Request
from qtd_ray.synthesizer import Synthesizer

DEFAULT_ROWS = 100
SMALL_ROWS, _SMALL_BYTES = 256, 1 << 20
"""Up to this many rows, and bytes of its own table, a request goes ahead of larger ones."""

SLOW_SAMPLERS = ("paper", "uniformization")
SLOW_ROWS = 64
"""These samplers call the network some 30 times as often as `exact`, so this many rows cost what a block does."""

_KEPT_BLOCKS = 16
"""A compiled block can be far larger than its part of the body, so a waiting request holds no more than this many."""


@dataclass(frozen=True)
class Admitted:
    """The blocks whose answers, in order, are the reply; and which of the batcher's queues they take."""

    blocks: Iterator[Block]
    large: bool


@dataclass(frozen=True)
class Admission:
    """Admits requests to ``model``. Each method raises ValueError for a request that must be refused."""

    model: Synthesizer
    limits: Limits

    def sample(self, body: SampleBody) -> Admitted:
        """New rows."""
        rows = body.rows or (len(body.given) if isinstance(body.given, pa.Table) else DEFAULT_ROWS)
        request = Request(rows, body.given, body.seed, body.config, body.first_row)
        self._check_cost(rows, body.config)
        return self._admit(request, _is_costly(rows, body.config))

    def impute(self, body: ImputeBody) -> Admitted:
        """The client's rows with their gaps filled."""
        _at_most("draws", body.draws, self.limits.draws)
        _at_most("best_of", body.best_of, self.limits.draws)
        settings = {"best_of": body.best_of, "seed": body.seed, "config": body.config}
        request = ImputeRequest.of(body.rows, self.model.codec.schema, body.columns, body.draws, **settings)
        self._check_cost(drawn := request.rows * request.best_of, body.config)
        return self._admit(request, _is_costly(drawn, body.config))

    def likelihood(self, body: LikelihoodBody) -> Admitted:
        """A bound for each of the client's rows."""
        request = LikelihoodRequest(body.rows, body.draws, body.seed, sampler=body.sampler)
        _at_most("rows", request.rows, self.limits.rows)
        _at_most("draws", body.draws, self.limits.draws)
        return self._admit(request, request.rows * request.cost > SMALL_ROWS)

    def probe(self, given: Mapping[str, Any], seed: int | None) -> Block:
        """One block of quick rows under some conditions, to be counted and not sent."""
        request = Request(min(DRAWN_ROWS, self.model.block_rows), given, seed, SampleConfig("fast"))
        return next(self.model.blocks(request))

    def _check_cost(self, rows: int, config: SampleConfig) -> None:
        _at_most("rows", rows, self.limits.rows)
        _at_most("steps", config.steps or 0, self.limits.steps)
        if config.sampler in SLOW_SAMPLERS:
            _at_most(f"rows from the sampler {config.sampler!r}", rows, SLOW_ROWS)

    def _admit(self, request: AnyRequest, costly: bool) -> Admitted:
        """Making a block checks it. The rest of a very long table is checked now, and compiled again at its turn."""
        parts: Iterator[AnyRequest] = request.split(_KEPT_BLOCKS * request.block_rows(self.model.block_rows))
        first, *rest = parts
        kept = list(self.model.blocks(first))
        for part in rest if request.table is not None else ():
            deque(self.model.blocks(part), maxlen=0)
        later = (block for part in rest for block in self.model.blocks(part))
        bulky = request.table is not None and request.table.nbytes > _SMALL_BYTES
        return Admitted(chain(kept, later), large=costly or bulky or len(kept) > 1)


def _is_costly(drawn_rows: int, config: SampleConfig) -> bool:
    return drawn_rows > SMALL_ROWS or config.sampler in SLOW_SAMPLERS


def _at_most(what: str, asked: int, limit: int) -> None:
    if asked > limit:
        raise ValueError(f"{what}: a request may ask for {limit:,} at most, not {asked:,}")

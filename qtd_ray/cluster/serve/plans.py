"""From a request to the pieces of work that answer it. What can be refused is refused here, before it queues."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from qtd_ray.cluster.serve.batcher import Work
from qtd_ray.cluster.serve.bodies import ImputeBody, LikelihoodBody, SampleBody
from qtd_ray.cluster.serve.config import Limits
from qtd_ray.diffusion import SampleConfig
from qtd_ray.request import Request
from qtd_ray.synthesizer import Synthesizer

DEFAULT_ROWS = 100
SMALL_ROWS = 256
"""Up to this many rows, a request goes ahead of larger ones."""

SLOW_SAMPLERS = ("paper", "uniformization")
SLOW_ROWS = 64
"""These samplers call the network some 30 times as often as `exact`, so this many rows cost what a block does."""


@dataclass(frozen=True)
class Plan:
    """The pieces whose answers, in order, are the reply; and which of the batcher's lanes they take."""

    pieces: Sequence[Work]
    large: bool


@dataclass(frozen=True)
class Planner:
    """Plans requests to ``model``. Each method raises ValueError for a request that must be refused."""

    model: Synthesizer
    limits: Limits

    def sample(self, body: SampleBody) -> Plan:
        """New rows."""
        given = body.given
        rows = body.rows or (len(given) if isinstance(given, pa.Table) else DEFAULT_ROWS)
        request = Request(rows, given, body.seed, body.config)
        self._check_cost(rows, body.config)
        if given is not None:
            self.model.codec.condition(given, rows if isinstance(given, pa.Table) else 1)
        return self._cut(request)

    def impute(self, body: ImputeBody) -> Plan:
        """The client's rows with their gaps filled."""
        _at_most("draws", body.draws, self.limits.draws)
        _at_most("best_of", body.best_of, self.limits.draws)
        settings = {"draws": body.draws, "best_of": body.best_of, "seed": body.seed, "config": body.config}
        request = self.model.imputation(body.rows, columns=body.columns, **settings)
        self._check_cost(request.draws * request.best_of * request.rows, body.config)
        self.model.codec.gaps(request.given, request.fill)
        return self._cut(request)

    def likelihood(self, body: LikelihoodBody) -> Plan:
        """A bound for each of the client's rows."""
        table: pa.Table = body.rows
        _at_most("rows", len(table), self.limits.rows)
        _at_most("draws", body.draws, self.limits.draws)
        size = self.model.block_rows
        score = partial(self.model.likelihood, draws=body.draws, seed=body.seed)
        starts = range(0, max(len(table), 1), size)
        return Plan([partial(score, table.slice(at, size), first_row=at) for at in starts], len(table) > SMALL_ROWS)

    def _check_cost(self, rows: int, config: SampleConfig) -> None:
        _at_most("rows", rows, self.limits.rows)
        _at_most("steps", config.steps or 0, self.limits.steps)
        if config.sampler in SLOW_SAMPLERS:
            _at_most(f"rows from the sampler {config.sampler!r}", rows, SLOW_ROWS)

    def _cut(self, request: Request) -> Plan:
        # Only whole blocks repeat `Synthesizer.sample`. Without a seed, a turn can be kept to one pass.
        size = self.model.block_rows if request.seed is not None else max(1, self.model.block_rows // request.best_of)
        pieces = list(request.split(size))
        small = len(pieces) == 1 and request.rows * request.best_of <= SMALL_ROWS
        return Plan(pieces, not small or request.config.sampler in SLOW_SAMPLERS)


def _at_most(what: str, asked: int, limit: int) -> None:
    if asked > limit:
        raise ValueError(f"{what}: a request may ask for {limit:,} at most, not {asked:,}")

"""Answers requests: blocks in, passes of the model, tables out. Every interface comes through here."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, cast

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from torch import Tensor

from qtd_ray.bits import FREE, Cells, Evidence
from qtd_ray.codec.rejection import complying
from qtd_ray.codec.table import TableCodec
from qtd_ray.models.base import MAIN_SAMPLERS, Model, PreparedModel, SampleConfig
from qtd_ray.models.graphs import Graphs, rounded_up
from qtd_ray.models.layers import compute_dtype
from qtd_ray.models.memory import rows_at_once
from qtd_ray.models.randomness import generators
from qtd_ray.requests import AnyRequest, Block, DrawBlock, ImputeRequest, Request, ScoreBlock, passes
from qtd_ray.shortcuts import Draw, Stock, filtered, incomplete_only
from qtd_ray.threads import in_order

_MOST_CPU_CELLS = 1 << 24
_BYTES_PER_CELL, _BYTES_PER_ROW = 96, 1 << 15
"""What a row takes on a GPU at most, with conditions of its own, and with the copy that a graph keeps."""


@dataclass(frozen=True, eq=False, repr=False)
class Engine:
    """A codec and a trained model of its cells."""

    codec: TableCodec
    model: Model
    _prepared: dict[torch.dtype, PreparedModel] = field(default_factory=dict, init=False)
    _stock: Stock = field(default_factory=Stock, init=False)

    @cached_property
    def block_rows(self) -> int:
        """Rows are drawn in blocks of this many, each seeded by the seed and its first row. It is a power of two."""
        device, cells = self.model.device, sum(each.size for each in self.codec.layout.fields)
        if device.type == "cpu":
            return min(2048, 1 << max(6, (_MOST_CPU_CELLS // cells).bit_length() - 1))
        return rows_at_once(1 << 16, _BYTES_PER_CELL * cells + _BYTES_PER_ROW, device)

    def stream(self, request: AnyRequest) -> Iterator[pa.Table]:
        """The answer to ``request`` a block at a time, so that memory does not grow with its rows."""
        return self._in_order([block] for block in self.blocks(request))

    def generate(self, requests: Sequence[AnyRequest]) -> list[pa.Table]:
        """Answer many requests at once. Small unseeded ones share a pass, whatever their conditions."""
        by_request = [list(self.blocks(request)) for request in requests]
        blocks = [block for each in by_request for block in each]
        groups = [[blocks[i] for i in places] for places in passes(blocks, self.block_rows)]
        answers = dict(zip(chain.from_iterable(groups), self._in_order(groups), strict=True))
        return [_joined(answers[block] for block in each) for each in by_request]

    def blocks(self, request: AnyRequest) -> Iterator[Block]:
        """The blocks of ``request``. Making one raises ValueError if its rows or conditions must be refused."""
        return request.blocks(self.codec, self.block_rows)

    def compute(self, blocks: Sequence[Block]) -> list[pa.Table]:
        """The answers to one of the groups that `passes` makes."""
        return list(self._in_order([blocks]))

    def _in_order(self, groups: Iterable[Sequence[Block]]) -> Iterator[pa.Table]:
        """The answer to each block of each group. Every use of the model comes through here."""
        for answers in in_order(self._answer, groups, self.model.device):
            yield from answers

    def _answer(self, blocks: Sequence[Block]) -> list[pa.Table]:
        match blocks:
            case [ScoreBlock() as block]:
                return [self._score(block)]
            case [DrawBlock(request=ImputeRequest(best_of=best_of) as request) as block] if best_of > 1:
                return [self._best_guess(request, block)]
        return self._draw(cast(Sequence[DrawBlock], blocks))

    def prepared(self, rows: int) -> PreparedModel:
        """The model, ready for a batch of so many rows. It is prepared once for each precision."""
        if (dtype := compute_dtype(self.model.device, rows)) not in self._prepared:
            _keep_freed_memory()
            with torch.no_grad():
                self._prepared.setdefault(dtype, self.model.prepare(dtype))
        return self._prepared[dtype]

    def _whole(self, request: AnyRequest) -> pa.Table:
        return _joined(self.stream(request))

    def _draw(self, blocks: Sequence[DrawBlock]) -> list[pa.Table]:
        """One pass of the sampler, with the first block's seed and settings; more if a derived column is given."""
        first = blocks[0].request
        rng, generator = self._generators(first)
        draw = self._drawing(first, rng, generator)
        cells, answers = draw(Evidence.concatenate([block.conditions.evidence for block in blocks])), []
        for part, block in zip(
            np.split(cells, np.cumsum([each.request.rows for each in blocks])[:-1]), blocks, strict=True
        ):
            request = block.request
            part = complying(self.codec.decoder, block.conditions, part, draw, rng, alike=request.table is None)
            answers.append(request.answer(self.codec.decode(part, rng, request.first_row, block.conditions)))
        return answers

    def _drawing(self, request: Request | ImputeRequest, rng: np.random.Generator, generator: torch.Generator) -> Draw:
        """The request's sampler, with the `shortcuts` that each evidence allows."""
        config = request.config
        is_stocked = request.seed is None and config == SampleConfig(config.sampler) and config.sampler in MAIN_SAMPLERS

        def one_pass(evidence: Evidence) -> Cells:
            rows = len(evidence)
            padded = evidence.resized(rounded_up(rows))
            return self._fetched(lambda: self.prepared(rows).sample(padded, config, generator).cells[:rows].int())

        def stocked(evidence: Evidence) -> Cells:
            use_stock = is_stocked and evidence.is_empty
            return self._stock.take(config.sampler, one_pass, evidence) if use_stock else one_pass(evidence)

        def draw(evidence: Evidence) -> Cells:
            if len(evidence) and evidence.is_shared and FREE in evidence.cells[0]:
                return filtered(stocked, evidence, self.codec.layout, config.sampler != "fast", self.block_rows, rng)
            return incomplete_only(one_pass, evidence)

        return draw

    def _best_guess(self, request: ImputeRequest, block: DrawBlock) -> pa.Table:
        """The block is drawn ``best_of`` times, in passes of up to `block_rows` rows that each have their own seed."""
        together, seeds = max(1, self.block_rows // max(request.rows, 1)), np.random.default_rng(request.seed)
        draws = []
        for start in range(0, request.best_of, together):
            copy = replace(block, request=replace(request, seed=int(seeds.integers(2**63))))
            draws += self._draw([copy] * min(together, request.best_of - start))
        return self.codec.best_guess(draws, request.fill)

    def _score(self, block: ScoreBlock) -> pa.Table:
        request, estimates = block.request, np.zeros((0, block.request.draws))
        if request.rows:
            cells, generator = torch.from_numpy(block.cells).to(self.model.device), self._generators(request)[1]
            score = self.prepared(request.rows).nll_bound
            estimates = self._fetched(lambda: score(cells, request.draws, generator, request.sampler))
        return request.answer(estimates + block.nats[:, None])

    def _fetched(self, run: Callable[[], Tensor]) -> NDArray[Any]:
        """What ``run`` gives, on the host. A GPU is free for the next thread as soon as the work is in its queue."""
        with self._graphs:
            result = run().to("cpu", non_blocking=True)
            copied = self._graphs.queued()
        copied()
        return result.numpy()

    @cached_property
    def _graphs(self) -> Graphs:
        return Graphs(self.model.device)

    def _generators(self, request: AnyRequest) -> tuple[np.random.Generator, torch.Generator]:
        return generators(None if request.seed is None else [request.first_row, request.seed], self.model.device)


def _keep_freed_memory() -> None:
    """Stop glibc from giving a pass's memory back, to fault it in again for the next. That costs `fast` a seventh.

    Its limit on free memory grows to twice the largest buffer of under 32 MiB that it has freed: see mallopt(3).
    """
    torch.empty(31 << 20, dtype=torch.uint8, device="cpu")


def _joined(tables: Iterable[pa.Table]) -> pa.Table:
    return pa.concat_tables(tables, promote_options="permissive")

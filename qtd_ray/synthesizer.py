"""A codec and a diffusion together: a table in, new rows out."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray

from qtd_ray.bits import Evidence
from qtd_ray.codec.config import CodecConfig
from qtd_ray.codec.table import TableCodec
from qtd_ray.diffusion import Diffusion, SampleConfig, generators
from qtd_ray.formats import model as bundle
from qtd_ray.io import ReadOptions, open_source, read_table
from qtd_ray.model import ModelConfig, build
from qtd_ray.request import Request
from qtd_ray.training import Corpus, Progress, TrainConfig, train


def choose_device(device: torch.device | str | None) -> torch.device:
    """``device``, or by default a GPU if there is one."""
    try:
        chosen = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
    except RuntimeError as error:
        raise ValueError(f"there is no device {device!r}; use cpu, cuda or cuda:N") from error
    if chosen.type != "cpu" and not (chosen.type == "cuda" and (chosen.index or 0) < torch.cuda.device_count()):
        raise ValueError(f"the device {device!r} is not available here; use cpu")
    return chosen


@dataclass(frozen=True, eq=False, repr=False)
class Synthesizer:
    """A trained model of one table."""

    codec: TableCodec
    diffusion: Diffusion
    config: ModelConfig

    def __repr__(self) -> str:
        return f"Synthesizer({len(self.codec.schema)} columns, {self.codec.layout.bits} bits, {self.config})"

    @classmethod
    def fit(
        cls,
        data: Any,
        *,
        read: ReadOptions | None = None,
        codec: CodecConfig | None = None,
        model: ModelConfig | None = None,
        training: TrainConfig | None = None,
        device: torch.device | str | None = None,
        on_codec: Callable[[TableCodec], object] | None = None,
        on_progress: Callable[[Progress], object] | None = None,
    ) -> Synthesizer:
        """Learn a table in this process. `qtd_ray.fit` is the short form."""
        codec, model, training = codec or CodecConfig(), model or ModelConfig(), training or TrainConfig()
        device = choose_device(device)
        source = open_source(data, read or ReadOptions())
        table_codec = TableCodec.fit(source.schema, source, codec)
        if on_codec:
            on_codec(table_codec)
        layout = table_codec.layout
        shards = [layout.pack(table_codec.encode(part)) for part in source]
        corpus = Corpus(layout, shards, [len(shard) for shard in shards])
        model = model.sized(layout, corpus.rows, training.time_budget, device)
        diffusion = build(layout, model, training.seed).to(device)
        for progress in train(diffusion, corpus, training):
            if on_progress:
                on_progress(progress)
        return cls(table_codec, diffusion, model)

    @classmethod
    def load(cls, location: str | os.PathLike[str], device: torch.device | str | None = None) -> Synthesizer:
        """Open a model file, on a GPU if there is one."""
        codec, diffusion, config = bundle.read(location)
        return cls(codec, diffusion.to(choose_device(device)), config)

    def save(self, location: str | os.PathLike[str]) -> None:
        """Write the model as one file, to a path or an object-store URI."""
        bundle.write(location, self.codec, self.diffusion, self.config)

    @cached_property
    def block_rows(self) -> int:
        """Rows are drawn in blocks of this many, each seeded by the seed and its first row. It is a power of two."""
        most, most_cells = (2048, 1 << 24) if self.diffusion.device.type == "cpu" else (1 << 17, 1 << 27)
        cells = sum(field.size for field in self.codec.layout.fields)
        return min(most, 1 << max(6, (most_cells // cells).bit_length() - 1))

    def sample(
        self,
        rows: int | None = None,
        *,
        given: Any = None,
        seed: int | None = None,
        sampler: str = "exact",
        steps: int | None = None,
        tolerance: float = SampleConfig.tolerance,
    ) -> pa.Table:
        """Draw new rows.

        Args:
            rows: How many. By default as many as the training table had, or one for each partial row.
            given: Conditions by column: a value, a list of values, ``{"min": ..., "max": ...}`` or None for null.
                Or a table of partial rows, in any form that `fit` takes, whose empty cells are left to the model.
            seed: The same seed gives the same rows on the same hardware.
            sampler: "exact" or "fast"; see `SampleConfig` for the others, and for ``steps`` and ``tolerance``.
        """
        if given is not None and not isinstance(given, Mapping):
            given = read_table(given, like=self.codec.schema)
        if rows is None:
            rows = len(given) if isinstance(given, pa.Table) else self.codec.rows
        return pa.concat_tables(self.stream(Request(rows, given, seed, SampleConfig(sampler, steps, tolerance))))

    def impute(
        self,
        data: Any,
        *,
        columns: Sequence[str] | None = None,
        draws: int = 1,
        best_of: int = 1,
        seed: int | None = None,
        sampler: str = "exact",
        steps: int | None = None,
    ) -> pa.Table:
        """Fill a table's empty cells with draws from their law given the rest of the row. All else is left as it is.

        Args:
            columns: Where to fill. By default, every column that the model knows.
            draws: If more than one, that many completed tables are stacked, and a column ``draw`` numbers them.
            best_of: If more than one, such as 25, each gap gets a best guess: the commonest category or the median
                of that many draws. It is right more often than one draw, but has less spread than real values.
        """
        config = SampleConfig(sampler, steps)
        request = self.imputation(data, columns=columns, draws=draws, best_of=best_of, seed=seed, config=config)
        return self.generate([request])[0]

    def imputation(self, data: Any, *, columns: Sequence[str] | None = None, **settings: Any) -> Request:
        """The request that `impute` makes, for `stream` or `generate`. ``settings`` are further fields of it."""
        return Request.to_fill(read_table(data, like=self.codec.schema), columns, self.codec.schema, **settings)

    def stream(self, request: Request) -> Iterator[pa.Table]:
        """The rows of ``request`` a block at a time, so that memory does not grow with their number."""
        for block in request.split(self.block_rows):
            draws = [table for copies in block.repeats(self.block_rows) for table in self._draw(copies)]
            yield self.codec.best_guess(draws, block.fill or ())

    def generate(self, requests: Sequence[Request]) -> list[pa.Table]:
        """Answer many requests at once. Small unseeded ones share a pass, whatever their conditions.

        A seeded one gets its own, since rounding can depend on the shape of a batch.
        """
        answers: dict[int, pa.Table] = {}
        shared: dict[SampleConfig, list[int]] = {}
        for i, request in enumerate(requests):
            if request.seed is None and request.rows <= self.block_rows and request.draws == request.best_of == 1:
                shared.setdefault(request.config, []).append(i)
            else:
                answers[i] = pa.concat_tables(self.stream(request), promote_options="permissive")
        for group in shared.values():
            answers.update(zip(group, self._draw([requests[i] for i in group]), strict=True))
        return [answers[i] for i in range(len(requests))]

    def _draw(self, requests: Sequence[Request]) -> list[pa.Table]:
        """One pass of the sampler, with the seed and settings of the first request: the only sampling path."""
        rng, generator = self._generators(requests[0].seed, requests[0].first_row)
        givens = [
            self.codec.condition({} if each.given is None else each.given, each.rows)
            if each.fill is None
            else self.codec.gaps(each.given, each.fill)
            for each in requests
        ]
        evidence = Evidence.concatenate([given.evidence for given in givens])
        cells = evidence.cells
        if len(evidence):
            cells = self.diffusion.sample(evidence, requests[0].config, generator).cells.int().cpu().numpy()
        parts = np.split(cells, np.cumsum([each.rows for each in requests])[:-1])
        return [
            each.answer(self.codec.decode(part, rng, each.first_row, given))
            for part, each, given in zip(parts, requests, givens, strict=True)
        ]

    def _generators(self, seed: int | None, first_row: int) -> tuple[np.random.Generator, torch.Generator]:
        return generators(None if seed is None else [first_row, seed], self.diffusion.device)

    def likelihood(self, data: Any, *, draws: int = 8, seed: int | None = None, first_row: int = 0) -> pa.Table:
        """For each row, ``nll_bound``: an upper bound on −ln q(row) in nats; and ``nll_error``: its standard error.

        Args:
            draws: Independent estimates to average. The error falls with the square root of their number.
            first_row: Where ``data`` stands in a larger table, as in a `Request`.
        """
        if draws < 2:
            raise ValueError(f"draws must be at least 2 to estimate the error, not {draws}")
        table = read_table(data, like=self.codec.schema)
        cells, extra = self.codec.locate(table)
        estimates = np.empty((len(table), draws))
        for start in range(0, len(table), self.block_rows):
            block = torch.from_numpy(cells[start : start + self.block_rows]).to(self.diffusion.device)
            generator = self._generators(seed, first_row + start)[1]
            estimates[start : start + len(block)] = self.diffusion.nll_bound(block, draws, generator).cpu().numpy()
        return pa.table({"nll_bound": estimates.mean(1) + extra, "nll_error": estimates.std(1, ddof=1) / draws**0.5})

    def scored(self, request: Request, draws: int = 8) -> Iterator[pa.Table]:
        """The table ``request.given`` with the columns of `likelihood` added, a block at a time."""
        for block in request.split(self.block_rows):
            table: pa.Table = block.given
            scores = self.likelihood(table, draws=draws, seed=block.seed, first_row=block.first_row)
            if taken := set(scores.column_names) & set(table.column_names):
                raise ValueError(f"the table already has a column {min(taken)!r}, which the scores need; rename it")
            yield pa.table(table.columns + scores.columns, table.column_names + scores.column_names)

    def nll_bound(self, data: Any, *, draws: int = 8, seed: int | None = None) -> NDArray[np.float64]:
        """The first column of `likelihood`. The higher it is, the stranger the row."""
        return self.likelihood(data, draws=draws, seed=seed)["nll_bound"].to_numpy()

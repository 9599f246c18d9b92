"""A codec and a diffusion together: a table in, new rows out."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from numpy.typing import NDArray

from qtd_ray import bundle
from qtd_ray.bits import Evidence
from qtd_ray.diffusion import Diffusion, SampleConfig
from qtd_ray.model import ModelConfig, build
from qtd_ray.table.codec import CodecConfig, TableCodec
from qtd_ray.table.files import ReadOptions, open_source, read_table
from qtd_ray.table.stats import TableStats
from qtd_ray.training import Corpus, Progress, TrainConfig, train


@dataclass(frozen=True)
class Request:
    """Rows to draw.

    Attributes:
        rows: How many.
        given: Conditions by column, for every row; or a table of ``rows`` partial rows.
        seed: The same seed gives the same rows on the same hardware.
        first_row: Where these rows stand in a larger job. It numbers keys, and seeds each block.
        fill: To impute: the columns of the table ``given`` whose gaps to fill. The answer is then that table.
    """

    rows: int
    given: Mapping[str, Any] | pa.Table | None = None
    seed: int | None = None
    config: SampleConfig = field(default_factory=SampleConfig)
    first_row: int = 0
    fill: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.rows, int | np.integer) or self.rows < 0:
            raise ValueError(f"rows must be a whole number, zero or more, not {self.rows!r}")
        if self.seed is not None and self.seed < 0:
            raise ValueError(f"seed must be zero or more, not {self.seed}")
        if isinstance(self.given, pa.Table) and len(self.given) != self.rows:
            raise ValueError(f"{len(self.given)} partial rows give as many new ones, not {self.rows}; leave rows out")

    def split(self, size: int) -> Iterator[Request]:
        """This request in consecutive parts of at most ``size`` rows. There is always at least one."""
        for start in range(0, max(self.rows, 1), size):
            rows = min(size, self.rows - start)
            given = self.given.slice(start, rows) if isinstance(self.given, pa.Table) else self.given
            yield replace(self, rows=rows, given=given, first_row=self.first_row + start)

    def answer(self, drawn: pa.Table) -> pa.Table:
        """The drawn rows or, when imputing, the given table with its gaps filled from them."""
        if self.fill is None:
            return drawn
        table: pa.Table = self.given
        for name in self.fill:
            column = table[name]
            if pa.types.is_floating(column.type):
                column = pc.if_else(pc.is_nan(column), None, column)
            table = table.set_column(table.column_names.index(name), name, _coalesce(name, column, drawn[name]))
        return table


def _coalesce(name: str, column: pa.ChunkedArray, drawn: pa.ChunkedArray) -> pa.ChunkedArray:
    """``column`` with its nulls taken from ``drawn``, in its own type if that holds them."""
    for kind in column.type, drawn.type:
        with contextlib.suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            both = pa.chunked_array(column.cast(kind).chunks + drawn.cast(kind).chunks, kind)
            return both.take(np.arange(len(column)) + len(column) * column.is_null().to_numpy())
    raise ValueError(f"column {name!r} holds {column.type}, but the model learnt it as {drawn.type}")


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
        on_progress: Callable[[Progress], object] | None = None,
    ) -> Synthesizer:
        """Learn a table in this process. `qtd_ray.fit` is the short form."""
        codec, model, training = codec or CodecConfig(), model or ModelConfig(), training or TrainConfig()
        device = choose_device(device)
        source = open_source(data, read or ReadOptions())
        empty = TableStats.of(source.schema.empty_table(), codec)
        stats = functools.reduce(TableStats.merge, (TableStats.of(part, codec) for part in source), empty)
        table_codec = TableCodec.from_stats(stats, codec)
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

    @property
    def block_rows(self) -> int:
        """Rows are drawn in blocks of this many, each seeded by the seed and its first row."""
        return 2048 if self.diffusion.device.type == "cpu" else 1 << 17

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
        seed: int | None = None,
        sampler: str = "exact",
        steps: int | None = None,
    ) -> pa.Table:
        """Fill a table's empty cells with draws from their law given the rest of the row. All else is left as it is.

        Args:
            columns: Where to fill. By default, every column that the model knows.
            draws: If more than one, that many completed tables are stacked, and a column ``draw`` numbers them.
        """
        request = self.imputation(data, columns=columns, seed=seed, config=SampleConfig(sampler, steps))
        if draws < 1:
            raise ValueError(f"draws must be at least 1, not {draws}")
        if draws == 1:
            return pa.concat_tables(self.stream(request), promote_options="permissive")
        parts = (part for k in range(draws) for part in self.stream(replace(request, first_row=k * request.rows)))
        stacked = pa.concat_tables(parts, promote_options="permissive")
        if "draw" in stacked.column_names:
            raise ValueError("the table already has a column 'draw', which several draws need; rename it")
        return stacked.append_column("draw", pa.array(np.arange(draws).repeat(request.rows)))

    def imputation(self, data: Any, *, columns: Sequence[str] | None = None, **settings: Any) -> Request:
        """The request that `impute` makes, for `stream` or `generate`. ``settings`` are further fields of it."""
        table = read_table(data, like=self.codec.schema)
        if columns is None:
            columns = [name for name in table.column_names if name in self.codec.schema.names]
        if not columns:
            raise ValueError(f"the table has none of the model's columns, such as {self.codec.schema.names[0]!r}")
        return Request(len(table), table, fill=tuple([columns] if isinstance(columns, str) else columns), **settings)

    def stream(self, request: Request) -> Iterator[pa.Table]:
        """The rows of ``request`` a block at a time, so that memory does not grow with their number."""
        for block in request.split(self.block_rows):
            yield from self._draw([block])

    def generate(self, requests: Sequence[Request]) -> list[pa.Table]:
        """Answer many requests at once. Small unseeded ones share a pass, whatever their conditions.

        A seeded one gets its own, since rounding can depend on the shape of a batch.
        """
        answers: dict[int, pa.Table] = {}
        shared: dict[SampleConfig, list[int]] = {}
        for i, request in enumerate(requests):
            if request.seed is None and request.rows <= self.block_rows:
                shared.setdefault(request.config, []).append(i)
            else:
                answers[i] = pa.concat_tables(self.stream(request))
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
        rng = np.random.default_rng(None if seed is None else [first_row, seed])
        return rng, torch.Generator(self.diffusion.device).manual_seed(int(rng.integers(2**63)))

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

    def nll_bound(self, data: Any, *, draws: int = 8, seed: int | None = None) -> NDArray[np.float64]:
        """The first column of `likelihood`. The higher it is, the stranger the row."""
        return self.likelihood(data, draws=draws, seed=seed)["nll_bound"].to_numpy()

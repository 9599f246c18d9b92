"""A codec and a model of its cells, together: a table in, new rows out."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray

from qtd_ray.codec.columns.base import ColumnDescription
from qtd_ray.codec.config import CodecConfig
from qtd_ray.codec.dictionaries import listed_like
from qtd_ray.codec.display import Listing
from qtd_ray.codec.table import TableCodec
from qtd_ray.engine import Engine
from qtd_ray.formats import model as model_file
from qtd_ray.io import ReadOptions, Source, open_source, read_table, storage
from qtd_ray.io.pandas_metadata import as_frame, described, dtype_of, with_notes
from qtd_ray.io.pandas_types import is_spelled, to_condition
from qtd_ray.io.source import LOGGER
from qtd_ray.models.base import SampleConfig
from qtd_ray.models.config import ModelConfig, build
from qtd_ray.notebook import notebook_progress
from qtd_ray.requests import ImputeRequest, LikelihoodRequest, Request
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
class Synthesizer(Engine):
    """A trained model of one table."""

    config: ModelConfig

    def __repr__(self) -> str:
        return f"Synthesizer({len(self.codec.schema)} columns, {self.codec.layout.bits} bits, {self.config})"

    def _repr_html_(self) -> str:
        size = f"{len(self.codec.schema):,} columns and {self.codec.layout.bits:,} bits per row"
        rules = self.codec.describe_rules()
        tables = self.describe()._repr_html_() + (rules._repr_html_() if rules else "")
        return f"<p><b>Synthesizer</b> of {size}, learnt from {self.codec.rows:,} rows</p>{tables}"

    def describe(self) -> Listing[ColumnDescription]:
        """What the model made of each column: a list, which a notebook shows as a table."""
        return self.codec.describe()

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
        """Learn a table in this process. `qtd_ray.fit` is the short form.

        Args:
            on_codec: Gets the codec before training starts.
            on_progress: Called every few seconds while training. Without it, a notebook shows a progress bar.
        """
        codec, config, training = codec or CodecConfig(), model or ModelConfig(), training or TrainConfig()
        device = choose_device(device)
        source = open_source(data, read or ReadOptions())
        table_codec = TableCodec.fit(source.schema, source, codec)
        for notice in table_codec.notices:
            LOGGER.warning(notice)
        table_codec = _as_read(table_codec, source)
        if on_codec:
            on_codec(table_codec)
        layout = table_codec.layout
        shards = [table_codec.pack(part) for part in source]
        corpus = Corpus(layout, shards, [len(shard) for shard in shards], bool(table_codec.subject))
        config = config.sized(layout, corpus.effective_rows, training.time_budget, device)
        network = build(layout, config, training.seed).to(device)
        with nullcontext(on_progress) if on_progress else notebook_progress() as show:
            for progress in train(network, corpus, training):
                show(progress)
        return cls(table_codec, network, config)

    @classmethod
    def load(cls, location: str | os.PathLike[str], device: torch.device | str | None = None) -> Synthesizer:
        """Open a model file, on a GPU if there is one."""
        return cls.from_bytes(storage.read_bytes(location), location, device)

    @classmethod
    def from_bytes(cls, content: bytes, where: object, device: torch.device | str | None = None) -> Synthesizer:
        """Open the content of a model file. ``where`` names it in a refusal."""
        codec, model, config = model_file.from_bytes(content, where)
        return cls(codec, model.to(choose_device(device)), config)

    def save(self, location: str | os.PathLike[str]) -> None:
        """Write the model as one file, to a path or an object-store URI."""
        with storage.replacing(location) as file:
            file.write(self.to_bytes())

    def to_bytes(self) -> bytes:
        """What `save` writes."""
        return model_file.to_bytes(self.codec, self.model, self.config)

    def sample(
        self,
        rows: int | None = None,
        *,
        given: Any = None,
        seed: int | None = None,
        first_row: int = 0,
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
            first_row: How many rows were drawn before these, so that their keys go on from there.
            sampler: "exact" or "fast"; see `SampleConfig` for the others, and for ``steps`` and ``tolerance``.
        """
        if isinstance(given, Mapping):
            given = {str(name): to_condition(condition) for name, condition in given.items()}
        elif given is not None:
            given = read_table(given, like=self.codec.schema)
        if rows is None:
            rows = len(given) if isinstance(given, pa.Table) else self.codec.rows
        request = Request(rows, given, seed, SampleConfig(sampler, steps, tolerance), first_row)
        return as_frame(self._whole(request), self.codec.schema)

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
        read: ReadOptions | None = None,
    ) -> pa.Table:
        """Fill a table's empty cells with draws from their law given the rest of the row. All else is left as it is.

        The result's `to_pandas` has the index of a pandas frame.

        Args:
            columns: Where to fill. By default, every column that the model knows.
            draws: If more than one, that many completed tables are stacked, and a column ``draw`` numbers them.
            best_of: If more than one, such as 25, each gap gets a best guess: the commonest category or the median
                of that many draws. It is right more often than one draw, but has less spread than real values.
            read: How to read the table's text, where it is ambiguous.
        """
        source, config = open_source(data, read, like=self.codec.schema), SampleConfig(sampler, steps)
        request = self.imputation(source, columns=columns, draws=draws, best_of=best_of, seed=seed, config=config)
        return as_frame(self._whole(request), source.schema, self.codec.schema, frame=data)

    def imputation(self, data: Any, **settings: Any) -> ImputeRequest:
        """The request that `impute` makes, for `stream` or `generate`. ``settings`` go to `ImputeRequest.of`."""
        return ImputeRequest.of(read_table(data, like=self.codec.schema), self.codec.schema, **settings)

    def likelihood(
        self,
        data: Any,
        *,
        draws: int = 8,
        seed: int | None = None,
        first_row: int = 0,
        sampler: str = "exact",
        read: ReadOptions | None = None,
    ) -> pa.Table:
        """For each row, ``nll_bound``: an upper bound on −ln q(row) in nats; and ``nll_error``: its standard error.

        Args:
            draws: Independent estimates to average. The error falls with the square root of their number.
            first_row: Where ``data`` stands in a larger table, as in a `Request`.
            sampler: Whose law q is. For "fast" the bound is the likelihood itself, with no error, and far quicker.
            read: As in `impute`, which keeps a frame's index in the same way.
        """
        table = read_table(data, read, like=self.codec.schema)
        request = LikelihoodRequest(table, draws, seed, sampler=sampler, first_row=first_row)
        return as_frame(self._whole(request), frame=data)

    def nll_bound(self, data: Any, **settings: Any) -> NDArray[np.float64]:
        """The first column of `likelihood`. The higher it is, the stranger the row."""
        return self.likelihood(data, **settings)["nll_bound"].to_numpy()


def _as_read(codec: TableCodec, source: Source) -> TableCodec:
    """The codec with the reader's notices, and with what gives a frame's labels, dtypes and categories back."""
    fields = list(with_notes(codec.schema, source.schema))
    if any(map(dtype_of, fields)):
        rows = next(iter(source))
        fields = [
            listed_like(field, column, rows[field.name], is_spelled(dtype_of(field))) if dtype_of(field) else field
            for field, column in zip(fields, codec.columns, strict=True)
        ]
    return replace(codec, schema=described(pa.schema(fields)), notices=(*source.column_notices, *codec.notices))

"""What each Ray Train worker runs: the one training loop, with checkpoints."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import ray.train
import ray.train.torch
import torch
from numpy.typing import NDArray
from ray.exceptions import RayError

from qtd_ray.cluster.resources import assigned_device
from qtd_ray.cluster.train.events import Events, Started, Stepped, WorkerError
from qtd_ray.codec.config import CodecConfig
from qtd_ray.formats import checkpoint
from qtd_ray.formats.shards import Shards
from qtd_ray.models.config import ModelConfig, build
from qtd_ray.synthesizer import Synthesizer
from qtd_ray.training import Corpus, Progress, TrainConfig, TrainState, train

_CHECKPOINT = "state.safetensors"
_REPORT_ROWS, _REPORT_BITS = 8192, 1 << 21


@dataclass(frozen=True)
class ReportRows:
    """Bounded samples for the report. The real ones are decoded from shards, so they hold nothing withheld."""

    trained_on: pa.Table
    held_out: pa.Table
    synthetic: pa.Table
    kinds: CodecConfig


@dataclass(frozen=True)
class TrainLoop:
    """One training job, as its workers see it.

    Attributes:
        out: Where the first worker writes the model.
    """

    shards: Shards
    model: ModelConfig
    training: TrainConfig
    out: str
    checkpoint_seconds: float
    events: Events

    def work(self) -> ReportRows | None:
        """Train. An error ends the job, unless it may only mean that another worker was lost."""
        try:
            return self._train()
        except ValueError as error:
            raise WorkerError(ValueError(str(error))) from error
        except Exception as error:
            # Gloo tells of a lost peer by a plain RuntimeError.
            if isinstance(error, RuntimeError | RayError) and not isinstance(error, torch.OutOfMemoryError):
                raise
            cause = f"on the node {ray.util.get_node_ip_address()} ({type(error).__name__}: {error})"
            raise WorkerError(OSError(f"training failed {cause}; pass --resume to continue it")) from error

    def _train(self) -> ReportRows | None:
        context, codec = ray.train.get_context(), self.shards.codec
        first = context.get_world_rank() == 0
        device = ray.train.torch.get_device() if assigned_device() == "cuda" else torch.device("cpu")
        corpus = Corpus(codec.layout, self.shards, self.shards.sizes, bool(codec.subject))
        state, size = _restore()
        asked = replace(self.model, denoiser="cells") if state else self.model  # version 1 could lose its settings
        size = size or asked.sized(codec.layout, corpus.effective_rows, self.training.time_budget, device)
        network = build(codec.layout, size, self.training.seed).to(device)
        if first:
            self.events.put(
                Started(state.schedule.step if state else 0, context.get_world_size(), device.type, asdict(size))
            )
        # The buffers are constants, which DDP would send to every worker at every step.
        options = {"broadcast_buffers": False, "gradient_as_bucket_view": True}
        wrap = partial(ray.train.torch.prepare_model, move_to_device=device, parallel_strategy_kwargs=options)
        saved_at = state.schedule.seconds if state else 0.0
        for progress in train(network, corpus, self.training, resume=state, wrap=wrap):
            if first:
                self.events.put(_stepped(progress))
            # The workers agree on these seconds, so all of them reach the barrier in `report` or none does.
            if progress.done or progress.seconds - saved_at >= self.checkpoint_seconds:
                _checkpoint(progress, size, first)
                saved_at = progress.seconds
        if not first:
            return None
        model = Synthesizer(codec, network, size)
        model.save(self.out)
        return _report_rows(model, corpus)


def _stepped(progress: Progress) -> Stepped:
    names = ("loss", "held_out", "best", "learning_rate", "rows", "seconds")
    return Stepped(progress.step, progress.fraction, {name: float(getattr(progress, name)) for name in names})


def _checkpoint(progress: Progress, size: ModelConfig, first: bool) -> None:
    with TemporaryDirectory() as folder:
        if first:
            checkpoint.write(Path(folder, _CHECKPOINT), progress.state(), size)
        ray.train.report({"step": progress.step}, ray.train.Checkpoint.from_directory(folder) if first else None)


def _restore() -> tuple[TrainState | None, ModelConfig | None]:
    if not (latest := ray.train.get_checkpoint()):
        return None, None
    with latest.as_directory() as folder:
        return checkpoint.read(Path(folder, _CHECKPOINT))


def _report_rows(model: Synthesizer, corpus: Corpus) -> ReportRows:
    codec, rng = model.codec, np.random.default_rng(0)
    trained_on = corpus.trained_on(rng)[: min(_REPORT_ROWS, max(256, _REPORT_BITS // corpus.layout.bits))]
    # Stand-ins are numbered alike in the decoded and the drawn rows, and would pass for a leak.
    kinds = {column.name: column.kind for column in codec.describe() if column.kind not in ("key", "text")}

    def compared(table: pa.Table, subjects: NDArray[np.int64]) -> pa.Table:
        table = table.select([name for name in kinds if name != codec.subject])
        return table.append_column(codec.subject, [subjects]) if codec.subject else table

    real = (trained_on, corpus.held_out()[: len(trained_on)])
    tables = [compared(codec.decode(corpus.cells(codes), rng), corpus.subjects(codes)) for codes in real]
    synthetic = compared(model.sample(len(trained_on), seed=0), -1 - np.arange(len(trained_on)))
    declared = {name: kind for name, kind in kinds.items() if kind == "category"}
    # Decoded rows keep the model's rules, and a search could bring out one that the user had switched off.
    config = CodecConfig(declared, discover=False, subject=codec.subject or False)
    return ReportRows(tables[0], tables[1], synthetic, config)

"""What each Ray Train worker runs: the one training loop, with checkpoints."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import ray.train
import ray.train.torch
import torch

from qtd_ray.cluster.resources import assigned_device
from qtd_ray.cluster.train_events import Events, Started, Stepped
from qtd_ray.codec.config import CodecConfig
from qtd_ray.formats.shards import Shards
from qtd_ray.model import ModelConfig, build
from qtd_ray.synthesizer import Synthesizer
from qtd_ray.training import Corpus, Progress, TrainConfig, TrainState, train

_STATE, _SIZE = "state.safetensors", "model.json"
_REPORT_ROWS, _REPORT_BITS = 8192, 1 << 21


@dataclass(frozen=True)
class Samples:
    """Bounded samples for the report. The real ones are decoded from shards, so they hold nothing withheld."""

    trained_on: pa.Table
    held_out: pa.Table
    synthetic: pa.Table
    kinds: CodecConfig


@dataclass(frozen=True)
class Assignment:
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

    def run(self) -> Samples | Exception | None:
        """Train. Bad input is returned, since Ray Train would answer an exception by trying again."""
        try:
            return self._train()
        except (ValueError, FileNotFoundError) as error:
            return error

    def _train(self) -> Samples | None:
        context, codec = ray.train.get_context(), self.shards.codec
        first = context.get_world_rank() == 0
        device = ray.train.torch.get_device() if assigned_device() == "cuda" else torch.device("cpu")
        corpus = Corpus(codec.layout, self.shards, self.shards.sizes)
        size, state = _restore() or (
            self.model.sized(codec.layout, corpus.rows, self.training.time_budget, device),
            None,
        )
        diffusion = build(codec.layout, size, self.training.seed).to(device)
        if first:
            self.events.put(
                Started(state.schedule.step if state else 0, context.get_world_size(), device.type, asdict(size))
            )
        # The buffers are constants, which DDP would send to every worker at every step.
        options = {"broadcast_buffers": False, "gradient_as_bucket_view": True}
        wrap = partial(ray.train.torch.prepare_model, move_to_device=device, parallel_strategy_kwargs=options)
        saved_at = state.schedule.seconds if state else 0.0
        for progress in train(diffusion, corpus, self.training, resume=state, wrap=wrap):
            if first:
                self.events.put(_stepped(progress))
            # The workers agree on these seconds, so all of them reach the barrier in `report` or none does.
            if progress.done or progress.seconds - saved_at >= self.checkpoint_seconds:
                _checkpoint(progress, size, first)
                saved_at = progress.seconds
        if not first:
            return None
        model = Synthesizer(codec, diffusion, size)
        model.save(self.out)
        return _samples(model, corpus)


def _stepped(progress: Progress) -> Stepped:
    names = ("loss", "held_out", "best", "learning_rate", "rows", "seconds")
    return Stepped(progress.step, progress.fraction, {name: float(getattr(progress, name)) for name in names})


def _checkpoint(progress: Progress, size: ModelConfig, first: bool) -> None:
    with TemporaryDirectory() as folder:
        if first:
            progress.state().save(Path(folder, _STATE))
            # Kept, because a job that resumes on another kind of device would choose another size.
            Path(folder, _SIZE).write_text(json.dumps(asdict(size)))
        ray.train.report({"step": progress.step}, ray.train.Checkpoint.from_directory(folder) if first else None)


def _restore() -> tuple[ModelConfig, TrainState] | None:
    if not (checkpoint := ray.train.get_checkpoint()):
        return None
    with checkpoint.as_directory() as folder:
        return ModelConfig(**json.loads(Path(folder, _SIZE).read_text())), TrainState.load(Path(folder, _STATE))


def _samples(model: Synthesizer, corpus: Corpus) -> Samples:
    rng, held_out = np.random.default_rng(0), corpus.held_out()
    rows = min(corpus.rows - len(held_out), _REPORT_ROWS, max(256, _REPORT_BITS // corpus.layout.bits))
    trained_on = next(corpus.batches(rows, rng, torch.device("cpu"))).int().numpy()
    columns = {column.name: column.kind for column in model.codec.describe() if column.kind != "key"}
    return Samples(
        trained_on=model.codec.decode(trained_on, rng).select(list(columns)),
        held_out=model.codec.decode(rng.permutation(held_out)[:rows], rng).select(list(columns)),
        synthetic=model.sample(rows, seed=0).select(list(columns)),
        kinds=CodecConfig(columns={name: kind for name, kind in columns.items() if kind == "category"}),
    )

"""The training loop. It is a generator, so it knows nothing of progress bars, Ray or MLflow."""

from __future__ import annotations

import secrets
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import torch
import torch.distributed as dist
from torch import Tensor, nn

from qtd_ray.models.base import Model
from qtd_ray.models.memory import rows_at_once
from qtd_ray.models.randomness import generators
from qtd_ray.training.config import TrainConfig
from qtd_ray.training.corpus import Corpus
from qtd_ray.training.learner import Learner
from qtd_ray.training.prior import fit_prior, topped_up, topped_up_batches
from qtd_ray.training.recipe import Recipe
from qtd_ray.training.schedule import Schedule
from qtd_ray.training.state import TrainState

_CLOCK_STEPS = 10
"""Workers agree on the time, and the weights are averaged, once in this many steps."""
_AVERAGED_SHARE = 0.05
"""The average reaches back over about this share of the steps so far."""
_HELD_OUT_CELLS = 1 << 15
_DIVERGED_NATS = 1000
"""A loss for each field that no model has whose weights are still of any use."""

_TRAINED_PER_DRAWN, _CALIBRATION_TIME = 16, 0.12
"""Calibration draws one row for this many that were trained on, which takes about this share of the time."""
_CALIBRATION_CELLS = 1 << 24


@dataclass(frozen=True)
class Progress:
    """Where training stands.

    Attributes:
        rows: Training rows gone through, counting repeats.
        loss: The mean training loss since the last report.
        held_out: The loss of the averaged weights on the held-out rows, and ``best`` its lowest so far.
        fraction: How much of it is done. It can jump ahead, when the held-out loss stalls.
        state: Makes a checkpoint. Call it before asking for the next report.
    """

    step: int
    rows: int
    seconds: float
    loss: float
    held_out: float
    best: float
    learning_rate: float
    fraction: float
    done: bool
    state: Callable[[], TrainState] = field(repr=False, compare=False)


def train(
    model: Model,
    corpus: Corpus,
    config: TrainConfig,
    *,
    resume: TrainState | None = None,
    wrap: Callable[[nn.Module], nn.Module] = lambda module: module,
) -> Iterator[Progress]:
    """Train until the held-out loss stalls or a limit is reached, and leave the best model in ``model``.

    Under ``torch.distributed`` each worker takes its share of every batch, and all report at the same steps. Only the
    first one calibrates its model.

    Args:
        wrap: Makes the module whose gradients are averaged over workers.
    """
    rank, world = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
    device, seed = model.device, secrets.randbits(63) if config.seed is None else config.seed
    started = time.perf_counter() - (resume.schedule.seconds if resume else 0)
    if resume:
        model.load_state_dict({name: each for (part, name), each in resume.tensors.items() if part == "fitted"}, False)
    else:
        fit_prior(model, corpus, config, seed)
    recipe, budget = (
        Recipe.of(config, model, corpus.effective_rows, corpus.rows),
        config.time_budget and config.time_budget * (1 - _CALIBRATION_TIME),
    )
    schedule = replace(resume.schedule) if resume else Schedule(recipe.max_steps, budget)
    learner = Learner(model, wrap(model), recipe)

    def state() -> TrainState:
        return TrainState(
            replace(schedule), {name: each.to("cpu", copy=True) for name, each in learner.tensors.items()}
        )

    rng, generator = generators([seed, schedule.step, rank], device)
    batches = corpus.batches(-(-recipe.batch_size // world), rng, device)
    batches = topped_up_batches(model, batches, recipe.real_share, generator)
    held_out = topped_up(model, _held_out(corpus, device), recipe.real_share, generators([seed], device)[1])
    part_rows = _part_rows(model, recipe.batch_size)

    def evaluate() -> float:
        return _mean_over_workers(learner.evaluate(held_out, part_rows), device)

    if resume:
        schedule.best = learner.restore(resume.tensors, evaluate)
    if schedule.fraction >= 1:
        _finish(learner, model, corpus, schedule.step * recipe.batch_size, seed)
    while schedule.fraction < 1:
        losses, report_at = [], schedule.step + min(400, max(50, schedule.step // 4))
        while schedule.fraction < 1 and (schedule.step < report_at or schedule.step % _CLOCK_STEPS):
            rate = recipe.learning_rate * schedule.rate
            losses.append(learner.step(next(batches), -(-part_rows // world), rate, generator))
            schedule.step += 1
            if schedule.step < _CLOCK_STEPS or schedule.step % _CLOCK_STEPS == 0 or schedule.fraction >= 1:
                learner.average(_CLOCK_STEPS / (_AVERAGED_SHARE * schedule.step))
                schedule.seconds = _mean_over_workers(time.perf_counter() - started, device)
        mean_loss = _mean_over_workers(float(torch.stack(losses).mean()), device)
        score = evaluate()
        if not mean_loss + score < _DIVERGED_NATS * len(corpus.layout.fields):
            raise ValueError(f"training diverged by step {schedule.step}; lower the learning rate ({rate:.2g} by then)")
        if schedule.record(score):
            learner.keep()
        rows, done = schedule.step * recipe.batch_size, schedule.fraction >= 1
        if done:
            _finish(learner, model, corpus, rows, seed)
        yield Progress(
            schedule.step, rows, schedule.seconds, mean_loss, score, schedule.best, rate, schedule.fraction, done, state
        )


def _finish(learner: Learner, model: Model, corpus: Corpus, trained_rows: int, seed: int) -> None:
    learner.finish()
    if dist.is_initialized() and dist.get_rank():
        return
    rng, generator = generators([seed], model.device)
    real = corpus.cells(corpus.some(_CALIBRATION_CELLS // len(corpus.layout.fields), rng))
    model.calibrate(torch.from_numpy(real).to(model.device), trained_rows // _TRAINED_PER_DRAWN, generator)


def _held_out(corpus: Corpus, device: torch.device) -> Tensor:
    """The rows to evaluate on. A small set is repeated, to average out the noise; a wide one is cut, to save time."""
    cells = torch.from_numpy(corpus.cells(corpus.held_out())).to(device)
    draws = min(4096, max(256, _HELD_OUT_CELLS // cells.shape[1]))
    return cells.repeat(min(64, -(-draws // len(cells))), 1)[:draws]


def _part_rows(model: Model, batch_size: int) -> int:
    """The rows that the workers compute at once, between them: they may share a machine, and must agree."""
    rows = torch.tensor(rows_at_once(batch_size, model.row_bytes, model.device), device=model.device)
    if dist.is_initialized():
        dist.all_reduce(rows, dist.ReduceOp.MIN)
    return int(rows)


def _mean_over_workers(value: float, device: torch.device) -> float:
    if not dist.is_initialized():
        return value
    total = torch.tensor(value, dtype=torch.float64, device=device)
    dist.all_reduce(total)
    return float(total) / dist.get_world_size()

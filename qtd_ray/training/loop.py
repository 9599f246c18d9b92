"""The training loop. It is a generator, so it knows nothing of progress bars, Ray or MLflow."""

from __future__ import annotations

import copy
import math
import secrets
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn

from qtd_ray.diffusion import Diffusion
from qtd_ray.training.config import TrainConfig
from qtd_ray.training.corpus import Corpus
from qtd_ray.training.schedule import Schedule
from qtd_ray.training.state import TrainState

_CLOCK_STEPS = 10
"""Workers agree on the time, and the weights are averaged, once in this many steps."""
_HELD_OUT_DRAWS = 4096


@dataclass(frozen=True)
class Progress:
    """Where a run stands.

    Attributes:
        rows: Training rows gone through, counting repeats.
        loss: The mean training loss since the last report.
        held_out: The loss of the averaged weights on the held-out rows, and ``best`` its lowest so far.
        fraction: How much of the run is done. It can jump ahead, when the held-out loss stalls.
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
    diffusion: Diffusion,
    corpus: Corpus,
    config: TrainConfig,
    *,
    resume: TrainState | None = None,
    wrap: Callable[[nn.Module], nn.Module] = lambda module: module,
) -> Iterator[Progress]:
    """Train until the held-out loss stalls or a limit is reached, and leave the best weights in ``diffusion``.

    Under ``torch.distributed`` each worker takes its share of every batch, and all report at the same steps.

    Args:
        wrap: Makes the module whose gradients are averaged over workers.
    """
    started = time.perf_counter()
    rank, world = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
    device = diffusion.device
    batch_size = config.batch_size or 512
    peak_rate = config.learning_rate or diffusion.learning_rate
    max_steps = config.max_steps or (None if config.time_budget else 8000)
    schedule = replace(resume.schedule) if resume else Schedule(max_steps, config.time_budget)
    started -= schedule.seconds

    averaged = copy.deepcopy(diffusion).requires_grad_(False).eval()
    live, average = list(diffusion.parameters()), list(averaged.parameters())
    optimizer = torch.optim.AdamW(live, peak_rate, betas=(0.9, 0.99), weight_decay=0.1, fused=True)
    best = [weight.clone() for weight in average]
    for weight in live:
        optimizer.state[weight] = {"step": torch.zeros((), device=device)}
        optimizer.state[weight] |= {name: torch.zeros_like(weight) for name in ("exp_avg", "exp_avg_sq")}
    tensors = {}
    for i, (name, weight) in enumerate(diffusion.named_parameters()):
        parts = {"live": weight.detach(), "average": average[i], "best": best[i], **optimizer.state[weight]}
        tensors |= {f"{part}/{name}": value for part, value in parts.items()}
    for name, value in resume.tensors.items() if resume else ():
        tensors[name].copy_(value)

    def state() -> TrainState:
        return TrainState(replace(schedule), {name: value.to("cpu", copy=True) for name, value in tensors.items()})

    rng = np.random.default_rng([secrets.randbits(63) if config.seed is None else config.seed, schedule.step, rank])
    generator = torch.Generator(device).manual_seed(int(rng.integers(2**63)))
    batches = corpus.batches(-(-batch_size // world), rng, device)
    held_out = torch.from_numpy(corpus.held_out()).to(device)
    held_out = held_out.repeat(min(16, -(-_HELD_OUT_DRAWS // len(held_out))), 1)
    module = wrap(diffusion)
    losses: list[Tensor] = []
    next_report = schedule.step + 50
    while schedule.fraction < 1:
        rate = optimizer.param_groups[0]["lr"] = peak_rate * schedule.rate
        loss = module(next(batches), generator).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
        schedule.step += 1
        if schedule.step % _CLOCK_STEPS and schedule.fraction < 1:
            continue
        with torch.no_grad():
            torch._foreach_lerp_(average, live, min(1.0, _CLOCK_STEPS / (0.05 * schedule.step)))
        schedule.seconds = _mean_over_workers(time.perf_counter() - started, device)
        if schedule.step < next_report and schedule.fraction < 1:
            continue
        next_report = schedule.step + min(400, max(50, schedule.step // 8))
        mean_loss = _mean_over_workers(float(torch.stack(losses).mean()), device)
        score = _mean_over_workers(_evaluate(averaged, held_out, batch_size), device)
        losses.clear()
        if not math.isfinite(mean_loss + score):
            raise ValueError(f"training diverged by step {schedule.step}; lower the learning rate from {peak_rate:g}")
        if schedule.record(score):
            torch._foreach_copy_(best, average)
        rows, done = schedule.step * batch_size, schedule.fraction >= 1
        if done:
            torch._foreach_copy_([weight.detach() for weight in live], best)
        yield Progress(
            schedule.step, rows, schedule.seconds, mean_loss, score, schedule.best, rate, schedule.fraction, done, state
        )


@torch.no_grad()
def _evaluate(diffusion: Diffusion, cells: Tensor, batch_size: int) -> float:
    generator = torch.Generator(cells.device).manual_seed(0)  # the same noise each time, so that losses compare
    return float(torch.cat([diffusion(batch, generator) for batch in cells.split(2 * batch_size)]).mean())


def _mean_over_workers(value: float, device: torch.device) -> float:
    if not dist.is_initialized():
        return value
    total = torch.tensor(value, dtype=torch.float64, device=device)
    dist.all_reduce(total)
    return float(total) / dist.get_world_size()

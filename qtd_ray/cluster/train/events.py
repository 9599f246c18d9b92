"""Progress on its way from the workers to the driver. `ray.train.report` would make them all wait at each message."""

from __future__ import annotations

import pickle
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any

import ray
from ray.train import Checkpoint, UserCallback
from ray.util.queue import Queue
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from qtd_ray.cluster.watch import Watcher

if TYPE_CHECKING:
    from qtd_ray.tracking import Run


@dataclass(frozen=True)
class Started:
    """The workers have started, or started again from the checkpoint at ``step``."""

    step: int
    workers: int
    device: str
    params: dict[str, Any]


@dataclass(frozen=True)
class Stepped:
    """The part of a `Progress` that can be pickled."""

    step: int
    fraction: float
    metrics: dict[str, float]


class WorkerError(Exception):
    """Carries to the driver an error that a restart would only repeat."""


class Events(UserCallback):
    """A queue beside the driver, where no lost node takes it. As a callback, it hears of checkpoints and errors."""

    def __init__(self) -> None:
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        self._queue = Queue(actor_options={"num_cpus": 0, "scheduling_strategy": here})

    def put(self, event: Started | Stepped | Checkpoint | str | None) -> None:
        """Send an event, a notice, or None to end them."""
        self._queue.put(pickle.dumps(event))  # As bytes, or the queue's actor would spend seconds on imports.

    def after_report(self, run_context: Any, metrics: list[dict[str, Any]], checkpoint: Checkpoint | None) -> None:
        if checkpoint:
            self.put(checkpoint)

    def after_exception(self, run_context: Any, worker_exceptions: dict[int, Exception]) -> None:
        for error in worker_exceptions.values():
            if isinstance(error, WorkerError):
                raise error  # From here it ends the run, and with it the workers that wait for this one.
        causes = {str(error).strip().partition("\n")[0] or type(error).__name__ for error in worker_exceptions.values()}
        self.put(f"a worker failed: {'; '.join(sorted(causes))}")

    @contextmanager
    def relayed_to(self, run: Run, watcher: Watcher) -> Iterator[None]:
        """Pass the events on from a thread, since the driver's own is inside `fit`."""
        thread = threading.Thread(target=self._relay, args=(run, watcher), daemon=True)
        thread.start()
        try:
            yield
        finally:
            self.put(None)
            thread.join()
            self._queue.shutdown()  # Not by force, which Ray would report as a crash.

    def _relay(self, run: Run, watcher: Watcher) -> None:
        events = iter(lambda: pickle.loads(self._queue.get()), None)
        with watcher.stage("Starting workers"):
            if not (first := next(events, None)):
                return
        with watcher.stage("Training", 1) as advance:
            for event in chain([first], events):
                match event:
                    case Started(step, workers, device, params):
                        run.log_params(params | {"device": device})
                        run.log(step, {"workers": workers})
                        start = f"resuming from step {step:,}" if step else "training"
                        watcher.notice(f"{start} with {workers} worker(s) on {device}")
                    case Stepped(step, fraction, metrics):
                        run.log(step, metrics)
                        advance(fraction, f"step {step:,}, held-out loss {metrics['held_out']:.3f}")
                    case str():
                        watcher.notice(event)
                    case Checkpoint():
                        run.log_checkpoint(event.as_directory)

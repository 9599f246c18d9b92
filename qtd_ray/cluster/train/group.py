"""The group of training workers: its size and its `TorchTrainer`."""

from __future__ import annotations

import logging
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from ray.train import CheckpointConfig, FailureConfig, RunConfig, ScalingConfig, TrainingFailedError
from ray.train.torch import TorchTrainer

from qtd_ray.cluster.folder import JobFolder
from qtd_ray.cluster.ray_private import CHECKPOINT_INDEX, recount_nodes
from qtd_ray.cluster.resources import Resources
from qtd_ray.cluster.train.backend import ProcessGroupConfig
from qtd_ray.cluster.train.events import Events, WorkerError
from qtd_ray.cluster.train.worker import ReportRows, TrainLoop
from qtd_ray.cluster.watch import UNWATCHED, Watcher
from qtd_ray.formats.shards import Shards
from qtd_ray.io import storage
from qtd_ray.models.config import ModelConfig
from qtd_ray.tracking import Run
from qtd_ray.training import TrainConfig

_MOST_DEFAULT_WORKERS = 4
"""Beyond this, each worker's part of a default batch is too small to pay for averaging the gradients."""
_RAY_TRAIN_SETTINGS = {
    # Ray waits this long at each change of state and after each checkpoint. Its default is 2.
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.25",
    # And this long for the workers of a lost node, before it goes on with fewer. Its default is 60.
    "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": "30",
}


@dataclass(frozen=True)
class Group:
    """The workers that train. None of this changes the global batch, so a job may resume with another group.

    Attributes:
        workers: By default, as many as fit on the free resources, up to four. After a loss, fewer carry on.
        resources: What each worker asks for. By default one CPU, and a GPU if the cluster has any.
        checkpoint_seconds: How much training a failure may cost.
        max_failures: How often to start again from a checkpoint before giving up.
    """

    workers: int | None = None
    resources: Resources | None = None
    checkpoint_seconds: float = 30
    max_failures: int = 5

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise ValueError(f"workers must be at least 1, not {self.workers}")
        if self.checkpoint_seconds < 0 or self.max_failures < 0:
            raise ValueError("checkpoint_seconds and max_failures must be zero or more")

    def resolved(self, watcher: Watcher = UNWATCHED) -> Group:
        """This group with its defaults filled in, once the cluster has room. One that it can never hold is refused."""
        resources = self.resources or Resources.choose(watcher=watcher)
        workers = self.workers or max(1, min(resources.free(), _MOST_DEFAULT_WORKERS))
        resources.require(workers, watcher)
        return replace(self, workers=workers, resources=resources)

    def train(
        self,
        shards: Shards,
        model: ModelConfig,
        training: TrainConfig,
        out: str,
        folder: JobFolder,
        run: Run,
        watcher: Watcher,
    ) -> ReportRows:
        """Train from the last checkpoint in ``folder``, or from the start, and write the model to ``out``."""
        resources, workers = self.resources or Resources(), self.workers or 1
        resources.make_room(workers, watcher)  # The autoscaler may have taken back nodes while the table was read.
        recount_nodes()
        loop = TrainLoop(shards, model, training, out, self.checkpoint_seconds, Events())
        try:
            with loop.events.relayed_to(run, watcher), _interruptible():
                return self._trainer(loop, folder, resources, workers).fit().return_value
        except TrainingFailedError as error:
            cause = getattr(error, "controller_failure", error)
            if isinstance(cause, WorkerError):
                raise cause.args[0] from None
            last_line = str(cause).strip().rpartition("\n")[2]
            raise OSError(f"training failed ({last_line}); pass --resume to continue it") from error

    def _trainer(self, loop: TrainLoop, folder: JobFolder, resources: Resources, workers: int) -> TorchTrainer:
        for name, value in _RAY_TRAIN_SETTINGS.items():
            os.environ.setdefault(name, value)
        logging.getLogger("ray.train").setLevel(logging.ERROR)
        filesystem, path = storage.resolve(folder.location)
        return TorchTrainer(
            loop.work,
            # NCCL refuses two workers on one GPU.
            torch_config=ProcessGroupConfig(backend="nccl" if resources.gpus >= 1 else "gloo", timeout_s=600),
            scaling_config=ScalingConfig(
                num_workers=(1, workers) if workers > 1 else 1,
                use_gpu=resources.gpus > 0,
                resources_per_worker=resources.bundle,
            ),
            # Ray Train resumes whatever has the same name, so the name is the job's id.
            run_config=RunConfig(
                name=folder.id,
                storage_path=path,
                storage_filesystem=filesystem,
                failure_config=FailureConfig(max_failures=self.max_failures),
                checkpoint_config=CheckpointConfig(num_to_keep=2),
                callbacks=[loop.events],
            ),
        )


def has_checkpoint(folder: JobFolder) -> bool:
    """Whether the job in ``folder`` has anything to resume from."""
    filesystem, path = storage.resolve(storage.join(folder.location, folder.id, CHECKPOINT_INDEX))
    return bool(folder.id and filesystem.get_file_info(path).is_file)


@contextmanager
def _interruptible() -> Iterator[None]:
    """Raise Ctrl-C as KeyboardInterrupt. Ray's `fit` catches the signal, and would exit with status 0."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        yield
    except SystemExit as exit:
        if exit.code:
            raise
        raise KeyboardInterrupt from None
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, handler)

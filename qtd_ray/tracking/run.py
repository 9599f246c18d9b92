"""The MLflow run of one training job. Training never waits for it, and its failures cost no model."""

from __future__ import annotations

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param

from qtd_ray.tracking.models import Registration, package
from qtd_ray.tracking.store import database_file, tracking_uri, without_password

_FLUSH_SECONDS = 5
_BATCH_METRICS = 1000
"""The most that MLflow takes in one call."""

Checkpoint = Callable[[], AbstractContextManager[str]]
"""Lends a local folder that holds a checkpoint."""


@dataclass(frozen=True)
class Record:
    """What reached MLflow.

    Attributes:
        model: The model's URI: in the registry if it was registered, else in the run.
        failure: Why the record is not complete, if it is not.
    """

    store: str
    run_id: str | None = None
    model: str | None = None
    failure: str | None = None


class Run:
    """Collects what a job logs, and sends it from a thread of its own. What cannot be sent is kept and tried again.

    Args:
        name: Unique to the job. A job that resumes under the same name continues the same run.
        params: The job's settings.
        required: Whether to fail now, and not after the training, if the store or its artifacts are out of reach.
    """

    def __init__(self, name: str, params: Mapping[str, object], *, required: bool = False) -> None:
        self._name, self._store = name, tracking_uri()
        if required:
            self._try_artifact()
        self._params = deque([params])
        self._documents: deque[tuple[str, dict[str, Any]]] = deque()
        self._metrics: deque[Metric] = deque()
        self._checkpoints: deque[Checkpoint] = deque(maxlen=1)
        self._closing = threading.Event()
        self._sender = threading.Thread(target=self._send_until_closed, daemon=True)
        self._sender.start()

    def log(self, step: int, metrics: Mapping[str, float]) -> None:
        """Add a point to each curve."""
        now = int(time.time() * 1000)
        self._metrics.extend(Metric(name, value, now, step) for name, value in metrics.items())

    def log_params(self, params: Mapping[str, object]) -> None:
        """Add settings. In MLflow they cannot change, so one that the run already has keeps its first value."""
        self._params.append(params)

    def log_document(self, name: str, content: dict[str, Any]) -> None:
        """Add a JSON artifact."""
        self._documents.append((name, content))

    def log_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Replace the run's checkpoint."""
        self._checkpoints.append(checkpoint)

    def finish(self, model: str, report: Path | None = None, registration: Registration | None = None) -> Record:
        """Send what is left, with the model file at ``model`` and the folder ``report``, and end the run."""

        def send_results(run_id: str) -> str:
            if report:
                self._client.log_artifacts(run_id, str(report), "report")
            with TemporaryDirectory() as folder:
                self._client.log_artifacts(run_id, str(package(model, Path(folder))), "model")
            if registration:
                return registration.add(self._client, run_id, f"{self._client.get_run(run_id).info.artifact_uri}/model")
            return f"runs:/{run_id}/model"

        return self._close("FINISHED", send_results)

    def fail(self) -> Record:
        """Send what is left, and mark the run as failed."""
        return self._close("FAILED", lambda run_id: None)

    def _close(self, status: str, send_results: Callable[[str], str | None]) -> Record:
        self._closing.set()
        self._sender.join()
        store, run_id = without_password(self._store), None
        try:
            run_id = self._id
            self._send()
            model = send_results(run_id)
            self._client.set_terminated(run_id, status)
        except Exception as error:  # Each kind of store and of artifact repository raises errors of its own.
            return Record(store, run_id, failure=self._reason(error))
        return Record(store, run_id, model)

    def _try_artifact(self) -> None:
        try:
            self._client.log_text(self._id, self._name, "job.txt")
        except Exception as error:
            raise OSError(f"cannot log a model to {without_password(self._store)}: {self._reason(error)}") from error

    def _reason(self, error: Exception) -> str:
        return str(error).partition("\n")[0].replace(self._store, without_password(self._store)) or type(error).__name__

    def _send_until_closed(self) -> None:
        while not self._closing.is_set():
            with suppress(Exception):  # `_close` makes the last attempt, and reports it.
                self._send()
            self._closing.wait(_FLUSH_SECONDS)

    def _send(self) -> None:
        run_id = self._id
        while self._params:
            known = self._client.get_run(run_id).data.params
            new = [Param(name, str(value)) for name, value in self._params[0].items() if name not in known]
            self._client.log_batch(run_id, params=new)
            self._params.popleft()
        while self._documents:
            name, content = self._documents[0]
            self._client.log_dict(run_id, content, name)
            self._documents.popleft()
        while sent := list(self._metrics)[:_BATCH_METRICS]:
            self._client.log_batch(run_id, metrics=sent)
            for _ in sent:
                self._metrics.popleft()
        if self._checkpoints:
            with self._checkpoints.pop()() as folder:
                self._client.log_artifacts(run_id, folder, "checkpoint")

    @cached_property
    def _client(self) -> MlflowClient:
        return MlflowClient(self._store)

    @cached_property
    def _id(self) -> str:
        experiment = self._experiment()
        if earlier := self._client.search_runs([experiment], f"tags.qtd_ray_job = '{self._name}'", max_results=1):
            run = earlier[0]
            self._client.update_run(run.info.run_id, "RUNNING")
        else:
            run = self._client.create_run(experiment, tags={"qtd_ray_job": self._name}, run_name=self._name)
        return str(run.info.run_id)

    def _experiment(self) -> str:
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME", "qtd-ray")
        if experiment := self._client.get_experiment_by_name(name):
            return str(experiment.experiment_id)
        # Beside the database: by default they would go to the current folder, wherever the database is.
        database = database_file(self._store)
        return str(self._client.create_experiment(name, (database.parent / "mlruns").as_uri() if database else None))

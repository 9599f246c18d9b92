"""The Ray Serve application: autoscaling replicas that each hold the model and answer HTTP."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI
from pydantic import TypeAdapter
from ray import serve

from qtd_ray.cluster.ray_private import has_autoscaler, running_serve
from qtd_ray.cluster.resources import Resources, assigned_device
from qtd_ray.cluster.serve.access import Access
from qtd_ray.cluster.serve.api import create_api
from qtd_ray.cluster.serve.config import Limits, ServeConfig
from qtd_ray.cluster.serve.metrics import measured, node_metrics
from qtd_ray.cluster.snapshot import Snapshot
from qtd_ray.cluster.watch import UNWATCHED, Watcher

# Serve keeps a second event loop for handlers that block. Ours do not, and the hand-over costs each request.
_REPLICA_TUNING = {"RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD": "0"}
_MOST_REPLICAS = 1000


@serve.deployment(name="Sampler")
@serve.ingress()
class Replica:
    """One copy of the model, and its routes."""

    def __init__(self, snapshot: Snapshot, limits: Limits, access: Access) -> None:
        _check_exposure(access)  # Serve may have been started after the application was built.
        model = snapshot.load(assigned_device())
        model.sample(1)  # The first pass is slow, and should not be a client's.
        self._api = create_api(model, snapshot.version, limits, access, measured(model.compute), node_metrics)

    def __serve_build_asgi_app__(self) -> FastAPI:
        return self._api


def build_app(args: ServeConfig | Mapping[str, Any]) -> serve.Application:
    """The application for ``serve.run``, or for a Serve config whose ``args`` are the fields of `ServeConfig`."""
    config = TypeAdapter(ServeConfig).validate_python(args)
    return bind(config, Snapshot.take(config.model), Access.from_environment())


def bind(config: ServeConfig, snapshot: Snapshot, access: Access, watcher: Watcher = UNWATCHED) -> serve.Application:
    """The application, sized for the cluster at hand, once that has room for its first replicas."""
    _check_exposure(access)
    gpus = Resources.choose(config.cpus, watcher=watcher).gpus / 2 if config.gpus is None else config.gpus
    resources, least = Resources(config.cpus, gpus), max(1, config.min_replicas)
    resources.require(least, watcher)
    most = _MOST_REPLICAS if has_autoscaler() else min(resources.present() - 1, _MOST_REPLICAS)
    limits = config.limits
    return Replica.options(  # type: ignore[attr-defined]
        ray_actor_options={
            "num_cpus": resources.cpus,
            "num_gpus": resources.gpus,
            "runtime_env": {"env_vars": _REPLICA_TUNING},
        },
        max_ongoing_requests=limits.ongoing,
        max_queued_requests=limits.queued,
        backpressure_config={"retry_after_s": 1},
        autoscaling_config={
            "min_replicas": config.min_replicas,
            "max_replicas": config.max_replicas or max(least, most),
            "target_ongoing_requests": max(1, limits.ongoing / 8),
            "look_back_period_s": 15,
            "upscale_delay_s": 10,
        },
        # In a rollout a new replica is ready before an old one goes, and the old one finishes its replies.
        max_surge_percent=25,
        graceful_shutdown_timeout_s=limits.seconds,
    ).bind(snapshot, limits, access)


def _check_exposure(access: Access) -> None:
    if (running := running_serve()) and running.host is not None:
        access.check_host(running.host)

"""What an operator chooses: the model, the replicas and the limits on a request."""

from __future__ import annotations

from dataclasses import dataclass, field, fields

from pydantic import with_config


@with_config(extra="forbid")
@dataclass(frozen=True)
class Limits:
    """What requests may ask of one replica. `GET /schema` states them.

    Attributes:
        rows: Rows in one reply. More gives 422.
        steps: Steps of a sampler. More gives 422.
        draws: Draws of an imputation, a best guess or a likelihood. More gives 422.
        body_bytes: Bytes in a request's body. More gives 413.
        seconds: A reply that is still being computed after this long is broken off.
        ongoing: Requests that a replica works on at once.
        queued: Requests that wait at one proxy for a replica. More gives 503.
        extra_columns: Columns of a table beyond the number that the model has, counting nested ones. More gives 422.
        likelihood: Whether there is a route `/likelihood`. Its scores help to tell who was in the training table.
    """

    rows: int = 1_000_000
    steps: int = 256
    draws: int = 32
    body_bytes: int = 8 * 2**20
    seconds: float = 900.0
    ongoing: int = 64
    queued: int = 64
    extra_columns: int = 1000
    likelihood: bool = True

    def __post_init__(self) -> None:
        for each in fields(self):
            if each.name != "likelihood" and not (value := getattr(self, each.name)) > 0:
                raise ValueError(f"the limit on {each.name} must be positive, not {value}")


@with_config(extra="forbid")
@dataclass(frozen=True)
class ServeConfig:
    """One model behind one endpoint: the ``args`` of a Serve config.

    Attributes:
        model: A path, an object-store URI or an MLflow URI.
        cpus: CPUs per replica.
        gpus: GPUs per replica. By default half of one if the cluster has any, so that a single GPU can hold the old
            and the new replica during a rollout.
        min_replicas: Replicas when idle.
        max_replicas: Replicas under load. By default all that fit but one, whose room a rollout needs; under an
            autoscaler, as many as it gives room to.
        limits: What requests may ask.
    """

    model: str
    cpus: float = 1.0
    gpus: float | None = None
    min_replicas: int = 1
    max_replicas: int | None = None
    limits: Limits = field(default_factory=Limits)

    def __post_init__(self) -> None:
        if not self.cpus > 0:
            raise ValueError(f"cpus must be positive, not {self.cpus}")
        if self.gpus is not None and not 0 <= self.gpus <= 1:
            raise ValueError(f"a replica computes on one GPU at most, so gpus must be from 0 to 1, not {self.gpus}")
        if self.min_replicas < 0:
            raise ValueError(f"min_replicas must not be negative, not {self.min_replicas}")
        if self.max_replicas is not None and self.max_replicas < (least := max(1, self.min_replicas)):
            raise ValueError(f"max_replicas must be at least {least}, not {self.max_replicas}")

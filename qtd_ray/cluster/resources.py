"""What a cluster has, or can grow to have, and what a worker was given.

Ray does not tell how far a cluster may grow. So the autoscaler is asked for the room, and either adds it or refuses.
"""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import dataclass

import ray
from ray.util.placement_group import placement_group, remove_placement_group

from qtd_ray.cluster import ray_private
from qtd_ray.cluster.watch import UNWATCHED, Watcher

_LAUNCH_SECONDS = 1800
"""How long new nodes may take. A cloud that has none to give leaves them pending for ever."""


@dataclass(frozen=True)
class Resources:
    """What each worker asks Ray for."""

    cpus: float = 1
    gpus: float = 0

    def __post_init__(self) -> None:
        if self.cpus <= 0 or self.gpus < 0 or (self.gpus > 1 and self.gpus % 1) or (self.cpus > 1 and self.cpus % 1):
            raise ValueError(f"A worker cannot have {self}: give a whole number of each, or a fraction of one.")

    def __str__(self) -> str:
        return f"{self.cpus:g} CPU" + (f" and {self.gpus:g} GPU" if self.gpus else "")

    @classmethod
    def choose(cls, cpus: float = 1, gpus: float | None = None, watcher: Watcher = UNWATCHED) -> Resources:
        """Unless ``gpus`` says otherwise, a worker gets a GPU if the cluster has one or its autoscaler adds one."""
        return cls(cpus, float(cls(cpus, 1).make_room(1, watcher)) if gpus is None else gpus)

    @property
    def bundle(self) -> dict[str, float]:
        """The amounts, under Ray's names."""
        return {"CPU": self.cpus} | ({"GPU": self.gpus} if self.gpus else {})

    def present(self) -> int:
        """How many such workers fit on the nodes that are up now."""
        return sum(self._on(node["Resources"]) for node in ray.nodes() if node["Alive"])

    def free(self) -> int:
        """How many such workers could start now."""
        return sum(map(self._on, ray_private.free_on_each_node()))

    def require(self, workers: int, watcher: Watcher = UNWATCHED) -> None:
        """Make room for ``workers``, or refuse a request that Ray would wait on for ever."""
        if not self.make_room(workers, watcher):
            more = "its autoscaler cannot add the rest" if ray_private.has_autoscaler() else "no autoscaler (v2)"
            raise ValueError(
                f"{workers} worker(s) with {self} each can never start: this cluster has room for {self.present()}, "
                f"and {more}. Ask for less, or add nodes."
            )

    def make_room(self, workers: int, watcher: Watcher = UNWATCHED) -> bool:
        """Whether the nodes hold ``workers``, once the autoscaler, if any, has added those that are missing."""
        refused = None
        while (missing := workers - self.present()) > 0:
            # Only a request for more than is free adds nodes. If other jobs have changed that number, ask again.
            if (asked := missing + self.free()) == refused or not ray_private.has_autoscaler():
                return False
            if not self._ask_autoscaler(asked, workers, watcher):
                refused = asked
        return True

    def _ask_autoscaler(self, bundles: int, workers: int, watcher: Watcher) -> bool:
        """Ask as a placement group, for which the autoscaler adds all the nodes or none, and wait for its answer."""
        group, deadline = placement_group([self.bundle] * bundles), time.monotonic() + _LAUNCH_SECONDS
        try:
            with watcher.stage(f"Asking the autoscaler for {workers} worker(s) with {self} each") as advance:
                while (present := self.present()) < workers and not group.wait(1):
                    if ray_private.is_infeasible(group):
                        return False
                    advance(0, f"room for {present} so far")
                    if time.monotonic() > deadline:
                        raise TimeoutError(
                            f"the autoscaler's nodes for {workers} worker(s) with {self} each did not start within "
                            f"{_LAUNCH_SECONDS} s; `ray status` may tell why"
                        )
            return True
        finally:
            remove_placement_group(group)
            while any(name.endswith(group.id.hex()) for node in ray_private.free_on_each_node() for name in node):
                time.sleep(0.1)  # Until the nodes have reported that its room is free again.

    def _on(self, node: Mapping[str, float]) -> int:
        return min(int(node.get(name, 0) / amount + 1e-9) for name, amount in self.bundle.items())


def assigned_device() -> str:
    """Where this worker computes: on the GPU that Ray assigned it, if this build of torch can use one."""
    import torch

    return "cuda" if ray.get_gpu_ids() and torch.cuda.is_available() else "cpu"

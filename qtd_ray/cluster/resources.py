"""What a cluster has, or can grow to have, and what a worker was given."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from dataclasses import dataclass

import ray

from qtd_ray.cluster import ray_private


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
    def choose(cls, cpus: float = 1, gpus: float | None = None) -> Resources:
        """Unless ``gpus`` says otherwise, a worker gets a GPU if the cluster has any or can add some."""
        return cls(cpus, float(cls(cpus, 1).capacity() > 0) if gpus is None else gpus)

    def capacity(self) -> int:
        """The most such workers that the cluster can ever hold, counting the nodes its autoscaler may add."""
        groups = ray_private.node_groups()
        planned = sum(self._on(node) * (sys.maxsize if most < 0 else most) for node, most in groups)
        return max(planned, self.present())

    def present(self) -> int:
        """How many such workers fit on the nodes that are up now."""
        return sum(self._on(node["Resources"]) for node in ray.nodes() if node["Alive"])

    def free(self) -> int:
        """About how many such workers could start now."""
        return min(self.present(), self._on(ray.available_resources()))

    def require(self, workers: int) -> None:
        """Refuse a request that Ray would wait on for ever."""
        if workers > (most := self.capacity()):
            raise ValueError(
                f"{workers} worker(s) with {self} each can never start: this cluster has room for {most}. "
                "Ask for less, or add nodes."
            )

    def _on(self, node: Mapping[str, float]) -> int:
        wanted = {"CPU": self.cpus, "GPU": self.gpus}
        return min(int(node.get(name, 0) / amount + 1e-9) for name, amount in wanted.items() if amount)


def assigned_device() -> str:
    """Where this worker computes: on the GPU that Ray assigned it, if this build of torch can use one."""
    import torch

    return "cuda" if ray.get_gpu_ids() and torch.cuda.is_available() else "cpu"

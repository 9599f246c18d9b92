"""How the workers reach each other. Their own nodes decide that, since the driver's may be of another kind."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any

import psutil
import ray
import torch.distributed
from ray.train.torch import TorchConfig

from qtd_ray.cluster.resources import assigned_device


class ProcessGroupConfig(TorchConfig):
    """NCCL if ``backend`` names it and every worker can use it, and else Gloo, on the addresses that Ray uses."""

    @property
    def backend_cls(self) -> type:
        return _Backend


class _Backend(TorchConfig().backend_cls):  # type: ignore[misc]
    def on_start(self, worker_group: Any, backend_config: TorchConfig) -> None:
        worker_group.execute(_bind_gloo)
        backend = backend_config.backend if all(worker_group.execute(_has_nccl)) else "gloo"
        super().on_start(worker_group, replace(backend_config, backend=backend))

    def on_shutdown(self, worker_group: Any, backend_config: TorchConfig) -> None:
        # A worker that waits for a failed one cannot leave the group. Ray's default is to wait 30 s for it.
        os.environ.setdefault("TORCH_PROCESS_GROUP_SHUTDOWN_TIMEOUT_S", "3")
        super().on_shutdown(worker_group, backend_config)


def _has_nccl() -> bool:
    return assigned_device() == "cuda" and torch.distributed.is_nccl_available()


def _bind_gloo() -> None:
    """By itself Gloo listens where the host's name leads, which on Debian and Ubuntu is 127.0.1.1."""
    node = ray.util.get_node_ip_address()
    for interface, addresses in psutil.net_if_addrs().items():
        if any(each.address == node for each in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)

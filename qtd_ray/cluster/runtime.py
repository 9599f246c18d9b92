"""Joining a Ray cluster, or starting a private one that talks to nothing but this machine."""

from __future__ import annotations

import logging
import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import ray

from qtd_ray.cluster import ray_private
from qtd_ray.cluster.locations import lasting_folder

QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": ""}
"""The variables that turn off Ray's usage reports."""

QUICK_PROXY = {"RAY_SERVE_PROXY_USE_GRPC": "1", "RAY_SERVE_REPLICA_GRPC_MAX_MESSAGE_LENGTH": str(2**31 - 1)}
"""Serve's proxy then calls replicas directly, which is a little quicker. A node must have them when it starts."""


@contextmanager
def connect() -> Iterator[None]:
    """Work on the cluster at hand, or else on an embedded one that ends with the block.

    The cluster at hand is the one this process is connected to, the one that ``RAY_ADDRESS`` names, as it does
    in a Ray job, or the one that ``ray start`` is running on this machine.
    """
    if ray.is_initialized():
        yield
        return
    os.environ.update(QUIET)
    if (folder := lasting_folder()) != Path.cwd():
        os.environ.setdefault("MLFLOW_TRACKING_URI", f"sqlite:///{folder / 'mlflow.db'}")
    address = os.environ.get("RAY_ADDRESS") or ray_private.started_cluster() or "local"
    with ExitStack() as stack:
        if address == "local" or address.startswith("127."):
            ray_private.stay_on_loopback()
        if address == "local":
            home = stack.enter_context(_stand_in_home())
            stack.callback(ray.shutdown)
            _start_embedded(home)
        else:
            stack.callback(ray.shutdown)
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        yield


@contextmanager
def _stand_in_home() -> Iterator[Path]:
    """A home folder for the embedded cluster, with links to all that is in the real one, such as credentials.

    Even with reports off, a Ray head asks three clouds' metadata addresses where it runs, unless it finds
    ``~/ray_bootstrap_config.yaml``. We will not put that file in the user's own home.
    """
    with TemporaryDirectory(prefix="qtd-ray-home-") as folder:
        home = Path(folder)
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        for entry in Path.home().glob("*"):
            if entry.name != "ray_bootstrap_config.yaml":
                (home / entry.name).symlink_to(entry)
        yield home


def _start_embedded(home: Path) -> None:
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))  # Or Ray would write one to ~/.ray.
    for name, value in QUICK_PROXY.items():
        os.environ.setdefault(name, value)
    real_home, os.environ["HOME"] = str(Path.home()), str(home)
    try:
        ray.init("local", include_dashboard=False, logging_level=logging.ERROR, log_to_driver=False)
    finally:
        os.environ["HOME"] = real_home

"""Serving inside a ``with`` statement, without disturbing the cluster's other applications."""

from __future__ import annotations

import io
import logging
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress

from ray import serve

from qtd_ray.cluster.ray_private import RunningServe, running_serve, serve_routes
from qtd_ray.cluster.runtime import connect
from qtd_ray.cluster.serve.access import Access
from qtd_ray.cluster.serve.config import ServeConfig
from qtd_ray.cluster.serve.deployment import bind
from qtd_ray.cluster.snapshot import Snapshot
from qtd_ray.cluster.watch import UNWATCHED, Watcher

_LOGGING = {"enable_access_log": False}


@contextmanager
def serving(
    config: ServeConfig, host: str = "127.0.0.1", port: int = 8000, route: str = "/", watcher: Watcher = UNWATCHED
) -> Iterator[str]:
    """Serve a model under ``route`` and yield its URL. On leaving, finish the replies under way and withdraw it.

    Serve itself is stopped only if this call started it and nobody else has deployed to it since.
    """
    if not 0 < port < 2**16:
        raise ValueError(f"port must be from 1 to 65535, not {port}")
    route = "/" + route.strip("/")
    name = "qtd" + route.rstrip("/").replace("/", "-")
    access = Access.from_environment()
    access.check_host(host)
    snapshot = Snapshot.take(config.model)
    with connect(), ExitStack() as stack:
        logging.getLogger("ray.serve").setLevel(logging.WARNING)
        application = bind(config, snapshot, access, watcher)
        if running := running_serve():
            _check_room(running, host, port, name, route)
        else:
            _check_port(host, port)
            stack.callback(_stop_if_unused, name)
            serve.start("HeadOnly", {"host": host, "port": port}, logging_config=_LOGGING)
        stack.callback(_withdraw, name)
        serve.run(application, name=name, route_prefix=route, logging_config=_LOGGING)
        yield f"http://{f'[{host}]' if ':' in host else host}:{port}{route.rstrip('/')}/"


def _check_room(running: RunningServe, host: str, port: int, name: str, route: str) -> None:
    """Serve would ignore another host or port, and replace an application of the same name, without an error."""
    if (running.host, running.port) != (host, port):
        raise ValueError(
            f"Ray Serve already listens on {running.host}:{running.port} in this cluster; use that host and port"
        )
    for other, prefix in serve_routes().items():
        if other == name or prefix == route:
            raise ValueError(f"the Serve application {other!r} is in the way at {route}; choose another route")


def _check_port(host: str, port: int) -> None:
    """Ray binds with SO_REUSEPORT, so it would quietly split the traffic with another Ray on the same port."""
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        try:
            probe.bind((host, port))
        except OSError as error:
            raise OSError(f"cannot listen on {host}:{port} ({error.strerror}); choose another") from error
    with suppress(ConnectionError, TimeoutError), socket.create_connection((host, port), timeout=1):
        raise OSError(f"cannot listen on {host}:{port} (Address already in use); choose another")


def _withdraw(name: str) -> None:
    with suppress(TimeoutError):  # Serve waits a minute for the last replies, and goes on deleting after that.
        serve.delete(name)


def _stop_if_unused(name: str) -> None:
    if not serve.status().applications.keys() - {name}:
        with redirect_stdout(io.StringIO()):  # The controller ends by killing itself, which Ray prints as a failure.
            serve.shutdown()

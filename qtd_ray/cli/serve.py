"""The command that puts a model behind HTTP."""

from __future__ import annotations

import signal
import threading
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from typer import Option

from qtd_ray.cli.cluster import ConsoleWatcher
from qtd_ray.cli.console import say
from qtd_ray.cli.flags import Model
from qtd_ray.cli.groups import Flags

if TYPE_CHECKING:
    from qtd_ray.cluster.serve import Limits


@dataclass(frozen=True, kw_only=True)
class LimitFlags(Flags):
    """What a request may ask."""

    section = "limits"
    rows: Annotated[int | None, Option("--max-rows", metavar="N", help="Rows in a reply. By default 1,000,000.")] = None
    likelihood: Annotated[
        bool | None,
        Option("--likelihood/--no-likelihood", help="Whether to score rows, which hints at who was in the table."),
    ] = None

    def build(self) -> Limits:
        from qtd_ray.cluster.serve import Limits

        return self._build(Limits)


def serve(
    model: Model,
    *,
    host: Annotated[str, Option(metavar="ADDRESS", help="Any but loopback needs a key in QTD_API_KEY.")] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", help="The port to listen on.")] = 8000,
    route: Annotated[str, Option(metavar="/PATH", help="A prefix, to share a cluster with other applications.")] = "/",
    min_replicas: Annotated[int, Option(metavar="N", help="Replicas when idle.")] = 1,
    max_replicas: Annotated[int | None, Option(metavar="N", help="By default all that fit but one.")] = None,
    cpus: Annotated[float, Option(metavar="N", help="CPUs per replica.")] = 1,
    gpus: Annotated[
        float | None, Option(metavar="N", help="GPUs per replica. By default 0.5, if there are any.")
    ] = None,
    limits: LimitFlags,
) -> None:
    """Serve a model over HTTP, until interrupted."""
    from qtd_ray.cluster.serve import ServeConfig, serving

    config = ServeConfig(model, cpus, gpus, min_replicas, max_replicas, limits.build())
    with serving(config, host, port, route, ConsoleWatcher()) as url:
        with suppress(KeyboardInterrupt):
            signal.signal(signal.SIGTERM, signal.default_int_handler)  # Ray has put its own in place of `main`'s.
            say(f"Serving {model} at {url} (Ctrl-C stops)")
            threading.Event().wait()
        say("Finishing the requests under way")

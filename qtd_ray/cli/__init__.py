"""The `qtd-ray` command: arguments, progress and messages. Each command imports its layer only when it runs."""

from __future__ import annotations

import atexit
import gc
import signal
import sys
from collections.abc import Sequence
from typing import Annotated, NoReturn

import typer

import qtd_ray
from qtd_ray.cli import cluster, inspection, local, serve
from qtd_ray.cli.console import say, showing_notices
from qtd_ray.cli.groups import with_flags

app = typer.Typer(add_completion=False, rich_markup_mode=None, context_settings={"help_option_names": ["-h", "--help"]})

for _command in (
    inspection.inspect,
    local.fit,
    local.sample,
    local.impute,
    local.likelihood,
    local.report,
    cluster.quantize,
    cluster.train,
    cluster.generate,
    serve.serve,
):
    app.command()(with_flags(_command))


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False
) -> None:
    """Learn a table's distribution and generate new rows."""
    if version or not context.invoked_subcommand:
        typer.echo(f"qtd-ray {qtd_ray.__version__}" if version else context.get_help())
        raise typer.Exit


def main(argv: Sequence[str] | None = None) -> None:
    """Run a command, by default this process's own. A user's mistake ends in one line and a non-zero exit."""
    if argv is None:
        argv = sys.argv[1:]
        # As on Ctrl-C, unwind, so that no draft of an output is left behind.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        if argv[:1] in (["inspect"], ["sample"], ["impute"], ["likelihood"]):
            _start_quickly()
    try:
        with showing_notices():
            status = app(argv, prog_name="qtd-ray", standalone_mode=False)
    except typer.TyperException as error:
        _fail(error.format_message(), error.exit_code)
    except (ValueError, OSError, FloatingPointError, MemoryError) as error:
        _fail(str(error) or type(error).__name__, 1)
    if status:
        sys.exit(status)


def _fail(message: str, status: int) -> NoReturn:
    say("error: " + " ".join(line.strip() for line in message.splitlines()))
    sys.exit(status)


def _start_quickly() -> None:
    """Spare a short command most of its garbage collections."""
    # Importing torch makes a great many objects that stay; the collector would walk them often, and again at exit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)

"""Messages and progress, all on standard error, so that standard output can carry data."""

from __future__ import annotations

import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

_LOG_SECONDS = 10.0


def printable(text: str) -> str:
    r"""Users' text with control characters spelled out, so that a cell cannot drive the terminal.

    >>> print(printable("[red]\x1b[2J"))
    [red]\x1b[2J
    """
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def say(text: str) -> None:
    """Print a message as it is: nothing in it is markup."""
    print("\n".join(map(printable, text.split("\n"))), file=sys.stderr, flush=True)


def notices(lines: Iterable[str]) -> None:
    """Print what the reader or the codec decided on the user's behalf."""
    for line in lines:
        say(f"note: {line}")


class _NoticeHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        notices([record.getMessage()])


@contextmanager
def showing_notices() -> Iterator[None]:
    """Print what the library logs as notices."""
    logger, handler = logging.getLogger("qtd_ray"), _NoticeHandler(logging.WARNING)
    logger.addHandler(handler)
    propagate, logger.propagate = logger.propagate, False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.propagate = propagate


class Bar:
    """How far some work has come. `show` gets the amount done and a line with the time left."""

    def __init__(self, total: float | None, show: Callable[[float, str], None]) -> None:
        self._total, self._show = total, show
        self._done, self._start = 0.0, time.monotonic()

    def advance(self, amount: float) -> None:
        """Add to the amount done."""
        self.update(self._done + amount)

    def counting[Part: Sized](self, parts: Iterable[Part]) -> Iterator[Part]:
        """Pass parts through, advancing by the length of each."""
        for part in parts:
            self.advance(len(part))
            yield part

    def update(self, done: float, note: str = "") -> None:
        """Set the amount done, and a remark to show beside it."""
        self._done = done
        parts = [f"{done:,.0f} rows"] if done and not self._total else []
        if done and self._total:
            left = (time.monotonic() - self._start) * max(self._total - done, 0) / done
            parts = [f"{min(done / self._total, 1):.0%}", f"about {timedelta(seconds=round(left))} left"]
        self._show(done, ", ".join(filter(None, [*parts, printable(note)])))


@contextmanager
def progress(title: str, total: float | None = None) -> Iterator[Bar]:
    """A live bar on a terminal; elsewhere, such as in a job's log, a line every ten seconds."""
    if not sys.stderr.isatty():
        yield Bar(total, _logger(title))
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    title_column, status_column = (
        TextColumn(f"{{task.{name}}}", markup=False) for name in ("description", "fields[status]")
    )
    columns = title_column, BarColumn(bar_width=20), TimeElapsedColumn(), status_column
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as display:
        task = display.add_task(title, total=total, status="")
        yield Bar(total, lambda done, status: display.update(task, completed=done, status=status))


@contextmanager
def training_progress() -> Iterator[Callable[[Any], None]]:
    """A function that shows each `Progress` of a training run."""
    with progress("Training", total=1) as bar:
        yield lambda run: bar.update(run.fraction, f"step {run.step:,}, held-out loss {run.held_out:.3f}")


def _logger(title: str) -> Callable[[float, str], None]:
    last = time.monotonic()

    def show(done: float, status: str) -> None:
        nonlocal last
        if time.monotonic() - last >= _LOG_SECONDS:
            last = time.monotonic()
            say(f"{title}: {status}")

    return show

"""How a long job tells its caller what it is doing."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Advance = Callable[[float, str], object]
"""Takes how much of a stage is done, and a few words about it."""


class Watcher:
    """Ignores what it is told. The command line overrides it to draw progress bars."""

    def notice(self, text: str) -> None:
        """Something that the user should know."""

    @contextmanager
    def stage(self, name: str, total: float | None = None) -> Iterator[Advance]:
        """A part of the job, which is done at ``total``."""
        yield lambda done, note: None


UNWATCHED = Watcher()

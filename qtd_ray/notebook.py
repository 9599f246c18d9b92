"""The progress of a fit, shown in a notebook and nowhere else."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from qtd_ray.training import Progress


@contextmanager
def notebook_progress() -> Iterator[Callable[[Progress], None]]:
    """A function that updates one line of a notebook's output. The line is cleared at the end."""
    ipython = sys.modules.get("IPython")
    if not hasattr(ipython and ipython.get_ipython(), "kernel"):
        yield lambda progress: None
        return
    from IPython.display import display

    line = display(_bundle("Preparing to train"), raw=True, display_id=True)

    def show(progress: Progress) -> None:
        time = timedelta(seconds=round(progress.seconds))
        text = f"Training: {progress.fraction:.0%} after {time}, step {progress.step:,}"
        line.update(_bundle(f"{text}, held-out loss {progress.held_out:.3f}", progress.fraction), raw=True)

    try:
        yield show
    finally:
        line.update({"text/plain": "", "text/html": ""}, raw=True)


def _bundle(text: str, fraction: float | None = None) -> dict[str, str]:
    value = "" if fraction is None else f' value="{fraction:.3f}"'
    return {"text/plain": text, "text/html": f"<progress{value}></progress> {text}"}

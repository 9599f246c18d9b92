"""The one thread that runs the model, and the order in which it serves requests.

There are two queues. Each round answers all the small requests that wait, in as few passes as it can, and then one
block of one large request. So a small request waits for one block at most, however many large ones there are, and
large ones take turns. A lone request is answered at once. Under load, a round waits while more keep arriving: a pass
costs about the same for one request as for ten, and many small passes would take the CPU from the HTTP handlers.

`serve.batch` has a single queue, and would put a one-row request behind a block of every large one.
"""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field

import pyarrow as pa

from qtd_ray.requests import Block, passes

Compute = Callable[[Sequence[Block]], list[pa.Table]]
"""`Synthesizer.compute`."""

_LULL_SECONDS, _MOST_GATHERING_SECONDS = 0.01, 0.1


@dataclass(frozen=True, eq=False)
class _Job:
    block: Block
    result: Future[pa.Table] = field(default_factory=Future)


class Batcher:
    """Computes blocks off the caller's thread, up to ``pass_rows`` rows at a time."""

    def __init__(self, compute: Compute, pass_rows: int) -> None:
        self._compute, self._pass_rows = compute, pass_rows
        self._small: list[_Job] = []
        self._large: deque[_Job] = deque()
        self._crowded = False
        self._arrival = threading.Condition()
        threading.Thread(target=self._serve, name="model", daemon=True).start()

    @property
    def large_waiting(self) -> int:
        """How many large requests wait for their turn."""
        return len(self._large)

    def submit(self, block: Block, *, large: bool = False) -> Future[pa.Table]:
        """Queue ``block``. Cancelling the future before its turn drops it."""
        job = _Job(block)
        with self._arrival:
            (self._large if large else self._small).append(job)
            self._arrival.notify()
        return job.result

    def _serve(self) -> None:
        while True:
            for jobs in self._next_round():
                if wanted := [job for job in jobs if job.result.set_running_or_notify_cancel()]:
                    self._run(wanted)

    def _next_round(self) -> list[list[_Job]]:
        with self._arrival:
            self._arrival.wait_for(lambda: self._small or self._large)
            if self._crowded:
                self._gather()
            small, self._small = self._small, []
            self._crowded = len(small) > 1
            large = [self._large.popleft()] if self._large else []
        shared = passes([job.block for job in small], self._pass_rows)
        return [*([small[i] for i in places] for places in shared), large]

    def _gather(self) -> None:
        deadline = time.monotonic() + _MOST_GATHERING_SECONDS
        while not self._large and time.monotonic() < deadline and self._arrival.wait(_LULL_SECONDS):
            pass

    def _run(self, jobs: list[_Job]) -> None:
        try:
            tables = self._compute([job.block for job in jobs])
        except Exception as error:
            if len(jobs) == 1:
                jobs[0].result.set_exception(error)
            else:  # Requests are validated before they queue. Should one fail all the same, let it fail alone.
                for job in jobs:
                    self._run([job])
        else:
            for job, table in zip(jobs, tables, strict=True):
                job.result.set_result(table)

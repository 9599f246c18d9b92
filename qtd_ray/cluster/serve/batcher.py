"""The one thread that runs the model, and the order in which it serves requests.

Work comes in two lanes. Each round does all the small jobs that wait, in as few passes as it can, and then one piece
of one large request. So a small request waits for one piece at most, however many large ones there are, and large
ones take turns. A lone request never waits for company. In a crowd, a round waits while more keep arriving: a pass
costs about the same for one request as for ten, and many small passes would take the CPU from the HTTP handlers.

`serve.batch` has a single lane, and would put a one-row request behind a piece of every large one.
"""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field

import pyarrow as pa

from qtd_ray.request import Request

Work = Request | Callable[[], pa.Table]
"""Rows to draw, or any other use of the model."""

Generate = Callable[[Sequence[Request]], list[pa.Table]]
"""`Synthesizer.generate`."""

_LULL_SECONDS, _MOST_GATHERING_SECONDS = 0.01, 0.1


@dataclass(frozen=True, eq=False)
class _Job:
    work: Work
    result: Future[pa.Table] = field(default_factory=Future)

    @property
    def company(self) -> Hashable:
        """Jobs with equal company share a pass. A seeded job has none, as rounding depends on a batch's shape."""
        return self.work.config if isinstance(self.work, Request) and self.work.seed is None else self


class Batcher:
    """Does the work that it is given, off the caller's thread."""

    def __init__(self, generate: Generate) -> None:
        self._generate = generate
        self._small: list[_Job] = []
        self._large: deque[_Job] = deque()
        self._crowded = False
        self._arrival = threading.Condition()
        threading.Thread(target=self._serve, name="model", daemon=True).start()

    @property
    def large_waiting(self) -> int:
        """How many large requests wait for their turn."""
        return len(self._large)

    def submit(self, work: Work, *, large: bool = False) -> Future[pa.Table]:
        """Queue ``work``. Cancelling the future before its turn drops it."""
        job = _Job(work)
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
            piece = [self._large.popleft()] if self._large else []
        passes: dict[Hashable, list[_Job]] = {}
        for job in small:
            passes.setdefault(job.company, []).append(job)
        return [*passes.values(), piece]

    def _gather(self) -> None:
        deadline = time.monotonic() + _MOST_GATHERING_SECONDS
        while not self._large and time.monotonic() < deadline and self._arrival.wait(_LULL_SECONDS):
            pass

    def _run(self, jobs: list[_Job]) -> None:
        try:
            tables = self._compute([job.work for job in jobs])
        except Exception as error:
            if len(jobs) == 1:
                jobs[0].result.set_exception(error)
            else:  # Requests are validated before they queue. Should one fail all the same, let it fail alone.
                for job in jobs:
                    self._run([job])
        else:
            for job, table in zip(jobs, tables, strict=True):
                job.result.set_result(table)

    def _compute(self, works: list[Work]) -> list[pa.Table]:
        if callable(works[0]):
            return [works[0]()]
        return self._generate([work for work in works if isinstance(work, Request)])

"""Numbered pieces of work on Ray Data. Workers read and write the files; only small results pass through Ray."""

from __future__ import annotations

import logging
import pickle
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
import ray.data

from qtd_ray.cluster.ray_private import recount_nodes
from qtd_ray.cluster.resources import Resources


def on_tasks[T](work: Callable[[int], T], numbers: Sequence[int]) -> Iterator[T]:
    """``work`` of each number, in the order in which they finish."""
    return _results(numbers, partial(_attempt, work))


def on_actors[T](
    prepare: Callable[[], Callable[[int], T]], numbers: Sequence[int], resources: Resources, most: int
) -> Iterator[T]:
    """Like `on_tasks`, for work that is costly to ``prepare``. The pool grows to ``most`` actors, and shrinks."""
    most = min(most, len(numbers))
    # Two at a time keep an actor busy, and leave the rest for actors that have yet to start.
    pool = ray.data.ActorPoolStrategy(
        min_size=1, max_size=most, initial_size=max(1, min(most, resources.free())), max_tasks_in_flight_per_actor=2
    )
    return _results(
        numbers, Worker, fn_constructor_args=(prepare,), compute=pool, num_cpus=resources.cpus, num_gpus=resources.gpus
    )


class Worker:
    """An actor of the pool."""

    def __init__(self, prepare: Callable[[], Callable[[int], object]]) -> None:
        self.work = prepare()

    def __call__(self, batch: pa.Table) -> pa.Table:
        return _attempt(self.work, batch)


def _attempt(work: Callable[[int], object], batch: pa.Table) -> pa.Table:
    """An error in the input is returned as a result, so that the user sees its one line and not Ray's tracebacks."""
    try:
        result = work(batch["item"][0].as_py())
    except (ValueError, OSError) as error:
        result = error
    return pa.table({"result": pa.array([pickle.dumps(result)], pa.large_binary())})


def _results(numbers: Sequence[int], function: Any, **options: Any) -> Iterator[Any]:
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    recount_nodes()
    # The driver makes these blocks. A task that read them would need a CPU, and the pool may hold them all.
    dataset = ray.data.from_items(list(numbers), override_num_blocks=len(numbers))
    dataset.context.enable_progress_bars = False
    mapped = dataset.map_batches(function, batch_size=1, batch_format="pyarrow", **options)
    for batch in mapped.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
        for result in map(pickle.loads, batch["result"].to_pylist()):
            if isinstance(result, Exception):
                raise result
            yield result

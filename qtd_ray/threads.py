"""Threads that each compute whole blocks.

A block's operations are too small for torch to share between cores, so the cores take a block each. With a GPU, one
thread feeds it while the others decode. Every block gets one core, so a seed gives the same rows on any number of them.
"""

from __future__ import annotations

import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import torch

_MOST_THREADS = 16
"""More would mostly wait for Python's interpreter lock."""


def in_order[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], device: torch.device
) -> Iterator[Result]:
    """``map(function, items)``, on as many threads as torch may use, and never more items ahead than that."""
    threads = min(max(torch.get_num_threads(), 1 if device.type == "cpu" else 2), _MOST_THREADS)
    if threads == 1:
        yield from map(function, items)
        return
    pool, pending = _pool(threads, torch.get_num_threads()), deque[Future[Result]]()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for each in pending:
            each.cancel()


@functools.lru_cache(maxsize=1)
def _pool(threads: int, cores: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, "qtd-ray", _use_one_core, (cores,))


def _use_one_core(cores: int) -> None:
    """A thread's setting also becomes that of threads which start later, so another one puts theirs back."""
    torch.get_num_threads()  # The first call in a thread applies that shared setting.
    torch.set_num_threads(1)
    (other := threading.Thread(target=torch.set_num_threads, args=[cores])).start()
    other.join()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)

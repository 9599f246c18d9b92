"""CUDA graphs: a step's kernels are recorded once, and then launched together.

A step here is hundreds of kernels of a few microseconds, so on a GPU its time is Python's, unless it is replayed. Steps
are ordinary functions marked `replayed`, and run as such on a CPU and outside of `Graphs`.
"""

from __future__ import annotations

import functools
import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from dataclasses import fields, replace
from typing import Any, Self, cast

import torch
from torch import Tensor

SWITCH = "QTD_CUDA_GRAPHS"
"""The environment variable that, set to 1, turns graphs on. They are off by default, as they have not run on a GPU."""

_MOST_SIGNATURES = 256
_active: ContextVar[Graphs | None] = ContextVar("graphs", default=None)
_launching = threading.RLock()


class Tensors:
    """A frozen dataclass whose tensors are inputs or outputs of a step."""

    def map(self, function: Callable[[Tensor], Any]) -> Self:
        """A copy with ``function`` of each tensor."""
        record: Any = self
        return replace(record, **{each.name: _map(function, getattr(self, each.name)) for each in fields(record)})


def replayed[Step: Callable[..., Any]](step: Step) -> Step:
    """Mark a function that reads nothing back from the device, and whose operations follow from its signature.

    The signature is the shapes of the tensors in its arguments, tuples and `Tensors`, and the value or identity of its
    other arguments. Tensors inside those others, such as weights, may change only in place.
    """

    @functools.wraps(step)
    def run(*arguments: Any) -> Any:
        if (graphs := _active.get()) is None:
            return step(*arguments)
        _active.set(None)  # A step inside this one is part of its graph.
        try:
            return graphs.run(step, arguments)
        finally:
            _active.set(graphs)

    return cast(Step, run)


def signature(arguments: tuple[Any, ...]) -> Hashable:
    """What calls must share to share a graph."""
    kept = tuple(None if isinstance(each, torch.Generator) else each for each in arguments)
    return cast(Hashable, _map(lambda tensor: (tensor.shape, tensor.dtype), kept))


def rounded_up(rows: int) -> int:
    """The next of four sizes in each doubling. Each new shape costs a graph, and on a CPU the set-up of its kernels.

    >>> [rounded_up(rows) for rows in (1, 7, 9, 100, 1000, 2048)]
    [1, 7, 10, 112, 1024, 2048]
    """
    unit = 1 << max(0, rows.bit_length() - 3)
    return -(-rows // unit) * unit


class Graphs:
    """Within this context, steps on a CUDA ``device`` are replayed if the `SWITCH` is on. It holds one thread.

    A step is recorded after its second call with one signature, so what is asked once pays nothing. A replay draws the
    random numbers that the step itself would have drawn.
    """

    def __init__(self, device: torch.device) -> None:
        self._device, self._enabled = device, device.type == "cuda" and os.environ.get(SWITCH) == "1"
        self._graphs: OrderedDict[Hashable, _Graph | None] = OrderedDict()

    def __reduce__(self) -> tuple[Any, ...]:
        return Graphs, (self._device,)

    def __enter__(self) -> None:
        if self._device.type == "cuda":
            _launching.acquire()
            _active.set(self if self._enabled else None)

    def __exit__(self, *error: object) -> None:
        if self._device.type == "cuda":
            _active.set(None)
            _launching.release()

    def queued(self) -> Callable[[], None]:
        """A function that waits for all that is in the device's queue now."""
        if self._device.type != "cuda":
            return lambda: None
        return torch.cuda.current_stream(self._device).record_event(torch.cuda.Event(blocking=True)).synchronize

    def run(self, step: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        """``step(*arguments)``, by its graph if it has one."""
        key = step, signature(arguments)
        seen, graph = key in self._graphs, self._graphs.get(key)
        with torch.cuda.device(self._device):
            result = graph(arguments) if graph else step(*arguments)
            if seen and not graph:
                graph = _Graph(step, arguments, next(filter(None, self._graphs.values()), None))
        self._graphs[key] = graph
        self._graphs.move_to_end(key)
        if len(self._graphs) > _MOST_SIGNATURES:
            self._graphs.popitem(last=False)
        return result


class _Graph:
    """One recording. It shares its working memory with a ``sibling``, so its outputs are copied out at once."""

    def __init__(self, step: Callable[..., Any], arguments: tuple[Any, ...], sibling: _Graph | None) -> None:
        self._graph, self._generator = torch.cuda.CUDAGraph(), torch.Generator("cuda")
        self._inputs = _map(torch.clone, arguments)
        own = (self._generator if isinstance(each, torch.Generator) else each for each in self._inputs)
        stream, pool = _recording_stream(torch.cuda.current_device()), sibling._graph.pool() if sibling else None
        with torch.cuda.stream(stream):
            with torch.inference_mode(False):  # The generators get tensors here, which training must be able to change.
                self._graph.register_generator_state(self._generator)
                self._graph.capture_begin(pool, capture_error_mode="thread_local")
            try:
                self._outputs = step(*own)
            finally:
                self._graph.capture_end()
        torch.cuda.current_stream().wait_stream(stream)

    def __call__(self, arguments: tuple[Any, ...]) -> Any:
        for own, given in zip(_leaves(self._inputs), _leaves(arguments), strict=True):
            own.copy_(given)
        generator = next((each for each in arguments if isinstance(each, torch.Generator)), self._generator)
        self._generator.set_state(generator.get_state())
        self._graph.replay()
        generator.set_state(self._generator.get_state())
        return _map(torch.clone, self._outputs)


@functools.cache
def _recording_stream(device: int) -> torch.cuda.Stream:
    """The default stream cannot record, and cuBLAS keeps a workspace for each other one."""
    return torch.cuda.Stream(device)


def _map(function: Callable[[Tensor], Any], value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(_map(function, each) for each in value)
    if isinstance(value, Tensors):
        return value.map(function)
    return function(value) if isinstance(value, Tensor) else value


def _leaves(value: Any) -> list[Tensor]:
    found: list[Tensor] = []
    _map(found.append, value)
    return found

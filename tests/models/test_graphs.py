"""Every `replayed` step can be a CUDA graph, and on a GPU its graph does what the step does."""

from collections import defaultdict

import numpy as np
import pytest
import torch
from laws import LAWS
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from qtd_ray.bits import BitLayout, Evidence, Exclusion
from qtd_ray.models import graphs
from qtd_ray.models.base import SampleConfig
from qtd_ray.models.config import ModelConfig, build
from qtd_ray.training import Corpus, TrainConfig, train

LAW = LAWS["dense"]
LAYOUT = BitLayout(LAW.layout.fields, (Exclusion({0: np.arange(3) == 0, 2: np.arange(2) == 0}, 0.5),))
CONFIGS = {
    "bits": ModelConfig(width=16, depth=2),
    "cells": ModelConfig(width=16, depth=2, denoiser="cells"),
    "gaussian": ModelConfig("gaussian", 16, 1),
}
HOST_READS = {
    "item",
    "_local_scalar_dense",
    "is_nonzero",
    "nonzero",
    "_unique2",
    "bincount",
    "masked_select",
    "lift_fresh",
}


class Trace(TorchDispatchMode):
    """What a graph fixes: each operation, its numbers, and where each of its tensors comes from."""

    def __init__(self, inputs):
        super().__init__()
        self.operations, self.own = [], {storage(each): each for each in inputs}

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        given = tree_leaves([args, kwargs])
        self.operations.append((operation.__name__.split(".")[0], *map(self.described, given)))
        result, read = operation(*args, **kwargs or {}), set(map(storage, filter(torch.is_tensor, given)))
        self.own |= {
            storage(each): each for each in filter(torch.is_tensor, tree_leaves(result)) if storage(each) not in read
        }
        return result

    def described(self, value):
        if not torch.is_tensor(value):
            return None if isinstance(value, torch.Generator) else value
        return value.shape, storage(value) in self.own or value.data_ptr()


def storage(tensor):
    return tensor.untyped_storage().data_ptr()


class NoLists(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        assert function.__name__ not in ("tolist", "numpy")
        return function(*args, **kwargs or {})


@pytest.fixture
def traces(monkeypatch):
    """By step and signature, the trace of each call but the first, which may fill caches."""
    found, seen = defaultdict(list), set()

    def run(self, step, arguments):
        if (key := (step, graphs.signature(arguments))) not in seen:
            return seen.add(key) or step(*arguments)
        with NoLists(), Trace(graphs._leaves(arguments)) as trace:
            result = step(*arguments)
        found[key].append(tuple(trace.operations))
        return result

    monkeypatch.setattr(graphs.Graphs, "run", run)
    monkeypatch.setattr(graphs.Graphs, "__enter__", lambda self: graphs._active.set(self))
    monkeypatch.setattr(graphs.Graphs, "__exit__", lambda self, *error: graphs._active.set(None) and None)
    return found


def trained(name, device, steps=32):
    model, rows = build(LAYOUT, CONFIGS[name]).to(device), LAYOUT.pack(LAW.rows(8000))
    list(train(model, Corpus(LAYOUT, [rows], [len(rows)]), TrainConfig(seed=0, max_steps=steps, batch_size=1024)))
    return model.requires_grad_(False)


def evidence_of(kind, rows):
    evidence = Evidence.none(LAYOUT, rows)
    evidence.cells[{"none": slice(0), "shared": slice(None), "own": slice(None, None, 3)}[kind], 2] = 1
    return evidence if kind == "none" else Evidence(evidence.cells, {1: np.tile(np.float32([0, 1, 1, 0.5]), (rows, 1))})


def draws(model, device):
    """Of each sampler, size and kind of evidence, four times over."""
    prepared, context = model.prepare(torch.float32), graphs.Graphs(torch.device(device))
    for seed in range(4):
        generator = torch.Generator(device).manual_seed(seed)
        for sampler, kind, rows in np.ndindex(2, 3, 2):
            evidence = evidence_of(["none", "shared", "own"][kind], [1, 300][rows])
            with context:
                cells = prepared.sample(evidence, SampleConfig(["exact", "fast"][sampler]), generator).cells
            yield cells


def repeated_steps(traces):
    """The names of the steps that ran more than once; all their runs must be alike, and read nothing."""
    for (step, _), calls in traces.items():
        assert len(set(calls)) == 1, step
        assert not HOST_READS & {name for name, *_ in calls[0]}, step
    return {step.__name__ for (step, _), calls in traces.items() if len(calls) > 1}


@pytest.mark.parametrize("name", CONFIGS)
def test_a_training_step_is_the_same_operations_every_time_and_reads_nothing_back(name, traces):
    trained(name, "cpu")
    assert repeated_steps(traces) == ({"_descend"} if name == "gaussian" else {"_descend", "step"})


@pytest.mark.parametrize("name", ["bits", "cells"])
def test_so_is_each_step_of_sampling(name, traces):
    list(draws(build(LAYOUT, CONFIGS[name]).requires_grad_(False), "cpu"))
    assert repeated_steps(traces) == {"stride", "reading", "draw", "_finish"}


@pytest.mark.parametrize("fault", ["a read", "a new shape", "a weight that is replaced"])
def test_a_step_that_a_graph_would_get_wrong_is_caught(fault, traces):
    weights = [torch.ones(2)]

    @graphs.replayed
    def step(x):
        weights.append(weights[0] if fault != "a weight that is replaced" else spare.pop())
        return (
            x * float(x[0])
            if fault == "a read"
            else x[: len(weights) if fault == "a new shape" else 2, None] * weights[-1]
        )

    spare = list(torch.ones(3, 2))
    with graphs.Graphs(torch.device("cpu")):
        for _ in range(3):
            step(torch.ones(9))
    with pytest.raises(AssertionError):
        repeated_steps(traces)


@pytest.mark.parametrize("name", CONFIGS)
def test_a_seed_gives_the_same_weights_and_rows_with_graphs_and_without(name, device, monkeypatch):
    """On a CPU, which has none, this only shows that a seed repeats."""

    def outcome(switch):
        monkeypatch.setenv(graphs.SWITCH, switch)
        model = trained(name, device, steps=32 if device == "cpu" else 160)
        return [*model.state_dict().values(), *(draws(model, device) if name != "gaussian" else [])]

    assert all(torch.equal(*pair) for pair in zip(outcome("1"), outcome("0"), strict=True))

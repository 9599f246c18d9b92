"""`exact` runs in steps of one shape, and that changes nothing for any row."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from laws import LAWS
from torch.utils._python_dispatch import TorchDispatchMode

from qtd_ray.bits import Evidence
from qtd_ray.models.base import SampleConfig
from qtd_ray.models.config import ModelConfig, build
from qtd_ray.models.qtd import exact
from qtd_ray.models.qtd.lanes import Lanes


@given(st.lists(st.integers(0, 12), min_size=1, max_size=30), st.integers(1, 40))
def test_every_row_gets_each_of_its_events_once_in_order_and_never_two_at_a_time(counts, lanes):
    packed = Lanes.of(torch.tensor(counts), lanes)
    for row, count in enumerate(counts):
        there = packed.rows == row
        assert packed.events[there].tolist() == list(range(count)) and there.sum(1).max() <= 1
    assert len(packed.rows) == max(1, *counts, -(-sum(counts) // lanes))  # no schedule is shorter


@pytest.mark.parametrize("mean", [3, 40, 600])
def test_the_idle_calls_of_a_block_add_up_to_less_than_one_step(mean):
    counts = torch.poisson(torch.full((2048,), float(mean)), torch.Generator().manual_seed(0)).long()
    steps, lanes = Lanes.of(counts).rows.shape
    assert steps * lanes - counts.sum() < lanes and steps < 1.5 * counts.max()


class Recorder(TorchDispatchMode):
    """Notes each operation, and the shapes that it is given."""

    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.operations.append((str(operation), *(tuple(each.shape) for each in args if torch.is_tensor(each))))
        return operation(*args, **kwargs or {})


@pytest.mark.parametrize("rows", [1, 1000])
def test_every_step_is_the_same_operations_on_the_same_shapes_and_reads_nothing_back(rows, device, monkeypatch):
    law, traces, step = LAWS["dense"], [], exact.step

    def recorded(*arguments):
        with Recorder() as recorder:
            result = step(*arguments)
        traces.append(tuple(recorder.operations))
        return result

    prepared = build(law.layout, ModelConfig(width=16, depth=1)).to(device).prepare(torch.float32)
    evidence, generator = Evidence.none(law.layout, rows), torch.Generator(device).manual_seed(0)
    evidence.cells[::3, 0] = 1
    prepared.sample(evidence, SampleConfig(), generator)  # the first call casts the cube's constants
    monkeypatch.setattr(exact, "step", recorded)
    prepared.sample(evidence, SampleConfig(), generator)
    assert len(traces) > 2 and len(set(traces)) == 1
    names = {name.split(".")[1] for name, *_ in traces[0]}
    assert "addmm" in names and not names & {"item", "_local_scalar_dense", "is_nonzero", "nonzero", "_unique2"}

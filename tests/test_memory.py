"""Tables whose batches are larger than the memory, in a process that has a real limit on it."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from qtd_ray.bits import BitLayout, Field
from qtd_ray.models.config import ModelConfig
from qtd_ray.training.learner import Learner
from qtd_ray.training.recipe import Recipe

LIMITED = """
import numpy as np, psutil, torch
from qtd_ray.bits import BitLayout, Field
from qtd_ray.models.config import ModelConfig, build
from qtd_ray.training import Corpus, TrainConfig, train

def prepare(fields, size, width):
    layout = BitLayout((Field(np.ones(size) / size),) * fields)
    cells = np.random.default_rng(0).integers(size, size=(3000, fields))
    return build(layout, ModelConfig(width=width, depth=1).sized(layout, 3000, None, "cpu")), cells

def fit(model, cells):
    corpus = Corpus(model.layout, [model.layout.pack(cells)], [len(cells)])
    (last,) = train(model, corpus, TrainConfig(seed=0, max_steps=2, batch_size=1024))
    assert last.rows == 2048
    model.calibrate(torch.from_numpy(cells), 2048, torch.Generator())

fit(*prepare(2, 2, 8))  # Loads what torch loads late.
process = psutil.Process()
process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + (400 << 20),) * 2)
fit(*prepare(32, 600, 8))
model, cells = prepare(256, 2, 32)
assert model.nll_bound(torch.from_numpy(cells[:2048]), 1, torch.Generator()).isfinite().sum() == 2048
prepare(30, 8000, 128)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_what_can_be_computed_in_parts_is_and_the_rest_is_refused():
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    done = subprocess.run([sys.executable, "-c", LIMITED], capture_output=True, text=True, env=environment)
    assert "ValueError: training on 240,000 cells at a width of 128 needs about 2.8 GB" in done.stderr, done.stderr


def test_a_model_that_no_machine_could_hold_is_refused_before_it_is_built(device):
    layout = BitLayout((Field(np.ones(8192) / 8192),) * 2500)
    with pytest.raises(ValueError, match=r"20,480,000 cells .* GB .* smaller width"):
        ModelConfig(width=2**16).sized(layout, 1000, None, device)


def test_a_step_on_the_parts_of_a_loss_is_a_step_on_their_sum():
    class Squares(torch.nn.Module):
        device, fitted = torch.device("cpu"), dict

        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.ones(3))

        def forward(self, rows, generator):
            return (rows @ self.weight).square()

    def weights(part_rows):
        model, rows = Squares(), torch.arange(24.0).sin().view(8, 3)
        learner = Learner(model, model, Recipe(8, 3, 0.1, 0.0, 1.0))
        return model.weight, [learner.step(rows, part_rows, 0.1, torch.Generator()) for _ in range(3)]

    torch.testing.assert_close(weights(3), weights(8))

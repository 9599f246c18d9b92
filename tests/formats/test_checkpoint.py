"""The checkpoint file."""

import json
import shutil
from dataclasses import fields
from pathlib import Path

import pytest
import safetensors.torch
import torch

from qtd_ray import ModelConfig
from qtd_ray.formats import checkpoint
from qtd_ray.training import TrainState
from qtd_ray.training.schedule import Schedule

CONFIG = ModelConfig(width=12, depth=1, coarse_bits=2, stop=2.5, denoiser="cells")
STATE = TrainState(
    Schedule(*range(1, 1 + len(fields(Schedule)))),
    {("live", "denoiser.bias"): torch.arange(3.0), ("step", "autoregressive.backbone.expand"): torch.tensor(7.0)},
)


@pytest.fixture
def file(tmp_path):
    checkpoint.write(path := tmp_path / "state", STATE, CONFIG)
    return path


def test_it_gives_back_the_state_and_the_settings(file):
    state, config = checkpoint.read(file)
    assert (state.schedule, config) == (STATE.schedule, CONFIG)
    torch.testing.assert_close(state.tensors, STATE.tensors, rtol=0, atol=0)


def test_no_flipped_bit_changes_it_unnoticed(file):
    content = file.read_bytes()
    for place in range(0, 8 * len(content), 3):
        damaged = bytearray(content)
        damaged[place // 8] ^= 1 << place % 8
        file.write_bytes(damaged)
        with pytest.raises(ValueError, match="state "):
            checkpoint.read(file)


def test_a_cut_newer_or_foreign_one_is_refused(file):
    file.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(ValueError, match="cut short"):
        checkpoint.read(file)
    safetensors.torch.save_file({}, file, {"version": "99"})
    with pytest.raises(ValueError, match="newer qtd-ray"):
        checkpoint.read(file)
    safetensors.torch.save_file({"weight": torch.ones(1)}, file)
    with pytest.raises(ValueError, match="not a qtd-ray checkpoint"):
        checkpoint.read(file)


def test_the_settings_of_version_1_are_read_from_beside_it(tmp_path):
    file = Path(shutil.copy(Path(__file__).parents[1] / "stored" / "v1" / "checkpoint.safetensors", tmp_path))
    assert checkpoint.read(file)[1] is None
    settings = {"method": "qtd", "width": 12, "depth": 1, "coarse_bits": 2, "stop": 2.5}
    (tmp_path / "model.json").write_text(json.dumps(settings))
    assert checkpoint.read(file)[1] == CONFIG

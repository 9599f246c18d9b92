"""The model file."""

import json

import numpy as np
import pyarrow as pa
import pytest
import safetensors.torch
import torch

import qtd_ray
from qtd_ray.formats.model import FORMAT

RNG = np.random.default_rng(0)
SECRETS = [f"secret {k}" for k in range(30)]
TABLE = pa.table(
    {
        "name": [*RNG.choice(["ann", "bob"], 470), *SECRETS],
        "salary": [*RNG.integers(20_000, 90_000, 499), 987_654_321],
    }
)


@pytest.fixture(scope="module")
def model(device):
    return qtd_ray.fit(TABLE, seed=0, max_steps=20, device=device)


@pytest.fixture
def file(model, tmp_path):
    model.save(path := tmp_path / "model.qtd")
    return path


def rewrite(file, weights=lambda weights: weights, manifest=lambda manifest: manifest):
    with safetensors.safe_open(file, "pt") as opened:
        header = json.dumps(manifest(json.loads(opened.metadata()[FORMAT])))
    file.write_bytes(safetensors.torch.save(weights(safetensors.torch.load(file.read_bytes())), {FORMAT: header}))


def test_a_loaded_model_gives_the_same_rows_and_scores(model, file, device):
    loaded = qtd_ray.load(file, device)
    assert loaded.config == model.config
    assert loaded.sample(100, seed=0) == model.sample(100, seed=0)
    assert loaded.likelihood(TABLE, seed=0) == model.likelihood(TABLE, seed=0)


def test_it_opens_on_a_cpu_wherever_it_was_trained(file):
    loaded = qtd_ray.load(file, "cpu")
    assert loaded.diffusion.device.type == "cpu" and loaded.sample(10).schema == TABLE.schema


def test_saving_it_again_gives_the_same_bytes(file):
    qtd_ray.load(file).save(copy := file.with_name("copy.qtd"))
    assert copy.read_bytes() == file.read_bytes()


def test_what_is_withheld_is_not_in_it(file):
    content = file.read_bytes()
    assert b"bob" in content and b"secret" not in content and b"987654321" not in content


@pytest.mark.parametrize("kept", [0, 4, 100, -1])
def test_a_truncated_file_is_refused(file, kept):
    file.write_bytes(file.read_bytes()[:kept])
    with pytest.raises(ValueError, match=r"model\.qtd is not a qtd-ray model, or is cut short"):
        qtd_ray.load(file)


@pytest.mark.parametrize(
    "write",
    [
        lambda file: file.write_text("name,salary\nann,1\n"),
        lambda file: torch.save({"weight": torch.ones(3)}, file),
        lambda file: safetensors.torch.save_file({"weight": torch.ones(3)}, file),
    ],
    ids=["table", "pickle", "other weights"],
)
def test_a_foreign_file_is_refused(tmp_path, write):
    write(file := tmp_path / "other")
    with pytest.raises(ValueError, match="other is not a qtd-ray model"):
        qtd_ray.load(file)


def test_a_newer_file_is_refused_with_the_release_that_wrote_it(file):
    rewrite(file, manifest=lambda manifest: {"version": manifest["version"] + 1, "written_by": "9.1"})
    with pytest.raises(ValueError, match=r"newer qtd-ray \(9\.1\)"):
        qtd_ray.load(file)


@pytest.mark.parametrize(
    "damage",
    [
        {"weights": lambda weights: dict(list(weights.items())[1:])},
        {"manifest": lambda manifest: manifest | {"model": {"colour": "red"}}},
    ],
    ids=["weights", "settings"],
)
def test_a_damaged_file_is_refused_in_one_line(file, damage):
    rewrite(file, **damage)
    with pytest.raises(ValueError, match=r"^[^\n]*model\.qtd[^\n]*$"):
        qtd_ray.load(file)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"none\.qtd"):
        qtd_ray.load(tmp_path / "none.qtd")

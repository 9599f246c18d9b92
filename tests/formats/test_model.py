"""The model file."""

import json
from dataclasses import fields, replace

import numpy as np
import pyarrow as pa
import pytest
import safetensors.torch
import torch

import qtd_ray
from qtd_ray.formats import container, weights
from qtd_ray.formats.model import HEADER
from qtd_ray.models.config import DENOISERS, METHODS, ModelConfig, build

RNG = np.random.default_rng(0)
SECRETS = [f"secret {k}" for k in range(30)]
TABLE = pa.table(
    {
        "colour": [*RNG.choice(["red", "blue"], 470), *SECRETS],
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


def rewrite(file, header=dict, record=dict, tensors=dict):
    """Change a file, and give it the digest that matches."""
    found = container.Container.parse(file.read_bytes())
    content = found.verified(file)
    metadata = {HEADER: json.dumps(header(json.loads(found.metadata[HEADER])))}
    changed = tensors(content.pop("tensors"))
    file.write_bytes(container.pack(metadata, record(content), changed))


def test_a_loaded_model_gives_the_same_rows_and_scores(model, file, device):
    loaded = qtd_ray.load(file, device)
    assert loaded.config == model.config
    assert loaded.sample(100, seed=0) == model.sample(100, seed=0)
    assert loaded.likelihood(TABLE, seed=0) == model.likelihood(TABLE, seed=0)


def test_it_opens_on_a_cpu_wherever_it_was_trained(file):
    loaded = qtd_ray.load(file, "cpu")
    assert loaded.model.device.type == "cpu" and loaded.sample(10).schema == TABLE.schema


def test_saving_it_again_gives_the_same_bytes(file):
    qtd_ray.load(file).save(copy := file.with_name("copy.qtd"))
    assert copy.read_bytes() == file.read_bytes()


def test_what_is_withheld_is_not_in_it(file):
    content = file.read_bytes()
    assert b"blue" in content and b"secret" not in content and b"987654321" not in content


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
    rewrite(file, header=lambda header: {"version": header["version"] + 1, "written_by": "9.1"})
    with pytest.raises(ValueError, match=r"newer qtd-ray \(9\.1\)"):
        qtd_ray.load(file)


@pytest.mark.parametrize(
    "damage",
    [
        {"tensors": lambda tensors: dict(list(tensors.items())[1:])},
        {"record": lambda record: record | {"settings": {"colour": "red"}}},
    ],
    ids=["weights", "settings"],
)
def test_a_damaged_file_is_refused_in_one_line(file, damage):
    rewrite(file, **damage)
    with pytest.raises(ValueError, match=r"^[^\n]*model\.qtd[^\n]*$"):
        qtd_ray.load(file)


def test_no_flipped_bit_goes_unnoticed(file):
    content = file.read_bytes()
    header = 8 + int.from_bytes(content[:8], "little")
    # The start, which says what the file is; then the rest of the header, the weights, the record and the digest.
    places = [*range(8 * 120), *RNG.integers(8 * header, size=400), *RNG.integers(8 * len(content), size=200)]
    for place in *places, 8 * len(content) - 1:
        damaged = bytearray(content)
        damaged[place // 8] ^= 1 << place % 8
        with pytest.raises(ValueError, match=r"^the copy [^\n]*$"):
            qtd_ray.Synthesizer.from_bytes(bytes(damaged), "the copy", "cpu")


def test_the_header_does_not_grow_with_the_columns(tmp_path):
    """Safetensors refuses a header of over 100 MB, which the record of a wide table can pass."""

    def sizes(columns):
        table = pa.table({f"c{j}": RNG.integers(200, size=2000) for j in range(columns)})
        content = qtd_ray.fit(table, max_steps=1, device="cpu").to_bytes()
        return int.from_bytes(content[:8], "little"), len(content)

    (narrow_header, narrow), (wide_header, wide) = sizes(2), sizes(40)
    assert wide > 5 * narrow and wide_header < 1.1 * narrow_header


def test_every_weight_and_setting_has_a_stored_name(model):
    configs = (replace(model.config, method=method, denoiser=each) for method in METHODS for each in DENOISERS)
    paths = {path for config in configs for path in build(model.codec.layout, config).state_dict()}
    assert paths == set(weights.NAME_OF_PATH) and len(weights.NAME_OF_PATH) == len(weights.PATH_OF_NAME)
    unusual = ModelConfig("gaussian", 7, 5, 3, 1.5, "cells")
    assert weights.settings_from(weights.settings_record(unusual)) == unusual
    assert len(weights.settings_record(unusual)) == len(fields(unusual))


def test_a_weight_is_stored_whatever_its_strides():
    tensors = {"one": torch.ones(()).expand(1, 1), "none": torch.ones(0, 1), "turned": torch.arange(6.0).view(2, 3).T}
    stored = container.Container.parse(container.pack({}, {}, tensors)).verified("the test")["tensors"]
    torch.testing.assert_close(stored, tensors, check_stride=False)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"none\.qtd"):
        qtd_ray.load(tmp_path / "none.qtd")

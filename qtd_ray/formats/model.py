"""The model file: weights in safetensors, with the codec and the settings as JSON in its header. No pickle."""

from __future__ import annotations

import json
import os
from dataclasses import asdict

import safetensors
import safetensors.torch

from qtd_ray import __version__
from qtd_ray.codec.table import TableCodec
from qtd_ray.diffusion import Diffusion
from qtd_ray.formats.codec import from_record, to_record
from qtd_ray.io import storage
from qtd_ray.model import ModelConfig, build

FORMAT = "qtd-ray model"
FORMAT_VERSION = 1


def write(location: str | os.PathLike[str], codec: TableCodec, diffusion: Diffusion, config: ModelConfig) -> None:
    """Write a model to a path or URI. What was there stays until the new file is whole."""
    weights = {name: value.detach().cpu().contiguous() for name, value in diffusion.state_dict().items()}
    manifest = {
        "version": FORMAT_VERSION,
        "written_by": __version__,
        "model": asdict(config),
        "codec": to_record(codec),
    }
    with storage.replacing(location) as file:
        file.write(safetensors.torch.save(weights, {FORMAT: json.dumps(manifest)}))


def read(location: str | os.PathLike[str]) -> tuple[TableCodec, Diffusion, ModelConfig]:
    """Read a model onto the CPU, wherever it was trained."""
    content = storage.read_bytes(location)
    try:
        weights = safetensors.torch.load(content)
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        manifest = json.loads(header["__metadata__"][FORMAT])
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise ValueError(f"{location} is not a qtd-ray model, or is cut short") from error
    if manifest["version"] > FORMAT_VERSION:
        raise ValueError(f"{location} was written by a newer qtd-ray ({manifest['written_by']}); upgrade to open it")
    codec = from_record(manifest["codec"], location)
    try:
        diffusion = build(codec.layout, config := ModelConfig(**manifest["model"]))
        diffusion.load_state_dict(weights)
    except (TypeError, RuntimeError) as error:
        raise ValueError(f"{location} is damaged: its weights do not match its settings") from error
    return codec, diffusion, config

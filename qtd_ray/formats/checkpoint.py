"""The checkpoint file: the state of training and the model's settings, in one `container`."""

from __future__ import annotations

import json
from pathlib import Path

from qtd_ray.formats import container, weights
from qtd_ray.formats.versions import Format, Record
from qtd_ray.io import storage
from qtd_ray.models.config import ModelConfig
from qtd_ray.training.schedule import Schedule
from qtd_ray.training.state import TrainState

_SCHEDULE = {
    "max_steps": "max_steps",
    "max_seconds": "max_seconds",
    "step": "step",
    "seconds": "seconds",
    "best": "best",
    "best_step": "best_step",
    "stalled_at": "stalled_at",
}
"""For each stored key, the attribute of `Schedule`."""


def _upgrade_v1(old: Record) -> Record:
    """Version 1 had no digest, and kept its schedule in the header."""
    entries = ((*key.split("/"), each) for key, each in old["tensors"].items())
    tensors = {f"{part}/{weights.name_in_v2(name)}": each for part, name, each in entries}
    return {"settings": old["settings"], "schedule": json.loads(old["schedule"]), "tensors": tensors}


def _upgrade_v2(old: Record) -> Record:
    """Version 2 had no part "fitted", so its run goes on as it began, without a prior."""
    return old


FORMAT = Format("checkpoint", {1: _upgrade_v1, 2: _upgrade_v2, 3: weights.with_cell_denoiser})


def write(path: Path, state: TrainState, config: ModelConfig) -> None:
    """Write a local file. The settings are kept since a job that resumes on another device would choose others."""
    schedule = {key: getattr(state.schedule, attribute) for key, attribute in _SCHEDULE.items()}
    tensors = {f"{part}/{weights.NAME_OF_PATH[weight]}": each for (part, weight), each in state.tensors.items()}
    record = {"settings": weights.settings_record(config), "schedule": schedule}
    with storage.replacing(path) as file:
        file.write(container.pack({"version": str(FORMAT.version)}, record, tensors))


def read(path: Path) -> tuple[TrainState, ModelConfig | None]:
    """A checkpoint of any version, on the CPU. One of version 1 has settings only if its job's are still beside it."""
    try:
        file = container.Container.parse(path.read_bytes())
        stated = int(file.metadata["version"])
    except (KeyError, ValueError) as error:
        raise ValueError(f"{path} is not a qtd-ray checkpoint, or is cut short") from error
    version = FORMAT.check(stated, path)
    record = _v1_record(file, path.with_name("model.json")) if version == 1 else file.verified(path)
    try:
        record = FORMAT.upgraded(record, version, path)
        schedule = Schedule(**{attribute: record["schedule"][key] for key, attribute in _SCHEDULE.items()})
        entries = ((*key.split("/", 1), each) for key, each in record["tensors"].items())
        tensors = {(part, weights.PATH_OF_NAME[name]): each for part, name, each in entries}
    except (KeyError, ValueError) as error:
        raise ValueError(f"{path} is damaged: it does not hold the state of a qtd-ray model") from error
    return TrainState(schedule, tensors), record["settings"] and weights.settings_from(record["settings"])


def _v1_record(file: container.Container, beside: Path) -> Record:
    settings = json.loads(beside.read_text()) if beside.exists() else None
    return {**file.metadata, "settings": settings, "tensors": file.entries}

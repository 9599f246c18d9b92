"""A checkpoint: all that a run needs to go on from where it was."""

from __future__ import annotations

import json
import os
from dataclasses import asdict, dataclass

import safetensors
import safetensors.torch
from torch import Tensor

from qtd_ray.training.schedule import Schedule

FORMAT_VERSION = 1


@dataclass(frozen=True)
class TrainState:
    """The schedule's position, and by name the live, averaged and best weights and the optimizer's moments."""

    schedule: Schedule
    tensors: dict[str, Tensor]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one safetensors file."""
        metadata = {"version": str(FORMAT_VERSION), "schedule": json.dumps(asdict(self.schedule))}
        safetensors.torch.save_file(self.tensors, path, metadata)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> TrainState:
        """Read what `save` wrote, onto the CPU."""
        try:
            with safetensors.safe_open(path, "pt") as file:
                metadata, tensors = file.metadata(), {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        except safetensors.SafetensorError as error:
            raise ValueError(f"{path} is not a whole checkpoint: {error}") from error
        if not metadata or "version" not in metadata:
            raise ValueError(f"{path} is not a qtd-ray checkpoint")
        if int(metadata["version"]) > FORMAT_VERSION:
            raise ValueError(f"{path} is a checkpoint from a newer release; upgrade qtd-ray to resume it")
        return cls(Schedule(**json.loads(metadata["schedule"])), tensors)

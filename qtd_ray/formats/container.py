"""The file that a model or a checkpoint is kept in: safetensors, with a JSON record and a digest. No pickle.

The header's metadata only says what the file is, since safetensors limits its size. The record is a tensor of bytes.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from qtd_ray.formats.versions import Record

_RECORD, _DIGEST = "record.json", "sha256"


def pack(metadata: Mapping[str, str], record: Record, tensors: Mapping[str, Tensor]) -> bytes:
    """The content of a file."""
    entries = {name: each.detach().cpu().contiguous() for name, each in tensors.items()}
    entries[_RECORD] = _as_tensor(json.dumps(record).encode())
    entries[_DIGEST] = _as_tensor(_digest(metadata, entries))
    return safetensors.torch.save(entries, dict(metadata))


@dataclass(frozen=True)
class Container:
    """A safetensors file as it was found. Check the version in its ``metadata`` before asking what it holds."""

    metadata: dict[str, str]
    entries: dict[str, Tensor]

    @classmethod
    def parse(cls, content: bytes) -> Container:
        """Raises ValueError unless ``content`` is a whole safetensors file."""
        try:
            entries = safetensors.torch.load(content)
        except safetensors.SafetensorError as error:
            raise ValueError(error) from error
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        return cls(header.get("__metadata__") or {}, entries)

    def verified(self, where: object) -> Record:
        """The record that `pack` was given, with its tensors under "tensors". ``where`` names the file in a refusal."""
        entries = dict(self.entries)
        if _DIGEST not in entries or _as_bytes(entries.pop(_DIGEST)) != _digest(self.metadata, entries):
            raise ValueError(f"{where} is damaged: its content does not match its digest; restore it from a copy")
        return {**json.loads(_as_bytes(entries.pop(_RECORD))), "tensors": entries}


def _digest(metadata: Mapping[str, str], entries: Mapping[str, Tensor]) -> bytes:
    """SHA-256 of the metadata and of each entry's name, type, shape and bytes, however the library lays them out."""
    names = sorted(entries)
    index = [(name, str(entries[name].dtype).removeprefix("torch."), entries[name].shape) for name in names]
    digest = hashlib.sha256(json.dumps([metadata, index], sort_keys=True).encode())
    for name in names:
        digest.update(_as_bytes(entries[name]))
    return digest.digest()


def _as_tensor(content: bytes) -> Tensor:
    return torch.frombuffer(bytearray(content), dtype=torch.uint8)


def _as_bytes(tensor: Tensor) -> bytes:
    return tensor.clone(memory_format=torch.contiguous_format).flatten().view(torch.uint8).numpy().tobytes()

"""A model in the form in which it travels to workers."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field

from qtd_ray import locate
from qtd_ray.io import storage
from qtd_ray.synthesizer import Synthesizer


@dataclass(frozen=True)
class Snapshot:
    """The bytes of a model file.

    So nodes need no shared disk, and a worker that starts next week has the same model as its peers, even if the
    file has been overwritten or the MLflow alias has moved.
    """

    content: bytes = field(repr=False)

    @classmethod
    def take(cls, location: str) -> Snapshot:
        """Read the model at a path or URI, and make sure that it opens."""
        content = storage.read_bytes(locate(location))
        Synthesizer.from_bytes(content, location, "cpu")
        return cls(content)

    @property
    def version(self) -> str:
        """The start of the file's SHA-256."""
        return hashlib.sha256(self.content).hexdigest()[:12]

    def load(self, device: str) -> Synthesizer:
        """The model, on ``device``."""
        return Synthesizer.from_bytes(self.content, f"the model {self.version}", device)

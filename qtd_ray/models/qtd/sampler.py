"""What every sampler of the reverse process takes and returns."""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from qtd_ray.models.evidence import DeviceEvidence
from qtd_ray.models.qtd.denoiser import Denoiser


@dataclass(frozen=True)
class NoisyBits:
    """Where the reverse process stopped.

    Attributes:
        llr: (D, B) u·y: the noisy signs, times the level that they have reached.
        calls: The mean number of network calls per row.
        truncated: The share of those calls at which the rates passed their bound and were scaled down.
    """

    llr: Tensor
    calls: float
    truncated: float = 0.0


class Sampler(Protocol):
    """A way to simulate the reverse process."""

    def __call__(self, denoiser: Denoiser, evidence: DeviceEvidence, generator: torch.Generator) -> NoisyBits:
        """Go from pure noise towards data, for each row of ``evidence``. The closing step then draws the cells."""

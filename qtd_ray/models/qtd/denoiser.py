"""What every denoiser takes and returns: from noisy bits to a posterior over the clean ones."""

from typing import Protocol

import torch
from torch import Tensor

from qtd_ray.models.cube import Cube
from qtd_ray.models.evidence import DeviceEvidence


class Posterior(Protocol):
    """A law for each clean bit or each clean cell, on its own."""

    def wrong(self, y: Tensor) -> Tensor:
        """(D, B) p, the chance that each bit of ``y`` differs from the clean one."""

    def nats(self, cells: Tensor) -> Tensor:
        """(B,) −ln of the product of those laws, at (F, B) ``cells``."""

    def draw(self, generator: torch.Generator) -> Tensor:
        """(D, B) clean signs from that product."""


class Denoiser(Protocol):
    """A learned network, or the exact posterior of a known law."""

    @property
    def cube(self) -> Cube:
        """The space it works on."""

    def absorb(self, evidence: DeviceEvidence) -> DeviceEvidence:
        """``evidence`` in the form that it reads quickest, for many calls."""

    def __call__(self, y: Tensor, u: Tensor, evidence: DeviceEvidence) -> Posterior:
        """The posterior given (D, B) noisy signs at the (B,) levels ``u``."""

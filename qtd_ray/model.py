"""Which diffusion to build, and how large."""

from __future__ import annotations

from dataclasses import dataclass, replace

import torch

from qtd_ray.bits import BitLayout
from qtd_ray.diffusion import Diffusion
from qtd_ray.discrete.method import QTD
from qtd_ray.gaussian.method import Gaussian

METHODS = ("qtd", "gaussian")


@dataclass(frozen=True)
class ModelConfig:
    """The kind and size of a model.

    Attributes:
        method: "qtd", or "gaussian" for the continuous baseline.
        width: Features in the backbone. By default it follows from the data and the budget.
        depth: Gated blocks in the backbone. Likewise.
        coarse_bits: How many leading bits of a long code the diffusion draws, leaving the rest to its closing step.
            16 gives it every bit.
    """

    method: str = "qtd"
    width: int | None = None
    depth: int | None = None
    coarse_bits: int = 3

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise ValueError(f"there is no method {self.method!r}; choose one of {', '.join(METHODS)}")
        for name, value in ("width", self.width), ("depth", self.depth), ("coarse_bits", self.coarse_bits):
            if value is not None and value < 1:
                raise ValueError(f"{name} must be at least 1, not {value}")

    def sized(self, layout: BitLayout, rows: int, time_budget: float | None, device: torch.device | str) -> ModelConfig:
        """This config with its open sizes filled in."""
        return replace(self, width=self.width or 128, depth=self.depth or 2)


def build(layout: BitLayout, config: ModelConfig, seed: int | None = 0) -> Diffusion:
    """An untrained diffusion on the CPU, from a `ModelConfig.sized` config."""
    if config.width is None or config.depth is None:
        raise ValueError("the model's width and depth are not set; call ModelConfig.sized first")
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed or 0)
        if config.method == "gaussian":
            return Gaussian(layout, config.width, config.depth)
        return QTD(layout, config.width, config.depth, config.coarse_bits)

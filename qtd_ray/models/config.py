"""Which model to build, how large, and with which samplers."""

from __future__ import annotations

from dataclasses import dataclass

import torch

from qtd_ray.bits import BitLayout
from qtd_ray.models.base import SMALL_TABLE, Model, SampleConfig
from qtd_ray.models.gaussian.model import Gaussian
from qtd_ray.models.memory import room
from qtd_ray.models.paper.stepping import Euler, TauLeaping
from qtd_ray.models.paper.uniformization import Paper, Uniformization
from qtd_ray.models.qtd.bridge import Bridge
from qtd_ray.models.qtd.exact import Exact
from qtd_ray.models.qtd.loss import LAST_U
from qtd_ray.models.qtd.model import QTD
from qtd_ray.models.qtd.sampler import Sampler

METHODS, DENOISERS = ("qtd", "gaussian"), ("bits", "cells")
_COARSE_BITS, _STOP, _LEAST_STOP = 2, 1.5, 0.5
_VECTORS_PER_FIELD, _BYTES_PER_CELL = 30, 400
_BYTES_PER_WEIGHT = 44
"""Each float32 has a gradient, two moments and two averages, and about five more copies during a step."""


@dataclass(frozen=True)
class ModelConfig:
    """The kind and size of a model.

    Attributes:
        method: "qtd", or "gaussian" for the continuous baseline.
        width: Features in the backbone. By default it follows from the data and the budget.
        depth: Gated blocks in the backbone. Likewise.
        coarse_bits: How many leading bits of a long code the diffusion draws, leaving the rest to its closing step.
            By default 2, or 1 in a wide table, where `exact` costs their square. 16 gives it every bit.
        stop: The level u at which the closing step takes over. At 1.5, two bits in 11 are still wrong; at 13, none.
            By default 1.5, and down to 0.5 in a small table. Such a table is learnt mostly by the prior, which the
            closing step has itself, and the denoiser can only imitate.
        denoiser: "bits", which is small and quick, or "cells", which can follow a sharp law. By default the first,
            unless ``coarse_bits`` or ``stop`` is above its usual value.
    """

    method: str = "qtd"
    width: int | None = None
    depth: int | None = None
    coarse_bits: int | None = None
    stop: float | None = None
    denoiser: str | None = None

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise ValueError(f"there is no method {self.method!r}; choose one of {', '.join(METHODS)}")
        if self.denoiser not in (None, *DENOISERS):
            raise ValueError(f"there is no denoiser {self.denoiser!r}; choose one of {', '.join(DENOISERS)}")
        for name, value in ("width", self.width), ("depth", self.depth), ("coarse_bits", self.coarse_bits):
            if value is not None and value < 1:
                raise ValueError(f"{name} must be at least 1, not {value}")
        if self.stop is not None and not 0.1 <= self.stop <= LAST_U:
            raise ValueError(f"stop must be from 0.1 to {LAST_U:g}, not {self.stop}")

    def sized(self, layout: BitLayout, rows: int, time_budget: float | None, device: torch.device | str) -> ModelConfig:
        """This config with its open sizes filled in.

        The width grows with √rows, from 48. It stops at 128, since a wider network samples more
        slowly, unless there are very many rows and the time or the GPU to train on them.

        Raises:
            ValueError: Such a model cannot be trained in the device's memory.
        """
        on_gpu = torch.device(device).type != "cpu"
        learnable = rows if time_budget is None else min(rows, time_budget * (20_000 if on_gpu else 400))
        large = learnable >= (100_000 if on_gpu or time_budget else 500_000)
        width = 256 if large else min(128, 16 * max(3, round(rows**0.5 / 16)))
        depth, bits = 2 + (large and on_gpu), _COARSE_BITS - (len(layout.fields) > 100)
        stop = round(max(_STOP * min(rows / SMALL_TABLE, 1), _LEAST_STOP), 2)
        width, depth = self.width or width, self.depth or depth
        _check_memory(layout, width, depth, torch.device(device))
        return ModelConfig(self.method, width, depth, self.coarse_bits or bits, self.stop or stop, _denoiser(self))


def _denoiser(config: ModelConfig) -> str:
    is_sharp = (config.coarse_bits or 0) > _COARSE_BITS or (config.stop or 0) > _STOP
    return config.denoiser or ("cells" if is_sharp else "bits")


def _check_memory(layout: BitLayout, width: int, depth: int, device: torch.device) -> None:
    """A batch can be computed in parts, but the weights cannot."""
    cells = sum(each.size for each in layout.fields)
    weights = 2 * width * (cells + _VECTORS_PER_FIELD * len(layout.fields) + 3 * depth * width)
    if (needed := _BYTES_PER_WEIGHT * weights + _BYTES_PER_CELL * cells) > (left := room(device)):
        raise ValueError(
            f"training on {cells:,} cells at a width of {width} needs about {needed / 1e9:.1f} GB, and "
            f"{left / 1e9:.1f} GB of {device.type} memory are left. Leave out columns of many categories, raise "
            "--min-count, or set a smaller width in [model]"
        )


def build(layout: BitLayout, config: ModelConfig, seed: int | None = 0) -> Model:
    """An untrained model on the CPU, from a `ModelConfig.sized` config."""
    if config.width is None or config.depth is None:
        raise ValueError("the model's sizes are not set; call ModelConfig.sized first")
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed or 0)
        if config.method == "gaussian":
            return Gaussian(layout, config.width, config.depth)
        bits, stop = config.coarse_bits or _COARSE_BITS, config.stop or _STOP
        return QTD(layout, config.width, config.depth, bits, stop, _denoiser(config), choose_sampler)


def choose_sampler(config: SampleConfig, stop: float) -> Sampler | None:
    """How QTD's diffusion is to be run up to the level ``stop``; or None, to skip it. The paper's go to their own δ."""
    match config.sampler:
        case "exact":
            return Exact(config.tolerance, stop)
        case "fast":
            return Bridge(config.steps, stop) if config.steps else None
        case "paper":
            return Paper(config.tolerance)
        case "uniformization":
            return Uniformization(config.tolerance)
        case "euler":
            return Euler(config.steps, config.tolerance)
        case "tau-leaping":
            return TauLeaping(config.steps, config.tolerance)
    raise ValueError(f"the sampler {config.sampler!r} needs a model fitted with the method 'gaussian'")

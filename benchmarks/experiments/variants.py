"""The models that the ablation passes through on its way to the package's own."""

from abc import abstractmethod
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from qtd_ray import ModelConfig
from qtd_ray.bits import FREE, BitLayout, Evidence
from qtd_ray.diffusion import Diffusion, Draw, SampleConfig
from qtd_ray.discrete.cube import Cube
from qtd_ray.discrete.denoiser import Clues, Denoiser
from qtd_ray.discrete.loss import LAST_U, path_nats, training_loss
from qtd_ray.discrete.method import QTD, choose_sampler
from qtd_ray.discrete.network import CellNetwork
from qtd_ray.networks import Backbone, Linear, compute_dtype

_LEVEL_WAVES = 8


class Published(Diffusion):
    """As in the paper: score entropy alone, a run to the end, and the bits taken as they are. No conditions."""

    def __init__(self, layout: BitLayout) -> None:
        super().__init__(layout)
        self.cube = Cube(layout)

    @abstractmethod
    def denoiser(self, dtype: torch.dtype) -> Denoiser: ...

    def loss(self, denoiser: Denoiser, cells: Tensor, generator: torch.Generator) -> Tensor:
        return path_nats(denoiser, cells, LAST_U, 1, generator)

    def forward(self, cells: Tensor, generator: torch.Generator) -> Tensor:
        return self.loss(self.denoiser(compute_dtype(self.device, len(cells))), cells.T.long().contiguous(), generator)

    @torch.inference_mode()
    def sample(self, evidence: Evidence, config: SampleConfig, generator: torch.Generator) -> Draw:
        denoiser = self.denoiser(compute_dtype(self.device, len(evidence)))
        run = choose_sampler(config, LAST_U)(denoiser, Clues.of(self.cube, evidence), generator)
        return Draw(torch.from_numpy(self.layout.to_cells(run.llr.T.numpy() > 0)), run.calls)


@dataclass(frozen=True)
class BitPosterior:
    """(D, B) log odds that each clean bit is set. It knows nothing of cells."""

    log_odds: Tensor

    def wrong(self, y: Tensor) -> Tensor:
        return torch.sigmoid(-y * self.log_odds)


@dataclass(frozen=True)
class BitDenoiser:
    """Reads the noisy bits and the level, and corrects each bit's own log-likelihood ratio."""

    cube: Cube
    layers: torch.nn.Module
    dtype: torch.dtype

    def __call__(self, y: Tensor, u: Tensor, clues: Clues) -> BitPosterior:
        level = (torch.arange(1, _LEVEL_WAVES + 1)[:, None] * torch.pi * (u / LAST_U).clamp(max=1).sqrt()).cos()
        return BitPosterior(u * y + self.layers(torch.cat([y * (u / 2).tanh(), level]).to(self.dtype)))


class BitModel(Published):
    """Bits in and bits out: the plain reading of the paper, which names no network."""

    def __init__(self, layout: BitLayout, config: ModelConfig) -> None:
        super().__init__(layout)
        read, write = Linear(layout.bits + _LEVEL_WAVES, config.width), Linear(config.width, layout.bits, gain=0.0)
        self.layers = torch.nn.Sequential(read, Backbone(config.width, config.depth), write)

    def denoiser(self, dtype: torch.dtype) -> Denoiser:
        return BitDenoiser(self.cube, self.layers, dtype)


class CellModel(Published):
    """The package's denoiser."""

    def __init__(self, layout: BitLayout, config: ModelConfig) -> None:
        super().__init__(layout)
        self.network = CellNetwork(self.cube, config.width, config.depth)

    def denoiser(self, dtype: torch.dtype) -> Denoiser:
        return self.network.fold(dtype)


class CrossEntropyModel(CellModel):
    """The package's denoiser and its loss."""

    def loss(self, denoiser: Denoiser, cells: Tensor, generator: torch.Generator) -> Tensor:
        nothing = Clues.observing(self.cube, torch.full_like(cells, FREE))
        return training_loss(denoiser, cells, nothing, LAST_U, generator)


class Uncalibrated(QTD):
    """The package's model, with ``changes`` to its config, left as training leaves it."""

    calibrate = Diffusion.calibrate

    def __init__(self, layout: BitLayout, config: ModelConfig, **changes: float) -> None:
        config = replace(config, **changes)
        super().__init__(layout, config.width, config.depth, config.coarse_bits, config.stop)

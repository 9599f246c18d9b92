"""The models that the ablation passes through on its way to the package's own."""

from abc import abstractmethod
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from qtd_ray import ModelConfig
from qtd_ray.bits import BitLayout, Evidence
from qtd_ray.models.base import Draw, Model, SampleConfig
from qtd_ray.models.config import choose_sampler
from qtd_ray.models.cube import Cube
from qtd_ray.models.evidence import DeviceEvidence
from qtd_ray.models.layers import Backbone, Layer, Linear, compute_dtype
from qtd_ray.models.qtd.bit_denoiser import BitPosterior
from qtd_ray.models.qtd.cell_denoiser import CellDenoiserNetwork
from qtd_ray.models.qtd.denoiser import Denoiser
from qtd_ray.models.qtd.loss import LAST_U, path_nats, training_loss
from qtd_ray.models.qtd.model import QTD

_LEVEL_WAVES = 8


class Published(Model):
    """As in the paper: score entropy alone, a run to the end, and the bits taken as they are. No conditions."""

    def __init__(self, layout: BitLayout) -> None:
        super().__init__(layout)
        self.cube = Cube(layout)

    @abstractmethod
    def denoiser(self, dtype: torch.dtype) -> Denoiser: ...

    def loss(self, denoiser: Denoiser, cells: Tensor, generator: torch.Generator) -> Tensor:
        return path_nats(denoiser, cells, DeviceEvidence.of_context(self.cube, cells), LAST_U, 1, generator)

    def forward(self, cells: Tensor, generator: torch.Generator) -> Tensor:
        return self.loss(self.denoiser(compute_dtype(self.device, len(cells))), cells.T.long().contiguous(), generator)

    def prepare(self, dtype: torch.dtype) -> "PreparedPublished":
        return PreparedPublished(self.denoiser(dtype))


@dataclass(frozen=True)
class PreparedPublished:
    denoiser: Denoiser

    @torch.inference_mode()
    def sample(self, evidence: Evidence, config: SampleConfig, generator: torch.Generator) -> Draw:
        cube = self.denoiser.cube
        bits = choose_sampler(config, LAST_U)(self.denoiser, DeviceEvidence.of(cube, evidence), generator)
        return Draw(torch.from_numpy(cube.layout.to_cells(bits.llr.T.numpy() > 0)), bits.calls)


@dataclass(frozen=True)
class BitDenoiser:
    """Reads the noisy bits and the level, and corrects each bit's own log-likelihood ratio."""

    cube: Cube
    layers: list[Layer]
    dtype: torch.dtype

    def __call__(self, y: Tensor, u: Tensor, evidence: DeviceEvidence) -> BitPosterior:
        level = (torch.arange(1, _LEVEL_WAVES + 1)[:, None] * torch.pi * (u / LAST_U).clamp(max=1).sqrt()).cos()
        read, backbone, write = self.layers
        h = read(torch.cat([y * (u / 2).tanh(), level]).to(self.dtype))
        return BitPosterior(self.cube, u * y + write(backbone(h.T.contiguous()).T))


class BitModel(Published):
    """Bits in and bits out: the plain reading of the paper, which names no network."""

    def __init__(self, layout: BitLayout, config: ModelConfig) -> None:
        super().__init__(layout)
        read, write = Linear(layout.bits + _LEVEL_WAVES, config.width), Linear(config.width, layout.bits, gain=0.0)
        self.layers = torch.nn.ModuleList([read, Backbone(config.width, config.depth), write])

    def denoiser(self, dtype: torch.dtype) -> Denoiser:
        return BitDenoiser(self.cube, [layer.prepare(dtype) for layer in self.layers], dtype)


class CellModel(Published):
    """The package's cell denoiser."""

    def __init__(self, layout: BitLayout, config: ModelConfig) -> None:
        super().__init__(layout)
        self.network = CellDenoiserNetwork(self.cube, config.width, config.depth)

    def denoiser(self, dtype: torch.dtype) -> Denoiser:
        return self.network.prepare(dtype)


class CrossEntropyModel(CellModel):
    """The same, with the package's loss."""

    def loss(self, denoiser: Denoiser, cells: Tensor, generator: torch.Generator) -> Tensor:
        nothing = DeviceEvidence.of_context(self.cube, cells)
        return training_loss(denoiser, cells, nothing, LAST_U, generator)


class Uncalibrated(QTD):
    """The package's model, with ``changes`` to its config, left as training leaves it."""

    calibrate = Model.calibrate

    def __init__(self, layout: BitLayout, config: ModelConfig, **changes: float | str) -> None:
        config = replace(config, **changes)
        super().__init__(
            layout, config.width, config.depth, config.coarse_bits, config.stop, config.denoiser, choose_sampler
        )


class WithoutPrior(Uncalibrated):
    """The same, with the pairwise model left at zero."""

    fit_prior = Model.fit_prior

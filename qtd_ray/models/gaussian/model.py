"""The Gaussian baseline as a `Model`.

It gets the advantages of QTD's network. What a field's own noisy coordinates say about it is computed exactly,
and the backbone adds a correction from the others: a velocity on a line, and logits in a group. So an untrained
model has the right marginals. It is trained with observed fields, and so can be conditioned on values.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from qtd_ray.bits import FREE, BitLayout, Cells, Evidence
from qtd_ray.models.base import Draw, Model, SampleConfig
from qtd_ray.models.gaussian import samplers
from qtd_ray.models.gaussian.rejection import reject
from qtd_ray.models.gaussian.schedule import angle_at, chain_angles, spaced_angles
from qtd_ray.models.gaussian.space import HEIGHT, Space
from qtd_ray.models.layers import Backbone, Layer, Linear, compute_dtype
from qtd_ray.models.randomness import stratified

_SAMPLERS = {
    "ancestral": (samplers.ancestral, chain_angles, 256),
    "sde": (samplers.reverse_sde, spaced_angles, 128),
    "ode": (samplers.probability_flow, spaced_angles, 48),
    "exact": (samplers.reverse_sde, spaced_angles, 128),
    "fast": (samplers.probability_flow, spaced_angles, 16),
}
"""The solver, its grid and its default steps. Nothing here is exact: that name gives the most faithful sampler."""

_CONDITIONED_SHARE = 0.2
_LINE_WAVES, _LEVEL_WAVES = 4, 8


def _exp(x: Tensor) -> Tensor:
    """Kept clear of denormal numbers, which are slow on a CPU."""
    return x.clamp(min=-30).exp()


class Gaussian(Model):
    """A variance-preserving diffusion on normal scores and one-hot groups."""

    is_context: Tensor

    decay_share, step_share = 0.1, 1.5
    """Under QTD's full weight decay it underfits a small table."""

    def __init__(self, layout: BitLayout, width: int, depth: int) -> None:
        super().__init__(layout)
        self.learning_rate = 0.003 * min(1, 128 / width)  # a wider network does better with less
        self.space = space = Space(layout)
        self.read = Linear(space.coordinates + 2 * _LINE_WAVES * space.lines + space.fields + _LEVEL_WAVES, width)
        self.backbone = Backbone(width, depth)
        self.row_bytes = 56 * space.coordinates + 256 * space.lines + 32 * width * depth
        self.write = Linear(width, space.coordinates, gain=0.0)
        self.register_buffer("is_context", torch.tensor(layout.is_context[:, None]), persistent=False)

    def forward(self, cells: Tensor, generator: torch.Generator) -> Tensor:
        space, rows = self.space, len(cells)
        clean = space.embed(cells.T.long().contiguous(), generator)
        chance = torch.rand(space.fields + 2, rows, generator=generator, device=cells.device)
        observed = self.is_context | ((chance[:-2] < chance[-2]) & (chance[-1] < _CONDITIONED_SHARE))
        angle = angle_at(stratified(rows, generator))
        noise = torch.randn(clean.shape, generator=generator, device=cells.device)
        denoise = self.prepare(compute_dtype(self.device, rows)).denoise
        velocity, log_posterior = denoise(angle.cos() * clean + angle.sin() * noise, angle, clean, observed)
        target = angle.cos() * noise[: space.lines] - angle.sin() * clean[: space.lines]
        losses = torch.cat([(velocity - target) ** 2, -log_posterior * clean[space.lines :] / HEIGHT])
        return (losses * ~observed.index_select(0, space.field_of_coordinate)).sum(0)

    def prepare(self, dtype: torch.dtype) -> PreparedGaussian:
        read, backbone, write = (layer.prepare(dtype) for layer in (self.read, self.backbone, self.write))
        return PreparedGaussian(self.layout, self.space, read, backbone, write, dtype)


@dataclass(frozen=True)
class PreparedGaussian:
    """The baseline with its layers cast to ``dtype``."""

    layout: BitLayout
    space: Space
    read: Layer
    backbone: Layer
    write: Layer
    dtype: torch.dtype

    def denoise(self, x: Tensor, angle: Tensor, known: Tensor, observed: Tensor) -> tuple[Tensor, Tensor]:
        """The (L, B) velocity of the lines and the (M, B) log posterior of the options.

        The backbone reads posterior means given a field's own coordinates: of each option, of each line, and of
        a few sines and cosines along it, without which sharp edges are learnt slowly.

        Args:
            x: (C, B) noisy points at the (B,) levels ``angle``.
            known: (C, B) clean points, which are read only in the fields that (F, B) ``observed`` marks.
        """
        space, lines = self.space, self.space.lines
        seen = observed.index_select(0, space.field_of_coordinate)
        cos, sin = angle.cos(), angle.sin()
        own_logits = space.log_prior + x[lines:] * (HEIGHT * cos / sin**2)
        chance = torch.where(seen[lines:], known[lines:] / HEIGHT, _exp(space.log_softmax(own_logits)))
        mean = torch.where(seen[:lines], known[:lines], cos * x[:lines])
        frequency = 2 ** torch.arange(1, _LINE_WAVES + 1, device=x.device)[:, None, None]
        phase, height = frequency * mean, 0.5 * torch.where(seen[:lines], 1, _exp(-((frequency * sin) ** 2) / 2))
        waves = [(height * wave).flatten(0, 1) for wave in (phase.sin(), phase.cos())]
        level = (torch.arange(1, _LEVEL_WAVES + 1, device=x.device)[:, None] * (2 * math.pi * angle).sqrt()).cos()
        inputs = torch.cat([mean, *waves, 2 * chance, observed, level]).to(self.dtype)
        correction = self.write(self.backbone(self.read(inputs).T.contiguous()).T).float()
        return correction[:lines] / 4, space.log_softmax(own_logits + correction[lines:] / 2)

    @torch.inference_mode()
    def sample(self, evidence: Evidence, config: SampleConfig, generator: torch.Generator) -> Draw:
        if config.sampler not in _SAMPLERS:
            raise ValueError(f"the sampler {config.sampler!r} needs a model fitted with the method 'qtd'")
        evidence.check_context(self.layout)
        solve, grid, steps = _SAMPLERS[config.sampler]
        angles = grid(config.steps or steps)
        cells, tries = reject(
            lambda given: self._fill(given, solve, angles, generator), self.layout, evidence, generator
        )
        return Draw(torch.from_numpy(cells).to(generator.device), tries * (len(angles) - 1))

    def nll_bound(self, cells: Tensor, draws: int, generator: torch.Generator, sampler: str = "exact") -> Tensor:
        raise ValueError("this model's method gives no likelihood; fit one with the method 'qtd'")

    def _fill(self, cells: Cells, solve: samplers.Solver, angles: list[float], generator: torch.Generator) -> Cells:
        """(B, F) cells with the `FREE` ones drawn."""
        space, given = self.space, torch.tensor(cells.T, device=generator.device).long().contiguous()
        observed, known = given != FREE, space.embed(given.clamp(min=0), generator)

        def velocity(x: Tensor, angle: float) -> Tensor:
            on_lines, log_posterior = self.denoise(x, torch.full_like(x[0], angle), known, observed)
            in_groups = (math.cos(angle) * x[space.lines :] - HEIGHT * _exp(log_posterior)) / math.sin(angle)
            return torch.cat([on_lines, in_groups])

        x = solve(velocity, torch.randn(known.shape, generator=generator, device=generator.device), angles, generator)
        drawn = space.cells(samplers.denoised(velocity, x, angles[-1]))
        return torch.where(observed, given, drawn).T.int().cpu().numpy()

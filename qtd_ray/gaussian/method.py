"""The Gaussian baseline as a `Diffusion`.

It gets the advantages of QTD's network. What a field's own noisy coordinates say about it is computed exactly,
and the backbone adds a correction from the others: a velocity on a line, and logits in a group. So an untrained
model has the right marginals. It is trained with observed fields, and so can be conditioned on values.
"""

from __future__ import annotations

import math

import torch
from torch import Tensor

from qtd_ray.bits import FREE, BitLayout, Evidence
from qtd_ray.diffusion import Diffusion, Draw, SampleConfig
from qtd_ray.gaussian import samplers
from qtd_ray.gaussian.space import HEIGHT, Space
from qtd_ray.networks import Backbone, Linear, compute_dtype

_SAMPLERS = {
    "ancestral": (samplers.ancestral, samplers.chain_angles, 256),
    "sde": (samplers.reverse_sde, samplers.spaced_angles, 128),
    "ode": (samplers.probability_flow, samplers.spaced_angles, 48),
    "exact": (samplers.reverse_sde, samplers.spaced_angles, 128),
    "fast": (samplers.probability_flow, samplers.spaced_angles, 16),
}
"""The solver, its grid and its default steps. Nothing here is exact: that name gives the most faithful sampler."""

_CONDITIONED_SHARE = 0.2
_LEVEL_WAVES = 8
WAVES = (2.0, 4.0, 8.0)
POWER = 1.5
CE = 1.0


class Gaussian(Diffusion):
    """A variance-preserving diffusion on normal scores and one-hot groups."""

    def __init__(self, layout: BitLayout, width: int, depth: int) -> None:
        super().__init__(layout)
        self.space = space = Space(layout)
        self.read = Linear(space.coordinates + 2 * len(WAVES) * space.lines + space.fields + _LEVEL_WAVES, width)
        self.backbone = Backbone(width, depth)
        self.write = Linear(width, space.coordinates, gain=0.0)

    def denoise(self, x: Tensor, angle: Tensor, known: Tensor, observed: Tensor) -> tuple[Tensor, Tensor]:
        """The (L, B) velocity of the lines and the (M, B) log posterior of the options.

        Args:
            x: (C, B) noisy points at the (B,) levels ``angle``.
            known: (C, B) clean points, which are read only in the fields that (F, B) ``observed`` marks.
        """
        space, lines = self.space, self.space.lines
        seen = observed.index_select(0, space.field_of_coordinate)
        cos, sin = angle.cos(), angle.sin()
        own_logits = space.log_prior + x[lines:] * (HEIGHT * cos / sin**2)
        mean = torch.where(seen[:lines], known[:lines], cos * x[:lines])
        chance = torch.where(seen[lines:], known[lines:] / HEIGHT, space.log_softmax(own_logits).clamp(min=-30).exp())
        waves = []
        for w in WAVES:
            damping = torch.where(seen[:lines], 1, (-0.5 * (w * sin) ** 2).clamp(min=-30).exp())
            waves += [0.5 * damping * (w * mean).sin(), 0.5 * damping * (w * mean).cos()]
        level = (torch.arange(1, _LEVEL_WAVES + 1, device=x.device)[:, None] * (angle * 2 * math.pi).sqrt()).cos()
        inputs = torch.cat([mean, *waves, 2 * chance, observed, level]).to(compute_dtype(x.device, x.shape[1]))
        correction = self.write(self.backbone(self.read(inputs))).float()
        return 0.25 * correction[:lines], space.log_softmax(own_logits + 0.5 * correction[lines:])

    def forward(self, cells: Tensor, generator: torch.Generator) -> Tensor:
        space, rows = self.space, len(cells)
        clean = space.embed(cells.T.long().contiguous(), generator)
        chance = torch.rand(space.fields + 3, rows, generator=generator, device=cells.device)
        observed = (chance[:-3] < chance[-3]) & (chance[-2] < _CONDITIONED_SHARE)
        quantile = (torch.arange(rows, device=cells.device) + chance[-1]) / rows
        angle = samplers.LEAST_ANGLE + (math.pi / 2 - samplers.LEAST_ANGLE) * quantile**POWER
        noise = torch.randn(clean.shape, generator=generator, device=cells.device)
        velocity, log_posterior = self.denoise(angle.cos() * clean + angle.sin() * noise, angle, clean, observed)
        target = angle.cos() * noise[: space.lines] - angle.sin() * clean[: space.lines]
        losses = torch.cat([(velocity - target) ** 2, -CE * log_posterior * clean[space.lines :] / HEIGHT])
        return (losses * ~observed.index_select(0, space.field_of_coordinate)).sum(0)

    @torch.inference_mode()
    def sample(self, evidence: Evidence, config: SampleConfig, generator: torch.Generator) -> Draw:
        if config.sampler not in _SAMPLERS:
            raise ValueError(f"the sampler {config.sampler!r} needs a model fitted with the method 'qtd'")
        if evidence.weights:
            raise ValueError("the Gaussian baseline takes only single values as conditions; fit with the method 'qtd'")
        solve, grid, steps = _SAMPLERS[config.sampler]
        angles, space = grid(config.steps or steps), self.space
        given = torch.tensor(evidence.cells.T, device=self.device).long().contiguous()
        observed, known = given != FREE, space.embed(given.clamp(min=0), generator)

        def velocity(x: Tensor, angle: float) -> Tensor:
            on_lines, log_posterior = self.denoise(x, torch.full_like(x[0], angle), known, observed)
            clean = HEIGHT * log_posterior.clamp(min=-30).exp()
            return torch.cat([on_lines, (math.cos(angle) * x[space.lines :] - clean) / math.sin(angle)])

        x = solve(velocity, torch.randn(known.shape, generator=generator, device=self.device), angles, generator)
        clean = math.cos(angles[-1]) * x - math.sin(angles[-1]) * velocity(x, angles[-1])
        return Draw(torch.where(observed, given, space.cells(clean)).T, len(angles) - 1)

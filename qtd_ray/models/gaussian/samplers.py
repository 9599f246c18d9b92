"""Three ways back from noise: the DDPM chain, the reverse SDE and the probability-flow ODE.

They are written in the velocity v = E[cos φ · ε − sin φ · x₀ | x], from which the score is −x − v / tan φ.
For standard normal data v is zero, so each is exact there at any step size; normal scores start out that way.
β only sets the pace of the SDE and the ODE, so those two are free to take their steps where they are needed.
"""

import itertools
import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

Velocity = Callable[[Tensor, float], Tensor]
"""v at (C, B) points x and an angle φ."""
Solver = Callable[[Velocity, Tensor, Sequence[float], torch.Generator], Tensor]
"""Moves x from the first of some falling angles to the last."""


def _noise(x: Tensor, generator: torch.Generator) -> Tensor:
    return torch.randn(x.shape, generator=generator, device=x.device, dtype=x.dtype)


def ancestral(velocity: Velocity, x: Tensor, angles: Sequence[float], generator: torch.Generator) -> Tensor:
    """DDPM: x ← (x + β·score) / √(1 − β) + √β · ε, where β is the variance that the forward step added."""
    for start, stop in itertools.pairwise(angles):
        beta = 1 - (math.cos(start) / math.cos(stop)) ** 2
        score = -x - velocity(x, start) / math.tan(start)
        x = (x + beta * score) / math.sqrt(1 - beta) + math.sqrt(beta) * _noise(x, generator)
    return x


def reverse_sde(velocity: Velocity, x: Tensor, angles: Sequence[float], generator: torch.Generator) -> Tensor:
    """dx = −(x · tan φ + 2v) |dφ| + √(2 tan φ) dW, with v held over each step and the rest integrated exactly."""
    for start, stop in itertools.pairwise(angles):
        kept = math.cos(start) / math.cos(stop)
        # The drift is weighted by how much of it survives the rest of the step: ∫ cos φ dφ / cos(stop).
        reach = (math.sin(start) - math.sin(stop)) / math.cos(stop)
        x = kept * x - 2 * reach * velocity(x, start) + math.sqrt(1 - kept**2) * _noise(x, generator)
    return x


def probability_flow(velocity: Velocity, x: Tensor, angles: Sequence[float], generator: torch.Generator) -> Tensor:
    """dx = v dφ, by the two-step Adams–Bashforth rule: second order for one call a step."""
    before: tuple[Tensor, float] | None = None
    for start, stop in itertools.pairwise(angles):
        v = velocity(x, start)
        midway = v if before is None else v + (v - before[0]) * (stop - start) / (2 * (start - before[1]))
        x, before = x + (stop - start) * midway, (v, start)
    return x


def denoised(velocity: Velocity, x: Tensor, angle: float) -> Tensor:
    """E[x₀ | x], the last step of every sampler."""
    return math.cos(angle) * x - math.sin(angle) * velocity(x, angle)

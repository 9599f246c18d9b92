"""Denoising score entropy (DSE), and the bound on the likelihood that it gives.

With w = 1 where a bit was flipped, ρ = c + p the model's rate and ρ* = c + w,

    −ln q(x) ≤ ∫ E Σ_i [ ρ_i − ρ*_i + ρ*_i · ln(ρ*_i / ρ_i) ] du,

with equality on average when p is the true posterior. The integral is cut at `LAST_U`, and the cells'
cross-entropy there stands for the rest.
"""

import math

import torch
from torch import Tensor

from qtd_ray.bits import FREE
from qtd_ray.discrete.denoiser import Clues, Denoiser
from qtd_ray.discrete.hypercube import flip, free_rate, wrong_probability

FIRST_U, LAST_U, MEAN_U = 1e-3, 13.0, 2.0


def draw_levels(quantiles: Tensor) -> tuple[Tensor, Tensor]:
    """u at ``quantiles`` of an exponential cut to [FIRST_U, LAST_U], and the reciprocal of its density there."""
    mass = -math.expm1((FIRST_U - LAST_U) / MEAN_U)
    survival = 1 - mass * quantiles
    return FIRST_U - MEAN_U * survival.log(), MEAN_U * mass / survival


def stratified(count: int, generator: torch.Generator) -> Tensor:
    """(count,) quantiles, one from each equal part of [0, 1)."""
    jitter = torch.rand(count, generator=generator, device=generator.device)
    return (torch.arange(count, device=jitter.device) + jitter) / count


def score_entropy(wrong: Tensor, flipped: Tensor, u: Tensor) -> Tensor:
    """(D, B) the integrand, for the predicted chances ``wrong`` and the 0/1 truth ``flipped``."""
    c = free_rate(u)
    return wrong - flipped + (c + flipped) * (torch.log1p(flipped / c) - torch.log1p(wrong / c))


def training_loss(denoiser: Denoiser, cells: Tensor, clues: Clues, generator: torch.Generator) -> Tensor:
    """(B,) score entropy plus the cells' cross-entropy, at one level of u for each row of (F, B) ``cells``.

    The true posterior minimises both at every u, so how the levels are weighted is free. They are left as drawn:
    the weights that make a likelihood bound would put most of the gradient's noise into rare flips at high u.
    """
    shuffle = torch.randperm(len(clues), generator=generator, device=cells.device)
    u, _ = draw_levels(stratified(len(clues), generator)[shuffle])
    x = denoiser.cube.signs(cells)
    y = flip(x, wrong_probability(u), generator)
    posterior = denoiser(y, u, clues)
    return (score_entropy(posterior.wrong(y), (1 - x * y) / 2, u) * clues.free).sum(0) + posterior.nats(cells).sum(0)


def likelihood_bound(denoiser: Denoiser, cells: Tensor, levels: int, generator: torch.Generator) -> Tensor:
    """(B,) an unbiased estimate of the bound for (F, B) cells, from ``levels`` stratified values of u per row."""
    x = denoiser.cube.signs(cells)
    clues = Clues.observing(denoiser.cube, torch.full_like(cells, FREE))
    last = torch.full_like(x[0], LAST_U)
    bound = denoiser(flip(x, wrong_probability(last), generator), last, clues).nats(cells).sum(0)
    for level in range(levels):
        u, weight = draw_levels((level + torch.rand(len(clues), generator=generator, device=x.device)) / levels)
        y = flip(x, wrong_probability(u), generator)
        bound += weight / levels * score_entropy(denoiser(y, u, clues).wrong(y), (1 - x * y) / 2, u).sum(0)
    return bound

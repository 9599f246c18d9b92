"""Denoising score entropy (DSE), and the bound on the likelihood that it gives.

With w = 1 where a bit was flipped, ρ = c + p the model's rate and ρ* = c + w, a diffusion closed at the level U has

    −ln q(x) ≤ ∫ from 0 to U of E Σ_i [ ρ_i − ρ*_i + ρ*_i · ln(ρ*_i / ρ_i) ] du + E[ −ln q(x | y at U) ],

with equality when p and the closing step are the true posteriors.
"""

import math

import torch
from torch import Tensor

from qtd_ray.models.evidence import DeviceEvidence
from qtd_ray.models.qtd.denoiser import Denoiser
from qtd_ray.models.qtd.hypercube import flip, free_rate, wrong_probability
from qtd_ray.models.randomness import stratified

FIRST_U = 1e-3
"""The integrand is undefined at u = 0."""

LAST_U = 13.0
"""Where a bit is as good as clean: it is wrong twice in a million."""


def draw_levels(quantiles: Tensor, mean: float, stop: float) -> tuple[Tensor, Tensor]:
    """u at ``quantiles`` of an exponential cut to [FIRST_U, stop], and the reciprocal of its density there."""
    mass = -math.expm1((FIRST_U - stop) / mean)
    survival = 1 - mass * quantiles
    return FIRST_U - mean * survival.log(), mean * mass / survival


def noised(x: Tensor, u: Tensor, generator: torch.Generator) -> Tensor:
    """(D, B) clean signs ``x``, taken by the forward process to the (B,) levels ``u``."""
    return flip(x, wrong_probability(u), generator)


def score_entropy(wrong: Tensor, flipped: Tensor, u: Tensor) -> Tensor:
    """(D, B) the integrand, for the predicted chances ``wrong`` and the 0/1 truth ``flipped``."""
    c = free_rate(u)
    return wrong - flipped + (c + flipped) * (torch.log1p(flipped / c) - torch.log1p(wrong / c))


def training_loss(
    denoiser: Denoiser, cells: Tensor, evidence: DeviceEvidence, stop: float, generator: torch.Generator
) -> Tensor:
    """(B,) score entropy plus the posterior's cross-entropy, at one level of u for each row of (F, B) ``cells``.

    The true posterior minimises both at every u, so the levels need no importance weights. They lie mostly below
    ``stop``, with a tail beyond it for the samplers that go on to clean bits.
    """
    u, _ = draw_levels(stratified(len(evidence), generator), min(0.6 * stop, 2.0), LAST_U)
    x = denoiser.cube.signs(cells)
    y = noised(x, u, generator)
    posterior = denoiser(y, u, evidence)
    return (score_entropy(posterior.wrong(y), (1 - x * y) / 2, u) * evidence.free).sum(0) + posterior.nats(cells)


def path_nats(
    denoiser: Denoiser, cells: Tensor, evidence: DeviceEvidence, stop: float, levels: int, generator: torch.Generator
) -> Tensor:
    """(B,) an unbiased estimate of the integral for (F, B) cells, from ``levels`` stratified values of u per row."""
    x = denoiser.cube.signs(cells)
    total = torch.zeros_like(x[0])
    for level in range(levels):
        quantiles = (level + torch.rand(len(evidence), generator=generator, device=x.device)) / levels
        u, weight = draw_levels(quantiles, 2.0, stop)
        y = noised(x, u, generator)
        integrand = score_entropy(denoiser(y, u, evidence).wrong(y), (1 - x * y) / 2, u) * evidence.free
        total += weight / levels * integrand.sum(0)
    return total

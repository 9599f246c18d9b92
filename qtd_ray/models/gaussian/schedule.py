"""The variance-preserving SDE, dx = −½·β(t)·x dt + √β(t) dW, and the DDPM chain that converges to it.

Both have the marginals x = √ᾱ · x₀ + √(1 − ᾱ) · ε. The SDE has ᾱ = exp(−∫β), and a chain of N steps has
ᾱ = Π(1 − β(i/N)/N), which differs by O(1/N). So that the two are never mixed, a noise level is always passed as
the angle φ with cos φ = √ᾱ and never as a time: φ = 0 is data and φ = π/2 is pure noise.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

BETA_AT_DATA, BETA_AT_NOISE = 0.1, 20.0
"""β(t) is linear between these on [0, 1]."""
LEAST_ANGLE = 0.01


def sde_alpha_bar(t: NDArray[np.float64]) -> NDArray[np.float64]:
    """exp(−∫β) from 0 to t."""
    return np.exp(-BETA_AT_DATA * t - (BETA_AT_NOISE - BETA_AT_DATA) * t**2 / 2)


def chain_betas(steps: int) -> NDArray[np.float64]:
    """(N,) the variance β(i/N)/N that step i of the chain adds, for i from 1 to N."""
    if steps <= BETA_AT_NOISE:
        raise ValueError(f"the DDPM chain needs more than {BETA_AT_NOISE:g} steps, not {steps}; 'ode' takes any number")
    return np.linspace(BETA_AT_DATA / steps, BETA_AT_NOISE / steps, steps + 1)[1:]


def chain_alpha_bar(steps: int) -> NDArray[np.float64]:
    """(N,) ᾱ after each step of the chain."""
    return np.cumprod(1 - chain_betas(steps), dtype=np.float64)


def chain_angles(steps: int) -> list[float]:
    """The levels of the chain, from its last to its first."""
    return np.arccos(np.sqrt(chain_alpha_bar(steps)))[::-1].tolist()


def angle_at(quantile: Tensor) -> Tensor:
    """The law of the levels in training, which favours those near the data."""
    return LEAST_ANGLE + (np.pi / 2 - LEAST_ANGLE) * quantile**1.5


def spaced_angles(steps: int) -> list[float]:
    """The ends of ``steps`` steps from pure noise to `LEAST_ANGLE`, spaced like the levels in training."""
    return angle_at(torch.linspace(1, 0, steps + 1, dtype=torch.float64)).tolist()

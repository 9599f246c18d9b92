"""The chain, the SDE and the ODE against closed forms, with the exact velocity of a mixture of two normals."""

import math

import numpy as np
import pytest
import torch
from scipy.stats import kstest, norm

from qtd_ray.models.gaussian.samplers import ancestral, probability_flow, reverse_sde
from qtd_ray.models.gaussian.schedule import chain_alpha_bar, chain_angles, chain_betas, sde_alpha_bar, spaced_angles

ROWS = 20_000
NOISE = 2.2 / ROWS**0.5  # true draws pass this Kolmogorov distance once in 10,000 times
WEIGHTS, MEANS, SPREAD = np.array([0.3, 0.7]), np.array([-1.5, 1.0]), 0.3
SOLVERS = {
    "ancestral": (ancestral, chain_angles(400)),
    "sde": (reverse_sde, spaced_angles(300)),
    "ode": (probability_flow, spaced_angles(48)),
}


def noisy(angle):
    return math.cos(angle) * MEANS, math.hypot(math.cos(angle) * SPREAD, math.sin(angle))


def cdf(x, angle):
    return norm.cdf(np.asarray(x)[:, None], *noisy(angle)) @ WEIGHTS


def velocity(x, angle):
    means, spread = noisy(angle)
    offsets = torch.tensor(means)[:, None] - x
    shares = (torch.tensor(WEIGHTS).log()[:, None] - (offsets / spread) ** 2 / 2).softmax(0)
    return -math.tan(angle) * (x + (shares * offsets).sum(0) / spread**2)


def solve(solver, angles, velocity=velocity):
    generator = torch.Generator().manual_seed(0)
    start = torch.randn(1, ROWS, generator=generator, dtype=torch.float64)
    # The exact velocity is 0·∞ at π/2 itself.
    end = solver(lambda x, angle: velocity(x, min(angle, math.pi / 2 - 1e-6)), start, angles, generator)
    return start[0].numpy(), end[0].numpy()


def test_the_chains_alpha_bar_converges_to_the_sdes_at_first_order():
    errors = [np.abs(chain_alpha_bar(n) - sde_alpha_bar(np.arange(1, n + 1) / n)).max() for n in (200, 400, 800, 1600)]
    assert np.divide(errors[:-1], errors[1:]) == pytest.approx(2, abs=0.03)


def test_a_chain_too_short_for_its_betas_is_refused():
    assert chain_betas(21).max() < 1
    with pytest.raises(ValueError, match="more than 20 steps"):
        chain_betas(20)


@pytest.mark.parametrize("stop", [0.9, 0.4, 0.0])
@pytest.mark.parametrize("name", SOLVERS)
def test_the_chain_the_sde_and_the_ode_share_the_forward_marginals(name, stop):
    solver, angles = SOLVERS[name]
    angles = [angle for angle in angles if angle > stop]
    assert kstest(solve(solver, angles)[1], lambda x: cdf(x, angles[-1])).statistic < NOISE


@pytest.mark.parametrize("name", SOLVERS)
def test_a_wrong_velocity_is_caught(name):
    solver, angles = SOLVERS[name]
    _, end = solve(solver, angles, lambda x, angle: 0.8 * velocity(x, angle))
    assert kstest(end, lambda x: cdf(x, angles[-1])).statistic > NOISE


def test_the_paths_differ_for_only_the_ode_remembers_its_start():
    assert np.corrcoef(solve(*SOLVERS["ode"]))[0, 1] > 0.85
    assert abs(np.corrcoef(solve(*SOLVERS["sde"]))[0, 1]) < 0.03


def test_the_ode_carries_each_quantile_along_at_second_order():
    def error(steps):
        angles = spaced_angles(steps)
        start, end = solve(probability_flow, angles)
        return np.abs(cdf(end, angles[-1]) - norm.cdf(start)).mean()

    assert error(64) / error(128) == pytest.approx(4, abs=0.6)

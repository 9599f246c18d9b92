import pytest
import torch
from laws import LAWS

from qtd_ray.models.evidence import DeviceEvidence
from qtd_ray.models.qtd.cell_denoiser import CellPosterior
from qtd_ray.models.qtd.hypercube import free_flip_probability, free_rate, t_of_u, u_of_t, wrong_probability
from qtd_ray.models.qtd.loss import LAST_U, noised, path_nats, score_entropy


def mean_bound(law, device="cpu", stop=LAST_U):
    cells = torch.tensor(law.rows(20_000).T, device=device).long()
    oracle, generator = law.oracle(device), torch.Generator(device).manual_seed(0)
    y = noised(oracle.cube.signs(cells), torch.tensor(stop, device=device), generator)
    conditionals = oracle.conditionals(DeviceEvidence.of_context(oracle.cube, cells).with_noisy_bits(stop * y))
    nats = path_nats(oracle, cells, DeviceEvidence.of_context(oracle.cube, cells), stop, 16, generator)
    for j, own in enumerate(cells):
        nats -= conditionals.logits(j).gather(0, own[None])[0]
        conditionals.observe(j, own)
    return nats.mean().item()


@pytest.mark.parametrize("stop", [2.0, LAST_U])
@pytest.mark.parametrize("name", LAWS)
def test_with_the_exact_posterior_the_loss_is_the_entropy(name, stop, device):
    assert mean_bound(LAWS[name], device, stop) == pytest.approx(LAWS[name].entropy, abs=0.04)


@pytest.mark.parametrize("factor", [0.7, 1.4])
def test_a_wrong_rate_costs_more_than_the_entropy(factor, monkeypatch):
    true_rate = CellPosterior.wrong
    monkeypatch.setattr(CellPosterior, "wrong", lambda self, y: factor * true_rate(self, y))
    assert mean_bound(LAWS["sparse"]) > LAWS["sparse"].entropy + 0.08


@pytest.mark.parametrize("u", [0.001, 0.1, 3.0, 13.0])
@pytest.mark.parametrize("flipped", [0.0, 1.0])
def test_the_integrand_is_accurate_in_float32_at_both_ends(u, flipped):
    p, u, w = torch.tensor([0.0, 1e-6, 0.5, 1.0]), torch.tensor(u), torch.tensor(flipped)
    rate, target = free_rate(u.double()) + p.double(), free_rate(u.double()) + flipped
    expected = rate - target + target * (target / rate).log()
    torch.testing.assert_close(score_entropy(p, w, u).double(), expected, atol=1e-6, rtol=1e-4)


def test_the_two_times_describe_one_process():
    t = torch.logspace(-6, 1, 20, dtype=torch.float64)
    torch.testing.assert_close(t_of_u(u_of_t(t)), t)
    torch.testing.assert_close(wrong_probability(u_of_t(t)), -torch.expm1(-2 * t) / 2)


def test_free_flips_integrate_the_free_rate():
    u = torch.linspace(0.2, 1.5, 10_001, dtype=torch.float64)
    odd_count = -torch.expm1(-2 * torch.trapezoid(free_rate(u), u)) / 2
    torch.testing.assert_close(free_flip_probability(u[0], u[-1]), odd_count)

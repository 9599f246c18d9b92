"""The samplers against exact laws, with the exact posterior."""

import numpy as np
import pytest
import torch
from laws import LAWS, normalised

from qtd_ray.bits import FREE, Evidence
from qtd_ray.models.evidence import DeviceEvidence
from qtd_ray.models.paper.stepping import Euler
from qtd_ray.models.paper.uniformization import Paper
from qtd_ray.models.qtd import exact, hypercube
from qtd_ray.models.qtd.bridge import Bridge
from qtd_ray.models.qtd.cell_denoiser import CellPosterior
from qtd_ray.models.qtd.clock import Clock
from qtd_ray.models.qtd.exact import Exact
from qtd_ray.models.qtd.sampler import NoisyBits

ROWS = 40_000
TOLERANCE = 1e-3
SAMPLERS = {
    "exact": Exact(TOLERANCE),
    "exact, closed early": Exact(TOLERANCE, stop=2.0),
    "closing step alone": lambda oracle, evidence, generator: NoisyBits(0 * evidence.known, 0),
}


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("name", LAWS)
def test_the_sampled_law_is_within_the_tolerance(name, sampler, device):
    law = LAWS[name]
    assert law.distance(law.sample(SAMPLERS[sampler], ROWS, device).cells) <= TOLERANCE + law.noise(ROWS)


def noisy(law, u):
    """The law of the bits at the level u."""
    bits, flipped = law.layout.bits, 1 / (1 + np.exp(u))
    corners = np.indices((2,) * bits).reshape(bits, -1).T
    codes = law.layout.to_bits(np.argwhere(law.table > 0))
    chances = np.where(corners[:, None] != codes, flipped, 1 - flipped).prod(2) @ law.table[law.table > 0]
    return normalised(chances.reshape((2,) * bits))


def bits_after(sampler, law, device="cpu"):
    oracle = law.oracle(device)
    evidence = DeviceEvidence.of(oracle.cube, Evidence.none(law.layout, ROWS))
    return (sampler(oracle, evidence, torch.Generator(device).manual_seed(0)).llr.T > 0).long()


@pytest.mark.parametrize("stop", [0.5, 2.0])
@pytest.mark.parametrize("name", LAWS)
def test_a_run_cut_short_leaves_the_bits_with_the_law_of_that_level(name, stop, device):
    at_stop = noisy(LAWS[name], stop)
    assert at_stop.distance(bits_after(Exact(TOLERANCE, stop), LAWS[name], device)) <= TOLERANCE + at_stop.noise(ROWS)


@pytest.mark.parametrize("factor", [0.7, 1.4])
def test_a_wrong_rate_is_caught_in_a_run_cut_short(factor, monkeypatch):
    law, true_rate = LAWS["sparse"], CellPosterior.wrong
    monkeypatch.setattr(CellPosterior, "wrong", lambda self, y: factor * true_rate(self, y))
    assert noisy(law, 2.0).distance(bits_after(Exact(TOLERANCE, 2.0), law)) > TOLERANCE + noisy(law, 2.0).noise(ROWS)


@pytest.mark.parametrize("factor", [0.7, 1.4])
def test_a_wrong_informed_rate_is_caught(factor, monkeypatch):
    law, true_rate = LAWS["sparse"], CellPosterior.wrong
    monkeypatch.setattr(CellPosterior, "wrong", lambda self, y: factor * true_rate(self, y))
    assert law.distance(law.sample(Exact(TOLERANCE), ROWS).cells) > TOLERANCE + law.noise(ROWS)


def test_a_wrong_free_rate_is_caught(monkeypatch):
    law = LAWS["sparse"]
    monkeypatch.setattr(exact, "free_flip_probability", lambda a, b: 0 * hypercube.free_flip_probability(a, b))
    assert law.distance(law.sample(Exact(TOLERANCE), ROWS).cells) > TOLERANCE + law.noise(ROWS)


def test_the_bridge_loses_dependence_within_a_step_and_regains_it_with_more(device):
    law = LAWS["sparse"]
    marginals = [law.table.sum(tuple({0, 1, 2} - {axis})) for axis in range(3)]
    independent = normalised(np.einsum("i,j,k", *marginals))
    assert noisy(independent, 2.0).distance(bits_after(Bridge(1, 2.0), law, device)) <= noisy(law, 2.0).noise(ROWS)
    assert law.distance(law.sample(Bridge(1, 2.0), ROWS, device).cells) > 0.005 + law.noise(ROWS)
    assert law.distance(law.sample(Bridge(32, 2.0), ROWS, device).cells) <= 0.005 + law.noise(ROWS)


@pytest.mark.parametrize(
    ("bits", "tolerance", "calls"),
    [
        *[(10, 0.01, 24.6), (64, 0.01, 88.9), (256, 0.01, 265.9), (2048, 0.01, 1672.4)],
        *[(10, 0.001, 32.1), (64, 0.001, 102.6), (256, 0.001, 287.9), (2048, 0.001, 1721.4)],
    ],
)
def test_the_clock_expects_the_tabulated_calls(bits, tolerance, calls):
    clock = Clock.for_tolerance(bits, tolerance)
    assert clock.events == pytest.approx(calls, abs=0.06)
    assert clock.error <= tolerance


@pytest.mark.parametrize("bits", [1, 2, 7, 30, 120, 1000, 6000])
def test_calls_grow_like_the_bits(bits):
    assert bits * np.log(2) < Clock.for_tolerance(bits, 0.001).events <= 0.7 * bits + 7 * bits**0.5 + 10


def test_the_sampler_makes_the_calls_it_reports(device):
    law = normalised(np.pad(np.ones((2, 1)), [(0, 30), (0, 31)]))  # ten bits
    oracle, levels = law.oracle(device), []

    class Counting:
        cube = oracle.cube

        def __call__(self, y, u, evidence):
            levels.append(u)
            return oracle(y, u, evidence)

    draw = law.sample(Exact(0.001), 4000, device, denoiser=Counting())
    at_events = (torch.cat(levels) < Clock.for_tolerance(10, 0.001).end - 1e-5).sum().item() / 4000
    assert draw.calls == pytest.approx(32.1, abs=0.3)
    assert at_events == pytest.approx(draw.calls, abs=0.01)
    assert draw.truncated < 0.002


@pytest.mark.parametrize("sampler", [*SAMPLERS.values(), Paper(0.01), Euler(128)], ids=[*SAMPLERS, "paper", "euler"])
def test_rows_with_different_evidence_share_a_batch_and_each_follow_their_conditional(sampler, device):
    law, rows = LAWS["dense"], 10_000
    weights = np.array([0, 1, 1, 0.25], np.float32)  # a range that cuts its last cell
    value = Evidence(np.tile(np.int32([2, FREE, FREE]), (rows, 1)))
    between = Evidence(Evidence.none(law.layout, rows).cells, {1: np.tile(weights, (rows, 1))})
    everything = Evidence(np.tile(np.int32([1, 3, 0]), (5, 1)))
    cells = law.sample(sampler, 0, device, Evidence.concatenate([value, between, everything])).cells

    given_value = normalised(law.table * (np.arange(3) == 2)[:, None, None])
    given_range = normalised(law.table * weights[:, None])
    assert given_value.distance(cells[:rows]) <= TOLERANCE + given_value.noise(rows)
    assert given_range.distance(cells[rows:-5]) <= TOLERANCE + given_range.noise(rows)
    assert (cells[:rows, 0] == 2).all() and (cells[rows:-5, 1] > 0).all()
    assert cells[-5:].tolist() == everything.cells.tolist()

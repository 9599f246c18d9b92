"""Algorithm 2 and its rivals against exact laws, with exact and deliberately wrong scores."""

import numpy as np
import pytest
import torch
from laws import LAWS, normalised
from scipy.integrate import quad

from qtd_ray.bits import FREE, BitLayout, Evidence, Field
from qtd_ray.models.cube import Cube
from qtd_ray.models.evidence import DeviceEvidence
from qtd_ray.models.paper.score import score_of
from qtd_ray.models.paper.stepping import Euler, TauLeaping
from qtd_ray.models.paper.theory import Partition
from qtd_ray.models.paper.uniformization import Paper, Uniformization, uniformize
from qtd_ray.models.qtd import hypercube

ROWS = 6000
TOLERANCE = 0.01
SAMPLERS = {
    "paper": Paper(TOLERANCE),
    "uniformization": Uniformization(TOLERANCE),
    "euler": Euler(128, TOLERANCE),
    "tau-leaping": TauLeaping(128, TOLERANCE),
}


def free_bits(bits, rows, device="cpu"):
    """DeviceEvidence that leave ``bits`` one-bit fields open, and a generator."""
    layout = BitLayout((Field(np.full(2, 0.5)),) * bits)
    return DeviceEvidence.of(Cube(layout).to(device), Evidence.none(layout, rows)), torch.Generator(device).manual_seed(
        0
    )


def towards_set_bits(rate):
    """A score under which a clear bit is set at ``rate(t)``, and a set one stays."""
    return lambda y, t, evidence: rate(t).float() * (y < 0)


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("name", LAWS)
def test_the_sampled_law_is_within_the_tolerance(name, sampler, device):
    law = LAWS[name]
    draw = law.sample(SAMPLERS[sampler], ROWS, device)
    assert law.distance(draw.cells) <= TOLERANCE + law.noise(ROWS)
    assert draw.truncated == 0


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_wrong_rate_is_caught(sampler, monkeypatch):
    law, true_score = LAWS["sparse"], hypercube.score
    monkeypatch.setattr(hypercube, "score", lambda wrong, t: true_score(0.5 * wrong, t))
    assert law.distance(law.sample(SAMPLERS[sampler], ROWS).cells) > TOLERANCE + law.noise(ROWS)


def test_without_the_closing_step_the_law_is_the_noisy_one_at_the_stop_time():
    law, rows, stop_time = LAWS["parity"], 20_000, 0.1
    evidence, generator = free_bits(5, rows)
    y = uniformize(score_of(law.oracle()), evidence, Partition(5, 4.0, stop_time), generator).llr
    even = np.exp(-2 * stop_time * 5)  # the parity of five bits decays five times as fast as one bit
    noisy = normalised(np.where(law.table > 0, 1 + even, 1 - even))
    assert noisy.distance((y.T > 0).long()) <= noisy.noise(rows)


@pytest.mark.parametrize(("bits", "tolerance", "calls"), [(10, 0.01, 289), (10, 0.001, 392), (64, 0.01, 2380)])
def test_the_sampler_makes_the_tabulated_calls(bits, tolerance, calls, device):
    rows, evaluated = 512, []

    def score(y, t, evidence):
        evaluated.append(len(t))
        return torch.ones_like(y)

    run = Paper(tolerance).run(score, *free_bits(bits, rows, device))
    assert run.calls == pytest.approx(calls, abs=4 * (calls / rows) ** 0.5)
    assert run.calls <= sum(evaluated) / rows <= 1.03 * run.calls


def test_each_row_has_its_own_clock():
    first = []
    Paper(0.1).run(lambda y, t, evidence: first.append(t) or torch.ones_like(y), *free_bits(4, 4000))
    waits = Partition.for_tolerance(4, 0.1).horizon - first[0]
    assert [waits.mean(), waits.std()] == pytest.approx([1 / 8, 1 / 8], rel=0.07)  # exponential, at the rate 2·D


def test_an_oversized_score_is_cut_to_the_bound_at_the_events_own_time():
    rows, partition = 100_000, Partition(1, 0.6, 0.4)  # one segment, whose rate of 5 is the bound only at its end
    evidence, generator = free_bits(1, rows)
    run = uniformize(towards_set_bits(lambda t: 1e6 / t), evidence, partition, generator)
    never_set = np.exp(-quad(lambda t: 2 / t, 0.4, 0.6)[0]) / 2
    assert (run.llr < 0).float().mean() == pytest.approx(never_set, abs=0.005)
    assert 0.2 < run.truncated < 0.5  # the events at which the bit was still clear


def test_truncation_keeps_the_proportions_of_the_rates():
    evidence, generator = free_bits(2, 100_000)
    lopsided = towards_set_bits(lambda t: torch.tensor([[3e6], [1e6]]))
    run = uniformize(lopsided, evidence, Partition(2, 1.25, 1.0), generator)
    # Of the rows that start with both bits clear, 1/e meet one event; so do as many that start with one clear.
    lead = (run.llr[0].sign() - run.llr[1].sign()).mean() / 2
    assert lead == pytest.approx(0.25 * np.exp(-1) * (0.75 - 0.25), abs=0.006)


def test_untruncated_uniformization_refuses_a_score_beyond_its_bound():
    score = towards_set_bits(lambda t: 3 / t.clamp(max=1))
    with pytest.raises(ValueError, match="passed the assumed bound"):
        Uniformization(0.1).run(score, *free_bits(2, 100))
    assert (Uniformization(0.1, constant=3.1).run(score, *free_bits(2, 100)).llr > 0).all()


@pytest.mark.parametrize(
    ("sampler", "survival"), [(Euler, lambda x: 1 - x), (TauLeaping, lambda x: np.exp(-x) * np.cosh(x))]
)
def test_a_step_freezes_the_rate_at_its_start(sampler, survival):
    evidence, generator = free_bits(4, 25_000)
    stepper = sampler(2, 0.1)
    times = np.array(stepper.times(evidence))
    run = stepper.run(towards_set_bits(lambda t: t / 16), evidence, generator)
    assert run.calls == 2
    assert (run.llr < 0).float().mean() == pytest.approx(
        survival(-np.diff(times) * times[:-1] / 16).prod() / 2, abs=0.005
    )


@pytest.mark.parametrize(("cells", "bits"), [([2, FREE, FREE], 3), ([2, 1, 0], 0)])
def test_observed_bits_cost_no_calls(cells, bits):
    draw = LAWS["dense"].sample(Paper(TOLERANCE), 0, evidence=Evidence(np.tile(np.int32(cells), (500, 1))))
    assert draw.calls == pytest.approx(bits and Partition.for_tolerance(bits, TOLERANCE).calls, rel=0.03)

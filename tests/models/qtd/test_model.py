"""The two networks and what they are told: random weights must already give consistent, legal laws."""

import numpy as np
import pytest
import torch
from laws import LAWS, Law, normalised

from qtd_ray.bits import FREE, BitLayout, Evidence, Field
from qtd_ray.models.base import SampleConfig
from qtd_ray.models.config import DENOISERS, ModelConfig, build
from qtd_ray.models.cube import Cube
from qtd_ray.models.evidence import DeviceEvidence, random_evidence
from qtd_ray.models.layers import compute_dtype
from qtd_ray.models.qtd.coarse import Coarsening

SIZES = (20, 3, 2)
PRIORS = [np.random.default_rng(size).dirichlet(np.full(size, 5.0)) for size in SIZES]
LAYOUT = BitLayout((Field(PRIORS[0], ordered=19), Field(PRIORS[1]), Field(PRIORS[2])))
INDEPENDENT = normalised(np.einsum("i,j,k", *PRIORS))
EVERY_ROW = np.argwhere(INDEPENDENT.table > 0)
ROWS = 20_000


def model(device, scrambled=False, denoiser=None):
    network = build(LAYOUT, ModelConfig(width=32, depth=2, coarse_bits=3, denoiser=denoiser)).requires_grad_(False)
    generator = torch.Generator().manual_seed(0)
    for weight in network.parameters() if scrambled else ():
        weight += 0.1 * torch.randn(weight.shape, generator=generator)
    return network.to(device)


def draw(network, sampler, rows=ROWS, **settings):
    generator = torch.Generator(network.device).manual_seed(0)
    return (
        network.prepare(compute_dtype(network.device, rows))
        .sample(Evidence.none(LAYOUT, rows), SampleConfig(sampler, **settings), generator)
        .cells
    )


@pytest.mark.parametrize(("sampler", "settings"), [("exact", {}), ("fast", {}), ("fast", {"steps": 3})])
def test_an_untrained_model_draws_each_field_from_its_prior(sampler, settings, device):
    assert INDEPENDENT.distance(draw(model(device), sampler, **settings)) <= 0.002 + INDEPENDENT.noise(ROWS)


def test_the_autoregressive_model_draws_in_low_precision_the_law_that_it_is_trained_on_in_full(device):
    network, cells = model(device, scrambled=True), torch.tensor(EVERY_ROW.T, device=device)
    nothing = DeviceEvidence.observing(network.coarsening.fine, torch.full_like(cells, FREE))
    chances = network.autoregressive.prepare(torch.float32).nats(cells, nothing).neg().exp().cpu().numpy()
    law = Law(chances.reshape(SIZES).astype(float))
    assert chances.sum() == pytest.approx(1, abs=1e-4) and np.abs(law.table - INDEPENDENT.table).sum() / 2 > 0.2
    assert law.distance(draw(network, "fast", 200_000)) <= law.noise(200_000)


@pytest.mark.parametrize("denoiser", DENOISERS)
def test_the_bound_of_any_weights_is_above_the_nats_of_the_law_that_exact_draws(denoiser, device):
    network, generator = model(device, True, denoiser), torch.Generator(device).manual_seed(1)
    cells = draw(network, "exact")
    drawn = Law(INDEPENDENT.frequencies(cells))
    assert drawn.entropy < network.nll_bound(cells, 2, generator).mean() < drawn.entropy + 2


def test_calibration_brings_the_marginals_back(device):
    network, generator = model(device, scrambled=True), torch.Generator(device).manual_seed(1)

    def errors():
        joints = [INDEPENDENT.frequencies(draw(network, sampler)) for sampler in ("exact", "fast")]
        return [np.abs(joint.sum((1, 2)) - PRIORS[0]).sum() / 2 for joint in joints]

    assert min(errors()) > 0.1
    network.calibrate(torch.tensor(INDEPENDENT.rows(ROWS), device=device), 3 * ROWS, generator)
    assert max(errors()) < 0.04


@pytest.mark.parametrize("sampler", ["exact", "fast"])
def test_calibration_brings_the_slopes_back(sampler, device):
    """The model knows nothing of the relation between the first field and the last."""
    value = np.append(np.linspace(-1, 1, 19), 0)  # the last cell is not ordered
    related = normalised(INDEPENDENT.table * np.exp(np.outer(value, [-1, 1]))[:, None])
    network, real = model(device), related.rows(ROWS)

    def correlation(cells):
        return np.corrcoef(value[cells[:, 0]], cells[:, 2])[0, 1]

    network.calibrate(torch.tensor(real, device=device), ROWS, torch.Generator(device).manual_seed(1))
    assert correlation(real) > 0.4
    assert correlation(draw(network, sampler).cpu().numpy()) == pytest.approx(correlation(real), abs=0.06)


def test_a_coarse_cells_weight_is_the_prior_share_of_it_that_is_allowed(device):
    coarsening, allowed = Coarsening(LAYOUT, 3).to(device), np.float32([np.arange(20) >= 6])
    coarse = coarsening.evidence(
        DeviceEvidence.of(coarsening.fine, Evidence(np.int32([[FREE, 1, FREE]]), {0: allowed}))
    )
    share = PRIORS[0][6:8].sum() / PRIORS[0][4:8].sum()
    assert coarse.log_weights[coarsening.coarse.cell_spans[0], 0].exp().tolist() == pytest.approx(
        [0, share, 1, 1, 1], 1e-5
    )
    assert coarse.cells[:, 0].tolist() == [FREE, 1, FREE]


def test_random_evidence_holds_for_its_row_and_says_no_more_than_it_states(device):
    law = LAWS["dense"]
    cube, cells = Cube(law.layout).to(device), torch.tensor(law.rows(200_000).T, device=device).long()
    evidence = random_evidence(cube, cells, torch.Generator(device).manual_seed(0), share=1)
    assert ((evidence.cells == FREE) | (evidence.cells == cells)).all()
    assert (evidence.log_weights.gather(0, cube.first_cell + cells) == 0).all()

    stated = torch.ones(cube.cells, dtype=torch.bool, device=device)
    stated[cube.cell_spans[1].start] = False
    told = ((evidence.log_weights == 0) == stated[:, None])[cube.cell_spans[1]].all(0)
    conditional = normalised(law.table * (np.arange(4) > 0)[:, None])
    assert told.sum() > 2000 and conditional.distance(cells.T[told]) <= conditional.noise(int(told.sum()))

"""The two networks and what they are told: random weights must already give consistent, legal laws."""

import numpy as np
import pytest
import torch
from laws import LAWS, Law, normalised

from qtd_ray.bits import FREE, BitLayout, Evidence, Field
from qtd_ray.diffusion import SampleConfig
from qtd_ray.discrete.coarse import Coarsening
from qtd_ray.discrete.cube import Cube
from qtd_ray.discrete.denoiser import Clues
from qtd_ray.discrete.hints import random_hints
from qtd_ray.model import ModelConfig, build

SIZES = (20, 3, 2)
PRIORS = [np.random.default_rng(size).dirichlet(np.full(size, 5.0)) for size in SIZES]
LAYOUT = BitLayout((Field(PRIORS[0], ordered=19), Field(PRIORS[1]), Field(PRIORS[2])))
INDEPENDENT = normalised(np.einsum("i,j,k", *PRIORS))
EVERY_ROW = np.argwhere(INDEPENDENT.table > 0)
ROWS = 20_000


def model(device, scrambled=False):
    diffusion = build(LAYOUT, ModelConfig(width=32, depth=2, coarse_bits=3)).requires_grad_(False)
    generator = torch.Generator().manual_seed(0)
    for weight in diffusion.parameters() if scrambled else ():
        weight += 0.1 * torch.randn(weight.shape, generator=generator)
    return diffusion.to(device)


def draw(diffusion, sampler, rows=ROWS, **settings):
    generator = torch.Generator(diffusion.device).manual_seed(0)
    return diffusion.sample(Evidence.none(LAYOUT, rows), SampleConfig(sampler, **settings), generator).cells


@pytest.mark.parametrize(("sampler", "settings"), [("exact", {}), ("fast", {}), ("fast", {"steps": 3})])
def test_an_untrained_model_draws_each_field_from_its_prior(sampler, settings, device):
    assert INDEPENDENT.distance(draw(model(device), sampler, **settings)) <= 0.002 + INDEPENDENT.noise(ROWS)


def test_the_chain_draws_in_low_precision_the_law_that_it_is_trained_on_in_full(device):
    diffusion, cells = model(device, scrambled=True), torch.tensor(EVERY_ROW.T, device=device)
    nothing = Clues.observing(diffusion.runs.fine, torch.full_like(cells, FREE))
    chances = diffusion.chain.fold(torch.float32).nats(cells, nothing).sum(0).neg().exp().cpu().numpy()
    law = Law(chances.reshape(SIZES).astype(float))
    assert chances.sum() == pytest.approx(1, abs=1e-4) and np.abs(law.table - INDEPENDENT.table).sum() / 2 > 0.2
    assert law.distance(draw(diffusion, "fast", 200_000)) <= law.noise(200_000)


def test_the_bound_of_any_weights_is_above_the_nats_of_the_law_that_exact_draws(device):
    diffusion, generator = model(device, scrambled=True), torch.Generator(device).manual_seed(1)
    cells = draw(diffusion, "exact")
    drawn = Law(INDEPENDENT.frequencies(cells))
    assert drawn.entropy < diffusion.nll_bound(cells, 2, generator).mean() < drawn.entropy + 2


def test_calibration_brings_the_marginals_back(device):
    diffusion, generator = model(device, scrambled=True), torch.Generator(device).manual_seed(1)

    def errors():
        joints = [INDEPENDENT.frequencies(draw(diffusion, sampler)) for sampler in ("exact", "fast")]
        return [np.abs(joint.sum((1, 2)) - PRIORS[0]).sum() / 2 for joint in joints]

    assert min(errors()) > 0.1
    diffusion.calibrate(torch.tensor(INDEPENDENT.rows(ROWS), device=device), 3 * ROWS, generator)
    assert max(errors()) < 0.04


def test_a_runs_weight_is_the_prior_share_of_it_that_is_allowed(device):
    runs, allowed = Coarsening(LAYOUT, 3).to(device), np.float32([np.arange(20) >= 6])
    coarse = runs.clues(Clues.of(runs.fine, Evidence(np.int32([[FREE, 1, FREE]]), {0: allowed})))
    share = PRIORS[0][6:8].sum() / PRIORS[0][4:8].sum()
    assert coarse.log_weights[runs.coarse.cell_spans[0], 0].exp().tolist() == pytest.approx([0, share, 1, 1, 1], 1e-5)
    assert coarse.cells[:, 0].tolist() == [FREE, 1, FREE]


def test_a_hint_holds_for_its_row_and_says_no_more_than_it_states(device):
    law = LAWS["dense"]
    cube, cells = Cube(law.layout).to(device), torch.tensor(law.rows(200_000).T, device=device).long()
    hints = random_hints(cube, cells, torch.Generator(device).manual_seed(0))
    assert ((hints.cells == FREE) | (hints.cells == cells)).all()
    assert (hints.log_weights.gather(0, cube.first_cell + cells) == 0).all()

    stated = torch.ones(cube.cells, dtype=torch.bool, device=device)
    stated[cube.cell_spans[1].start] = False
    told = ((hints.log_weights == 0) == stated[:, None])[cube.cell_spans[1]].all(0)
    conditional = normalised(law.table * (np.arange(4) > 0)[:, None])
    assert told.sum() > 2000 and conditional.distance(cells.T[told]) <= conditional.noise(int(told.sum()))

"""The pairwise model, its prior and its exclusions, on laws that are known."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from laws import LAWS, Law, normalised

from qtd_ray.bits import FREE, BitLayout, Exclusion, Field
from qtd_ray.models.autoregressive.clustering import Clustering
from qtd_ray.models.autoregressive.exclusions import Exclusions
from qtd_ray.models.autoregressive.pairwise import Pairwise
from qtd_ray.models.autoregressive.pairwise_chain import PairwiseChain
from qtd_ray.models.autoregressive.relevance import fit_pairwise
from qtd_ray.models.cube import Cube

DRAWN = 50_000


def fitted(cells, device, exclusions=(), subjects=None):
    sizes = cells.max(0) + 1
    fields = (
        Field(np.bincount(each) / len(each), size * (size > 4)) for each, size in zip(cells.T, sizes, strict=True)
    )
    model = Pairwise(Cube(BitLayout(tuple(fields), exclusions))).to(device)
    cells = torch.tensor(cells.T, device=device).long()
    clustering = None if subjects is None else Clustering.of(torch.tensor(subjects, device=device))
    fit_pairwise(model, cells, np.arange(150) / 150, torch.Generator(device).manual_seed(0), clustering)
    return model


def draw(model):
    free = torch.full((len(model.spans), DRAWN), FREE, device=model.bias.device)
    return PairwiseChain(model).sample(free, torch.Generator(free.device).manual_seed(1)).T.cpu().numpy()


def log_probability(model, cells):
    cube, cells = model.cube, torch.tensor(cells.T, device=model.bias.device).long()
    logits = cube.split(model.terms(cells, model.weights) + cube.log_prior)
    return cube.join([each.log_softmax(1) for each in logits]).gather(0, cube.first_cell + cells).sum(0).cpu().numpy()


def noise(rows, columns, seed=0):
    return np.random.default_rng(seed).integers(16, size=(rows, columns))


def test_it_draws_the_law_that_it_scores(device):
    law, is_first = LAWS["dense"], np.arange(4) == 0
    exclusions = Exclusion({0: is_first[:3], 2: is_first[:2]}, 0.3), Exclusion({0: ~is_first[:3], 1: is_first}, 0.5)
    model = fitted(law.rows(20_000), device, exclusions)
    assert model.weights[:, len(model.field) :].any()  # it has interactions
    own = Law(np.exp(log_probability(model, np.argwhere(law.table >= 0))).reshape(law.table.shape))
    assert own.table.sum() == pytest.approx(1, abs=1e-4) and own.distance(draw(model)) < own.noise(DRAWN)
    assert law.distance(draw(model)) < 0.05


@pytest.mark.parametrize("unrelated", [0, 25])
def test_an_effect_is_kept_however_many_unrelated_columns_there_are(unrelated, device):
    rng = np.random.default_rng(1)
    overtime = rng.random(1000) < 0.3
    leaves = rng.random(1000) < np.where(overtime, 0.3, 0.1)
    cells = np.column_stack([overtime, noise(1000, unrelated), leaves])

    def effect(rows):
        return rows[rows[:, 0] == 1, -1].mean() - rows[rows[:, 0] == 0, -1].mean()

    assert effect(draw(fitted(cells, device))) == pytest.approx(effect(cells), rel=0.12)


def test_an_interaction_with_no_main_effect_is_found(device):
    rng = np.random.default_rng(2)
    a, b = rng.integers(2, size=(2, 600))
    cells = np.column_stack([a, noise(600, 8), b, a ^ b ^ (rng.random(600) < 0.1)])
    rows = draw(fitted(cells, device))
    assert np.mean(rows[:, 0] ^ rows[:, -2] == rows[:, -1]) == pytest.approx(0.9, abs=0.04)


def test_of_independent_columns_it_learns_next_to_nothing(device):
    """Each number that is fitted to noise opens a gap of one nat between all the training rows and as many others."""
    rows, columns = 1000, 12
    model = fitted(cells := noise(rows, columns), device)
    gap = rows * (log_probability(model, cells).mean() - log_probability(model, noise(DRAWN, columns, 1)).mean())
    weights = int((model.field[:, None] > model.field).sum())
    assert 15 * columns < gap < 0.05 * weights  # the frequencies alone are 15 numbers a column
    assert not model.weights[:, len(model.field) :].any()


@pytest.mark.parametrize("rate", [0, 0.004])
def test_an_exclusion_is_broken_as_often_as_in_the_rows(rate, device):
    """No smooth law has a hole in the middle of three numbers."""
    middle = (np.arange(8) >= 2) & (np.arange(8) < 6)
    hole = np.einsum("i,j,k", middle, middle, middle)
    cells = normalised(np.where(hole, rate / 64, (1 - rate) / 448)).rows(8000)
    exclusion = Exclusion(dict.fromkeys(range(3), middle), lift=rate * 4)  # half of the true lift
    broken = exclusion.broken_by(draw(fitted(cells, device, (exclusion,))))
    assert broken.mean() == pytest.approx(exclusion.broken_by(cells).mean(), rel=0.25)


def test_an_exclusion_acts_on_its_first_field_where_the_later_one_is_given(device):
    exclusion = Exclusion({0: np.arange(3) == 1, 2: np.arange(2) == 1}, lift=0.01)
    cube = Cube(replace(LAWS["dense"].layout, exclusions=(exclusion,))).to(device)
    cells = torch.tensor([[FREE] * 3, [FREE] * 3, [FREE, 0, 1]], device=device)
    logits = Exclusions(cube, [exclusion], min).to(device).add_to(torch.zeros(cube.cells, 3, device=device), cells)
    assert logits.nonzero().tolist() == [[cube.cell_spans[0].start + 1, 2]]
    assert logits.min().exp().item() == pytest.approx(0.01)


def test_attributes_that_a_subject_repeats_meet_once_and_the_rest_in_every_row(device):
    subjects, rng = np.arange(2000) // 20, np.random.default_rng(2)
    own, first = noise(100, 3)[subjects], rng.integers(2, size=2000)
    cells = np.column_stack([own, first, first ^ (rng.random(2000) < 0.4)])
    recalled = []
    for model in fitted(cells, device), fitted(cells, device, subjects=subjects):
        drawn = draw(model)
        recalled.append(np.isin(drawn[:, :3] @ [256, 16, 1], own @ [256, 16, 1]).mean())
        assert (drawn[:, 3] == drawn[:, 4]).mean() == pytest.approx((cells[:, 3] == cells[:, 4]).mean(), abs=0.01)
    by_chance = np.isin(rng.permuted(drawn[:, :3], axis=0) @ [256, 16, 1], own @ [256, 16, 1]).mean()
    assert recalled[1] < 1.3 * by_chance < recalled[0] / 3

"""The Gaussian baseline as a model of cells."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from laws import normalised
from scipy.stats import kstest

from qtd_ray.bits import FREE, BitLayout, Evidence, Field
from qtd_ray.diffusion import SampleConfig
from qtd_ray.gaussian.space import Space
from qtd_ray.model import ModelConfig, build
from qtd_ray.training import Corpus, TrainConfig, train

CONFIG = ModelConfig("gaussian", 48, 2)
# A number with a null as its last cell, whose law depends on a category.
LAW = normalised(np.array([[8, 0, 1], [4, 1, 1], [1, 4, 1], [0, 8, 1], [0, 0, 6]], float))
LAYOUT = BitLayout((Field(LAW.table.sum(1), ordered=4), Field(LAW.table.sum(0))))
INDEPENDENT = normalised(np.outer(LAW.table.sum(1), LAW.table.sum(0)))


@st.composite
def fields(draw):
    weights = np.array(draw(st.lists(st.integers(1, 1000), min_size=1, max_size=9)))
    return Field(weights / weights.sum(), ordered=draw(st.integers(0, len(weights))))


def sample(model, evidence, sampler="exact"):
    return model.sample(evidence, SampleConfig(sampler), torch.Generator(model.device).manual_seed(0)).cells


@pytest.fixture(scope="module")
def trained(device):
    model, rows = build(LAYOUT, CONFIG).to(device), LAYOUT.pack(LAW.rows(20_000))
    list(train(model, Corpus(LAYOUT, [rows], [len(rows)]), TrainConfig(seed=0, max_steps=500)))
    return model


@given(st.lists(fields(), min_size=1, max_size=4))
def test_cells_come_back_from_their_points_and_any_point_is_a_legal_cell(layout):
    space, generator = Space(BitLayout(tuple(layout))), torch.Generator().manual_seed(0)
    cells = torch.stack([torch.arange(18) % field.size for field in layout])
    assert torch.equal(space.cells(space.embed(cells, generator)), cells)
    wild = space.cells(100 * torch.randn(space.coordinates, 50, generator=generator))
    assert (wild >= 0).all() and (wild < torch.tensor([[field.size] for field in layout])).all()


def test_a_line_is_standard_normal_even_with_nulls():
    points = Space(LAYOUT).embed(torch.tensor(LAW.rows(20_000).T).long(), torch.Generator().manual_seed(0))
    assert kstest(points[0], "norm").pvalue > 1e-4


@pytest.mark.parametrize("sampler", ["exact", "fast", "ancestral", "sde", "ode"])
def test_an_untrained_model_has_the_marginals_and_a_trained_one_the_joint_law(sampler, trained, device):
    nothing = Evidence.none(LAYOUT, 4000)
    untrained = build(LAYOUT, ModelConfig("gaussian", 4, 1)).to(device)
    assert INDEPENDENT.distance(sample(untrained, nothing, sampler)) < INDEPENDENT.noise(4000)
    assert LAW.distance(sample(trained, nothing, sampler)) < 0.07 < 0.3 < LAW.distance(INDEPENDENT.rows(4000))


@pytest.mark.parametrize(("field", "cell"), [(0, 1), (0, 4), (1, 1)])
def test_an_observed_value_conditions_the_other_fields(field, cell, trained):
    evidence = Evidence.none(LAYOUT, 2000)
    evidence.cells[:, field] = cell
    cells = sample(trained, evidence, "ode")
    assert (cells[:, field] == cell).all()
    assert normalised(LAW.table * (np.indices(LAW.table.shape)[field] == cell)).distance(cells) < 0.1


def test_what_the_baseline_cannot_do_is_refused(trained):
    a_range = Evidence(np.full((1, 2), FREE, np.int32), {0: np.float32([[1, 1, 0, 0, 0]])})
    with pytest.raises(ValueError, match="only single values"):
        sample(trained, a_range)
    with pytest.raises(ValueError, match="needs a model fitted with the method 'qtd'"):
        sample(trained, Evidence.none(LAYOUT, 1), "paper")

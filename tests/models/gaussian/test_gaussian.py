"""The Gaussian baseline as a model of cells."""

import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from laws import normalised
from scipy.stats import kstest

import qtd_ray
from qtd_ray.bits import FREE, BitLayout, Evidence, Field
from qtd_ray.models.base import SampleConfig
from qtd_ray.models.config import ModelConfig, build
from qtd_ray.models.gaussian.rejection import reject
from qtd_ray.models.gaussian.space import Space
from qtd_ray.models.layers import compute_dtype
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
    prepared = model.prepare(compute_dtype(model.device, len(evidence)))
    return prepared.sample(evidence, SampleConfig(sampler), torch.Generator(model.device).manual_seed(0)).cells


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


def test_rejection_gives_each_row_of_a_batch_its_own_conditional():
    rows, weights, seeds = 5000, np.float32([0, 4, 4, 1, 0]), iter(range(100))
    a_range = Evidence(np.full((rows, 2), FREE, np.int32), {0: np.tile(weights, (rows, 1))})
    observed = Evidence(np.int32([[4, FREE]]), {0: weights[None]})  # weights do not count where a value is given
    evidence = Evidence.concatenate([a_range, Evidence.none(LAYOUT, rows), observed])

    def draw(given):
        return np.where(given == FREE, LAW.rows(len(given), next(seeds)), given)

    cells, _ = reject(draw, LAYOUT, evidence, torch.Generator().manual_seed(0))
    given_range = normalised(LAW.table * weights[:, None])
    assert given_range.distance(cells[:rows]) < given_range.noise(rows)
    assert LAW.distance(cells[rows:-1]) < LAW.noise(rows)
    assert cells[-1, 0] == 4


def test_a_range_conditions_the_other_fields(trained):
    weights = np.float32([0, 0, 1, 1, 0])
    cells = sample(trained, Evidence(np.full((2000, 2), FREE, np.int32), {0: np.tile(weights, (2000, 1))}), "fast")
    assert set(cells[:, 0].tolist()) == {2, 3}
    assert normalised(LAW.table * weights[:, None]).distance(cells) < 0.1


def test_a_set_too_rare_for_rejection_is_met_by_its_frequencies():
    rare = build(BitLayout((Field(np.array([1 - 4e-9, 1e-9, 3e-9])),)), CONFIG)
    cells = sample(rare, Evidence(np.full((400, 1), FREE, np.int32), {0: np.float32([[0, 1, 1]] * 400)}), "fast")
    assert np.bincount(cells[:, 0]) / 400 == pytest.approx([0, 0.25, 0.75], abs=0.07)


def test_what_the_baseline_cannot_do_is_refused(trained):
    with pytest.raises(ValueError, match="needs a model fitted with the method 'qtd'"):
        sample(trained, Evidence.none(LAYOUT, 1), "paper")


def test_it_is_fitted_saved_and_asked_like_any_model(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    table = pa.table({"x": x, "y": pa.array(x + 0.3 * rng.normal(size=3000), mask=x > 1.5), "positive": x > 0})
    qtd_ray.fit(table, method="gaussian", max_steps=200, seed=0).save(tmp_path / "model.qtd")
    model = qtd_ray.load(tmp_path / "model.qtd")
    rows = model.sample(500, seed=0).to_pandas()
    assert rows.x.corr(rows.y) > 0.85 and ((rows.x > 0) == rows.positive).mean() > 0.9
    assert model.sample(200, given={"x": {"min": 0.5}}, seed=0, sampler="fast").to_pandas().positive.mean() > 0.9
    gap = pa.table({"x": [-1.0] * 100, "y": pa.nulls(100, pa.float64())})
    assert model.impute(gap, seed=0, sampler="fast")["y"].to_numpy().mean() == pytest.approx(-1, abs=0.3)

"""What `Model` promises, of every model."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from laws import normalised

from qtd_ray.bits import BitLayout, Evidence, Field
from qtd_ray.models.autoregressive.model import Autoregressive
from qtd_ray.models.base import SampleConfig
from qtd_ray.models.config import ModelConfig, build
from qtd_ray.models.cube import Cube
from qtd_ray.training import Corpus, TrainConfig, train

MODELS = ["qtd", "autoregressive", "gaussian"]

# The middle field says much about both of the others, and is the one that can be context.
_a, _b, _c = np.indices((3, 16, 4))
LAW = normalised((0.1 + (_a == _b // 6)) * (0.1 + (_c == _b // 4)))
LAYOUT = BitLayout((Field(LAW.table.sum((1, 2))), Field(LAW.table.sum((0, 2)), 16), Field(LAW.table.sum((0, 1)), 4)))
WITH_CONTEXT = BitLayout(tuple(replace(field, context=j == 1) for j, field in enumerate(LAYOUT.fields)))


def make(name, layout, device):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = (
            Autoregressive(Cube(layout), 32, 1) if name == "autoregressive" else build(layout, ModelConfig(name, 32, 1))
        )
    return model.to(device)


def scrambled(name, layout, device):
    model, generator = make(name, layout, "cpu").requires_grad_(False), torch.Generator().manual_seed(0)
    for weight in model.parameters():
        weight += 0.1 * torch.randn(weight.shape, generator=generator)
    return model.to(device)


def seeded(device, seed=0):
    return torch.Generator(device).manual_seed(seed)


@pytest.mark.parametrize("layout", [LAYOUT, WITH_CONTEXT], ids=["plain", "context"])
@pytest.mark.parametrize("name", MODELS)
def test_a_rows_loss_depends_on_no_other_row(name, layout, device):
    model, cells = scrambled(name, layout, device), torch.tensor(LAW.rows(33), device=device)
    before = model(cells, seeded(device))
    for row in range(len(cells)):
        changed = cells.clone()
        changed[row, 0] = (cells[row, 0] + 1) % 3
        moved = (model(changed, seeded(device)) != before).nonzero().flatten().tolist()
        assert set(moved) <= {row}
    assert not torch.equal(model(cells.roll(1, 0), seeded(device)), before)


@pytest.mark.parametrize("name", MODELS)
def test_a_rows_mean_loss_depends_on_neither_its_place_nor_the_size_of_the_batch(name, device):
    model, generator = scrambled(name, LAYOUT, device), seeded(device)
    row = torch.tensor([[1, 7, 2]], device=device)
    truth = model(row.expand(40_000, -1), generator).mean()
    for size in 1, 3:
        losses = torch.stack([model(row.expand(size, -1), generator) for _ in range(400)])
        assert ((losses.mean(0) - truth).abs() < 4 * losses.std(0) / len(losses) ** 0.5).all()


@pytest.mark.parametrize("name", MODELS)
def test_a_prepared_model_draws_the_same_rows_every_time_and_after_pickling(name, device):
    prepared = scrambled(name, LAYOUT, device).prepare(torch.float32)
    first, again, copied = (
        each.sample(Evidence.none(LAYOUT, 1000), SampleConfig(), seeded(device)).cells
        for each in (prepared, prepared, pickle.loads(pickle.dumps(prepared)))
    )
    assert torch.equal(first, again) and torch.equal(first, copied) and len(first.unique(dim=0)) > 50


@pytest.fixture(scope="module", params=MODELS)
def given_context(request, device):
    model, rows = make(request.param, WITH_CONTEXT, device), WITH_CONTEXT.pack(LAW.rows(40_000))
    config = TrainConfig(
        seed=0, max_steps=1500 if request.param == "gaussian" else 400, batch_size=1024, learning_rate=0.02
    )
    list(train(model, Corpus(WITH_CONTEXT, [rows], [len(rows)]), config))
    return request.param, model.requires_grad_(False).prepare(torch.float32)


@pytest.mark.parametrize("sampler", ["exact", "fast"])
def test_context_is_kept_and_the_rest_follows_its_law_given_it(given_context, sampler, device):
    real = LAW.rows(20_000, seed=1)
    evidence = Evidence.of_context(WITH_CONTEXT, real)
    cells = given_context[1].sample(evidence, SampleConfig(sampler), seeded(device)).cells.cpu().numpy()
    assert np.array_equal(cells[:, 1], real[:, 1])
    unrelated = np.column_stack([real[::-1, 0], real[:, 1], real[::-1, 2]])
    assert LAW.distance(cells) < 0.08 < 0.5 < LAW.distance(unrelated)


def test_context_is_never_drawn(given_context, device):
    with pytest.raises(ValueError, match="context field is never drawn"):
        given_context[1].sample(Evidence.none(WITH_CONTEXT, 1), SampleConfig(), seeded(device))


@pytest.mark.parametrize("given_context", ["qtd", "autoregressive"], indirect=True)
def test_context_costs_no_nats(given_context, device):
    bound = given_context[1].nll_bound(torch.tensor(LAW.rows(20_000, seed=1), device=device), 2, seeded(device))
    assert bound.mean().item() == pytest.approx(LAW.entropy - normalised(LAW.table.sum((0, 2))).entropy, abs=0.08)

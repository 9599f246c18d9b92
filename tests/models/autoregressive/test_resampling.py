"""Under evidence a model draws the conditional of its own joint law, even if its network reads evidence wrongly."""

import numpy as np
import pytest
import torch
from laws import Law, normalised

from qtd_ray.bits import FREE, BitLayout, Evidence, Field
from qtd_ray.models.autoregressive.sampler import sample_fields
from qtd_ray.models.base import SampleConfig
from qtd_ray.models.config import ModelConfig, build
from qtd_ray.models.evidence import DeviceEvidence

SHAPE, ROWS = (3, 4, 3, 2), 20_000
LAYOUT = BitLayout(tuple(Field(np.full(size, 1 / size)) for size in SHAPE))
SET = np.float32([1, 0, 0.4])
EVIDENCE = {
    "value": ([FREE, FREE, 1, FREE], None),
    "set": ([FREE] * 4, SET),
    "both": ([FREE, FREE, FREE, 1], SET),
    "first": ([2, FREE, FREE, FREE], None),
}


def related(device, seed):
    """A model whose fields are related by the pairwise terms alone, of which the network knows nothing."""
    network = build(LAYOUT, ModelConfig(width=8, depth=1, stop=0.1)).requires_grad_(False)
    pairwise, generator = network.autoregressive.pairwise, torch.Generator().manual_seed(seed)
    earlier = pairwise.field[:, None] > pairwise.field
    pairwise.weights[:, : len(earlier)] = 0.3 * torch.randn(earlier.shape, generator=generator) * earlier
    return network.to(device).prepare(torch.float32)


@pytest.fixture(scope="module")
def model(device):
    return related(device, 0)


def seeded(device):
    return torch.Generator(device).manual_seed(0)


def evidence_of(name, rows=ROWS):
    cells, weights = EVIDENCE[name]
    return Evidence(np.tile(np.int32(cells), (rows, 1)), {} if weights is None else {2: np.tile(weights, (rows, 1))})


def conditional(model, name, device):
    every_row, (cells, weights) = np.argwhere(np.ones(SHAPE)), EVIDENCE[name]
    joint = model.alone.nll_bound(torch.tensor(every_row, device=device), 1, None)[:, 0].neg().exp().cpu().numpy()
    agrees = ((every_row == cells) | (np.array(cells) == FREE)).all(1)
    return normalised((joint * agrees * (1 if weights is None else weights[every_row[:, 2]])).reshape(SHAPE))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", EVIDENCE)
def test_rows_that_share_their_evidence(name, seed, device):
    law = conditional(model := related(device, seed), name, device)
    assert law.distance(model.sample(evidence_of(name), SampleConfig("fast"), seeded(device)).cells) < law.noise(ROWS)


@pytest.mark.parametrize("sampler", ["exact", "fast"])
def test_rows_that_each_have_their_own(model, sampler, device):
    """Each row has only a few candidates, which leaves a small part of the proposal's error."""
    evidence = Evidence.concatenate([evidence_of(name) for name in EVIDENCE])
    cells = model.sample(evidence, SampleConfig(sampler), seeded(device)).cells
    for name, own in zip(EVIDENCE, cells.split(ROWS), strict=True):
        assert conditional(model, name, device).distance(own) < 0.04


@pytest.mark.parametrize("sampler", ["exact", "fast"])
@pytest.mark.parametrize("rows", [1, 7])
def test_a_few_rows_at_a_time(model, sampler, rows, device):
    generator, calls = seeded(device), 600 // rows
    cells = torch.cat(
        [model.sample(evidence_of("both", rows), SampleConfig(sampler), generator).cells for _ in range(calls)]
    )
    law = Law(conditional(model, "both", device).table.sum((2, 3)))
    assert len(cells) == rows * calls and (cells[:, 3] == 1).all() and (cells[:, 2] != 1).all()
    assert law.distance(cells[:, :2]) < law.noise(len(cells))


@pytest.mark.parametrize("name", ["value", "both"])
def test_the_proposal_alone_fails_those_checks(name, device):
    """Over several models, since each depends on how the linear algebra library breaks ties."""

    def error(model):
        told = DeviceEvidence.of(model.alone.cube, evidence_of(name))
        cells = sample_fields(model.alone.reading(told)(ROWS), told.cells, seeded(device)).T
        return conditional(model, name, device).distance(cells)

    assert np.mean([error(related(device, seed)) for seed in range(4)]) > 0.18

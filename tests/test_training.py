"""The training loop: its limits, what it leaves in the model, and going on from a checkpoint."""

import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from laws import Law
from torch.testing._internal.distributed.fake_pg import FakeStore

import qtd_ray
from qtd_ray.bits import SUBJECT_HASH, BitLayout, Field
from qtd_ray.formats import checkpoint
from qtd_ray.models.config import ModelConfig, build
from qtd_ray.training import Corpus, TrainConfig, loop, train
from qtd_ray.training.recipe import Recipe
from qtd_ray.training.schedule import Schedule

LAW = Law(np.eye(8) * 0.1 + 0.2 / 64)
"""Two fields that mostly agree."""


def corpus(rows=4000, law=LAW):
    shards = np.array_split(law.layout.pack(law.rows(rows)), 3)
    return Corpus(law.layout, shards, [len(shard) for shard in shards])


def untrained(device, law=LAW, seed=0):
    return build(law.layout, ModelConfig(width=32, depth=1).sized(law.layout, 4000, None, device), seed).to(device)


def bound(network, law=LAW):
    cells = torch.from_numpy(law.rows(4000, seed=1)).to(network.device)
    return float(
        network.prepare(torch.float32).nll_bound(cells, 2, torch.Generator(network.device).manual_seed(0)).mean()
    )


def same_weights(first, second):
    return all(map(torch.equal, first.state_dict().values(), second.state_dict().values()))


CONFIG = TrainConfig(seed=0, max_steps=300, batch_size=256)


@pytest.fixture(scope="module")
def run(device):
    """A finished run, its reports, and a checkpoint at each."""
    network = untrained(device)
    reports, states = zip(*((each, each.state()) for each in train(network, corpus(), CONFIG)), strict=True)
    return network, reports, states


def test_training_brings_the_bound_down_to_the_entropy(run, device):
    assert bound(untrained(device)) > LAW.entropy + 0.8
    assert bound(run[0]) == pytest.approx(LAW.entropy, abs=0.2)


def test_reports_count_up_to_the_limit_and_only_the_last_is_done(run):
    reports = run[1]
    assert [each.done for each in reports] == [False] * (len(reports) - 1) + [True]
    assert np.all(np.diff([each.step for each in reports]) > 0) and np.all(
        np.diff([each.fraction for each in reports]) > 0
    )
    assert (reports[-1].step, reports[-1].rows, reports[-1].fraction) == (300, 300 * 256, 1)
    assert [each.best for each in reports] == np.minimum.accumulate([each.held_out for each in reports]).tolist()


def test_a_resumed_run_goes_on_from_its_checkpoint_and_ends_as_well(run, device, tmp_path):
    finished, reports, states = run
    checkpoint.write(tmp_path / "state", states[-2], ModelConfig())
    resumed = untrained(device, seed=1)
    rest = list(train(resumed, corpus(), CONFIG, resume=checkpoint.read(tmp_path / "state")[0]))
    assert rest[0].step > reports[-2].step and rest[0].seconds > reports[-2].seconds and rest[-1].step == 300
    assert bound(resumed) == pytest.approx(bound(finished), abs=0.03)


@pytest.mark.parametrize("rank", [0, 1])
def test_only_the_first_worker_calibrates(run, device, rank):
    network = untrained(device)
    torch.distributed.init_process_group("fake", rank=rank, world_size=2, store=FakeStore())
    try:
        list(train(network, corpus(), CONFIG, resume=run[2][-2]))
    finally:
        torch.distributed.destroy_process_group()
    assert network.closing_tilt.cells.any() == (rank == 0)


def test_resuming_a_finished_run_gives_its_model(run, device):
    resumed = untrained(device, seed=1)
    assert not same_weights(resumed, run[0])
    assert list(train(resumed, corpus(), CONFIG, resume=run[2][-1])) == []  # it takes no step, so reports none
    assert same_weights(resumed, run[0])


@pytest.mark.parametrize("budget", [5, 20])
def test_a_time_budget_ends_a_run_that_has_steps_to_spare(budget, device, monkeypatch):
    # A clock that gains a tenth of a second with each training step, so that the machine's speed plays no part.
    network, steps = untrained(device), []
    network.register_forward_hook(lambda module, *_: steps.append(1) if module is network else None)
    monkeypatch.setattr(loop, "time", SimpleNamespace(perf_counter=lambda: len(steps) / 10))
    *_, last = train(network, corpus(), TrainConfig(seed=0, time_budget=budget, max_steps=10**9, batch_size=64))
    assert last.done and last.step == len(steps) and math.isfinite(last.best)
    assert 0.9 * budget <= len(steps) / 10 <= budget
    assert last.learning_rate < 0.3 * Recipe.of(CONFIG, network, 4000).learning_rate  # it has cooled by then


def test_a_run_that_overfits_stops_by_itself_and_keeps_its_best_weights(device, monkeypatch):
    without_prior = SimpleNamespace(of=lambda *arguments: replace(Recipe.of(*arguments), weight_decay=0, real_share=1))
    monkeypatch.setattr(loop, "Recipe", without_prior)
    noise = Law(np.full((8,) * 5, 8.0**-5))
    network, config = untrained(device, noise), TrainConfig(seed=0, max_steps=5000, batch_size=128)
    *_, last = train(network, corpus(40, noise), config)
    assert last.step < 1500 and last.held_out > last.best + 1
    assert bound(network, noise) - noise.entropy < (last.held_out - last.best) / 2


def test_an_early_plateau_does_not_end_a_run_but_a_rise_does():
    schedule = Schedule(5000, None, step=400, best=4.0, best_step=100)
    assert not schedule.record(4.01) and schedule.stalled_at is None
    assert not schedule.record(4.2) and schedule.stalled_at == 400


def test_a_small_table_keeps_its_correlations(device):
    table = np.random.default_rng(0).normal(size=(200, 3)) @ [[1, 1, -1], [0, 0.4, 0], [0, 0, 1]]
    rows = qtd_ray.fit(table, seed=0, device=device).sample(4000, seed=0).to_pandas()
    assert np.corrcoef(rows.T) == pytest.approx(np.corrcoef(table.T), abs=0.05)


def test_a_learning_rate_far_too_high_fails_with_the_reason(device):
    with pytest.raises(ValueError, match=r"diverged.*learning rate"):
        list(train(untrained(device), corpus(), TrainConfig(seed=0, max_steps=100, learning_rate=1e9)))


def test_held_out_rows_are_in_no_batch_and_every_other_row_is():
    layout = Law(np.ones(200)).layout
    shards = np.array_split(layout.pack(np.arange(200)[:, None]), 7)
    rows = Corpus(layout, shards, [len(shard) for shard in shards])
    batches = rows.batches(16, np.random.default_rng(0), torch.device("cpu"))
    seen, held_out = (
        {int(cell) for _ in range(40) for cell in next(batches)},
        set(rows.cells(rows.held_out())[:, 0].tolist()),
    )
    assert held_out and not seen & held_out and seen | held_out == set(range(200))


def test_too_few_rows_are_refused():
    with pytest.raises(ValueError, match="9 rows, too few"):
        corpus(9)


@pytest.mark.parametrize(
    "setting", [{"seed": -1}, {"time_budget": "60"}, {"time_budget": 0}, {"max_steps": -5}, {"learning_rate": math.nan}]
)
def test_an_impossible_setting_is_refused_by_name(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        TrainConfig(**setting)


def by_subject(rows_each):
    """A corpus in three shards, whose one field has the number of each row's subject."""
    subjects = np.random.default_rng(0).permutation(np.repeat(np.arange(len(rows_each)), rows_each))
    layout = BitLayout((Field(np.full(len(rows_each), 1 / len(rows_each))),))
    hashed = (subjects * 2_654_435_761).astype(SUBJECT_HASH)[:, None].view(np.uint8)
    shards = np.array_split(np.hstack([layout.pack(subjects[:, None].astype(np.int32)), hashed]), 3)
    return Corpus(layout, shards, [len(shard) for shard in shards], by_subject=True)


def test_subjects_are_held_out_whole_and_the_large_ones_are_seen_no_more_than_the_small():
    sizes = np.tile([1, 40], 50)
    rows = by_subject(sizes)
    held_out = np.bincount(rows.cells(rows.held_out())[:, 0], minlength=100)
    seen = np.bincount(next(rows.batches(18_000, np.random.default_rng(0), "cpu"))[:, 0], minlength=100)
    assert np.count_nonzero(held_out) == 10 and (held_out == sizes * (seen == 0)).all()
    assert seen[seen > 0] == pytest.approx(200, rel=0.25) and rows.effective_rows == 100


def test_a_large_table_of_small_subjects_is_not_thinned():
    assert by_subject(np.full(8000, 3)).effective_rows == 24_000

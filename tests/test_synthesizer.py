"""Seeds, blocks and batches: how many rows come out, and which."""

import numpy as np
import pyarrow as pa
import pytest
import torch

import qtd_ray
from qtd_ray import Request, SampleConfig
from qtd_ray.bits import FREE
from qtd_ray.requests import passes

ROWS = 500
RNG = np.random.default_rng(0)
TABLE = pa.table(
    {
        "id": np.arange(ROWS),
        "size": RNG.normal(size=ROWS),
        "colour": pa.array(RNG.choice(["red", "green", "blue"], ROWS)).dictionary_encode(),
        "day": np.datetime64("2021-01-01") + RNG.integers(0, 300, ROWS).astype("m8[D]"),
        "point": pa.FixedSizeListArray.from_arrays(RNG.normal(size=2 * ROWS).astype(np.float32), 2),
    }
)


@pytest.fixture(scope="module")
def model(device):
    return qtd_ray.fit(TABLE, seed=0, max_steps=20, device=device)


@pytest.mark.parametrize("sampler", ["exact", "fast"])
def test_a_seed_repeats_its_rows_and_no_seed_does_not(model, sampler):
    first, again, other, *unseeded = (model.sample(50, seed=seed, sampler=sampler) for seed in (0, 0, 1, None, None))
    assert first == again != other and unseeded[0] != unseeded[1]


def test_a_seed_gives_the_same_rows_on_any_number_of_threads(model):
    def drawn(threads):
        torch.set_num_threads(threads)
        return model.sample(2 * model.block_rows + 7, seed=0)

    usual = torch.get_num_threads()
    assert drawn(1) == drawn(3) == drawn(usual)


def test_a_seed_repeats_the_model(device):
    first, again, other = (qtd_ray.fit(TABLE, seed=seed, max_steps=20, device=device) for seed in (0, 0, 1))
    assert first.likelihood(TABLE, seed=0) == again.likelihood(TABLE, seed=0) != other.likelihood(TABLE, seed=0)


@pytest.mark.parametrize(("blocks", "more"), [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_exactly_as_many_rows_come_as_were_asked_for(model, blocks, more):
    rows = model.sample(count := blocks * model.block_rows + more, seed=0)
    assert rows.schema == TABLE.schema and len(rows) == len(rows["id"].unique()) == count


def test_by_default_as_many_come_as_were_learnt_from(model):
    assert len(model.sample(sampler="fast")) == ROWS


def test_blocks_differ_and_each_can_be_drawn_alone(model):
    size, fast = model.block_rows, SampleConfig("fast")
    first, second = model.stream(Request(2 * size, seed=0, config=fast))
    assert first["size"] != second["size"]
    assert model.generate([Request(size, seed=0, config=fast, first_row=size)]) == [second]


def test_requests_with_different_conditions_share_a_call_and_each_gets_its_own_answer(model):
    gaps = pa.table({"note": ["x", "y"], "colour": [None, "blue"]})
    red, small, none, seeded, partial, filled = model.generate(
        [
            Request(30, {"colour": "red"}),
            Request(40, {"size": {"max": -1}, "colour": ["green", "blue"]}),
            Request(0),
            Request(5, seed=3),
            Request(2, pa.table({"size": [0.125, None]})),
            model.imputation(gaps),
        ]
    )
    assert red["colour"].to_pylist() == ["red"] * 30 and len(none) == 0
    assert len(small) == 40 and max(small["size"].to_pylist()) <= -1 and "red" not in small["colour"].to_pylist()
    assert seeded == model.sample(5, seed=3)
    assert partial["size"][0].as_py() == 0.125 and not partial["size"].null_count
    assert filled["note"] == gaps["note"] and filled["colour"][1].as_py() == "blue" and not filled["colour"].null_count


def test_a_pass_holds_no_more_than_a_block(model):
    size = model.block_rows
    asked = [Request(size - 2), Request(1, seed=0), Request(3), Request(2), model.imputation(TABLE[:1], best_of=2)]
    blocks = [block for request in asked for block in model.blocks(request)]
    assert passes(blocks, size) == [[0], [1], [2, 3], [4]]


def test_a_model_is_prepared_once_and_conditions_are_compiled_once(model, monkeypatch):
    fresh, calls = qtd_ray.Synthesizer(model.codec, model.model, model.config), []
    for kind, name in (type(model.model), "prepare"), (type(model.codec), "condition"):
        original = getattr(kind, name)
        monkeypatch.setattr(kind, name, lambda *args, f=original: calls.append(f.__name__) or f(*args))
    rows = fresh.sample(2 * model.block_rows + 2, given={"colour": "red"}, sampler="fast")
    fresh.likelihood(TABLE)
    assert sorted(calls) == ["condition", "prepare"] and set(rows["colour"].to_pylist()) == {"red"}


def test_the_number_of_a_draw_is_no_evidence_for_a_column_of_that_name(device):
    lottery = qtd_ray.fit({"draw": [7, 8] * 50, "prize": [1, 2] * 50}, seed=0, max_steps=5, device=device)
    (block,) = lottery.blocks(lottery.imputation({"prize": pa.nulls(2, pa.int64())}, draws=2))
    assert (block.conditions.evidence.cells == FREE).all()
    assert lottery.compute([block])[0]["draw"].to_pylist() == [0, 0, 1, 1]


def test_a_table_without_rows_is_answered_with_one(model):
    empty = TABLE.slice(0, 0)
    for answer in model.sample(given=empty), model.impute(empty), model.impute(empty, best_of=3):
        assert answer == empty
    assert model.nll_bound(empty).shape == (0,)


@pytest.mark.parametrize("best_of", [1, 5])
def test_gaps_in_every_kind_of_column_are_filled_in_its_type(model, best_of):
    table = TABLE.take(pa.array([0, None, 2, None]))
    filled = model.impute(table, best_of=best_of, seed=0)
    assert filled.schema == TABLE.schema and not any(column.null_count for column in filled.columns)
    assert filled.take([0, 2]).to_pylist() == table.take([0, 2]).to_pylist() and len(filled["id"].unique()) == 4


def test_a_best_guess_of_a_vector_is_central_in_each_element(model):
    table = pa.table({"point": pa.nulls(100, TABLE["point"].type)})
    spreads = [np.std(model.impute(table, best_of=k, seed=0, sampler="fast")["point"].to_pylist(), 0) for k in (1, 25)]
    assert (spreads[1] < 0.4 * spreads[0]).all()


@pytest.mark.parametrize("best_of", [1, 3])
def test_a_column_that_is_always_null_stays_so_in_any_type(best_of):
    table = pa.table({"x": np.arange(50) % 7} | {each.name + "?": pa.nulls(50, each.type) for each in TABLE.schema})
    assert qtd_ray.fit(table, max_steps=2).impute(table, best_of=best_of).equals(table)


def test_every_block_of_an_imputed_table_has_the_same_types(model):
    sizes = pa.array([1] * model.block_rows + [None])
    first, second = model.stream(model.imputation(pa.table({"size": sizes}), seed=0))
    assert first.schema == second.schema


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda model: model.sample(-1), "rows must be a whole number"),
        (lambda model: model.sample(1e3), "rows must be a whole number"),
        (lambda model: model.sample(1, seed=-1), "seed must be"),
        (lambda model: model.sample(1, seed="one"), "seed must be"),
        (lambda model: model.sample(3, given=TABLE.slice(0, 2)), "2 partial rows"),
        (lambda model: model.impute({"other": [1]}), "none of the model's columns"),
        (lambda model: model.impute(TABLE, columns=["color"]), "'colour'"),
        (lambda model: model.impute(TABLE.drop_columns("day"), columns=["day"]), "no column named 'day'"),
        (lambda model: model.impute(TABLE, draws=0), "draws must be"),
        (lambda model: model.impute(TABLE, best_of=True), "best_of must be"),
        (lambda model: model.impute(TABLE, best_of=5, draws=2), "one draw"),
        (lambda model: model.impute({"size": [1.0], "draw": [1]}, draws=2), "already has a column 'draw'"),
        (lambda model: model.nll_bound(TABLE.drop_columns("day")), "no column named 'day'"),
    ],
)
def test_a_mistake_is_named(model, ask, message):
    with pytest.raises(ValueError, match=message):
        ask(model)

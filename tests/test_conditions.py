"""A model trained on a small known law answers each question about it as the law itself does."""

from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from roundtrips import distance
from scipy.stats import norm

import qtd_ray

SAMPLERS = ["exact", "fast"]
DRAWN = 8000
CLOSE = 0.1
"""The total variation allowed under a condition. Sampling noise alone is 0.02, and a short fit adds up to 0.07."""

# The kind sets the colour and the level, and the level sets the flag: each column says something about every other.
KINDS, COLOURS, LEVELS = ["a", "b", "c"], ["red", "green", "blue", None], np.arange(40)
P_KIND = np.array([0.55, 0.35, 0.1])
P_COLOUR = np.array([[0.7, 0.1, 0.1, 0.1], [0.1, 0.7, 0.15, 0.05], [0.05, 0.05, 0.3, 0.6]])
P_LEVEL = norm.pdf(LEVELS, np.array([[10], [20], [30]]), 7)
P_LEVEL /= P_LEVEL.sum(1, keepdims=True)
P_FLAG = norm.cdf(LEVELS, 20, 6)
LAW = pd.DataFrame(
    [
        (KINDS[k], COLOURS[c], level, flag, P_KIND[k] * P_COLOUR[k, c] * P_LEVEL[k, level] * chance)
        for k, c, level in product(range(3), range(4), LEVELS)
        for flag, chance in ((True, P_FLAG[level]), (False, 1 - P_FLAG[level]))
    ],
    columns=["kind", "colour", "level", "flag", "p"],
)
COLUMNS = list(LAW.columns[:-1])


def real(rows, seed):
    return LAW.sample(rows, replace=True, weights="p", random_state=seed)[COLUMNS].reset_index(drop=True)


def meets(frame, given):
    """Which rows meet some conditions."""
    met = np.ones(len(frame), bool)
    for name, wanted in given.items():
        if isinstance(wanted, dict):
            met &= frame[name].between(wanted.get("min", -np.inf), wanted.get("max", np.inf))
        else:
            options = wanted if isinstance(wanted, list) else [wanted]
            met &= frame[name].isin(options) | (frame[name].isna() & (None in options))
    return np.asarray(met)


def shares(frame):
    """The law of rows that have the weights ``p``, over all columns, with levels in tens."""
    keys = [frame["kind"], frame["colour"].fillna("null"), frame["level"] // 10, frame["flag"]]
    return frame["p"].groupby(keys).sum() / frame["p"].sum()


def error(rows, given):
    """The total variation between some rows and the exact conditional law."""
    frame = rows.to_pandas() if isinstance(rows, pa.Table) else rows
    return shares(frame.assign(p=1.0)).sub(shares(LAW[meets(LAW, given)]), fill_value=0).abs().sum() / 2


def fit(table, device, steps, batch_size, rules=()):
    """A small network on large batches, which gets a sharp law soonest."""
    return qtd_ray.Synthesizer.fit(
        table,
        codec=qtd_ray.CodecConfig(rules=rules),
        model=qtd_ray.ModelConfig(width=64),
        training=qtd_ray.TrainConfig(0, max_steps=steps, batch_size=batch_size, learning_rate=0.01),
        device=device,
    )


@pytest.fixture(scope="module")
def model(device):
    return fit(real(200_000, 0), device, 500, 2048)


CONDITIONS = {
    "value": {"kind": "c"},
    "number": {"level": 27},
    "null": {"colour": None},
    "set": {"kind": ["a", "c"]},
    "set with null": {"colour": ["blue", None]},
    "set of numbers": {"level": [3, 22, 35]},
    "range": {"level": {"min": 17, "max": 28}},
    "open range": {"level": {"min": 26}},
    "several": {"flag": True, "colour": ["red", "blue"], "level": {"max": 24}},
}


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("given", [{}, *CONDITIONS.values()], ids=["none", *CONDITIONS])
def test_rows_comply_and_follow_the_exact_conditional(model, given, sampler):
    rows = model.sample(DRAWN, given=given, seed=0, sampler=sampler).to_pandas()
    assert meets(rows, given).all()
    assert error(rows, given) < CLOSE


@pytest.mark.parametrize("given", CONDITIONS.values(), ids=CONDITIONS)
def test_clamping_and_clipping_comply_too_but_fail_that_check(given):
    rows = real(DRAWN, 1)
    for name, wanted in given.items():
        if isinstance(wanted, dict):
            rows[name] = rows[name].clip(wanted.get("min"), wanted.get("max"))
        else:
            rows.loc[~meets(rows, {name: wanted}), name] = wanted[0] if isinstance(wanted, list) else wanted
    assert meets(rows, given).all()
    assert error(rows, given) > 2 * CLOSE


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_each_partial_row_is_completed_from_its_own_conditional(model, sampler):
    partial = pa.table({"level": [27, None] * DRAWN, "kind": [None, "c"] * DRAWN})
    rows = model.sample(given=partial, seed=0, sampler=sampler).to_pandas()
    for part, given in (rows[0::2], {"level": 27}), (rows[1::2], {"kind": "c"}):
        assert meets(part, given).all()
        assert error(part, given) < CLOSE


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"color": "red"}, "no column 'color'.*'colour'"),
        ({"colour": "gren"}, "'colour' has no value 'gren'.*'green'"),
        ({"level": {"min": 50}}, "'level' has no value in the given range.*0 to 39"),
        (pa.table({"colour": ["red", "gren"]}), "'colour' has no value 'gren'.*'green'"),
    ],
)
def test_a_condition_that_no_row_can_meet_is_refused_by_name(model, given, message):
    with pytest.raises(ValueError, match=message):
        model.sample(2, given=given)


def blanked(frame, names, share=1.0):
    """An Arrow table with that share of the cells of ``names`` emptied."""
    rng = np.random.default_rng(0)
    masks = {name: (rng.random(len(frame)) < share * (name in names)) | frame[name].isna().to_numpy() for name in frame}
    return pa.table({name: pa.array(frame[name].to_numpy(), mask=mask) for name, mask in masks.items()})


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_imputing_restores_the_law_and_touches_nothing_else(model, sampler):
    table = blanked(real(DRAWN, 1), ["kind", "level", "flag"], 0.5).add_column(0, "note", [["x", None] * (DRAWN // 2)])
    filled = model.impute(table, columns=["kind", "level", "flag"], seed=0, sampler=sampler)
    assert filled.schema == table.schema and filled.select(["note", "colour"]) == table.select(["note", "colour"])
    for name in "kind", "level", "flag":
        assert not filled[name].null_count
        assert filled[name].filter(table[name].is_valid()) == table[name].drop_null()
    assert error(filled, {}) < CLOSE


def test_a_column_that_had_gaps_in_training_is_filled_with_values(model):
    filled = model.impute(pa.table({"kind": ["c"] * DRAWN, "colour": pa.nulls(DRAWN)}), seed=0)
    assert filled.column_names == ["kind", "colour"] and not filled["colour"].null_count
    shares = filled.to_pandas()["colour"].value_counts(normalize=True)[COLOURS[:3]]
    assert shares.to_numpy() == pytest.approx(P_COLOUR[2, :3] / P_COLOUR[2, :3].sum(), abs=CLOSE)


def test_several_draws_are_numbered_and_independent(model):
    table = pa.table({"level": [20] * 1000, "flag": pa.nulls(1000, pa.bool_())})
    filled = model.impute(table, draws=3, seed=0)
    assert filled["draw"].to_pylist() == [k for k in range(3) for _ in range(1000)]
    first, second, third = filled["flag"].to_numpy().reshape(3, -1)
    assert [np.mean(first == second), np.mean(second == third)] == pytest.approx([0.5, 0.5], abs=0.06)


def test_a_best_guess_is_right_about_as_often_as_any_can_be_and_one_draw_less(model):
    rows = real(3000, 1)
    chances = LAW.pivot_table("p", [LAW["colour"].fillna("null"), "level", "flag"], "kind")
    best = chances.max(axis=1).sum()
    by_chance = ((chances**2).sum(axis=1) / chances.sum(axis=1)).sum()
    assert best - by_chance > 0.06
    for best_of, expected in (1, by_chance), (25, best):
        filled = model.impute(blanked(rows, ["kind"]), columns=["kind"], best_of=best_of, seed=0, sampler="fast")
        assert np.mean(filled["kind"].to_numpy() == rows["kind"]) == pytest.approx(expected, abs=0.03)


def test_the_best_guess_of_a_number_is_its_median(model):
    table = pa.table({"kind": ["b"] * 20, "level": pa.nulls(20, pa.int64())})
    filled = model.impute(table, best_of=301, seed=0, sampler="fast")
    assert filled.schema == table.schema and filled["level"].to_numpy() == pytest.approx(20, abs=2)
    assert filled == model.impute(table, best_of=301, seed=0, sampler="fast")


def test_the_bound_lies_just_above_the_true_negative_log_likelihood(model):
    rows = LAW.sample(4000, replace=True, weights="p", random_state=1)
    scores = model.likelihood(rows, seed=0).to_pandas()
    truth = -np.log(rows["p"].to_numpy())
    assert -0.05 < scores["nll_bound"].mean() - truth.mean() < 0.2
    assert np.corrcoef(scores["nll_bound"], truth)[0, 1] > 0.7


def test_the_likelihood_under_fast_is_that_of_the_rows_it_draws(model):
    scores = model.likelihood(LAW, sampler="fast").to_pandas()
    scored = shares(LAW.assign(p=np.exp(-scores["nll_bound"].to_numpy())))
    drawn = shares(model.sample(100_000, seed=0, sampler="fast").to_pandas().assign(p=1.0))
    assert not scores["nll_error"].round(9).any() and np.exp(-scores["nll_bound"]).sum() == pytest.approx(1, abs=0.02)
    assert scored.sub(drawn, fill_value=0).abs().sum() / 2 < 0.02


def test_the_stated_error_is_the_spread_between_seeds(model):
    first, second = (model.likelihood(real(4000, 1), seed=seed).to_pandas() for seed in (0, 1))
    spread = (first["nll_bound"] - second["nll_bound"]).std() / 2**0.5
    assert np.sqrt(np.mean(first["nll_error"] ** 2)) == pytest.approx(spread, rel=0.15)


def test_an_odd_combination_is_unlikely_and_an_unseen_value_more_so(model):
    usual = {"kind": "a", "colour": "red", "level": 5, "flag": False}
    changes = [{}, {"flag": True}, {"kind": "z"}, {"kind": None}, {"level": 400}, {"level": 5.5}]
    plain, odd, *unseen = model.nll_bound([usual | change for change in changes], draws=64, seed=0)
    assert plain + 2 < odd < min(unseen) and np.isfinite(unseen).all()


def stays(rows, seed):
    """Rows that obey both rules, with some ends empty."""
    rng = np.random.default_rng(seed)
    city = rng.choice(4, rows, p=[0.4, 0.3, 0.2, 0.1])
    start = rng.integers(0, 60, rows)
    return pa.table(
        {
            "city": np.array(["Fresno", "Reno", "Salem", "Salem"])[city],
            "state": np.array(["CA", "NV", "OR", "MA"])[city],
            "start": start,
            "end": pa.array(start + rng.geometric(np.where(city == 0, 0.1, 0.4)), mask=rng.random(rows) < 0.1),
        }
    )


@pytest.fixture(scope="module")
def ruled(device):
    return fit(stays(100_000, 0), device, 300, 2048, ("start < end", "seen(city, state)"))


def obeys(frame):
    places = set(zip(frame["city"], frame["state"], strict=True))
    seen = {("Fresno", "CA"), ("Reno", "NV"), ("Salem", "OR"), ("Salem", "MA")}
    return places <= seen and not (frame["start"] >= frame["end"]).any()


def change(frame):
    """How far some rows are from real ones, in the worst of several respects."""

    def aspects(rows):
        nights = (rows["end"] - rows["start"]).dropna()
        by_city = [nights[(rows["city"] == "Fresno") == is_fresno] for is_fresno in (True, False)]
        return rows["state"].to_numpy(str), rows["start"], rows["end"].dropna(), rows["end"].isna(), *by_city

    return max(map(distance, aspects(frame), aspects(stays(50_000, 1).to_pandas())))


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_rules_hold_and_leave_the_law_of_data_that_obeys_them_unchanged(ruled, sampler):
    rows = ruled.sample(DRAWN, seed=0, sampler=sampler).to_pandas()
    assert obeys(rows)
    assert change(rows) < 0.05


def test_clipping_a_blurred_sample_obeys_the_rule_too_but_fails_that_check():
    rows = stays(DRAWN, 2).to_pandas()
    rows["end"] = np.maximum(rows["end"] + np.random.default_rng(0).integers(-4, 5, DRAWN), rows["start"] + 1)
    assert obeys(rows)
    assert change(rows) > 0.15


@pytest.mark.parametrize("best_of", [1, 4])
def test_imputed_rows_obey_the_rules(ruled, best_of):
    table = blanked(
        stays(1000, 3).to_pandas().astype({"end": "Int64"}).dropna(), ["city", "state", "start", "end"], 0.6
    )
    filled = ruled.impute(table, best_of=best_of, seed=0).to_pandas()
    assert filled.notna().all(axis=None) and obeys(filled)

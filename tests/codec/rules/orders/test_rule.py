import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from roundtrips import again, distance, fit, ignorant, perfect, stored

from qtd_ray.codec.config import CodecConfig
from qtd_ray.codec.rules.kinds import rule_specs

N = 20_000


def holds(table, low, high, strict=False):
    return pc.all((pc.less if strict else pc.less_equal)(table[low], table[high])).as_py()


@pytest.fixture(scope="module")
def trips():
    """Minutes long, over years; a tenth end as they start, and a tenth never."""
    rng = np.random.default_rng(0)
    start = np.datetime64("2015-01-01", "s") + rng.integers(0, 3_000_000, N).astype("m8[m]")
    minutes = rng.geometric(0.05, N) * (rng.random(N) > 0.1)
    return pa.table({"start": start, "end": pa.array(start + minutes.astype("m8[m]"), mask=rng.random(N) < 0.1)})


@pytest.fixture(scope="module")
def trip_codec(trips):
    return fit(trips, rules=["start <= end"])


def seconds(table):
    return pc.subtract(table["end"], table["start"]).drop_null().cast(pa.int64()).to_numpy()


def test_short_durations_between_far_flung_dates_survive(trips, trip_codec):
    drawn = perfect(trip_codec, trips, {})
    assert distance(seconds(drawn), seconds(trips)) < 0.015
    assert distance(drawn["start"].to_numpy(), trips["start"].to_numpy()) < 0.015
    assert drawn["end"].null_count / N == pytest.approx(0.1, abs=0.01)
    assert not (seconds(drawn) % 60).any()


@pytest.mark.parametrize("name", ["start", "end"])
def test_durations_survive_a_range_on_either_side(name, trips, trip_codec):
    drawn = perfect(trip_codec, trips, {name: {"min": "2017-03-01", "max": "2017-09-09T12:00"}})
    assert distance(seconds(drawn), seconds(trips)) < 0.04
    assert np.datetime64("2017-03-01") <= drawn[name].to_numpy().min()
    assert drawn[name].to_numpy().max() <= np.datetime64("2017-09-09T12:00")


@pytest.mark.parametrize("name", ["start", "end"])
def test_durations_survive_given_values_on_either_side(name, trips, trip_codec):
    whole = trips.drop_null()
    given = trip_codec.condition(whole.select([name]), len(whole))
    drawn = trip_codec.decode(trip_codec.encode(whole), np.random.default_rng(0), conditions=given)
    assert drawn[name].equals(whole[name])
    assert distance(seconds(drawn), seconds(whole)) < 0.01


@pytest.mark.parametrize("kind", [float, int])
def test_a_chain_leaves_the_law_of_data_that_obeys_it_unchanged(kind):
    """With 8 cells, many rows share a cell with their neighbour: clipping would make half of those equal."""
    low, mid, high = np.sort(np.random.default_rng(0).random((3, N)) * 10**6, axis=0).astype(kind)
    drawn = again({"low": low, "mid": mid, "high": high}, rules=["low <= mid <= high"], bits=3)
    a, b, c = (each.to_numpy() for each in drawn.columns)
    assert (a <= b).all() and (b <= c).all()
    assert np.mean((a == b) | (b == c)) < 0.001
    for ours, theirs in [(a, low), (b, mid), (c, high), (b - a, mid - low), (c - b, high - mid), (c - a, high - low)]:
        assert distance(ours, theirs) < 0.02


def test_both_columns_keep_their_steps_and_spikes():
    rng = np.random.default_rng(0)
    limit = rng.integers(2, 400, N) * 50
    owed = np.where(rng.random(N) < 0.2, limit, (limit * rng.random(N)).round(2)) * (rng.random(N) > 0.3)
    drawn = again({"owed": owed, "limit": limit}, rules=["limit >= owed"])
    a, b = drawn["owed"].to_numpy(), drawn["limit"].to_numpy()
    assert (a <= b).all() and not (b % 50).any() and np.array_equal(a.round(2), a)
    assert np.mean(a == 0) == pytest.approx(np.mean(owed == 0), abs=0.003)
    assert np.mean(a == b) == pytest.approx(np.mean(owed == limit), abs=0.003)
    assert distance(b, limit) < 0.01


@pytest.fixture(scope="module")
def chain():
    rng = np.random.default_rng(0)
    a = rng.integers(0, 300, 3000)
    b = a + rng.integers(1, 50, 3000) / 4
    return pa.table(
        {"a": pa.array(a, pa.int16()), "b": pa.array(b, mask=rng.random(3000) < 0.1), "c": np.ceil(b / 20) * 20}
    )


@pytest.mark.parametrize(
    "condition",
    [{}, {"a": 290}, {"c": 20}, {"b": 100.1}, {"a": 50, "c": 60}, {"a": {"min": 100}, "c": [120, 200]}, {"b": None}],
    ids=str,
)
def test_rules_hold_within_range_and_step_whatever_the_model_draws(chain, condition):
    codec = fit(chain, rules=["a < b <= c"])
    drawn = ignorant(codec, 3000, codec.condition(condition, 3000))
    assert condition == {"b": None} or (holds(drawn, "a", "b", strict=True) and holds(drawn, "b", "c"))
    for name in set(chain.column_names) - set(condition):
        assert (
            pc.min(chain[name]).as_py()
            <= pc.min(drawn[name]).as_py()
            <= pc.max(drawn[name]).as_py()
            <= pc.max(chain[name]).as_py()
        )
    assert not (drawn["c"].to_numpy() % 20).any()
    assert "b" in condition or not (drawn["b"].drop_null().to_numpy() % 0.25).any()
    assert all(set(drawn[name].to_pylist()) == {value} for name, value in condition.items() if np.isscalar(value))


def test_a_rule_outranks_the_training_range_when_a_real_row_lies_beyond_it(chain):
    codec = fit(chain, rules=["a < b <= c"])
    drawn = ignorant(codec, 100, codec.gaps(pa.table({"a": [1000] * 100, "b": pa.nulls(100), "c": pa.nulls(100)})))
    assert holds(drawn, "a", "b", strict=True) and holds(drawn, "b", "c") and drawn["b"].null_count == 0


@pytest.mark.parametrize(
    "condition",
    [
        {"a": 50, "b": 50},
        {"a": 200, "c": 100},
        {"a": {"min": 200}, "b": {"max": 100}},
        pa.table({"b": [99.0], "c": [20]}),
    ],
    ids=["equal", "across the chain", "ranges", "partial rows"],
)
def test_conditions_that_contradict_a_rule_are_refused(chain, condition):
    with pytest.raises(ValueError, match="no way to obey the rule a < b and b <= c"):
        fit(chain, rules=["a < b <= c"]).condition(condition, 1)


def test_training_rows_that_break_a_rule_are_counted_mended_and_unlikely():
    rng = np.random.default_rng(0)
    born = np.datetime64("2000-01-01") + rng.integers(0, 1000, 1000).astype("m8[D]")
    table = pa.table(
        {"born on": born, "seen": (born + np.where(np.arange(1000) < 7, -30, 30).astype("m8[D]")).astype("M8[ms]")}
    )
    codec = fit(table, rules=["born on < seen"])
    assert "The rule born on < seen is broken by 7 rows of the training table." in codec.notices
    drawn = codec.decode(codec.encode(table), rng)
    assert (drawn["born on"].to_numpy() < drawn["seen"].to_numpy()).all()
    nats = codec.locate(table)[1]
    assert nats[:7].min() > np.quantile(nats, 0.9) + 10


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        (["a == b"], "cannot read the rule 'a == b'"),
        (["a <= bb"], "no column 'bb'; did you mean 'b'"),
        (["a < b", "b < a"], "go round in a circle"),
        (["a < text"], "cannot compare 'a' .int64. and 'text' .string."),
        (["b < a"], "the training data leave no way to obey the rule b < a"),
        (["a < b", "seen(b, text)"], "'b' is in both"),
    ],
)
def test_a_bad_rule_is_refused(rules, message):
    with pytest.raises(ValueError, match=message):
        fit({"a": [1, 2] * 10, "b": [3, 4] * 10, "text": ["x", "y"] * 10}, rules=rules)


def test_names_with_signs_go_between_backticks():
    config = CodecConfig(rules=["`age<5` > kids", "seen(`a, b`, c)", "seen(c, d)"], discover=False)
    combination, order, _ = rule_specs(config)
    assert [str(each) for each in order.comparisons] == ["kids < age<5"]
    assert combination.names == ("a, b", "c", "d")


def test_a_rule_stores_no_withheld_extreme():
    codec = fit({"a": [0] * 99 + [-123_456_789], "b": [5] * 99 + [987_654_321]}, rules=["a < b"])
    assert not re.search(r"\d{8}", stored(codec))


@pytest.mark.parametrize("gaps", [range(5), [7, 14, 28]], ids=str)
def test_a_gap_takes_only_its_own_values_although_its_cells_span_others(gaps):
    rng = np.random.default_rng(0)
    start = rng.integers(0, 3000, 4000)
    drawn = again({"start": start, "end": start + rng.choice(gaps, 4000)}, rules=["start <= end"])
    assert np.isin(np.subtract(drawn["end"], drawn["start"]), gaps).mean() > 0.99


def test_a_gap_that_leads_to_no_value_of_its_column_gives_way_to_another_gap():
    rng = np.random.default_rng(0)
    start = np.datetime64("2021-01-01") + rng.integers(0, 900, 3000).astype("m8[D]")
    end = np.busday_offset(start, rng.integers(0, 4, 3000), roll="forward")
    drawn = ignorant(fit({"start": start, "end": end}, rules=["start <= end"]))
    assert np.mean(drawn["end"].to_numpy() - drawn["start"].to_numpy() > np.timedelta64(5, "D")) < 0.005


def test_a_small_value_is_not_left_to_the_difference_of_two_large_ones():
    rng = np.random.default_rng(0)
    first, last = rng.lognormal(3, 0.4, 3000).round(3), rng.integers(100, 1500, 3000) * 1.0
    drawn = again({"first": first, "last": last}, rules=["first <= last"])
    assert distance(drawn["first"], first) < 0.02

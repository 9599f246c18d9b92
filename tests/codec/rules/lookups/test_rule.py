from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from roundtrips import again, fit, ignorant, perfect, stored, summary

N = 2000
RNG = np.random.default_rng(0)
STATES = {"Salem": "OR", "Eugene": "OR", "Reno": "NV", "Elko": "NV", "Boise": "ID", "Nowhere": None}
CITY = RNG.choice(list(STATES), N)
PLACES = {"state": [STATES[city] for city in CITY], "city": CITY}


def texts(codec):
    return [each.text for each in codec.describe_rules()]


def pairs(table):
    return set(zip(table["city"].to_pylist(), table["state"].to_pylist(), strict=True))


def test_a_column_that_follows_from_another_takes_no_bits():
    codec = fit(PLACES)
    assert texts(codec) == ["state = lookup(city)"] and [each.bits for each in codec.describe()] == [0, 3]
    assert pairs(ignorant(codec)) == set(STATES.items())


@pytest.mark.parametrize(("state", "cities"), [("NV", ["Reno", "Elko"]), (["ID", None], ["Boise", "Nowhere"])])
def test_its_condition_reaches_its_source(state, cities):
    drawn = perfect(fit(PLACES), PLACES, {"state": state})["city"].to_numpy()
    assert set(drawn) == set(cities)
    assert np.mean(drawn == cities[0]) == pytest.approx(np.mean(CITY[np.isin(CITY, cities)] == cities[0]), abs=0.02)


def test_one_that_was_found_yields_to_conditions_and_to_gaps():
    codec = fit(PLACES)
    given = codec.condition({"city": "Nowhere", "state": ["ID", "OR"]}, 100)
    assert pairs(ignorant(codec, 100, given)) == {("Nowhere", "ID"), ("Nowhere", "OR")}
    rows = pa.table({"state": ["OR", None, None, "ID"], "city": ["Reno", "Reno", "Nowhere", None]})
    filled = ignorant(codec, 4, codec.gaps(rows))
    assert not filled["state"].null_count
    assert pairs(filled.take([0, 1, 3])) == {("Reno", "OR"), ("Reno", "NV"), ("Boise", "ID")}


def test_of_a_chain_only_the_first_is_drawn_and_of_twins_the_number():
    years = RNG.integers(1, 9, N)
    codec = fit({"level": np.array(list("ABCDEFGHI"))[years], "high": years > 5, "stage": years // 3, "years": years})
    assert sorted(texts(codec)) == [f"{name} = lookup(years)" for name in ("high", "level", "stage")]


@pytest.mark.parametrize(
    ("values", "edges"),
    [
        (RNG.integers(18, 90, N), [51]),
        (RNG.normal(25, 5, N), [18.5, 25, 30]),
        (RNG.normal(25, 5, N).round(1).astype(np.float32), [25]),
        (np.array([Decimal(int(x)) / 100 for x in RNG.integers(0, 500, N)]), [Decimal("2.5")]),
        (
            np.datetime64("2019-03-01T00", "s") + RNG.integers(0, 10**8, N).astype("m8[s]"),
            np.array(["2020", "2021", "2022"], "M8[s]"),
        ),
    ],
    ids=["whole", "real", "float32", "decimal", "timestamp"],
)
def test_a_threshold_holds_inside_the_cell_that_it_cuts(values, edges):
    def band(x):
        return np.array(list("abcd"))[np.searchsorted(np.array(edges), x, "right")]

    codec = fit({"x": values, "band": band(values)})
    assert [each.bits for each in codec.describe()] == [summary(fit({"x": values})).bits, 0]
    for given in None, codec.condition({"band": "b"}, 5000):
        drawn = ignorant(codec, 5000, given)
        assert np.array_equal(band(drawn["x"].to_numpy()), drawn["band"].to_numpy())


def test_a_threshold_may_have_exceptions_anywhere_but_a_steep_slope_is_none():
    rng = np.random.default_rng(0)
    x, flipped = rng.normal(50, 12, N), rng.random(N) < 0.01
    (rule,) = fit({"x": x, "older": (x > 50) ^ flipped}).describe_rules()
    assert (rule.text, rule.exceptions) == ("older = lookup(x)", pytest.approx(flipped.mean()))
    assert not fit({"x": x, "older": x + rng.normal(0, 0.8, N) > 50}).rules


def test_a_flag_of_what_is_missing():
    x = np.where(RNG.random(N) < 0.2, np.nan, RNG.normal(size=N))
    drawn = ignorant(fit({"x": x, "missing": np.isnan(x)}))
    assert drawn["x"].is_null().equals(drawn["missing"])


def test_a_number_with_many_values_gets_the_very_value():
    shop, sizes = RNG.integers(0, 80, N), RNG.lognormal(5, 1, 80).round(1)
    codec = fit({"shop": shop.astype(str), "size": sizes[shop]})
    for given in None, codec.condition({"size": sizes[7]}, 500), codec.condition({"size": {"min": 100.3}}, 500):
        drawn = ignorant(codec, 500, given)
        assert np.array_equal(sizes[drawn["shop"].to_numpy().astype(int)], drawn["size"])


def test_rare_keys_stay_withheld_and_leave_the_target_to_the_model():
    table = {"state": [*PLACES["state"], *["ID", "OR"] * 10], "city": [*CITY, *(f"SECRET{i}" for i in range(20))]}
    codec = fit(table)
    assert texts(codec) == ["state = lookup(city)"] and "SECRET" not in stored(codec)
    assert pairs(ignorant(codec)) == {*STATES.items(), *(("<rare>", state) for state in STATES.values())}


def test_one_that_nearly_holds_keeps_its_exceptions():
    table = PLACES | {"state": ["ID" if i % 100 == 0 else state for i, state in enumerate(PLACES["state"])]}
    wrong = np.mean([STATES[city] != state for city, state in zip(CITY, table["state"], strict=True)])
    (rule,) = fit(table).describe_rules()
    assert (rule.text, rule.exceptions) == ("state = lookup(city)", pytest.approx(wrong))
    assert again(table).equals(pa.table(table))
    declared = fit(table, rules=[rule.text])
    assert pairs(ignorant(declared)) == set(STATES.items()) and "is broken by" in declared.notices[0]


def test_a_source_of_many_values_does_not_decide_a_rare_flag_by_chance():
    assert not fit({"group": (np.arange(N) // 5).astype(str), "flag": RNG.random(N) < 0.01}).rules


def test_switching_it_off_brings_no_implications_in_its_place():
    assert not fit(PLACES, ignore=["state = lookup(city)"]).rules


@pytest.mark.parametrize(
    ("rule", "message"),
    [("city = lookup(coin)", "in most rows, 'coin' does not decide 'city'"), ("city = lookup(id)", "takes categories")],
)
def test_a_lookup_that_cannot_be_learnt_is_refused(rule, message):
    with pytest.raises(ValueError, match=message):
        fit(PLACES | {"coin": RNG.random(N) < 0.5, "id": np.arange(N)}, rules=[rule])


def test_a_declared_lookup_leaves_a_gap_null_where_it_says_so():
    codec = fit(PLACES, rules=["state = lookup(city)"])
    rows = pa.table({"state": pa.nulls(2, pa.string()), "city": ["Reno", "Nowhere"]})
    assert ignorant(codec, 2, codec.gaps(rows))["state"].to_pylist() == ["NV", None]

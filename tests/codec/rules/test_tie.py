import numpy as np
import pyarrow as pa
import pytest
from roundtrips import again, distance, fit, ignorant, perfect

N = 20_000


@pytest.fixture(scope="module")
def bills():
    rng = np.random.default_rng(0)
    first, second, paid = rng.lognormal(7, 1, (3, N)).round(2) * (rng.random((3, N)) > 0.2)
    second = np.where(rng.random(N) < 0.15, first, second)
    return pa.table({"first": first, "second": second, "paid": np.choose(rng.choice(3, N), [first, second, paid])})


def rate(table, a, b):
    return np.mean((table[a].to_numpy() == table[b].to_numpy()) & (table[a].to_numpy() > 0))


def test_exact_repeats_keep_their_rates_and_the_columns_their_laws(bills):
    drawn = again(bills)
    for pair in [("first", "second"), ("first", "paid"), ("second", "paid")]:
        assert rate(drawn, *pair) == pytest.approx(rate(bills, *pair), abs=0.002)
    assert all(distance(drawn[name], bills[name]) < 0.01 for name in bills.column_names)
    assert rate(again(bills, ties=False), "first", "paid") < 0.01


def test_shared_spikes_and_chance_make_no_tie():
    rng = np.random.default_rng(0)
    amounts = rng.lognormal(7, 1, (2, N)).round() * (rng.random(N) > 0.6)
    counts = rng.integers(0, 90, (2, N))
    assert len(fit(dict(zip("abcd", [*amounts, *counts], strict=True))).layout.fields) == 4


def test_timestamps_are_tied_too():
    rng = np.random.default_rng(0)
    created = rng.integers(10**9, 2 * 10**9, 5000).astype("M8[s]")
    drawn = again(
        {
            "created": created,
            "updated": created + rng.integers(0, 10**6, 5000).astype("m8[s]") * (rng.random(5000) < 0.5),
        }
    )
    assert np.mean(drawn["created"].to_numpy() == drawn["updated"].to_numpy()) == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("name", ["first", "paid"])
def test_a_given_value_is_copied_in_either_direction(bills, name):
    drawn = perfect(fit(bills), bills, {name: 1234.56})
    assert set(drawn[name].to_pylist()) == {1234.56}
    assert 0.3 < rate(drawn, "first", "paid") < 0.5


def test_a_copy_never_breaks_a_condition(bills):
    codec = fit(bills)
    paid = ignorant(codec, 5000, codec.condition({"paid": {"min": 500, "max": 900}}, 5000))["paid"].to_numpy()
    assert paid.min() >= 500 and paid.max() <= 900

"""Orders that are found unasked."""

import numpy as np
import pyarrow as pa
import pytest
from roundtrips import again, distance, fit, ignorant

from qtd_ray.codec.rules.orders.rule import Order

N = 4000


def orders(codec):
    return {each.text: each for rule in codec.rules if isinstance(rule, Order) for each in rule.describe()}


@pytest.fixture(scope="module")
def chain():
    return pa.table(
        dict(zip("abc", np.sort(np.random.default_rng(0).random((3, N)) * 1000, axis=0).round(2), strict=True))
    )


@pytest.fixture(scope="module")
def codec(chain):
    return fit(chain)


def test_a_chain_is_reduced_and_costs_no_bits(chain, codec):
    assert set(orders(codec)) == {"a <= b", "b <= c"} and codec.layout.bits == fit(chain, discover=False).layout.bits
    assert set(orders(fit(chain, ignore=["a <= b"]))) == {"b <= c"}


def test_its_exclusions_spare_the_real_rows_and_catch_most_others(chain, codec):
    cells = codec.encode(chain)
    assert not any(each.broken_by(cells).any() for each in codec.layout.exclusions)
    swapped = codec.encode(chain.rename_columns(["b", "a", "c"]))
    assert np.any([each.broken_by(swapped) for each in codec.layout.exclusions], axis=0).mean() > 0.85


def test_mending_keeps_the_cells_and_the_laws(chain, codec):
    drawn = codec.decode(codec.encode(chain), np.random.default_rng(0))
    a, b, c = np.array(drawn.columns)
    assert (a <= b).all() and (b <= c).all() and np.mean(codec.encode(drawn) != codec.encode(chain)) < 0.001
    assert distance(b - a, np.subtract(chain["b"], chain["a"])) < 0.02


@pytest.mark.parametrize("given", [{}, {"b": 300.0}, {"a": {"min": 600}}], ids=str)
def test_it_holds_whatever_the_model_draws(codec, given):
    a, b, c = np.array(ignorant(codec, 2000, codec.condition(given, 2000)).columns)
    assert (a <= b).all() and (b <= c).all()


def test_it_yields_to_conditions(codec):
    a, b, _ = np.array(ignorant(codec, 100, codec.condition({"a": 700.0, "b": {"max": 300}}, 100)).columns)
    assert (a == 700).all() and (b <= 300).all()


@pytest.mark.parametrize("early", [0, 0.01])
def test_a_gap_that_is_finer_than_the_cells_keeps_its_law_and_its_exceptions(early):
    rng = np.random.default_rng(0)
    ordered = np.datetime64("2015-01-01") + rng.integers(0, 3000, N).astype("m8[D]")
    days = np.where(rng.random(N) < early, -rng.integers(1, 9, N), rng.geometric(0.3, N) - 1)
    table = {"ordered": ordered, "shipped": ordered + days.astype("m8[D]")}
    assert orders(fit(table))["ordered <= shipped"].exceptions == pytest.approx(np.mean(days < 0))
    drawn = again(table)
    gaps = (drawn["shipped"].to_numpy() - drawn["ordered"].to_numpy()).astype(int)
    assert distance(gaps, days) < 0.02 and np.mean(gaps < 0) == pytest.approx(np.mean(days < 0), abs=0.3 * early)


def test_exceptions_keep_their_rate_without_a_gap(chain):
    a, b = np.where(np.arange(N) < 40, chain.columns[1::-1], chain.columns[:2])
    drawn = again({"a": a, "b": b}, copies=5)
    assert len(fit({"a": a, "b": b}).layout.fields) == 2
    assert np.mean(drawn["a"].to_numpy() > drawn["b"].to_numpy()) == pytest.approx(0.01, abs=0.002)


@pytest.mark.parametrize(("count", "longest"), [(6, 9), (9, 9), (2, 3000)], ids=["6", "9", "2 without a gap"])
def test_a_few_exceptions_keep_their_rate(count, longest):
    rng = np.random.default_rng(0)
    start, days = rng.integers(0, 3000, 600), rng.integers(1, longest, 600)
    days[:count] = -10 - np.arange(count)
    codec = fit(table := {"start": start, "end": start + days})
    assert [each.exceptions for each in orders(codec).values()] == pytest.approx([count / 600])
    drawn = again(table, copies=20)
    gaps = np.subtract(drawn["end"], drawn["start"])
    assert np.mean(gaps < 0) == pytest.approx(count / 600, rel=0.35)


@pytest.mark.parametrize("source", ["start", "end"])
@pytest.mark.parametrize("first", [False, True], ids=["derived", "implied"])
@pytest.mark.parametrize("given", [{}, {"end": {"max": 2010}}], ids=["alone", "with a range"])
def test_it_moves_no_column_away_from_what_a_condition_on_another_asks(source, first, given):
    rng = np.random.default_rng(0)
    start = rng.integers(0, 3000, N)
    table = {"start": start, "end": start + rng.geometric(0.3, N) - 1}
    late = {"late": (table[source] >= 2000) & (rng.random(N) < (0.6 if first else 1))}
    codec = fit(late | table if first else table | late)
    drawn = ignorant(codec, 2000, codec.condition({"late": True} | given, 2000)).to_pandas()
    (rule,) = (rule for rule in codec.rules if "late" in rule.names)
    threshold = int(rule.clauses[0].alternatives[0].values[0]) if first else 2000
    assert (drawn.start <= drawn.end).all() and drawn[source].min() >= threshold > 1980
    assert (drawn.end - drawn.start).median() <= 20


def test_two_values_get_a_gap_although_the_model_drew_none():
    rng = np.random.default_rng(0)
    start = rng.integers(0, 3000, N)
    codec = fit({"start": start, "end": pa.array(start + rng.integers(0, 5, N), mask=rng.random(N) < 0.3)})
    drawn = ignorant(codec).to_pandas().dropna()
    assert np.mean(drawn.end - drawn.start < 5) > 0.99


def test_a_column_with_a_gap_keeps_its_tie_to_a_third():
    rng = np.random.default_rng(0)
    start, other = rng.integers(0, 3000, (2, N))
    table = {"other": other, "start": (start := np.where(rng.random(N) < 0.3, other, start))}
    drawn = again(table | {"end": start + rng.integers(0, 5, N)}).to_pandas()
    assert np.mean(drawn.other == drawn.start) == pytest.approx(0.3, abs=0.03)
    assert (drawn.end - drawn.start).between(0, 4).mean() > 0.99


def test_a_tie_does_not_break_it():
    rng = np.random.default_rng(0)
    low, high = np.sort(rng.random((2, N)) * 1000, axis=0)
    table = {"other": np.where(rng.random(N) < 0.5, low, rng.permutation(low)), "low": low, "high": high}
    drawn = ignorant(fit(table))
    assert (drawn["low"].to_numpy() <= drawn["high"].to_numpy()).all()


@pytest.mark.parametrize("rows", [12, 100, 2000])
def test_independent_columns_have_none(rows):
    rng = np.random.default_rng(0)
    assert not orders(fit({f"x{i}": rng.normal(i / 2, 1 + i % 3, rows).round(i % 2) for i in range(60)}))


def test_columns_that_are_zero_together_have_none():
    rng = np.random.default_rng(0)
    garage = rng.random(N) < 0.7
    assert not orders(fit({"cars": rng.integers(1, 5, N) * garage, "area": rng.integers(100, 900, N) * garage}))

"""Which formulas are found unasked, and which are not."""

import numpy as np
import pyarrow as pa
import pytest
from roundtrips import again, fit

from qtd_ray.codec.rules.formulas.rule import Formulas

N = 600
RNG = np.random.default_rng(0)
A, B, C = (RNG.lognormal(mean, 0.6, N).round(2) for mean in (4, 2, 1))
COUNT, RATE = 1 + RNG.poisson(3, N), RNG.choice([0, 0.05, 0.1, 0.25], N)
HEIGHT, SPARSE = RNG.normal(170, 10, N).round(), C * (RNG.random(N) < 0.12)
COLUMNS = {"a": A, "b": B, "c": C, "count": COUNT, "rate": RATE, "height": HEIGHT, "sparse": RNG.permutation(SPARSE)}


def formulas(table, **config):
    rules = (rule for rule in fit(table, **config).rules if isinstance(rule, Formulas))
    return [each.text for rule in rules for each in rule.describe()]


FOUND = {
    "y = a + b - c": (A + B - C).round(2),
    "y = a + b + sparse": A + B + COLUMNS["sparse"],
    "y = (a + b + c) / 3": ((A + B + C) / 3).round(1),
    "y = a * count": (A * COUNT).round(2),
    "y = a * count * (1 - rate)": (A * COUNT * (1 - RATE)).round(2),
    "y = a * count - b": (A * COUNT - B).round(2),
    "y = 100 * b / a": (100 * B / A).astype(np.float32),
    "y = 10000 * a / height ^ 2": (A / (HEIGHT / 100) ** 2).round(3),
    "y = 1.8 * a + 32": 1.8 * A + 32,
    "y = a / 2.54": (A / 2.54).round(3),
    "y = log(a)": np.log(A),
    "y = log(sparse + 1)": np.log1p(COLUMNS["sparse"]).round(5),
    "y = log(sparse)": np.log(np.where(COLUMNS["sparse"] > 0, COLUMNS["sparse"], 1)),
    "y = a ^ 2": A**2,
}


@pytest.mark.parametrize("text", FOUND)
def test_a_formula_is_found_and_can_be_declared_or_ignored(text):
    table = COLUMNS | {"y": FOUND[text]}
    assert formulas(table) == [text] == formulas(table, rules=[text], discover=False)
    assert not formulas(table, ignore=[text]) and not formulas(table, ignore=["y"])


@pytest.mark.parametrize("share", [0.05, 0.12, 0.3])
@pytest.mark.parametrize("seed", range(3))
def test_a_discount_that_most_rows_lack_is_found(share, seed):
    rng = np.random.default_rng(seed)
    rate = rng.choice([0, 0.1, 0.25], N, p=[1 - share, 2 * share / 3, share / 3])
    table = {"a": A, "count": COUNT, "rate": rate, "y": (A * COUNT * (1 - rate)).round(2)}
    assert formulas(table) == ["y = a * count * (1 - rate)"]


@pytest.mark.parametrize("places", [2, 8])
def test_the_difference_of_two_large_numbers_is_drawn(places):
    after = (A + RNG.normal(0, 1, N)).round(places)
    assert formulas({"before": A, "after": after, "change": after - A})[0].split()[0] != "change"


def test_a_sum_of_rounded_parts_is_found():
    parts = RNG.lognormal(3, 0.5, (3, N))
    assert formulas(dict(zip("abcy", [*parts.round(1), parts.sum(0).round(1)], strict=True))) == ["y = a + b + c"]


def test_a_rate_is_zero_where_there_is_nothing_to_divide_by():
    tries = RNG.poisson(30, N) * (RNG.random(N) < 0.8)
    hits = RNG.binomial(tries, 0.3)
    drawn = again({"tries": tries, "hits": hits, "rate": (hits / np.maximum(tries, 1)).round(3)}).to_pandas()
    assert np.allclose(drawn.rate, drawn.hits / drawn.tries.clip(1), atol=0.00051)


def test_a_standard_score_is_found_with_all_its_digits():
    drawn = again({"a": A, "z": (A - A.mean()) / A.std()}).to_pandas()
    assert np.allclose(drawn.z, (drawn.a - A.mean()) / A.std(), rtol=0, atol=1e-9)


def test_a_percentile_follows_its_column():
    drawn = again({"a": A, "percentile": 1 + 100 * A.argsort().argsort() // N}).to_pandas()
    assert drawn.sort_values(["a", "percentile"]).percentile.is_monotonic_increasing


def test_neither_chance_nor_a_close_relation_makes_a_formula():
    close = {"noisy": (A + B + RNG.normal(0, 0.05, N)).round(2), "coarse": (HEIGHT / 12 + RNG.random(N) / 8).round()}
    assert not formulas(COLUMNS | close)
    for rows in 10, 30, 300:
        draws = RNG.normal(0, 1, (30, rows)), RNG.integers(0, 3, (30, rows)), RNG.poisson(0.05, (30, rows))
        assert not formulas({f"x{i}": each for i, each in enumerate(np.concatenate(draws))})


def test_awkward_numbers_are_passed_over():
    awkward = {
        "infinite": np.where(RNG.random(N) < 0.1, np.inf, A),
        "huge": RNG.integers(2**62, 2**63, N) // 1024 * 1024 + RNG.integers(0, 2, N),
        "vast": RNG.normal(0, 1e300, N),
        "tiny": RNG.normal(0, 1e-300, N),
        "constant": np.ones(N),
        "empty": pa.nulls(N, pa.float64()),
        "lonely": np.where(np.arange(N) < 12, B, np.nan),
    }
    assert "y = b + c" in formulas(awkward | {"b": B, "c": C, "y": B + C})

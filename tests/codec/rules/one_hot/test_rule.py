import numpy as np
import pyarrow as pa
import pytest
from roundtrips import fit, ignorant, perfect

N = 3000


def dummies(prefix, count, seed=0):
    level = np.random.default_rng(seed).integers(0, count, N)
    return {f"{prefix}{i}": 1 * (level == i) for i in range(count)}


def flags_on(table):
    return set(np.sum(table.columns, axis=0))


@pytest.mark.parametrize("count", [4, 40])
@pytest.mark.parametrize("dropped", [False, True])
def test_a_group_is_found_and_holds_whatever_the_model_draws(count, dropped):
    table = dict(list(dummies("x", count).items())[dropped:])
    codec = fit(table)
    assert [each.text for each in codec.describe_rules()] == [f"{'at most ' * dropped}one of ({', '.join(table)})"]
    assert flags_on(ignorant(codec)) == {1, 1 - dropped} and len(codec.layout.exclusions) < 10


def test_groups_are_told_apart_in_any_order_of_columns():
    table = dummies("a", 5) | dummies("b", 6, seed=1)
    names = np.random.default_rng(0).permutation(list(table))
    assert sorted(len(rule.names) for rule in fit({name: table[name] for name in names}).rules) == [5, 6]


@pytest.mark.parametrize("count", [4, 40])
def test_conditions_on_flags(count):
    codec = fit(table := dummies("x", count))
    for given in {"x3": 1}, {"x0": 0, "x3": 0}:
        drawn = ignorant(codec, 500, codec.condition(given, 500))
        assert flags_on(drawn) == {1} and all(set(drawn[name].to_pylist()) == {given[name]} for name in given)
    assert np.mean(perfect(codec, table, {"x0": 0})["x1"]) == pytest.approx(1 / (count - 1), rel=0.3)
    assert flags_on(ignorant(codec, 500, codec.condition({"x1": 1, "x2": 1}, 500))) == {2}
    odd = pa.table(table)[:1].to_pylist()[0] | {"x1": 1, "x2": 1}
    assert codec.locate(pa.Table.from_pylist([odd]))[1][0] > 15


def test_a_declared_group_refuses_what_contradicts_it():
    table = {name: np.where(each, "yes", "no") for name, each in dummies("x", 3).items()} | {"n": np.arange(N) % 3}
    codec = fit(table, rules=["one of (x0, x1, x2)"])
    with pytest.raises(ValueError, match=r"no way to obey the rule one of \(x0, x1, x2\)"):
        codec.condition(dict.fromkeys(["x0", "x1", "x2"], "no"), 1)
    with pytest.raises(ValueError, match="'n' is in a one-of rule, so it must hold 0 and 1"):
        fit(table, rules=["one of (x0, n)"])

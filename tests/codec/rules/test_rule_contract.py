"""What every kind of rule promises. A new kind needs an entry in `EXAMPLES`."""

import pickle
import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pytest
from roundtrips import fit, ignorant, perfect, stored

from qtd_ray.codec.config import CodecConfig
from qtd_ray.codec.rules import kinds
from qtd_ray.codec.stats import TableStats
from qtd_ray.codec.table import TableCodec

N = 2000
RNG = np.random.default_rng(0)


@dataclass
class Example:
    """Columns a and b, the rule's declaration, and which rows meet it; a pair that breaks it, if any can."""

    a: np.ndarray
    b: np.ndarray
    rules: list
    holds: object
    breach: dict | None


STATES = {"Salem": "OR", "Eugene": "OR", "Reno": "NV", "Elko": "NV", "Boise": "ID"}
CITY = RNG.choice(list(STATES), N)
STATE, LOW = np.array([STATES[city] for city in CITY]), RNG.lognormal(5, 0.3, N).round(2)
PLACES = np.vectorize(lambda a, b: STATES[a] == b), {"a": "Reno", "b": "OR"}
ANYWHERE = np.where(CITY == "Reno", "NV", np.random.default_rng(1).permutation(STATE))
RENO = lambda a, b: (a != "Reno") | (b == "NV"), {"a": "Reno", "b": "OR"}
FLAGS = 1 * (STATE == "NV"), 1 * (STATE == "OR")
EXAMPLES = {
    "combination": Example(CITY, STATE, ["seen(a, b)"], *PLACES),
    "formula": Example(
        LOW, (3 * LOW).round(2), ["b = 3 * a"], lambda a, b: np.isclose(3 * a, b), {"a": 150.0, "b": 400.0}
    ),
    "order": Example(LOW, LOW + RNG.integers(1, 50, N), ["a < b"], np.less, {"a": 160.0, "b": 150.0}),
    "tie": Example(LOW, np.where(RNG.random(N) < 0.5, LOW, RNG.permutation(LOW)), [], np.equal, None),
    "lookup": Example(CITY, STATE, ["b = lookup(a)"], *PLACES),
    "implication": Example(CITY, ANYWHERE, ["if a = Reno then b = NV"], *RENO),
    "found-implications": Example(CITY, ANYWHERE, [], *RENO),
    "one-hot": Example(*FLAGS, ["at most one of (a, b)"], lambda a, b: a + b < 2, {"a": 1, "b": 1}),
}


@pytest.fixture(params=kinds.RULES, ids=lambda kind: kind.kind)
def kind(request):
    return request.param


@pytest.fixture
def example(kind):
    return EXAMPLES[kind.kind]


@pytest.fixture
def table(example):
    return pa.table({"a": example.a, "b": example.b, "other": np.arange(N) % 3})


@pytest.fixture
def codec(table, example):
    return fit(table, rules=example.rules)


def rate(example, table):
    return example.holds(table["a"].to_numpy(), table["b"].to_numpy()).mean()


def test_it_is_fitted_and_its_bits_are_counted(kind, codec):
    (rule,) = codec.rules
    assert type(rule) is kind and set(rule.names) == {"a", "b"} >= {*rule.claimed, *rule.replaced}
    assert sum(each.bits for each in codec.describe()) == codec.layout.bits
    assert not kind.example or kinds.parse_rule(kind.example)[0] is kind


def test_its_statistics_merge_whatever_the_split(table, example, codec):
    config = CodecConfig(rules=example.rules)
    first, none, last = (
        pickle.loads(pickle.dumps(TableStats.of(x, config))) for x in (table[:7], table[:0], table[7:])
    )
    assert stored(TableCodec.from_stats(last.merge(none.merge(first)), config)) == stored(codec)


def test_its_record_gives_the_same_rows_and_scores(table, example, codec):
    fresh = TableCodec.fit(table.schema, [table], CodecConfig(rules=example.rules))
    assert ignorant(codec).equals(ignorant(fresh))
    assert np.array_equal(codec.locate(table)[1], fresh.locate(table)[1])


def test_it_holds_as_often_as_in_the_training_rows(table, example, codec):
    assert rate(example, perfect(codec, table, {})) == pytest.approx(rate(example, table), abs=0.02)


@pytest.mark.parametrize("name", ["a", "b"])
@pytest.mark.parametrize("values", [1, 2], ids=["value", "set"])
def test_it_holds_with_a_condition_on_either_side_whatever_the_model_draws(table, example, codec, name, values):
    options = np.unique(table[name])
    options = options[len(options) // 2 :][:values].tolist()
    drawn = ignorant(codec, 1000, codec.condition({name: options}, 1000))
    assert set(drawn[name].to_pylist()) == set(options)
    assert rate(example, drawn) == 1 if example.breach else rate(example, drawn) > 0.3 or values > 1


def test_gaps_and_their_best_guesses_keep_it(table, example, codec):
    gaps = codec.gaps(table.set_column(0, "a", pa.nulls(N, table["a"].type)).set_column(1, "b", pa.nulls(N)))
    cells = codec.encode(table)
    draws = [codec.decode(np.roll(cells, k, axis=0), np.random.default_rng(k), 0, gaps) for k in range(5)]
    best = codec.best_guess(draws, ["a", "b"])
    assert best["other"].equals(table["other"]) and (not example.breach or rate(example, best) == 1)


def test_it_tells_which_rows_break_each_of_its_clauses(table, example, codec):
    mixed = table.set_column(1, "b", pa.array(np.roll(example.b, 1)))
    violations = codec.violations(mixed)
    assert len(violations) == len(codec.describe_rules())
    assert not example.breach or np.array_equal(np.any(violations, 0), ~example.holds(example.a, np.roll(example.b, 1)))


def test_what_breaks_it_is_unlikely_and_refused_if_it_was_declared(table, example, codec):
    usual = np.median(codec.locate(table)[1])
    if example.breach and example.rules:
        with pytest.raises(ValueError, match=re.escape(f"no way to obey the rule {codec.rules[0]}")):
            codec.condition(example.breach, 1)
    elif example.breach:  # A rule that was found yields.
        assert ignorant(codec, 1, codec.condition(example.breach, 1)).select(["a", "b"]).to_pylist() == [example.breach]
    if example.breach:
        assert codec.locate(pa.Table.from_pylist([example.breach | {"other": 0}]))[1][0] > usual + 15
    else:
        assert codec.locate(table)[1].mean() < fit(table, ties=False).locate(table)[1].mean() - 1

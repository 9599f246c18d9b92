"""What every kind of rule promises. A new kind needs an entry in `EXAMPLES`."""

import pickle
import re
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pyarrow as pa
import pytest
from roundtrips import fit, ignorant, perfect, stored

from qtd_ray.bits import FREE
from qtd_ray.codec import arrays
from qtd_ray.codec.config import CodecConfig
from qtd_ray.codec.rules import kinds
from qtd_ray.codec.rules.base import Rule, RuleSpec
from qtd_ray.codec.stats import TableStats
from qtd_ray.codec.table import TableCodec

N = 2000
RNG = np.random.default_rng(0)


@dataclass(frozen=True)
class Pairs:
    seen: dict

    def merge(self, other):
        return Pairs({names: values | other.seen[names] for names, values in self.seen.items()})

    def summary(self):
        return self.seen


@dataclass(frozen=True)
class LookupSearch(RuleSpec):
    def measure(self, table, cap):
        texts = {name: array.to_pylist() for name, array in table.items() if arrays.is_text(array.type)}
        return Pairs({(a, b): set(zip(texts[a], texts[b], strict=True)) for a, b in combinations(texts, 2)})

    def fit(self, measured, context):
        for (source, target), pairs in measured.items():
            if len(lookup := dict(pairs)) == len(pairs) and not {source, target} & context.claimed:
                keys = context.columns[source].categories.to_pylist()
                yield Lookup((target, source), context.columns[target].encode(pa.array(map(lookup.get, keys)))[0])


@dataclass(frozen=True, eq=False)
class Lookup(Rule):
    """A rule that the package does not know: a category that is found to follow from another, and so takes no bits."""

    kind = "lookup"

    names: tuple[str, str]
    cell_of: np.ndarray

    def __str__(self):
        return "{} follows from {}".format(*self.names)

    @classmethod
    def specs(cls, clauses, config):
        return [LookupSearch()]

    def notices(self, measured, settings):
        yield f"{self}."

    @property
    def replaced(self):
        return self.names[:1]

    def replaced_cells(self, cells, own):
        return {self.names[0]: self.cell_of[cells[self.names[1]]]}

    def broken(self, batch, own):
        target, source = (batch[name].cells[0] for name in self.names)
        return (self.cell_of[source] != target) & (target != FREE) & (source != FREE)

    def contradicted(self, batch, in_range):
        return self.broken(batch, None)

    def evidence(self, batch):
        target, source = (batch[name] for name in self.names)
        cells, allowed = target.cells[0, :, None], target.weights[0][self.cell_of] if target.weights else 1
        source.weights[0] = source.weights.get(0, 1) * np.where(cells == FREE, allowed, cells == self.cell_of)
        return super().evidence(batch)

    def best_guess(self, draws, guesses):
        return {name: draws.table[name].take(draws.mode(self.names)) for name in self.names if name in draws.filled}

    def to_record(self):
        return {"columns": list(self.names), "cells": self.cell_of.tolist()}

    @classmethod
    def from_record(cls, record, columns):
        return cls(tuple(record["columns"]), np.array(record["cells"]))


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
EXAMPLES = {
    "combination": Example(CITY, STATE, ["seen(a, b)"], *PLACES),
    "formula": Example(
        LOW, (3 * LOW).round(2), ["b = 3 * a"], lambda a, b: np.isclose(3 * a, b), {"a": 150.0, "b": 400.0}
    ),
    "order": Example(LOW, LOW + RNG.integers(1, 50, N), ["a < b"], np.less, {"a": 160.0, "b": 150.0}),
    "tie": Example(LOW, np.where(RNG.random(N) < 0.5, LOW, RNG.permutation(LOW)), [], np.equal, None),
    "lookup": Example(CITY, STATE, [], *PLACES),
}
RULES = (*kinds.RULES, Lookup)


@pytest.fixture(params=RULES, ids=lambda kind: kind.kind)
def kind(request, monkeypatch):
    monkeypatch.setattr(kinds, "RULES", RULES)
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


def test_what_breaks_it_is_refused_and_unlikely(table, example, codec):
    usual = np.median(codec.locate(table)[1])
    if example.breach:
        with pytest.raises(ValueError, match=re.escape(f"no way to obey the rule {codec.rules[0]}")):
            codec.condition(example.breach, 1)
        assert codec.locate(pa.Table.from_pylist([example.breach | {"other": 0}]))[1][0] > usual + 15
    else:
        assert codec.locate(table)[1].mean() < fit(table, ties=False).locate(table)[1].mean() - 1


@pytest.mark.parametrize("kind", [Lookup], indirect=True)
def test_a_derived_column_takes_no_bits_and_its_condition_reaches_its_source(table, codec):
    assert [each.bits for each in codec.describe()] == [3, 0, 2]
    assert codec.notices == ("b follows from a.",)
    cities = perfect(codec, table, {"b": "NV"})["a"].to_numpy()
    assert set(cities) == {"Reno", "Elko"}
    assert np.mean(cities == "Reno") == pytest.approx(np.mean(CITY[STATE == "NV"] == "Reno"), abs=0.02)

"""Declared if-then rules."""

import re

import numpy as np
import pyarrow as pa
import pytest
from roundtrips import again, distance, fit, ignorant, summary

from qtd_ray.codec.config import CodecConfig
from qtd_ray.codec.rules.kinds import parse_rule

N = 1000


@pytest.fixture(scope="module")
def table():
    """Independent columns, so that every rule has work to do."""
    rng = np.random.default_rng(0)
    return pa.table(
        {
            "status": rng.choice(["working", "retired", "on leave", "O'Hare"], N),
            "sex": rng.choice(["f", "m"], N),
            "pay": pa.array(rng.lognormal(10, 0.5, N), mask=rng.random(N) < 0.3),
            "age": rng.integers(10, 90, N),
            "hired": np.datetime64("2020-01-01T00:00") + rng.integers(0, 10**6, N).astype("m8[m]").astype("m8[s]"),
            "ok": rng.random(N) < 0.5,
            "id": [f"k{i}" for i in range(N)],
        }
    )


@pytest.mark.parametrize(
    ("rule", "breaks"),
    [
        ("if status = retired then pay is null", lambda d: (d.status == "retired") & d.pay.notna()),
        ("IF sex==m THEN ok != true", lambda d: (d.sex == "m") & d.ok),
        ("if status in ('on leave', 'O''Hare') then age >= 33", lambda d: d.status.str.match("[oO]") & (d.age < 33)),
        ("if age < 18 and sex = f then ok not in (no)", lambda d: (d.age < 18) & (d.sex == "f") & ~d.ok),
        ("if ok = yes then pay > 20000.5", lambda d: d.ok & ~(d.pay > 20000.5)),
        ("if ok = yes then pay <= 2e4 or pay is null", lambda d: d.ok & (d.pay > 2e4)),
        ("if hired <= 2020-06-30 then age = 41 and ok = no", lambda d: (d.hired < "2020-07") & ((d.age != 41) | d.ok)),
        ("if age > 50 then age >= 60", lambda d: d.age.between(51, 59)),
    ],
)  # fmt: skip
def test_it_holds_whatever_the_model_draws_and_forbids_nothing_else(table, rule, breaks):
    codec = fit(table, rules=[rule], discover=False)
    real, drawn = (each.to_pandas() for each in (table, ignorant(codec)))
    assert not breaks(drawn).any()
    cells = codec.encode(table)
    assert np.array_equal(np.any([each.broken_by(cells) for each in codec.layout.exclusions], axis=0), breaks(real))
    assert any("is broken by" in notice for notice in codec.notices)
    for each in codec.describe_rules():
        assert each.declared and [str(clause) for clause in parse_rule(each.text)[1]] == [each.text]


def test_a_threshold_changes_neither_the_distribution_nor_the_bits(table):
    rules = [f"if pay > {x} then age > 0" for x in (15_000, 21_234.5, 30_000)]
    plain, cut = fit(table), fit(table, rules=rules)
    assert summary(cut, "pay").bits == summary(plain, "pay").bits
    assert distance(again(table, 20, rules=rules)["pay"].drop_null(), table["pay"].drop_null()) < 0.02
    assert cut.locate(table)[1].mean() == pytest.approx(plain.locate(table)[1].mean(), abs=0.3)


CHAIN = ["if status = retired then age >= 60", "if age > 55 then ok = false"]


@pytest.mark.parametrize(
    "given",
    [{"status": "retired", "age": {"max": 59}}, {"status": "retired", "ok": True}, {"age": [56, 70], "ok": True}],
)
def test_conditions_that_contradict_rules_are_refused(table, given):
    with pytest.raises(ValueError, match=r"the conditions leave no way to obey the rule if \w+ [=>] "):
        fit(table, rules=CHAIN).condition(given, 3)


def test_a_condition_on_a_later_column_reaches_the_earlier_ones(table):
    codec = fit(table, rules=CHAIN)
    weights = codec.condition({"ok": True}, 1).evidence.weights
    assert [level for level, w in zip(summary(codec, "status").categories, weights[0][0], strict=True) if not w] == [
        "retired"
    ]


def test_partial_rows_that_break_it_are_refused_but_rows_to_impute_are_not(table):
    codec, rows = fit(table, rules=CHAIN), pa.table({"status": ["retired"], "age": [20]})
    with pytest.raises(ValueError, match=re.escape(f"some partial rows leave no way to obey the rule {CHAIN[0]}")):
        codec.condition(rows, 1)
    assert ignorant(codec, 1, codec.gaps(rows)).select(["status", "age"]).equals(rows)


def test_imputation_leaves_null_only_what_it_says_is_null(table):
    codec = fit(table, rules=["if status = retired then pay is null"])
    gaps = pa.table({"status": ["retired", "working", None] * 50, "pay": pa.nulls(150)})
    filled = ignorant(codec, 150, codec.gaps(gaps))
    assert filled["pay"].is_null().to_pylist() == [True, False, False] * 50


def test_a_cell_that_leads_to_a_dead_end_is_not_drawn(table):
    rules = ["if sex = m then ok = true", "if sex = m then age < 30", "if ok = true then age >= 30"]
    assert set(ignorant(fit(table, rules=rules))["sex"].to_pylist()) == {"f"}


def test_it_may_ask_whether_a_column_of_an_order_is_null(table):
    codec = fit(table, rules=["age < pay", "if ok = no then pay is null"])
    drawn = ignorant(codec).to_pandas()
    assert drawn.pay[~drawn.ok].isna().all() and not (drawn.age >= drawn.pay).any()


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("if sexx = m then age > 3", "no column 'sexx'; did you mean 'sex'"),
        ("if sex = m then agee is null", "no column 'agee'"),
        ("if status = retierd then age > 3", "has no value 'retierd'; did you mean 'retired'"),
        ("if status > a then age > 3", "'status' holds string, which has no order"),
        ("if sex = m then age > old", "'age' holds whole numbers, and 'old' is not one"),
        ("if sex = m then id = k1", "of the key column 'id', a rule can only ask whether it is null"),
        ("if sex = m then hired < 2020-03-01T12:00", "with a date, without a time of day"),
        ("if age > 0 then sex is null", "the training data leave no way to obey"),
        (["seen(sex, status)", "if sex = m then age > 3"], "'sex' is in both"),
        (["seen(sex, status)", "if sex is null then age > 3"], "'sex' follows from another rule"),
    ],
)
def test_a_rule_that_does_not_suit_the_table_is_refused(table, rules, message):
    with pytest.raises(ValueError, match=message):
        fit(table, rules=rules)


@pytest.mark.parametrize(
    "rule",
    ["if a < b", "if a = 1 then", "if a = 'x then b = 1", "if a = 1 or b = 1 then c = 1", "if a < null then b = 1",
     "if a = 1 then b = 1 and c = 1 or d = 1", "if a in () then b = 1", "a = lookup(a)", "one of (a)"],
)  # fmt: skip
def test_a_malformed_rule_is_refused(rule):
    with pytest.raises(ValueError, match="cannot read the rule"):
        CodecConfig(rules=[rule])


def test_any_name_and_value_can_be_written():
    table = {"if": ["null", "it's (so), x"] * 100, "a `b` < c": [0, 1, 0, 2] * 50}
    rules = ["if `if` = 'null' then `a ``b`` < c` = 0", "if `a ``b`` < c` > 0 then `if` = 'it''s (so), x'"]
    codec = fit(table, rules=rules, discover=False)
    assert [each.text for each in codec.describe_rules()] == rules and not codec.notices

"""Will my analysis come out the same? Each fault is graded, named, and first in its list."""

import numpy as np
import pyarrow as pa
import pytest
from reports import answer, grades, replaced

from qtd_ray.codec.config import CodecConfig
from qtd_ray.report import compare


def staff(rows, seed):
    """Overtime drives people to leave; and some rules hold, among many unrelated columns."""
    rng = np.random.default_rng(seed)
    overtime, years, hike = rng.random(rows) < 0.3, rng.integers(1, 30, rows), rng.integers(11, 26, rows)
    pay, bonus = rng.integers(2000, 9000, rows), rng.integers(900, size=rows)
    return pa.table(
        {
            "left": np.where(rng.random(rows) < np.where(overtime, 0.35, 0.1), "yes", "no"),
            "overtime": np.where(overtime, "yes", "no"),
            "years": years,
            "in_role": rng.integers(years + 1),
            "hike": hike,
            "rating": np.where(hike >= 20, "outstanding", "excellent"),
            "pay": pay,
            "bonus": bonus,
            "total": pay + bonus,
            **{f"score {j}": rng.integers(1, 5, rows) for j in range(8)},
        }
    )


def shuffled(table, *names):
    rng = np.random.default_rng(0)
    return replaced(table, **{name: table[name].take(rng.permutation(len(table))) for name in names})


def twins(rows, seed):
    """60 columns in 30 pairs, each with a correlation of 0.95."""
    rng = np.random.default_rng(seed)
    first, other = rng.normal(size=(2, 30, rows))
    second = 0.95 * first + 0.31 * other
    return pa.table({f"{side}{j}": own[j] for j in range(30) for side, own in (("a", first), ("b", second))})


@pytest.fixture(scope="module")
def broken():
    rows = shuffled(staff(1200, 1), "overtime", "rating", "in_role")
    return rows, compare(staff(1200, 0), rows)


def test_a_lost_effect_and_impossible_rows_are_poor_and_named_with_no_target(broken):
    said = answer(broken[1], "analysis")
    assert said.startswith("No. Each column is right, but relations between them are lost")
    assert "rating = lookup(hike)" in said and "overtime on left" in said
    assert {"Rules", "Effects", "Pairs", "Predictability"} <= {k for k, v in grades(broken[1]).items() if v == "poor"}


def test_each_rule_has_the_share_of_rows_that_break_it(broken):
    rows, rules = broken[0].to_pandas(), broken[1].figures["rules"]
    wrong = {
        "rating = lookup(hike)": (rows.rating == "outstanding") != (rows.hike >= 20),
        "in_role <= years": rows.in_role > rows.years,
    }
    assert {each["text"]: each["synthetic"] for each in rules["each"] if each["grade"] == "poor"} == pytest.approx(
        {text: each.mean() for text, each in wrong.items()}, abs=1e-6
    )
    assert (rules["real"], rules["synthetic"]) == pytest.approx((0, np.any([*wrong.values()], 0).mean()), abs=1e-6)
    assert [each["grade"] for each in rules["each"] if "total" in each["text"]] == ["good"]


def test_an_effect_is_the_difference_of_two_shares_with_its_interval(broken):
    (effect,) = (each for each in broken[1].figures["effects"] if each["name"] == "overtime on left")
    for table, rows in ("real", staff(1200, 0)), ("synthetic", broken[0]):
        left = (rows.to_pandas().left == "yes").groupby(rows["overtime"].to_pylist())
        assert effect[table]["effect"] == pytest.approx(left.mean()["yes"] - left.mean()["no"], abs=1e-5)
        assert effect[table]["margin"] == pytest.approx(1.96 * np.hypot(*left.sem()), rel=0.03)
    assert effect["grade"] == "poor"


def test_every_column_has_its_predictability(broken):
    found = {each["name"]: each for each in broken[1].figures["predictability"]}
    assert found.keys() == set(broken[0].column_names)
    assert found["rating"]["real"] > 0.7 > 0.1 > found["rating"]["synthetic"]
    assert min(found["total"]["real"], found["total"]["synthetic"]) > 0.95 and found["score 0"]["real"] < 0.05


def test_rules_are_declared_and_switched_off_as_for_fit():
    real, rows = staff(300, 0), staff(300, 1)
    rows = replaced(rows, pay=rows["pay"].to_numpy() - 1000)
    declared = compare(real, rows, codec=CodecConfig(rules=["pay >= 2000"], discover=False)).figures["rules"]["each"]
    assert [(each["text"], each["declared"], each["grade"]) for each in declared] == [("pay >= 2000", True, "poor")]
    assert declared[0]["synthetic"] == pytest.approx((rows["pay"].to_numpy() < 2000).mean(), abs=1e-6)
    assert "hike" not in str(compare(real, rows, codec=CodecConfig(ignore=["hike"])).figures["rules"])


def test_thirty_lost_correlations_do_not_hide_among_1770_pairs():
    report = compare(twins(200, 0), shuffled(twins(200, 1), *(f"b{j}" for j in range(30))))
    assert answer(report, "analysis").startswith("No. Each column is right, but relations between them are lost")
    changes = report.figures["pairs"]["changes"]
    assert {tuple(each["columns"]) for each in changes} == {(f"a{j}", f"b{j}") for j in range(30)}
    assert (grades(report)["Columns"], grades(report)["Pairs"]) == ("good", "poor")


def test_one_lost_pair_and_one_emptied_number_are_each_first_in_their_list():
    rows = shuffled(twins(300, 1), "b17")
    report = compare(twins(300, 0), replaced(rows, a25=pa.array(rows["a25"].to_numpy(), mask=np.arange(300) % 5 < 3)))
    pairs, said = report.figures["pairs"], answer(report, "analysis")
    assert [(each["columns"], each["grade"]) for each in pairs["changes"]] == [(["a17", "b17"], "poor")]
    assert (pairs["most_changed"][0]["x"]["name"], pairs["most_changed"][0]["grade"]) == ("a17", "poor")
    assert [each["name"] for each in report.figures["columns"] if each["grade"] != "good"] == ["a25"]
    assert "a25 differs: 60% empty, against 0%" in said and "a17 with b17 goes from 0.9" in said
    first_card = report.html().partition('<div class="card column ')[2][:200]
    assert first_card.startswith("poor") and "a25" in first_card


def test_a_reversed_relation_between_categories_is_a_change():
    real, rows = (staff(1000, seed).select(["left", "overtime"]) for seed in (0, 1))
    rng = np.random.default_rng(0)
    left = rng.random(1000) < np.where(rows["overtime"].to_numpy() == "yes", 0.02, 0.24)
    assert grades(compare(real, replaced(rows, left=np.where(left, "yes", "no"))))["Pairs"] == "poor"


def test_a_rare_class_that_is_gone_is_poor():
    report = compare(pa.table({"kind": ["fraud"] * 60 + ["fair"] * 2940}), pa.table({"kind": ["fair"] * 3000}))
    assert grades(report)["Columns"] == "poor"


@pytest.mark.parametrize(("rows", "drawn", "held_out"), [(200, 200, 50), (200, 5000, 200), (2000, 200, 400)])
def test_fresh_rows_are_good_however_few(rows, drawn, held_out):
    report = compare(staff(rows, 0), staff(drawn, 1), holdout=staff(held_out, 2))
    assert report.grade == "good" and answer(report, "analysis").startswith("Yes.")
    assert "could change by 0." in report.figures["notes"][-1]


def test_fresh_rows_are_good_however_many(people):
    report = compare(people(200_000, 0), people(200_000, 1), holdout=people(20_000, 2))
    assert (report.grade, report.figures["notes"]) == ("good", [])

"""May I share these rows? Each leak is graded and said outright, and the report itself gives nothing away."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from people import visits
from reports import answer, faults, grades, replaced

from qtd_ray.codec.config import CodecConfig
from qtd_ray.io import write_table
from qtd_ray.report import compare
from qtd_ray.report.identifiers import Key

ROWS = 400
RNG = np.random.default_rng(0)
IDENTIFIERS = {
    "nine digits": RNG.integers(10**8, 10**9, ROWS),
    "nine digits in series": 100_000_001 + np.arange(ROWS),
    "e-mails that repeat": np.array([f"user.{k}@firm.org" for k in RNG.integers(30, size=ROWS)]),
}


@pytest.fixture(scope="module")
def real(people):
    return people(ROWS, 0)


@pytest.fixture(scope="module")
def fresh(people):
    return people(ROWS, 1)


@pytest.mark.parametrize("values", IDENTIFIERS.values(), ids=IDENTIFIERS)
def test_real_identifiers_in_new_rows_must_not_be_shared(real, fresh, values):
    report = compare(replaced(real, ref=values), replaced(fresh, ref=values[::-1]))
    said = answer(report, "sharing")
    assert said.startswith("Do not share.") and "100% of the values of ref are real identifiers" in said
    assert "Remove ref" in said
    text = report.html() + json.dumps(report.figures)
    assert not any(str(each) in text for each in values)


def test_rows_are_judged_once_the_identifier_is_removed(real, fresh):
    report = compare(replaced(real, ref=IDENTIFIERS["e-mails that repeat"]), fresh, codec=CodecConfig(subject=False))
    assert not faults(report) and not report.figures["keys"]


def names(rows, seed):
    rng = np.random.default_rng(seed)
    words = ["".join(each).title() for each in np.random.default_rng(0).choice(list("aeilmnorst"), (60, 6))]
    return [f"{first} {last}" for first, last in rng.choice(words, (rows, 2))]


@pytest.mark.parametrize(
    ("real", "synthetic", "grade"),
    [
        (range(1, 1001), range(1, 501), "good"),
        (range(1, 1001), range(5000), "good"),
        (range(40_001, 41_001), range(40_001, 40_501), "poor"),
        (range(1, 2001, 2), range(1, 2001, 2), "poor"),
        (range(10**8, 10**9, 10**5), [*range(10**8, 10**8 + 10**6, 10**5), *range(10**8 + 1, 10**8 + 5000)], "poor"),
        (names(1000, 1), names(1000, 2), "good"),
        (names(1000, 1), names(1000, 1), "poor"),
        ([f"{k}a@firm.org" for k in range(99)], ["7a@firm.org", *(f"{k}@example.com" for k in range(999))], "poor"),
    ],
    ids=["row numbers", "more", "serial", "with gaps", "ten of many", "made-up names", "real names", "one e-mail"],
)
def test_a_key_is_judged_beside_what_made_up_ones_would_hit(real, synthetic, grade):
    assert Key.of("id", "key", pa.chunked_array([list(real)]), pa.chunked_array([list(synthetic)])).grade == grade


@pytest.mark.parametrize("columns", [["age"], ["income"], ["age", "rent"]], ids=" and ".join)
def test_the_real_table_plus_one_must_not_be_shared_even_with_no_holdout(real, columns):
    report = compare(real, replaced(real, **{name: real[name].to_numpy() + 1 for name in columns}))
    assert answer(report, "sharing").startswith("Do not share.") and report.grade == "poor"
    assert report.figures["near_copies"]["apart_from"] == columns


def test_noise_on_every_number_hides_nothing(real):
    noise = np.random.default_rng(0).normal(1, 0.005, (3, ROWS))
    noisy = {name: real[name].to_numpy() * own for name, own in zip(["age", "income", "rent"], noise, strict=True)}
    assert grades(compare(real, replaced(real, **noisy)))["Near copies"] == "poor"


def test_without_a_holdout_good_rows_are_not_cleared_and_it_says_what_to_do(real, fresh):
    report = compare(real, fresh)
    assert report.grade == "unknown" and answer(report, "analysis").startswith("Yes.")
    assert answer(report, "sharing").startswith("Cannot tell.") and "Set a random fifth" in answer(report, "sharing")
    assert report.figures["membership"] is report.figures["attributes"] is None


def test_200_real_rows_among_10000_are_counted(people):
    real = people(2000, 0)
    report = compare(real, pa.concat_tables([people(9800, 1), real[:200]]), holdout=people(300, 2))
    said = answer(report, "sharing")
    assert said.startswith("Do not share.") and "200 of 10,000 rows are copies of real rows" in said
    assert grades(report)["Near copies"] == "good"


@pytest.mark.parametrize("saved", [False, True], ids=["in memory", "in a file"])
def test_a_column_that_only_the_synthetic_table_has_is_named(people, real, fresh, tmp_path, saved):
    rows = replaced(fresh, source_row=[f"secret {k}" for k in range(ROWS)])
    rows.to_pandas().to_csv(tmp_path / "rows.csv")  # Its saved index is no column.
    report = compare(real, tmp_path / "rows.csv" if saved else rows, holdout=people(ROWS, 2))
    assert report.figures["unchecked"] == ["source_row"] and "secret" not in report.html()
    assert answer(report, "sharing").startswith("Cannot tell.")
    assert "Only the synthetic table has source_row" in answer(report, "sharing")


def test_both_attacks_are_set_beside_the_holdout(people, real, fresh):
    copied, new = (compare(real, rows, holdout=people(ROWS, 2)).figures for rows in (real, fresh))
    assert [copied["membership"][key] for key in ("auc", "training", "grade")] == [1, 1, "poor"]
    assert new["membership"]["auc"] == pytest.approx(0.5, abs=3 * new["membership"]["noise"])
    assert max(each["membership"]["holdout"] for each in (copied, new)) <= 0.011
    leaked, guessed = ({each["name"]: each for each in figures["attributes"]} for figures in (copied, new))
    assert leaked["age"]["training"] > 0.95 > 0.5 > leaked["age"]["holdout"] and leaked["age"]["grade"] == "poor"
    # A job follows from the other columns for anyone, which is no leak.
    assert min(guessed["job"]["training"], guessed["job"]["holdout"]) > 0.6
    assert {each["grade"] for each in guessed.values()} == {"good"}


def test_other_peoples_rows_are_good_and_a_few_of_the_same_peoples_are_not():
    table = visits(360).drop(columns=["who", "where", "bank", "host", "token", "reach", "pays"])
    part = table.file.str[1:].astype(int) % 3
    assert not faults(compare(table[part == 0], table[part == 1], holdout=table[part == 2]))
    real, other = (table[part == k].drop(columns=["email", "nine"]) for k in (0, 1))
    mixed = pd.concat([other, real[:30], real[30:60].assign(bill=lambda rows: rows.bill + 1)]).drop(columns="file")
    found = grades(compare(real, mixed, codec=CodecConfig(discover=False)))
    assert found["Copies"] == found["Near copies"] == "poor"


def test_no_rule_or_effect_names_a_value_that_is_withheld(real):
    contact = np.where(real["job"].to_numpy() == "pilot", "chief@firm.org", RNG.choice(["post", "phone", "none"], ROWS))
    contact[np.flatnonzero(real["job"].to_numpy() == "pilot")[:4]] = "Zebulon"
    table = replaced(real, contact=contact)
    report = compare(table, table)
    text = report.html() + json.dumps(report.figures)
    assert any("contact" in each["text"] for each in report.figures["rules"]["each"])
    assert "firm.org" not in text and "Zebulon" not in text


def test_the_report_names_its_files_and_date(real, fresh, tmp_path):
    write_table(real, tmp_path / "data" / "real.csv")
    report = compare(tmp_path / "data" / "real.csv", fresh, names={"synthetic": "s3://key:word@host/a/b.csv?x=y"})
    assert report.figures["files"] == {"real": "data/real.csv", "synthetic": "a/b.csv", "holdout": None}
    assert abs(np.datetime64(report.figures["date"]) - np.datetime64("today")).astype(int) <= 1
    assert all(each in report.html() for each in ("data/real.csv", "a/b.csv", report.figures["date"]))

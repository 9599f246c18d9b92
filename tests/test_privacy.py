"""With nothing declared, nothing that points at a person comes out. `tests/cluster` checks the same on Ray."""

import json
import logging

import numpy as np
import pandas as pd
import pytest
from people import IDENTIFIERS, ODD_TRADE, RICH, leaks, visits

import qtd_ray

TABLE = visits()


@pytest.fixture(scope="module")
def model(device):
    return qtd_ray.fit(TABLE, seed=0, device=device)


@pytest.fixture(scope="module")
def drawn(model):
    return model.sample(20_000, seed=0, sampler="fast").to_pandas()


def test_the_search_for_leaks_finds_them_in_the_table():
    assert {TABLE.email[0], str(TABLE.nine[0]), str(RICH), ODD_TRADE} < leaks(TABLE, TABLE.to_csv())


def test_no_identifier_and_no_extreme_is_drawn(drawn):
    assert not leaks(TABLE, drawn[: 2 * len(TABLE)].to_csv())
    assert drawn.salary.max() < 100_000 and drawn.bill.max() < 200


def test_none_is_in_the_model_or_in_what_it_says(model):
    assert not leaks(TABLE, model.to_bytes())
    assert not leaks(TABLE, repr((model.codec.describe(), model.codec.describe_rules(), model.codec.notices)))


@pytest.mark.parametrize("given", [{"trade": "lion tame"}, {"salary": RICH - 1}, {"bill": {"min": 1000}}])
def test_none_is_in_a_refusal(model, given):
    with pytest.raises(ValueError, match="has no value") as refusal:
        model.sample(1, given=given)
    assert not leaks(TABLE, str(refusal.value))


def test_a_mistyped_identifier_comes_back_as_it_was_given(model):
    assert model.sample(1, given={"email": TABLE.email[0][1:]})["email"].to_pylist() == [TABLE.email[0][1:]]


def test_none_is_in_the_report_even_of_rows_that_leak(drawn, tmp_path):
    for rows, grades in (
        (drawn[: len(TABLE)], {"good", "unknown"}),
        (TABLE.assign(pressure=TABLE.pressure + 1), {"poor"}),
    ):
        report = qtd_ray.compare(TABLE, rows)
        assert not leaks(TABLE, report._repr_html_() + json.dumps(report.figures))
        assert {check["grade"] for check in report.figures["verdict"]["novelty"]} & {"fair", "poor"} <= grades
        assert (report.grade == "poor") == (grades == {"poor"})
        ticks = [card["histogram"]["ticks"] for card in report.figures["columns"] if card["name"] == "bill"]
        assert max(float(label) for _, label in ticks[0]) <= 100


def test_a_persons_own_attributes_meet_no_more_often_than_by_chance(drawn):
    """Chance is the same drawn columns, each shuffled alone. Counted by row, they meet about ten times as often."""

    def attributes(rows):
        own = rows.assign(born=rows.born.dt.year // 2, salary=rows.salary // 5000)
        return own[["born", "postcode", "diagnosis", "salary"]]

    real, rng = pd.MultiIndex.from_frame(attributes(TABLE)), np.random.default_rng(0)
    shuffled = attributes(drawn).apply(lambda column: rng.permutation(column))
    together, by_chance = (pd.MultiIndex.from_frame(each).isin(real).mean() for each in (attributes(drawn), shuffled))
    assert together < 1.5 * by_chance


def test_what_varies_from_row_to_row_is_still_learnt(drawn):
    pressure = drawn.groupby(drawn.diagnosis == "I10").pressure
    assert pressure.mean().tolist() == pytest.approx([120, 140], abs=2) and pressure.std().max() < 10
    assert set(drawn.diagnosis) == set(TABLE.diagnosis) and set(drawn.postcode) == set(TABLE.postcode)


def test_a_group_by_finds_people_with_as_many_rows_and_one_of_each_identifier(drawn):
    real, made = (rows.groupby("email").size() for rows in (TABLE, drawn))
    assert (made.mean(), made.median()) == pytest.approx((real.mean(), real.median()), rel=0.15)
    assert (drawn.groupby("email")[IDENTIFIERS].nunique() == 1).all(axis=None)
    assert drawn[IDENTIFIERS].nunique().nunique() == 1


def test_first_row_keeps_the_people_of_two_calls_apart(model):
    first, second = (model.sample(500, first_row=start, sampler="fast")["email"].to_pylist() for start in (0, 500))
    assert set(first) & set(second) <= {first[-1]}


def test_python_users_are_told_what_is_replaced_and_how_to_keep_it(caplog):
    with caplog.at_level(logging.WARNING, "qtd_ray"):
        qtd_ray.fit(TABLE, max_steps=1, discover=False)
    replaced = next(line for line in caplog.messages if "--column NAME=category" in line)
    assert all(name in replaced for name in IDENTIFIERS) and "200 subjects" in caplog.text

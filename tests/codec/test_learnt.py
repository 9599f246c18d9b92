"""What the encoding promises only together with a trained model."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from roundtrips import distance

import qtd_ray

N = 50_000


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    status = rng.choice(["employed", "retired", "student", "monk"], N, p=[0.7, 0.288, 0.01, 0.002])
    start = np.datetime64("2015-01-01") + rng.integers(0, 3000, N).astype("m8[D]")
    return pa.table(
        {
            "status": status,
            "salary": pa.array(rng.lognormal(10, 0.5, N).round(), mask=status == "retired"),
            "start": start,
            "end": start + (rng.geometric(np.where(status == "retired", 0.1, 0.5)) - 1).astype("m8[D]"),
        }
    )


@pytest.fixture(scope="module")
def model(table, device):
    return qtd_ray.fit(table, rules=["start <= end"], max_steps=400, seed=0, device=device)


@pytest.fixture(scope="module")
def drawn(model):
    return model.sample(10_000, seed=0)


def days(table):
    return pc.days_between(table["start"], table["end"]).to_numpy()


def test_a_value_is_empty_exactly_when_another_column_says_so(drawn):
    assert np.mean(drawn["salary"].is_null().to_numpy() == (drawn["status"].to_numpy() == "retired")) >= 0.995


def test_small_classes_come_at_about_their_rates(drawn):
    status = drawn["status"].to_numpy()
    assert np.mean(status == "student") == pytest.approx(0.01, rel=0.35)
    assert np.mean(status == "monk") == pytest.approx(0.002, rel=0.6)


def test_a_rule_holds_and_its_gap_is_learnt_with_the_other_columns(table, model, drawn):
    assert days(drawn).min() == 0
    assert distance(days(drawn), days(table)) < 0.03
    retired = model.sample(2000, given={"status": "retired", "end": {"max": "2016-01-01"}}, seed=0)
    assert distance(days(retired), days(table.filter(pc.field("status") == "retired"))) < 0.08

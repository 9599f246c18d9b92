"""The headline: rows from a default fit pass for real ones, and are no nearer to the training rows than to others."""

import numpy as np
import pyarrow as pa
import pytest

import qtd_ray
from qtd_ray.report import score

ROWS = 4000


def people(rows, seed):
    """Skew, a spike, nulls, a curve and an interaction, in numbers and categories."""
    rng = np.random.default_rng(seed)
    age, job = rng.integers(18, 80, rows), rng.choice(4, rows, p=[0.4, 0.3, 0.2, 0.1])
    pay = rng.lognormal(10 + 0.3 * job - ((age - 50) / 30) ** 2, 0.25).round(-1)
    owns = rng.random(rows) < np.where((age > 40) == (job < 2), 0.85, 0.15)
    return pa.table(
        {
            "age": age,
            "job": np.array(["clerk", "nurse", "welder", "pilot"])[job],
            "pay": pay,
            "owns": owns,
            "rent": np.where(owns, 0, pay * rng.uniform(0.2, 0.4, rows)).round(),
            "commute": pa.array(rng.gamma(2, 10, rows).round(1), mask=rng.random(rows) < np.where(age > 65, 0.8, 0.05)),
        }
    )


REAL, FRESH = people(ROWS, 0), people(ROWS, 1)


@pytest.fixture(scope="module")
def model(device):
    return qtd_ray.fit(REAL, seed=0, device=device)


@pytest.mark.parametrize("sampler", ["exact", "fast"])
def test_a_default_fit_is_neither_told_from_real_rows_nor_close_to_its_own(model, sampler):
    scores = score(REAL, model.sample(seed=0, sampler=sampler), holdout=FRESH)
    assert scores["auc"] < 0.57 and scores["memorised"] < 0.1 and scores["copies"] < scores["floor_copies"] + 0.005


def test_independent_columns_and_reused_rows_fail_that_check():
    rng = np.random.default_rng(0)
    shuffled = pa.table({name: REAL[name].take(rng.permutation(ROWS)) for name in REAL.column_names})
    assert score(REAL, shuffled, holdout=FRESH)["auc"] > 0.9
    a_fifth_reused = pa.concat_tables([REAL[: ROWS // 5], people(ROWS - ROWS // 5, 2)])
    assert score(REAL, a_fifth_reused, holdout=FRESH)["memorised"] > 0.1

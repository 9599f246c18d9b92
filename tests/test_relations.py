"""What a statistician would check in the rows of a default fit of a small table, of which the model is told nothing."""

import numpy as np
import pandas as pd
import pytest

import qtd_ray

ROWS, DRAWN = 1000, 8000


def staff(rows=ROWS):
    rng = np.random.default_rng(0)
    sex, overtime, married = rng.choice(["f", "m"], rows), rng.random(rows) < 0.3, rng.random(rows) < 0.5
    senior = rng.random(rows) < 0.4
    depth = rng.normal(18 - 4 * senior, 0.8, rows)  # it falls with `senior`, yet raises `pay` within each level
    hired, left = pd.Timestamp("2015-01-01") + pd.to_timedelta(rng.integers(0, 2500, rows), "D"), rng.random(rows)
    left = left < np.where(overtime, 0.3, 0.1)
    table = {
        "role": np.where(married, np.where(sex == "f", "wife", "husband"), rng.choice(["child", "alone"], rows)),
        "overtime": overtime,
        "pregnancies": pd.Series(rng.poisson(1.2, rows)).where(sex == "f"),
        **{f"unrelated{j}": rng.gamma(2, 10, rows).round(1) for j in range(8)},
        "senior": senior,
        "depth": depth.round(2),
        "pay": rng.normal(30 * senior + 3 * depth, 3).round(1),
        "left": left,
        "hired": hired,
        "confirmed": hired + pd.to_timedelta(rng.geometric(0.1, rows), "D"),
        "year_left": pd.Series(rng.integers(2022, 2026, rows)).where(left),
        "rate": rng.lognormal(3, 0.3, rows).round(2),
        "hours": rng.integers(1, 9, rows),
        "sex": sex,
    }
    return pd.DataFrame(table).assign(bonus=lambda rows: (rows["rate"] * rows["hours"]).round(2))


REAL = staff()


@pytest.fixture(scope="module")
def model(device):
    return qtd_ray.fit(REAL, seed=0, device=device)


@pytest.fixture(scope="module", params=["exact", "fast"])
def sampler(request):
    return request.param


@pytest.fixture(scope="module")
def rows(model, sampler):
    return model.sample(DRAWN, seed=0, sampler=sampler).to_pandas()


def impossible(rows):
    return (
        (rows["role"] == "husband") & (rows["sex"] == "f")
        | (rows["pregnancies"].notna() & (rows["sex"] == "m"))
        | (rows["year_left"].notna() & ~rows["left"])
        | (rows["confirmed"] < rows["hired"])
        | ((rows["rate"] * rows["hours"] - rows["bonus"]).abs() > 0.006)
    )


def test_no_row_is_impossible(rows):
    assert not impossible(rows).any()


def test_an_effect_keeps_its_strength(rows):
    real, drawn = (each.groupby("overtime")["left"].mean().tolist() for each in (REAL, rows))
    assert drawn == pytest.approx(real, abs=0.03)


def test_a_coefficient_keeps_its_sign_where_the_plain_correlation_has_the_other(rows):
    def slopes(table):
        design = table[["depth", "senior"]].assign(intercept=1).to_numpy(float)
        return np.linalg.lstsq(design, table["pay"], rcond=None)[0][:2]

    assert REAL["depth"].corr(REAL["pay"]) < 0 < slopes(REAL)[0]
    assert slopes(rows) == pytest.approx(slopes(REAL), rel=0.15)


@pytest.mark.parametrize("given", [{"sex": "f"}, {"left": True}, {"year_left": None}], ids=str)
def test_rows_under_a_condition_are_like_the_free_rows_that_meet_it(model, sampler, rows, given):
    def shares(table):
        return [table["overtime"].mean(), table["left"].mean(), (table["role"] == "wife").mean()]

    ((name, value),) = given.items()
    drawn = model.sample(DRAWN // 2, given=given, seed=0, sampler=sampler).to_pandas()
    assert not impossible(drawn).any()
    assert shares(drawn) == pytest.approx(shares(rows[rows[name].isin([value, np.nan])]), abs=0.05)


def test_imputation_knows_what_later_columns_imply(model, sampler):
    filled = model.impute(REAL.assign(left=None, role=None), columns=["left", "role"], seed=0, sampler=sampler)
    filled = filled.to_pandas().astype({"left": bool})
    assert filled["left"].equals(REAL["left"]) and not impossible(filled).any()

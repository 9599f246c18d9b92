"""Dates that keep to a grid are drawn on it."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from roundtrips import again, distance, fit, ignorant, perfect, summary

MONTHS = pd.date_range("1950-01-01", periods=900, freq="MS")


def on(freq, **zone):
    return pd.date_range("1800-01-01", "2200-01-01", freq=freq, **zone)[-900:]


GRIDS = {
    "month starts": MONTHS,
    "month ends": on("ME"),
    "the 15th": MONTHS + pd.Timedelta(days=14),
    "the 15th and the last": on("SME"),
    "quarters from February": on("QS-FEB"),
    "years to June": on("YE-JUN"),
    "last working days": on("BME"),
    "third Fridays": on("WOM-3FRI"),
    "Fridays": on("W-FRI"),
    "fortnights": on("2W-TUE"),
    "mornings in a zone": (MONTHS[300:] + pd.Timedelta(hours=9)).tz_localize("Australia/Sydney"),
    "last instants": MONTHS - pd.Timedelta(microseconds=1),
}


def rows_of(grid, rows=700, seed=0):
    return grid[np.random.default_rng(seed).integers(0, len(grid), rows)]


def days(values):
    return pd.DatetimeIndex(values).tz_localize(None).values.astype("M8[D]").view(int)


@pytest.mark.parametrize("grid", GRIDS.values(), ids=GRIDS)
def test_rare_dates_stay_on_their_grid(grid):
    table = {"x": pa.array(rows_of(grid))}
    drawn = ignorant(fit(table))["x"].to_pandas()
    assert drawn.isin(grid).all() and not drawn.isin(rows_of(grid)).all()
    assert distance(days(again(table)["x"].to_pandas()), days(rows_of(grid))) < 0.03


@pytest.mark.parametrize("name", ["month ends", "fortnights"])
@pytest.mark.parametrize("rows", [700, 10_000])
def test_strays_keep_their_rate_and_do_not_hide_the_grid(name, rows):
    grid, rng = GRIDS[name], np.random.default_rng(1)
    dates = rows_of(grid, rows) + pd.to_timedelta(rng.integers(1, 14, rows) * (rng.random(rows) < 0.04), "D")
    off = 1 - again({"x": pa.array(dates)}, copies=5)["x"].to_pandas().isin(grid).mean()
    assert off == pytest.approx(1 - dates.isin(grid).mean(), abs=0.012)


def test_a_dozen_months_are_enough():
    assert ignorant(fit({"x": pa.array(MONTHS[:12])}))["x"].to_pandas().isin(MONTHS).all()


def test_a_date_for_never_stays_beside_the_grid():
    dates = np.r_[rows_of(MONTHS).values.astype("M8[D]"), np.full(100, np.datetime64("9999-12-31"))]
    assert {(each.day, each.year == 9999) for each in ignorant(fit({"x": dates}))["x"].to_pylist()} == {
        (1, False),
        (31, True),
    }


@pytest.mark.parametrize("rows", [12, 40, 3000])
@pytest.mark.parametrize("freq", ["D", "B"])
def test_everyday_dates_have_no_grid(rows, freq):
    assert not any(fit({"x": pa.array(rows_of(on(freq), rows, seed))}).columns[0].cycle for seed in range(5))


def test_ranges_and_scores_know_the_grid():
    table = {"x": rows_of(MONTHS).values.astype("M8[D]")}
    codec = fit(table)
    drawn = perfect(codec, table, {"x": {"min": "1980-01-02", "max": "1980-04-30"}}, 500)["x"]
    assert {str(each) for each in drawn} == {"1980-02-01", "1980-03-01", "1980-04-01"}
    with pytest.raises(ValueError, match="no value in the given range"):
        codec.condition({"x": {"min": "1980-01-02", "max": "1980-01-30"}}, 1)
    first, second = codec.locate(pa.table({"x": np.array(["1980-02-01", "1980-02-02"], "M8[D]")}))[1]
    assert second > first + 5 and "monthly grid" in summary(codec).kept


@pytest.mark.parametrize("rules", [(), "start <= end"], ids=["found", "declared"])
def test_an_order_moves_dates_along_their_grid(rules):
    rng = np.random.default_rng(0)
    start, months = rng.integers(0, 800, 1500), rng.integers(0, 13, 1500)
    table = {"start": pa.array(MONTHS[start]), "end": pa.array(MONTHS[start + months])}
    for drawn in ignorant(fit(table, rules=rules), 1000), again(table, rules=rules):
        start, end = (MONTHS.get_indexer(each.to_pandas()) for each in drawn.columns)
        assert start.min() >= 0 and (start <= end).all()
    assert distance(end - start, months) < 0.05


def test_a_formula_derives_the_column_that_has_no_grid():
    table = {"index": (index := np.random.default_rng(0).integers(0, 900, 1500)), "month": pa.array(MONTHS[index])}
    drawn = again(table)
    assert np.array_equal(MONTHS.get_indexer(drawn["month"].to_pandas()), drawn["index"])

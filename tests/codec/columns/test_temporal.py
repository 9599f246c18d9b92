from datetime import date, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from roundtrips import again, distance, fit, ignorant, perfect, stored, summary

N = 20_000
ZONE = "America/New_York"


def office_hours(unit="s", weeks=300, rows=N):
    """Whole hours from 9 to 16 on working days, in a zone whose offset changes."""
    rng = np.random.default_rng(0)
    days = np.datetime64("2018-01-01") + (rng.integers(0, weeks, rows) * 7 + rng.integers(0, 5, rows)).astype("m8[D]")
    local = (days + rng.integers(9, 17, rows).astype("m8[h]")).astype(f"M8[{unit}]")
    return pa.table({"x": pc.assume_timezone(pa.array(local), ZONE)})


def ticks(column):
    return column.cast(pa.int64()).to_numpy()


@pytest.mark.parametrize("unit", ["s", "ns"])
def test_zone_local_hours_weekdays_and_resolution_are_kept(unit):
    table = office_hours(unit, rows=4000)
    drawn = again(table)
    assert drawn.schema == table.schema
    for part in (pc.hour, pc.minute, pc.second, pc.subsecond):
        assert part(drawn["x"]).equals(part(table["x"]))
    assert np.mean(pc.day_of_week(drawn["x"]).to_numpy() == pc.day_of_week(table["x"]).to_numpy()) > 0.995
    assert pc.max(pc.day_of_week(ignorant(fit(table))["x"])).as_py() == 4
    assert distance(ticks(drawn["x"]), ticks(table["x"])) < 0.01


@pytest.mark.parametrize("kind", [pa.date32(), pa.date64(), pa.timestamp("us")], ids=str)
def test_dates_keep_their_weekday_and_nulls_and_gain_no_time(kind):
    rng = np.random.default_rng(0)
    days = pa.array(rng.integers(-9000, 9000, 3000).astype("M8[D]"), mask=rng.random(3000) < 0.2).cast(kind)
    drawn = again({"x": days})["x"].combine_chunks()
    assert drawn.type == kind and len(fit({"x": days}).layout.fields) == 2
    assert pc.day_of_week(drawn).equals(pc.day_of_week(days))
    assert drawn.cast(pa.date32()).cast(kind).equals(drawn)


def test_monthly_dates_stay_on_the_first():
    months = np.datetime64("1990-01") + np.random.default_rng(0).integers(0, 400, N).astype("m8[M]")
    assert set(pc.day(ignorant(fit({"x": months.astype("M8[D]")}))["x"]).to_pylist()) == {1}


def test_a_log_of_one_night_stays_in_that_night():
    instants = np.datetime64("2021-03-04T23:00", "ms") + np.random.default_rng(0).integers(0, 7_200_000, 5000).astype(
        "m8[ms]"
    )
    drawn = ignorant(fit({"x": instants}))["x"].to_numpy()
    assert instants.min() <= drawn.min() and drawn.max() <= instants.max()
    assert distance(again({"x": instants})["x"].to_numpy(), instants) < 0.02


def test_a_lone_date_far_from_the_rest_is_withheld():
    days = [date(2020, 1, 1 + i % 28) for i in range(300)] + [date(9999, 12, 31)]
    codec = fit({"x": days})
    assert summary(codec).max == "2020-01-28"
    assert str((days[-1] - date(1970, 1, 1)).days) not in stored(codec)


@pytest.mark.parametrize(
    ("low", "high"),
    [
        ("2018-02-07", "2018-04-19T12:30"),
        ("2018-03-05T10:00", "2018-03-06T09:30"),
        ("2018-03-09T15:00", "2018-03-12T12:00"),
        ("2018-03-07T11:00", "2018-03-07T13:00"),
    ],
    ids=["weeks", "overnight", "over a weekend and a change of clocks", "two hours"],
)
def test_a_range_holds_in_every_row_with_the_right_law(low, high):
    table = office_hours(weeks=30, rows=200_000)
    codec, condition = fit(table, bits=4), {"x": {"min": low, "max": high}}
    low, high = (datetime.fromisoformat(end).replace(tzinfo=ZoneInfo(ZONE)).timestamp() for end in (low, high))
    real = ticks(table["x"])
    real = real[(real >= low) & (real <= high)]
    assert distance(ticks(perfect(codec, table, condition)["x"]), real) < 0.05
    assert set(ticks(ignorant(codec, 5000, codec.condition(condition, 5000))["x"])) <= set(real)


def test_a_range_of_only_a_night_or_a_weekend_or_before_the_data_is_refused():
    codec = fit(office_hours(rows=2000))
    for ends in (
        {"min": "2019-03-04T20:00", "max": "2019-03-05T06:00"},
        {"min": "2019-03-09", "max": "2019-03-10"},
        {"max": "2001-01-01"},
    ):
        with pytest.raises(ValueError, match="'x' has no value in the given range; its values run from 2018-01"):
            codec.condition({"x": ends}, 1)


def test_a_given_moment_is_local_unless_it_has_an_offset_and_keeps_its_nanoseconds():
    codec = fit(office_hours("ns", rows=2000))
    expected = 1_561_989_600 * 10**9
    for value, nanos in [("2019-07-01 10:00", 0), (datetime(2019, 7, 1, 10), 0), ("2019-07-01T14:00:00.000000007Z", 7)]:
        assert ticks(ignorant(codec, 1, codec.condition({"x": value}, 1))["x"])[0] == expected + nanos


def test_a_set_of_dates_keeps_their_odds():
    days = np.datetime64("2020-01-01") + np.random.default_rng(0).integers(0, 700, N).astype("m8[D]")
    days[:3000], days[3000:3300] = np.datetime64("2020-03-02"), np.datetime64("2021-05-07")
    drawn = perfect(fit({"x": days}), {"x": days}, {"x": ["2020-03-02", date(2021, 5, 7)]})["x"].to_numpy()
    common, rare = (np.sum(days == days[i]) for i in (0, 3000))
    assert set(drawn) == {days[0], days[3000]}
    assert np.mean(drawn == days[3000]) == pytest.approx(rare / (rare + common), abs=0.02)

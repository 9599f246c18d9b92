"""Dates and times that are held as digits."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from roundtrips import again, distance, fit, ignorant, perfect, stored, summary

from qtd_ray.codec.calendars.formats import FORMATS, DigitFormat
from qtd_ray.codec.table import TableCodec

N = 600
RNG = np.random.default_rng(0)
MOMENTS = pd.to_datetime(RNG.integers(6 * 10**8, 17 * 10**8, N), unit="s")
CODES = {"YYYY": "%Y", "YY": "%y", "MM": "%m", "DD": "%d", "hh": "%H", "mm": "%M", "ss": "%S"}
PADDED = [name for name in FORMATS if name[0] == name[1]]


def pattern(name):
    for letters, code in CODES.items():
        name = name.replace(letters, code)
    return name


def digits(name="YYYYMMDD", moments=MOMENTS):
    return moments.strftime(pattern(name)).to_numpy(str).astype(np.int64)


def parsed(column, name="YYYYMMDD"):
    """Raises unless all are valid."""
    texts = [str(int(each)).zfill(len(name)) for each in column.drop_null().to_pylist()]
    return pd.to_datetime(texts, format=pattern(name))


@pytest.mark.parametrize("name", PADDED)
@pytest.mark.parametrize("held_as", [pa.int64(), pa.float64(), pa.string()], ids=str)
def test_each_format_is_recognised_and_comes_out_valid_in_the_same_form(name, held_as):
    texts = pa.array(MOMENTS.strftime(pattern(name)).to_numpy(str), mask=np.arange(N) % 10 == 0)
    codec = fit({"x": texts.cast(held_as)})
    drawn = ignorant(codec, 500)["x"]
    assert summary(codec).kind == name and drawn.type == held_as and drawn.null_count
    assert (
        parsed(texts, name).min() <= parsed(drawn, name).min() < parsed(drawn, name).max() <= parsed(texts, name).max()
    )
    assert held_as != pa.string() or {len(each) for each in drawn.drop_null().to_pylist()} == {len(name)}


@pytest.mark.parametrize("held_as", [pa.int16(), pa.uint32(), pa.float32(), pa.decimal128(6, 0), pa.string()], ids=str)
def test_times_keep_their_type_and_gain_no_leading_zero(held_as):
    drawn = again({"x": pa.array(digits("hhmm").astype(str)).cast(held_as)})["x"]
    assert drawn.type == held_as and distance(parsed(drawn, "hhmm").hour, MOMENTS.hour) < 0.03
    assert not any(each.startswith("0") and each != "0" for each in drawn.cast(pa.string()).to_pylist())


@pytest.mark.parametrize("name", FORMATS)
def test_any_number_is_read_as_a_valid_one_and_valid_ones_as_themselves(name):
    form = DigitFormat(name, pa.int64())
    numbers = pa.array(np.r_[RNG.integers(-10, 10**form.width, 2000), 0, -1, 10**form.width - 1, 2**63 - 1])
    values, exact = form.read(numbers)
    assert np.array_equal(form.write(values).to_numpy() == numbers.to_numpy(), exact) and form.holds(values)


def test_working_days_and_office_hours_are_kept():
    days = pd.bdate_range("2015-01-01", periods=2000)[RNG.integers(0, 2000, N)]
    moments = days + pd.to_timedelta(RNG.integers(36, 68, N) * 15, "min")
    drawn = parsed(ignorant(fit({"x": digits("YYYYMMDDhhmm", moments)}))["x"], "YYYYMMDDhhmm")
    assert (
        drawn.day_of_week.max() == 4 and set(drawn.minute) == {0, 15, 30, 45} and set(drawn.hour) == set(range(9, 17))
    )


@pytest.mark.parametrize(
    ("name", "placeholders"),
    [
        ("YYYYMMDD", [0, 99999999]),
        ("YYYYMMDD", [-1, 99991231]),
        ("YYYYMMDD", ["00000000", "0"]),
        ("YYYYMMDDhhmmss", [0, 99999999999999]),
        ("hhmm", [9999, 2400]),
    ],
)
def test_placeholders_come_back_as_they_were(name, placeholders):
    column = np.r_[digits(name).astype(type(placeholders[0])), np.repeat(placeholders, 400)]
    drawn = again({"x": column})["x"]
    assert drawn[N:].to_pylist() == column[N:].tolist() and len(parsed(drawn[:N], name).unique()) > N / 2


def test_a_typo_comes_out_valid_scores_badly_and_is_no_condition():
    codec = fit({"x": np.r_[digits(), 20100231, 20101301]})
    assert len(parsed(ignorant(codec)["x"]))
    valid, typo = codec.locate(pa.table({"x": [20100228, 20100231]}))[1]
    assert typo > valid + 10
    for given in {"x": 20100231}, {"x": "soon"}, pa.table({"x": [20100231]}):
        with pytest.raises(ValueError, match=r"column 'x' holds YYYYMMDD, and .* is not one"):
            codec.condition(given, 1)


def test_unknown_days_do_not_hide_dates_and_are_told_of():
    codec = fit({"x": np.where(np.arange(N) < 30, digits() // 100 * 100, digits())})
    assert len(parsed(ignorant(codec)["x"])) and any(
        "no date" in each and "(30 rows)" in each for each in codec.notices
    )


def test_a_frequent_word_is_not_lost_among_digits():
    assert summary(fit({"x": np.r_[digits().astype(str), ["pending"] * 200]})).kind == "category"


def test_one_row_a_year_is_a_measurement_unless_it_is_called_a_key():
    codec = fit({"saison": np.arange(1880, 2024), "member_id": np.arange(1880, 2024)})
    assert [each.kind for each in codec.describe()] == ["number", "key"]


def test_so_is_a_count_or_a_step_that_never_repeats():
    codec = fit(dict.fromkeys(["t", "word_count", "Rank", "row", "t_id", "step_no"], np.arange(1, 101)))
    assert [each.kind for each in codec.describe()] == ["number"] * 3 + ["key"] * 3


@pytest.mark.parametrize("days", [25, 400])
def test_one_row_a_day_is_no_key(days):
    codec = fit({"x": digits(moments=pd.date_range("2021-03-01", periods=days))})
    assert summary(codec).kind == "YYYYMMDD" and summary(codec).min > 20210301 and "YYYYMMDD" in codec.notices[0]


OTHER_NUMBERS = {
    "prices": RNG.lognormal(6, 0.6, N).round().clip(0, 2359),
    "round prices": RNG.integers(2, 46, N) * 50,
    "prices that end in 49": RNG.integers(1, 23, N) * 100 + 49,
    "counts": np.r_[RNG.integers(0, 55, N), 100, 120, 230],
    "years": RNG.integers(1900, 1960, N),
    "years with a gap": np.r_[RNG.integers(1900, 1946, N), RNG.integers(2000, 2025, N)],
    "rooms": RNG.integers(1, 10, N) * 100 + RNG.integers(1, 25, N),
    "postcodes": RNG.integers(10001, 19999, N),
    "salaries": RNG.integers(30, 230, N) * 1000,
    "serial numbers": 20210101 + np.arange(N),
    "years and serial numbers": RNG.integers(2015, 2022, N) * 10_000 + RNG.integers(1, 900, N),
    "seconds since 1970": RNG.integers(18 * 10**8, 21 * 10**8, N),
    "fractions": digits() + 0.5,
}


@pytest.mark.parametrize("values", OTHER_NUMBERS.values(), ids=OTHER_NUMBERS)
def test_other_numbers_are_left_alone(values):
    assert summary(fit({"x": values})).kind in ("number", "key")


def test_a_name_tips_a_close_call_and_proves_nothing():
    half_hours, numbered = RNG.integers(8, 16, N) * 100 + RNG.integers(0, 2, N) * 30, digits("YYYYMMDDhh")
    table = {"x": half_hours, "start_time": half_hours, "order_id": numbered, "date_id": numbered}
    codec = fit(table | {"time": OTHER_NUMBERS["prices"]}, discover=False, subject=False)
    assert [each.kind for each in codec.describe()] == ["number", "hhmm", "key", "YYYYMMDDhh", "number"]


def test_a_guess_can_be_overridden_either_way():
    assert summary(fit({"x": digits()}, columns={"x": "number"})).kind == "number"
    ambiguous = {"x": RNG.integers(1, 13, N) * 10**6 + RNG.integers(1, 13, N) * 10**4 + 2021}
    assert [summary(fit(ambiguous, columns={"x": name})).kind for name in PADDED[6:8]] == ["MMDDYYYY", "DDMMYYYY"]
    with pytest.raises(ValueError, match="YYYYMMDD"):
        fit({"x": digits()}, columns={"x": "yyyymmdd"})
    with pytest.raises(ValueError, match="most values of column 'x' are not DDMMYYYY"):
        fit({"x": digits()}, columns={"x": "DDMMYYYY"})
    with pytest.raises(ValueError, match="cannot be hhmm"):
        fit({"x": pa.array(MOMENTS)}, columns={"x": "hhmm"})


def test_the_split_does_not_matter_and_one_subject_hides_among_others():
    people = np.r_[np.arange(N) // 3, np.full(40, N)]
    table = pa.table({"patient_id": people, "x": np.r_[digits(), np.full(40, 20550505)]})
    codec = TableCodec.fit(table.schema, [table[300:], table[:0], table[:300]])
    assert stored(codec) == stored(fit(table)) and codec.subject == "patient_id"
    assert summary(codec).kind == "YYYYMMDD" and summary(codec).max < 20240000


@pytest.mark.parametrize(
    ("condition", "first", "last"),
    [
        ({"min": 20091215, "max": "20100110"}, "2009-12-15", "2010-01-10"),
        ({"min": 20091299, "max": 20100200}, "2010-01-01", "2010-01-31"),
        ({"min": "2010-01-05", "max": 20100107.0}, "2010-01-05", "2010-01-07"),
        ([20100105, "20100301"], "2010-01-05", "2010-03-01"),
    ],
)
def test_conditions_are_written_in_digits(condition, first, last):
    drawn = parsed(perfect(fit({"x": digits()}), {"x": digits()}, {"x": condition}, 2000)["x"])
    assert (drawn.min(), drawn.max()) == (pd.Timestamp(first), pd.Timestamp(last))


def test_gaps_are_filled_and_the_best_guess_is_the_median_date():
    table = pa.table({"x": pa.array(MOMENTS.strftime("%m%d%Y").to_numpy(str), mask=np.arange(N) % 5 == 0)})
    codec = fit(table)
    drawn = ignorant(codec, N, codec.gaps(table))["x"]
    assert len(parsed(drawn, "MMDDYYYY")) == N and drawn.filter(table["x"].is_valid()).equals(table["x"].drop_null())
    draws = [pa.table({"x": [each]}) for each in ("01012020", "06012000", "12012010")]
    assert codec.best_guess(draws, ["x"]).equals(draws[2])


@pytest.mark.parametrize("rules", [(), "start <= end"], ids=["found", "declared"])
def test_an_order_counts_days(rules):
    stay = RNG.geometric(0.1, N)
    table = {"start": digits(), "end": digits(moments=MOMENTS + pd.to_timedelta(stay, "D"))}
    for drawn in ignorant(fit(table, rules=rules), 1000), again(table, rules=rules):
        days = (parsed(drawn["end"]) - parsed(drawn["start"])).days
        assert days.min() >= 0
    assert distance(days, stay) < 0.06


@pytest.mark.parametrize("rules", [(), "start <= end"], ids=["found", "declared"])
@pytest.mark.parametrize("placeholder", [0, 99999999])
def test_an_order_passes_over_placeholders(rules, placeholder):
    end = digits(moments=MOMENTS + pd.to_timedelta(np.arange(N) % 30, "D"))
    table = {
        "start": np.where(np.arange(N) % 7, digits(), placeholder),
        "end": np.where(np.arange(N) % 4, end, placeholder),
    }
    start, end = (each.to_numpy() for each in again(table, rules=rules).columns)
    assert np.array_equal(start == placeholder, table["start"] == placeholder)
    assert np.array_equal(end == placeholder, table["end"] == placeholder)
    assert (start <= end)[(start != placeholder) & (end != placeholder)].all()
    assert (perfect(fit(table, rules=rules), table, {"end": placeholder}, 500)["start"].to_numpy() // 10**7 == 2).any()


def test_rules_speak_of_digits():
    closed = RNG.random(N) < 0.6
    table = {"end": np.where(closed, digits(), 99999999), "state": np.where(closed, RNG.integers(1, 4, N), 0)}
    codec = fit(table, rules="if state = 1 then end < 20249999")
    assert len(parsed(perfect(codec, table, {"state": 1}, 500)["end"])) == 500
    with pytest.raises(ValueError, match="no way to obey"):
        codec.condition({"state": 1, "end": 99999999}, 1)


@pytest.mark.parametrize("rule", ["x = 100 * hour + minute", "minute <= x", "seen(x, hour)"])
def test_a_declared_rule_that_needs_the_numbers_gets_them(rule):
    moments = MOMENTS.floor("20min")
    table = {"x": digits("hhmm", moments), "hour": moments.hour.values, "minute": moments.minute.values}
    assert summary(fit(table, rules=rule, discover=False)).kind != "hhmm" == summary(fit(table, discover=False)).kind

"""From the cells of a text file to a column's type and values."""

import csv
import math
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qtd_ray.io import ReadOptions, open_source, parse_text, read_table
from qtd_ray.io.clocks import format_durations
from qtd_ray.io.dates import latest_year

DAYS = [date(2021, 3, 14), date(2021, 4, 2)]


@pytest.fixture
def column(tmp_path):
    """Save cells as the column "x", and open the file."""

    def read(cells, other=None, delimiter=",", like=None, **options):
        with (tmp_path / "t.csv").open("w", newline="", encoding="utf-8") as file:
            rows = zip(cells, other or ["o"] * len(cells), strict=True)
            csv.writer(file, delimiter=delimiter).writerows([("x", "other"), *rows])
        source = open_source(tmp_path / "t.csv", ReadOptions(**options), like=like and pa.schema({"x": like}))
        return read_table(source)["x"].combine_chunks(), " ".join(source.notices)

    return read


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (["3", "", "NA", "-4", "+5", "−6"], pa.int64(), [3, None, None, -4, 5, -6]),
        (["9007199254740993", "2.00E+05"], pa.int64(), [2**53 + 1, 200_000]),
        ([str(2**64 - 1), "1"], pa.uint64(), [2**64 - 1, 1]),
        ([str(2**64), "-1"], pa.decimal128(38, 0), [2**64, -1]),
        (["41.0", "3"], pa.float64(), [41.0, 3.0]),
        (["1e-300", "1e300", "inf", "-Inf", "#DIV/0!"], pa.float64(), [1e-300, 1e300, math.inf, -math.inf, None]),
        (["1.234", "2.500"], pa.float64(), [1.234, 2.5]),
        (["1,234.5", "1,000", "12"], pa.float64(), [1234.5, 1000, 12]),
        (["1,234,567", "1,000"], pa.int64(), [1_234_567, 1000]),
        (["1.234,5", "0,125", "1\xa0000", "2.000"], pa.float64(), [1234.5, 0.125, 1000, 2000]),
        (["TRUE", "false", ""], pa.bool_(), [True, False, None]),
        (["Yes", "no"], pa.bool_(), [True, False]),
        (["Y", "N"], pa.bool_(), [True, False]),
        (["2021-03-14", "2021/4/2"], pa.date32(), DAYS),
        (["14/03/2021", "02/04/2021"], pa.date32(), DAYS),
        (["3/14/21", "4/2/21"], pa.date32(), DAYS),
        (["14.03.2021", "2.4.2021"], pa.date32(), DAYS),
        (["14.03.21", "02.04.21"], pa.date32(), DAYS),
        (["Sun, 14 Mar 2021", "Friday, April 2, 2021"], pa.date32(), DAYS),
        (["9:30:00", "23:59:59"], pa.time32("s"), [time(9, 30), time(23, 59, 59)]),
        (["14-Mar-21", "April 2, 2021"], pa.date32(), DAYS),
        (["2021-03-14", "2021-03-14T09:30"], pa.timestamp("s"), [datetime(2021, 3, 14), datetime(2021, 3, 14, 9, 30)]),
        (
            ["3/14/2021 12:05 AM", "3/14/2021 1:05:09.25 pm"],
            pa.timestamp("ms"),
            [datetime(2021, 3, 14, 0, 5), datetime(2021, 3, 14, 13, 5, 9, 250_000)],
        ),
        (["2021-03-14 09:00:00+0530"], pa.timestamp("s", "+05:30"), [datetime(2021, 3, 14, 3, 30, tzinfo=UTC)]),
        (["2021-03-14 09:00:00 UTC"], pa.timestamp("s", "UTC"), [datetime(2021, 3, 14, 9, tzinfo=UTC)]),
        (["[1, 2.5]", "", "[-3e2,null]"], pa.list_(pa.float64(), 2), [[1, 2.5], None, [-300, None]]),
        (["", ""], pa.string(), [None, None]),
        (["14MAR2021", "2apr21"], pa.date32(), DAYS),
        (["March 14th, 2021", "2021-Apr-02"], pa.date32(), DAYS),
        (["14MAR2021:09:30:00", "20210314T093000"], pa.timestamp("s"), [datetime(2021, 3, 14, 9, 30)] * 2),
        (["2016-10", "10/2016", "Oct 2016", "Oct-16", "2016M10", "2016Q4"], pa.date32(), [date(2016, 10, 1)] * 6),
        (["2011-11", "2011-12"], pa.date32(), [date(2011, 11, 1), date(2011, 12, 1)]),
        (["2020-W53", "2021W01"], pa.date32(), [date(2020, 12, 28), date(2021, 1, 4)]),
        (["09:30", "24:00", "n/a"], pa.time32("s"), [time(9, 30), time(0), None]),
        (
            ["9:30 AM", "12:05am", "12 PM", "9.15 p.m."],
            pa.time32("s"),
            [time(9, 30), time(0, 5), time(12), time(21, 15)],
        ),
        (["09:30:15.25"], pa.time32("ms"), [time(9, 30, 15, 250_000)]),
        (["59:30", "1:02:03"], pa.duration("s"), [timedelta(minutes=59.5), timedelta(seconds=3723)]),
        (["25:00:00", "-1 days +23:00:00"], pa.duration("s"), [timedelta(hours=25), timedelta(hours=-1)]),
        (["1:23.45"], pa.duration("ms"), [timedelta(seconds=83.45)]),
        (["$1,234.50", "($3.00)", "-$4", "$ (1,000.00)", "$ -"], pa.float64(), [1234.5, -3, -4, -1000, 0]),
        (["$1,234", "$950"], pa.int64(), [1234, 950]),
        (["$3.459", "$3.299"], pa.float64(), [3.459, 3.299]),
        (["45.000 €", "5 €"], pa.int64(), [45_000, 5]),
        (["1.234,50 €", "1 234,5 €"], pa.float64(), [1234.5, 1234.5]),
        (["₹1,23,456"], pa.int64(), [123_456]),
        (["CHF 1'234.50", "7 CHF"], pa.float64(), [1234.5, 7]),
        (["12.5%", "-3 %", "(4%)", "0"], pa.float64(), [12.5, -3, -4, 0]),
        (["(5)", "5-", "3"], pa.int64(), [-5, -5, 3]),
        (["3.10", "3.20", "3.25"], pa.float64(), [3.1, 3.2, 3.25]),
    ],
)
def test_spellings(column, cells, kind, values):
    found, _ = column(cells)
    assert (found.type, found.to_pylist()) == (kind, values)


@pytest.mark.parametrize(
    "cells",
    [
        ["02116", "00123", "94110"],
        ["NA", "US", "None", "null"],
        ["F", "F"],
        ["+15551234567", "+442071234567"],
        ["1.2.10", "2.11.12"],
        ["2021-03-14 09:30:00 EST"],
        ["10.0.0.1", "192.168.100.200"],
        ["0x1F", "1e", "12-15"],
        ["1" * 40, "2" * 40],
        ["3.1", "3.10", "3.9"],
        ["3.9", "3.10", "3.11"],
        ["2009-10", "2010-11", "2011-12"],
        ["2011-12", "2012-13"],
        ["CAD123", "CAD124"],
        ["16:9", "4:3"],
    ],
)
def test_text_stays_text(column, cells):
    assert column(cells)[0].to_pylist() == cells


def test_mixed_offsets_become_utc_with_a_notice(column):
    cells = ["2021-01-01T09:00:00+01:00", "2021-07-01T09:00:00+02:00"]
    found, notices = column(cells)
    assert [value.hour for value in found.to_pylist()] == [8, 7]
    assert found.type.tz == "UTC" and "mixed UTC offsets" in notices
    found, _ = column([*cells, "2021-07-02 09:00"], types={"x": "timestamp[Europe/Paris]"})
    assert [value.hour for value in found.to_pylist()] == [9, 9, 9]


@pytest.mark.parametrize(
    ("cells", "delimiter", "message", "options", "first"),
    [
        (["03/04/2021"], ",", "'03/04/2021' in t.csv.*--date-order", {"date_order": "dmy"}, date(2021, 4, 3)),
        (["03/04/2021"], ",", "--date-order", {"date_order": "mdy"}, date(2021, 3, 4)),
        (["1,234"], ",", "--decimal", {"decimal": "."}, 1234),
        (["1.234"], ";", "--decimal", {"decimal": ","}, 1234),
        (["1,5", "2.5"], ";", "no single decimal mark", {"types": {"x": "text"}}, "1,5"),
        (["14/03/2021", "03/14/2021"], ",", "no single order", {"types": {"x": "text"}}, "14/03/2021"),
        (["tbd", *"1234567890123"], ",", "numbers, except for 'tbd'.*--null", {"nulls": ["tbd"]}, None),
        (["2021-02-30"], ",", "t.csv: column 'x': cannot read '2021-02-30'", {"nulls": ["2021-02-30"]}, None),
        (
            ["2021-01-01 09:00Z", "2021-01-01 09:00"],
            ",",
            "with and without",
            {"types": {"x": "text"}},
            "2021-01-01 09:00Z",
        ),
    ],
)
def test_doubt_gets_a_message_and_an_option_settles_it(column, cells, delimiter, message, options, first):
    with pytest.raises(ValueError, match=message):
        column(cells, delimiter=delimiter)
    assert column(cells, delimiter=delimiter, **options)[0][0].as_py() == first


def test_another_column_settles_a_convention(column):
    assert column(["03/04/2021"], other=["25/12/2021"])[0].to_pylist() == [date(2021, 4, 3)]
    assert column(["1.234"], other=["2,5"], delimiter=";")[0].to_pylist() == [1234]


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (["0.500"], {"decimal": ","}),
        (["1,5"], {"decimal": "."}),
        (["31/12/2021"], {"date_order": "mdy"}),
        (["1.5"], {"types": {"x": "int"}}),
        (["300"], {"types": {"x": "int8"}}),
        (["1.2345"], {"types": {"x": "decimal(9,2)"}}),
        (["2021-01-01 09:00"], {"types": {"x": "date"}}),
    ],
)
def test_an_option_that_contradicts_the_file_is_refused(column, cells, options):
    with pytest.raises(ValueError, match=f"cannot read '{cells[0]}'"):
        column(cells, **options)


def test_a_vector_is_never_rounded():
    assert parse_text(["[1., 2]"], pa.list_(pa.int64())).to_pylist() == [[1, 2]]
    with pytest.raises(ValueError, match="cannot read"):
        parse_text(["[1.5]"], pa.list_(pa.int64()))


def test_amounts_in_several_units_are_text_with_a_notice_until_a_type_is_given(column):
    cells = ["$1,200.50", "(3.25)", "4-", "12%"]
    found, notices = column(cells)
    assert found.to_pylist() == cells and "--type NAME=float" in notices
    assert column(cells, types={"x": "float"})[0].to_pylist() == [1200.5, -3.25, -4, 12]


@pytest.mark.parametrize(
    ("cells", "like", "values"),
    [
        (["94110"], pa.string(), ["94110"]),
        (["3.0", ""], pa.int16(), [3, None]),
        (["1", "0"], pa.bool_(), [True, False]),
        (["12.5"], pa.decimal128(9, 2), [Decimal("12.50")]),
        (["9:30"], pa.time32("s"), [time(9, 30)]),
        (["a", "b", "a"], pa.dictionary(pa.int8(), pa.string()), ["a", "b", "a"]),
    ],
)
def test_like_gives_the_types(column, cells, like, values):
    found, _ = column(cells, like=like)
    assert (found.type, found.to_pylist()) == (like, values)
    assert parse_text(cells, like).to_pylist() == values


def test_like_gives_way_to_values_that_it_cannot_hold(column):
    assert column(["2.5"], like=pa.int64())[0].to_pylist() == [2.5]
    assert column(["300"], like=pa.int8())[0].to_pylist() == [300]
    assert column(["2021-01-01 00:00:00.5"], like=pa.timestamp("s"))[0][0].as_py().microsecond == 500_000


def test_like_reads_amounts_and_clocks_in_full(column):
    assert column(["$2.50"], like=pa.int64())[0].to_pylist() == [2.5]
    assert column(["$2.50"], like=pa.string())[0].to_pylist() == ["$2.50"]
    assert column(["9:30:00.5"], like=pa.time32("s"))[0].to_pylist() == [time(9, 30, 0, 500_000)]
    assert column(["3:05:00", "90"], like=pa.duration("s"))[0].cast(pa.int64()).to_pylist() == [11_100, 90]


def test_a_quantity_with_uneven_decimals_is_a_number_with_a_notice(column):
    found, notices = column(["2.5", "2.50", "3.99"])
    assert found.to_pylist() == [2.5, 2.5, 3.99] and "keeps them apart" in notices


def test_two_digit_years_stay_in_the_past_unless_the_option_moves_them(column):
    days = [date(year, 3, 14) for year in range(1960, 2020)]
    cells = [f"{day:%m/%d/%y}" for day in days]
    found, notices = column(cells)
    assert found.to_pylist() == days and "--last-year" in notices
    assert column(cells, last_year=2068)[0][0].as_py() == date(2060, 3, 14)


@pytest.mark.parametrize(
    ("name", "first", "last"),
    [
        ("day", 1940, 1999),
        ("day", 1920, 1999),
        ("day", 1926, 2025),
        ("delivery", 2018, 2026),
        ("birth_date", 1926, 1934),
        ("maturity", 2030, 2055),
    ],
)
def test_a_run_of_two_digit_years_stays_whole(name, first, last):
    end = latest_year(name, {year % 100 for year in range(first, last + 1)}, now=2025)
    assert end - 99 <= first and last <= end


@given(st.lists(st.integers(-(10**15), 10**15), min_size=1), st.sampled_from(["s", "ms", "us", "ns"]))
def test_durations_read_back(ticks, unit):
    durations = pa.array(ticks, pa.duration(unit))
    assert parse_text(format_durations(durations), durations.type) == durations


def test_a_type_for_a_misspelt_column_is_refused(column):
    with pytest.raises(ValueError, match="nearest is 'other'"):
        column(["1"], types={"othr": "text"})

"""From the cells of a text file to a column's type and values."""

import csv
import math
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest

from qtd_ray.io import ReadOptions, open_source, parse_text, read_table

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


def test_amounts_are_text_with_a_notice_until_a_type_is_given(column):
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


def test_a_type_for_a_misspelt_column_is_refused(column):
    with pytest.raises(ValueError, match="nearest is 'other'"):
        column(["1"], types={"othr": "text"})

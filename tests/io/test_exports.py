"""Files as pandas, R, loggers, spreadsheets and warehouses write them."""

from datetime import date, time, timedelta

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from qtd_ray.io import ReadOptions, open_source, parse_table, read_table, stream_bytes, write_table
from qtd_ray.io.conditions import respelled, without_index


def read(text, format="csv", like=None, **options):
    return parse_table(text.encode(), format, ReadOptions(**options), like=like).to_pydict()


@pytest.mark.parametrize("index", [range(40), range(79, 0, -2), [*range(20)] * 2])
def test_the_index_that_pandas_saves_is_no_data(tmp_path, index):
    frame = pd.DataFrame({"n": range(40), "kind": ["a", "b"] * 20}, index=index)
    frame.to_csv(tmp_path / "t.csv")
    pd.read_csv(tmp_path / "t.csv").to_csv(tmp_path / "again.csv", index=False)
    frame.to_excel(tmp_path / "t.xlsx")
    frame.to_feather(tmp_path / "t.feather")
    for path in tmp_path.iterdir():
        assert read_table(path).to_pydict() == frame.to_dict("list")
    assert "numbers the rows" in open_source(tmp_path / "t.csv").notices[0]


@pytest.mark.parametrize(
    "text",
    [
        '"","x","y"\n"1",1.5,"NA"\n"2",NA,NA\n"3",2,"6"""\n',
        '"";"x";"y"\n"1";1,5;"NA"\n"2";NA;NA\n"3";2;"6"""\n',
        '"x" "y"\n"1" 1.5 "NA"\n"2" NA NA\n"3" 2 "6\\""\n',
        '"x","y"\n1.5,"NA"\nNA,NA\n2,"6"""\n',
    ],
)
def test_what_r_writes(text):
    assert read(text) == {"x": [1.5, None, 2], "y": ["NA", None, '6"']}


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ('"x"\n"1" 5\n"2" 6\n', {"x": [5, 6]}),
        ('"x","y"\nNA,1\nUS,2\n', {"x": ["NA", "US"], "y": [1, 2]}),
        ("x\ty\nFiat\t1\t2\nAudi\t3\t4\n", {"column_1": ["Fiat", "Audi"], "x": [1, 3], "y": [2, 4]}),
        (",x\n1947,1\n1948,2\n", {"column_1": [1947, 1948], "x": [1, 2]}),
        (",x\n1,1\n0,2\n0,3\n", {"column_1": [1, 0, 0], "x": [1, 2, 3]}),
        (",,x\n0,a,1\n0,b,2\n", {"column_1": [0, 0], "column_2": ["a", "b"], "x": [1, 2]}),
        (",5,7.5\n0,1,2\n", {"5": [1], "7.5": [2]}),
        ("a,,a,a_2,\n1,2,3,4,\n", {"a": [1], "column_2": [2], "a_3": [3], "a_2": [4]}),
        ("Exported,today\nid,x,y\n1,2,3\n2,3,4\n", {"id": [1, 2], "x": [2, 3], "y": [3, 4]}),
    ],
)
def test_row_names_and_column_names(text, columns):
    assert read(text) == columns


def test_a_late_value_keeps_an_unnamed_column_and_the_notice_names_it(tmp_path):
    (tmp_path / "t.csv").write_text("a,b,,\n" + "1,2,,\n" * 200 + "1,2,x,\n")
    source = open_source(tmp_path / "t.csv")
    assert source.schema.names == ["a", "b", "column_3"] and source.notices[0].endswith("became 'column_3'")


@pytest.mark.parametrize("extension", ["csv", "jsonl", "parquet"])
def test_a_table_that_is_read_for_a_model_keeps_its_index(tmp_path, extension):
    learnt = pa.schema({"price": pa.float64()})
    table = parse_table(b',price\n7,"$1,234.50"\n3,\n', "csv", like=learnt)
    assert table.to_pydict() == {"": [7, 3], "price": [1234.5, None]}
    write_table(table, tmp_path / f"t.{extension}")
    assert read_table(tmp_path / f"t.{extension}") == without_index(table, learnt) == table.select(["price"])


@pytest.mark.parametrize("units", [",kg,m", "-,[kg],", "text,kg,m", "name,°C,"])
def test_a_units_row_is_not_data(units):
    assert read(f"who,x,y\n{units}\nAnn,1,2\nBob,3,4\n") == {"who": ["Ann", "Bob"], "x": [1, 3], "y": [2, 4]}


def test_a_first_record_is_not_taken_for_units():
    rest = "\nAnn,1,2\nBob,3,4\n"
    for first in "Jo,tbd,5", "Jo,tbd,tbd", "Jo,NA,", "Ann,low,high", "Jo,<1,<2":
        assert len(read(f"who,x,y\n{first}{rest}")["who"]) == 3
    assert read(f"who,x,y\n,K,{rest}", like=pa.schema({"x": pa.string()}))["x"] == ["K", "1", "3"]
    assert read(f"who,x,y\nJo,ill,off{rest}", nulls=["ill", "off"])["x"] == [None, 1, 3]


def test_columns_that_are_left_out_cannot_stop_the_reader():
    text = "day,n\n03/04/2021,1\n"
    assert read(text, drop=["day"]) == read(text, keep=["n"]) == {"n": [1]}


@pytest.mark.parametrize("batch_bytes", [1, 40, 1 << 20])
def test_json_strings_among_numbers_are_read_as_cells(monkeypatch, batch_bytes):
    monkeypatch.setattr("qtd_ray.io.jsonl.BATCH_BYTES", batch_bytes)
    text = '{"x": 1.5, "é": "NA"}\n{"x": "n/a", "é": true}\n{"x": 2, "é": false}\n{"x": "3"}\n'
    assert read(text, "jsonl") == {"x": [1.5, None, 2, 3], "é": [None, True, False, None]}
    assert read(text, "jsonl", types={"x": "text"})["x"] == ["1.5", "n/a", "2", "3"]
    text = '{"x": 1}\n' * 20 + '{"x": "tbd"}\n'
    with pytest.raises(ValueError, match="numbers, except for 'tbd'"):
        read(text, "jsonl")
    assert read(text, "jsonl", nulls=["tbd"])["x"] == [1] * 20 + [None]


def test_json_strings_may_be_amounts_and_times():
    assert read('{"x": "$5", "at": "9:30", "n": "5"}\n', "jsonl") == {"x": [5], "at": [time(9, 30)], "n": ["5"]}


def test_parquet_with_unmarked_text_and_repeated_names(tmp_path):
    pq.write_table(pa.table([["é".encode()], [b"\xff"], [1], [2]], ["text", "raw", "n", "n"]), tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet").to_pydict() == {"text": ["é"], "raw": [b"\xff"], "n": [1], "n_2": [2]}
    assert read_table(tmp_path / "t.parquet", ReadOptions(types={"text": "binary"}))["text"].type == pa.binary()


def test_a_workbook_keeps_its_durations_and_zeros(tmp_path):
    book = openpyxl.Workbook()
    book.active.append([None, "zip", "long", "n", "worked"])
    for number in 501, 94110:
        book.active.append([None, number, number, number, timedelta(hours=3, seconds=number % 2)])
        _, zip_code, long, *_ = book.active[book.active.max_row]
        zip_code.number_format, long.number_format = "00000", r"00000\-0000"
    book.save(tmp_path / "t.xlsx")
    table = read_table(tmp_path / "t.xlsx")
    assert table["worked"].type == pa.duration("s")
    assert b"".join(stream_bytes([table], "csv")).decode().split() == [
        "zip,long,n,worked",
        "00501,00000-0501,501,3:00:01",
        "94110,00009-4110,94110,3:00:00",
    ]


def test_conditions_may_be_spelled_as_cells_are():
    schema = pa.schema({"at": pa.time32("s"), "when": pa.timestamp("s"), "wait": pa.duration("s"), "n": pa.int64()})
    given = {"at": ["9:30 PM", None], "when": {"max": "14 Mar 2021"}, "wait": ["90", "1:00:00"], "n": "1x", "m": "$5"}
    plain = {"at": [time(21, 30), None], "when": {"max": date(2021, 3, 14)}, "wait": ["90", timedelta(hours=1)]}
    assert respelled(given, schema) == given | plain

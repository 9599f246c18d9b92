"""A table in memory is read as its file would be, and columns can be left out of either."""

import uuid
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from qtd_ray.io import ReadOptions, open_source, read_table, write_table

ROWS = 40
CELLS = {
    "iso": lambda i: f"2021-03-{1 + i % 28:02d}",
    "day first": lambda i: f"{1 + i % 28:02d}/03/2021",
    "moment": lambda i: f"2021-03-04T09:{i:02d}:00+0{i % 2}:00",
    "clock": lambda i: f"09:{i:02d}:30",
    "amount": lambda i: f"${i},234.50",
    "grouped": lambda i: f"{i + 1},000,000",
    "marked": lambda i: "?" if i % 9 == 0 else str(i),
    "vector": lambda i: f"[{i}.5, 2]",
}


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv, lambda path: pd.read_csv(path).to_dict("records")])
def test_a_frame_is_read_as_its_file_is(tmp_path, read):
    pd.DataFrame({name: map(cell, range(1, ROWS)) for name, cell in CELLS.items()}).to_csv(path := tmp_path / "t.csv")
    file, frame = open_source(path), open_source(read(path))
    assert read_table(frame) == read_table(file) and frame.schema.names == list(CELLS)
    assert set(frame.notices) >= set(file.column_notices) and pa.string() not in frame.schema.types


@pytest.mark.parametrize(
    "cells",
    [
        ["00501", "02116"] * 20,
        [str(94_000 + i) for i in range(ROWS)],
        ["1", "", "2", None] * 10,
        ["250.1", "401.9"] * 20,
        ["yes", "no", " No"] * 20,
        ["10", "11"] * 20 + ["12A"],
        ["01/02/2021", "01/03/2021"] * 20,
        [" padded ", "NA"],
    ],
)
def test_text_that_is_text_on_purpose_stays_as_it_is(cells):
    table = pa.table({"c": pa.array(cells, pa.large_string())})
    assert read_table(table) == table


def test_a_categorical_is_not_parsed():
    assert read_table(pd.DataFrame({"c": pd.Categorical(["2021-03-04"])}))["c"].to_pylist() == ["2021-03-04"]


def test_doubtful_text_is_refused_as_in_a_file_and_the_same_options_settle_it():
    frame = pd.DataFrame({"day": [f"{1 + i % 12}/{1 + i // 12}/2021" for i in range(ROWS)]})
    with pytest.raises(ValueError, match="day or the month first"):
        read_table(frame)
    assert read_table(frame, ReadOptions(date_order="dmy"))["day"][1].as_py() == date(2021, 1, 2)
    assert read_table(frame, ReadOptions(types={"day": "text"}))["day"].to_pylist() == list(frame.day)
    frame = pd.DataFrame({"size": [*np.arange(ROWS) / 4, "tbd"]})
    with pytest.raises(ValueError, match="'size' holds numbers, except for 'tbd'"):
        read_table(frame)
    assert read_table(frame, ReadOptions(nulls=["tbd"]))["size"].to_pylist()[-2:] == [9.75, None]


def test_for_a_model_only_its_own_columns_are_parsed():
    columns = {"Unnamed: 0": [0], "day": ["14/03/2021"], "other": ["2021-03-14"]}
    table = read_table(pd.DataFrame(columns), like=pa.schema({"day": pa.date32()}))
    assert table.to_pydict() == columns | {"day": [date(2021, 3, 14)]}


@pytest.mark.parametrize(
    ("values", "plain"),
    [
        (pd.cut([1, np.nan], [0, 2]), "(0, 2]"),
        (pd.PeriodIndex(["2020Q3", None], freq="Q"), date(2020, 7, 1)),
        ([uuid.UUID(int=1), None], "00000000-0000-0000-0000-000000000001"),
        (pd.arrays.SparseArray([2.5, np.nan]), 2.5),
        (["3+", np.nan, 1], "3+"),
        ([2**70, None], 2**70),
    ],
)
def test_objects_and_pandas_own_types_become_plain_values(values, plain):
    for data in pd.DataFrame({"c": values}), {"c": values}:
        assert read_table(data)["c"].to_pylist()[:2] == [plain, None]


def test_names_are_made_unique_with_a_notice(caplog):
    frame = pd.DataFrame([[1, 2, 3, 4]], columns=["a", "", "a", None], dtype=object)
    assert read_table(frame).column_names[:3] == ["a", "column_2", "a_2"] and "'a_2'" in caplog.text


@pytest.mark.parametrize("table", [pd.DataFrame({"a": [1]}), pl.DataFrame({"a": [1]}), pa.table({"a": [1]}), "a.csv"])
def test_a_dict_of_tables_is_refused(table):
    with pytest.raises(ValueError, match=r"'users' is a \w+\. A model learns one table"):
        read_table({"users": table, "orders": table})


@pytest.mark.parametrize("extension", ["csv", "jsonl", "parquet", None])
def test_a_column_that_is_left_out_is_neither_typed_nor_refused(tmp_path, extension):
    data = columns = {"a": [1, 2], "odd": ["03/04/2021", "04/05/2021"], "b": [3, 4]}
    if extension:
        write_table(pa.table(columns), data := tmp_path / f"t.{extension}")
    for options in ReadOptions(drop="odd", types={"odd": "int"}), ReadOptions(keep=["b", "a"]):
        assert read_table(data, options) == pa.table(columns).select(["a", "b"])
    with pytest.raises(ValueError, match=r"cannot drop 'od'.* nearest is 'odd'"):
        read_table(data, ReadOptions(drop=["od"]))
    with pytest.raises(ValueError, match="every column is left out"):
        read_table(data, ReadOptions(drop=["a"], keep=["a"]))

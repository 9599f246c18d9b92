"""What is written reads back, in our reader and in others."""

import csv
import io
import json
import math
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qtd_ray.io import check_output, parse_table, read_table, stream_bytes, write_table

PLAIN = pa.table(
    {
        "count": [3, None, 2**53 + 1, None],
        "whole": [41.0, -0.0, 1e10, None],
        "wild": [math.inf, -math.inf, 1e-300, None],
        "zip": ["02116", "NA", None, None],
        'a "name", odd': ["a,b", 'say "hi"\\', "two\nlines\t\x01!", None],
        "ok": [True, False, None, None],
        "day": [date(2021, 3, 4), None, date(1900, 1, 1), None],
        "at": pa.array([0, 1500, None, None], pa.timestamp("ms", "+02:00")),
    }
)
RICH = pa.table(
    {
        "small": pa.array([0.1, None], pa.float32()),
        "price": pa.array([Decimal("12.50"), None], pa.decimal128(9, 2)),
        "digits": ["1", "2"],
        "grade": pa.array(["A", None]).dictionary_encode(),
        "at": pa.array([datetime(2021, m, 1, tzinfo=UTC) for m in (1, 7)], pa.timestamp("ns", "Europe/Paris")),
        "time": [time(9, 30, 1, 5), None],
        "wait": [timedelta(days=1), None],
        "vector": pa.array([[0.1, 2], None], pa.list_(pa.float32(), 2)),
        "ragged": [[], [1, None]],
        "tags": [["a", 'b"'], None],
        "record": [{"a": 1}, None],
    }
)


def streamed(table, format):
    return b"".join(stream_bytes([table], format))


@pytest.mark.parametrize("extension", ["csv", "tsv", "csv.gz", "tsv.zst", "jsonl", "jsonl.bz2", "parquet", "arrow"])
def test_a_table_written_in_parts_reads_back(tmp_path, extension):
    assert write_table([PLAIN[:1], PLAIN[1:1], PLAIN[1:]], tmp_path / f"t.{extension}") == 4
    assert read_table(tmp_path / f"t.{extension}") == PLAIN


@pytest.mark.parametrize("extension", ["csv", "arrow"])
def test_with_its_schema_any_table_reads_back(tmp_path, extension):
    write_table(RICH, tmp_path / f"t.{extension}")
    found = read_table(tmp_path / f"t.{extension}", like=RICH.schema)
    assert (found.schema, found.to_pylist()) == (RICH.schema, RICH.to_pylist())


@given(
    st.lists(
        st.tuples(
            st.none() | st.integers(-(2**63), 2**63 - 1),
            st.none() | st.floats(allow_nan=False),
            st.none() | st.text(st.sampled_from("'=+-@(1a,;|\"\n\\é"), min_size=1).filter(lambda s: s == s.strip()),
        ),
        min_size=1,
    ),
    st.sampled_from(["csv", "tsv", "jsonl", "arrow"]),
    st.sampled_from([["n", "x", "=text"], ["=text"]]),
)
def test_generated_tables_read_back(rows, format, names):
    schema = pa.schema({"n": pa.int64(), "x": pa.float64(), "=text": pa.string()})
    table = pa.table(list(zip(*rows, strict=True)), schema=schema).select(names)
    assert parse_table(streamed(table, format), format, like=schema).to_pylist() == table.to_pylist()


@pytest.mark.parametrize("format", ["csv", "tsv"])
@pytest.mark.parametrize("mark", ",;\t|")
@pytest.mark.parametrize("names", [["a"], ["a", "b"], ["a{}b"], ["# a{}b", "c"]])
def test_a_mark_in_every_cell_does_not_hide_the_delimiter(format, mark, names):
    table = pa.table({name.format(mark): [f"x{mark}y"] * 30 for name in names})
    assert parse_table(streamed(table, format), format) == table


def test_decimals_are_json_numbers_with_all_their_digits():
    price = Decimal("-1234567890123456789.01")
    table = pa.table({"price": [price, None], "order": [{"prices": [price]}, None]})
    rows = [json.loads(line, parse_float=Decimal) for line in streamed(table, "jsonl").splitlines()]
    assert rows == table.to_pylist()


def test_names_that_would_not_read_back_are_refused():
    with pytest.raises(ValueError, match="duplicate column name 'a'"):
        streamed(pa.table([[1], [2]], names=["a", "a"]), "csv")


def test_formulas_are_guarded_and_ordinary_values_are_not():
    formulas = ["=cmd|' /c calc'!A0", "=1+1", "+1+1", "@SUM(A1)", "-2+3", "\t=A1", "'=A1", "'-5", "＝1+1"]
    formulas += ["+A1-B1", "+A1:B9", "-2-3", "+2-3", "--5", "+A1", "-$A$1", "@b2", "+R1C1", "+A:A", "+A1 B1", "-1<2"]
    formulas += ["+Sheet2.A1", "+{1;2}", '+"a"', "-5\n+A1", "+1-555-0100+A1", "+1 (555) 010-0100&A1", "-1e-5*2"]
    ordinary = ["-5", "+", "-", "=", "<=50K", "+/-", "@ann", "+1-555-0100", "'tis", "A+", "-ve"]
    ordinary += ["-1.5e-3", "+1E5", "-1,234.50", "-5%", "-$5", "-05:00", "+5 days", "- none", "@zoë_1990"]
    ordinary += ["+15551234567", "+1 (555) 010-0100", "+44 (0)20 7946 0000", "+49 30/1234567", "+1.555.010.0100x12"]
    text = streamed(pa.table({"=name": formulas + ordinary}), "csv").decode()
    cells = [cell for [cell] in csv.reader(io.StringIO(text))]
    assert cells == [f"'{cell}" for cell in ["=name", *formulas]] + ordinary


def test_a_cell_that_an_earlier_release_guarded_reads_back():
    assert parse_table(b"phone\n'+1 (555) 010-0100\n", "csv")["phone"].to_pylist() == ["+1 (555) 010-0100"]


@pytest.mark.parametrize("format", ["csv", "jsonl"])
def test_a_long_batch_is_spelled_as_short_ones_are(format):
    parts = [PLAIN.append_column("formula", pa.array(["=1+1", "x", None, "@a"]))] * 50
    assert streamed(pa.concat_tables(parts).combine_chunks(), format) == b"".join(stream_bytes(parts, format))


def test_csv_shows_integers_and_floats_as_such():
    assert streamed(PLAIN.select(["count", "whole", "zip"])[:2], "csv") == b"count,whole,zip\n3,41.0,02116\n,-0.0,NA\n"


def test_json_lines_are_strict_json():
    table = pa.table({"x": [math.inf, math.nan], "v": [[-math.inf], None], "t": ['\x00"é', "00123"]})
    rows = [json.loads(line, parse_constant=pytest.fail) for line in streamed(table, "jsonl").splitlines()]
    assert rows == [{"x": math.inf, "v": [-math.inf], "t": '\x00"é'}, {"x": None, "v": None, "t": "00123"}]
    assert json.loads(streamed(RICH[:1], "jsonl"))["at"] == "2021-01-01T01:00:00.000000000+01:00"


def test_dictionaries_may_change_between_parts(tmp_path):
    parts = [pa.table({"grade": pa.array(grades).dictionary_encode()}) for grades in (["A"], ["C", "B"], ["A", "D"])]
    write_table(parts, tmp_path / "t.arrow")
    assert read_table(tmp_path / "t.arrow")["grade"].to_pylist() == list("ACBAD")


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "uint8", "int64", "bool"])
def test_a_matrix_keeps_its_shape_and_dtype(tmp_path, dtype, order):
    matrix = np.asarray(np.random.default_rng(0).uniform(0, 100, (7, 12)), dtype, order)
    np.save(tmp_path / "in.npy", matrix)
    for data in matrix, tmp_path / "in.npy":
        write_table(read_table(data), tmp_path / "out.npy")
        np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), matrix, strict=True)


def test_npy_spreads_vectors_and_refuses_what_it_cannot_hold(tmp_path):
    path = tmp_path / "t.npy"
    write_table(pa.table({"v": [[1.0, 2.0], [3.0, 4.0]], "n": [5, None]}), path)
    np.testing.assert_array_equal(np.load(path), [[1, 2, 5], [3, 4, np.nan]])
    with pytest.raises(ValueError, match="column 'zip' is string"):
        check_output(path, PLAIN.schema)
    with pytest.raises(ValueError, match="missing values of 'n'"):
        write_table(pa.table({"n": [5, None]}), path)
    assert np.load(path).shape == (2, 3)


@pytest.mark.parametrize("name", ["t", "t.xlsx", "t.parquet.gz"])
def test_an_unknown_extension_is_refused(tmp_path, name):
    with pytest.raises(ValueError, match=r"\.parquet"):
        write_table(PLAIN, tmp_path / name)

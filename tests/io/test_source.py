"""Folders, fragments, frames and the formats that declare their types."""

import pickle
from datetime import date, datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from qtd_ray.io import ReadOptions, open_source, parse_table, read_table, write_table


def save(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)


def test_a_late_fraction_makes_the_whole_column_float(tmp_path):
    save(tmp_path, {"t.csv": "x,pad\n" + "7,abcdefghijkl\n" * 1_000_000 + "1.5,a\n"})
    column = read_table(tmp_path / "t.csv")["x"]
    assert (column.type, column[0].as_py(), column[-1].as_py()) == (pa.float64(), 7, 1.5)


def test_files_that_differ_in_type_order_and_dialect_get_one_schema(tmp_path):
    files = {"a.csv": "n,zip\n1,94110\n", "more/b.csv": "zip;n\n02116;2.5\n", "c.csv": "n,zip\n"}
    save(tmp_path, files | {"_manifest.csv": "x\n1\n", ".draft.csv": "", "_tmp/d.csv": "", "README.md": "hello"})
    assert read_table(tmp_path).to_pydict() == {"n": [1.0, 2.5], "zip": ["94110", "02116"]}
    assert read_table(tmp_path / "**" / "*.csv") == read_table(tmp_path)
    assert read_table(tmp_path / "*.csv").to_pydict() == {"n": [1], "zip": [94110]}


def test_files_that_cannot_agree_are_named(tmp_path):
    save(tmp_path, {"text/a.csv": "n,m\n1,2\n", "text/b.csv": "n\n1\n"})
    with pytest.raises(ValueError, match=r"b\.csv: lacks the column 'm', unlike a\.csv"):
        open_source(tmp_path / "text")
    write_table(pa.table({"n": [1]}), tmp_path / "a.parquet")
    write_table(pa.table({"n": ["x"]}), tmp_path / "b.parquet")
    with pytest.raises(ValueError, match=r"b\.parquet: column 'n' is string here but int64 in a\.parquet"):
        open_source(tmp_path / "*.parquet")
    assert read_table(tmp_path / "*.parquet", ReadOptions(types={"n": "text"}))["n"].to_pylist() == ["1", "x"]
    with pytest.raises(ValueError, match="mixes csv and parquet"):
        open_source(tmp_path)


def test_partition_folders_are_columns(tmp_path):
    table = pa.table({"n": [1, 2, 3], "year": [2020, 2021, 2021], "city": ["New York", "Oslo", None]})
    pq.write_to_dataset(table, tmp_path, partition_cols=["year", "city"])
    assert read_table(tmp_path).sort_by("n") == table


@pytest.mark.parametrize("extension", ["csv", "jsonl", "parquet", "arrow", "npy"])
def test_fragments_are_independent_and_add_up(tmp_path, monkeypatch, extension):
    monkeypatch.setattr("qtd_ray.io.reader.FRAGMENT_BYTES", 2000)
    monkeypatch.setattr("qtd_ray.io.source.CACHE_BYTES", 0)
    table, path = pa.table({"x0": np.arange(1000), "x1": np.arange(1000) ** 2}), tmp_path / f"t.{extension}"
    if extension == "parquet":
        pq.write_table(table, path, row_group_size=100)
    else:
        write_table([table[start : start + 100] for start in range(0, 1000, 100)], path)
    source = pickle.loads(pickle.dumps(open_source(path)))
    parts = {fragment: list(source.read(fragment)) for fragment in reversed(source.fragments)}
    assert len(parts) > 2
    assert pa.concat_tables(part for fragment in source.fragments for part in parts[fragment]) == table


def test_a_file_with_line_breaks_in_cells_is_not_cut(tmp_path, monkeypatch):
    monkeypatch.setattr("qtd_ray.io.reader.FRAGMENT_BYTES", 50)
    save(tmp_path, {"t.csv": "a,b\n" + '"x\ny",1\n' * 100})
    assert read_table(tmp_path / "t.csv")["a"].to_pylist() == ["x\ny"] * 100


def test_a_padded_file_is_cut_like_any_other(tmp_path, monkeypatch):
    monkeypatch.setattr("qtd_ray.io.reader.FRAGMENT_BYTES", 50)
    save(tmp_path, {"t.csv": "n, a\n" + '1, "x, y"\n' * 100})
    source = open_source(tmp_path / "t.csv")
    assert len(source.fragments) > 2 and read_table(source)["a"].to_pylist() == ["x, y"] * 100


def test_a_small_text_file_is_read_once(tmp_path):
    save(tmp_path, {"t.csv": "a\n1\n"})
    source = open_source(tmp_path / "t.csv")
    (tmp_path / "t.csv").unlink()
    assert read_table(source).to_pydict() == {"a": [1]}


def test_json_lines_keep_text_offsets_and_long_integers():
    lines = (
        b'{"zip": "00123", "n": "7", "at": "2021-03-04T09:00:00+02:00", "big": 18446744073709551617}\n\n'
        b'{"zip": "NA", "day": "2021-03-04", "big": 1}\n'
    )
    table = parse_table(lines, "jsonl")
    assert table.select(["zip", "n", "big", "day"]).to_pydict() == {
        "zip": ["00123", "NA"],
        "n": ["7", None],
        "big": [2**64 + 1, 1],
        "day": [None, date(2021, 3, 4)],
    }
    assert table["at"].type == pa.timestamp("s", "+02:00")


def test_a_workbook_reads_as_its_cells_show(tmp_path, caplog):
    import openpyxl

    columns = {
        "id": [12_345_678_901, 12_345_678_902],
        "zip": ["02116", "00123"],
        "ratio": [1.234, 1 / 8],
        "tiny": [1.25e-12, None],
        "typed": ["1,5", "2,5"],
        "day": [date(2021, 3, 4), date(2021, 4, 3)],
        "at": [datetime(2021, 3, 4), datetime(2021, 3, 4, 9, 30)],
        "ok": [True, False],
        "blank": [None, None],
    }
    book = openpyxl.Workbook()
    book.active.append(["notes"])
    sheet = book.create_sheet("Loans")
    for row in [[], ["Loans"], [], list(columns), *zip(*columns.values(), strict=True)]:
        sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    for header_row in None, 4:
        table = read_table(tmp_path / "t.xlsx", ReadOptions(sheet="Loans", header_row=header_row))
        assert table.to_pydict() == columns | {"typed": [1.5, 2.5]}
        assert table["id"].type == pa.int64()
    assert "--sheet" in open_source(tmp_path / "t.xlsx").notices[0]
    assert {record.name for record in caplog.records} == {"qtd_ray"}
    with pytest.raises(ValueError, match=r"no sheet 'loans'.*Loans"):
        open_source(tmp_path / "t.xlsx", ReadOptions(sheet="loans"))


def test_frames_and_other_tables_in_memory():
    import pandas as pd
    import polars as pl

    columns = {"n": [1, None], "zip": ["00123", "7"]}
    frame = pd.DataFrame(columns).astype({"n": "Int64"})
    rows = [{"n": 1, "zip": "00123"}, {"zip": "7"}]
    polars = pl.DataFrame(columns)
    for data in frame.set_axis([5, 3]), frame.set_index("n"), polars, polars.lazy(), pa.table(polars), columns, rows:
        assert read_table(data).to_pydict() == columns
    assert read_table(pd.DataFrame(np.eye(2))).column_names == ["0", "1"]
    assert read_table(frame.set_axis(["a", "a"], axis=1)).column_names == ["a", "a_2"]
    assert read_table(pd.DataFrame({"mixed": [1, "a"]})).to_pydict() == {"mixed": ["1", "a"]}


@pytest.mark.parametrize("extension", ["parquet", "arrow", "xlsx", "npy", "csv.gz", "jsonl"])
def test_a_damaged_file_gives_one_line_with_its_name(tmp_path, extension):
    save(tmp_path, {f"t.{extension}": "not what its name says"})
    with pytest.raises((ValueError, OSError), match=rf"^t\.{extension}: [^\n]+$"):
        read_table(tmp_path / f"t.{extension}")


def test_nothing_to_read(tmp_path):
    with pytest.raises(FileNotFoundError, match="does not exist"):
        open_source(tmp_path / "t.csv")
    with pytest.raises(FileNotFoundError, match="holds no table"):
        open_source(tmp_path)
    np.save(tmp_path / "objects.npy", np.array([{}]))
    with pytest.raises(ValueError, match="Python objects"):
        open_source(tmp_path)

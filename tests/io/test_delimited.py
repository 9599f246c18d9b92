"""Text files as people save them."""

import gzip

import pyarrow as pa
import pytest

from qtd_ray.io import ReadOptions, open_source, read_table

CLEAN = 'id,name,price\n1,Zoë,1.5\n2,"Lee, Ann",\n3,"say ""hi""",20.25\n'
TABLE = pa.table({"id": [1, 2, 3], "name": ["Zoë", "Lee, Ann", 'say "hi"'], "price": [1.5, None, 20.25]})
EUROPEAN = 'id;name;price\n1;Zoë;1,5\n2;Lee, Ann;\n3;"say ""hi""";20,25\n'
SAVED = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "semicolons": EUROPEAN,
    "sep line": "sep=;\n" + EUROPEAN,
    "sep line with a rare mark": "sep=^\n" + EUROPEAN.replace(";", "^"),
    "tabs": EUROPEAN.replace(";", "\t"),
    "title": "Prices, by name\n\n" + CLEAN,
    "title and semicolons": "Prices\n" + EUROPEAN,
    "padded title": "Prices,,\n,,\n" + CLEAN,
    "details": "Exported,2021-03-04\nBy,Ann\n\n" + CLEAN,
    "remarks": "# Prices\n# by, name, 2021\n" + CLEAN,
    "backslashes": CLEAN.replace('""hi""', r"\"hi\""),
    "empty rows": CLEAN.replace("\n2", "\n\n   \n,,\n2") + ",,\n\n",
    "spaces": 'id, name , price\n1,  Zoë , 1.5\n2, "Lee, Ann", \n3, "say ""hi""", 20.25\n',
    "spaces and empty rows": 'id, name, price\n1, Zoë, 1.5\n  \n2, "Lee, Ann", \n, , \n3, "say ""hi""", 20.25\n \n',
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "trailing delimiter below the header": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "all quoted": '"id","name","price"\n"1","Zoë","1.5"\n"2","Lee, Ann",""\n"3","say ""hi""","20.25"\n',
    "split accents": CLEAN.replace("ë", "e\u0308"),
}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="t.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.mark.parametrize("way", SAVED)
def test_each_way_of_saving_gives_the_same_table(saved, way):
    assert read_table(saved(SAVED[way])) == TABLE


def test_decimal_commas_everywhere_are_not_delimiters(saved):
    assert read_table(saved("a;b\n1,5;2,5\n3,5;4,5\n")).to_pydict() == {"a": [1.5, 3.5], "b": [2.5, 4.5]}


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("Survey, 2021\n\na;b\n1,1;0,6\n0,5;0,7\n", ["a", "b"]),
        ("id,codes\n1,12;15\n2,13;16\n", ["id", "codes"]),
        ("id,tags\n1,a|b|c\n\n2,d|e|f\n", ["id", "tags"]),
        ("# Tags; 2021\n# by Ann\nid\ttags\n1\ta;b\n2\tc;d\n", ["id", "tags"]),
        ("# Tags\n# by Ann, 2021\nid;tags\n1;a,b\n2;c,d\n", ["id", "tags"]),
        ("Sales, Q1\nx;y\n" + "3,5;3\n" * 40, ["x", "y"]),
        ("# exported, v1\n# by me, today\nx;y\n" + "3,5;3\n" * 40, ["x", "y"]),
        ("Title\n\nrank;price\n" + "# 1;0,5\n" * 40, ["rank", "price"]),
        ("name|n\nLee, Ann|1\nRoe, Jo|2\n", ["name", "n"]),
        ("who;says\n'Ann', 'Jo';x\n'Lee', 'Roe';y\n", ["who", "says"]),
    ],
)
def test_a_mark_in_every_row_is_not_always_the_delimiter(saved, content, names):
    assert read_table(saved(content)).column_names == names


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("a, kg;b, m\n1,5;2,5\n", {"a, kg": [1.5], "b, m": [2.5]}),
        ("Survey, 2021\n\nprice, net;name\n1,5;Lee, Ann\n", {"price, net": [1.5], "name": ["Lee, Ann"]}),
        ("a, kg;b\nx, y;z\n", {"a, kg": ["x, y"], "b": ["z"]}),
    ],
)
def test_two_marks_in_as_many_rows_need_the_option(saved, content, columns):
    with pytest.raises(ValueError, match="may separate the cells: say which with --delimiter"):
        read_table(saved(content))
    assert read_table(saved(content), ReadOptions(delimiter=";")).to_pydict() == columns


def test_the_extension_settles_a_doubt_between_tabs_and_commas(tmp_path):
    (tmp_path / "t.tsv").write_text("name, first\tage\nLee, Ann\t41\n")
    assert read_table(tmp_path / "t.tsv").to_pydict() == {"name, first": ["Lee, Ann"], "age": [41]}


def test_a_short_row_that_misleads_the_sniffer_is_refused_and_the_option_finds_it(saved):
    path = saved("a;b\n1;2,5\n3;4,5\n5,5\n7;8,5\n")
    with pytest.raises(ValueError, match="--delimiter"):
        read_table(path)
    with pytest.raises(ValueError, match="separated by ';', but the row '5,5' has 1"):
        read_table(path, ReadOptions(delimiter=";"))


def test_a_large_padded_file_keeps_the_spaces_inside_its_quotes(saved):
    table = read_table(saved("n, text\n" + '1, "a,\nb, ""c"",  d"\n' * 200_000))
    assert len(table) == 200_000 and table["text"].unique().to_pylist() == ['a,\nb, "c",  d']


def test_compression_and_other_extensions(saved):
    assert read_table(saved(gzip.compress(CLEAN.encode()), "t.CSV.gz")) == read_table(saved(CLEAN, "t.txt")) == TABLE


def test_quoted_line_breaks_and_comment_marks_are_text(saved):
    assert read_table(saved('a,b\n"x\ny",1\n#z,2\n\'q,3\n'))["a"].to_pylist() == ["x\ny", "#z", "'q"]


def test_cells_separated_by_spaces_need_the_option(saved):
    path = saved("a    b c\n1.5  2 3\n")
    assert "--delimiter ' '" in open_source(path).notices[0]
    assert read_table(path, ReadOptions(delimiter=" ")).to_pydict() == {"a": [1.5], "b": [2], "c": [3]}


def test_one_column(saved):
    assert read_table(saved("tag\na|b\nc\nd\n")).to_pydict() == {"tag": ["a|b", "c", "d"]}


def test_what_was_skipped_or_swallowed_is_said(saved):
    assert "skipped 1 row" in open_source(saved(SAVED["title"])).notices[0]
    assert "stray quote" in open_source(saved('a,b,c\n1,2,x\n1,2,"y\n3,4,z\n5,6,z\n')).notices[0]
    assert open_source(saved(CLEAN)).notices == ()


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_must_be_named(saved, encoding):
    path = saved(CLEAN.encode(encoding))
    with pytest.raises(ValueError, match=r"t\.csv is not UTF-8.*--encoding"):
        read_table(path)
    assert read_table(path, ReadOptions(encoding=encoding)) == TABLE


def test_a_late_byte_that_is_not_utf8(saved):
    with pytest.raises(ValueError, match="--encoding"):
        read_table(saved(b"a,b\n" + b"1,x\n" * 300_000 + b"1,\xe9\n"))


def test_a_missing_header_is_not_made_from_the_first_row(saved):
    path = saved("39,Clerk,2.5\n50,Cook,3.5\n")
    with pytest.raises(ValueError, match=r"looks like data.*--header-row"):
        read_table(path)
    assert read_table(path, ReadOptions(header_row=0))["x0"].to_pylist() == [39, 50]
    assert read_table(path, ReadOptions(header_row=1))["39"].to_pylist() == [50]


@pytest.mark.parametrize("header", ["0,1,2", "country,2019,2020"])
def test_numbers_that_do_name_columns(saved, header):
    assert read_table(saved(header + "\n7,8,9\n")).column_names == header.split(",")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n1,2\n1,2,3\n4,5\n", "the row '1,2,3' has 3"),
        ("a,b,c\n1,2,3\n4,5,6\n7,", "the row '7,' has 2"),
        ("a;b\n1;2\n3;4,5\n" + "7;8\n" * 40 + "5,5\n", "separated by ';', but the row '5,5' has 1"),
        ("a;b\n" + "Lee, Ann;x\n" * 5 + "Roe, Jo\n", "may separate the cells.*--delimiter"),
        pytest.param('a,"b\n' + "1,2\n" * 300_000, "stray quote", id="a stray quote in the header"),
        ("price\n1,5\n2,5\n", "--delimiter"),
        ("name,n\nAnn,1\nBob,2\nTotal,3\n", "last row is a total"),
    ],
)
def test_faults_are_named(saved, content, message):
    with pytest.raises(ValueError, match=rf"^t\.csv: .*{message}"):
        read_table(saved(content))


def test_a_header_alone_is_a_table_with_no_rows(saved):
    assert read_table(saved("a,b\n")).shape == (0, 2)


@pytest.mark.parametrize("between", [",", ", "])
@pytest.mark.parametrize("place", [0, 3, 150])
def test_a_long_row_is_read_wherever_it_stands_and_the_limit_is_named(saved, place, between):
    def with_cell(length):
        cells = ["x" * length if row == place else "text" for row in range(200)]
        return saved("".join(f'n{between}"{cell}"\n' for cell in cells))

    for length in 140_000, 2**21 - 10:
        table = read_table(with_cell(length))
        assert table.shape == (199, 2) and [table.column_names[1], *table[1].to_pylist()][place] == "x" * length
    with pytest.raises(ValueError, match="limit of 2 MiB"):
        read_table(with_cell(7_000_000))

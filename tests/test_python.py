"""What a Python user meets: frames that come back as they went in, notices, and notebooks."""

import sys
import uuid
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import qtd_ray

ROWS = 120
RNG = np.random.default_rng(0)
SIZES = ["small", "secret", "medium", "unused", "large"]
FRAME = pd.DataFrame(
    {
        "count": pd.array([1, 2, None, 4] * 30, "Int64"),
        "flag": pd.array([True, None, False] * 40, "boolean"),
        "word": pd.array(["a", "b", None] * 40, "string"),
        "share": pd.array(RNG.random(ROWS), "Float32"),
        "arrow": pd.array([1, 2] * 60, "int16[pyarrow]"),
        "colour": pd.Categorical(["red"] * 100 + ["blue"] * 20, ["blue", "red"]),
        "grade": pd.Categorical([3, 3, 1, 2] * 30, [2, 1, 3], ordered=True),
        "band": pd.cut(RNG.random(ROWS), [0, 0.2, 0.5, 1]),
        "span": pd.arrays.IntervalArray.from_tuples([(0, 1), (1, 5)] * 60, closed="left"),
        "month": pd.period_range("2020-01", periods=12, freq="M").repeat(10),
        "id": [uuid.UUID(bytes=RNG.bytes(16)) for _ in range(ROWS)],
        "sparse": pd.arrays.SparseArray([0, 0, 0, 1] * 30),
        7: RNG.normal(size=ROWS),
    }
)


def fit(data, **settings):
    return qtd_ray.fit(data, seed=0, max_steps=2, discover=False, device="cpu", **settings)


@pytest.fixture(scope="module")
def model():
    return qtd_ray.Synthesizer.from_bytes(fit(FRAME).to_bytes(), "the model", "cpu")


@pytest.mark.parametrize("rows", [0, 50])
def test_a_saved_model_gives_the_frames_labels_and_dtypes_back(model, rows):
    drawn = model.sample(rows, seed=0).to_pandas()
    assert list(drawn.columns) == list(FRAME.columns)
    assert list(map(str, drawn.dtypes)) == list(map(str, FRAME.dtypes))
    if rows:
        assert all(
            drawn[name].cat.categories.equals(FRAME[name].cat.categories) for name in ("colour", "grade", "band")
        )
        assert drawn.dtypes.equals(FRAME.dtypes) and isinstance(drawn.id[0], uuid.UUID)
        assert drawn.month.isin(FRAME.month).all() and drawn.span.isin(FRAME.span).all()


def test_conditions_take_the_frames_own_labels_and_values(model):
    given = {7: 0.5, "month": [FRAME.month[50]], "band": FRAME.band[0]}
    row = model.sample(1, given=given).to_pandas().iloc[0]
    assert [row[name] for name in given] == [0.5, FRAME.month[50], FRAME.band[0]]


INDEXES = {
    "range": pd.RangeIndex(100, 0, -10),
    "shuffled": pd.Index(RNG.permutation(10) * 3),
    "named": pd.Index([f"2021-03-{day}" for day in range(10, 20)], name="day"),
    "levels": pd.MultiIndex.from_product([["a", "b"], pd.period_range("2020", periods=5, freq="Y")], names=["k", None]),
}


@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
def test_answers_line_up_with_the_frame(model, index):
    gaps = FRAME[:10].set_axis(index).assign(own=pd.array(range(10), "UInt8"))
    gaps.loc[index[:2], ["colour", "band", "month", 7]] = None
    filled = model.impute(gaps, seed=0).to_pandas()
    assert filled.notna().all(axis=None)
    pd.testing.assert_frame_equal(filled.mask(gaps.isna()), gaps)
    assert model.likelihood(gaps, draws=2).to_pandas().index.equals(index)
    assert model.impute(gaps, columns=[7], draws=2).to_pandas().index.equals(index.append(index))


def test_a_file_gets_plain_values_and_no_index(model, tmp_path):
    filled = model.impute(FRAME.iloc[[5, 1, 2]], seed=0)
    qtd_ray.write_table(filled, tmp_path / "t.csv")
    saved = pd.read_csv(tmp_path / "t.csv")
    assert list(saved.columns) == list(map(str, FRAME.columns))
    assert (saved.month[0], saved.id[0]) == ("2020-01-01", str(FRAME.id[5]))
    from_file = model.likelihood(tmp_path / "t.csv", seed=0, read=qtd_ray.ReadOptions(header_row=1))
    assert model.likelihood(filled, seed=0) == from_file


def test_nothing_rare_or_left_out_is_stored_and_rare_intervals_come_out_as_intervals():
    frame = pd.DataFrame(
        {
            "size": pd.Categorical(["large"] * 30 + ["small"] * 10 + ["medium"] * 16 + ["secret"] * 4, SIZES),
            "band": pd.cut([1] * 56 + [500] * 4, [0, 10, 987_654]),
            "children": [1, 2, "3+"] * 20,
            "private": [1j, object()] * 30,
        },
        index=["hidden"] * 60,
    )
    frame.attrs["source"] = "hidden"
    model = fit(frame, drop=["private"])
    stored = model.to_bytes() + model.codec.schema.serialize().to_pybytes()
    assert not any(word in stored for word in (b"secret", b"unused", b"987654", b"private", b"hidden"))
    drawn = model.sample(300, seed=0).to_pandas()
    assert list(drawn["size"].cat.categories) == ["small", "medium", "large", "<rare>"]
    assert set(drawn.band) == {pd.Interval(0, 10)} and set(drawn.children) == {1, 2, "3+"}


def test_labels_of_several_levels_come_back():
    frame = pd.DataFrame(RNG.normal(size=(10, 2)), columns=pd.MultiIndex.from_product([["x"], [1, 2]]))
    assert list(fit(frame).sample(1).to_pandas().columns) == [("x", 1), ("x", 2)]


def test_min_count_says_what_is_withheld():
    model = fit({"c": ["a"] * 10 + ["b"] * 2}, min_count=2)
    assert model.describe()[0].categories == ("a", "b")


def test_every_call_that_reads_logs_its_notices_once(tmp_path, caplog):
    (path := tmp_path / "t.csv").write_text("Title\n\nn,m\n" + "".join(f"{i % 5 or '?'},{i % 3}\n" for i in range(30)))
    model = fit(path)
    assert sum("'?' is read as a missing" in each for each in caplog.messages) == 1
    assert [each for each in caplog.messages if "skipped" not in each] == list(model.codec.notices)
    for call in qtd_ray.read_table, model.impute, model.likelihood, lambda path: model.sample(given=path):
        caplog.clear()
        call(path)
        assert sum("skipped 1 row" in each for each in caplog.messages) == 1


def test_a_notebook_shows_progress_and_a_script_nothing(monkeypatch, capsys):
    shown = []

    def display(bundle, **_):
        shown.append(bundle["text/html"])
        return SimpleNamespace(update=display)

    shell = SimpleNamespace()
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=display))
    fit(FRAME[["count"]])
    assert not shown and capsys.readouterr() == ("", "")
    shell.kernel = object()
    fit(FRAME[["count"]])
    assert '<progress value="1.000">' in shown[-2] and "step 2" in shown[-2] and not shown[-1]


def test_a_model_and_its_description_show_as_escaped_tables():
    model = fit({"<b>x": ["<script>", "&"] * 10, "<i>y": [1, 2] * 10}, rules=["`<i>y` < 3"])
    for shown in model, model.describe(), model.codec.describe_rules():
        html = shown._repr_html_()
        assert "<table" in html and "&lt;i&gt;y" in html and not any(tag in html for tag in ("<script", "<i>", "<b>x"))

import subprocess
import sys
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from roundtrips import again, fit, ignorant, stored

from qtd_ray.codec.columns.categorical import PLACEHOLDER
from qtd_ray.codec.config import CodecConfig
from qtd_ray.codec.table import TableCodec

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

ORDERED = {
    pa.int8(): st.integers(-128, 127),
    pa.int64(): st.integers(-(2**63), 2**63 - 1),
    pa.uint32(): st.integers(0, 2**32 - 1),
    pa.float64(): st.floats(allow_nan=False, allow_infinity=False) | st.integers(-999, 999).map(lambda x: x / 100),
    pa.float32(): st.floats(allow_nan=False, allow_infinity=False, width=32),
    pa.decimal128(9, 3): st.decimals(-999, 999, places=3),
    pa.decimal128(30, 4): st.decimals(-(10**9), 10**9, places=4),
    pa.date32(): st.integers(-(10**5), 10**5),
    pa.timestamp("ms"): st.integers(0, 10**12),
    pa.timestamp("s", "Australia/Lord_Howe"): st.integers(16 * 10**8, 17 * 10**8),
    pa.duration("us"): st.integers(-(10**12), 10**12),
}
VALUES = ORDERED | {
    pa.bool_(): st.booleans(),
    pa.string(): st.text(max_size=4),
    pa.dictionary(pa.int32(), pa.string()): st.text(max_size=2),
    pa.list_(pa.float32(), 2): st.lists(st.floats(-9, 9, width=32), min_size=2, max_size=2),
    pa.null(): st.none(),
}


@st.composite
def tables(draw, kinds=None):
    """Each column repeats its own few dozen values unevenly, so that it has spikes as well as one-offs."""
    kinds = kinds or draw(st.lists(st.sampled_from(list(VALUES)), min_size=1, max_size=4))
    rows, rng, columns = draw(st.integers(10, 150)), np.random.default_rng(draw(st.integers(0, 99))), {}
    for i, kind in enumerate(kinds):
        pool = draw(st.lists(VALUES[kind], min_size=1, max_size=40)) + [None] * draw(st.booleans())
        chance = rng.dirichlet(np.full(len(pool), draw(st.sampled_from([0.3, 30]))))
        columns[f"c{i}"] = pa.array([pool[k] for k in rng.choice(len(pool), rows, p=chance)], kind)
    return pa.table(columns)


CONFIGS = st.fixed_dictionaries(
    {},
    optional={
        "bits": st.integers(1, 8),
        "min_count": st.integers(1, 5),
        "grid": st.just("uniform"),
        "gray": st.booleans(),
    },
)


def extremes(column):
    return [
        each.as_py()
        for each in pc.min_max(column.cast(pa.int64()) if pa.types.is_duration(column.type) else column).values()
    ]


@settings(max_examples=150)
@given(tables(), CONFIGS)
def test_any_cells_decode_to_a_valid_table_within_the_training_range(table, config):
    codec = fit(table, **config)
    drawn = ignorant(codec, 200)
    drawn.validate(full=True)
    assert drawn.schema == table.schema
    assert all(each.prior.min() > 0 and each.prior.sum() == pytest.approx(1) for each in codec.layout.fields)
    assert np.isfinite(codec.locate(table)[1]).all()
    for about, real, new in zip(codec.describe(), table.columns, drawn.columns, strict=True):
        assert about.nullable or not new.null_count
        if about.min is not None:
            (low, high), (new_low, new_high) = extremes(real), extremes(new)
            assert low <= new_low and new_high <= high
        if about.categories and not pa.types.is_boolean(real.type):
            values = real.to_pylist()
            kept = {value for value in values if values.count(value) >= config.get("min_count", 5)}
            assert set(new.to_pylist()) <= kept | {PLACEHOLDER, None}


@settings(max_examples=100)
@given(tables())
def test_decoding_stays_in_the_cells_and_keeps_the_nulls(table):
    codec = fit(table, ties=False)
    cells = codec.encode(table)
    drawn = codec.decode(cells, np.random.default_rng(0))
    assert np.array_equal(codec.layout.unpack(codec.layout.pack(cells)), cells)
    for about, real, new in zip(codec.describe(), table.columns, drawn.columns, strict=True):
        assert about.kind == "constant" or real.is_null().equals(new.is_null())
    if not any(about.kind == "timestamp" for about in codec.describe()):
        assert np.array_equal(codec.encode(drawn), cells)


@given(tables(), st.lists(st.integers(0, 150), max_size=3), st.randoms())
def test_the_codec_does_not_depend_on_the_split(table, cuts, random):
    pieces = [table.take(rows) for rows in np.split(np.arange(len(table)), sorted(cuts))]
    random.shuffle(pieces)
    assert stored(TableCodec.fit(table.schema, pieces)) == stored(TableCodec.fit(table.schema, [table]))


@given(tables())
def test_training_rows_as_partial_rows_come_back_verbatim(table):
    codec = fit(table)
    drawn = ignorant(codec, len(table), codec.condition(table, len(table)))
    for real, new in zip(table.columns, drawn.columns, strict=True):
        assert new.filter(real.is_valid()).to_pylist() == real.drop_null().to_pylist()


@settings(max_examples=100)
@example(pa.table({"c0": [-(2**63)] * 20, "c1": [0, 5] * 10, "c2": [7, 9] * 10}), True)
@given(st.sampled_from(list(ORDERED)).flatmap(lambda kind: tables([kind] * 3)), st.booleans())
def test_rules_hold_on_any_cells_or_are_refused(table, strict):
    try:
        codec = fit(table, rules=["c0 < c1", "c2 > c1"] if strict else ["c0 <= c1", "c0 <= c2"])
    except ValueError as refusal:
        assert "no way to obey" in str(refusal) or "too few values" in str(refusal)
        return
    a, b, c = ignorant(codec, 200).columns
    checks = [pc.less(a, b), pc.less(b, c)] if strict else [pc.less_equal(a, b), pc.less_equal(a, c)]
    assert all(pc.all(each, min_count=0).as_py() for each in checks)


@pytest.mark.parametrize(
    "table",
    [
        {"constant": [7] * 20, "text": ["same"] * 20, "empty": pa.nulls(20, pa.string()), "untyped": pa.nulls(20)},
        {"number": [1.5, 2.5] * 10, "price": [Decimal("0.10"), None] * 10},
        {"category": ["a", "b"] * 10},
    ],
    ids=["constant and empty", "only numbers", "one category"],
)
def test_degenerate_tables_come_back(table):
    assert again(table).equals(pa.table(table))


def test_no_rows_encode_and_decode():
    table = pa.table({"x": [1, 2] * 10, "when": np.arange(20).astype("M8[s]"), "text": ["a", "b"] * 10})
    codec = fit(table)
    cells = codec.encode(table[:0])
    assert codec.decode(cells, np.random.default_rng(0), conditions=codec.condition({"x": [1, 2]}, 0)).equals(table[:0])


def test_columns_are_found_by_name():
    table = pa.table({"a": [1, 2] * 10, "b": ["x"] * 10 + ["y"] * 10})
    codec = fit(table)
    assert np.array_equal(
        codec.encode(table.select(["b", "a"]).append_column("extra", table["a"])), codec.encode(table)
    )
    with pytest.raises(ValueError, match="no column named 'b'"):
        codec.encode(table.select(["a"]))


def test_cells_and_extra_nats_add_up_to_the_entropy():
    rng = np.random.default_rng(0)
    train, test = (
        pa.table({"real": rng.normal(size=50_000), "whole": rng.integers(0, 1000, 50_000) * 5}) for _ in "12"
    )
    codec = fit(train)
    cells, nats = codec.locate(test)
    nats -= sum(np.log(each.prior[own]) for each, own in zip(codec.layout.fields, cells.T, strict=True))
    assert nats.mean() == pytest.approx(np.log(2 * np.pi * np.e) / 2 + np.log(1000), abs=0.04)


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_no_ordinary_float_looks_like_an_anomaly(kind):
    train, test = np.random.default_rng(0).uniform(1, 20, (2, 20_000)).astype(kind)
    nats = fit({"x": train}).locate(pa.table({"x": test}))[1]
    assert np.mean(nats > np.median(nats) + 5) < 0.002


def test_unseen_values_are_very_unlikely_and_more_so_farther_out():
    codec = fit({"x": np.arange(2000) % 100 * 2, "text": ["a", "b"] * 1000})
    odd = pa.table({"x": [50, 51, 50.5, None, 50, 50, 400, 1e30], "text": ["a", "a", "a", "a", "new", None, "a", "a"]})
    cells, (usual, *unseen, beyond, far_beyond) = codec.locate(odd)
    assert cells.min() >= 0
    assert min(unseen) > usual + 5
    assert usual + 15 < beyond < far_beyond < np.inf


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        (pa.array([1, 2], pa.int8()), pa.array([1, 257])),
        (pa.array([1, 2], pa.uint64()), pa.array([1, -1])),
        (pa.array([1, 2], pa.timestamp("s")), pa.array([1000, 1500], pa.timestamp("ms"))),
        (pa.array([1, 2], pa.decimal128(3, 1)), pa.array([1.0, 1.01])),
    ],
    ids=lambda each: str(each.type),
)
def test_a_value_that_the_type_cannot_hold_is_unseen_and_raises_nothing(usual, odd):
    codec = fit({"x": pa.concat_arrays([usual] * 10)})
    fitting, unfit = codec.locate(pa.table({"x": odd}))[1]
    assert fitting == 0 and unfit >= 20
    assert len(codec.gaps(pa.table({"x": odd})).evidence) == 2


def test_pandas_metadata_is_not_stored():
    table = pa.table({"x": [1, 2] * 10}).replace_schema_metadata({"pandas": "an index"})
    assert TableCodec.fit(table.schema, [table], CodecConfig()).schema.metadata is None


def test_decoding_needs_no_pandas_and_imports_nothing_heavy():
    table = {
        "x": np.arange(50) / 7,
        "text": ["a", "b"] * 25,
        "id": [f"k{i}" for i in range(50)],
        "day": np.arange(50).astype("M8[D]"),
    }
    script = """
import json, sys, numpy as np
from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name == "pandas" else find(name, *rest)
from qtd_ray.codec.table import TableCodec
from qtd_ray.formats.codec import from_record
codec = from_record(json.load(sys.stdin), "the test")
cells = np.zeros((3, len(codec.layout.fields)), np.int32)
codec.decode(cells, np.random.default_rng(), conditions=codec.condition({"text": "a", "x": {"min": "1"}}, 3))
print(sorted({"pandas", "scipy", "torch"} & set(sys.modules)))
"""
    result = subprocess.run([sys.executable, "-c", script], input=stored(fit(table)), capture_output=True, text=True)
    assert result.stdout == "[]\n", result.stderr

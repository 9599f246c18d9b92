import pickle
from functools import reduce

import numpy as np
import pyarrow as pa
import pytest
from roundtrips import fit, stored

from qtd_ray.codec.config import CodecConfig
from qtd_ray.codec.limits import MOST_COLUMNS
from qtd_ray.codec.stats import TableStats
from qtd_ray.codec.table import TableCodec


def crowded(rows):
    """Columns with more distinct values than are counted exactly, and spikes among them."""
    rng = np.random.default_rng(0)
    real = np.where(rng.random(rows) < 0.01, 0.123456789, rng.normal(size=rows))
    return pa.table(
        {
            "real": real,
            "copy": np.where(rng.random(rows) < 0.2, real, rng.normal(size=rows)),
            "zipf": np.where(rng.random(rows) < 0.5, rng.zipf(1.3, rows), rng.integers(-(10**12), 10**12, rows)),
            "text": pa.array(np.where(rng.random(rows) < 0.2, rng.zipf(1.5, rows), -np.arange(rows))).cast(pa.string()),
            "when": (1.6e9 + np.sort(rng.random(rows)) * 1e8).astype("M8[s]"),
        }
    )


def test_the_codec_does_not_depend_on_the_split_beyond_the_cap():
    table, rng = crowded(180_000), np.random.default_rng(0)
    whole = stored(TableCodec.from_stats(TableStats.of(table)))
    for rows, parts in ((table, 2), (table.sort_by("real"), 7)):
        pieces = np.split(np.arange(len(table)), np.sort(rng.integers(len(table), size=parts - 1)))
        stats = [TableStats.of(rows.take(pieces[i])) for i in rng.permutation(parts)]
        merged = reduce(TableStats.merge, stats[::2]).merge(reduce(TableStats.merge, stats[1::2]))
        assert stored(TableCodec.from_stats(pickle.loads(pickle.dumps(merged)))) == whole


def test_memory_does_not_grow_with_rows():
    def size(rows):
        values = np.random.default_rng(0).normal(size=rows)
        return len(pickle.dumps(TableStats.of(pa.table({"x": values, "y": pa.array(values).cast(pa.string())}))))

    assert size(600_000) < min(2 * size(150_000), 5e6)


def test_a_thousand_columns_are_encoded():
    values = np.random.default_rng(0).integers(0, 50, (1000, 200))
    table = pa.table({f"c{i}": each for i, each in enumerate(values)})
    codec = TableCodec.fit(table.schema, [table])
    drawn = codec.decode(codec.encode(table), np.random.default_rng(0))
    assert drawn.schema == table.schema
    assert np.corrcoef(np.array(drawn.columns).ravel(), values.ravel())[0, 1] > 0.95


@pytest.mark.parametrize(
    "schema",
    [[(f"c{i}", pa.int8()) for i in range(MOST_COLUMNS + 1)], [("x", pa.list_(pa.float32(), MOST_COLUMNS + 1))]],
    ids=["columns", "elements"],
)
def test_too_many_columns_are_refused_before_any_row_is_read(schema):
    with pytest.raises(ValueError, match="the limit is 4,096"):
        TableCodec.fit(pa.schema(schema), (pytest.fail("a row was read") for _ in range(1)))


def test_too_many_bits_are_refused(monkeypatch):
    monkeypatch.setattr("qtd_ray.codec.table.MOST_BITS", 2)
    with pytest.raises(ValueError, match="a row takes 3 bits, and the limit is 2"):
        fit({"x": list("abcde") * 5})


@pytest.mark.parametrize(
    ("table", "config", "message"),
    [
        (pa.table({"x": pa.array([], pa.int64())}), {}, "has no rows"),
        (pa.table({"x": [1, 2, 3]}), {}, "only 3 rows; it takes at least 10"),
        (pa.table({}), {}, "no columns"),
        (pa.table([[1], [2]], names=["x", "x"]), {}, "2 columns are named 'x'"),
        (pa.table({"x": [1], " ": [2]}), {}, "column 2 has no name"),
        (pa.table({"x": [{"a": 1}]}), {}, "'x' holds struct<a: int64>, which is not supported"),
        (pa.table({"x": [b"bytes"]}), {}, "'x' holds binary, which is not supported"),
        (pa.table({"x": [["text"]]}), {}, "'x' holds list<item: string>, which is not supported"),
        (pa.table({"zip": [1]}), {"columns": {"zap": "key"}}, "no column 'zap'; did you mean 'zip'"),
        (pa.table({"x": ["a"]}), {"columns": {"x": "number"}}, "'x' holds string, so its kind cannot be number"),
        (pa.table({"x": [1]}), {"columns": {"x": "categorical"}}, "did you mean 'category'"),
        (pa.table({"x": range(20)}), {"columns": {"x": "category"}}, "'x' has no value in 5 rows or more"),
        (pa.table({"x": [1]}), {"bits": 40}, "bits must be"),
        (pa.table({"x": [1]}), {"min_count": 0}, "min_count must be"),
        (pa.table({"x": [1]}), {"half_width": 3.0}, "needs grid='uniform'"),
    ],
)
def test_a_fault_is_refused_by_name(table, config, message):
    with pytest.raises(ValueError, match=message):
        TableCodec.fit(table.schema, [table], CodecConfig(**config))


def test_pieces_with_different_types_do_not_merge():
    with pytest.raises(ValueError, match="x: double against x: int64"):
        TableStats.of(pa.table({"x": [1]})).merge(TableStats.of(pa.table({"x": [1.5]})))

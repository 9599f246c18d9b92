from functools import reduce

import numpy as np
import pyarrow as pa
import pytest

from qtd_ray.codec.sample import RowSample


def sample(table, cap):
    return RowSample.of({name: table[name].combine_chunks() for name in table.column_names}, len(table), cap)


def rows(table, cap):
    return pa.table(sample(table, cap).summary())


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    words = pa.array(rng.choice(["", "a", "b"], 5000), mask=rng.random(5000) < 0.2)
    return pa.table({"x": pa.array(rng.integers(0, 400, 5000), mask=rng.random(5000) < 0.01), "word": words})


def test_a_small_table_is_kept_whole_with_its_repeats_and_nulls(table):
    order = [("x", "ascending"), ("word", "ascending")]
    assert rows(table, 5000).sort_by(order).equals(table.sort_by(order))


@pytest.mark.parametrize("cap", [100, 10_000])
def test_it_does_not_depend_on_the_order_or_the_split(table, cap):
    shuffled = table.take(np.random.default_rng(1).permutation(len(table)))
    parts = [sample(shuffled[start:stop], cap) for start, stop in [(0, 0), (0, 7), (7, 3000), (3000, 5000)]]
    assert pa.table(reduce(RowSample.merge, parts).summary()).equals(rows(table, cap))


def test_it_is_a_fair_sample_of_a_large_table():
    x = np.sort(np.random.default_rng(0).normal(size=100_000))
    kept = rows(pa.table({"x": x}), 4000)["x"].to_numpy()
    assert len(kept) == 4000 and abs(kept.mean()) < 0.05 and kept.std() == pytest.approx(1, abs=0.05)


def test_a_row_that_repeats_does_not_crowd_out_the_others():
    kept = rows(pa.table({"x": np.r_[np.zeros(100_000, int), np.arange(1, 51)]}), 100)["x"].to_numpy()
    assert len(set(kept)) == 51 and len(kept) <= 200


def test_lists_are_left_out():
    assert rows(pa.table({"x": [1, 2], "vector": [[1.0], [2.0]]}), 10).column_names == ["x"]

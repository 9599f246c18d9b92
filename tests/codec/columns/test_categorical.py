import numpy as np
import pyarrow as pa
import pytest
from roundtrips import again, fit, ignorant, stored, summary

from qtd_ray.codec.columns.categorical import PLACEHOLDER
from qtd_ray.codec.limits import MOST_LEVELS


@pytest.mark.parametrize(
    "kind",
    [pa.string(), pa.large_string(), pa.string_view(), pa.dictionary(pa.int8(), pa.string())],
    ids=str,
)
def test_text_comes_back_unchanged(kind):
    values = ["02116", "00123", "NA", "", " é\n", None] * 10
    drawn = again({"x": pa.array(values, kind)})["x"]
    assert (drawn.type, drawn.to_pylist()) == (kind, values)


def test_booleans_are_never_withheld():
    table = pa.table({"x": [True] + [False] * 30 + [None]})
    assert again(table).equals(table)


def test_an_ordered_dictionary_keeps_its_order_in_every_batch():
    levels = ["low", "never used", "mid", "high"]
    column = pa.DictionaryArray.from_arrays(pa.array([3] * 20 + [0] * 10 + [2] * 30, pa.int8()), levels, ordered=True)
    drawn = ignorant(fit({"x": column}), 1)["x"].chunk(0)
    assert (drawn.type, drawn.dictionary.to_pylist()) == (column.type, ["low", "mid", "high"])


def test_rare_text_becomes_the_placeholder_and_is_stored_nowhere():
    secrets = [f"secret {i}" for i in range(30)] + ["secret four"] * 4
    table = pa.table({"x": ["a"] * 100 + ["five"] * 5 + [None] + secrets})
    codec = fit(table)
    assert again(table)["x"].to_pylist() == table["x"].to_pylist()[:106] + [PLACEHOLDER] * 34
    assert "secret" not in stored(codec) + repr(codec.describe())
    assert (summary(codec).withheld, summary(codec).categories) == (34, ("a", "five", PLACEHOLDER))


def test_the_placeholder_in_training_rows_is_not_a_second_category():
    assert summary(fit({"x": ["a"] * 10 + [PLACEHOLDER] * 10 + ["b"]})).categories == ("a", PLACEHOLDER)


def test_small_classes_keep_their_rates():
    values = np.repeat(["common", "small", "tiny"], [49_400, 500, 100])
    assert fit({"x": values}).layout.fields[0].prior.tolist() == [0.988, 0.01, 0.002]


def test_five_thousand_levels_get_a_cell_each():
    table = pa.table({"x": [f"level {i % 5000}" for i in range(50_000)]})
    about = summary(fit(table))
    assert (about.kind, about.cells, about.bits) == ("category", 5000, 13)
    assert again(table).equals(table)


def test_levels_beyond_the_limit_share_the_placeholder():
    codec = fit({"x": [f"level {i % 9000}" for i in range(45_000)]})
    assert summary(codec).cells == MOST_LEVELS + 1
    assert "All but the most frequent" in codec.notices[0]


def test_frequent_text_survives_among_more_one_offs_than_are_counted():
    values = [f"note {i}" if i % 4 else "none" for i in range(200_000)]
    codec = fit({"x": values})
    assert summary(codec).categories == ("none", PLACEHOLDER)
    assert codec.layout.fields[0].prior[0] == pytest.approx(0.25, abs=0.001)


def test_numbers_declared_a_category_are_unordered_and_rare_ones_are_replaced():
    table = pa.table({"x": [10_001] * 20 + [94_105] * 20 + [55_555]})
    codec = fit(table, columns={"x": "category"})
    assert codec.layout.fields[0].ordered == 0
    assert set(ignorant(codec)["x"].to_pylist()) == {10_001, 94_105}
    assert "55555" not in stored(codec)

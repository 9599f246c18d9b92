import numpy as np
import pyarrow as pa
import pytest
from roundtrips import again, fit, ignorant, summary

from qtd_ray.codec.table import TableCodec


def test_embeddings_beside_a_label_keep_their_shape_type_and_values():
    values = np.random.default_rng(0).normal(np.arange(384), size=(600, 384)).astype(np.float32)
    table = pa.table({"x": pa.FixedSizeListArray.from_arrays(values.ravel(), 384), "label": ["a", "b"] * 300})
    codec = fit(table)
    drawn = codec.decode(codec.encode(table), np.random.default_rng(0))
    assert drawn.schema == table.schema
    assert (summary(codec).kind, len(codec.layout.fields)) == ("vector", 385)
    assert np.std(drawn["x"].combine_chunks().flatten().to_numpy() - values.ravel()) < 0.35


@pytest.mark.parametrize("kind", [pa.list_(pa.int16()), pa.large_list(pa.float64()), pa.list_(pa.uint8(), 2)], ids=str)
def test_null_lists_and_null_elements_stay_where_they_were(kind):
    table = pa.table({"x": pa.array([[1, 2], None, [3, None], [1, 4]] * 11, kind)}).slice(3)
    assert again(table).equals(table)
    assert not any(each and each[0] is None for each in ignorant(fit(table))["x"].to_pylist())


def test_a_given_vector_comes_back_verbatim():
    codec = fit({"x": np.random.default_rng(0).random((100, 2)).tolist()})
    assert ignorant(codec, 2, codec.condition({"x": [0.25, 0.5]}, 2))["x"].to_pylist() == [[0.25, 0.5]] * 2
    with pytest.raises(ValueError, match="'x' holds lists of 2 and of 3"):
        codec.condition({"x": [1, 2, 3]}, 2)


@pytest.mark.parametrize("cut", [5, 10])
def test_lists_of_two_lengths_are_refused_by_name(cut):
    table = pa.table({"x": [[1.0, 2.0]] * 10 + [[1.0]] * 10})
    with pytest.raises(ValueError, match=r"'x' holds lists of . and of . numbers"):
        TableCodec.fit(table.schema, [table[:cut], table[cut:]])

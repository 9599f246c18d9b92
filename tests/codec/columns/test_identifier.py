import numpy as np
import pyarrow as pa
import pytest
from roundtrips import again, fit, ignorant, stored, summary

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    "keys",
    [
        pa.array(RNG.permutation(1000) + 1, pa.int32()),
        pa.array(RNG.permutation(5000)[:2000] + 10**17),
        pa.array(np.arange(200_000)),
        pa.array(10**8 + RNG.choice(9 * 10**8, 1000, replace=False)),
        pa.array([f"secret-{i:06}" for i in range(1000)], pa.large_string()),
    ],
    ids=["shuffled", "sampled", "sketched", "nine random digits", "text"],
)
def test_keys_are_fresh_of_the_same_type_and_unique_across_workers(keys):
    codec = fit({"x": keys})
    drawn = pa.concat_tables(ignorant(codec, 700, first_row=start) for start in (0, 700, 1400))["x"]
    assert (summary(codec).kind, drawn.type) == ("key", keys.type)
    assert len(set(drawn.to_pylist()) - set(keys.to_pylist())) == 2100
    assert "secret" not in stored(codec)


@pytest.mark.parametrize(
    "values",
    [
        np.cumsum(RNG.integers(1, 100, 1000)),
        1_600_000_000 + RNG.choice(10**8, 1000, replace=False),
        np.sort(RNG.normal(size=1000)),
        RNG.integers(0, 1000, 1000),
        RNG.integers(0, 200_000, 200_000),
    ],
    ids=["odometer", "epoch seconds", "floats", "repeats", "sketched repeats"],
)
def test_a_measurement_is_no_key(values):
    assert summary(fit({"x": values})).kind == "number"


def test_sparse_unique_integers_are_numbers_with_a_hint():
    assert "if one is an identifier, make it a key: x." in fit({"x": np.arange(100) ** 3}).notices[-1]


def test_300000_distinct_strings_are_an_identifier_and_take_no_bits():
    names = pa.array(np.arange(300_000)).cast(pa.string())
    codec = fit({"x": pa.concat_arrays([names, names]), "y": np.arange(600_000) % 2})
    assert (summary(codec).kind, codec.layout.bits) == ("text", 1)
    assert len(stored(codec)) < 5000


def test_free_text_keeps_only_its_nulls():
    values = [None if i % 3 else f"a private note, number {i // 6}" for i in range(300)]
    drawn = again({"x": values})["x"].to_pylist()
    assert [each is None for each in drawn] == [each is None for each in values]
    assert not any("private" in each for each in drawn if each)


def test_every_guess_can_be_overridden():
    table = {"serial": np.arange(100), "sparse": np.arange(100) ** 3, "code": ["a", "b"] * 50}
    codec = fit(table, columns={"serial": "number", "sparse": "key", "code": "text"})
    assert [each.kind for each in codec.describe()] == ["number", "key", "text"]


def test_a_key_that_outgrows_its_type_says_so():
    codec = fit({"x": pa.array(range(100), pa.int8())})
    assert len(set(ignorant(codec, 127)["x"].to_pylist())) == 127
    with pytest.raises(ValueError, match="'x' is int8, which has no room for 128"):
        ignorant(codec, 128)

"""A comparison with a constant holds in every row that has a value."""

import numpy as np
import pyarrow as pa
import pytest

import qtd_ray
from qtd_ray.codec.config import CodecConfig
from qtd_ray.codec.table import TableCodec

RNG = np.random.default_rng(0)
TABLE = pa.table(
    {
        "y": pa.array(RNG.normal(2, 1, 400), mask=RNG.random(400) < 0.2),
        "n of visits": RNG.integers(-3, 9, 400),
        "day": np.datetime64("2020-01-01") + RNG.integers(0, 300, 400).astype("m8[D]"),
        "2020": RNG.integers(10, 20, 400),
    }
)


def declared(*rules):
    codec = TableCodec.fit(TABLE.schema, [TABLE], CodecConfig(rules=rules, discover=False))
    return [each.text for each in codec.describe_rules()]


def test_bounds_hold_and_leave_nulls_alone():
    rules = ["y < 3", "-1 <= n of visits<5", "day >= 2020-03-01"]
    model = qtd_ray.fit(TABLE, rules=rules, seed=0, max_steps=2, discover=False, device="cpu")
    rows = model.sample(1000, seed=0).to_pandas()
    assert 2.5 < rows.y.max() < 3 and 0.1 < rows.y.isna().mean() < 0.4
    assert set(rows["n of visits"]) == set(range(-1, 5)) and str(rows.day.min()) >= "2020-03-01"
    assert any("The rule y < 3 is broken by" in notice for notice in model.codec.notices)
    with pytest.raises(ValueError, match="y < 3"):
        model.sample(1, given={"y": 3.5})


def test_a_bound_is_listed_as_it_can_be_declared():
    assert declared("1e-3 < `n of visits`") == ["`n of visits` > 1e-3"] == declared("`n of visits` > 1e-3")


def test_a_number_that_names_a_column_is_that_column():
    assert declared("y < 2020") == ["y < `2020`"]


@pytest.mark.parametrize(("rule", "message"), [("y > 100", "no way to obey"), ("yy < 3", "did you mean 'y'")])
def test_a_bound_that_cannot_hold_is_refused(rule, message):
    with pytest.raises(ValueError, match=message):
        declared(rule)

from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from roundtrips import distance, fit, ignorant, perfect

from qtd_ray.bits import FREE

N = 100_000


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    grade = rng.choice(3, N, p=[0.7, 0.298, 0.002])
    return pa.table(
        {
            "grade": np.array(["A", "B", "C"])[grade],
            "age": rng.binomial(120, 0.3 + 0.1 * grade),
            "income": pa.array(rng.lognormal(10 + grade / 2, 0.5), mask=rng.random(N) < 0.1 + 0.3 * grade),
            "rooms": rng.choice([1, 2, 4, 8], N),
            "city": ["Paris", "Lyon"] * (N // 2 - 1) + ["Smallville", "Lilliput"],
        }
    )


@pytest.fixture(scope="module")
def codec(table):
    # Few bits, so that ranges cut wide cells.
    return fit(table, bits=4)


def compare(drawn, real):
    assert distance(drawn["age"], real["age"]) < 0.03
    assert distance(drawn["grade"].to_numpy(), real["grade"].to_numpy()) < 0.03
    assert distance(drawn["income"].fill_null(-1), real["income"].fill_null(-1)) < 0.03


def test_a_range_has_the_conditional_law(codec, table):
    drawn = perfect(codec, table, {"income": {"min": "21000.5", "max": 33_000}})
    income = table["income"].to_numpy()
    compare(drawn, table.filter((income >= 21_000.5) & (income <= 33_000)))
    assert drawn["income"].to_numpy().min() > 21_000.5 and drawn["income"].to_numpy().max() < 33_000


def test_a_range_of_integers_includes_its_ends_and_may_be_open(codec, table):
    drawn = perfect(codec, table, {"age": {"min": 36.5, "max": 44}, "rooms": {"min": 3}})
    compare(drawn, table.filter(np.isin(table["age"], range(37, 45))))
    assert (set(drawn["age"].to_pylist()), set(drawn["rooms"].to_pylist())) == (set(range(37, 45)), {4, 8})


def test_a_set_has_the_conditional_law(codec, table):
    drawn = perfect(codec, table, {"age": [33, "34", 42, 33], "grade": {"B", "A"}})
    compare(drawn, table.filter(np.isin(table["age"], [33, 34, 42]) & np.isin(table["grade"], ["A", "B"])))


def test_null_has_the_conditional_law(codec, table):
    compare(perfect(codec, table, {"income": None}), table.filter(table["income"].is_null()))


def test_values_are_observed_cells_and_come_back_verbatim(codec):
    given = codec.condition({"grade": "C", "income": "23456.789", "age": [41]}, 3)
    assert not given.evidence.weights
    assert (given.evidence.cells != FREE).tolist() == [[True, True, True, False, False]] * 3
    rows = ignorant(codec, 3, given).select(["grade", "income", "age"]).to_pylist()
    assert rows == [{"grade": "C", "income": 23456.789, "age": 41}] * 3


def test_every_row_complies_even_if_the_sampler_does_not(codec):
    drawn = ignorant(codec, 2000, codec.condition({"income": [None, 30_000], "age": {"max": 30}}, 2000))
    assert set(drawn["income"].to_pylist()) == {None, 30_000}
    assert drawn["age"].to_numpy().max() == 30


DAYS = [datetime(2021, 6, 30), datetime(2021, 6, 30, 17), datetime(2021, 7, 1)]


@pytest.mark.parametrize(
    ("values", "condition", "expected"),
    [
        (pa.array([True, False]), "no", {False}),
        (pa.array([Decimal("1.10"), Decimal("2.50")]), {"min": 1.1, "max": "2.499"}, {Decimal("1.10")}),
        (pa.array([0.1, 0.2, 0.3], pa.float32()), {"min": 0.1, "max": 0.2}, set(np.float32([0.1, 0.2]).tolist())),
        (pa.array([2**62 + 1, 2**62 + 2]), str(2**62 + 1), {2**62 + 1}),
        (pa.array([time(9), time(17)]), {"min": "12:00"}, {time(17)}),
        (pa.array([timedelta(minutes=1), timedelta(hours=1)]), {"max": "90"}, {timedelta(minutes=1)}),
        (pa.array(DAYS), {"min": "2021-06-30", "max": date(2021, 6, 30)}, set(DAYS[:2])),
        (pa.array(DAYS), {"max": "2021-06-30T00:00"}, set(DAYS[:1])),
        (pa.array([1, 5, 9]).dictionary_encode(), {"min": 2}, {5, 9}),
        (pa.array(["02116", "2116"]), "02116", {"02116"}),
    ],
    ids=lambda each: str(getattr(each, "type", "")),
)
def test_values_are_read_in_the_type_of_their_column(values, condition, expected):
    codec = fit({"x": pa.concat_arrays([values] * 10)})
    assert set(ignorant(codec, 100, codec.condition({"x": condition}, 100))["x"].to_pylist()) == expected


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ({"incme": 1}, "no column 'incme'; did you mean 'income'"),
        ({"city": "paris"}, "'city' has no value 'paris'; did you mean 'Paris'"),
        ({"grade": ["A", "Z"]}, "'grade' has no value 'Z'; choose from 'A', 'B', 'C'"),
        ({"rooms": 7}, "'rooms' has no value 7; the nearest is 8"),
        ({"age": 500}, "'age' has no value 500; its values run from"),
        ({"age": 30.5}, "'age' holds whole numbers, and 30.5 is not one"),
        ({"age": "old"}, "'age' holds whole numbers, and 'old' is not one"),
        ({"age": "1e999999999"}, "'age' holds whole numbers, and '1e999999999' is out of their range"),
        ({"income": float("nan")}, "'income' holds numbers, and nan is not one"),
        ({"age": None}, "'age' is never null"),
        ({"age": []}, "'age': the set of values is empty"),
        ({"age": [[1]]}, "'age': give a value"),
        ({"age": {"min": 500}}, "'age' has no value in the given range; its values run from"),
        ({"age": {"min": 50, "max": 40}}, "'age' has no value in the given range, which ends before it starts"),
        ({"age": (30, 50)}, "'age': a pair could be a range or a set"),
        ({"rooms": {"min": 5, "max": 7}}, "'rooms' has no value in the given range"),
        ({"age": {"from": 1}}, "'age': a range has 'min', 'max' or both"),
        ({"city": {"min": "A"}}, "'city' holds text, so it takes no range"),
        (pa.table({"grade": ["A", "b"]}), "'grade' has no value 'b'; did you mean 'B'"),
        (pa.table({"Age": [1, 2]}), "no column 'Age'; did you mean 'age'"),
        (pa.table({"age": ["x", "y"]}), "'age' holds string, which does not convert to int64"),
    ],
)
def test_a_bad_condition_is_refused_by_name(codec, condition, message):
    with pytest.raises(ValueError, match=message):
        codec.condition(condition, 2)


def test_nothing_tells_a_withheld_value_from_an_unseen_one(codec, table):
    def reactions(city):
        with pytest.raises(ValueError) as refusal:
            codec.condition({"city": city}, 1)
        row = table[:1].set_column(4, "city", pa.array([city]))
        cells, nats = codec.locate(row)
        return (
            str(refusal.value).replace(city, ""),
            cells.tolist(),
            nats.tolist(),
            codec.condition(row, 1).evidence.cells.tolist(),
        )

    assert reactions("Smallville") == reactions("Smallvilla")


def test_partial_rows_are_kept_and_their_nulls_are_free(codec):
    rows = pa.table({"city": ["Smallville", None, "Lyon"], "age": pa.array([None, 119.0, 40.0])})
    given = codec.condition(rows, 3)
    assert (given.evidence.cells[:, [4, 1]] == FREE).tolist() == [[False, True], [True, False], [False, False]]
    drawn = ignorant(codec, 3, given)
    assert (drawn["city"].to_pylist()[::2], drawn["age"].to_pylist()[1:]) == (["Smallville", "Lyon"], [119, 40])
    assert drawn["city"].null_count == drawn["age"].null_count == 0


def test_gaps_come_back_filled_and_all_else_as_it_was(codec, table):
    rows = (
        table[:2000]
        .set_column(0, "grade", pa.array(["unseen", None] * 1000))
        .append_column("extra", table["age"][:2000])
    )
    given = codec.gaps(rows)
    drawn = ignorant(codec, 2000, given)
    assert drawn["income"].null_count == drawn["grade"].null_count == 0
    assert drawn["income"].filter(rows["income"].is_valid()).equals(rows["income"].drop_null())
    assert set(drawn["grade"].to_pylist()[::2]) == {"unseen"}
    assert given.evidence.weights[2][0].tolist() == [1] * 15 + [0]


def test_nulls_outside_the_columns_to_fill_are_evidence(codec, table):
    given = codec.gaps(table[:2000], ["grade"])
    assert np.array_equal(given.evidence.cells, codec.encode(table[:2000]))
    assert ignorant(codec, 2000, given).equals(table[:2000])


def test_rounding_to_float32_crosses_no_bound():
    codec = fit({"x": np.random.default_rng(0).random(1000, np.float32)})
    drawn = ignorant(codec, 500, codec.condition({"x": {"min": 0.50000001, "max": 0.50000022}}, 500))["x"].to_pylist()
    assert min(drawn) >= 0.50000001 and max(drawn) <= 0.50000022

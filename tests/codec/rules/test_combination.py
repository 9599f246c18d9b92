import numpy as np
import pyarrow as pa
import pytest
from roundtrips import again, fit, ignorant, perfect, stored

from qtd_ray.bits import FREE

PLACES = {
    ("Portland", "OR", 97): 300,
    ("Portland", "ME", 4): 100,
    ("Salem", "OR", 97): 200,
    ("Salem", "MA", 1): 50,
    (None, "MA", 2): 50,
}
RULES = ["seen(city, state, zip)"]


def as_table(places):
    rows = [place for place, count in places.items() for _ in range(count)]
    return pa.table(dict(zip(("city", "state", "zip"), zip(*rows, strict=True), strict=True)))


def rows_of(table):
    return list(zip(*table.to_pydict().values(), strict=True))


@pytest.fixture(scope="module")
def codec():
    return fit(as_table(PLACES), rules=RULES)


def test_only_seen_combinations_are_drawn_and_their_law_is_unchanged(codec):
    assert set(rows_of(ignorant(codec))) == set(PLACES)
    assert again(as_table(PLACES), rules=RULES).equals(as_table(PLACES))
    assert sum(each.bits for each in codec.describe()) == codec.layout.bits == 3


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ({"city": "Portland"}, [3, 1, 0, 0, 0]),
        ({"state": ["ME", "MA"]}, [0, 2, 0, 1, 1]),
        ({"zip": {"min": 2}, "city": ["Salem", None]}, [0, 0, 4, 0, 1]),
        ({"city": "Salem", "state": "MA"}, [0, 0, 0, 1, 0]),
    ],
    ids=str,
)
def test_a_condition_on_some_columns_has_the_conditional_law(codec, condition, expected):
    drawn = rows_of(perfect(codec, as_table(PLACES), condition, 5000))
    assert [drawn.count(place) / 5000 for place in PLACES] == pytest.approx(
        np.divide(expected, sum(expected)), abs=0.02
    )


def test_gaps_are_filled_to_a_seen_combination(codec):
    table = pa.table({"city": ["Salem", None, "Atlantis"] * 50, "state": [None, "MA", "ME"] * 50, "zip": pa.nulls(150)})
    given = codec.gaps(table)
    assert (given.evidence.cells[:3, 0] == FREE).tolist() == [True, False, False]
    assert set(rows_of(ignorant(codec, 150, given))) == {("Salem", "OR", 97), ("Salem", "MA", 1), ("Atlantis", "ME", 4)}


def test_an_unseen_combination_is_refused_and_unlikely(codec):
    with pytest.raises(ValueError, match=r"no way to obey the rule seen\(city, state, zip\)"):
        codec.condition({"city": "Salem", "state": "ME"}, 1)
    seen, unseen = codec.locate(as_table({("Salem", "OR", 97): 1, ("Salem", "ME", 97): 1}))[1]
    assert (seen, unseen) == (0, 20)


def test_a_rare_combination_is_withheld_and_counts_as_the_most_similar():
    table = as_table(PLACES | {("Secretville", "ME", 4): 4, ("Salem", "MA", 98_765): 1})
    codec = fit(table, rules=RULES)
    assert rows_of(again(table, rules=RULES))[-2:] == [("Portland", "ME", 4), ("Salem", "MA", 1)]
    assert "Secretville" not in stored(codec) and "98765" not in stored(codec)
    assert "(5 rows)" in codec.notices[0]


def test_columns_whose_combinations_hardly_recur_are_refused():
    with pytest.raises(ValueError, match="most rows have a combination that is too rare"):
        fit({"a": range(100), "b": range(100)}, rules=["seen(a, b)"])

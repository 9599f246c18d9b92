"""What is rare or extreme goes by subject."""

from functools import reduce

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from roundtrips import again, distance, fit, ignorant, stored, summary

from qtd_ray.codec.config import CodecConfig
from qtd_ray.codec.numbers.cells import retained
from qtd_ray.codec.numbers.tally import Tally
from qtd_ray.codec.stats import TableStats
from qtd_ray.codec.table import TableCodec

RNG = np.random.default_rng(0)
WHO = np.arange(1600) // 8


@given(st.lists(st.tuples(st.integers(0, 12), st.integers(0, 7)), max_size=60), st.integers(1, 4), st.integers(0, 60))
def test_values_and_extremes_are_kept_if_enough_subjects_have_them(pairs, min_count, cut):
    values, subjects = np.array(pairs, np.int64).reshape(-1, 2).T
    tallies = (Tally(64, min_count, subjects[rows].astype(np.uint64)) for rows in (slice(cut), slice(cut, None)))
    numbers = next(tallies).sketch(values[:cut]).merge(next(tallies).sketch(values[cut:])).summary()

    def enough(rows):
        return len(set(subjects[rows])) >= min_count

    assert set(numbers.frequencies.frequent(min_count)[0]) == {x for x in values if enough(values == x)}
    inside = {x for x in values if enough(values <= x) and enough(values >= x)}
    assert set(numbers.points[retained(numbers.points, min_count)].values) == inside


def test_a_value_of_four_people_is_withheld_and_one_of_five_is_kept():
    trade = np.select([WHO < 4, WHO < 9], ["four", "five"], "many")
    assert summary(fit({"patient": WHO, "x": trade})).categories == ("many", "five", "<rare>")


@pytest.mark.parametrize(
    "typed",
    [pa.array, lambda x: pa.array(x + 0.5), lambda x: pa.array(x, pa.timestamp("s")), lambda x: x[:, None].tolist()],
    ids=["integers", "floats", "timestamps", "vectors"],
)
def test_the_extremes_of_four_people_are_withheld_however_many_they_have(typed):
    values = RNG.integers(0, 10**6, 1600) + 10**9 * (WHO < 4)
    drawn = again({"patient": WHO, "x": typed(values)}, 5)["x"].to_numpy()
    assert np.hstack(drawn).astype(float).max() < 2 * 10**6


def test_what_one_person_repeats_is_not_kept_exactly_and_the_law_is():
    salary = RNG.integers(10**7, 9 * 10**7, 200) * 1.0 + 0.25
    codec = fit(table := {"patient": WHO, "x": salary[WHO]})
    assert summary(codec).kept == "a histogram" and not any(f"{each}" in stored(codec) for each in salary)
    drawn = again(table, 5)["x"].to_numpy()
    assert np.isin(drawn, salary).mean() < 0.001 and distance(drawn, salary) < 0.05


def test_rules_learn_nothing_of_one_person():
    start = RNG.integers(0, 1000, 1600)
    city, state = np.where(WHO < 100, "Reno", "Fresno"), np.where((WHO < 100) & (WHO > 0), "NV", "CA")
    table = {"patient": WHO, "city": city, "state": state, "start": start}
    table["end"] = start + np.where(WHO == 0, 500, RNG.integers(0, 10, 1600))
    for rules in (), ("seen(city, state)", "start <= end"):
        codec = fit(table, rules=rules)
        (gap,) = next(rule.gaps for rule in codec.rules if rule.kind == "order")
        assert gap.bounds[1] < 20
    drawn = ignorant(codec).to_pandas()
    assert set(drawn.city + drawn.state) == {"RenoNV", "FresnoCA"}


def test_attributes_that_meet_by_chance_in_a_few_people_make_no_rule():
    own = {f"x{j}": RNG.integers(0, 3, 30)[WHO // 7] for j in range(12)}
    assert fit(own | {"patient": WHO // 7}, subject=False).describe_rules()
    assert not fit(own | {"patient": WHO // 7}).describe_rules()


@pytest.mark.parametrize("rows", [3000, 150_000], ids=["counted", "sketched"])
def test_the_codec_does_not_depend_on_the_split(rows):
    who = RNG.integers(0, rows // 2, rows)
    columns = {"patient": pa.array(who, mask=who % 50 == 0), "trade": RNG.zipf(2, rows).astype(str)}
    table, config = (
        pa.table(columns | {"x": RNG.normal(size=rows) + 99 * (who == who[0])}),
        CodecConfig(subject="patient"),
    )
    parts = [TableStats.of(table.take(each), config) for each in np.array_split(RNG.permutation(rows), 3)]
    whole = TableCodec.from_stats(TableStats.of(table, config), config)
    assert stored(TableCodec.from_stats(reduce(TableStats.merge, parts), config)) == stored(whole)
    assert summary(whole).max < 10


@pytest.mark.parametrize("scale", [1, 0.01], ids=["integers", "floats"])
def test_a_number_that_occurs_once_among_frequent_ones_is_not_kept(scale):
    frequent, once = np.split(RNG.choice(np.arange(10**5, 10**6), 30, replace=False) * scale, [20])
    table = {"x": np.r_[frequent.repeat(100), once]}
    codec, drawn = fit(table), again(table, 20)["x"].to_numpy()
    assert set(frequent) <= set(drawn) and np.isin(drawn, once).sum() <= 1
    bins = codec.columns[0].mixture.components
    assert not np.isin(once, [bins.at(0), bins.at(bins.count - 1), bins.at(bins.count // 2)]).any()
    assert not any(f"{each:g}" in stored(codec) for each in once)

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
import torch
from roundtrips import again, distance, fit, ignorant, redrawn, stored, summary

N = 20_000


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(
    "kind",
    [
        *(pa.int8(), pa.uint8(), pa.int32(), pa.uint64(), pa.float16(), pa.float32(), pa.float64()),
        *(pa.decimal32(5, 2), pa.decimal128(12, 2), pa.decimal128(38, 18), pa.decimal256(50, 3)),
        *(pa.duration("ms"), pa.time32("s"), pa.time64("us")),
    ],
    ids=str,
)
def test_types_nulls_and_values_come_back(kind, rng):
    values = [None if rng.random() < 0.2 else int(x) for x in rng.integers(0, 30, 2000)]
    table = pa.table(
        {"x": pa.array(values, pa.float32()).cast(kind) if kind == pa.float16() else pa.array(values, kind)}
    )
    assert again(table).equals(table)


def test_integers_too_large_for_a_float_keep_every_digit(rng):
    recurring = 2**62 + rng.integers(0, 500, N) * 2 + 1
    assert set(redrawn(recurring, columns={"x": "number"})) == set(recurring)
    one_offs = 2**60 + rng.integers(0, 10**7, N)
    drawn = redrawn(one_offs)
    assert distance(drawn - 2**60, one_offs - 2**60) < 0.01
    assert np.mean(drawn % 2) == pytest.approx(0.5, abs=0.02)
    unsigned = np.uint64(2**64 - 1) - rng.integers(0, 9, N).astype(np.uint64)
    assert np.array_equal(redrawn(unsigned), unsigned)


def test_recurring_decimals_keep_more_digits_than_a_float_has(rng):
    table = pa.table({"x": pa.array([Decimal(10**24 + int(x)) for x in rng.integers(0, 9, 500)], pa.decimal128(38, 0))})
    assert again(table).equals(table)
    codec = fit(table)
    assert ignorant(codec, 1, codec.condition({"x": str(10**24 + 3)}, 1))["x"][0].as_py() == 10**24 + 3


@pytest.mark.parametrize(
    ("step", "places"), [(1, 2), (50, 0), (25, 2), (60, 0), (1, 12)], ids=["cents", "fifties", "quarters", "60", "tiny"]
)
def test_each_column_keeps_its_step(step, places, rng):
    ticks = np.rint(rng.lognormal(9, 1, N)) * step
    drawn = redrawn(ticks / 10**places)
    drawn_ticks = np.rint(drawn * 10**places)
    assert np.array_equal(drawn_ticks / 10**places, drawn)
    assert np.gcd.reduce(drawn_ticks.astype(int)) == step
    assert distance(drawn_ticks, ticks) < 0.005


def test_float32_keeps_its_cents(rng):
    drawn = redrawn(rng.lognormal(3, 1, N).round(2).astype(np.float32))
    assert np.array_equal(drawn.astype(float).round(2).astype(np.float32), drawn)


def test_a_step_need_not_start_at_zero_nor_hold_for_a_sentinel(rng):
    values = np.where(rng.random(N) < 0.1, -2, rng.integers(0, 10**5, N) * 10 + 9)
    drawn = redrawn(values)
    assert np.array_equal(drawn == -2, values == -2)
    assert set(drawn[drawn != -2] % 10) == {9}


@pytest.mark.parametrize("scale", [1e-200, 1e-9, 1.0, 1e300])
def test_unrounded_floats_stay_unrounded_and_new(scale, rng):
    values = rng.normal(size=N) * scale
    drawn = redrawn(values)
    assert distance(drawn, values) < 0.005
    assert len(set(drawn)) > 0.99 * N
    assert np.isin(drawn, values).mean() < 0.002


@pytest.mark.parametrize("rows", [N, 300_000], ids=["counted exactly", "sketched"])
def test_round_amounts_keep_their_shares(rows, rng):
    steps = rng.choice([1, 100, 1000], rows, p=[0.6, 0.25, 0.15])
    values = (rng.lognormal(13, 1, rows) // steps * steps).astype(int)
    drawn = redrawn(values)
    for step in (2, 10, 100, 500, 1000):
        assert np.mean(drawn % step == 0) == pytest.approx(np.mean(values % step == 0), abs=0.012)


def test_a_few_fractions_among_whole_numbers_stay_few(rng):
    values = rng.integers(0, 5000, N) + (rng.random(N) < 0.02) * rng.random(N)
    assert np.mean(redrawn(values) % 1 > 0) == pytest.approx(0.02, abs=0.004)


@pytest.mark.parametrize("rows", [N, 300_000], ids=["counted exactly", "sketched"])
def test_spikes_are_exact_and_tails_are_kept(rows, rng):
    zeros = np.where(rng.random(rows) < 0.7, 0, rng.lognormal(5, 2, rows))
    middle = np.where(rng.random(rows) < 0.3, 40.123456789, rng.normal(40, 10, rows))
    drawn = again({"zeros": zeros, "middle": middle})
    assert np.array_equal(drawn["zeros"].to_numpy() == 0, zeros == 0)
    assert np.array_equal(drawn["middle"].to_numpy() == 40.123456789, middle == 40.123456789)
    levels = [0.9, 0.99, 0.998]
    assert np.quantile(drawn["zeros"], levels) == pytest.approx(np.quantile(zeros, levels), rel=0.08)


def test_amounts_that_recur_do_so_at_their_rates(rng):
    prices = rng.lognormal(4, 1, 300).round(2)
    values = np.where(rng.random(N) < 0.6, rng.choice(prices, N), rng.lognormal(4, 1, N).round(2))
    drawn = redrawn(values, copies=10)
    rates, drawn_rates = ((each[:, None] == prices).mean(0) for each in (values, drawn))
    assert drawn_rates.sum() == pytest.approx(rates.sum(), abs=0.005)
    assert np.abs(drawn_rates - rates).sum() < 0.03


def test_values_near_the_threshold_of_recurring_are_not_favoured(rng):
    values = rng.integers(0, N // 4, N)
    recurring = np.flatnonzero(np.bincount(values) >= 5)
    assert np.isin(redrawn(values), recurring).mean() == pytest.approx(np.isin(values, recurring).mean(), abs=0.012)


def test_skewed_counts_are_whole_and_in_range(rng):
    values = rng.negative_binomial(1, 0.02, N)
    drawn = ignorant(fit({"x": values}), 50_000)["x"].to_numpy()
    assert drawn.dtype == np.int64
    assert values.min() <= drawn.min() and drawn.max() <= values.max()


def test_the_outermost_cell_decays_and_its_bound_piles_up_nothing(rng):
    values = rng.exponential(size=200_000)
    codec = fit({"x": values}, bits=4)
    last = codec.encode(pa.table({"x": values}))[:, 0] == 15
    drawn = codec.decode(np.full((N, 1), 15, np.int32), rng)["x"].to_numpy()
    assert distance(drawn, values[last]) < 0.03
    assert len(set(drawn)) == N


def test_nothing_is_drawn_in_the_gap_between_clusters(rng):
    values = rng.random(N) + 1000 * (rng.random(N) < 0.377)
    drawn = redrawn(values)
    assert not ((drawn > 1.1) & (drawn < 999.9)).any()


def test_cells_fill_their_bits_are_finer_in_the_tails_and_end_with_null(rng):
    table = pa.table({"x": pa.array(rng.normal(size=N), mask=rng.random(N) < 0.9), "y": rng.normal(size=N)})
    codec = fit(table, bits=6)
    sparse, full = codec.layout.fields
    assert (sparse.size, sparse.ordered, full.size, full.ordered) == (64, 63, 64, 64)
    assert sparse.prior[-1] == table["x"].null_count / N
    assert full.prior[0] < full.prior[32] / 10
    assert [each.null_count for each in again(table).columns] == [table["x"].null_count, 0]


@pytest.mark.parametrize("rows", [500, 100_000], ids=["counted exactly", "sketched"])
@pytest.mark.parametrize("kind", [int, float])
def test_the_most_extreme_values_are_in_no_sample_file_or_notice(rows, kind, rng):
    values = rng.normal(500_000, 50_000, rows).astype(kind)
    values[:3] = [987_654_321, 87_654_321, -7_654_321]
    codec, ranked = fit({"x": values}), np.sort(values)
    drawn = ignorant(codec, 100_000)["x"].to_numpy()
    assert ranked[3] < drawn.min() and drawn.max() < ranked[-4]
    text = stored(codec) + repr(codec.describe())
    assert not any(repr(value) in text for value in np.r_[ranked[:4], ranked[-4:]].tolist())
    assert max(np.abs(codec.columns[0].bounds)) < 10**6


def test_a_lone_value_in_an_empty_or_constant_column_is_withheld():
    table = pa.table({"sparse": [123_456_789] + [None] * 99, "flat": [123_456_789] + [0] * 99})
    assert again(table).to_pydict() == {"sparse": [None] * 100, "flat": [0] * 100}
    assert "123456789" not in stored(fit(table))


def test_min_count_one_keeps_the_whole_range(rng):
    values = np.r_[rng.integers(0, 4, 200), 1000]
    assert np.array_equal(redrawn(values, min_count=1), values)


def test_infinities_join_the_tails_and_nan_is_null(rng):
    values = np.r_[rng.normal(size=1000), np.inf, -np.inf, 1e300, np.nan]
    drawn = again({"x": values})["x"].to_pylist()[-4:]
    assert 2 < drawn[0] < 4 and -4 < drawn[1] < -2 and 2 < drawn[2] < 4 and drawn[3] is None
    assert "Infinite values are drawn from the finite tail: x (2 rows)." in fit({"x": values}).notices


def test_the_published_grid(rng):
    values = rng.normal(size=N)
    codec = fit({"x": values}, grid="uniform", half_width=2.0, bits=3, gray=False)
    cells = codec.encode(pa.table({"x": np.r_[values, -2, 0, 2]}))[:, 0]
    assert np.array_equal(cells, np.r_[np.floor((values + 2) / 0.5).clip(0, 7), 0, 4, 7])
    assert np.array_equal(codec.layout.to_bits(cells[:, None]) @ [1, 2, 4], cells)
    drawn = codec.decode(np.full((N, 1), 6, np.int32), rng)["x"]
    assert distance(drawn, np.linspace(1, 1.5, N)) < 0.012
    assert summary(codec).withheld == np.sum(np.abs(values) > 2)
    assert "clipped" in codec.notices[0]


def test_the_uniform_grid_covers_the_range_and_keeps_integers_whole(rng):
    values = rng.integers(10, 42, N)
    assert np.array_equal(
        fit({"x": values}, grid="uniform", bits=3).encode(pa.table({"x": values}))[:, 0], (values - 10) // 4
    )
    assert set(redrawn(values, grid="uniform", bits=3)) == set(values)


def test_zero_keeps_its_cell_in_a_process_that_flushes_subnormal_numbers(rng):
    values = np.where(rng.random(N) < 0.3, 0, rng.lognormal(0, 1, N))
    torch.set_flush_denormal(True)
    try:
        drawn = redrawn(values)
    finally:
        torch.set_flush_denormal(False)
    assert np.array_equal(drawn == 0, values == 0)

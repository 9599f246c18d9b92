import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from qtd_ray.models.paper.theory import Partition, theorem


@pytest.mark.parametrize(
    ("bits", "tolerance", "calls"),
    [
        *[(10, 0.01, 289), (64, 0.01, 2380), (256, 0.01, 11_094), (2048, 0.01, 107_736)],
        *[(10, 0.001, 392), (64, 0.001, 3034), (256, 0.001, 13_731), (2048, 0.001, 128_831)],
    ],
)
def test_algorithm_2_expects_the_tabulated_calls(bits, tolerance, calls):
    assert round(Partition.for_tolerance(bits, tolerance).calls) == calls


@given(st.integers(1, 10_000), st.floats(1e-9, 0.999))
def test_the_segments_run_from_the_horizon_to_the_stop_under_lemma_3_3s_bound(bits, tolerance):
    partition = Partition.for_tolerance(bits, tolerance)
    times = np.array(partition.times)
    assert (times[0], times[-1]) == (partition.horizon, tolerance / bits)
    assert times[:-2] / times[1:-1] == pytest.approx(1.5)
    assert 1 < times[-2] / times[-1] <= 1.5 + 1e-6
    assert (partition.rates >= bits / np.tanh(times[1:])).all()


def test_lemma_f_2_understates_the_calls():
    partition = Partition.for_tolerance(64, 0.01)
    horizon, depth = partition.horizon, -math.log(partition.stop_time)
    assert 2 * 64 * (horizon + depth) < partition.calls < 2 * 64 * (horizon + 1.24 * depth)


@pytest.mark.parametrize("epsilon", [0.3, 0.1, 0.01])
def test_the_histogram_of_a_normal_is_within_lemma_3_1s_bound(epsilon):
    grid, _ = theorem(1, sigma=1, smoothness=1, second_moment=1, epsilon=epsilon)
    half_width = math.sqrt(2 * math.log(2 / epsilon))
    widest = epsilon / (2 * (half_width + 2))
    assert grid.half_width == pytest.approx(half_width)
    assert widest / 2 < grid.cell_width <= widest

    fine = np.diff(norm.cdf(np.linspace(-half_width, half_width, 16 * grid.cells + 1))).reshape(grid.cells, 16)
    histogram = fine.mean(1, keepdims=True) / fine.sum()
    assert (np.abs(histogram - fine).sum() + 1 - fine.sum()) / 2 <= 3 * epsilon


@pytest.mark.parametrize("bad", [{"sigma": 0}, {"smoothness": -1}, {"second_moment": math.nan}, {"epsilon": 1}])
def test_an_impossible_constant_is_refused_by_name(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        theorem(**{"dimensions": 2, "sigma": 1, "smoothness": 1, "second_moment": 2, "epsilon": 0.1} | bad)

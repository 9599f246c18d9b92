import numpy as np
import pytest

from qtd_ray.codec.numbers.mixture import Mixture, Progressions


@pytest.fixture
def mixture():
    """Cell 0: 0.1, 0.2 and 0.3, and 0.2 once more. Cell 1: the stretch from 1 to 3, and 2 itself."""
    tenths = Progressions.lattice(np.array([0.05]), np.array([0.3]), 1, places=1)
    components = Progressions.concatenate(
        [tenths, Progressions.single(np.array([0.2, 2.0])), Progressions.continuous(np.ones(1), np.full(1, 3.0))]
    )
    return Mixture.of(components, np.array([0, 0, 1, 1]), np.array([3.0, 1.0, 2.0, 6.0]), 2)


@pytest.mark.parametrize("batch", [100, 40_000], ids=["searched", "guided"])
def test_draws_follow_the_masses(mixture, batch):
    rng = np.random.default_rng(0)
    drawn = np.concatenate([mixture.draw(np.arange(batch) % 2, rng) for _ in range(40_000 // batch)])
    assert [np.mean(drawn[::2] == x) for x in (0.1, 0.2, 0.3)] == pytest.approx([0.25, 0.5, 0.25], abs=0.01)
    assert [np.mean(drawn[1::2] == 2), np.mean(drawn[1::2] < 1.5)] == pytest.approx([0.25, 0.1875], abs=0.01)


def test_a_range_keeps_the_mass_that_lies_in_it_ends_included(mixture):
    assert mixture.within(0.2, 2.0).totals == pytest.approx([3, 5])
    assert mixture.within(0.3, 0.9).bounds == (0.3, 0.3)


def test_the_likelihood_is_a_probability_or_else_a_density(mixture):
    values, cells = np.array([0.1, 0.2, 0.25, 2.0, 2.5, 4.0]), np.array([0, 0, 0, 1, 1, 1])
    assert mixture.likelihood(values, cells) == pytest.approx([0.25, 0.5, 0, 0.375, 0.375, 0])

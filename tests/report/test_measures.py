"""Each measure against an independent reference."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score

from qtd_ray.report import fidelity, memorisation, neighbours, predictability
from qtd_ray.report.rows import Facet, Tables
from qtd_ray.report.terms import Terms

FACETS = (Facet("x"), Facet("y"), Facet("c", labels=("a", "b", "c")), Facet("d", labels=("a", "b", "c")))


def draw(rng, rows, tie=1.0):
    x = rng.normal(size=rows)
    y = np.where(rng.random(rows) < 0.2, np.nan, (tie * x + rng.normal(size=rows)).round(1))
    c = np.digitize(tie * x + rng.normal(size=rows), [-1, 0.5])
    return np.array([x, y, c, np.where(rng.random(rows) < tie / 2, c, rng.integers(3, size=rows))])


def tables_of(*parts):
    stacked = list(zip(FACETS, np.hstack(parts), strict=True))
    return Tables.split(stacked, [part.shape[1] for part in parts], np.random.default_rng(0))


def total_variation(a, b):
    return a.value_counts(normalize=True).sub(b.value_counts(normalize=True), fill_value=0).abs().sum() / 2


def test_shape_and_trend_match_scipy_and_pandas():
    rng = np.random.default_rng(0)
    parts = draw(rng, 700), draw(rng, 500, tie=0.3)
    tables, (a, b) = tables_of(*parts), (pd.DataFrame(part.T) for part in parts)
    shape = [stats.ks_2samp(a[j].dropna(), b[j].dropna()).statistic for j in (0, 1)]
    shape += [total_variation(a[j], b[j]) for j in (2, 3)]
    assert fidelity.shape(tables).each == pytest.approx(100 * np.array(shape))

    trend = [abs(a[0].corr(a[1]) - b[0].corr(b[1])) / 2]
    for j in (0, 1):
        edges = np.histogram_bin_edges(a[j].dropna(), 10)[1:-1]
        a[j], b[j] = (np.where(part[j].isna(), -1, np.digitize(part[j], edges)) for part in (a, b))
    trend += [total_variation(a[list(pair)], b[list(pair)]) for pair in itertools.combinations(range(4), 2)][1:]
    assert fidelity.trend(tables).each == pytest.approx(100 * np.array(trend))


def test_associations_are_spearman_and_cramer():
    real = draw(np.random.default_rng(0), 5000)
    tables = tables_of(real, real)
    found = fidelity.associations(tables.real, tables.numbers)
    assert found == pytest.approx(found.T)
    assert found[0, 1] == pytest.approx(stats.spearmanr(real[0], real[1], nan_policy="omit").statistic, abs=0.002)
    assert found[2, 3] == pytest.approx(stats.contingency.association(pd.crosstab(real[2], real[3])), abs=0.002)


@pytest.mark.parametrize("rows", [100, 4000])
def test_the_error_expected_of_fresh_rows_follows_their_number(rows):
    rng = np.random.default_rng(0)
    errors = [fidelity.shape(tables_of(draw(rng, 2000), draw(rng, rows), draw(rng, 500))) for _ in range(30)]
    assert np.mean([each.fresh for each in errors]) == pytest.approx(np.mean([each.mean for each in errors]), rel=0.15)


@pytest.mark.parametrize("coarse", [False, True], ids=["distinct rows", "many equal rows"])
def test_memorised_is_zero_for_fresh_rows_within_its_stated_noise(coarse):
    rng, found = np.random.default_rng(0), []
    for _ in range(150):
        tables = tables_of(*(draw(rng, rows).round(0 if coarse else 9) for rows in (400, 400, 100)))
        found.append(memorisation.nearest(tables, tables.holdout))
    scores = np.array([each.memorised / each.noise for each in found])
    assert scores.mean() == pytest.approx(0, abs=0.25)
    assert scores.std() == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_searching_by_blocks_finds_the_share_of_near_copies(share, monkeypatch):
    monkeypatch.setattr(neighbours, "_BLOCK_ROWS", 1000)
    rng = np.random.default_rng(0)
    real, synthetic = draw(rng, 8000), draw(rng, 4000)
    copied = int(share * 4000)
    synthetic[:, :copied] = real[:, :copied] + [[1e-5], [0], [0], [0]]
    tables = tables_of(real, synthetic, draw(rng, 8000))
    assert memorisation.nearest(tables, tables.holdout).memorised == pytest.approx(share, abs=0.05)
    assert memorisation.copies(tables)[0].synthetic == 0


def test_copies_match_nulls_and_both_zeros_but_not_swapped_values():
    real = np.array([[0.0, np.nan, 0, 0], [1, 2, 0, 0]]).T
    synthetic = np.array([[-0.0, -np.nan, 0, 0], [2, 1, 0, 0], [-1, -2, 0, 0], [1, 2, 0, 1]]).T
    assert memorisation.copies(tables_of(real, synthetic))[0].synthetic == 0.25


def test_the_two_nearest_rows_are_those_of_a_full_search():
    rng = np.random.default_rng(0)
    tables = tables_of(draw(rng, 300), draw(rng, 50))
    real, queries = tables.real.ranks, tables.synthetic.ranks
    every = np.array([neighbours.distances(real, query[:, None], tables.numbers) for query in queries.T])
    assert np.array_equal(neighbours.search(real, queries, tables.numbers, count=2), every.argsort(axis=1)[:, :2].T)


def test_predictability_is_that_of_a_regression_for_each_column():
    rng = np.random.default_rng(0)
    terms = Terms.of(tables := tables_of(draw(rng, 4000), draw(rng, 4000, tie=0.3), draw(rng, 4000)))
    found = next(each for each in predictability.of_each(terms) if each.name == "c")
    own, test = terms.facets == 2, np.nan_to_num(terms.matrix(tables.holdout), nan=0.5).T
    for score, rows in (found.real, tables.real), (found.synthetic, tables.synthetic):
        x = np.nan_to_num(terms.matrix(rows), nan=0.5).T
        guess = LinearRegression().fit(x[:, ~own], x[:, own]).predict(test[:, ~own])
        # The report's model also bends its lines, which explains a little more.
        assert 0 <= score - r2_score(test[:, own], guess, multioutput="variance_weighted") < 0.04

"""Propagation and repair, against every row of a small layout."""

from itertools import product

import numpy as np
import pytest

from qtd_ray.bits import FREE, BitLayout, Evidence, Exclusion, Field
from qtd_ray.codec.propagation import BindingExclusion, Constraints, Domains

FIELDS, CELLS = 5, 3
EVERY_ROW = np.array(list(product(range(CELLS), repeat=FIELDS)), np.int32)


def layout_of(*exclusions):
    return BitLayout((Field(np.full(CELLS, 1 / CELLS)),) * FIELDS, exclusions)


def obeying(layout, cells):
    return ~np.any([each.broken_by(cells) for each in layout.exclusions], axis=0)


@pytest.fixture(params=range(8))
def case(request):
    """Random exclusions of two or three fields, and evidence that some row which obeys them meets."""
    rng = np.random.default_rng(request.param)
    fields = (rng.choice(FIELDS, rng.integers(2, 4), replace=False).tolist() for _ in range(8))
    layout = layout_of(*(Exclusion({j: rng.permutation(CELLS) < rng.integers(1, 3) for j in own}) for own in fields))
    rows = rng.choice(EVERY_ROW[obeying(layout, EVERY_ROW)], 100)
    weights = {1: np.float32((rng.random((100, CELLS)) < 0.5) | (np.arange(CELLS) == rows[:, [1]]))}
    return layout, rows, Evidence(np.where(rng.random(rows.shape) < 0.3, rows, FREE), weights)


def test_propagation_keeps_every_cell_that_some_row_can_have(case):
    layout, rows, evidence = case
    domains = Domains.of(evidence)
    assert not Constraints(layout.exclusions).propagate(domains, domains.limited)
    assert len(domains.allowed) > 1
    assert all(allowed[np.arange(100), rows[:, j]].all() for j, allowed in domains.allowed.items())


def test_repair_changes_only_broken_rows_and_keeps_to_the_evidence(case):
    layout, _, evidence = case
    rng = np.random.default_rng(0)
    drawn = rng.choice(EVERY_ROW, 100)
    drawn[:, 1] = evidence.weights[1].argmax(1)
    drawn = np.where(evidence.cells == FREE, drawn, evidence.cells)
    repaired = Constraints(layout.exclusions).repair(drawn, evidence, layout, rng)
    assert obeying(layout, repaired).all() and evidence.weights[1][np.arange(100), repaired[:, 1]].all()
    assert (repaired == drawn)[(evidence.cells != FREE) | obeying(layout, drawn)[:, None]].all()


def test_where_not_all_can_hold_a_declared_exclusion_does():
    first = np.arange(CELLS) == 0
    layout = layout_of(Exclusion({0: first, 1: ~first}), BindingExclusion({1: first, 2: first}, rule="declared"))
    given = Evidence(np.array([[0, FREE, 0, FREE, FREE]], np.int32))
    assert Constraints(layout.exclusions).repair(EVERY_ROW[:1], given, layout, np.random.default_rng(0))[0, 1] > 0

"""The shortcuts keep the law, and take less of the model. Here the model is an exact sampler of a known law."""

import copy
import multiprocessing
import pickle

import numpy as np
import pytest
from laws import Law, normalised

from qtd_ray.bits import FREE, Evidence
from qtd_ray.shortcuts import Stock, filtered, incomplete_only

_a, _b, _c = np.indices((3, 4, 2))
LAW = normalised((0.05 + (_a == _b % 3)) * (0.05 + (_c == (_b > 0))))
EVERY_ROW, ROWS = np.argwhere(LAW.table >= 0).astype(np.int32), 20_000


def conditional(cells, weights):
    chances = LAW.table.ravel() * ((cells == FREE) | (cells == EVERY_ROW)).all(1)
    for j, each in weights.items():
        chances = chances * each[EVERY_ROW[:, j]]
    return chances / chances.sum()


class Sampler:
    def __init__(self):
        self.rng, self.passes = np.random.default_rng(0), []

    def __call__(self, evidence):
        self.passes.append(evidence)
        chances = conditional(evidence.cells[0], {j: each[0] for j, each in evidence.weights.items()})
        return self.rng.choice(EVERY_ROW, len(evidence), p=chances)


@pytest.mark.parametrize(
    ("cells", "weights", "ways"),
    [
        ([FREE, FREE, 1], {}, {"free"}),
        ([FREE, FREE, FREE], {1: [0, 0.5, 1, 1]}, {"free"}),
        ([FREE, FREE, FREE], {1: [0, 1, 1, 1], 2: [1, 0]}, {"free", "told"}),  # rarer than its fields suggest
        ([FREE, FREE, FREE], {0: [1, 0, 0.5]}, {"free"}),  # a diffusion would read it roughly
        ([1, FREE, FREE], {}, {"told"}),  # resampling costs nothing
        ([2, FREE, 0], {}, {"told"}),  # rare
    ],
)
def test_filtered_rows_follow_the_conditional_law(cells, weights, ways):
    cells, weights, draw = np.int32(cells), {j: np.float32(each) for j, each in weights.items()}, Sampler()
    evidence = Evidence(cells[None], {j: each[None] for j, each in weights.items()}).resized(ROWS)
    rows = filtered(draw, evidence, LAW.layout, True, ROWS, np.random.default_rng(1))
    law = Law(conditional(cells, weights).reshape(LAW.table.shape))
    assert len(rows) == ROWS and law.distance(rows) <= law.noise(ROWS)
    assert {"free" if each.is_empty else "told" for each in draw.passes} == ways
    assert max(map(len, draw.passes)) <= ROWS


def test_only_incomplete_rows_are_drawn():
    draw, cells = Sampler(), np.int32([[0, 1, 1], [2, FREE, 1], [1, 3, 0]])
    rows = incomplete_only(draw, Evidence(cells))
    assert [*map(len, draw.passes)] == [1] and (rows >= 0).all() and np.array_equal(rows[cells >= 0], cells[cells >= 0])


class Numberer:
    """Each row that it draws is a new number."""

    def __init__(self, first=0):
        self.next, self.passes = first, []

    def __call__(self, evidence):
        self.passes.append(len(evidence))
        self.next += len(evidence)
        return np.arange(self.next - len(evidence), self.next)[:, None].repeat(3, 1)


def take(stock, draw, rows=1, sampler="exact"):
    return stock.take(sampler, draw, Evidence.none(LAW.layout, rows))[:, 0].tolist()


def test_the_stock_hands_out_each_row_once_and_in_few_passes():
    stock, draw, sizes = Stock(), Numberer(), np.random.default_rng(0).integers(1, 10, 1000).tolist()
    taken = [take(stock, draw, rows) for rows in sizes]
    assert [*map(len, taken)] == sizes and len({row for each in taken for row in each}) == sum(sizes)
    assert draw.passes[0] == sizes[0] and len(draw.passes) < 20


def test_no_copy_no_forked_process_and_no_other_sampler_repeats_a_row_of_the_stock():
    stock, draw = Stock(), Numberer()
    assert [take(stock, draw) for _ in range(4)] == [[0], [1], [2], [3]] and draw.next > 5
    copies = pickle.loads(pickle.dumps(stock)), copy.deepcopy(stock)
    assert [take(each, Numberer(100)) for each in copies] == [[100], [100]]
    assert take(stock, Numberer(100), sampler="fast") == [100]
    fork = multiprocessing.get_context("fork")
    queue = fork.SimpleQueue()
    (child := fork.Process(target=lambda: queue.put(take(stock, Numberer(100))))).start()
    assert queue.get() == [100] and take(stock, draw) == [4]
    child.join()

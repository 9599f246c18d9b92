"""The order of service. The model's thread is held while requests queue, so no test depends on timing."""

import threading
from contextlib import contextmanager

import pytest

from qtd_ray import Request, SampleConfig
from qtd_ray.cluster.serve.batcher import Batcher

FAST = SampleConfig("fast")


@pytest.fixture
def passes():
    """The rows of each request in each pass so far."""
    return []


class Queue:
    """A batcher that takes requests of one block, and whose thread can be held."""

    def __init__(self, model, passes):
        self.model, self.passes, self.batcher = model, passes, Batcher(self.compute, model.block_rows)
        self.holding, self.started, self.release = self.block(Request(1)), threading.Event(), threading.Event()

    def block(self, request):
        return next(self.model.blocks(request))

    def submit(self, request, large=False):
        return self.batcher.submit(self.block(request), large=large)

    def compute(self, blocks):
        if blocks == [self.holding]:
            self.started.set()
            self.release.wait()
        else:
            self.passes.append([block.request.rows for block in blocks])
        return self.model.compute(blocks)


@pytest.fixture
def batcher(model, passes):
    return Queue(model, passes)


@contextmanager
def busy(queue):
    queue.batcher.submit(queue.holding)
    queue.started.wait()
    yield
    queue.release.set()


def test_different_sizes_and_conditions_share_a_pass(batcher, passes):
    asked = {1: "A", 7: "B", 30: "C"}
    with busy(batcher):
        answers = [batcher.submit(Request(rows, {"grade": grade})) for rows, grade in asked.items()]
    assert [answer.result()["grade"].to_pylist() for answer in answers] == [["A"], ["B"] * 7, ["C"] * 30]
    assert passes == [[1, 7, 30]]


def test_a_seed_or_another_sampler_gets_its_own_pass(batcher, passes, model):
    requests = [Request(1), Request(2, seed=0), Request(3, config=FAST), Request(4), Request(5, config=FAST)]
    with busy(batcher):
        answers = [batcher.submit(request) for request in requests]
    assert [answer.result() for answer in answers][1] == model.sample(2, seed=0)
    assert passes == [[1, 4], [2], [3, 5]]


def test_a_failure_stays_with_its_request(batcher):
    class Failing(Request):
        def answer(self, drawn):
            raise ValueError("a fault that no check foresaw")

    with busy(batcher):
        before, bad, after = (batcher.submit(kind(2)) for kind in (Request, Failing, Request))
    assert isinstance(bad.exception(), ValueError)
    assert len(before.result()) == len(after.result()) == 2


def test_a_small_request_waits_for_one_large_block_at_most(batcher, passes):
    small = []
    with busy(batcher):
        large = [batcher.submit(Request(rows, config=FAST), large=True) for rows in (300, 301, 302)]
        large[0].add_done_callback(lambda _: small.append(batcher.submit(Request(1))))
    large[-1].result()
    assert passes == [[300], [1], [301], [302]]


def test_endless_small_requests_do_not_starve_a_large_one(batcher, passes):
    def another(_):
        if not large.done():
            batcher.submit(Request(1, config=FAST)).add_done_callback(another)

    with busy(batcher):
        large = batcher.submit(Request(300, config=FAST), large=True)
        another(None)
    large.result()
    assert passes[:2] == [[1], [300]]


def test_a_cancelled_request_is_not_computed(batcher, passes):
    with busy(batcher):
        batcher.submit(Request(9)).cancel()
        kept = batcher.submit(Request(1))
    kept.result()
    assert passes == [[1]]

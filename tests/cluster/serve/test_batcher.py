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


@pytest.fixture
def batcher(model, passes):
    def generate(requests):
        passes.append([request.rows for request in requests])
        return model.generate(requests)

    return Batcher(generate)


@contextmanager
def busy(batcher):
    started, release = threading.Event(), threading.Event()
    batcher.submit(lambda: (started.set(), release.wait()))
    started.wait()
    yield
    release.set()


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
    with busy(batcher):
        before, bad, after = (batcher.submit(Request(2, given)) for given in (None, {"grade": "Z"}, None))
    assert isinstance(bad.exception(), ValueError)
    assert len(before.result()) == len(after.result()) == 2


def test_a_small_request_waits_for_one_large_piece_at_most(batcher, passes):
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

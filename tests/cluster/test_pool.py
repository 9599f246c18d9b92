import os
import time
from concurrent.futures import ThreadPoolExecutor

from qtd_ray.cluster.pool import on_actors
from qtd_ray.cluster.resources import Resources


def test_the_pool_fills_the_cluster_and_shrinks_as_the_work_runs_out(actors, eventually, tmp_path):
    def work(number):
        """Held back until the test has seen each change, so that none of them can be missed."""
        (tmp_path / f"actor-{os.getpid()}").touch()
        while not (tmp_path / ("shrunk" if number == 7 else "grown")).exists():
            time.sleep(0.05)
        return number

    with ThreadPoolExecutor(1) as thread:
        job = thread.submit(lambda: list(on_actors(lambda: work, range(8), Resources(), most=8)))
        try:
            eventually(lambda: len(list(tmp_path.glob("actor-*"))) == 2)
            (tmp_path / "grown").touch()
            eventually(lambda: len(actors("MapWorker")) == 1)
        finally:
            (tmp_path / "grown").touch()
            (tmp_path / "shrunk").touch()
    assert sorted(job.result()) == list(range(8))

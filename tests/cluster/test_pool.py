import os
import time
from concurrent.futures import ThreadPoolExecutor

import ray

from qtd_ray.cluster.pool import on_actors
from qtd_ray.cluster.resources import Resources


def test_the_pool_grows_onto_a_gpu_that_arrives_and_shrinks_as_the_work_runs_out(
    add_node, actors, eventually, tmp_path
):
    def work(number):
        """Held back until the test has seen each change, so that none of them can be missed."""
        (tmp_path / f"actor-{os.getpid()}").touch()
        while not (tmp_path / ("shrunk" if number == 7 else "grown")).exists():
            time.sleep(0.05)
        return number, ray.get_runtime_context().get_node_id(), len(ray.get_gpu_ids())

    nodes = [add_node(num_cpus=1, num_gpus=1)]
    with ThreadPoolExecutor(1) as thread:
        job = thread.submit(lambda: list(on_actors(lambda: work, range(8), Resources(1, 1), most=2)))
        try:
            eventually(lambda: len(list(tmp_path.glob("actor-*"))) == 1)
            nodes.append(add_node(num_cpus=1, num_gpus=1))
            eventually(lambda: len(list(tmp_path.glob("actor-*"))) == 2)
            (tmp_path / "grown").touch()
            eventually(lambda: len(actors("MapWorker")) == 1)
        finally:
            (tmp_path / "grown").touch()
            (tmp_path / "shrunk").touch()
    numbers, places, gpus = zip(*job.result(), strict=True)
    assert sorted(numbers) == list(range(8))
    assert (set(places), set(gpus)) == ({node.node_id for node in nodes}, {1})

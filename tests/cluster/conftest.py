"""One real Ray cluster for all the tests here: on loopback, reporting nothing, with a home folder of its own."""

import os
import secrets
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import torch

SWITCHES = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # For busy machines, on which Ray would give up starting, and its workers would yield to all else.
    "RAY_raylet_start_wait_time_s": "120",
    "RAY_worker_niceness": "0",
    # Starting processes is most of these tests' time: start none in advance, and let them share their bytecode.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    "PYTHONDONTWRITEBYTECODE": "",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "DO_NOT_TRACK": "1",
    "AWS_EC2_METADATA_DISABLED": "true",
}
os.environ.update(SWITCHES)  # Now, since Ray reads some of them when it is imported.


def pytest_collection_modifyitems(items):
    for item in items:
        if "cluster" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.cluster)


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """As Ray's actors have: rounding, and so the odd seeded row, depends on the number of threads."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@contextmanager
def own_home():
    """The variables that give a cluster a home folder and a token of its own."""
    # Not under pytest's own folder: the paths of Ray's Unix sockets must be short.
    with tempfile.TemporaryDirectory(prefix="qtd", dir="/tmp", ignore_cleanup_errors=True) as home:
        (Path(home) / "ray_bootstrap_config.yaml").write_text("{}")  # Or the head asks cloud metadata addresses.
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        yield {"HOME": home, "PATH": path, "RAY_TMPDIR": home, "RAY_AUTH_TOKEN": secrets.token_hex(32)}


@pytest.fixture(scope="module")
def apart(free_port):
    """The environment for a cluster of another shape than the shared one. Its MLflow server is down."""
    with own_home() as variables:
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
        yield inherited | SWITCHES | variables | {"MLFLOW_TRACKING_URI": f"http://127.0.0.1:{free_port()}"}


@pytest.fixture(scope="session")
def cluster(free_port, s3_settings):
    """A `ray.cluster_utils.Cluster` of one node with 2 CPUs and a dashboard, to which this process is connected.

    Subprocesses join it too, through ``RAY_ADDRESS``. Tests give back the CPUs that they take.
    """
    import ray
    from ray._private import ray_constants
    from ray.cluster_utils import Cluster

    from qtd_ray.cluster.runtime import QUICK_PROXY

    with own_home() as variables, pytest.MonkeyPatch.context() as patch:
        patch.setattr(ray_constants, "ENABLE_RAY_CLUSTER", False)
        for name, value in (variables | QUICK_PROXY).items():
            patch.setenv(name, value)
        for name in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS", "MLFLOW_TRACKING_URI"):
            patch.delenv(name, raising=False)
        head = {"num_cpus": 2, "include_dashboard": True, "dashboard_port": free_port()}
        with pytest.MonkeyPatch.context() as moved:
            moved.chdir(variables["HOME"])  # A job with no working directory runs where the head started.
            started = Cluster(initialize_head=True, head_node_args=head | {"dashboard_agent_listen_port": 0})
        try:
            patch.setenv("RAY_ADDRESS", started.address)
            ray.init(started.address, log_to_driver=False)
            yield started
        finally:
            ray.shutdown()
            started.shutdown()


@pytest.fixture
def add_node(cluster):
    """A function that adds a node, such as ``add_node(num_cpus=1, num_gpus=1)``, for the length of one test."""
    added = []

    def add(**resources):
        added.append(cluster.add_node(**resources))
        return added[-1]

    yield add
    for node in added:
        if node in cluster.worker_nodes:
            cluster.remove_node(node)
    cluster.wait_for_nodes()


@pytest.fixture(scope="session")
def actors(cluster):
    """A function that lists the live actors whose class has the given text in its name."""
    from ray.util.state import list_actors

    def alive(name):
        found = list_actors(filters=[("state", "=", "ALIVE")], detail=True, limit=1000)
        return [actor for actor in found if name in actor.class_name]

    return alive


@pytest.fixture(scope="session")
def loans():
    """A table sorted by a key, with dependent columns, gaps, one-off names and one huge amount."""
    rng, rows = np.random.default_rng(0), 12_000
    grade = rng.integers(4, size=rows)
    amount = np.round(np.exp(rng.normal(7 + grade / 2, 0.3)), 2)
    amount[17] = 987654321.0
    officer = np.array(["north", "south", "east", "west"], object)[(grade + (rng.random(rows) < 0.2)) % 4]
    officer[:30] = [f"Zebediah-{i}" for i in range(30)]
    columns = {"loan": np.arange(rows), "grade": np.array(list("ABCD"))[grade], "amount": amount, "officer": officer}
    return pa.table(columns | {"age": pa.array(rng.integers(20, 40, rows) + 5 * grade, mask=rng.random(rows) < 0.1)})

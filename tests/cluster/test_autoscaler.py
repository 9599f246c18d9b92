"""The commands under Ray's real autoscaler, on the cluster of `deployments/rayjob.yaml`. Each starts from no worker."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil
import pytest
import yaml

import qtd_ray
from qtd_ray import read_table, write_table

pytestmark = pytest.mark.cluster

ROOT = Path(__file__).parents[2]
HEAD_ID = "f" * 51 + "00000"


def autoscaling_config(address):
    spec = yaml.safe_load((ROOT / "deployments/rayjob.yaml").read_text())["spec"]["rayClusterSpec"]
    (group,) = spec["workerGroupSpecs"]
    limits = group["template"]["spec"]["containers"][0]["resources"]["limits"]
    worker = {"CPU": int(limits["cpu"]), "GPU": int(limits["nvidia.com/gpu"])}
    stages = "initialization", "setup", "head_setup", "worker_setup", "head_start_ray", "worker_start_ray"
    return {
        "cluster_name": "qtd",
        "provider": {
            "type": "external",
            "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
            "gcs_address": address,
            "head_node_id": HEAD_ID,
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
            "launch_multiple": True,
        },
        "head_node_type": "ray.head.default",
        "available_node_types": {
            "ray.head.default": {"resources": {"CPU": int(spec["headGroupSpec"]["rayStartParams"]["num-cpus"])}},
            "gpu": {"resources": worker, "min_workers": group["minReplicas"], "max_workers": group["maxReplicas"]},
        },
        "max_workers": group["maxReplicas"],
        "upscaling_speed": 1000,
        "auth": {},
        "file_mounts": {},
        "cluster_synced_files": [],
        **{f"{stage}_commands": [] for stage in stages},
    }


@dataclass
class Autoscaled:
    head: psutil.Popen
    file: Path
    environment: dict

    def configure(self, idle_minutes=60, **more_resources):
        """The autoscaler reads its file again in each round."""
        config = autoscaling_config(self.environment["RAY_ADDRESS"]) | {"idle_timeout_minutes": idle_minutes}
        config["available_node_types"]["gpu"]["resources"] |= more_resources
        for node_type in config["available_node_types"].values():
            node_type["node_config"] = {}
        self.file.with_suffix(".new").write_text(json.dumps(config))
        self.file.with_suffix(".new").replace(self.file)

    def workers(self):
        """The worker nodes that are running, counted without asking Ray."""
        tree = {each.pid for each in self.head.children(recursive=True)}
        processes = (each.info | {"pid": each.pid} for each in psutil.process_iter(["name", "status"]))
        return sum(p["pid"] in tree and p["name"] == "raylet" and p["status"] != "zombie" for p in processes) - 1

    def python(self, *arguments):
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(command, env=self.environment, cwd=self.file.parent, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done


@pytest.fixture(scope="module")
def head(apart, eventually, free_port, running):
    port, home = free_port(), Path(apart["HOME"])
    cluster = Autoscaled(None, home / "autoscaler.json", apart | {"RAY_ADDRESS": f"127.0.0.1:{port}"})
    cluster.configure()
    switches = {
        "RAY_FAKE_CLUSTER": "1",
        "RAY_enable_autoscaler_v2": "1",
        "RAY_CLOUD_INSTANCE_ID": HEAD_ID,
        "AUTOSCALER_UPDATE_INTERVAL_S": "1",
    }
    options = f"""--head --block --num-cpus=0 --autoscaling-config={cluster.file} --include-dashboard=false
        --port={port} --ray-client-server-port={free_port()} --dashboard-agent-listen-port=0
        --min-worker-port=0 --max-worker-port=0"""
    with running(["ray", "start", *options.split()], env=apart | switches) as cluster.head:
        eventually((home / "ray" / "ray_current_cluster").exists)
        yield cluster


@pytest.fixture
def autoscaled(head, eventually):
    head.configure(idle_minutes=0.001)
    eventually(lambda: head.workers() == 0)  # So the last command has left no request behind.
    head.configure()
    return head


REFUSED = """
from qtd_ray.cluster.resources import Resources
from qtd_ray.cluster.runtime import connect

with connect():
    print(Resources.choose(cpus=8))
    for resources, workers in (Resources(1, 1), 5), (Resources(1, 2), 1):
        try:
            resources.require(workers)
        except ValueError as error:
            print(error)
"""


def test_what_the_autoscaler_cannot_add_is_refused_and_starts_no_node(autoscaled):
    chosen, too_many, too_large = autoscaled.python("-c", REFUSED).stdout.splitlines()
    assert chosen == "8 CPU"
    assert too_many.startswith("5 worker(s) with 1 CPU and 1 GPU each can never start") and "autoscaler" in too_many
    assert too_large.startswith("1 worker(s) with 1 CPU and 2 GPU each can never start")
    assert autoscaled.workers() == 0


def test_the_training_job_starts_its_gpu_nodes_and_needs_no_mlflow_server(autoscaled, loans, tmp_path):
    write_table(loans[:1000], data := tmp_path / "loans.parquet")
    out = tmp_path / "loans.qtd"
    done = autoscaled.python(ROOT / "jobs/train.py", data, "--workers=2", "--max-steps=10", f"--out={out}")
    assert "Asking the autoscaler for 2 worker(s) with 1 CPU and 1 GPU each" in done.stderr
    assert "training with 2 worker(s)" in done.stderr
    assert "warning: the run was not logged in full to http://127.0.0.1" in done.stderr
    assert autoscaled.workers() == 2
    assert len(qtd_ray.load(out).sample(5)) == 5


GENERATE = """
import pathlib, sys, time
import pyarrow as pa, qtd_ray, ray
from qtd_ray.cluster.generate import generate
from qtd_ray.cluster.ray_private import recount_nodes
from qtd_ray.cluster.runtime import connect

folder = pathlib.Path(sys.argv[1])

class Slow(qtd_ray.Request):
    def answer(self, drawn):
        if self.rows == 1:  # The driver's trial.
            return drawn
        (folder / f"node-{(node := ray.get_runtime_context().get_node_id())}").touch()
        while len(list(folder.glob("node-*"))) < 2:  # The work lasts until a second node has joined in.
            recount_nodes()  # Only sooner than Ray would.
            time.sleep(1)
        return pa.table({"node": [node] * len(drawn), "gpus": [len(ray.get_gpu_ids())] * len(drawn)})

with connect():
    request = Slow((2 << 20) + 2, seed=0, config=qtd_ray.SampleConfig("fast"))
    generate(qtd_ray.load(folder / "model.qtd"), request, folder / "rows")
"""


@pytest.fixture
def tiny_model(loans, tmp_path):
    qtd_ray.fit(loans[:200].select(["grade"]), max_steps=1, seed=0, device="cpu").save(file := tmp_path / "model.qtd")
    return file


def test_generating_starts_a_gpu_node_and_grows_onto_more(autoscaled, tiny_model, tmp_path):
    autoscaled.python("-c", GENERATE, tmp_path)
    rows = read_table(tmp_path / "rows")
    assert (len(rows), rows["gpus"].unique().to_pylist()) == ((2 << 20) + 2, [1])
    assert len(rows["node"].unique()) > 1


def test_the_endpoint_starts_a_gpu_node_and_grows_onto_more(autoscaled, eventually, free_port, running, tiny_model):
    port = free_port()
    command = [sys.executable, "-m", "qtd_ray", "serve", tiny_model, f"--port={port}", "--gpus=1"]
    with (
        running(command, env=autoscaled.environment, stderr=subprocess.PIPE, text=True) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=240, trust_env=False) as http,
        ThreadPoolExecutor(12) as clients,
    ):
        assert any(line.startswith("Serving") for line in server.stderr)
        assert autoscaled.workers() == 1

        def ask_for_more(_):
            return http.post("/sample", json={"rows": 300, "sampler": "euler", "steps": 128}).raise_for_status()

        eventually(lambda: list(clients.map(ask_for_more, range(24))) and autoscaled.workers() > 1)
        server.terminate()  # So that it withdraws its replicas, which would keep their nodes.
        assert server.wait() == 0


NEVER_UP = """
from qtd_ray.cluster import resources
from qtd_ray.cluster.runtime import connect

resources._LAUNCH_SECONDS = 3
with connect():
    try:
        resources.Resources(gpus=1).require(1)
    except TimeoutError as error:
        print(error)
"""


def test_nodes_that_never_come_up_end_in_an_error(autoscaled):
    autoscaled.configure(object_store_memory=1)  # With which no node can start.
    assert "did not start within 3 s" in autoscaled.python("-c", NEVER_UP).stdout

"""One real deployment of `deployments/serve.yaml`, put through its faults in turn."""

import hashlib
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from select import select

import httpx
import pyarrow as pa
import pytest
import ray
import yaml
from ray import serve
from ray.dashboard.modules.serve.sdk import ServeSubmissionClient
from ray.serve.context import _get_global_client

import qtd_ray

SLOW = {"sampler": "euler", "steps": 128}  # So that requests pile up, however fast the machine is.
LIMITS = {"ongoing": 8, "queued": 4, "body_bytes": 100_000}


def version_of(file):
    return hashlib.sha256(file.read_bytes()).hexdigest()[:12]


@dataclass
class Endpoint:
    config: dict
    dashboard: ServeSubmissionClient
    http: httpx.Client

    def deploy(self, model=None, **autoscaling):
        """What `serve deploy` does, without the seconds that it takes to start."""
        (application,) = self.config["applications"]
        if model:
            application["args"]["model"] = str(model)
        application["deployments"] = [{"name": "Sampler", "autoscaling_config": autoscaling}] if autoscaling else []
        self.dashboard.deploy_applications(self.config)

    def status(self):
        return _get_global_client().get_serve_details()["applications"]["qtd"]

    def replicas(self):
        replicas = self.status()["deployments"].get("Sampler", {}).get("replicas", [])
        return [each for each in replicas if each["state"] == "RUNNING"]

    def sample(self, **body):
        return self.http.post("/sample", json={"rows": 1, "sampler": "fast"} | body)

    @contextmanager
    def traffic(self, clients, pause=0.1, **body):
        """Keep asking for the length of the block, and collect every reply."""
        replies, stop = [], threading.Event()

        def client():
            while not stop.wait(pause):
                replies.append(self.sample(**body))

        with ThreadPoolExecutor(clients) as pool:
            running = [pool.submit(client) for _ in range(clients)]
            try:
                yield replies
            finally:
                stop.set()
        for each in running:
            each.result()


@pytest.fixture(scope="module")
def gpu_node(cluster):
    node = cluster.add_node(num_cpus=2, num_gpus=1)
    yield node
    cluster.remove_node(node)


@pytest.fixture(scope="module")
def endpoint(cluster, eventually, gpu_node, model_file, free_port, tmp_path_factory):
    config = yaml.safe_load((Path(__file__).parents[3] / "deployments/serve.yaml").read_text())
    config["proxy_location"] = "HeadOnly"  # These nodes share one machine's ports.
    config["http_options"]["port"] = port = free_port()
    config["applications"][0]["args"] |= {"gpus": None, "limits": LIMITS}
    (copy := tmp_path_factory.mktemp("deployed") / "model.qtd").write_bytes(model_file.read_bytes())
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=240, trust_env=False) as http:
        endpoint = Endpoint(config, ServeSubmissionClient(f"http://{cluster.webui_url}"), http)
        try:
            endpoint.deploy(copy)
            eventually(endpoint.replicas)
            eventually(lambda: http.get("/health").is_success)
            yield endpoint
        finally:
            serve.shutdown()


def test_a_streamed_seeded_reply_has_pythons_rows(endpoint, model):
    asked = {"rows": model.block_rows + 1, "seed": 0, "given": {"grade": "A"}, "sampler": "exact"}
    reply = endpoint.sample(**asked, format="arrow")
    assert pa.ipc.open_stream(reply.content).read_all() == model.sample(**asked)


def test_a_replica_takes_half_a_gpu_where_there_is_one(endpoint, gpu_node):
    assert [each["node_id"] for each in endpoint.replicas()] == [gpu_node.node_id]
    assert ray.available_resources()["GPU"] == 0.5
    scaling = endpoint.status()["deployments"]["Sampler"]["deployment_config"]["autoscaling_config"]
    assert scaling["max_replicas"] == 1  # The other half is kept for a rollout.


def test_the_guards_hold_behind_rays_proxy(endpoint):
    assert endpoint.http.post("/sample", content=b" " * 100_001).status_code == 413
    assert endpoint.http.post("/sample", content=iter([b" " * 60_000] * 2)).status_code == 413
    assert endpoint.sample(rows=10**9).status_code == 422
    assert endpoint.http.get("/schema", headers={"Host": "rebound.example"}).status_code == 403
    assert endpoint.http.get("/schema", headers={"X-Forwarded-For": "192.0.2.1"}).status_code == 403


def test_slow_bodies_leave_room_for_others_and_those_that_stay_are_answered(endpoint, eventually):
    with ExitStack() as stack:
        slow = [
            stack.enter_context(closing(HTTPConnection("127.0.0.1", endpoint.http.base_url.port))) for _ in range(8)
        ]
        for each in slow:
            each.request("POST", "/sample", b"{", {"Content-Length": "2"})
        refused = eventually(lambda: len(ready := select([each.sock for each in slow], [], [], 0)[0]) >= 4 and ready)
        assert endpoint.http.get("/health").is_success and endpoint.sample().is_success
        for each in slow:
            if each.sock not in refused:
                each.send(b"}")
        assert {each.getresponse().status for each in slow} == {200, 503}


def test_a_small_request_passes_a_huge_one(endpoint):
    with endpoint.http.stream("POST", "/sample", json={"rows": 1_000_000}) as huge:
        assert huge.status_code == 200
        assert len(endpoint.sample().json()["rows"]) == 1


def test_overload_gives_503_and_loses_nothing_that_was_accepted(endpoint):
    with ThreadPoolExecutor(48) as pool:
        replies = list(pool.map(lambda seed: endpoint.sample(rows=50, seed=seed, **SLOW), range(48)))
    assert {reply.status_code for reply in replies} == {200, 503}
    assert all(len(r.json()["rows"]) == 50 if r.is_success else "retry-after" in r.headers for r in replies)


def test_metrics_are_rays_and_ours_for_this_application_only(endpoint, eventually):
    assert endpoint.sample().is_success
    text = eventually(
        lambda: "ray_qtd_rows" in (text := endpoint.http.get("/metrics").raise_for_status().text) and text
    )
    assert "ray_serve_deployment_request_counter" in text and "ray_qtd_requests_per_pass_bucket" in text
    assert all(line.startswith("#") or 'application="qtd"' in line for line in text.splitlines())


def test_the_same_model_returns_by_itself_after_its_replica_is_killed_and_its_file_is_gone(
    endpoint, eventually, tmp_path
):
    before = endpoint.sample(seed=0)
    (victim,) = endpoint.replicas()
    file = Path(endpoint.config["applications"][0]["args"]["model"])
    hidden = file.rename(tmp_path / "hidden")
    os.kill(victim["pid"], signal.SIGKILL)
    after = eventually(lambda: (reply := endpoint.sample(seed=0)).is_success and reply)
    hidden.rename(file)
    assert after.content == before.content
    assert [each["pid"] != victim["pid"] for each in endpoint.replicas()] == [True]


def test_replicas_follow_the_load(endpoint, eventually):
    quick = {"upscale_delay_s": 0, "downscale_delay_s": 1, "look_back_period_s": 1, "metrics_interval_s": 0.5}
    endpoint.deploy(min_replicas=1, max_replicas=2, **quick)
    with endpoint.traffic(4, pause=0, **SLOW) as replies:
        eventually(lambda: len(endpoint.replicas()) == 2)
    eventually(lambda: len(endpoint.status()["deployments"]["Sampler"]["replicas"]) == 1)
    assert {reply.status_code for reply in replies} == {200}


def test_a_new_model_rolls_out_with_no_failed_request_and_a_broken_one_does_not(
    endpoint, eventually, awkward, model_file, tmp_path
):
    qtd_ray.fit(awkward, seed=1, max_steps=5, device="cpu").save(new := tmp_path / "new.qtd")
    (broken := tmp_path / "broken.qtd").write_bytes(new.read_bytes()[:1000])
    with endpoint.traffic(3) as replies:
        endpoint.deploy(broken)
        eventually(lambda: endpoint.status()["status"] == "DEPLOY_FAILED")
        assert "not a qtd-ray model" in endpoint.status()["message"]
        assert endpoint.sample().json()["model"] == version_of(model_file)
        endpoint.deploy(new)
        eventually(lambda: replies[-1].headers.get("x-model-version") == version_of(new))
        eventually(lambda: len(endpoint.status()["deployments"]["Sampler"]["replicas"]) == 1)
    assert {reply.status_code for reply in replies} == {200}
    assert {reply.json()["model"] for reply in replies} == {version_of(model_file), version_of(new)}

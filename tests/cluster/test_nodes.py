"""Training on two nodes that share only a link and a disk: each has its own network, mounts and host name."""

import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

import qtd_ray
from qtd_ray.formats.shards import Shards

pytestmark = pytest.mark.cluster

ADDRESSES = "10.77.0.1", "10.77.0.2"
UNSHARE = ["unshare", "--net", "--mount", "--uts"]
STORED_SHARDS = Path(__file__).parents[1] / "stored/v3/shards"


@pytest.fixture(scope="module")
def nodes(apart, running):
    """For each node, a function that runs a command there."""
    probe = [*UNSHARE, "ip", "link", "add", "type", "veth"]
    if subprocess.run(["env", *probe], capture_output=True).returncode:
        pytest.skip("needs Linux, iproute2 and the right to make namespaces")
    home = Path(apart["HOME"])
    (home / "hosts").write_text("127.0.0.1 localhost\n127.0.1.1 debian\n")  # As Debian's installer writes it.
    # The link leads nowhere else, so these nodes may leave loopback.
    environment = apart | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1", "RAY_ADDRESS": f"{ADDRESSES[0]}:6379"}

    def inside(host):
        return ["nsenter", f"--target={host.pid}", "--net", "--mount", "--uts", f"--wd={home}"]

    def runner(host):
        options = {"env": environment, "capture_output": True, "text": True}
        return lambda *command, check=False: subprocess.run([*inside(host), *command], check=check, **options)

    with ExitStack() as stack:
        boot = f"hostname debian && mount --bind {home}/hosts /etc/hosts && ip link set lo up && echo up && sleep 1h"
        hosts = [stack.enter_context(running([*UNSHARE, "sh", "-c", boot], stdout=subprocess.PIPE)) for _ in ADDRESSES]
        assert all(host.stdout.readline() for host in hosts)
        link = f"ip link add link0 type veth peer name link1 netns {hosts[1].pid}"
        runner(hosts[0])(*link.split(), check=True)
        for number, (host, address) in enumerate(zip(hosts, ADDRESSES, strict=True)):
            plug = f"ip address add {address}/24 dev link{number} && ip link set link{number} up"
            runner(host)("sh", "-c", plug, check=True)
        roles = "--head --include-dashboard=false", f"--address={environment['RAY_ADDRESS']}"
        for host, address, role in zip(hosts, ADDRESSES, roles, strict=True):
            start = f"ray start --block {role} --node-ip-address={address} --num-cpus=1 --num-gpus=1".split()
            unbuffered = environment | {"PYTHONUNBUFFERED": "1"}
            node = stack.enter_context(running([*inside(host), *start], env=unbuffered, stdout=subprocess.PIPE))
            assert any(b"Ray runtime started" in line for line in node.stdout)
        yield [runner(host) for host in hosts]


def train(node, shards, out):
    return node(sys.executable, "-m", "qtd_ray", "train", shards, "--workers=2", "--max-steps=50", f"--out={out}")


def test_two_nodes_train_to_the_end(nodes, tmp_path):
    done = train(nodes[0], STORED_SHARDS, out := tmp_path / "model.qtd")
    assert done.returncode == 0, done.stderr
    assert "training with 2 worker(s)" in done.stderr
    assert qtd_ray.load(out).sample(5).schema == Shards.open(str(STORED_SHARDS)).codec.schema


def test_one_workers_error_ends_the_job_with_its_cause(nodes, tmp_path):
    nodes[1]("mount", "-t", "tmpfs", "empty", STORED_SHARDS, check=True)
    try:
        done = train(nodes[0], STORED_SHARDS, tmp_path / "model.qtd")
    finally:
        nodes[1]("umount", STORED_SHARDS, check=True)
    error = done.stderr.splitlines()[-1]
    assert done.returncode == 1
    assert error.startswith(f"error: training failed on the node {ADDRESSES[1]}")
    assert f"{STORED_SHARDS}/codes-00000.arrow does not exist" in error
    assert "a worker failed" not in done.stderr  # Nothing was tried again.

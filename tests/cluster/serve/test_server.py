"""`qtd-ray serve`, and the block behind it."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest
from ray import serve

from qtd_ray.cli import main
from qtd_ray.cluster.ray_private import running_serve
from qtd_ray.cluster.serve import ServeConfig, build_app, serving

KEY = "a-key-of-enough-length"


@contextmanager
def command(*arguments, **environment):
    """The command, once it says that it is serving."""
    argv = [sys.executable, "-m", "qtd_ray", "serve", *map(str, arguments)]
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True, env=os.environ | environment) as process:
        try:
            line = process.stderr.readline()
            assert line.startswith("Serving"), line
            yield process
        finally:
            process.terminate()


def get(port, path, **options):
    return httpx.get(f"http://127.0.0.1:{port}{path}", trust_env=False, timeout=60, **options)


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["missing.qtd"], "missing.qtd"),
        ([__file__], "not a qtd-ray model"),
        (["model.qtd", "--host", "0.0.0.0"], "set QTD_API_KEY"),
        (["model.qtd", "--port", "70000"], "port"),
        (["model.qtd", "--max-rows", "0"], "rows"),
        (["model.qtd", "--min-replicas", "3", "--max-replicas", "2"], "at least 3"),
    ],
)
def test_a_mistake_is_one_line_before_ray_starts(arguments, reason, capsys, monkeypatch):
    monkeypatch.delenv("QTD_API_KEY", raising=False)
    with pytest.raises(SystemExit, match="1"):
        main(["serve", *arguments])
    (line,) = capsys.readouterr().err.splitlines()
    assert reason in line


@pytest.mark.parametrize("as_ray_binds", [False, True])
def test_a_busy_port_is_refused(cluster, model_file, as_ray_binds):
    with socket.create_server(("127.0.0.1", 0), reuse_port=as_ray_binds) as other:
        port = other.getsockname()[1]
        with pytest.raises(OSError, match=f"{port} .*in use"), serving(ServeConfig(str(model_file)), port=port):
            pass
    assert running_serve() is None


def test_replicas_that_can_never_start_are_refused(cluster, model_file):
    with pytest.raises(ValueError, match="can never start"):
        build_app({"model": str(model_file), "gpus": 1})


def test_the_builder_refuses_a_serve_that_listens_beyond_loopback(cluster, model_file, monkeypatch):
    serve.start("Disabled", {"host": "0.0.0.0"})  # The default of a Serve config. With no proxy, nothing listens.
    try:
        monkeypatch.delenv("QTD_API_KEY", raising=False)
        with pytest.raises(ValueError, match="set QTD_API_KEY"):
            build_app({"model": str(model_file)})
        monkeypatch.setenv("QTD_API_KEY", KEY)
        assert isinstance(build_app({"model": str(model_file)}), serve.Application)
    finally:
        serve.shutdown()


def test_on_a_shared_cluster_other_applications_are_left_alone(cluster, model_file, free_port):
    @serve.deployment(ray_actor_options={"num_cpus": 0})
    def theirs():
        return "still here"

    config, port = ServeConfig(str(model_file)), free_port()
    serve.start("HeadOnly", {"host": "127.0.0.1", "port": port})
    try:
        serve.run(theirs.bind(), name="theirs")
        with pytest.raises(ValueError, match="'theirs' is in the way"), serving(config, port=port):
            pass
        with pytest.raises(ValueError, match=f"already listens on 127.0.0.1:{port}"), serving(config, port=free_port()):
            pass
        with command(model_file, "--port", port, "--route", "/loans", "--no-likelihood", QTD_API_KEY=KEY) as process:
            assert get(port, "/loans/schema").status_code == 401
            assert get(port, "/loans/schema", headers={"Authorization": f"Bearer {KEY}"}).status_code == 200
            assert get(port, "/loans", follow_redirects=True).url.path == "/loans/"
            assert set(get(port, "/loans/openapi.json").json()["paths"]) & {"/impute", "/likelihood"} == {"/impute"}
            assert get(port, "/loans/page/page.js").status_code == 200
            process.send_signal(signal.SIGTERM)
            assert process.wait() == 0
        assert list(serve.status().applications) == ["theirs"] and get(port, "/").text == "still here"
    finally:
        serve.shutdown()


@pytest.mark.cluster
def test_on_its_own_cluster_an_interrupt_finishes_the_reply_and_frees_the_port(model_file, model, free_port):
    port, rows = free_port(), 3 * model.block_rows
    with command(model_file, "--port", port, RAY_ADDRESS="local", QTD_API_KEY="") as process:
        bulky = {"rows": [{model.codec.schema.names[-1]: None, "note": "x" * 6_000_000}]}  # above gRPC's usual limit
        filled = httpx.post(f"http://127.0.0.1:{port}/impute", json=bulky, trust_env=False, timeout=120).json()
        assert len(filled["rows"][0]["note"]) == 6_000_000
        asked = {"rows": rows, "format": "jsonl"}
        with httpx.stream("POST", f"http://127.0.0.1:{port}/sample", json=asked, trust_env=False, timeout=120) as reply:
            process.send_signal(signal.SIGINT)
            assert reply.read().count(b"\n") == rows
        assert process.wait() == 0
        assert process.stderr.read() == "Finishing the requests under way\n"
    with pytest.raises(httpx.ConnectError):
        get(port, "/health")

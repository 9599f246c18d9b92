import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

EMBEDDED = """
import json, os, pathlib, ray, psutil
from qtd_ray.cluster.runtime import connect

with connect():
    home = ray.get(ray.remote(lambda: {p.name: p.read_text() for p in pathlib.Path.home().iterdir()}).remote())
    sockets = [each for child in psutil.Process().children(recursive=True) for each in child.net_connections()]
    hosts = {address.ip for each in sockets for address in (each.laddr, each.raddr) if address}
    print(json.dumps({"home": home, "hosts": sorted(hosts)}))
"""


@pytest.mark.cluster
def test_the_embedded_cluster_keeps_to_loopback_and_out_of_the_home_folder(free_port, tmp_path):
    (tmp_path / "credentials").write_text("mine")
    plain = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as short:
        (Path(short) / "ray").mkdir()
        # As a killed `ray start` leaves it.
        (Path(short) / "ray" / "ray_current_cluster").write_text(f"127.0.0.1:{free_port()}")
        environment = plain | {"HOME": str(tmp_path), "RAY_TMPDIR": short, "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
        done = subprocess.run([sys.executable, "-c", EMBEDDED], env=environment, capture_output=True, check=True)
    seen = json.loads(done.stdout)
    # The head reads this file, and asks the clouds' metadata addresses only if it is missing.
    assert seen["home"] == {"credentials": "mine", "ray_bootstrap_config.yaml": "{}"}
    assert {host.removeprefix("::ffff:") for host in seen["hosts"]} == {"127.0.0.1"}
    assert [file.name for file in tmp_path.iterdir()] == ["credentials"]

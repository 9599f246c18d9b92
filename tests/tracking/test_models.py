"""The model as other tools meet it: behind a live `mlflow models serve`."""

import datetime as dt
import os
import subprocess
import sys
from pathlib import Path

import httpx
import numpy as np
import pyarrow as pa
import pytest

import qtd_ray
from qtd_ray.tracking.models import package


@pytest.fixture(scope="module")
def invoke(eventually, free_port, running, tmp_path_factory):
    rng, folder, port = np.random.default_rng(0), tmp_path_factory.mktemp("served"), free_port()
    table = {"grade": rng.choice(list("ABC"), 300), "age": rng.integers(20, 30, 300)}
    table["opened"] = [dt.date(2021, 1, int(day)) for day in rng.integers(1, 4, 300)]
    qtd_ray.fit(pa.table(table), max_steps=1, seed=0).save(file := folder / "loans.qtd")
    options = f"--env-manager=local --host=127.0.0.1 --port={port} --model-uri={package(str(file), folder)}"
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    with (
        running(
            ["mlflow", "models", "serve", *options.split()], env=environment, cwd=folder, stderr=subprocess.DEVNULL
        ),
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False) as http,
    ):

        def is_up():
            try:
                return http.get("/ping").is_success
            except httpx.ConnectError:
                return False

        eventually(is_up)
        yield lambda body: http.post("/invocations", json=body)


@pytest.mark.parametrize(
    ("body", "given"),
    [
        ({"instances": [{"grade": "A"}]}, [{"grade": "A"}]),
        ({"instances": [{"grade": "A", "age": None}, {"grade": None, "age": 25}]}, [{"grade": "A"}, {"age": 25}]),
        ({"inputs": [{"grade": "A"}, {"opened": "2021-01-02"}]}, [{"grade": "A"}, {"opened": "2021-01-02"}]),
        ({"inputs": {"grade": ["C", "A"], "age": [25, None]}}, [{"grade": "C", "age": 25}, {"grade": "A"}]),
        ({"inputs": {"grade": "B", "age": 25}}, [{"grade": "B", "age": 25}]),
        ({"inputs": [{}, {}]}, [{}, {}]),
        ({"inputs": [], "params": {"rows": 3}}, [{}, {}, {}]),
        ({"dataframe_records": [{"grade": "A"}, {"age": 25}]}, [{"grade": "A"}, {"age": 25}]),
        ({"dataframe_split": {"columns": ["grade"], "data": [["C"]]}}, [{"grade": "C"}]),
    ],
)
def test_each_partial_row_gets_one_whole_row(invoke, body, given):
    reply = invoke(body)
    assert reply.is_success, reply.text
    for row, partial in zip(reply.json()["predictions"], given, strict=True):
        assert row.items() >= partial.items()
        assert len(row) == 3 and None not in row.values()


@pytest.mark.parametrize(
    ("body", "cause"),
    [({"instances": [{"grad": "A"}]}, "grad"), ({"inputs": {"grade": ["A"], "age": [20, 21]}}, "same length")],
)
def test_a_bad_request_is_refused_with_its_cause(invoke, body, cause):
    reply = invoke(body)
    assert reply.status_code == 400 and cause in reply.text

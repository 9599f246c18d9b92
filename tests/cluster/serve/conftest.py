"""A small model of an awkward table, and its routes on a plain ASGI server: real HTTP without Ray."""

import datetime as dt
import socket
import threading
from contextlib import ExitStack
from decimal import Decimal

import httpx
import numpy as np
import pyarrow as pa
import pytest
import uvicorn

import qtd_ray
from qtd_ray.cluster.serve import Limits
from qtd_ray.cluster.serve.access import Access
from qtd_ray.cluster.serve.api import create_api


@pytest.fixture(scope="session")
def awkward():
    rng, rows = np.random.default_rng(0), 2000
    grade = rng.choice(["A", "B", "C"], rows, p=[0.2, 0.5, 0.3])
    start = dt.datetime(2021, 3, 1, 9, tzinfo=dt.UTC)
    return pa.table(
        {
            "grade": grade,
            "age": np.where(grade == "A", rng.integers(50, 80, rows), rng.integers(18, 50, rows)),
            "income": pa.array(rng.lognormal(10, 0.5, rows).round(2), mask=rng.random(rows) < 0.2),
            "zip": rng.choice(["00123", "02116", "94105"], rows),
            "account": rng.choice([2**62 + 1, 2**62 + 3], rows),
            "balance": pa.array([Decimal("1234567890123456.01") + int(k) for k in rng.integers(3, size=rows)]),
            "opened": pa.array([start + dt.timedelta(hours=int(h)) for h in rng.integers(2000, size=rows)]),
            "ratio": rng.choice([0.5, np.inf, -np.inf], rows),
            "embedding": pa.FixedSizeListArray.from_arrays(rng.normal(size=2 * rows).astype(np.float32), 2),
            "<i>note</i>": rng.choice(["<img src=x onerror=alert(1)>", 'it\'s "so",\nÅ', "=1+1"], rows),
        }
    )


@pytest.fixture(scope="session")
def model(awkward):
    return qtd_ray.fit(awkward, columns={"account": "number"}, seed=0, max_steps=200, device="cpu")


@pytest.fixture(scope="session")
def calls_model():
    """Of times, durations, months, digits, dictionaries and a key that may be empty. No child is over 17."""
    rng, rows = np.random.default_rng(0), 2000
    age, day = rng.integers(8, 80, rows), np.datetime64("2021-03-01") + rng.integers(30, size=rows).astype("m8[D]")
    table = {
        "ticket": pa.array([f"T{row:05}" for row in range(rows)], mask=rng.random(rows) < 0.2),
        "plan": np.where((age < 18) & (rng.random(rows) < 0.9), "child", "adult"),
        "age": age,
        "town": [f"Town {each}" for each in rng.integers(15, size=rows)],
        "at": day + rng.integers(8 * 3600, 18 * 3600, rows).astype("m8[s]"),
        "clock": pa.array(rng.integers(8 * 3600, 18 * 3600, rows) * 10**6, pa.time64("us")),
        "wait": pa.array(rng.integers(3600, size=rows) * 1000, pa.duration("ms")),
        "month": (np.datetime64("2018-01") + rng.integers(36, size=rows).astype("m8[M]")).astype("M8[D]"),
        "size": pa.DictionaryArray.from_arrays(rng.choice(3, rows, p=[0.2, 0.5, 0.3]), [*"SML"], ordered=True),
        "floor": pa.array(rng.integers(1, 4, rows)).dictionary_encode(),
        "due": [
            f"{each:%m%d%Y}"
            for each in (np.datetime64("2020-12-08") + rng.integers(48, size=rows).astype("m8[D]")).tolist()
        ],
        "slot": np.where(rng.random(rows) < 0.1, 9999, 100 * rng.integers(8, 18, rows) + rng.integers(60, size=rows)),
    }
    return qtd_ray.fit(pa.table(table), columns={"due": "MMDDYYYY", "slot": "hhmm"}, seed=0, max_steps=20, device="cpu")


@pytest.fixture(scope="session")
def model_file(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("serve") / "loans.qtd"
    model.save(path)
    return path


@pytest.fixture(scope="module")
def start_api(model):
    """A function that serves a model, with these limits, and gives a client of it."""
    with ExitStack() as stack:

        def start(access=None, compute=None, model=model, **limits):
            api = create_api(model, "v1", Limits(**limits), access or Access(), compute or model.compute)
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            server = uvicorn.Server(uvicorn.Config(api, log_level="critical", timeout_graceful_shutdown=5))
            thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            return stack.enter_context(httpx.Client(base_url=url, timeout=120, trust_env=False))

        yield start


@pytest.fixture(scope="module")
def api(start_api):
    return start_api()


@pytest.fixture(scope="module")
def calls_api(start_api, calls_model):
    return start_api(model=calls_model, rows=300)


@pytest.fixture
def keyed_api(start_api, monkeypatch):
    """A client, and the key that it does not send."""
    monkeypatch.setenv("QTD_API_KEY", key := "a-key-of-enough-length")
    return start_api(Access.from_environment()), key

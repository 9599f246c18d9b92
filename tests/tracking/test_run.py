import socket
import tomllib
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import qtd_ray
from qtd_ray.tracking import Registration, Run, fetch_model

# isort: split
import mlflow  # After qtd_ray.tracking, which turns its telemetry off.


@pytest.fixture(scope="module")
def model_file(tmp_path_factory):
    rng = np.random.default_rng(0)
    table = pa.table({"grade": rng.choice(list("ABC"), 300), "age": rng.integers(20, 30, 300)})
    path = tmp_path_factory.mktemp("model") / "loans.qtd"
    qtd_ray.fit(table, max_steps=10, seed=0).save(path)
    return str(path)


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    return tmp_path_factory.mktemp("store") / "mlflow.db"


@pytest.fixture
def client(database, monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{database}")
    monkeypatch.chdir(tmp_path)
    return mlflow.MlflowClient()


def test_a_job_that_resumes_continues_its_run(client, database, model_file, tmp_path):
    first = Run("job-a", {"workers": 2})
    for step in range(1500):
        first.log(step, {"loss": step / 2})
    failed = first.fail()
    assert client.get_run(failed.run_id).info.status == "FAILED"

    (tmp_path / "state").write_text("weights")
    second = Run("job-a", {"workers": 4})
    second.log(1500, {"loss": 750})
    second.log_checkpoint(lambda: nullcontext(str(tmp_path)))
    record = second.finish(model_file)

    run = client.get_run(record.run_id)
    assert (record.run_id, record.failure, run.info.status) == (failed.run_id, None, "FINISHED")
    assert run.data.params == {"workers": "2"}
    assert sorted(point.step for point in client.get_metric_history(record.run_id, "loss")) == list(range(1501))
    assert [file.path for file in client.list_artifacts(record.run_id, "checkpoint")] == ["checkpoint/state"]
    assert run.info.artifact_uri.startswith((database.parent / "mlruns").as_uri())


def test_a_registered_model_loads_by_uri_and_as_a_pyfunc_without_pickle(client, database, model_file):
    records = [Run(name, {}).finish(model_file, None, Registration.parse("loans@champion")) for name in ("b", "c")]
    assert [record.model for record in records] == ["models:/loans/1", "models:/loans/2"]
    assert int(client.get_model_version_by_alias("loans", "champion").version) == 2
    expected = qtd_ray.load(model_file).sample(20, seed=3)
    for uri in "models:/loans@champion", "models:/loans/1", f"runs:/{records[0].run_id}/model":
        assert qtd_ray.load(uri).sample(20, seed=3) == expected

    pyfunc = mlflow.pyfunc.load_model("models:/loans@champion")
    assert pyfunc.predict(pd.DataFrame(), params={"rows": 20, "seed": 3}).equals(expected.to_pandas())
    completed = pyfunc.predict(pd.DataFrame({"grade": ["C", "A"]}))
    assert completed["grade"].tolist() == ["C", "A"]
    assert completed["age"].between(20, 29).all()
    assert not list(database.parent.rglob("*.pkl"))
    with pytest.raises(OSError, match="cannot fetch models:/loans@nobody"):
        fetch_model("models:/loans@nobody")


def test_artifacts_reach_s3_with_the_packages_that_a_user_has(client, bucket, model_file, monkeypatch):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "in-a-bucket")
    client.create_experiment("in-a-bucket", f"{bucket}/mlflow")
    record = Run("job-e", {}).finish(model_file, None, Registration("stored"))
    assert record.failure is None
    assert client.get_run(record.run_id).info.artifact_uri.startswith("s3://")
    assert Path(fetch_model(record.model)).read_bytes() == Path(model_file).read_bytes()
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert any(each.startswith("boto3") for each in project["dependencies"])


def test_a_run_that_must_keep_its_model_is_refused_at_once_if_it_cannot(client, monkeypatch, tmp_path):
    (tmp_path / "a-file").touch()
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "unwritable")
    client.create_experiment("unwritable", str(tmp_path / "a-file"))
    with pytest.raises(OSError, match=r"cannot log a model to sqlite:.*a-file"):
        Run("job-f", {}, required=True)


def test_an_unreachable_server_is_reported_without_its_password(model_file, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:hunter2@127.0.0.1:{closed.getsockname()[1]}")
        run = Run("job-d", {})
        run.log(1, {"loss": 1.0})
        record = run.finish(model_file)
    assert record.failure
    assert record.model is None
    assert "hunter2" not in repr(record)


def test_looking_up_a_model_creates_no_store(monkeypatch, tmp_path):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(FileNotFoundError, match="set MLFLOW_TRACKING_URI"):
        fetch_model("models:/loans@champion")
    assert not list(Path().iterdir())


@pytest.mark.parametrize("text", ["", "a/b", "loans@", "loans@latest", "loans@v2", "a@b@c"])
def test_a_name_that_the_registry_would_refuse_is_refused_first(text):
    with pytest.raises(ValueError, match="cannot register"):
        Registration.parse(text)

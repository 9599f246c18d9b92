import json
import os
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from ray.util.state import list_jobs

import qtd_ray
from qtd_ray import TrainConfig, write_table
from qtd_ray.cli import main
from qtd_ray.cluster.quantize import quantize
from qtd_ray.cluster.resources import Resources
from qtd_ray.cluster.train import Group, train
from qtd_ray.cluster.watch import Watcher
from qtd_ray.io import storage

# isort: split
import mlflow

JOBS = Path(__file__).parents[2] / "jobs"


@pytest.fixture
def client(cluster, monkeypatch):
    """The store in which jobs with a working directory keep their runs. One serves all tests: each takes seconds."""
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{Path.home() / 'qtd-ray' / 'mlflow.db'}")
    return mlflow.MlflowClient()


def curve(client, run_id, name):
    points = sorted(client.get_metric_history(run_id, name), key=lambda point: point.timestamp)
    return [(point.step, point.value) for point in points]


def submit(*arguments):
    done = subprocess.run(["ray", "job", "submit", *arguments], capture_output=True, text=True, cwd=JOBS.parent)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_two_workers_match_one_process_and_log_nothing_withheld(client, loans, tmp_path, capsys):
    write_table(loans[:10_000], data := tmp_path / "loans.csv")
    out = tmp_path / "loans.qtd"
    main(["train", str(data), f"--out={out}", "--workers=2", "--max-steps=300", "--seed=0", "--register=loans@best"])
    assert {file.name for file in tmp_path.iterdir()} == {
        "loans.csv", "loans.qtd", "loans.qtd.report.html", "loans.qtd.report.json",
    }  # fmt: skip
    assert f"Model:  {out}" in capsys.readouterr().err

    def nats(model):
        return model.nll_bound(loans[10_000:], seed=0).mean()

    alone, untrained = (nats(qtd_ray.fit(data, max_steps=steps, seed=0)) for steps in (300, 1))
    assert abs(nats(qtd_ray.load("models:/loans@best")) - alone) < 0.1 * (untrained - alone)

    run = client.get_run(client.get_model_version_by_alias("loans", "best").run_id)
    assert (run.info.status, run.data.params["seed"], run.data.metrics["workers"]) == ("FINISHED", "0", 2)
    assert curve(client, run.info.run_id, "held_out")[-1][0] == 300
    assert run.data.metrics["report/auc"] == json.loads(Path(f"{out}.report.json").read_text())["scores"]["auc"]
    root = Path(run.info.artifact_uri.removeprefix("file://"))
    files = {str(file.relative_to(root)): file.read_bytes() for file in root.rglob("*") if file.is_file()}
    assert {"report/report.html", "checkpoint/state.safetensors", "model/MLmodel"} <= set(files)
    assert not [name for name in files if name.endswith(".arrow")]
    assert not [name for name, content in files.items() if b"Zebediah" in content or b"987654321" in content]


class Saboteur(Watcher):
    """Commits the next fault once the workers have got well past their start."""

    def __init__(self, *faults):
        self.faults, self.reports = list(faults), 0

    def notice(self, text):
        self.reports = 0

    @contextmanager
    def stage(self, name, total=None):
        def advance(done, note):
            self.reports += name == "Training"
            if self.reports == 4 and self.faults:
                self.faults.pop(0)()

        yield advance


def test_gpu_workers_on_s3_outlive_a_killed_worker_and_a_lost_node(
    cluster, add_node, actors, bucket, client, loans, monkeypatch
):
    monkeypatch.setenv("RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S", "10")  # How long to hope for the lost node.
    nodes, placed = [add_node(num_cpus=1, num_gpus=1) for _ in range(2)], {}
    write_table(loans, f"{bucket}/loans.parquet")
    shards = quantize(f"{bucket}/loans.parquet", f"{bucket}/codes")

    def kill_a_worker():
        workers = actors("RayTrainWorker")
        placed.update({worker.node_id: worker.required_resources for worker in workers})
        os.kill(workers[0].pid, signal.SIGKILL)

    trained = train(
        shards.folder,
        f"{bucket}/loans.qtd",
        training=TrainConfig(max_steps=900, learning_rate=1e-4),
        group=Group(checkpoint_seconds=0),
        watcher=Saboteur(kill_a_worker, lambda: cluster.remove_node(nodes[1], allow_graceful=False)),
    )
    assert set(placed) == {node.node_id for node in nodes}
    assert all(any(name.startswith("GPU") for name in resources) for resources in placed.values())
    steps, workers = zip(*curve(client, trained.record.run_id, "workers"), strict=True)
    assert workers == (2, 2, 1)
    assert 0 == steps[0] < steps[1] < steps[2]
    assert curve(client, trained.record.run_id, "held_out")[-1][0] == 900
    assert len(qtd_ray.load(trained.model).sample(5)) == 5
    assert storage.read_bytes(trained.report).lower().startswith(b"<!doctype html")


def test_a_killed_job_resumes_only_when_asked_and_only_as_it_was(actors, eventually, client, loans, tmp_path):
    write_table(loans, data := tmp_path / "project" / "loans.parquet")
    (data.parent / "train.py").write_text((JOBS / "train.py").read_text())
    command = ["python", "train.py", "loans.parquet", "--workers=1", "--max-steps=700", "--checkpoint-seconds=0"]
    submit("--no-wait", f"--working-dir={data.parent}", "--submission-id=doomed", "--", *command, "--out=kept.qtd")

    # A relative path, and the MLflow store, lie outside the job's temporary copy.
    out = Path.home() / "qtd-ray" / "kept.qtd"
    (driver,) = eventually(
        lambda: [job.driver_info for job in list_jobs(detail=True) if job.submission_id == "doomed" and job.driver_info]
    )
    eventually(lambda: list(out.parent.glob("kept.qtd.work/checkpoints/*/checkpoint_manager_snapshot.json")))
    os.kill(int(driver.pid), signal.SIGKILL)
    eventually(lambda: not actors("RayTrainWorker") and Resources().free() == 2)
    (killed,) = client.search_runs([client.get_experiment_by_name("qtd-ray").experiment_id], "status = 'RUNNING'")

    same = TrainConfig(max_steps=700)
    with pytest.raises(FileExistsError, match="--resume"):
        train(data, out, training=same)
    with pytest.raises(ValueError, match=r"differs in: codec, data, max_steps\."):
        train(loans[1:], out, codec=qtd_ray.CodecConfig(bits=3), training=TrainConfig(max_steps=701), resume=True)
    trained = train(data, out, training=same, group=Group(1), resume=True)

    assert trained.record.run_id == killed.info.run_id
    assert curve(client, trained.record.run_id, "workers")[-1][0] > 0
    assert out.exists()
    assert not Path(f"{out}.work").exists()


def test_the_example_job_runs_as_typed(cluster):
    (Path.home() / "jobs").symlink_to(JOBS)  # The head was started in this folder.
    output = submit("jobs/train.py")
    model = Path.home() / "out" / "model.qtd"
    assert str(model) in output
    assert Path(f"{model}.report.html").exists()
    rows = qtd_ray.load(model).sample(2000, seed=0)
    assert np.corrcoef(rows["cholesterol"], rows["ldl"])[0, 1] > 0.5  # It is 0.9 among the patients.


@pytest.mark.parametrize("name", ["model.qtd.report.html", "model.qtd.report.json"])
def test_a_file_in_the_reports_way_is_refused_before_any_work(cluster, loans, tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(FileExistsError, match=f"{name} is in the way"):
        train(loans, tmp_path / "model.qtd")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_divergence_is_one_line_and_leaves_the_earlier_model(client, loans, tmp_path):
    (out := tmp_path / "loans.qtd").write_text("earlier")
    with pytest.raises(ValueError, match=r"^training diverged"):
        train(loans, out, training=TrainConfig(max_steps=200, learning_rate=1e30), group=Group(1))
    assert out.read_text() == "earlier"


@pytest.mark.parametrize("flags", [["--workers=3"], ["--gpus=1"], ["--cpus=4"]])
def test_more_than_the_cluster_can_have_fails_before_any_work(cluster, tmp_path, capsys, flags):
    with pytest.raises(SystemExit):
        main(["train", f"--out={tmp_path / 'model.qtd'}", *flags])
    assert "can never start" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())

"""People with many rows, and nothing declared, learnt on Ray. `tests/test_privacy.py` has the local side."""

import json
from pathlib import Path

import pyarrow as pa
from people import leaks, visits
from roundtrips import fit, stored

import qtd_ray
from qtd_ray.cluster.train import Group, train

# isort: split
import mlflow


def test_no_identifier_and_no_extreme_is_in_what_the_jobs_write_or_log(cluster, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{Path.home() / 'qtd-ray' / 'mlflow.db'}")
    table, data, out = visits(), tmp_path / "visits", tmp_path / "out"
    table["remark"] = [f"came back about matter {k // 2}" for k in range(len(table))]
    for start in range(0, len(table), 700):  # A person's rows are in several files.
        qtd_ray.write_table(pa.table(table[start : start + 700]), data / f"{start}.parquet")
    trained = train(data, out / "visits.qtd", training=qtd_ray.TrainConfig(seed=0, max_steps=30), group=Group(1))
    model = qtd_ray.load(trained.model)
    assert stored(model.codec) == stored(fit(qtd_ray.read_table(data)))
    assert not leaks(table, model.sample(4000, seed=0, sampler="fast").to_pandas().to_csv())

    run = mlflow.MlflowClient().get_run(trained.record.run_id)
    artifacts = Path(run.info.artifact_uri.removeprefix("file://"))
    files = [file for folder in (out, artifacts) for file in folder.rglob("*") if file.is_file()]
    assert {"visits.qtd", "visits.qtd.report.json", "report.html", "kept.json"} <= {file.name for file in files}
    assert not leaks(table, b"".join(file.read_bytes() for file in files if file.suffix not in (".py", ".pyc")))
    assert not leaks(table, repr(run.data) + capsys.readouterr().err)
    kept = json.loads((artifacts / "kept.json").read_text())
    assert kept == model.codec.kept() and kept["subject"] == run.data.params["subject"] == model.codec.subject
    assert kept["columns"]["diagnosis"]["kept"] == "4 values, as written"
    report = json.loads((out / "visits.qtd.report.json").read_text())
    assert report["subject"] == kept["subject"] and report["files"]["synthetic"] == "out/visits.qtd"
    assert kept["columns"]["remark"]["kind"] == "text" and report["verdict"]["sharing"]["grade"] != "poor"

import json
import os
import signal
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import ray

import qtd_ray
from qtd_ray import ModelConfig, Request, SampleConfig, TrainConfig, read_table, write_table
from qtd_ray.cli import main
from qtd_ray.cluster.generate import generate
from qtd_ray.cluster.resources import Resources

FAST = SampleConfig("fast")


@pytest.fixture(scope="module")
def model(loans):
    return qtd_ray.Synthesizer.fit(
        loans, model=ModelConfig(width=32, depth=1), training=TrainConfig(max_steps=30, seed=0), device="cpu"
    )


def contents(folder):
    return {file.name: (file.stat().st_mtime_ns, file.read_bytes()) for file in folder.iterdir()}


DOOMED_JOB = """
import os, pathlib, signal, sys, time
import qtd_ray
from qtd_ray.cluster.generate import generate
from qtd_ray.cluster.runtime import connect

folder, driver = pathlib.Path(sys.argv[1]), os.getpid()

class Doomed(qtd_ray.Request):
    def answer(self, drawn):
        if self.first_row + self.rows == 100_001:  # In the last part, the job is killed.
            os.kill(driver, signal.SIGKILL)
            time.sleep(600)
        return drawn

request = Doomed(100_001, {"grade": ["A", "C"]}, 7, qtd_ray.SampleConfig("fast"))
with connect():
    generate(qtd_ray.load(folder / "model.qtd", "cpu"), request, folder / "rows", max_workers=2)
"""


def test_after_a_killed_job_a_rerun_mends_what_is_missing_and_outlives_an_actor(actors, eventually, model, tmp_path):
    rows, given, out = 100_001, {"grade": ["A", "C"]}, tmp_path / "rows"
    model.save(tmp_path / "model.qtd")
    assert subprocess.run([sys.executable, "-c", DOOMED_JOB, tmp_path]).returncode == -signal.SIGKILL
    eventually(lambda: not actors("MapWorker"))
    assert not (out / "_SUCCESS").exists()
    # As a crash or a careless copy leaves them: empty, cut short, and whole but of other rows.
    emptied, cut, short, *_ = sorted(out.glob("part-*"))
    emptied.write_bytes(b"")
    cut.write_bytes(cut.read_bytes()[:-100])
    pq.write_table(pq.read_table(short)[:5], short)
    damaged = {emptied.name, cut.name, short.name}
    kept = {name: file for name, file in contents(out).items() if name.startswith("part-") and name not in damaged}

    class Fatal(Request):
        def answer(self, drawn):
            if self.first_row and not (tmp_path / "killed").exists():
                (tmp_path / "killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return drawn

    # One worker in place of two. It is not told the seed, and is killed once in the middle of a part.
    made = generate(model, Fatal(rows, given, None, FAST), out, max_workers=1)
    assert (tmp_path / "killed").exists()
    expected = model.sample(rows, given=given, seed=7, sampler="fast")
    assert read_table(out) == pq.read_table(out).cast(expected.schema) == expected
    assert len(expected["loan"].unique()) == rows
    assert 0 < made.reused == sum(pq.read_metadata(out / name).num_rows for name in kept) < rows
    assert kept.items() < contents(out).items()
    assert set(contents(out)) == {"_job.json", "_SUCCESS", *json.loads((out / "_SUCCESS").read_text())["files"]}


def test_other_files_and_other_jobs_are_left_alone(cluster, model, tmp_path):
    (tmp_path / "part-00000.parquet").write_text("mine")
    with pytest.raises(FileExistsError, match="other files"):
        generate(model, Request(1), tmp_path, overwrite=True)

    out = tmp_path / "rows"
    generate(model, Request(1, seed=0), out)
    (part,) = out.glob("part-*")
    (backup := part.with_suffix(".parquet.bak")).write_text("mine")
    before = contents(out)
    with pytest.raises(FileExistsError, match="differs in: rows, seed"):
        generate(model, Request(2, seed=1), out)
    with pytest.raises(FileExistsError, match="holds finished rows"):
        generate(model, Request(1), out)
    with pytest.raises(ValueError, match="grade"):
        generate(model, Request(2, {"grad": "A"}), out, overwrite=True)
    with pytest.raises(ValueError, match="'Q'"):
        generate(model, Request(2, pa.table({"grade": ["A", "Q"]})), out, overwrite=True)
    with pytest.raises(ValueError, match="can never start"):
        generate(model, Request(2), out, resources=Resources(gpus=1), overwrite=True)
    assert contents(out) == before

    generate(model, Request(3, seed=0), out, overwrite=True)
    assert (backup.read_text(), part.exists()) == ("mine", False)
    backup.unlink()
    assert read_table(out) == model.sample(3, seed=0)


@pytest.mark.parametrize("flag", ["--given-file", "--impute", "--likelihood"])
def test_a_table_is_completed_or_scored_as_in_one_process(cluster, model, loans, tmp_path, flag):
    table = loans.take(np.arange(17_000) % 1000 + 100).select(["grade", "age"] if flag == "--given-file" else range(5))
    write_table(table, data := tmp_path / "table.parquet")
    data.chmod(0o600)
    model.save(file := tmp_path / "model.qtd")
    more = ["--best-of=3"] if flag == "--impute" else []
    main(["generate", str(file), flag, str(data), *more, "--seed=1", "--sampler=fast", f"--out={tmp_path / 'rows'}"])

    made = read_table(tmp_path / "rows")
    assert [part.stat().st_mode & 0o777 for part in (tmp_path / "rows").glob("part-*")] == [0o600] * 2
    if flag == "--given-file":
        assert made == model.sample(given=table, seed=1, sampler="fast")
    elif flag == "--impute":
        assert made == model.impute(table, best_of=3, seed=1, sampler="fast")
    else:
        assert made.select(table.column_names) == table
        assert np.allclose(made["nll_bound"], model.nll_bound(table, seed=1))


def test_actors_take_a_gpu_where_there_is_one_and_write_to_s3(add_node, bucket, model):
    class Placed(Request):
        def answer(self, drawn):
            place = {"node": ray.get_runtime_context().get_node_id(), "gpus": len(ray.get_gpu_ids())}
            return drawn.append_column("place", pa.repeat(json.dumps(place), len(drawn)))

    node = add_node(num_cpus=1, num_gpus=1)
    generate(model, Placed(500, seed=0), f"{bucket}/rows")
    rows = read_table(f"{bucket}/rows")
    assert rows["place"].unique().to_pylist() == [json.dumps({"node": node.node_id, "gpus": 1})]
    assert rows["loan"] == model.sample(500, seed=0)["loan"]

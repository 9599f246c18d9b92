import json
import os
import signal
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import qtd_ray
from qtd_ray import Request, SampleConfig, read_table, write_table
from qtd_ray.cli import main
from qtd_ray.cluster.generate import generate
from qtd_ray.cluster.resources import Share
from qtd_ray.cluster.watch import Watcher

FAST = SampleConfig("fast")


@pytest.fixture(scope="module")
def model(loans):
    return qtd_ray.fit(loans, max_steps=30, seed=0, device="cpu")


class AfterEachPart(Watcher):
    def __init__(self, act):
        self.act = act

    @contextmanager
    def stage(self, name, total=None):
        yield lambda done, note: self.act()


def contents(folder):
    return {file.name: (file.stat().st_mtime_ns, file.read_bytes()) for file in folder.iterdir()}


def test_the_rows_are_those_of_one_process_whatever_happens_to_the_pool(cluster, actors, model, tmp_path):
    rows, given = 400_001, {"grade": ["A", "C"], "age": {"min": 25, "max": 40}}
    request, killed = Request(rows, given, 7, FAST), []

    def kill_one_actor():
        if not killed:
            killed.append(actors("MapWorker")[0].pid)
            os.kill(killed[0], signal.SIGKILL)

    generate(model, request, tmp_path, max_workers=2, watcher=AfterEachPart(kill_one_actor))
    expected = model.sample(rows, given=given, seed=7, sampler="fast")
    assert killed
    assert read_table(tmp_path) == expected
    assert len(expected["loan"].unique()) == rows == json.loads((tmp_path / "_SUCCESS").read_text())["rows"]

    # What a killed job leaves: some parts, a draft, and no mark. One worker, not told the seed, makes the rest.
    lost = sorted(tmp_path.glob("part-*"))[1::5]
    for file in *lost, tmp_path / "_SUCCESS":
        file.unlink()
    kept = contents(tmp_path)
    (tmp_path / ".0123456789abcdef.partial").write_text("half")
    made = generate(model, Request(rows, given, None, FAST), tmp_path, max_workers=1)
    assert made.reused == rows - sum(pq.read_metadata(file).num_rows for file in lost)
    assert pq.read_table(tmp_path).cast(expected.schema) == expected
    assert kept.items() < contents(tmp_path).items()
    assert set(contents(tmp_path)) - set(kept) == {"_SUCCESS", *(file.name for file in lost)}


def test_other_files_and_other_jobs_are_left_alone(cluster, model, tmp_path):
    (tmp_path / "part-00000.parquet").write_text("mine")
    with pytest.raises(FileExistsError, match="other files"):
        generate(model, Request(1), tmp_path, overwrite=True)

    out = tmp_path / "rows"
    generate(model, Request(1, seed=0), out)
    (out / "part-00001.txt").write_text("mine")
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
        generate(model, Request(2), out, share=Share(gpus=1), overwrite=True)
    assert contents(out) == before

    generate(model, Request(3, seed=0), out, overwrite=True)
    assert read_table(out) == model.sample(3, seed=0)
    assert (out / "part-00001.txt").read_text() == "mine"


@pytest.mark.parametrize("flag", ["--given-file", "--impute", "--likelihood"])
def test_a_table_is_completed_or_scored_as_in_one_process(cluster, model, loans, tmp_path, flag):
    table = loans.take(np.arange(17_000) % 1000 + 100).select(["grade", "age"] if flag == "--given-file" else range(5))
    write_table(table, data := tmp_path / "table.parquet")
    model.save(file := tmp_path / "model.qtd")
    main(["generate", str(file), flag, str(data), "--seed=1", "--sampler=fast", f"--out={tmp_path / 'rows'}"])

    made = read_table(tmp_path / "rows")
    assert len(list((tmp_path / "rows").glob("part-*"))) == 2
    if flag == "--given-file":
        assert made == model.sample(given=table, seed=1, sampler="fast")
    elif flag == "--impute":
        assert made == model.impute(table, seed=1, sampler="fast")
    else:
        assert made.select(table.column_names) == table
        assert np.allclose(made["nll_bound"], model.nll_bound(table, seed=1))


def test_the_pool_grows_onto_gpus_that_arrive_and_writes_to_s3(add_node, actors, bucket, model):
    nodes, seen = [add_node(num_cpus=1, num_gpus=1)], {}

    def watch():
        if len(nodes) == 1:
            nodes.append(add_node(num_cpus=1, num_gpus=1))
        seen.update({actor.node_id: actor.required_resources for actor in actors("MapWorker")})

    rows = 3 * 2**20
    generate(model, Request(rows, None, 0, FAST), f"{bucket}/rows", max_workers=2, watcher=AfterEachPart(watch))
    assert seen == {node.node_id: {"CPU": 1, "GPU": 1} for node in nodes}
    assert len(read_table(f"{bucket}/rows")["loan"].unique()) == rows

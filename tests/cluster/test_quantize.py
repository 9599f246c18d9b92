import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from stored import make

from qtd_ray.cluster.quantize import holds_table, quantize
from qtd_ray.codec.config import CodecConfig
from qtd_ray.codec.stats import TableStats
from qtd_ray.codec.table import TableCodec
from qtd_ray.formats.codec import to_record
from qtd_ray.formats.shards import Shards
from qtd_ray.io import read_table, write_table


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_a_folder_gives_the_codec_and_the_cells_of_one_process(cluster, loans, tmp_path):
    for i in range(5):
        write_table(loans.slice(2500 * i, 2500), tmp_path / "data" / f"{i}.csv")
    (tmp_path / "data" / "3.csv").chmod(0o600)
    quantize(tmp_path / "data", tmp_path / "codes")
    assert {shard.stat().st_mode & 0o777 for shard in (tmp_path / "codes").glob("*.arrow")} == {0o600}

    shards, table = Shards.open(str(tmp_path / "codes")), read_table(tmp_path / "data")
    codec = TableCodec.from_stats(TableStats.of(table), CodecConfig())
    assert json.dumps(to_record(shards.codec)) == json.dumps(to_record(codec))
    assert np.array_equal(codec.layout.unpack(np.concatenate(list(shards))), codec.encode(table))


def test_earlier_shards_stay_until_asked_and_until_the_new_table_is_read(cluster, loans, tmp_path):
    out = tmp_path / "codes"
    quantize(loans, out)
    (out / "notes.txt").write_text("mine")
    before = contents(out)
    with pytest.raises(FileExistsError, match="--overwrite"):
        quantize(loans[:100], out)

    pq.write_table(loans, broken := tmp_path / "broken.parquet")
    content = broken.read_bytes()
    broken.write_bytes(content[:4] + bytes(5000) + content[5004:])  # Only a worker reads this far into the file.
    with pytest.raises((ValueError, OSError), match=r"^broken\.parquet: "):
        quantize(broken, out, overwrite=True)
    assert contents(out) == before

    shards = quantize(loans[:100], out, overwrite=True)
    assert set(contents(out)) == {"_job.json", "_shards.json", "notes.txt", shards.files[0].name}


def test_a_folder_of_other_files_is_refused(cluster, loans, tmp_path):
    (tmp_path / "thesis.arrow").write_text("mine")
    with pytest.raises(FileExistsError, match=r"other files, such as thesis\.arrow"):
        quantize(loans, tmp_path, overwrite=True)
    assert contents(tmp_path) == {"thesis.arrow": b"mine"}


def test_an_empty_table_is_refused(cluster, tmp_path):
    with pytest.raises(ValueError, match="rows"):
        quantize(pa.table({"x": pa.array([], pa.int64())}), tmp_path)


@pytest.mark.skipif(not Path("/proc/self/cwd").exists(), reason="needs Linux")
def test_a_node_local_path_is_refused_and_a_shared_one_is_not(add_node, loans, tmp_path, monkeypatch):
    add_node(num_cpus=1)
    # The nodes share a disk, but this path leads elsewhere on each, as a local path does on real machines.
    monkeypatch.chdir(tmp_path)
    write_table(loans, "/proc/self/cwd/local.parquet")
    with pytest.raises(ValueError, match="this machine's own disk"):
        quantize(loans, "/proc/self/cwd/codes")
    with pytest.raises(ValueError, match="this machine's own disk"):
        quantize("/proc/self/cwd/local.parquet", tmp_path / "codes")
    assert sum(quantize("local.parquet", "codes").sizes) == len(loans)


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_the_shards_of_an_earlier_release_are_known_to_hold_their_table(cluster, version):
    """So its job resumes, though this release would fit another codec."""
    shards = Shards.open(str(Path(__file__).parents[1] / "stored" / version / "shards"))
    assert holds_table(shards, make.table(), None) and not holds_table(shards, make.table(seed=1), None)

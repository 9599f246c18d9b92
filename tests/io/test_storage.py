import os
import resource
import socket

import numpy as np
import pyarrow as pa
import pytest

from qtd_ray.io import read_table, storage, write_table


def test_a_file_appears_only_when_whole(tmp_path):
    target = tmp_path / "new folder" / "résumé.gz"
    with storage.replacing(target) as file:
        file.write(b"content")
        assert not target.exists()
    assert target.read_bytes() == storage.read_bytes(target) == storage.read_bytes(f"file://{target}") == b"content"


def test_a_failure_leaves_the_old_file_and_no_draft(tmp_path):
    target = tmp_path / "model"
    target.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), storage.replacing(target) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("model", b"old")]


def test_impossible_outputs_are_refused_by_name(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match="is a folder"):
        storage.check_writable(tmp_path)
    with pytest.raises(OSError, match=r"cannot write .*file/below"):
        storage.check_writable(tmp_path / "file" / "below")
    with pytest.raises(ValueError, match="use a path"):
        storage.resolve("nosuch://a/b")


@pytest.mark.parametrize("name", ["t.csv.gz", "t.parquet"])
def test_a_file_is_synced_whole_before_its_rename_and_its_folder_after(tmp_path, monkeypatch, name):
    synced, fsync, target = [], os.fsync, tmp_path / name

    def watched(file):
        fsync(file)
        status = os.fstat(file if isinstance(file, int) else file.fileno())
        synced.append((status.st_ino, status.st_size, target.exists()))

    monkeypatch.setattr(os, "fsync", watched)
    write_table(pa.table({"x": [1, 2]}), target)
    assert synced == [(path.stat().st_ino, path.stat().st_size, path.is_dir()) for path in (target, tmp_path)]


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.parquet", "t.arrow", "t.npy"])
def test_a_file_that_finds_no_room_is_named_and_the_old_one_stays(tmp_path, name):
    (target := tmp_path / name).write_bytes(b"old")
    table, before = pa.table({"x": np.random.default_rng(0).random(1 << 19)}), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, before[1]))
    try:
        with pytest.raises(OSError) as failure:
            write_table(table, target)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    failure.match(f"^cannot write ({target}|a temporary file in /.*): File too large$")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


@pytest.fixture
def bucket(monkeypatch):
    import boto3
    from moto.server import ThreadedMotoServer

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "test")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "test")
    server = ThreadedMotoServer("127.0.0.1", port, verbose=False)
    server.start()
    boto3.client("s3").create_bucket(Bucket="tables")
    yield "s3://tables"
    server.stop()


def test_tables_on_an_object_store(bucket):
    table = pa.table({"zip": ["02116", "00123"], "count": [1, 2]})
    for name in "my parts/a.csv.gz", "my parts/b.csv", "one.parquet":
        write_table(table, storage.join(bucket, name))
    assert read_table(f"{bucket}/one.parquet") == read_table(f"{bucket}/my parts/*.gz") == table
    assert read_table(f"{bucket}/my parts/") == pa.concat_tables([table, table])
    with pytest.raises(RuntimeError), storage.replacing(f"{bucket}/one.parquet") as file:
        file.write(b"half")
        raise RuntimeError
    assert read_table(f"{bucket}/one.parquet") == table


def test_an_object_is_uploaded_in_parts_and_never_copied(bucket, caplog):
    """S3 copies no more than 5 GB."""
    content = np.random.default_rng(0).bytes(11 << 20)
    with caplog.at_level("INFO", "werkzeug"), storage.replacing(f"{bucket}/large") as file:
        file.write(content)
    assert storage.read_bytes(f"{bucket}/large") == content
    puts = [line for line in caplog.messages if "PUT /tables/" in line]
    assert len(puts) > 1 and all("/tables/large?partNumber=" in line for line in puts)

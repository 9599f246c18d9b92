import socket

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

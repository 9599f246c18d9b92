"""A copy of real rows is never more readable than their table, and a replaced file is never opened up."""

import os
import tempfile
from pathlib import Path

import pyarrow as pa
import pytest

from qtd_ray.io import open_source, permissions_of, storage, write_table
from qtd_ray.io.permissions import Permissions

TABLE = pa.table({"salary": [1, 2]})
TEAM, OTHER_TEAM, NOBODY = 4321, 4322, 65534

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to any group")


@pytest.fixture
def folder():
    """One that anyone may enter, unlike pytest's own, and the usual umask."""
    before = os.umask(0o022)
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        Path(name).chmod(0o777)
        yield Path(name)
    os.umask(before)


def table_at(path, mode, group=-1):
    write_table(TABLE, path)
    os.chown(path, -1, group)
    path.chmod(mode)
    return path


def written(path, limit):
    """The permissions of a file, which its draft has had since before its first byte."""
    with storage.replacing(path, limit):
        (draft,) = map(Permissions.of, path.parent.glob(".*.partial"))
    assert Permissions.of(path) == draft
    return draft


@pytest.mark.parametrize(
    ("above", "table", "copy"),
    [
        (0o755, 0o644, 0o644),
        (0o755, 0o666, 0o644),
        (0o755, 0o660, 0o640),
        (0o755, 0o600, 0o600),
        (0o755, 0o400, 0o600),
        (0o750, 0o644, 0o640),
        (0o700, 0o644, 0o600),
    ],
)
def test_a_copy_keeps_out_whom_the_table_or_its_folder_does(folder, above, table, copy):
    table_at(folder / "data" / "a.csv", 0o644)
    (folder / "link.csv").symlink_to(table_at(folder / "data" / "b.csv", table))
    (folder / "data").chmod(above)
    for data in folder / "data", folder / "link.csv", open_source(folder / "data" / "*.csv"):
        assert written(folder / "copy.csv", permissions_of(data)).mode == copy
        (folder / "copy.csv").unlink()


def test_a_copy_of_a_table_in_memory_is_its_owners(folder):
    assert written(folder / "copy.csv", permissions_of(open_source(TABLE))).mode == 0o600


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o444, 0o664, 0o666])
def test_a_replaced_file_keeps_its_mode_unless_the_rows_are_more_private(folder, mode):
    assert written(table_at(folder / "out.csv", mode), permissions_of(None)).mode == mode
    assert written(folder / "out.csv", permissions_of(table_at(folder / "real.csv", 0o600))).mode == mode & 0o700


@as_root
def test_group_bits_go_to_the_tables_group_and_no_other(folder):
    limit = permissions_of(table_at(folder / "data" / "a.csv", 0o640, TEAM))
    assert written(folder / "new.csv", limit) == Permissions(0o640, TEAM)
    assert written(table_at(folder / "theirs.csv", 0o640, OTHER_TEAM), limit).mode == 0o600
    assert written(table_at(folder / "kept.csv", 0o660, TEAM), permissions_of(None)) == Permissions(0o660, TEAM)
    table_at(folder / "data" / "b.csv", 0o640, OTHER_TEAM)
    assert written(folder / "both.csv", permissions_of(folder / "data")).mode == 0o600


@as_root
def test_a_writer_outside_the_group_gives_its_own_group_nothing(folder):
    limit = permissions_of(table_at(folder / "real.csv", 0o640, TEAM))
    os.seteuid(NOBODY)
    try:
        assert written(folder / "copy.csv", limit).mode == 0o600
    finally:
        os.seteuid(0)

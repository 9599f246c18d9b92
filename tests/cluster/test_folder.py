"""What a job deletes, and what it leaves."""

import pytest

from qtd_ray.cluster.folder import JobFolder, remove_if_empty


@pytest.mark.parametrize(
    ("kind", "own"),
    [("rows", "part-00000-{}.parquet"), ("shards", "codes-{}-0000-00000.arrow"), ("checkpoints", "{}/state")],
)
def test_a_job_deletes_its_own_files_and_none_that_are_named_after_them(cluster, tmp_path, kind, own):
    def write(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text("content")

    (first := JobFolder(tmp_path, kind)).start({})
    name = own.format(first.id).removesuffix("/state")
    users = {f"{name}.bak", f"copy of {name}", f"{name.partition('.')[0]}.csv", f"{first.id}-notes/today.txt"}
    users.add(f"part-00001-{first.id}.parquet/a-folder-of-parts")
    write(own.format(first.id), f".{'0' * 16}.partial", "_SUCCESS", *users)

    JobFolder(tmp_path, kind).start({})
    assert {str(file.relative_to(tmp_path)) for file in tmp_path.rglob("*") if file.is_file()} == {"_job.json", *users}


def test_a_folder_that_went_with_its_last_file_needs_no_removing(tmp_path):
    remove_if_empty(str(tmp_path / "gone"))
    assert tmp_path.exists()

import contextlib
import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from qtd_ray.codec.config import CodecConfig
from qtd_ray.codec.stats import TableStats
from qtd_ray.codec.table import TableCodec
from qtd_ray.formats import shards as shard_format
from qtd_ray.formats.shards import MANIFEST, Shards, write_shards

RNG = np.random.default_rng(0)
TABLE = pa.table({"x": RNG.normal(size=1000), "y": RNG.choice(list("abc"), 1000)})


def write(table, folder, cuts=()):
    codec = TableCodec.from_stats(TableStats.of(TABLE), CodecConfig())
    parts = [table[start:stop] for start, stop in zip([0, *cuts], [*cuts, len(table)], strict=True)]
    written = Shards(str(folder), codec, tuple(write_shards(parts, codec, str(folder), "codes")))
    (folder / MANIFEST).write_text(json.dumps(written.manifest()))
    return Shards.open(str(folder))


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    monkeypatch.setattr(shard_format, "SHARD_CELLS", 600)


@pytest.mark.parametrize("cuts", [(), (1, 2, 999), (300, 300, 950)])
def test_shards_hold_the_cells_in_sizes_that_do_not_depend_on_the_batches(tmp_path, cuts):
    shards = write(TABLE, tmp_path, cuts)
    size = 600 // len(shards.codec.layout.fields)
    assert shards.sizes == [min(size, 1000 - start) for start in range(0, 1000, size)]
    assert np.array_equal(shards.codec.layout.unpack(np.concatenate(list(shards))), shards.codec.encode(TABLE))


def test_the_fingerprint_follows_the_rows_and_not_the_place(tmp_path):
    first = write(TABLE, tmp_path / "a")
    assert write(TABLE, tmp_path / "b").fingerprint == first.fingerprint
    assert write(TABLE[::-1], tmp_path / "c").fingerprint != first.fingerprint


def test_shards_of_version_2_are_known_by_the_fingerprint_that_their_job_recorded():
    old = Shards.open(str(Path(__file__).parents[1] / "stored/v2/shards"))
    assert old.former_fingerprint == "4e96e557579bfb895524ea0d3258bdc0d5c039013c07a1c77fdef4e28554c5f9"


def test_a_swapped_or_cut_shard_is_refused(tmp_path):
    shards = write(TABLE, tmp_path)
    first, second, third = (Path(tmp_path, shard.name) for shard in shards.files[:3])
    shutil.copy(first, second)
    third.write_bytes(third.read_bytes()[:100])
    for index in 1, 2:
        with pytest.raises(ValueError, match="not the shard that its manifest describes"):
            shards[index]


def test_no_flipped_bit_changes_the_manifest_unnoticed(tmp_path):
    manifest = write(TABLE, tmp_path).manifest()
    content, rng = (tmp_path / MANIFEST).read_bytes(), np.random.default_rng(0)
    for place in rng.choice(len(content), 300):
        flipped = bytearray(content)
        flipped[place] ^= 1 << rng.integers(8)
        (tmp_path / MANIFEST).write_bytes(flipped)
        with contextlib.suppress(ValueError):  # A digit beyond a float's precision changes nothing.
            assert Shards.open(str(tmp_path)).manifest() == manifest


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / MANIFEST).write_text('{"version": 99}')
    with pytest.raises(ValueError, match="newer qtd-ray"):
        Shards.open(str(tmp_path))

"""What a resumed job makes of its table. No cluster is needed."""

import json
from pathlib import Path

import numpy as np
from roundtrips import fit

from qtd_ray.cluster.train.job import _resumed_codec
from qtd_ray.codec.config import CodecConfig
from qtd_ray.formats.shards import MANIFEST, Shards


def test_a_job_of_an_earlier_release_looks_for_no_rules():
    shards = str(Path(__file__).parents[1] / "stored/v1/shards")
    assert _resumed_codec(CodecConfig(bits=3), shards) == CodecConfig(bits=3, discover=False)


def test_a_job_that_found_rules_finds_them_again(tmp_path):
    city = np.arange(200) % 4
    shards = Shards(str(tmp_path), fit({"city": city, "north": city < 2}), ())
    (tmp_path / MANIFEST).write_text(json.dumps(shards.manifest()))
    assert _resumed_codec(CodecConfig(), str(tmp_path)).discover

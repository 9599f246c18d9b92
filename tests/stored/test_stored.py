"""Files written by each earlier format version still open whole, and mean what they meant."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from roundtrips import distance
from stored.make import TRAINING, calendar_table, ruled_table, table, visits

import qtd_ray
from qtd_ray.formats import checkpoint, codec
from qtd_ray.formats import model as model_file
from qtd_ray.formats import shards as shards_file
from qtd_ray.formats.codec import to_record
from qtd_ray.formats.container import Container
from qtd_ray.formats.shards import MANIFEST, Shards
from qtd_ray.models.config import build
from qtd_ray.training import Corpus, train

STORED = Path(__file__).parent


@pytest.fixture(scope="module", params=["v1", "v2", "v3", "v4"])
def folder(request):
    return STORED / request.param


@pytest.fixture(scope="module")
def model(folder, device):
    return qtd_ray.load(folder / "model.qtd", device)


def scores_as_it_did(model, folder):
    expected = json.loads((folder / "expected.json").read_text())["nll_bound"]
    return model.nll_bound(table(seed=1), seed=0).mean() == pytest.approx(expected, abs=0.15)


def test_the_model_scores_as_it_did(model, folder):
    assert scores_as_it_did(model, folder)


@pytest.mark.parametrize("sampler", ["exact", "fast"])
def test_the_model_still_gives_its_law(model, sampler):
    drawn = model.sample(3000, seed=0, sampler=sampler)
    assert drawn.schema == table().schema
    rows, real = drawn.to_pandas(), table().to_pandas()
    assert rows["id"].is_unique and (rows["start"] < rows["end"]).all()
    assert set(rows["city"] + rows["state"]) == set(real["city"] + real["state"])
    assert np.mean(rows["paid"] == rows["bill"]) == pytest.approx(0.5, abs=0.1)
    assert all(distance(rows[name], real[name]) < 0.06 for name in ("bill", "paid", "start"))
    assert rows.groupby("city")["bill"].median().tolist() == pytest.approx([100, 140, 180], abs=8)


def test_a_model_that_is_saved_again_is_the_same_model_in_todays_format(model, device):
    again = qtd_ray.Synthesizer.from_bytes(content := model.to_bytes(), "the copy", device)
    assert again.sample(200, seed=0) == model.sample(200, seed=0) and again.to_bytes() == content


def test_todays_formats_have_a_folder_and_write_what_it_holds():
    """So a change of a stored name or key fails here, unless it comes with a new version."""
    folder = STORED / f"v{max(each.FORMAT.version for each in (checkpoint, codec, model_file, shards_file))}"
    stored = Container.parse((folder / "model.qtd").read_bytes()).verified("stored")
    written = Container.parse(qtd_ray.load(folder / "model.qtd", "cpu").to_bytes()).verified("written")
    assert written.pop("tensors").keys() == stored.pop("tensors").keys() and written == stored
    for shards in folder.glob("shards*"):
        assert Shards.open(str(shards)).manifest() == json.loads((shards / MANIFEST).read_text())


@pytest.mark.parametrize("version", ["v3", "v4"])
def test_found_rules_still_hold_and_keep_their_exceptions(version, device):
    model = qtd_ray.load(STORED / version / "ruled.qtd", device)
    expected = json.loads((STORED / version / "expected.json").read_text())["ruled"]
    assert model.nll_bound(ruled_table(seed=1), seed=0).mean() == pytest.approx(expected, abs=0.05)
    rows, real = model.sample(20_000, seed=0).to_pandas(), ruled_table().to_pandas()
    assert set(rows["city"] + rows["state"]) == set(real["city"] + real["state"])
    assert rows.eval("left + middle + right == 1 and in_role <= tenure and abs(total - price * quantity) < 0.006").all()
    drawn, wanted = (each.eval("city == 'Reno' and tax > 0").mean() for each in (rows, real))
    assert drawn == pytest.approx(wanted, rel=0.4)


@pytest.mark.parametrize("version", ["v3", "v4"])
def test_shards_by_subject_keep_their_people_and_the_forms_of_their_keys(version):
    shards = Shards.open(str(STORED / version / "shards-by-subject"))
    assert shards.codec.subject == "patient" and np.array_equal(shards[0], shards.codec.pack(visits()))
    drawn = shards.codec.decode(shards.codec.encode(visits(12)), np.random.default_rng(0)).to_pandas()
    assert drawn.patient.tolist() == ["P-00500"] * 6 + ["P-00501"] * 6
    assert drawn.email.nunique() == 2 and drawn.email.str.endswith("@example.com").all()


def test_shards_of_calendars_keep_their_grid_and_their_digits():
    shards = Shards.open(str(STORED / "v4" / "shards-of-calendars"))
    assert np.array_equal(shards[0], shards.codec.pack(calendar_table()))
    drawn = shards.codec.decode(shards.codec.layout.unpack(shards[0]), np.random.default_rng(0)).to_pandas()
    assert {each.day for each in drawn.month} == {1} and drawn["at"].str.fullmatch(r"([01]\d|2[0-3])[0-5]\d").all()
    assert np.array_equal(unknown := drawn.day == 99999999, calendar_table()["day"].to_numpy() == 99999999)
    assert pd.to_datetime(drawn.day[~unknown].astype(str), format="%Y%m%d").dt.year.eq(2021).all()


def test_a_gaussian_model_of_version_1_still_gives_its_law(device):
    rows = qtd_ray.load(STORED / "v1-gaussian" / "model.qtd", device).sample(3000, seed=0, sampler="fast").to_pandas()
    assert rows.groupby("city")["bill"].median().tolist() == pytest.approx([100, 140, 180], abs=3)


def test_shards_of_version_1_are_known_by_the_fingerprint_that_their_job_recorded():
    old, new = (Shards.open(str(STORED / version / "shards")) for version in ("v1", "v2"))
    assert old.former_fingerprint == "38bc53130d2500bf6af7cca1a027bd5c2541405dad7526977de9a6cb3aa15985"
    assert old.fingerprint == new.fingerprint  # as when a resumed job quantizes its table again


def test_the_shards_hold_the_rows(folder, model):
    shards = Shards.open(str(folder / "shards"))
    assert to_record(shards.codec) == to_record(model.codec)
    assert np.array_equal(shards.codec.layout.unpack(np.concatenate(list(shards))), shards.codec.encode(table()))


def test_the_checkpoint_resumes_to_the_model(folder, model, device):
    shards, state = Shards.open(str(folder / "shards")), checkpoint.read(folder / "checkpoint.safetensors")[0]
    layout = shards.codec.layout
    network = build(layout, model.config, seed=1).to(device)
    first, *_ = reports = list(train(network, Corpus(layout, shards, shards.sizes), TRAINING, resume=state))
    assert first.step > state.schedule.step > 0 and reports[-1].done
    assert scores_as_it_did(qtd_ray.Synthesizer(shards.codec, network, model.config), folder)

"""The stored record of a codec."""

import copy
import json
from pathlib import Path

import numpy as np
import pytest
from roundtrips import fit
from stored.make import table

from qtd_ray.formats.codec import from_record, to_record
from qtd_ray.formats.codec_v1 import upgrade

NUMBER = {"nulls", "withheld", "edges", "counts", "mixture"}
COLUMN_KEYS = {
    "number": NUMBER,
    "category": {"levels", "counts"},
    "timestamp": {"day", "weekdays", "time", "min", "max"},
    "key": {"start"},
    "text": {"start"},
    "vector": {"rows", "elements"},
    "constant": set(),
}
RULE_KEYS = {
    "combination": {"columns", "cells", "counts", "withheld"},
    "order": {"comparisons", "steps", "coarseness"},
    "tie": {"target", "sources", "counts"},
}
CELL_RULE_KEYS = {
    "implication": {"clauses"},
    "found-implications": {"clauses"},
    "lookup": {"target", "source", "edges", "values", "decided", "rows", "exceptions", "derived"},
    "one-hot": {"columns", "counts", "exactly", "exceptions", "lift"},
}
FORMULA_KEYS = {"target", "expression", "loose", "zero", "residual", "stand_ins", "counts", "declaration", "has_cells"}
SETTINGS = {"rules": ("start < end", "seen(city, state)"), "bits": 3, "discover": False}


@pytest.fixture(scope="module")
def record():
    return to_record(fit(table(300).append_column("note", [[f"note {i // 2}" for i in range(300)]]), **SETTINGS))


@pytest.fixture(scope="module")
def found():
    """The record of a table with a rule of each kind that version 3 added."""
    rng = np.random.default_rng(0)
    (x, y, z), (city, colour, job) = rng.lognormal(3, 1, (3, 1000)).round(2), rng.integers(0, 4, (3, 1000))
    low, high = np.sort(rng.random((2, 1000)), axis=0)
    columns = {"x": x, "y": y, "sum": (x + y).round(2) + (np.arange(1000) < 30), "z": z, "curve": np.arctan(z) + z**0.3}
    columns |= {"low": low, "high": high, "city": city, "north": city < 2} | {f"is{i}": colour == i for i in range(4)}
    columns |= {"job": job, "pay": (job > 0) * rng.integers(0, 3, 1000), "flag": rng.random(1000) < 0.5}
    return to_record(fit(columns, rules=["if flag = true then flag is not null"]))


@pytest.fixture(scope="module")
def calendars():
    """The record of a table with a grid, and with dates and times in digits."""
    months, days, hours, minutes = np.random.default_rng(0).integers(0, [[200], [28], [24], [60]], (4, 300))
    day = np.r_[[0, 99999999] * 10, (20210101 + months % 12 * 100 + days)[20:]]
    columns = {"month": months.astype("M8[M]").astype("M8[D]"), "day": day, "time": 100 * hours + minutes}
    return to_record(fit(columns, discover=False))


@pytest.fixture(scope="module")
def version_1():
    return json.loads((Path(__file__).parents[1] / "stored/v1/shards/_shards.json").read_text())["codec"]


@pytest.fixture(scope="module")
def version_2():
    return json.loads((Path(__file__).parents[1] / "stored/v2/shards/_shards.json").read_text())["codec"]


def test_the_tags_and_keys_of_the_current_version(record):
    """Files hold these. To change one, add a version and an upgrade."""
    assert record["version"] == 4
    assert set(record) == {"version", "schema", "rows", "gray", "notices", "columns", "rules"}
    columns, rules = ({each["kind"]: each for each in record[part]} for part in ("columns", "rules"))
    common = {"kind", "name", "nulls", "withheld"}
    assert {kind: set(each) for kind, each in columns.items()} == {k: keys | common for k, keys in COLUMN_KEYS.items()}
    assert {kind: set(each) - {"kind"} for kind, each in rules.items()} == RULE_KEYS
    (comparison,) = rules["order"]["comparisons"]
    assert set(comparison) == {"low", "high", "strict", "gap"}
    timestamp = columns["timestamp"]
    for number in (timestamp["day"], timestamp["time"], columns["vector"]["elements"][0], comparison["gap"]):
        assert set(number) == NUMBER
        assert set(number["mixture"]) == {"cell", "mass", "first", "stride", "count", "scale"}


def test_the_tags_and_keys_of_the_rules_that_version_3_added(found):
    rules = {each["kind"]: each for each in found["rules"]}
    assert {kind: set(each) - {"kind"} for kind, each in rules.items()} == {
        "formula": {"formulas", "roundings"},
        "order": RULE_KEYS["order"] | {"enforcements"},
    } | {kind: keys | {"declared"} for kind, keys in CELL_RULE_KEYS.items()}
    assert set(rules["order"]["enforcements"][0]) == {"exceptions", "spared", "lift", "steps"}
    clause = {"if": [["flag", "in", ["true"]]], "then": [["flag", "not in", [None]]], "lift": 0, "exceptions": 0}
    assert rules["implication"]["clauses"] == [clause]
    total, curve = (each["formulas"][0] for each in found["rules"] if each["kind"] == "formula")
    assert set(total) == set(curve) == FORMULA_KEYS and set(total["residual"]) == NUMBER
    assert total["expression"] == ["+", "x", "y"] and set(curve["expression"]) == {"column", "x", "y"}
    stride, places, noise = rules["formula"]["roundings"]["z"]
    assert stride / 10**places == 0.01 and 0 < noise < 1e-9


def test_the_keys_that_version_4_added(calendars):
    month, day, time = calendars["columns"]
    common = {"kind", "name", "nulls", "withheld"}
    assert set(month) == common | COLUMN_KEYS["timestamp"] | {"cycle"} and month["cycle"] == "monthly"
    assert set(day) == common | COLUMN_KEYS["timestamp"] | {"digits"} and day["digits"] == "YYYYMMDD"
    assert set(time) == common | NUMBER | {"digits"} and (time["kind"], time["digits"]) == ("number", "hhmm")
    # The placeholders 0 and 99999999 are stored as these days.
    assert [str(np.datetime64(day[end], "D")) for end in ("min", "max")] == ["0002-02-15", "9998-04-13"]


@pytest.mark.parametrize("name", ["record", "found", "calendars"])
def test_a_record_is_plain_json_and_reads_back_unchanged(name, request):
    record = request.getfixturevalue(name)
    assert json.loads(json.dumps(record, allow_nan=False)) == record == to_record(from_record(record, "the test"))


def test_an_upgraded_record_is_the_one_that_the_next_release_fitted(version_1, version_2):
    before = copy.deepcopy(version_1)
    assert upgrade(version_1) == version_2
    assert to_record(from_record(version_1, "the test")) == version_2 | {"version": 4}
    assert version_1 == before


def test_version_2_changes_in_its_number_alone(version_2):
    assert to_record(from_record(version_2, "the test")) == version_2 | {"version": 4}


def test_version_3_changes_in_its_number_alone():
    version_3 = json.loads((Path(__file__).parents[1] / "stored/v3/shards/_shards.json").read_text())["codec"]
    assert to_record(from_record(version_3, "the test")) == version_3 | {"version": 4}


def test_a_newer_record_is_refused(record):
    with pytest.raises(ValueError, match="newer qtd-ray, in version 99"):
        from_record(record | {"version": 99}, "the test")


def column(record, kind):
    return next(each for each in record["columns"] if each["kind"] == kind)


DAMAGE = {
    "no version": lambda record: record.pop("version"),
    "version 1 in name only": lambda record: record.update(version=1),
    "unknown class": lambda record: record.update(version=1, codec={"is": "Popen"}),
    "schema cut short": lambda record: record.update(schema=record["schema"][:40]),
    "schema not base64": lambda record: record.update(schema="?"),
    "column lost": lambda record: record["columns"].pop(),
    "columns swapped": lambda record: record["columns"].reverse(),
    "unknown kind": lambda record: column(record, "key").update(kind="Popen"),
    "edge lost": lambda record: column(record, "number")["edges"].pop(),
    "text for numbers": lambda record: column(record, "number").update(edges="many\nlines"),
    "null among numbers": lambda record: column(record, "number")["mixture"]["mass"].__setitem__(0, None),
    "values in no cell": lambda record: column(record, "number")["mixture"]["cell"].__setitem__(-1, 999),
    "combination in no cell": lambda record: record["rules"][0]["cells"][0].__setitem__(0, 999),
    "level lost": lambda record: column(record, "category")["levels"].pop(),
    "unknown rule": lambda record: record["rules"][0].update(kind="Popen"),
    "rule of no column": lambda record: record["rules"][-1].update(target="nowhere"),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_record_gives_one_line(record, damage):
    damage(record := copy.deepcopy(record))
    with pytest.raises(ValueError, match=r"\A[^\n]*the test is damaged[^\n]*\Z"):
        from_record(record, "the test")


@pytest.mark.parametrize("record", [None, [], "text"])
def test_what_is_no_record_is_damaged(record):
    with pytest.raises(ValueError, match="the test is damaged"):
        from_record(record, "the test")

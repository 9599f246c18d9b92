"""Requests made up from the OpenAPI document, valid and not: none may get a 500 or an undocumented status."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st


@pytest.fixture(scope="module")
def api(start_api):
    return start_api(rows=300, steps=8, draws=8)


def test_schemathesis_finds_no_server_error(api, tmp_path):
    run = [Path(sys.executable).with_name("schemathesis"), "run", str(api.base_url.join("/openapi.json"))]
    checks = "--checks=not_a_server_error,status_code_conformance,content_type_conformance"
    effort = ["--max-examples=40", "--seed=0", "--generation-database=none", "--suppress-health-check=all"]
    done = subprocess.run([*run, checks, *effort], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "Tested: 6" in done.stdout, done.stdout + done.stderr


LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5)
LIKELY = st.sampled_from(["A", "00123", 55, 0.5, 10**400, "2021-04-01", "0001-01-01", "1e999", "nan", "", "\ud800"])
VALUES = st.recursive(
    LEAVES | LIKELY,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["min", "max", "x"]), inner),
    max_leaves=4,
)


@pytest.mark.parametrize("action", ["conditions", "prevalence", "partial rows", "impute", "likelihood"])
@settings(max_examples=100)
@given(data=st.data())
def test_no_value_in_a_real_column_is_a_server_error(api, model, action, data):
    """Schemathesis does not know the model's columns, so nearly all that it sends is refused by name."""
    names = st.sampled_from([*model.codec.schema.names, "extra"])
    row = data.draw(st.dictionaries(names, VALUES, min_size=1, max_size=2))
    path, body = {
        "conditions": ("/sample", {"given": row, "rows": 2, "sampler": "fast"}),
        "prevalence": ("/prevalence", {"given": row}),
        "partial rows": ("/sample", {"given": [row, {}], "sampler": "fast"}),
        "impute": ("/impute", {"rows": [row, {"age": None}], "sampler": "fast"}),
        "likelihood": ("/likelihood", {"rows": [dict.fromkeys(model.codec.schema.names) | row], "draws": 2}),
    }[action]
    reply = api.post(path, content=json.dumps(body))
    assert reply.status_code in (200, 422)
    json.loads(reply.content, parse_constant=pytest.fail)

import json
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from decimal import Decimal

import httpx
import pyarrow as pa
import pytest
from people import leaks, visits

import qtd_ray
from qtd_ray.io import parse_table, stream_bytes

CSV = {"Content-Type": "text/csv"}


def rows_of(reply):
    """The rows of a reply in strict JSON, with every digit."""
    assert reply.status_code == 200, reply.text
    return json.loads(reply.content, parse_float=Decimal, parse_constant=pytest.fail)["rows"]


def table_of(reply):
    assert reply.status_code == 200, reply.text
    return pa.ipc.open_stream(reply.content).read_all()


@pytest.mark.parametrize(("sampler", "blocks"), [("exact", 0), ("fast", 2)])
def test_a_seed_gives_the_rows_that_python_gives(api, model, sampler, blocks):
    asked = {"rows": blocks * model.block_rows + 5, "seed": 3, "given": {"grade": "A"}, "sampler": sampler}
    reply = api.post("/sample", json=asked | {"format": "arrow"})
    assert table_of(reply) == model.sample(**asked)
    assert ("content-length" in reply.headers) == (blocks == 0)


def test_the_default_is_a_hundred_exact_rows_in_json(api, model):
    reply = api.post("/sample", json={"seed": 0})
    assert reply.json()["model"] == reply.headers["x-model-version"] == "v1"
    assert [row["age"] for row in rows_of(reply)] == model.sample(100, seed=0)["age"].to_pylist()


@pytest.mark.parametrize("accept", ["application/json", "application/x-ndjson", "text/csv"])
def test_a_streamed_reply_is_one_whole_document(api, model, accept):
    asked = {"rows": 2 * model.block_rows + 1, "seed": 0, "sampler": "fast"}
    reply = api.post("/sample", json=asked, headers={"Accept": accept})
    assert reply.headers["content-type"].startswith(accept)
    expected = model.sample(**asked)
    if accept == "text/csv":
        assert parse_table(reply.content, "csv", like=expected.schema) == expected
    else:
        rows = rows_of(reply) if accept == "application/json" else map(json.loads, reply.content.splitlines())
        assert [row["age"] for row in rows] == expected["age"].to_pylist()


def test_every_type_survives_json_out_and_back(api, model):
    expected = model.sample(50, seed=1)
    reply = api.post("/sample", json={"rows": 50, "seed": 1})
    for name in ("zip", "account", "balance", "<i>note</i>"):
        assert [row[name] for row in rows_of(reply)] == expected[name].to_pylist()
    assert [float(row["ratio"]) for row in reply.json()["rows"]] == expected["ratio"].to_pylist()
    # The reply's own bytes, as the body of a request that has nothing to fill.
    body = reply.content.replace(b'"model":"v1"', b'"columns":["age"],"format":"arrow"')
    assert table_of(api.post("/impute", content=body)) == expected


def test_every_kind_of_condition_holds(api):
    body = b"""{"rows": 60, "given": {"zip": ["00123", "02116"], "age": {"min": 50, "max": 60}, "income": null,
        "account": 4611686018427387907, "balance": 1234567890123457.01, "opened": {"min": "2021-04-01"}}}"""
    rows = rows_of(api.post("/sample", content=body))
    assert {row["zip"] for row in rows} == {"00123", "02116"}
    assert {(row["income"], row["account"], row["balance"]) for row in rows} == {
        (None, 2**62 + 3, Decimal("1234567890123457.01"))
    }
    assert all(50 <= row["age"] <= 60 and row["opened"] >= "2021-04-01" for row in rows)


def test_partial_rows_are_completed_in_order(api):
    given = [{"grade": "A", "age": 61}, {"zip": "00123"}, {}, {"grade": "C", "age": None}]
    rows = rows_of(api.post("/sample", json={"given": given}))
    assert len(rows) == 4 and all(row["age"] is not None for row in rows)
    assert (rows[0]["age"], rows[1]["zip"], rows[3]["grade"]) == (61, "00123", "C")
    assert len(rows_of(api.post("/sample", json={"given": [{}, {}]}))) == 2


def test_imputation_is_pythons_and_leaves_the_rest_alone(api, model):
    gaps = [{"id": 2**60 + 1, "grade": "A", "age": None, "memo": "007"}, {"id": 2, "grade": None, "age": 20}]
    reply = api.post("/impute", json={"rows": gaps, "draws": 3, "seed": 0, "format": "arrow"})
    assert table_of(reply) == model.impute(pa.Table.from_pylist(gaps), draws=3, seed=0)
    assert table_of(reply).select(["id", "memo"]).to_pylist()[0] == {"id": 2**60 + 1, "memo": "007"}


def test_a_best_guess_is_pythons(api, model):
    gaps = [{"grade": "A", "age": None}, {"grade": None, "age": 20}]
    reply = api.post("/impute", json={"rows": gaps, "best_of": 9, "seed": 0, "format": "arrow"})
    assert table_of(reply) == model.impute(pa.Table.from_pylist(gaps), best_of=9, seed=0)


@pytest.mark.parametrize(
    ("action", "settings", "cost"),
    [("impute", {"best_of": 32, "sampler": "fast"}, 32), ("likelihood", {"draws": 32}, 4)],
)
def test_a_costly_seeded_request_takes_turns_of_one_block_and_is_pythons(start_api, model, action, settings, cost):
    turns, rows = [], model.block_rows // cost
    client = start_api(compute=lambda blocks: turns.append(blocks[0].request.rows) or model.compute(blocks))
    table = model.sample(rows + 1, seed=0, sampler="fast")
    body = b"".join(stream_bytes([table], "csv"))
    reply = client.post(f"/{action}", params=settings | {"seed": 0, "format": "arrow"}, content=body, headers=CSV)
    assert turns == [rows, 1] and table_of(reply) == getattr(model, action)(table, seed=0, **settings)


def test_unknown_columns_are_limited_however_they_are_sent(start_api, model):
    client = start_api(extra_columns=5)
    for count, status in (len(model.codec.schema) + 3, 200), (len(model.codec.schema) + 5, 422):
        keys = {f"k{i}": 1 for i in range(count)}
        nested = [keys, {"x": keys}, {"x": [{key: 1} for key in keys]}]
        replies = [client.post("/impute", json={"rows": [{"age": None} | each]}) for each in nested]
        replies.append(client.post("/impute", content=f"age,{','.join(keys)}\n{',1' * count}\n", headers=CSV))
        assert [reply.status_code for reply in replies] == [status] * 4
    assert all("5 columns more" in reply.json()["detail"] for reply in replies)


def test_a_csv_body_takes_its_settings_from_the_query(api):
    reply = api.post("/impute?draws=2", content="zip,grade\n00123,\n,B\n", headers={"Content-Type": "text/csv"})
    rows = rows_of(reply)
    assert [row["draw"] for row in rows] == [0, 0, 1, 1]
    assert (rows[2]["zip"], rows[3]["grade"]) == ("00123", "B") and rows[0]["grade"] in "ABC"


def test_likelihood_is_pythons_across_blocks(api, model):
    asked = {"rows": model.block_rows + 3, "seed": 0, "sampler": "fast"}
    rows = api.post("/sample", json=asked | {"format": "csv"}).content
    reply = api.post("/likelihood?seed=1&draws=2&format=arrow", content=rows, headers={"Content-Type": "text/csv"})
    assert table_of(reply) == model.likelihood(model.sample(**asked), draws=2, seed=1)


def test_likelihood_under_the_law_of_fast_is_pythons_and_has_no_error(api, model):
    table = model.sample(20, seed=0, sampler="fast")
    body = b"".join(stream_bytes([table], "csv"))
    scores = table_of(api.post("/likelihood?sampler=fast&format=arrow", content=body, headers=CSV))
    assert scores == model.likelihood(table, sampler="fast") and max(scores["nll_error"].to_pylist()) < 1e-9


def test_the_likelihood_route_can_be_switched_off(api, start_api):
    closed, body = start_api(likelihood=False), {"rows": api.post("/sample", json={"rows": 1}).json()["rows"]}
    for client, status in (api, 200), (closed, 404):
        assert client.post("/likelihood", json=body).status_code == status
        assert ("likelihood" in client.get("/openapi.json").text.lower()) == (status == 200)
        assert client.get("/schema").json()["limits"]["likelihood"] == (status == 200)
    assert closed.post("/impute", json=body).status_code == 200


@pytest.fixture(scope="module")
def free_calls(calls_model):
    return calls_model.sample(40_000, seed=1, sampler="fast").to_pandas()


@pytest.mark.parametrize(
    ("given", "query"),
    [
        ({"size": ["S", "L"], "wait": {"max": "0:30:00"}}, "size != 'M' and wait <= '30min'"),
        ({"town": "Town 3", "ticket": None, "floor": [1, 2]}, "town == 'Town 3' and ticket.isna() and floor != 3"),
        ({"plan": "child", "age": {"max": 17}}, "plan == 'child' and age <= 17"),
        ({"due": {"max": "12312020"}, "slot": [9999]}, "due.str.endswith('2020') and slot == 9999"),
    ],
)
def test_prevalence_is_the_share_of_free_rows(calls_api, free_calls, given, query):
    reply = calls_api.post("/prevalence", json={"given": given, "seed": 0}).json()
    assert reply == {"model": "v1", "share": pytest.approx(free_calls.eval(query).mean(), rel=0.3), "rare": False}


@pytest.mark.parametrize(
    "given",
    [
        {"plan": "child", "age": {"min": 40}},
        {"town": "Town 3", "month": "2019-05-01", "at": {"min": "2021-03-04", "max": "2021-03-04"}},
    ],
    ids=["excluded", "too narrow"],
)
def test_conditions_that_no_real_row_meets_are_rare(calls_api, given):
    reply = calls_api.post("/prevalence", json={"given": given, "seed": 0}).json()
    assert reply["rare"] and reply["share"] < 0.003


def test_an_unseen_value_is_unlikely_and_no_error(api):
    row = api.post("/sample", json={"rows": 1, "seed": 0}).json()["rows"][0] | {"ratio": 0.5}
    usual, strange = rows_of(api.post("/likelihood", json={"rows": [row, row | {"grade": "Z"}], "draws": 32}))
    assert strange["nll_bound"] > usual["nll_bound"] and usual["nll_error"] > 0


@pytest.mark.parametrize(
    ("path", "body", "reason"),
    [
        ("/sample", '{"given": {"grde": "A"}}', "'grade'"),
        ("/sample", '{"given": {"grade": "Z"}}', "'Z'"),
        ("/sample", '{"given": {"age": {"min": 500}}}', "age"),
        ("/sample", '{"given": {"\\ud800": 1}}', ""),
        ("/sample", '{"given": [{"age": "old"}]}', "age"),
        ("/sample", '{"given": [{"age": 30}], "rows": 2}', "partial rows"),
        ("/sample", '{"rows": 0}', "rows"),
        ("/sample", '{"rows": 1000001}', "1,000,000"),
        ("/sample", '{"row": 1}', "the fields are"),
        ("/sample", '{"seed": -1}', "seed"),
        ("/sample", '{"sampler": "best"}', "exact"),
        ("/sample", '{"sampler": "euler", "steps": 257}', "256"),
        ("/sample", '{"sampler": "paper", "rows": 65}', "64"),
        ("/sample", '{"sampler": "ode"}', "gaussian"),
        ("/sample", "rows=5", "not JSON"),
        pytest.param("/sample", "[" * 100_000, "not JSON", id="deep"),
        ("/sample", "[]", "object"),
        ("/prevalence", '{"given": {"grade": "A", "age": "old"}}', "whole numbers"),
        ("/prevalence", '{"given": [{"age": 30}]}', "given"),
        pytest.param("/prevalence", json.dumps({"given": dict.fromkeys(range(33))}), "at most 32", id="many"),
        ("/likelihood", '{"rows": [{"age": 30}], "sampler": "paper"}', "only exact and fast"),
        ("/impute", "{}", "rows"),
        ("/impute", '{"rows": []}', "one or more"),
        ("/impute", '{"rows": [{"other": 1}]}', "none of the model's columns"),
        ("/impute", '{"rows": [{"age": 1, "x": 1}, {"x": "a"}]}', "'x'"),
        pytest.param(
            "/impute",
            json.dumps({"rows": [{"age": [{}] * 9999 + [dict.fromkeys(range(200))]}]}),
            "in common",
            id="sparse",
        ),
        ("/impute", '{"rows": [{"age": null}], "draws": 33}', "32"),
        ("/impute", '{"rows": [{"age": null}], "best_of": 33}', "32"),
        ("/impute", '{"rows": [{"age": null, "draw": 1}], "draws": 2}', "'draw'"),
        ("/impute", '{"rows": [{"age": null}], "columns": ["agee"]}', "agee"),
        ("/likelihood", '{"rows": [{"age": 30}]}', "grade"),
    ],
)
def test_a_bad_request_is_told_why(api, path, body, reason):
    reply = api.post(path, content=body)
    assert reply.status_code == 422 and reason in reply.json()["detail"], reply.text


def test_a_request_cannot_name_a_file_or_a_model(api, model_file, tmp_path):
    (table := tmp_path / "rows.csv").write_text("grade,age\nA,\n")
    for path, field, file in [
        ("/sample", "given", table),
        ("/impute", "rows", table),
        ("/sample", "model", model_file),
    ]:
        assert api.post(path, json={field: str(file)}).status_code == 422
        assert api.post(path, params={field: str(file)}).status_code == 422
    assert api.get("/page/..%2Fapi.py").status_code == 404


def test_a_body_over_the_limit_is_refused_however_it_is_sent(start_api):
    client = start_api(body_bytes=1000)
    assert client.post("/sample", content=b"{}".ljust(1000)).status_code == 200
    assert client.post("/sample", content=b"{}".ljust(1001)).status_code == 413
    assert client.post("/sample", content=iter([b"{}", b" " * 999])).status_code == 413


def test_large_requests_leave_room_for_small_ones(start_api, model):
    started, release = threading.Event(), threading.Event()

    def held(blocks):
        started.set()
        release.wait()
        return model.compute(blocks)

    client = start_api(compute=held, ongoing=4)
    with ThreadPoolExecutor(8) as pool:
        send = lambda rows: pool.submit(client.post, "/sample", json={"rows": rows, "sampler": "fast"})  # noqa: E731
        small = [send(1)]
        started.wait()
        large = [send(300) for _ in range(4)]
        refused = next(as_completed(large)).result()
        small.append(send(1))
        assert client.get("/health").status_code == 200  # The event loop is free while the model is busy.
        release.set()
    assert refused.status_code == 503 and "retry-after" in refused.headers
    assert sorted(each.result().status_code for each in small + large) == [200] * 5 + [503]


def test_work_stops_when_the_client_leaves(start_api, model):
    passes = []
    client = start_api(compute=lambda blocks: passes.append(1) or model.compute(blocks))
    with client.stream("POST", "/sample", json={"rows": 1_000_000, "sampler": "fast"}) as reply:
        next(reply.iter_bytes())
    done = 0
    while done < len(passes):
        done = len(passes)
        time.sleep(0.5)
    assert done < 1_000_000 / model.block_rows / 2


def test_a_reply_that_takes_too_long_cannot_pass_for_a_whole_one(start_api, model):
    asked = {"rows": 3 * model.block_rows, "sampler": "fast", "format": "csv"}
    with pytest.raises(httpx.RemoteProtocolError):
        start_api(seconds=1e-6).post("/sample", json=asked)


def test_the_schema_describes_columns_and_limits(api, awkward):
    schema = json.loads(api.get("/schema").content, parse_constant=pytest.fail)
    columns = {column["name"]: column for column in schema["columns"]}
    assert list(columns) == awkward.column_names and schema["rows"] == len(awkward)
    assert sorted(columns["zip"]["categories"]) == ["00123", "02116", "94105"]
    assert schema["limits"]["rows"] == 1_000_000


def test_no_identifier_and_no_extreme_is_in_a_reply_and_first_row_keeps_keys_apart(start_api):
    table = visits()
    api = start_api(model=qtd_ray.fit(table, seed=0, max_steps=1, device="cpu"))
    first, second = (api.post("/sample", json={"rows": 200, "first_row": at, "format": "csv"}) for at in (0, 1000))
    refusals = [api.post("/sample", json={"given": given}) for given in ({"trade": "lion tame"}, {"salary": 10**7})]
    assert [each.status_code for each in (first, second, *refusals)] == [200, 200, 422, 422]
    assert not leaks(table, "".join(each.text for each in (api.get("/schema"), first, second, *refusals)))
    emails = [set(re.findall(r"[\w.]+@example.com", each.text)) for each in (first, second)]
    assert all(emails) and not emails[0] & emails[1]

import pickle

import pytest

from qtd_ray.cluster.serve.access import Access

PRIVATE = [("POST", "/sample"), ("POST", "/impute"), ("POST", "/likelihood"), ("GET", "/schema")]


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "models.example"])
def test_a_host_beyond_loopback_needs_a_key(host, monkeypatch):
    monkeypatch.setenv("QTD_API_KEY", "")
    with pytest.raises(ValueError, match="set QTD_API_KEY"):
        Access.from_environment().check_host(host)
    monkeypatch.setenv("QTD_API_KEY", "k" * 16)
    Access.from_environment().check_host(host)


def test_a_short_key_is_refused(monkeypatch):
    monkeypatch.setenv("QTD_API_KEY", "secret")
    with pytest.raises(ValueError, match="16 or more"):
        Access.from_environment()


def test_the_key_is_not_in_what_ray_is_sent(monkeypatch):
    monkeypatch.setenv("QTD_API_KEY", "k" * 16)
    assert b"k" * 16 not in pickle.dumps(Access.from_environment())


def test_with_a_key_everything_about_the_model_needs_it(keyed_api):
    client, key = keyed_api
    for method, path in PRIVATE:
        for offered in ["", key, f"Basic {key}", f"Bearer {key}x", "Bearer é".encode()]:
            assert client.request(method, path, headers={"Authorization": offered}).status_code == 401
    headers = {"Authorization": f"Bearer {key}", "Host": "models.example"}
    assert client.post("/sample", json={"rows": 1}, headers=headers).status_code == 200
    assert [client.get(path).status_code for path in ("/", "/health", "/openapi.json")] == [200] * 3


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "rebound.example", "Origin": "http://rebound.example"},
        {"Host": "127.0.0.1.rebound.example"},
        {"Origin": "https://other.example"},
        {"Origin": "http://localhost:1"},
        {"Origin": "null"},
        {"X-Forwarded-For": "192.0.2.1"},
    ],
)
def test_without_a_key_other_sites_and_machines_are_refused(api, headers):
    assert {api.request(method, path, headers=headers).status_code for method, path in PRIVATE} == {403}


@pytest.mark.parametrize("host", ["localhost:8000", "127.0.0.1", "[::1]:8000"])
def test_without_a_key_this_machine_is_answered(api, host):
    assert api.get("/schema", headers={"Host": host, "Origin": f"http://{host}"}).status_code == 200

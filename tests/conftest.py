import pytest
from hypothesis import settings
from hypothesis.internal.conjecture import providers

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")
# Hypothesis mixes in constants from whichever modules are loaded, so examples would depend on the tests run before.
providers._get_local_constants = providers.Constants


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="where the core tests compute: cpu or cuda")


@pytest.fixture(scope="session")
def device(request):
    return request.config.getoption("--device")

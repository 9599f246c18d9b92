import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="where the core tests compute: cpu or cuda")


@pytest.fixture(scope="session")
def device(request):
    return request.config.getoption("--device")

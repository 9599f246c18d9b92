import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil
import pytest
from hypothesis import settings
from hypothesis.internal.conjecture import providers

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")
# Hypothesis mixes in constants from whichever modules are loaded, so examples would depend on the tests run before.
providers._get_local_constants = providers.Constants


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="where the core tests compute: cpu or cuda")
    parser.addoption("--browser", default="chromium", choices=["chromium", "firefox"], help="for the endpoint's page")


@pytest.fixture(scope="session")
def device(request):
    return request.config.getoption("--device")


@pytest.fixture(scope="session")
def free_port():
    """A function that gives a loopback port on which nothing listens."""

    def find():
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            return probe.getsockname()[1]

    return find


@pytest.fixture(scope="session")
def eventually():
    """A function that waits for a condition, and gives its value."""

    def wait(condition):
        deadline = time.monotonic() + 180
        while not (value := condition()):
            assert time.monotonic() < deadline, "the condition never held"
            time.sleep(0.1)
        return value

    return wait


@pytest.fixture(scope="session")
def running():
    """A function that starts a process for the length of a block, and then kills it with all its descendants."""

    @contextmanager
    def start(command, stdout=subprocess.DEVNULL, **options):
        with psutil.Popen(command, stdout=stdout, **options) as process:
            try:
                yield process
            finally:
                for each in [process, *process.children(recursive=True)] if process.poll() is None else []:
                    with suppress(psutil.NoSuchProcess):
                        each.kill()

    return start


@pytest.fixture(scope="session")
def s3_settings(free_port):
    """The port of the `bucket`. Its variables are set apart from it, since a cluster's workers must inherit them."""
    variables = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{(port := free_port())}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, value)
        for name in ("AWS_ENDPOINT_URL_S3", "MLFLOW_S3_ENDPOINT_URL"):
            patch.delenv(name, raising=False)
        yield port


@pytest.fixture(scope="session")
def bucket(s3_settings, running):
    """The URI of a bucket on a local S3 server."""
    import boto3
    from botocore.config import Config

    # In a process of its own: Arrow can hold the GIL while it waits for an answer.
    with running([sys.executable, "-m", "moto.server", "-H127.0.0.1", f"-p{s3_settings}"], stderr=subprocess.DEVNULL):
        patient = Config(retries={"mode": "standard", "max_attempts": 12})
        boto3.client("s3", config=patient).create_bucket(Bucket="tables")
        yield "s3://tables"

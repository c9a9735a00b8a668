import pytest

from autotune.measure.process.runner import Runner


@pytest.fixture(scope="session")
def runner():
    with Runner(preload=["autotune.measure.server.serving"]) as started:
        yield started

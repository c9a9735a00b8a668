import pytest

from autotune.measure.process.handle import Keeper


@pytest.fixture(scope="session")
def runner():
    with Keeper(preload=["autotune.measure.server.serving"]) as started:
        yield started

import pytest
from trials import run_trial, workload_in

from autotune.measure.process.handle import Keeper


@pytest.fixture(scope="session")
def keeper():
    with Keeper(["numpy"]) as started:
        yield started


@pytest.fixture
def shell(keeper, tmp_path):
    """Runs a script as a trial. `changes` are to the Trial, and the other keys are the spec's."""
    return lambda script, changes=None, **keys: run_trial(
        keeper, workload_in(tmp_path, run=script, shell=True, **keys), **changes or {}
    )

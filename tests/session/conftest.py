from types import SimpleNamespace

import pytest
from benches import simulated_job

from autotune.runners import time_limit
from autotune.store.store import Store


@pytest.fixture
def clock(monkeypatch):
    """The sessions' time. It moves only when `clock.now` is set, so a busy machine changes no decision."""
    still = SimpleNamespace(now=0.0, monotonic=lambda: still.now)
    monkeypatch.setattr(time_limit, "time", still)
    return still


@pytest.fixture
def job(clock):
    """Makes a job for a FormulaRunner; by default its one knob is x, from 0 to 5."""

    def make(name="job", knobs=None, **keys):
        return simulated_job(name, knobs or {"x": list(range(6))}, Store(), **keys)

    return make


@pytest.fixture
def write(tmp_path):
    def write_files(spec, **files):
        for name, text in files.items():
            (tmp_path / name.replace("_", ".")).write_text(text)
        (tmp_path / "job.toml").write_text(spec)
        return tmp_path / "job.toml"

    return write_files

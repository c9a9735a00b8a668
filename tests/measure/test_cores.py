"""Sweeps on one host take turns on its cores."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from clusters import wait_for

from autotune.measure.process import cores
from autotune.measure.process.cores import CoreClaims, CoresBusy

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the locks")

# Made-up numbers, so that no real sweep is in the way.
FIRST, SECOND = 10 * os.getpid() + 10**6, 10 * os.getpid() + 10**6 + 1
HOLD_AND_WAIT = f"""
from autotune.measure.process import cores
cores.allowed_cores = lambda: [{FIRST}, {SECOND}]
cores._WAIT_SECONDS = 600
with cores.CoreClaims("holder").claim(1), cores.CoreClaims("waiter").claim(2):
    pass
"""


@pytest.fixture
def sweep(monkeypatch):
    monkeypatch.setattr(cores, "_WAIT_SECONDS", 60)

    def on(name, allowed=(FIRST, SECOND)):
        monkeypatch.setattr(cores, "allowed_cores", lambda: list(allowed))
        return CoreClaims(name)

    return on


def someone_waits(claims):
    return claims._turnstile.encode() in Path("/proc/net/unix").read_bytes()


@pytest.mark.parametrize("count", [1, 2])
def test_a_sweep_cannot_take_the_cores_back_from_one_that_waits(sweep, count):
    eager, waiting, turns = sweep("eager"), sweep("waiting"), []

    def take_a_turn():
        with waiting.claim(2):
            turns.append("waiting")

    with ThreadPoolExecutor(1) as thread:
        for _ in range(5):
            with eager.claim(count):
                turns.append("eager")
                thread.submit(take_a_turn)
                wait_for(lambda: someone_waits(waiting))
    assert turns == ["eager", "waiting"] * 5


def test_a_waiter_holds_up_no_sweep_on_other_cores_and_nobody_once_it_is_killed(sweep, monkeypatch):
    monkeypatch.setattr(cores, "_WAIT_SECONDS", 0.02)
    ours = sweep("ours")

    def is_held_up():
        try:
            with ours.claim(1):
                return False
        except CoresBusy:
            return True

    with subprocess.Popen([sys.executable, "-c", HOLD_AND_WAIT]) as other:
        try:
            wait_for(is_held_up)
            with sweep("apart", [SECOND + 1]).claim(1) as taken:
                assert taken == (SECOND + 1,)
        finally:
            other.kill()
    with ours.claim(2) as taken:
        assert set(taken) == {FIRST, SECOND}

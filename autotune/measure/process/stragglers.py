"""The processes that outlive a timed command."""

import contextlib
import time
from dataclasses import dataclass

from autotune.measure.process import processes

# Long enough for a helper that ends with its parent, such as the resource tracker of `multiprocessing`.
_GRACE_SECONDS = 0.2
_POLL_SECONDS = 0.001
_BUSY_SHARE = 0.25


@dataclass(frozen=True)
class Stragglers:
    # How long they took to end by themselves. That is part of the run's time.
    seconds: float = 0.0
    were_killed: bool = False
    were_busy: bool = False


def end_stragglers() -> Stragglers:
    """Waits a moment for the processes below this one, and kills those that stay."""
    began = time.perf_counter()
    if not processes.has_children():
        return Stragglers()
    while processes.has_children():
        if time.perf_counter() - began > _GRACE_SECONDS:
            were_busy = _are_busy()
            processes.kill_descendants()
            return Stragglers(were_killed=True, were_busy=were_busy)
        time.sleep(_POLL_SECONDS)
    return Stragglers(time.perf_counter() - began)


def _are_busy() -> bool:
    """Whether they compute. On a crowded machine they may get little time, but are always ready to run."""
    watched_seconds = _GRACE_SECONDS / 2
    before = _cpu_seconds()
    running = _running()
    time.sleep(watched_seconds)
    return _cpu_seconds() - before > _BUSY_SHARE * watched_seconds or bool(running & _running())


def _running() -> set[int]:
    """The processes below this one that are running, or waiting for a core."""
    import psutil

    found = set()
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if process.status() == psutil.STATUS_RUNNING:
                found.add(process.pid)
    return found


def _cpu_seconds() -> float:
    import psutil

    seconds = 0.0
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            used = process.cpu_times()
            seconds += used.user + used.system + used.children_user + used.children_system
    return seconds

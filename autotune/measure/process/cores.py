"""Shares a host's cores out among the trials on it, whichever Ray node or sweep they belong to."""

import random
import socket
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from autotune.measure.machine import allowed_cores

_WAIT_SECONDS = 2.0
# Another sweep frees its cores only for a few milliseconds, between two trials.
_RETRY_SECONDS = 0.005


class CoresBusy(Exception):
    """Another sweep is timing on them."""


def _lock(name: str) -> socket.socket | None:
    """A name in the abstract socket namespace is a lock that leaves no file, and ends with its process."""
    lock = socket.socket(socket.AF_UNIX)
    try:
        lock.bind(f"\0autotune-core-{name}")
    except OSError:
        lock.close()
        return None
    return lock


class CoreClaims:
    """Claims cores for one trial at a time, on behalf of `sweep`."""

    def __init__(self, sweep: str) -> None:
        self._sweep, self._allowed = sweep, allowed_cores()

    @contextmanager
    def claim(self, count: int) -> Iterator[tuple[int, ...]]:
        """Raises CoresBusy when too few come free in a short while."""
        count, give_up = min(count, len(self._allowed)), time.monotonic() + _WAIT_SECONDS
        with ExitStack() as locks:
            while len(cores := self._take(count, locks)) < count:
                # All or none, or two sweeps could each hold half of what they need.
                locks.close()
                if time.monotonic() > give_up:
                    raise CoresBusy
                time.sleep(random.uniform(0, _RETRY_SECONDS))
            # The next trial prefers the same ones, since cores can differ in speed.
            self._allowed = [*cores, *(core for core in self._allowed if core not in cores)]
            yield tuple(cores)

    def _take(self, count: int, locks: ExitStack) -> Sequence[int]:
        if sys.platform != "linux":
            return self._allowed[:count]
        free, shared = [], []
        for core in self._allowed:
            if (signature := _lock(f"{core}-{self._sweep}")) is None:
                shared.append(core)
            elif (lock := _lock(str(core))) is None:
                signature.close()
            else:
                locks.enter_context(lock)
                locks.enter_context(signature)
                free.append(core)
            if len(free) == count:
                break
        # Nodes that declare more cores than their host has are meant to share them within a sweep.
        return [*free, *shared][:count]

"""Shares a host's cores out among the trials on it, whichever Ray node or sweep they belong to.

Sweeps take turns. A trial takes its cores only while it holds a turnstile, and it keeps the turnstile while
it waits for them. So a sweep that has just ended a trial cannot take the cores back from one that waits.
"""

import hashlib
import random
import socket
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from autotune.measure.machine import allowed_cores

_WAIT_SECONDS = 2.0
# Short, since the cores are idle until the next in line notices that they are free.
_RETRY_SECONDS = 0.005


class CoresBusy(Exception):
    """Another sweep is timing on the cores."""


def _lock(name: str) -> socket.socket | None:
    """Takes a lock, or gives None if it is held.

    It is a name in Linux's abstract socket namespace, which leaves no file and ends with its process.
    """
    lock = socket.socket(socket.AF_UNIX)
    try:
        lock.bind(f"\0autotune-core-{name}")
    except OSError:
        lock.close()
        return None
    return lock


def _pause(deadline: float) -> None:
    """Waits before another try, for a random time so that no waiter always comes first."""
    if time.monotonic() > deadline:
        raise CoresBusy
    time.sleep(random.uniform(0, _RETRY_SECONDS))


class CoreClaims:
    """Claims cores for one trial at a time, on behalf of `sweep`."""

    def __init__(self, sweep: str) -> None:
        self._sweep = sweep
        self._allowed = allowed_cores()
        # One for each set of cores, so that sweeps which were given separate cores never wait for each other.
        digest = hashlib.sha256(repr(sorted(self._allowed)).encode()).hexdigest()
        self._turnstile = f"turn-{digest[:16]}"

    @contextmanager
    def claim(self, count: int) -> Iterator[tuple[int, ...]]:
        """Holds so many cores. Raises CoresBusy when too few come free in a short while."""
        count = min(count, len(self._allowed))
        if sys.platform != "linux":
            yield tuple(self._allowed[:count])
            return
        with ExitStack() as locks:
            try:
                cores = self._take_in_turn(count, locks)
            except CoresBusy:
                # Before this one asks again, a smaller trial behind it may take the cores that are free.
                time.sleep(2 * _RETRY_SECONDS)
                raise
            # The next trial prefers the same ones, since cores can differ in speed.
            self._allowed = [*cores, *(core for core in self._allowed if core not in cores)]
            yield tuple(cores)

    def _take_in_turn(self, count: int, locks: ExitStack) -> Sequence[int]:
        deadline = time.monotonic() + _WAIT_SECONDS
        while (turn := _lock(self._turnstile)) is None:
            _pause(deadline)
        with turn:
            while len(cores := self._take(count, locks)) < count:
                # All or none, or two sweeps could each hold half of what they need.
                locks.close()
                _pause(deadline)
        return cores

    def _take(self, count: int, locks: ExitStack) -> Sequence[int]:
        """Locks up to `count` free cores. A second lock on each, the signature, says which sweep holds it."""
        free = []
        shared = []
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

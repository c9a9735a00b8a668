"""Shares a host's cores out among the runners on it, whichever Ray node or sweep they belong to."""

import socket
import sys

from autotune.measure.machine import allowed_cores


class CoreClaim:
    """Prefers cores that no other runner has claimed. The claim ends with its process, however that ends."""

    def __init__(self, count: int) -> None:
        allowed = allowed_cores()
        self._held: dict[int, socket.socket] = {}
        for core in allowed if sys.platform == "linux" else ():
            if len(self._held) < count:
                self._try(core)
        self.cores = tuple([*self._held, *(core for core in allowed if core not in self._held)][:count])

    def _try(self, core: int) -> None:
        # A name in the abstract socket namespace is a lock that leaves no file behind. Nothing listens on it.
        lock = socket.socket(socket.AF_UNIX)
        try:
            lock.bind(f"\0autotune-core-{core}")
            self._held[core] = lock
        except OSError:
            lock.close()

    def release(self) -> None:
        for lock in self._held.values():
            lock.close()

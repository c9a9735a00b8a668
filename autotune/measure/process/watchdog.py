"""A deadline that a worker sets and its keeper enforces, since a hung process cannot end itself."""

import mmap
import struct
import time

from autotune.core.run import Status

_LAYOUT = struct.Struct("d16s400s")


class Watchdog:
    """A deadline and the reason to give when it passes, in memory that is shared across a fork."""

    def __init__(self) -> None:
        self._memory = mmap.mmap(-1, _LAYOUT.size)

    def arm(self, seconds: float, reason: str, status: Status = Status.TIMEOUT) -> None:
        # Copied in whole: `pack_into` would show the keeper a cleared deadline in between.
        self._memory[:] = _LAYOUT.pack(time.monotonic() + seconds, status.encode(), reason.encode())

    def expired(self) -> tuple[Status, str] | None:
        deadline, status, reason = _LAYOUT.unpack(self._memory[:])
        if not deadline or time.monotonic() < deadline:
            return None
        return Status(status.rstrip(b"\0").decode()), reason.rstrip(b"\0").decode(errors="ignore")

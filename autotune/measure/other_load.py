"""How much of a trial's cores went to processes outside it, or to other guests of the host."""

import os
import resource
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

# The kernel counts in ticks of 10 ms, so this gives a share to within 5%.
_LEAST_SECONDS = 0.2


@dataclass(frozen=True)
class _Reading:
    clock: float
    idle: float
    # Of this process and of all that have ended below it.
    own: float


def _read(cores: Sequence[int]) -> _Reading | None:
    try:
        rows = {row[0]: row for row in map(str.split, Path("/proc/stat").read_text().splitlines())}
        ticks = [[int(count) for count in rows[f"cpu{core}"][1:6]] for core in cores]
    except (OSError, LookupError, ValueError):
        return None
    # Some sandboxes show only zeros.
    if not any(map(any, ticks)):
        return None
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return _Reading(
        time.monotonic(),
        sum(idle + waiting for *_, idle, waiting in ticks) / os.sysconf("SC_CLK_TCK"),
        sum(usage.ru_utime + usage.ru_stime for usage in usages),
    )


class LoadMeter:
    """Measures the other load during each trial. One that is too short to tell is pooled with the next."""

    def __init__(self) -> None:
        self._seconds = self._taken = 0.0

    def start(self, cores: Sequence[int]) -> None:
        self._cores = cores or (sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else ())
        self._before = _read(self._cores)

    def stop(self) -> dict[str, float]:
        """The telemetry. Call it when the trial's processes have ended."""
        before = self._before
        after = _read(self._cores)
        if before is None or after is None:
            return {}
        seconds = after.clock - before.clock
        self._seconds += seconds
        self._taken += seconds - (after.idle - before.idle + after.own - before.own) / len(self._cores)
        if self._seconds < _LEAST_SECONDS:
            return {}
        share = self._taken / self._seconds
        self._seconds = 0.0
        self._taken = 0.0
        return {"other_load": min(1.0, max(0.0, share))}

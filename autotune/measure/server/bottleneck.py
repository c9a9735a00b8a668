"""Notices when the load generator, and not the server, limits what is measured."""

import time
from pathlib import Path

from autotune.core.doubts import Doubt, DoubtKind

# The share of its time that a generator has work for, above which it cannot keep up.
_BUSY = 0.85
# A briefer load is mostly the generator's own start.
_LEAST_SECONDS = 0.5
_LEAST_SECONDS_OF_A_TOOL = 2.0

OWN_LOAD_IS_SLOW = Doubt(
    DoubtKind.SLOW_LOAD,
    "The load generator was the bottleneck: it was busy all the time, so these figures are not the server's "
    "capacity. Use a load tool with more processes, as `command` in [load].",
)
_TOOL_IS_SLOW = Doubt(
    DoubtKind.SLOW_LOAD,
    "The load generator seems to be the bottleneck: its command kept a core busy, and used more CPU than the "
    "server. These figures may not be the server's capacity. Give the command more threads.",
)


def busy_seconds() -> float:
    """For how long this thread has run, or has waited for a core to run on."""
    statistics = Path("/proc/thread-self/schedstat")
    waited = int(statistics.read_text().split()[1]) / 1e9 if statistics.exists() else 0.0
    return time.thread_time() + waited


def own_load_doubts(busy: float, seconds: float) -> tuple[Doubt, ...]:
    """A doubt if the built-in load could not keep up. `busy` is the share of the time that it had work."""
    return (OWN_LOAD_IS_SLOW,) if busy > _BUSY and seconds > _LEAST_SECONDS else ()


def tool_doubts(busy: float, servers_busy: float, seconds: float, cores: int) -> tuple[Doubt, ...]:
    """A doubt if a load tool seems to be at its limit, which is taken to be just one core, or all."""
    is_saturated = _BUSY < busy < 2 - _BUSY or busy > _BUSY * max(cores, 2)
    is_slow = is_saturated and busy > servers_busy and seconds > _LEAST_SECONDS_OF_A_TOOL
    return (_TOOL_IS_SLOW,) if is_slow else ()

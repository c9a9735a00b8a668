"""Names the way in which a process failed."""

import re
import signal

from autotune.core.errors import shorten
from autotune.core.run import Status
from autotune.core.trial import TrialFailed

_OUT_OF_MEMORY = re.compile(
    r"out of memory|MemoryError|bad_alloc|(can't|cannot|unable to) allocate|memory exhausted|oom-kill"
    r"|memory allocation of \d+ bytes failed",
    re.IGNORECASE,
)
# How a shell reports that a signal ended its command.
SHELL_SIGNAL_BASE = 128


def describe_exit(code: int) -> str:
    if code >= 0:
        return f"exit status {code}"
    return f"killed by signal {-code} ({signal.strsignal(-code)})"


def failure_of_exit(code: int, output: str) -> TrialFailed:
    """The failure that an exit code stands for. As in `subprocess`, a negative one is a signal."""
    if code in (-signal.SIGKILL, SHELL_SIGNAL_BASE + signal.SIGKILL):
        return TrialFailed(Status.OUT_OF_MEMORY, "killed by SIGKILL, most likely for lack of memory", output)
    last_line = shorten(output.rpartition("\n")[2].strip())
    status = Status.OUT_OF_MEMORY if _OUT_OF_MEMORY.search(output) else Status.CRASHED
    return TrialFailed(status, describe_exit(code) + (f": {last_line}" if last_line else ""), output)


def failure_of_exception(error: BaseException, output: str) -> TrialFailed:
    reason = shorten(f"{type(error).__name__}: {error}".partition("\n")[0].rstrip(": "), 240)
    if isinstance(error, NotImplementedError) or "not implemented for" in reason:
        return TrialFailed(Status.UNSUPPORTED, reason, output)
    return TrialFailed(
        Status.OUT_OF_MEMORY if _OUT_OF_MEMORY.search(reason) else Status.CRASHED, reason, output
    )

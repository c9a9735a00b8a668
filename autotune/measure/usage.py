"""The memory and CPU time of a run's processes.

The kernel's `ru_maxrss` is of one process, not of a tree, and is never below the size of the interpreter that
started it. So the tree is read from /proc while it runs, and `ru_maxrss` counts only above that size.
"""

import contextlib
import os
import re
import resource
import sys
import time
from pathlib import Path

_LINUX = sys.platform == "linux"
_KB_PER_GB = 2**20
# The share of a core that reading may take: enough to see a brief peak, or too little to disturb the timing.
_CLOSE_SHARE = 0.1
_LIGHT_SHARE = 0.002
_LEAST_WAIT_SECONDS = 0.001
# Light readings come about 0.2 s apart. A run with fewer than this is cheap to measure again closely.
_ENOUGH_READINGS = 20
# An interpreter grows by less than this between noting its size and starting the command.
_SLACK_GB = 0.002


def _gigabytes(process: int | str, file: str, field: str) -> float:
    """A size from one of a process's files in /proc; 0 for a process that has ended."""
    try:
        found = re.search(rf"^{field}:\s*(\d+)", Path(f"/proc/{process}/{file}").read_text("latin-1"), re.M)
    except OSError:
        return 0.0
    return int(found[1]) / _KB_PER_GB if found else 0.0


def _stat(process: int) -> list[bytes]:
    """The fields of /proc/PID/stat, from the state on; none for a process that has ended."""
    try:
        return Path(f"/proc/{process}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return []


def _cpu_seconds_of(processes: set[int]) -> float:
    return sum(int(ticks) for each in processes for ticks in _stat(each)[11:15]) / os.sysconf("SC_CLK_TCK")


def _all_processes() -> set[int]:
    return {int(name) for name in os.listdir("/proc") if name.isdecimal()} if _LINUX else set()  # noqa: PTH208


def _in_gigabytes(max_rss: int) -> float:
    return max_rss / _KB_PER_GB / (1 if _LINUX else 1024)


def own_quick_peak_gb() -> float:
    """This process's peak memory, by a call that is cheap enough to make between timed runs."""
    return _in_gigabytes(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)


def own_peak_gb() -> float:
    return _gigabytes("self", "status", "VmHWM") or own_quick_peak_gb()


def reset_own_peak() -> None:
    with contextlib.suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


def reaped_cpu_seconds() -> float:
    """The CPU time of all the processes below this one that have ended."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


class TreeMeter:
    """Measures a process tree. Make it before the root starts. It reads far more often if `closely`."""

    def __init__(self, *, closely: bool) -> None:
        self._share = _CLOSE_SHARE if closely else _LIGHT_SHARE
        self._seen = _all_processes()
        self._members = set[int]()
        self.root = 0
        self._next_reading = 0.0
        self._readings = 0
        self._starter_gb = own_peak_gb()
        self.peak_gb = resource.getpagesize() / 2**30

    @property
    def telemetry(self) -> dict[str, float]:
        is_rough = self._share == _LIGHT_SHARE and self._readings < _ENOUGH_READINGS
        return {"rough_memory": 1.0} if is_rough else {}

    def follow(self, root: int) -> None:
        self.root = root
        self._members = {root}
        self.peak_gb = max(self.peak_gb, _gigabytes(root, "status", "VmHWM"))

    def _update_members(self) -> None:
        """Finds the tree's processes. Only new ones are read, so that a busy node costs little."""
        present = _all_processes()
        new = {process: fields for process in present - self._seen if (fields := _stat(process))}
        self._seen, self._members = present, self._members & present
        # An orphan has lost its parent, but keeps the root's session.
        while joined := {p for p, f in new.items() if int(f[1]) in self._members or int(f[3]) == self.root}:
            self._members |= joined
            new = {process: fields for process, fields in new.items() if process not in joined}

    def _weigh(self) -> None:
        peaks = [_gigabytes(process, "status", "VmHWM") for process in self._members]
        self.peak_gb = max([self.peak_gb, *peaks])
        if sum(peaks) > self.peak_gb:
            self._weigh_together()

    def _weigh_together(self) -> None:
        """Adds up the members' proportional sizes, in which pages that they share count once."""
        self.peak_gb = max(
            self.peak_gb, sum(_gigabytes(each, "smaps_rollup", "Pss") for each in self._members)
        )

    def read(self, *, now: bool = False) -> float:
        """Reads the tree's memory, unless it is too soon. Gives the seconds until the next reading is due."""
        if not self.root or (time.monotonic() < self._next_reading and not now):
            return max(self._next_reading - time.monotonic(), _LEAST_WAIT_SECONDS)
        began = time.thread_time()
        self._update_members()
        self._weigh()
        wait = max((time.thread_time() - began) / self._share, _LEAST_WAIT_SECONDS)
        self._next_reading, self._readings = time.monotonic() + wait, self._readings + 1
        return wait

    def ended(self, max_rss: int) -> None:
        """Takes in the root's `ru_maxrss`, which also holds a peak that fell between two readings."""
        if (size := _in_gigabytes(max_rss)) > self._starter_gb + _SLACK_GB or not _LINUX:
            self.peak_gb = max(self.peak_gb, size)

    def cpu_seconds(self) -> float:
        """The CPU time so far of the living members, and of all that they waited for."""
        self._update_members()
        return _cpu_seconds_of(self._members)


class HelperMeter(TreeMeter):
    """For a function: this process's memory together with that of the processes it starts, and their time."""

    def __init__(self, *, closely: bool) -> None:
        super().__init__(closely=closely)
        self.root = os.getpid()
        self._members = {self.root}

    def _weigh(self) -> None:
        # Alone, its own peak is known exactly, and without what checking its result takes.
        if len(self._members) > 1:
            self._weigh_together()

    def cpu_seconds(self) -> float:
        self._update_members()
        return reaped_cpu_seconds() + _cpu_seconds_of(self._members - {self.root})

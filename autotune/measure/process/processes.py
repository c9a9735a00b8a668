"""Process trees: adopting, weighing and ending them. Standard library only."""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import BinaryIO

_LINUX = sys.platform == "linux"
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
# A process in uninterruptible sleep, as behind a wedged GPU driver, may never go.
_KILL_SECONDS = 10.0


def _prctl(option: int, value: int) -> None:
    if _LINUX:
        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def adopt_orphans() -> None:
    """Keeps daemons that a run leaves behind among this process's descendants, where they can be found."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def die_with_parent() -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def descendants() -> dict[int, int]:
    """The resident bytes of each process below this one, by id."""
    if not _LINUX:
        import psutil

        below = {}
        for child in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                below[child.pid] = child.memory_info().rss
        return below
    children: dict[int, dict[int, int]] = {}
    for path in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, IndexError):
            fields = (path / "stat").read_bytes().rpartition(b")")[2].split()
            children.setdefault(int(fields[1]), {})[int(path.name)] = int(fields[21]) * os.sysconf(
                "SC_PAGE_SIZE"
            )
    found: dict[int, int] = {}
    parents = [os.getpid()]
    while parents:
        below = children.pop(parents.pop(), {})
        found |= below
        parents += below
    return found


def has_children() -> bool:
    """Whether any child is still running. It reaps those that have ended."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def kill_descendants() -> None:
    give_up = time.monotonic() + _KILL_SECONDS
    while has_children() and time.monotonic() < give_up:
        for process in descendants():
            with contextlib.suppress(OSError):
                os.kill(process, signal.SIGKILL)
        time.sleep(0.002)


def start(
    argv: tuple[str, ...], log: Path, env: dict[str, str] | None = None, stdin: BinaryIO | None = None
) -> subprocess.Popen[bytes]:
    """Starts a program in a session of its own, with all that it prints going to `log`."""
    with log.open("wb") as output:
        return subprocess.Popen(
            argv,
            stdin=stdin or subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            env=env,
            start_new_session=True,
        )

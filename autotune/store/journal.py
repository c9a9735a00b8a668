"""Journals: one JSON line for each run, appended by one process and on disk before `append` returns.

No lock guards a journal. Whoever seals one renames it first, and its writer checks after each line
that the name is still its own. So a journal that is taken for abandoned by mistake loses nothing.
"""

import errno
import os
import socket
import threading
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from autotune.core.job import Job
from autotune.core.run import Run
from autotune.core.secrets import masked
from autotune.core.values import digest_of
from autotune.store.files import FORMAT_VERSION, check_version, sync, to_json_text, warn_once, writing
from autotune.store.tagged import from_tagged_text, tagged

SUFFIX = ".jsonl"
_CLOSED = "closed-"
# After this long without a line, a writer that cannot be seen from this host counts as finished.
_IDLE_SECONDS = 600
_HOST = digest_of(socket.gethostname())[:8]


class _Writer:
    """This process. All its Stores and threads share one journal for each workload."""

    def __init__(self) -> None:
        self.begin()
        os.register_at_fork(after_in_child=self.begin)

    def begin(self) -> None:
        self.journal_name = f"{_HOST}-{os.getpid()}-{uuid.uuid4().hex[:12]}{SUFFIX}"
        self.lock = threading.Lock()


_writer = _Writer()


def own_journal(folder: Path) -> Path:
    return folder / _writer.journal_name


def append(path: Path, run: Run) -> int:
    """Writes the run's line, and returns the journal's new size in bytes."""
    run = masked(run)
    values = {"config": tagged(run.config), "inputs": tagged(run.job.inputs)}
    line = (to_json_text({"format": FORMAT_VERSION, **run.to_json(), **values}) + "\n").encode()
    with _writer.lock, writing(path):
        size = None
        while size is None:
            size = _append_unless_closed(path, line)
        return size


def _append_unless_closed(path: Path, line: bytes) -> int | None:
    descriptor = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o666)
    try:
        before = os.fstat(descriptor)
        if before.st_size and os.pread(descriptor, 1, before.st_size - 1) != b"\n":
            line = b"\n" + line
        _write_whole(descriptor, line, before.st_size)
        if not before.st_size:
            sync(path.parent)
        # Opening, unlike stat, makes an NFS client ask the server.
        with path.open("rb", buffering=0) as named:
            return before.st_size + len(line) if os.path.samestat(before, os.fstat(named.fileno())) else None
    except OSError as error:
        if has_vanished(error):
            return None
        raise
    finally:
        os.close(descriptor)


def _write_whole(descriptor: int, line: bytes, size_before: int) -> None:
    try:
        while line:
            line = line[os.write(descriptor, line) :]
        os.fsync(descriptor)
    except OSError:
        with suppress(OSError):
            os.ftruncate(descriptor, size_before)
        raise


def has_vanished(error: Exception) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOENT, errno.ESTALE)


@dataclass(frozen=True)
class Journal:
    runs: list[Run]
    damaged: bool


def read_journal(path: Path) -> Journal:
    # What follows the last line end is still being written, or was torn by a crash.
    *lines, _ = path.read_bytes().split(b"\n")
    runs = []
    damaged = []
    jobs: dict[str, Job] = {}
    for number, line in enumerate(lines, 1):
        try:
            record = from_tagged_text(line)
            check_version(record["format"], path)
            run = Run.from_json(record)
            # Runs share their Job, so that its key is worked out once.
            runs.append(Run(**{**vars(run), "job": jobs.setdefault(repr(run.job), run.job)}))
        except (ValueError, KeyError, TypeError, RecursionError):
            damaged.append(number)
    if damaged:
        warn_once(f"{path} is damaged at line {damaged[0]}; {len(damaged)} of its lines are left out")
    return Journal(runs, bool(damaged))


def is_finished(path: Path) -> bool:
    """Whether its writer seems to have ended."""
    if path.name.startswith(_CLOSED):
        return True
    host, _, rest = path.name.partition("-")
    process = rest.partition("-")[0]
    try:
        if host == _HOST and process.isdecimal():
            with suppress(PermissionError):
                os.kill(int(process), 0)
        return time.time() - path.stat().st_mtime > _IDLE_SECONDS
    except ProcessLookupError:
        return True
    except FileNotFoundError:
        return False


def close(path: Path) -> Path:
    """Takes a journal from its writer, so that it can be sealed."""
    if path.name.startswith(_CLOSED):
        return path
    return path.rename(path.with_name(f"{_CLOSED}{uuid.uuid4().hex}{SUFFIX}"))

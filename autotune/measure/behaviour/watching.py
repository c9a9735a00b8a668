"""Notes what a run of a command prints and writes, and which of its steps fail."""

import contextlib
import os
import re
import signal
import stat
import time
import zlib
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path

from autotune.core.behaviour import STANDARD_OUTPUT, Behaviour
from autotune.core.trial import Command, Trial
from autotune.measure import logs
from autotune.measure.failures import SHELL_SIGNAL_BASE
from autotune.measure.process.stragglers import Stragglers

# The folder is looked at twice for each repeat, so only its nearest entries are.
_MOST_ENTRIES = 400
_SKIPPED_FOLDERS = (".git", ".venv", "__pycache__", "node_modules")
_MOST_NAMED = 100
_MOST_CHECKED_BYTES = 256 << 20
_MOST_TEXT_BYTES = 64 << 10
_BLOCK_BYTES = 1 << 20
_SECOND_NS = 10**9
# Linux dates files by a clock that ticks at least this often.
_TICK_NS = 10**7
# A file for errors is rightly empty, so it is not taken for a result.
_WORD = re.compile(r"""2>>?\s*\S+|([^\s'"=;|&<>()\0]+)""")


class RunWatch:
    """Gives the Behaviour of one run. Make it just before the run, and ask it just after."""

    def __init__(self, trial: Trial, command: Command) -> None:
        self._trial = trial
        self._command = command
        self._named = self._named_paths()
        self._before = self._stamps()
        _wait_for_a_later_date(self._before.values())
        if command.steps:
            Path(command.report_file).unlink(missing_ok=True)

    def _named_paths(self) -> list[str]:
        found = (word for argument in self._command.argv[1:] for word in _WORD.findall(argument))
        words = dict.fromkeys(word for word in found if word and not word.startswith("-"))
        paths = (os.path.normpath(Path(self._trial.folder, word)) for word in words)
        return list(islice(paths, _MOST_NAMED))

    def _stamps(self) -> dict[str, os.stat_result]:
        trial = self._trial
        paths = [*self._named]
        for folder in [trial.scratch] if trial.shares_folder else [trial.scratch, trial.folder]:
            paths += islice(_entries(folder, trial.foreign_paths), _MOST_ENTRIES)
        # The job's folder may hold our logs, as /tmp does.
        ours = str(Path(self._trial.scratch).parent)
        stamps = {}
        for path in paths:
            if path.rpartition("/")[0] == ours:
                continue
            with contextlib.suppress(OSError):
                status = Path(path).stat()
                if stat.S_ISREG(status.st_mode) and not path.startswith(("/dev/std", "/proc/", "/sys/")):
                    stamps[path] = status
        return stamps

    def _written(self) -> dict[str, int]:
        """The size of each file that the run made or changed."""
        return {
            path: status.st_size
            for path, status in self._stamps().items()
            if path not in self._before or _version(self._before[path]) != _version(status)
        }

    def _portable(self, text: str) -> str:
        """The text without the paths that differ from one node or runner to the next."""
        text = text.replace(self._trial.scratch, "{trial_dir}")
        text = text.replace(f"{self._trial.folder}/", "")
        return text.replace(str(Path(self._trial.scratch).parent), "{work_dir}")

    def _failed_steps(self, lines: list[str]) -> dict[str, int]:
        report = Path(self._command.report_file)
        if not self._command.steps or not report.exists():
            return {}
        failed = {}
        for index, code in re.findall(r"^(\d+) (\d+)$", report.read_text(), re.MULTILINE):
            step = self._command.steps[int(index)]
            status = int(code)
            # A reader such as `head` closes the pipe when it has enough.
            met_closed_pipe = status == SHELL_SIGNAL_BASE + signal.SIGPIPE or (
                step.is_piped and any("Broken pipe" in line for line in lines)
            )
            is_answer = status in self._command.ok_exit or (step.is_predicate and status == 1)
            if not met_closed_pipe and not is_answer:
                failed[step.text] = status
        return failed

    def behaviour(self, seconds: float, stragglers: Stragglers, log: Path) -> Behaviour:
        written = self._written()
        sizes = {self._portable(path): size for path, size in written.items()}
        checksums = {}
        if sum(written.values()) <= _MOST_CHECKED_BYTES:
            checksums = {self._portable(path): _checksum(Path(path)) for path in written}
        printed_bytes = log.stat().st_size
        text = _text_of(log)
        if text is None or printed_bytes > _MOST_TEXT_BYTES:
            sizes[STANDARD_OUTPUT] = printed_bytes
            checksums[STANDARD_OUTPUT] = _checksum(log) if printed_bytes <= _MOST_CHECKED_BYTES else ""
        lines = [line.rstrip() for line in self._portable(text or "").split("\n") if line.strip()]
        return Behaviour(
            seconds,
            self._failed_steps(lines),
            left_running=stragglers.were_killed,
            left_busy=stragglers.were_busy,
            lines=tuple(lines),
            sizes=sizes,
            checksums=checksums,
            named=tuple(map(self._portable, self._named)),
        )


def _version(status: os.stat_result) -> tuple[int, ...]:
    # gzip gives what it writes the date of its source, which leaves only the ctime to tell.
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino


def _wait_for_a_later_date(statuses: Iterable[os.stat_result]) -> None:
    """Waits out a tick of the file system's clock, within which a rewritten file would look untouched."""
    newest = max((status.st_ctime_ns for status in statuses), default=0)
    tick = _TICK_NS if newest % _SECOND_NS else _SECOND_NS
    wait = newest + tick - time.time_ns()
    if wait > 0:
        time.sleep(min(wait, tick) / _SECOND_NS)


def _entries(top: str, left_out: Collection[str]) -> Iterator[str]:
    """The paths below a folder, nearest first."""
    folders = deque([top])
    while folders:
        with contextlib.suppress(OSError), os.scandir(folders.popleft()) as entries:
            for entry in entries:
                if entry.path in left_out:
                    continue
                yield entry.path
                if entry.is_dir(follow_symlinks=False) and entry.name not in _SKIPPED_FOLDERS:
                    folders.append(entry.path)


def _checksum(path: Path) -> str:
    """The file's CRC-32; empty if it cannot be read."""
    checksum = 0
    try:
        with path.open("rb") as file:
            while block := file.read(_BLOCK_BYTES):
                checksum = zlib.crc32(block, checksum)
    except OSError:
        return ""
    return f"{checksum:08x}"


def _text_of(log: Path) -> str | None:
    """The output, or the start and the end of a long one. None if it is binary."""
    half = _MOST_TEXT_BYTES // 2
    with log.open("rb") as file:
        content = file.read(_MOST_TEXT_BYTES)
        if file.peek(1):
            file.seek(-half, os.SEEK_END)
            content = content[:half].rpartition(b"\n")[0] + b"\n" + file.read(half).partition(b"\n")[2]
    return None if b"\0" in content else logs.as_text(content)

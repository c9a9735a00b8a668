"""Tells a fault of the node or the set-up from a failure of the configuration."""

import os
import re
from dataclasses import replace
from pathlib import Path

from autotune.core.errors import shorten
from autotune.core.run import Status
from autotune.core.trial import Outcome, SetupFault, Trial

_DISK = re.compile(r".*(No space left on device|Disk quota exceeded|Read-only file system).*", re.IGNORECASE)
_UNREADABLE = r"(?:No such file|Permission denied|Exec format error|Input/output error|Stale file handle)"
# How loaders, shells, Python and C programs name what they cannot find.
_MISSING = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"([^\s:]+): cannot open shared object file",
        r"([^\s:]+): (?:command not found|not found$|bad interpreter|cannot execute)",
        r"(?:No module named|Cannot find module) '?([^\s']+)",
        rf"{_UNREADABLE}[^'\"]*['\"]([^'\"]+)",
        rf"['\"‘]([^'\"’]+)['\"’].*{_UNREADABLE}",  # noqa: RUF001
        rf"([^\s:]+) ?(?::| --| \() ?{_UNREADABLE}",
        r"can(?:no|')t open ([^\s:]+)$",
        rf"(){_UNREADABLE}",
    )
]
# Stack frames and the last words of make and of compilers, which come after the line with the cause.
_AFTERMATH = re.compile(r"$|\s|g?make(\[\d+\])?: (\*\*\*|Leaving)|compilation terminated|\}$|Node\.js v")
_FULL_BYTES = 1 << 16


def with_blame(outcome: Outcome, trial: Trial) -> Outcome:
    """The outcome, marked as a set-up fault if it is one."""
    if outcome.setup_fault or outcome.status in (Status.OK, Status.PRUNED, Status.OUT_OF_MEMORY):
        return outcome
    cause = _full_disk(outcome, trial) or _missing_file(outcome, trial)
    if cause is None:
        return outcome
    fault = replace(SetupFault(cause, outcome.output).outcome, doubts=outcome.doubts)
    return replace(fault, status=outcome.status) if outcome.status == Status.BUILD_FAILED else fault


def _full_disk(outcome: Outcome, trial: Trial) -> str | None:
    # On a full disk the program's complaint is lost too.
    work = Path(trial.scratch).parent
    if work.is_dir() and (disk := os.statvfs(work)).f_blocks and disk.f_bavail * disk.f_frsize < _FULL_BYTES:
        return f"the scratch disk at {work.parent} is full; free it, or set TMPDIR to another"
    found = _DISK.search(f"{outcome.output}\n{outcome.reason}")
    return f"a disk cannot be written: {shorten(found[0].strip(), 200)}" if found else None


def _missing_file(outcome: Outcome, trial: Trial) -> str | None:
    """Describes a missing file that the last line names. The program may have survived earlier complaints."""
    if outcome.status not in (Status.CRASHED, Status.BUILD_FAILED) or "killed by signal" in outcome.reason:
        return None
    lines = [line for line in outcome.output.splitlines() if not _AFTERMATH.match(line)] or [outcome.reason]
    found = next(filter(None, (pattern.search(lines[-1]) for pattern in _MISSING)), None)
    if found is None or _is_the_trials_own(found[1], trial):
        return None
    return f"something that it needs is missing or unreadable: {shorten(lines[-1], 200)}"


def _is_the_trials_own(name: str, trial: Trial) -> bool:
    """Whether this configuration should have made the file, or one of its knobs chose it."""
    if name.startswith(f"{Path(trial.scratch).parent}/") and not name.startswith(trial.folder):
        return True
    # The digits of a version, as in libm.so.6 or python3.11, match a knob's value only by chance.
    name = re.sub(r"(?<=\.so)[.\d]+$|(?<=python)[.\d]+$", "", name.removeprefix(trial.folder))
    for value in filter(None, trial.knob_values):
        is_number = value[0].isdigit()
        edge = r"\d" if is_number else r"[^\W\d_]"
        if re.search(rf"(?<!{edge}){re.escape(value)}(?!{edge})", Path(name).name if is_number else name):
            return True
    return False

"""Builds a trial, and beside it those that will run next, while nothing is being timed on the cores."""

import contextlib
import os
import shutil
import subprocess
import time
from dataclasses import replace
from pathlib import Path

from autotune.core.run import Status
from autotune.core.trial import Build, Trial, TrialFailed
from autotune.core.values import format_seconds
from autotune.measure import logs, usage
from autotune.measure.failures import failure_of_exit
from autotune.measure.process import processes
from autotune.measure.process.environment import use_cores
from autotune.measure.process.watchdog import Watchdog

# Choosing configurations ahead of their results costs the search a little, which a quick build cannot repay.
_LEAST_SECONDS = 0.1
# One that takes this many times as long as the trial's own is left to its own turn, and its own timeout.
_PATIENCE = 3
_MOST_FILES_CHECKED = 5_000


def _is_there(build: Build) -> bool:
    stamp = Path(build.stamp_file)
    return stamp.is_file() and stamp.read_text() == build.key


def _start(build: Build, log: Path) -> subprocess.Popen[bytes]:
    folder = Path(build.stamp_file).parent
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return processes.start(build.argv, log, {**os.environ, **build.env})


def _state_of(folder: str) -> list[tuple[Path, int]] | None:
    """When each of its files last changed; None if there are too many to look at for every build."""
    state = []
    for top, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for path in (Path(top, name) for name in ("", *files)):
            with contextlib.suppress(OSError):
                state.append((path, path.lstat().st_ctime_ns))
        if len(state) > _MOST_FILES_CHECKED:
            return None
    return state


def _run_together(builds: list[Build], log: Path) -> tuple[list[int | None], float, float]:
    """Runs builds at once. Gives their exit codes, and the first one's seconds and busy cores."""
    began = time.monotonic()
    cpu_before = usage.reaped_cpu_seconds()
    try:
        own, *others = [_start(each, Path(os.devnull) if n else log) for n, each in enumerate(builds)]
    except (OSError, IndexError) as error:
        cause = getattr(error, "strerror", "the command is empty")
        log.write_text(f"cannot start {''.join(builds[0].argv[:1])}: {cause}")
        raise _failure(127, log) from None
    own.wait()
    seconds = time.monotonic() - began
    cpu_seconds = usage.reaped_cpu_seconds() - cpu_before
    for process in others:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(max(began + _PATIENCE * max(seconds, _LEAST_SECONDS) - time.monotonic(), 0))
    codes = [process.returncode for process in (own, *others)]
    processes.kill_descendants()
    return codes, seconds, cpu_seconds / seconds


def ensure_built(build: Build, trial: Trial, watchdog: Watchdog) -> int:
    """Builds it, unless it is there. Gives how many like it are worth running at once; 0 if it was there."""
    if _is_there(build):
        return 0
    log = logs.log_path(trial.scratch)
    before = _state_of(trial.folder) if trial.build_width > 1 else None
    ahead = (each for each in trial.builds_ahead if before and not _is_there(each))
    builds = list({each.key: each for each in (build, *ahead)}.values())
    reason = f"the build did not end within the timeout of {format_seconds(trial.timeout)}"
    watchdog.arm(trial.timeout * (_PATIENCE + 1 if builds[1:] else 1), reason)
    use_cores(trial.build_cores if builds[1:] else trial.cores)
    codes, seconds, cores_busy = _run_together(builds, log)
    # Builds that write outside {build_dir} spoil each other's files when they run at once.
    is_apart = before is not None and before == _state_of(trial.folder)
    for each, code in zip(builds, codes, strict=True):
        if code == 0 and (is_apart or not builds[1:]):
            Path(each.stamp_file).write_text(each.key)
    if builds[1:] and not _is_there(build):
        # Only a build that ran alone can be blamed.
        ensure_built(build, replace(trial, builds_ahead=()), watchdog)
        return 1
    if codes[0]:
        raise _failure(codes[0], log)
    return (
        max(1, trial.build_width // max(round(cores_busy), 1)) if is_apart and seconds > _LEAST_SECONDS else 1
    )


def _failure(code: int, log: Path) -> TrialFailed:
    output = logs.tail(log)
    errors = [line.strip() for line in output.splitlines() if "error" in line.lower()]
    reason = failure_of_exit(code, errors[0] if errors else output).outcome.reason
    return TrialFailed(Status.BUILD_FAILED, reason, output)

"""Runs a spec's `setup` and `teardown`, in a keeper of their own.

That keeper runs no trial, so a daemon that `setup` starts lives until the end. Like any keeper it outlives
its owner, so `teardown` runs however the sweep ends.
"""

import os
import select
import signal
import subprocess
import time
from multiprocessing.connection import Connection
from pathlib import Path

from autotune.core.trial import Outcome, SetupFault, Site
from autotune.core.values import format_seconds
from autotune.measure import logs
from autotune.measure.failures import failure_of_exit
from autotune.measure.process import processes

_POLL_SECONDS = 0.02


def run_step(site: Site, step: str, work: Path, owner: Connection | None = None) -> Outcome | None:
    """Runs `setup` or `teardown`. None when the owner spoke or died, either of which calls it off."""
    if not (argv := getattr(site, step)):
        return Outcome()
    log, give_up = work / f"{step}.log", time.monotonic() + site.timeout
    try:
        os.chdir(site.folder)
        process = processes.start(argv, log, {**os.environ, **site.env, "PWD": site.folder})
    except OSError as error:
        return SetupFault(f"`{step}` cannot start: {error}").outcome
    while process.poll() is None:
        called_off = select.select([owner] if owner else [], [], [], _POLL_SECONDS)[0]
        if called_off or time.monotonic() > give_up:
            _end(process)
            reason = f"`{step}` did not end within the timeout of {format_seconds(site.timeout)}"
            return None if called_off else SetupFault(reason, logs.tail(log)).outcome
    if process.returncode:
        output = logs.tail(log)
        return SetupFault(f"`{step}` failed: {failure_of_exit(process.returncode, output)}", output).outcome
    return Outcome()


def _end(process: subprocess.Popen[bytes]) -> None:
    """Only its own group: a daemon that it has started is `teardown`'s to stop."""
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()

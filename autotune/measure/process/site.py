"""Runs a spec's `setup` and `teardown`, in a keeper of their own.

That keeper runs no trial, so a daemon that `setup` starts lives until the end. Like any keeper it outlives
its owner, so `teardown` runs however the sweep ends. A new sweep's `setup` waits for the `teardown` of a
killed one, which would otherwise stop the new daemon.
"""

import contextlib
import fcntl
import json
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
_CLAIM_FILE = "site.json"
_ENDING_FILE = "site.ending"


class SiteClaim:
    """Shows other keepers that a site exists: by a file that is locked for as long as its keeper lives."""

    def __init__(self, site: Site, work: Path) -> None:
        self._site = site
        self._work = work
        self._file = (work / _CLAIM_FILE).open("w")
        fcntl.flock(self._file, fcntl.LOCK_EX)
        json.dump({"name": site.name, "driver": site.driver}, self._file)
        self._file.flush()

    def begin_ending(self) -> None:
        # On a full disk, `teardown` must still run.
        with contextlib.suppress(OSError):
            (self._work / _ENDING_FILE).touch()

    def wait_for_earlier(self, owner: Connection) -> bool:
        """Waits for the sites of this workload whose sweeps are over. False if the owner called it off."""
        give_up = time.monotonic() + self._site.timeout
        for claim in self._work.parent.glob(f"autotune-*/{_CLAIM_FILE}"):
            while claim.parent != self._work and self._is_ending(claim) and time.monotonic() < give_up:
                if select.select([owner], [], [], _POLL_SECONDS)[0]:
                    return False
        return True

    def _is_ending(self, claim: Path) -> bool:
        try:
            with claim.open() as file:
                other = json.load(file)
                if other["name"] != self._site.name:
                    return False
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            # Under Ray, a keeper hears that its driver is gone only some seconds later.
            return claim.with_name(_ENDING_FILE).exists() or _has_ended(other["driver"])
        except (OSError, ValueError):
            return False
        return False


def _has_ended(process: int | None) -> bool:
    import psutil

    try:
        return process is not None and psutil.Process(process).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def run_step(site: Site, step: str, work: Path, owner: Connection | None = None) -> Outcome | None:
    """Runs `setup` or `teardown`. None when the owner spoke or died, either of which calls it off."""
    if not (argv := getattr(site, step)):
        return Outcome()
    log = work / f"{step}.log"
    give_up = time.monotonic() + site.timeout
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
    """Kills the step's own process group. A daemon that it has started is `teardown`'s to stop."""
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()

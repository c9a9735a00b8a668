"""The owner's end of a keeper, which runs trials one at a time, each in a process that can be killed."""

import contextlib
import logging
import os
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from autotune.core.errors import AutotuneError
from autotune.core.trial import LONGEST_WAIT_SECONDS, Outcome, Site, Trial

_PACKAGE_PARENT = Path(__file__).resolve().parents[3]
# The keeper finds this very copy of the package, and leaves the path of the trials as it was.
# It forks first: Ray kills a dying worker's direct children outright, which would leave no one to clean
# up, and the owner need not wait for the imports.
_START = (
    f"import os, sys; os.fork() and os._exit(0); sys.path.append({str(_PACKAGE_PARENT)!r}); "
    "from autotune.measure.process.keeper import main; sys.path.pop(); main()"
)
_CLEAN_UP_SECONDS = 15.0


class KeeperLost(AutotuneError):
    """The process that keeps the trials died, through no fault of the configuration."""


class Keeper:
    """Starts a keeper process. It imports the modules in `preload` once, so that no trial has to."""

    def __init__(self, preload: Sequence[str] = ()) -> None:
        # Removed by the keeper, which outlives even a killed owner.
        try:
            self.work = Path(tempfile.mkdtemp(prefix="autotune-"))
            log = (self.work / "keeper.log").open("wb")
        except OSError as error:
            raise AutotuneError(
                f"no scratch folder can be made ({error}); set TMPDIR to a disk with room"
            ) from None
        ours, theirs = socket.socketpair()
        with theirs, log:
            subprocess.run(
                [sys.executable, "-P", "-c", _START, str(theirs.fileno()), str(self.work), *preload],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                check=False,
            )
        self._line = Connection(ours.detach())
        self._sending = threading.Lock()
        self._ready = False
        self._site: Site | None = None

    def wait_until_ready(self) -> None:
        if not self._ready:
            self._ready = self._receive() == "ready"

    def run(self, trial: Trial | Site) -> Outcome | None:
        """Runs a trial, or sets a site up and then runs nothing else. None if `cancel` ended it."""
        self._site = trial if isinstance(trial, Site) else None
        self.wait_until_ready()
        self._send(trial)
        outcome: Outcome | None = self._receive()
        return outcome

    def cancel(self) -> None:
        """Ends the trial that is running, if any. For another thread to call."""
        self._send(None)

    def _send(self, message: Trial | Site | None) -> None:
        with self._sending, contextlib.suppress(OSError):
            self._line.send(message)

    def _receive(self) -> Any:
        try:
            return self._line.recv()
        except (EOFError, OSError):
            raise KeeperLost("the process that runs the trials died") from None

    def close(self) -> None:
        """Ends the keeper, and returns once nothing that a trial started is left."""
        if self._line.closed:
            return
        with socket.socket(fileno=os.dup(self._line.fileno())) as line, contextlib.suppress(OSError):
            line.shutdown(socket.SHUT_WR)
            with contextlib.suppress(EOFError):
                self._wait_for_teardown()
            line.settimeout(_CLEAN_UP_SECONDS if self._ready else 0)
            while line.recv(1 << 16):
                pass
        self._line.close()

    def _wait_for_teardown(self) -> None:
        """Waits for the `teardown` of a site, if there is one, and warns if it failed."""
        if self._site is None or not self._line.poll(min(self._site.timeout, LONGEST_WAIT_SECONDS)):
            return
        outcome = self._line.recv()
        if outcome and outcome.reason:
            logging.getLogger(__name__).warning("%s", outcome.reason)

    def __enter__(self) -> "Keeper":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

"""How a front end follows and steers a tuning session."""

from collections.abc import Sequence

from autotune.core.decision import Decision
from autotune.core.run import Run
from autotune.core.values import Config
from autotune.jobs.jobs import OpenJob


class Watcher:
    """Allows everything and shows nothing; override what you need. Called in the session's own thread."""

    def started(self, jobs: Sequence[OpenJob], budget: int) -> None:
        """There is a job for each input. It is called again if a sweep that was going on starts anew."""

    def approve(self, move: Decision) -> bool:
        """Asked before a configuration first runs, the default included; may block. False skips it."""
        return True

    def is_owed_a_run(self) -> bool:
        """Whether a move that a person approved has yet to end. The time limit waits for it."""
        return False

    def running(self, config: Config, confirming: bool) -> None: ...

    def confirming(self, stage: str, seconds_left: float) -> None:
        """Called before each run of the confirmation, with about the most that the rest of it will take."""

    def measured(self, run: Run, reused: bool) -> None:
        """Called for every run, once it is stored; `run.phase` tells the search from the confirmation."""

    def measured_on_proxy(self, run: Run) -> None:
        """Called in place of `measured` for a run on the proxy, which is no result of the job."""

    def note(self, message: str) -> None: ...

    def cancelled(self) -> bool:
        """Polled several times a second. True ends the session as Ctrl-C does."""
        return False

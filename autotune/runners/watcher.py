"""How a front end follows and steers a tuning session."""

from autotune.core.decision import Decision
from autotune.core.run import Run
from autotune.core.values import Config
from autotune.jobs.jobs import OpenJob


class Watcher:
    """Allows everything and shows nothing; override what you need. Called in the session's own thread."""

    def started(self, job: OpenJob, budget: int) -> None: ...

    def approve(self, move: Decision) -> bool:
        """Asked before a configuration first runs, the default included; may block. False skips it."""
        return True

    def running(self, config: Config, confirming: bool) -> None: ...

    def measured(self, run: Run, reused: bool) -> None:
        """Called for every run, once it is stored; `run.phase` tells the search from the confirmation."""

    def note(self, message: str) -> None: ...

    def cancelled(self) -> bool:
        """Polled several times a second. True ends the session as Ctrl-C does."""
        return False

"""Shows a session's runs as they happen, on standard error."""

import contextlib
import fcntl
import os
import termios

from rich.live import Live
from rich.text import Text

from autotune.cli.common import console, printable, say
from autotune.core.run import Run
from autotune.core.values import Config, describe_config, format_metric, key_of
from autotune.jobs.jobs import OpenJob
from autotune.runners.watcher import Watcher
from autotune.space.space import MOST_LISTED


def _input_is_waiting() -> bool:
    """Whether a file or a pipe with something in it is our standard input."""
    with contextlib.suppress(OSError):
        if not os.isatty(0):
            return any(fcntl.ioctl(0, termios.FIONREAD, bytes(4)))
    return False


class Notes(Watcher):
    """Shows only what is out of the ordinary."""

    def note(self, message: str) -> None:
        say(message, style="dim", stderr=True)


class Progress(Watcher):
    """Draws only when something happens: an animation would take CPU time from the run being timed."""

    def __init__(self) -> None:
        self._console = console(stderr=True)
        self._status = Live(
            Text("starting", "dim"), console=self._console, auto_refresh=False, transient=True
        )
        self._reused = self._retimed = 0
        self._numbers: dict[str, int] = {}
        self._leaders: list[Run] = []

    def __enter__(self) -> "Progress":
        if self._console.is_terminal:
            self._status.start(refresh=True)
        return self

    def __exit__(self, *_: object) -> None:
        self._status.stop()

    def _print(self, text: str, style: str = "") -> None:
        self._console.print(printable(text), style=style, soft_wrap=True)

    def started(self, job: OpenJob, budget: int) -> None:
        self._objective, self._default = job.objective, job.space.default
        listed, self._budget = job.space.listed, budget
        self._of = f"/{budget}" if budget < MOST_LISTED else ""
        size = f"{len(listed):,}" if listed is not None else "too many to list"
        self._print(f"{job.job}: {job.objective}; configurations: {size}", "bold")
        if job.workload and job.workload.spec.stdin is None and _input_is_waiting():
            self._print(
                "warning: the job does not get this command's input; give it with --stdin FILE", "yellow"
            )

    def running(self, config: Config, confirming: bool) -> None:
        self._say_reused()
        if confirming and not self._retimed:
            self._print("re-timing the finalists", "dim")
        self._retimed += confirming
        doing = f"confirming, run {self._retimed}" if confirming else "running"
        self._status.update(
            Text(printable(f"{doing}: {describe_config(config, self._default)}"), "dim"), refresh=True
        )

    def _say_reused(self) -> None:
        if self._reused:
            self._print(
                f"reusing the stored runs of {self._reused} configurations; --fresh measures them again",
                "dim",
            )
            self._reused = 0

    def measured(self, run: Run, reused: bool) -> None:
        config, is_repeat = describe_config(run.config, self._default), key_of(run.config) in self._numbers
        if run.phase == "confirm" and not reused:
            if run.failed:
                self._print(f"  {config} failed when re-timed: {run.reason}", "yellow")
            return
        number = self._numbers.setdefault(key_of(run.config), len(self._numbers) + 1)
        self._reused += reused
        self._leaders = self._objective.frontier([*self._leaders, run])
        is_new_best = number > 1 and any(each is run for each in self._leaders)
        if reused:
            return
        remark = "best so far" if is_new_best and not self._objective.several else ""
        if self._objective.measured(run):
            value = "  ".join(
                f"{format_metric(name, run.metrics[name]):>10}" for name in self._objective.metrics
            )
            remark = remark or ", ".join(f"breaks {limit}" for limit in self._objective.broken_limits(run))
        else:
            value, remark = str(run.status), run.reason
        place = "again" if is_repeat else f"{number}{self._of if number <= self._budget else ''}"
        line = f"{place:>7}  {value:>10}  {config}"
        self._print(
            line + (f"  ({remark})" if remark else ""), "green" if is_new_best else "" if run.ok else "yellow"
        )

    def note(self, message: str) -> None:
        self._print(message, "dim")

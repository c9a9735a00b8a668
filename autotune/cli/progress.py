"""Shows a session's runs as they happen, on standard error."""

import contextlib
import fcntl
import os
import termios
from collections.abc import Sequence

from rich.live import Live
from rich.text import Text

from autotune.cli.common import console, printable, say
from autotune.core.case import Case
from autotune.core.errors import InputError
from autotune.core.run import Run
from autotune.core.values import (
    Config,
    describe_config,
    format_config,
    format_count,
    format_metric,
    format_seconds,
)
from autotune.jobs.jobs import OpenJob
from autotune.runners.watcher import Watcher
from autotune.space.space import MOST_LISTED
from autotune.stats.capacity import at_its_level


def input_is_waiting() -> bool:
    """Whether a file or a pipe with something in it is our standard input."""
    with contextlib.suppress(OSError):
        if not os.isatty(0):
            return any(fcntl.ioctl(0, termios.FIONREAD, bytes(4)))
    return False


class Notes(Watcher):
    """Shows only what is out of the ordinary."""

    def note(self, message: str) -> None:
        say(message, style="dim", stderr=True)


class Stages(Notes):
    """Also says when a stage begins, and how far it has come at the rounds 16, 32, 64 and so on."""

    def __init__(self) -> None:
        self._said: set[str] = set()

    def confirming(self, stage: str, seconds_left: float) -> None:
        name, _, count = stage.partition(", round ")
        text = stage if count and int(count) >= 16 and int(count).bit_count() == 1 else name
        if text not in self._said:
            self._said.add(text)
            self.note(text)


class Progress(Watcher):
    """Draws only when something happens: an animation would take CPU time from the run being timed."""

    def __init__(self) -> None:
        self._console = console(stderr=True)
        self._status = Live(
            Text("starting", "dim"), console=self._console, auto_refresh=False, transient=True
        )
        self._reused = 0
        self._stage = ""
        self._stage_details = ""
        self._numbers: dict[Case, int] = {}
        self._leaders: list[Run] = []

    def __enter__(self) -> "Progress":
        if self._console.is_terminal:
            self._status.start(refresh=True)
        return self

    def __exit__(self, *_: object) -> None:
        self._status.stop()

    def _print(self, text: str, style: str = "") -> None:
        self._console.print(printable(text), style=style, soft_wrap=True)

    def started(self, jobs: Sequence[OpenJob], budget: int) -> None:
        job = jobs[0]
        if (
            job.workload
            and job.workload.kind == "command"
            and not job.workload.spec.stdin
            and input_is_waiting()
        ):
            raise InputError(
                "the job would not get this command's input, and would be timed without it. Give it with "
                "--stdin FILE; or, if the job reads none, add < /dev/null"
            )
        self._objective = job.objective
        self._default = job.space.default
        self._budget = budget
        self._is_over_many = len(jobs) > 1
        is_again = bool(self._numbers)
        self._reused = 0
        self._numbers.clear()
        self._leaders.clear()
        if is_again:
            return
        listed = job.space.listed
        size = f"{len(listed):,}" if listed is not None else "too many to list"
        name = (
            f"{job.job.workload} over {len(jobs):,} inputs on {job.job.machine}" if len(jobs) > 1 else job.job
        )
        self._print(f"{name}: {job.objective}; configurations: {size}", "bold")

    def confirming(self, stage: str, seconds_left: float) -> None:
        self._say_reused()
        left = f"at most about {format_seconds(max(round(seconds_left), 1))} left"
        self._stage_details = f"{stage}, {left}"
        # The rounds are counted on the status line alone.
        name = stage.partition(",")[0]
        if name != self._stage and not (self._stage and self._console.is_terminal):
            self._print(f"confirming: {name}, {left}", "dim")
        self._stage = name

    def running(self, config: Config, confirming: bool) -> None:
        self._say_reused()
        doing = self._stage_details if confirming and self._stage else "running"
        status = Text(printable(f"{doing}: {describe_config(config, self._default)}"), "dim")
        self._status.update(status, refresh=True)

    def _say_reused(self) -> None:
        if self._reused:
            self._print(f"reusing the stored runs of {format_count(self._reused, 'configuration')}", "dim")
            self._reused = 0

    def measured(self, run: Run, reused: bool) -> None:
        name = describe_config(at_its_level(run).config, self._default)
        if self._is_over_many:
            name = f"{format_config(run.job.inputs)}: {name}"
        if run.phase == "confirm" and not reused:
            if run.failed:
                self._print(f"  {name} failed when re-timed: {run.reason}", "yellow")
            return
        is_repeat = Case.of(run) in self._numbers
        number = self._numbers.setdefault(Case.of(run), len(self._numbers) + 1)
        if not self._is_over_many:
            self._leaders = self._objective.frontier([*self._leaders, run])
        if reused:
            self._reused += 1
            return

        is_new_best = number > 1 and any(each is run for each in self._leaders)
        value = str(run.status)
        remark = run.reason
        if self._objective.measured(run):
            metrics = self._objective.metrics
            value = "  ".join(f"{format_metric(metric, run.metrics[metric]):>10}" for metric in metrics)
            remark = ", ".join(f"breaks {limit}" for limit in self._objective.broken_limits(run))
        if is_new_best and not self._objective.several:
            remark = "best so far"
        place = f"{number}/{self._budget}" if number <= self._budget < MOST_LISTED else str(number)
        line = f"{'again' if is_repeat else place:>7}  {value:>10}  {name}"
        style = "green" if is_new_best else "" if run.ok else "yellow"
        self._print(line + (f"  ({remark})" if remark else ""), style)

    def measured_on_proxy(self, run: Run) -> None:
        metric = self._objective.metric
        value = (
            format_metric(metric, run.metrics[metric]) if self._objective.measured(run) else str(run.status)
        )
        remark = f"  ({run.reason})" if run.reason else ""
        self._print(f"{'proxy':>7}  {value:>10}  {describe_config(run.config, self._default)}{remark}", "dim")

    def note(self, message: str) -> None:
        self._print(message, "dim")

"""Commands for a reader who is not at the terminal that the sweep was started from."""

from dataclasses import replace

from autotune.core.values import Config
from autotune.jobs.jobs import OpenJob
from autotune.jobs.suggestions import portable_command
from autotune.reports.outcome import Outcome


def shell_command(job: OpenJob, config: Config) -> str | None:
    """It works from any folder. None for a function, or for a workload that is known only from its runs."""
    return portable_command(job, config)


def with_commands(outcome: Outcome, job: OpenJob) -> Outcome:
    commands = [shell_command(job, point.run.config) for point in outcome.points]
    best = (commands[0] or job.launch_line(outcome.best.run.config)) if outcome.best else None
    return replace(outcome, command=best, commands=commands)

"""Commands for a reader who is not at the terminal that the sweep was started from."""

import shlex
from dataclasses import replace
from pathlib import Path

from autotune.core.values import Config
from autotune.jobs.jobs import OpenJob
from autotune.reports.outcome import Outcome


def shell_command(job: OpenJob, config: Config) -> str | None:
    """It works from any folder. None for a function, or for a workload that is known only from its runs."""
    if job.workload is None or job.workload.spec.run is None or (line := job.launch_line(config)) is None:
        return None
    folder = job.workload.folder
    if not folder.is_relative_to(Path.cwd()):
        return line
    relative, absolute = (
        f"cd {shlex.quote(str(path))} && " for path in (folder.relative_to(Path.cwd()), folder)
    )
    return absolute + line.removeprefix(relative)


def with_commands(outcome: Outcome, job: OpenJob) -> Outcome:
    commands = [shell_command(job, point.run.config) for point in outcome.points]
    best = (commands[0] or job.launch_line(outcome.best.run.config)) if outcome.best else None
    return replace(outcome, command=best, commands=commands)

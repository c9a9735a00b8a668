"""Commands for a reader who is not at the terminal that the sweep was started from."""

from dataclasses import replace

from autotune.jobs.jobs import OpenJob
from autotune.jobs.suggestions import portable_command
from autotune.stats.verdict import Verdict


def with_commands(verdict: Verdict, job: OpenJob) -> Verdict:
    """A verdict over many inputs gets none, unless it has been narrowed to this job's."""
    if verdict.job != job.job:
        return verdict
    commands = [portable_command(job, point.run.config) for point in verdict.points]
    best = (commands[0] or job.launch_line(verdict.best.run.config)) if verdict.best else None
    return replace(verdict, command=best, commands=commands)

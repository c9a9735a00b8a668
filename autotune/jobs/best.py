"""The best that is on record. Runs nothing."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from autotune.core.errors import AutotuneError, InputError, unknown_name
from autotune.core.evidence import Evidence, by_config
from autotune.core.finding import Finding
from autotune.core.run import USAGE_METRICS, Run
from autotune.core.values import format_config, format_metric, key_of
from autotune.jobs.data_files import data_file_warnings
from autotune.jobs.frontier import recorded_frontier
from autotune.jobs.jobs import OpenJob
from autotune.jobs.standings import Standings
from autotune.jobs.verdicts import current_verdict
from autotune.space.expressions import expression
from autotune.stats.objective import Objective, comparison_sides
from autotune.store.files import warn_once

# More is better of a metric with such a name, unless a limit says otherwise.
_RATE = re.compile(r"throughput|per_s(ec(ond)?)?$|flops|bandwidth|accuracy|score|fom", re.IGNORECASE)
_ROUGH = (
    "peak_memory_gb may be far too low: only a sweep whose objective or limits name it reads it closely. "
    "Sweep with these options to measure it"
)


class NoRunWithinLimits(AutotuneError):
    def __init__(self, objective: Objective, closest: Run) -> None:
        values = [
            f"{name} {format_metric(name, closest.metrics[name])}"
            for name in sorted(objective.names & closest.metrics.keys())
        ]
        super().__init__(
            f"no recorded configuration meets {' and '.join(objective.limits)}; "
            f"the closest is {format_config(closest.config)}, with {', '.join(values)}"
        )
        self.closest = closest


def recorded_runs(job: OpenJob, *objectives: Objective) -> list[Evidence]:
    """The job's results, once it is known that there are some and that they have the objectives' metrics."""
    observed, names = job.observations(), set[str]().union(*(each.names for each in objectives))
    answered = {key_of(run.config) for run in observed if run.ok and run.answers(names)}
    runs = by_config(run for run in observed if run.answers(names) or key_of(run.config) not in answered)
    if not runs:
        raise AutotuneError(why_no_runs(job))
    if not any(run.ok for run in runs):
        raise AutotuneError(
            f"all {len(runs)} recorded configurations of {job.job} failed; `autotune runs` says why"
        )
    for objective in objectives:
        objective.check_names(
            dict.fromkeys(name for run in runs for name in run.metrics), [*job.space.knobs, *job.job.inputs]
        )
    return runs


def best_run(job: OpenJob, objective: Objective | None = None) -> Run:
    """The confirmed winner, or else the best on all the evidence: the lowest of many times may be luck.

    With several objectives, it is the frontier's best point in the first.
    """
    objective = objective or job.objective
    runs = recorded_runs(job, objective)
    for warning in data_file_warnings(job):
        warn_once(warning)
    finding = (
        recorded_frontier(job, objective, runs)
        if objective.several
        else confirmed_finding(job, objective, runs)
    )
    if best := finding.best if finding else unconfirmed_best(runs, objective):
        if not best.answers(objective.names):
            warn_once(_ROUGH)
        return best
    if (closest := objective.closest(runs)) is None:
        raise AutotuneError(f"no run of {job.job} that worked has {' and '.join(objective.metrics)}")
    raise NoRunWithinLimits(objective, closest)


def unconfirmed_best(runs: Sequence[Evidence], objective: Objective) -> Run | None:
    # Another tool's repeats are taken as it gave them: by their median.
    if all(run.origin == "imported" for run in runs):
        return next(iter(objective.ranked(runs)), None)
    return Standings(runs, objective).safest


def confirmed_finding(job: OpenJob, objective: Objective, runs: Iterable[Run]) -> Finding | None:
    """It stands until the next, or until later runs disqualify its winner. `runs` are the job's."""
    if objective.several:
        finding = recorded_frontier(job, objective, by_config(job.observations()))
        return finding if finding.confirmed else None
    stored = current_verdict(job, objective)
    if stored is None and replace(objective, limits=job.objective.limits) == job.objective:
        # A winner that meets further limits wins under those too.
        stored = (
            current_verdict(job, job.objective) if {*job.objective.limits} < {*objective.limits} else None
        )
    if stored is None or (winner := stored.finding.best) is None or not objective.accepts(winner):
        return None
    key = key_of(winner.config)
    since = (run for run in runs if key_of(run.config) == key and run.timestamp > stored.timestamp)
    return stored.finding if all(map(objective.accepts, since)) else None


def frontier(runs: Iterable[Run], objective: Objective, against: Objective) -> list[Run]:
    """The runs within the limits that no other beats on both metrics, from the best on `objective` down."""
    both = [objective.goals[0], against]
    return Objective.of(both if against.metric != objective.metric else objective).frontier(runs)


def trade_off(job: OpenJob, objective: Objective, against: str | None = None) -> tuple[Objective, list[Run]]:
    """The second metric, and the frontier of the two, which a limit on that metric does not cut."""
    runs = recorded_runs(job, objective)
    other = second_objective(objective, dict.fromkeys(name for run in runs for name in run.metrics), against)
    limits = tuple(limit for limit in objective.limits if other.metric not in expression(limit).names)
    return other, frontier(runs, replace(objective, limits=limits), other)


def second_objective(objective: Objective, metrics: Collection[str], name: str | None = None) -> Objective:
    """What to weigh the objective against: the named metric, the limited one, or else a latency."""
    others = [metric for metric in metrics if metric != objective.metric]
    if name is not None and name not in others:
        raise unknown_name("second metric", name, others)
    for smaller, larger in filter(None, map(comparison_sides, objective.limits)):
        for side in (smaller, larger):
            if side in others and name in (None, side):
                return Objective(side, maximize=side == larger)
    name = name or next((metric for metric in ("median_itl_ms", "seconds") if metric in others), None)
    others = [metric for metric in others if metric not in USAGE_METRICS] or others
    if name is None and len(others) != 1:
        raise InputError(
            f"--pareto needs a second metric, named by --against; recorded: {', '.join(metrics)}"
        )
    name = name or others[0]
    return Objective(name, maximize=bool(_RATE.search(name)))


def why_no_runs(job: OpenJob) -> str:
    others = [count.job for count in job.store.jobs(job.job.workload)]
    if job.job in others:
        return (
            f"the runs of {job.job} are stale: its spec, sources or tools have changed since. Sweep it again"
        )
    if machines := sorted(other.machine for other in others if other.inputs == job.job.inputs):
        return f"no runs of {job.job} are recorded; --machine can name: {', '.join(machines[:12])}"
    if job.workload and not others and (first := job.store.workload(job.job.workload.rpartition("@")[0])):
        return f"no runs of {job.job} are recorded; those of {first.name} belong to another project's folder"
    advice = "`autotune sweep` measures it"
    if others:
        advice = "`autotune predict` picks from its other jobs, and so does `best` with `fallback`"
    return f"no runs of {job.job} are recorded; {advice}"

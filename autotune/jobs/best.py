"""The best that is on record. Runs nothing."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

from autotune.core.errors import AutotuneError, InputError, unknown_name
from autotune.core.expressions import expression
from autotune.core.objective import Objective, comparison_sides
from autotune.core.run import Run
from autotune.core.values import Config, format_config, format_metric, key_of
from autotune.jobs.jobs import OpenJob, open_job
from autotune.jobs.verdicts import current_verdict
from autotune.workloads.catalog import Target

# More is better of a metric with such a name, unless a limit says otherwise.
_RATE = re.compile(r"throughput|per_s(ec(ond)?)?$|flops|bandwidth|accuracy|score|fom", re.IGNORECASE)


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


def best_config(
    target: Target, inputs: Mapping[str, Any] | None = None, machine: str | None = None
) -> Config:
    """The best recorded configuration of a job. Raises AutotuneError when there is none that is current."""
    return dict(best_run(open_job(target, inputs, machine)).config)


def recorded_runs(job: OpenJob, *objectives: Objective) -> list[Run]:
    """The job's results, once it is known that there are some and that they have the objectives' metrics."""
    runs = job.runs()
    if not runs:
        raise AutotuneError(_why_no_runs(job))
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
    """The confirmed winner, unless a later run beat it: the lowest of many noisy times may be luck."""
    objective = objective or job.objective
    runs = recorded_runs(job, objective)
    candidates = runs
    if (stored := current_verdict(job, objective)) and (winner := stored.finding.best):
        later = [run for run in runs if run.timestamp > stored.timestamp]
        if not any(
            key_of(run.config) == key_of(winner.config) and not objective.accepts(run) for run in later
        ):
            candidates = [winner, *(run for run in later if run.phase == "search")]
    if ranked := objective.ranked(candidates):
        return ranked[0]
    closest = objective.closest(runs)
    assert closest is not None
    raise NoRunWithinLimits(objective, closest)


def frontier(runs: Iterable[Run], objective: Objective, against: Objective) -> list[Run]:
    """The runs within the limits that no other beats on both metrics, from the best on `objective` down."""
    both = [run for run in runs if objective.accepts(run) and against.accepts(run)]
    kept: list[Run] = []
    for run in sorted(both, key=lambda run: (objective.loss(run), against.loss(run))):
        if not kept or against.loss(run) < against.loss(kept[-1]):
            kept.append(run)
    return kept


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
    if name is None and len(others) != 1:
        raise InputError(
            f"--pareto needs a second metric, named by --against; recorded: {', '.join(metrics)}"
        )
    name = name or others[0]
    return Objective(name, maximize=bool(_RATE.search(name)))


def _why_no_runs(job: OpenJob) -> str:
    others = [count.job for count in job.store.jobs(job.job.workload)]
    if job.job in others:
        return (
            f"the runs of {job.job} are stale: its spec, sources or tools have changed since. Sweep it again"
        )
    if machines := sorted(other.machine for other in others if other.inputs == job.job.inputs):
        return f"no runs of {job.job} are recorded; --machine can name: {', '.join(machines[:12])}"
    advice = "`autotune predict` picks from its other jobs" if others else "`autotune sweep` measures it"
    return f"no runs of {job.job} are recorded; {advice}"

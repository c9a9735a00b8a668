"""A job's frontier, from what is on record. Runs nothing."""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import replace

from autotune.core.evidence import Evidence
from autotune.core.finding import Finding, Point
from autotune.core.run import Run
from autotune.core.values import key_of
from autotune.jobs.jobs import OpenJob
from autotune.jobs.verdicts import StoredVerdict, current_verdict, last_verdict
from autotune.stats.objective import Objective


def unconfirmed_frontier(runs: Iterable[Evidence], objective: Objective) -> list[Point]:
    return [Point.of(each, objective.metrics) for each in objective.frontier(runs)]


def recorded_frontier(job: OpenJob, objective: Objective, runs: Sequence[Evidence]) -> Finding:
    """The confirmed frontier, less what further limits or later runs rule out; else that of the `runs`."""
    stored = _verdict_for(job, objective)
    points = _still_standing(stored, objective, runs) if stored else []
    if stored is None or not points or not points[0].confirmed:
        points = points or unconfirmed_frontier(runs, objective)
        if not points:
            return Finding("no_valid_config", None, confirmed=False)
        return Finding("no_difference", points[0].run, confirmed=False, frontier=points)
    best, before = points[0], stored.finding.baseline
    comparison = best.against.get(objective.metric)
    return replace(
        stored.finding,
        verdict="no_difference" if before and before.config == best.run.config else "better",
        best=best.run,
        speedup=comparison.speedup if comparison else None,
        frontier=points,
    )


def _verdict_for(job: OpenJob, objective: Objective) -> StoredVerdict | None:
    """One for the same metrics will do, unless it had limits that no longer apply."""
    last = last_verdict(job)
    for each in (objective, job.objective, *([last.objective] if last else [])):
        same_metrics = replace(each, limits=objective.limits) == objective
        if same_metrics and {*each.limits} <= {*objective.limits} and (stored := current_verdict(job, each)):
            return stored
    return None


def _still_standing(stored: StoredVerdict, objective: Objective, runs: Sequence[Evidence]) -> list[Point]:
    latest = {key_of(run.config): run for run in runs}

    def stands(point: Point) -> bool:
        if (run := latest.get(key_of(point.run.config))) is None or not objective.accepts(point.run):
            return False
        return run.timestamp <= stored.timestamp or objective.accepts(run)

    def hides(point: Point, run: Run) -> bool:
        beaten = all(map(operator.le, objective.losses(point.run), objective.losses(run)))
        return beaten or any(tie.config == run.config for tie in point.ties)

    kept = [point for point in stored.finding.frontier if stands(point)]
    fallen = [point for point in stored.finding.frontier if not stands(point)]
    uncovered = [
        run
        for run in filter(objective.accepts, runs)
        if any(hides(point, run) for point in fallen) and not any(hides(point, run) for point in kept)
    ]
    kept = [replace(point, ties=list(filter(objective.accepts, point.ties))) for point in kept]
    points = [*kept, *unconfirmed_frontier(uncovered, objective)]
    return sorted(points, key=lambda point: objective.losses(point.run))

"""The trade-off between a job's objective and a second metric, from its stored runs."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from autotune.core.errors import InputError, unknown_name
from autotune.core.run import USAGE_METRICS, Run
from autotune.formats.vocabulary import more_is_better
from autotune.jobs.answers import recorded_results
from autotune.jobs.jobs import OpenJob
from autotune.space.expressions import expression
from autotune.stats.objective import Objective, comparison_sides


def frontier(runs: Iterable[Run], objective: Objective, against: Objective) -> list[Run]:
    """The runs within the limits that no other beats on both metrics, from the best on `objective` down."""
    both = [objective.goals[0], against]
    return Objective.of(both if against.metric != objective.metric else objective).frontier(runs)


def trade_off(job: OpenJob, against: str | None = None) -> tuple[Objective, list[Run]]:
    """The second metric, and the frontier of the two, which a limit on that metric does not cut."""
    objective = job.objective
    runs = recorded_results(job)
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
    stated = {goal.metric: goal.maximize for goal in objective.goals}
    return Objective(name, maximize=stated.get(name, bool(more_is_better(name))))

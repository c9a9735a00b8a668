"""Says why a configuration is no answer."""

from collections.abc import Iterable

from autotune.core.errors import shorten
from autotune.core.evidence import Evidence, summarise
from autotune.core.run import Run, Status
from autotune.core.values import Config, Inputs, format_metric, key_of
from autotune.space.expressions import expression
from autotune.stats.gains import WORTH_RUNS
from autotune.stats.noise import loss_function
from autotune.stats.objective import Objective
from autotune.stats.points import Rejection

MOST_REJECTIONS = 3


def problem_of(run: Run | None, objective: Objective) -> str:
    """In a few words that follow its name, such as "fails". Empty for a valid result."""
    if run is None or not objective.measured(run):
        return "fails" if run and run.failed else "has no result"
    broken = objective.broken_limits(run)
    return f"breaks {' and '.join(broken)}" if broken else ""


def _reason(result: Evidence, objective: Objective) -> str:
    if result.status == Status.WRONG_RESULT:
        return f"gave a wrong result ({shorten(result.reason, 120)})"
    if result.failed:
        counts = f"{len(result.failures)} of its {len(result.observations)} runs"
        return f"failed in {counts} ({shorten(result.reason, 120)})"
    limit = objective.broken_limits(result)[0]
    breaking = [run for run in result.worked if limit in objective.broken_limits(run)] or result.worked
    metrics = summarise(breaking).metrics
    read = sorted(expression(limit).names & metrics.keys())
    figures = ", ".join(f"{name} {format_metric(name, metrics[name])}" for name in read)
    how_often = f" in {len(breaking)} of its {len(result.worked)} runs"
    return (
        f"breaks {limit}"
        + (how_often if len(breaking) < len(result.worked) else "")
        + (f", with {figures}" if figures else "")
    )


def rejections(
    results: Iterable[Evidence],
    objective: Objective,
    config: Config,
    value: float,
    inputs: Inputs | None = None,
) -> list[Rejection]:
    """The results on one input that look better than the answer's `value`, and are not valid. Best first."""
    found = []
    for result in results:
        if (
            objective.accepts(result)
            or result.status == Status.PRUNED
            or key_of(result.config) == key_of(config)
        ):
            continue
        # A run with a wrong result may still have its metrics.
        looks = summarise(result.worked) if result.worked else result
        if objective.metric not in looks.metrics or (result.ok and not objective.measured(result)):
            continue
        own = looks.metrics[objective.metric]
        loss_of = loss_function([own, value], maximize=objective.maximize)
        if loss_of(value) - loss_of(own) > WORTH_RUNS:
            found.append(Rejection(result.config, own, _reason(result, objective), inputs))
    found.sort(key=lambda rejection: rejection.value, reverse=objective.maximize)
    return found[:MOST_REJECTIONS]

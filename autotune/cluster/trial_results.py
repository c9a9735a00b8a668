"""A measurement as the result of a Ray Tune trial."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from autotune.core.errors import InputError
from autotune.core.run import Run
from autotune.stats.objective import Objective

# The status of a run that worked, and broke one of the objective's limits.
OVER_LIMIT = "over_limit"
MEASURED = "measured"


def check_limits_stand_alone(objective: Objective, user: str) -> None:
    """Refuses a limit that reads the default's metrics, in an experiment that no sweep drives."""
    if objective.of_default:
        raise InputError(
            f"{user} cannot hold trials to default.{min(objective.of_default)}, since Tune does not run the "
            "default first. Put a number in the limit, or run `autotune sweep --runner tune`"
        )


def as_result(run: Run, objective: Objective, metric_names: Iterable[str]) -> dict[str, Any]:
    """The metrics of a run that may not win are NaN, which Tune never ranks. `measured` holds what they were.

    Raising instead would cost Tune a new process for the next trial.
    """
    status = str(run.status)
    reason = run.reason
    if run.ok and (broken := objective.broken_limits(run)):
        status = OVER_LIMIT
        reason = f"it breaks {' and '.join(broken)}"
    metrics: Mapping[str, Any] = (
        run.metrics if status == "ok" else dict.fromkeys(metric_names, math.nan) | {MEASURED: run.metrics}
    )
    notes = {"status": status, "reason": reason, "warnings": list(run.warnings)}
    return {**notes, **metrics, "done": True}

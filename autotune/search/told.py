"""Turns what a caller tells about a run into its status and metrics."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from autotune.core.errors import InputError, unknown_name
from autotune.core.run import Status
from autotune.stats.objective import Objective


def read_told(
    objective: Objective,
    value: Any,
    metrics: Mapping[str, Any] | None = None,
    status: Status | str | None = None,
    warn: Callable[[str], None] = lambda message: None,
) -> tuple[Status, dict[str, float]]:
    """Gives the status and the finite metrics of a told run.

    `value` is a number for each of the objective's metrics. None, NaN or an infinity among them makes a run
    that would otherwise be ok a failure. `warn` hears of whatever is left out.
    """
    if status is not None and status not in list(Status):
        raise unknown_name("status", status, Status)
    status = Status(status or Status.OK)

    numbers = {}
    for name, item in (metrics or {}).items():
        number = _number(name, item)
        if math.isfinite(number):
            numbers[name] = number
        elif item is not None:
            warn(f"the metric {name} is {number}, and is not recorded")

    for name, number in _by_metric(objective, value).items():
        if status == Status.OK and name in numbers and numbers[name] != number:
            warn(f"{name} was told both as the value and among the metrics; only the value counts")
        if math.isfinite(number):
            numbers[name] = number
        elif status == Status.OK:
            status = Status.CRASHED
    return status, numbers


def _by_metric(objective: Objective, value: Any) -> dict[str, float]:
    names = objective.metrics
    if value is None:
        values = [None] * len(names)
    elif isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 1:
        values = list(value)
    else:
        values = [value]
    if len(values) != len(names):
        raise InputError(f"tell one value for each objective, as [{', '.join(names)}], not {value!r}")
    return {name: _number(name, item) for name, item in zip(names, values, strict=True)}


def _number(name: str, value: Any) -> float:
    """Also from a NumPy or torch scalar. None gives NaN."""
    if value is None:
        return math.nan
    if not isinstance(value, str | bytes):
        with suppress(TypeError, ValueError):
            return float(value)
    raise InputError(f"{name} must be a number, or None for a failed run, not {value!r}")

"""The metrics that a function reports itself, through `Call(metrics=...)`."""

import math
from collections.abc import Collection, Mapping
from typing import Any

from autotune.core.call import Call
from autotune.core.doubts import Doubt, DoubtKind
from autotune.core.errors import shorten, unknown_name
from autotune.core.run import USAGE_METRICS, Status
from autotune.core.trial import TrialFailed

_MEASURED = ("seconds", *USAGE_METRICS)
_EXAMPLE = 'metrics=lambda result: {"accuracy": 0.99}'


def own_metrics(call: Call, returned: Any) -> dict[str, float]:
    """The metrics that the call reports. Raises TrialFailed unless they are finite numbers by name."""
    if call.metrics is None:
        return {}
    reported = call.metrics(call.result(returned) if returned is None else returned)
    if not isinstance(reported, Mapping) or not all(isinstance(name, str) for name in reported):
        reason = f"`metrics` must return numbers by name, as in {_EXAMPLE}, not {shorten(repr(reported))}"
        raise TrialFailed(Status.CRASHED, reason)
    for name in reported.keys() & set(_MEASURED):
        raise TrialFailed(
            Status.CRASHED, f"`metrics` returns {name}, which is measured; give it another name"
        )
    return {name: _number(name, value) for name, value in reported.items()}


def _number(name: str, value: Any) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError, RuntimeError):
        reason = f"`metrics` gives {shorten(repr(value))} for {name}, which is no number"
        raise TrialFailed(Status.CRASHED, reason) from None
    if not math.isfinite(number):
        raise TrialFailed(Status.WRONG_RESULT, f"its {name} is {number}")
    return number


def doubts_of_missing(wanted: Collection[str], reported: Collection[str]) -> list[Doubt]:
    """Refuses the sweep if the objective reads a metric that the function does not report."""
    advice = f"A function reports its own by returning `autotune.Call(call, {_EXAMPLE})`"
    missing = (name for name in wanted if name not in reported)
    return [
        Doubt(DoubtKind.METRIC_MISSING, f"{unknown_name('metric', n, reported)}. {advice}") for n in missing
    ]

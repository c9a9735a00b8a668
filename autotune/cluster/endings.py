"""How a Tune trial ended, read from its last result."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from autotune.cluster.early_stops import Curve
from autotune.cluster.trial_results import MEASURED, OVER_LIMIT
from autotune.core.run import Status
from autotune.core.values import Config
from autotune.stats.objective import Objective


@dataclass(frozen=True)
class Ending:
    config: Config
    value: float | None
    status: Status
    # Those of any further objectives, and those that the limits read.
    metrics: dict[str, float] = field(default_factory=dict)
    curve: Curve = field(default_factory=dict)


def finite(value: Any) -> float | None:
    try:
        # Also from a NumPy or torch scalar.
        return float(value) if math.isfinite(value) else None
    except (TypeError, ValueError):
        return None


def ending_of(config: Config, result: Mapping[str, Any], objective: Objective) -> Ending:
    """Reads a trial's last result, with the status that `autotune.trainable` gives if there is one."""
    said = result.get("status")
    prefix = f"{MEASURED}/" if said == OVER_LIMIT else ""
    numbers = {name: finite(result.get(prefix + name)) for name in objective.names}
    value = numbers.pop(objective.metric)
    if value is None or None in map(numbers.get, objective.metrics[1:]):
        failure = Status(said) if said in list(Status) and said != Status.OK else Status.CRASHED
        return Ending(config, None, failure)
    return Ending(config, value, Status.OK, {name: n for name, n in numbers.items() if n is not None})

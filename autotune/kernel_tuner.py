"""A strategy for Kernel Tuner: `tune_kernel(..., strategy=autotune.kernel_tuner.strategy())`."""

import math
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from kernel_tuner.strategies.common import CostFunc
from kernel_tuner.util import StopCriterionReached

from autotune.core.errors import InputError
from autotune.core.values import key_of
from autotune.search.tuner import Tuner
from autotune.space.foreign_values import knob_value
from autotune.space.space import Space
from autotune.stats.objective import Objective

__all__ = ["strategy"]

_DEFAULT_RUNS = 50


# Kernel Tuner hashes a strategy, and `inputs` cannot be hashed.
@dataclass(frozen=True, eq=False)
class _Strategy:
    workload: str | None
    inputs: Mapping[str, Any] | None
    seed: int

    def tune(self, searchspace: Any, runner: Any, tuning_options: Any) -> list[dict[str, Any]]:
        metric, maximize = tuning_options.objective, tuning_options.objective_higher_is_better
        if not isinstance(metric, str):
            if len(metric) > 1:
                raise InputError("this strategy seeks one objective; choose one of " + ", ".join(metric))
            [metric], [maximize] = metric, maximize
        configs = [
            dict(zip(searchspace.tune_params, map(knob_value, row), strict=True)) for row in searchspace.list
        ]
        if not configs:
            return []
        rows = dict(zip(map(key_of, configs), searchspace.list, strict=True))
        space = Space.from_configs(configs)
        # Kernel Tuner's times are in milliseconds.
        name, scale = ("seconds", 1e-3) if metric == "time" else (metric, 1.0)
        objective, device = Objective(name, bool(maximize)), runner.get_device_info().name
        # The kernel may have changed in ways that cannot be seen from here, so stored runs only guide.
        tuner = Tuner(space, self.workload, self.inputs, device, self.seed, objective=objective, fresh=True)
        limited = {"max_fevals", "time_limit"} & {*tuning_options.strategy_options}
        cost_of = CostFunc(searchspace, tuning_options, runner, snap=False)
        with suppress(StopCriterionReached):
            for _ in range(len(rows) if limited else _DEFAULT_RUNS):
                if (config := tuner.ask()) is None:
                    break
                count = len(cost_of.results)
                try:
                    cost_of(rows[key_of(config)])
                finally:
                    # The run that uses up the budget ends in an exception.
                    for result in cost_of.results[count:]:
                        value = _value(result, metric)
                        tuner.tell(config, None if value is None else value * scale)
        return list(cost_of.results)


def _value(result: Mapping[str, Any], metric: str) -> float | None:
    with suppress(KeyError, TypeError, ValueError):
        value = float(result[metric])
        if not result.get("__error__") and math.isfinite(value) and abs(value) < sys.float_info.max:
            return value
    return None


def strategy(
    workload: str | None = None, inputs: Mapping[str, Any] | None = None, seed: int = 0
) -> _Strategy:
    """Makes the strategy. It runs 50 configurations, unless `max_fevals` or `time_limit` is given.

    With a `workload` name, runs are stored, and earlier ones, on any `inputs` and device, guide the search.
    """
    return _Strategy(workload, inputs, seed)

"""The numbers that are modelled: the objectives, how much of each limit a run uses, and what it costs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from autotune.core.errors import InputError
from autotune.core.run import Run, Status
from autotune.space.expressions import expression
from autotune.stats.objective import comparison_sides

# A configuration within this share of the best is as good as the best.
NEAR_BEST = 0.05


@dataclass(frozen=True)
class Metric:
    name: str
    maximize: bool = False
    # A further objective pulls against the first, so what tends to help that one says nothing of it.
    is_first: bool = field(default=True, compare=False)
    is_one_of_several: bool = field(default=False, compare=False)

    def of(self, run: Run) -> float:
        """NaN for a run that failed or lacks the metric."""
        value = run.metrics.get(self.name, math.nan) if run.ok else math.nan
        return value if math.isfinite(value) else math.nan

    def reached(self, run: Run) -> float:
        """What a pruned run had come to; NaN for any other, or if it did not say."""
        value = run.metrics.get(self.name, math.nan) if run.status == Status.PRUNED else math.nan
        return value if math.isfinite(value) else math.nan

    @property
    def only_worsens(self) -> bool:
        """Whether what a run has reached bounds its result. Time passes; a loss or a rate may improve."""
        return self.name in ("seconds", "cpu_seconds") and not self.maximize

    def results(self, runs: Sequence[Run]) -> list[Run]:
        """The runs that have a value or failed. One that was cut off behind the best stands at its bound."""
        best = min((self.of(run) for run in runs if run.ok and self.name in run.metrics), default=math.inf)
        return [
            replace(run, status=Status.OK) if run.status == Status.PRUNED else run
            for run in runs
            if run.failed
            or (self.name in run.metrics if run.ok else self.only_worsens and self.reached(run) > best)
        ]


@dataclass(frozen=True)
class LimitUse:
    """The share of a limit that a run uses: at most 1 where the limit holds."""

    name: str
    maximize = False

    def of(self, run: Run) -> float:
        return self._use(run, run.metrics) if run.ok else math.nan

    def reached(self, run: Run) -> float:
        """What a pruned run had come to, if its time alone had broken the limit; else NaN."""
        times = {name: value for name, value in run.metrics.items() if Metric(name).only_worsens}
        use = self._use(run, times) if run.status == Status.PRUNED else math.nan
        return use if use >= 1 else math.nan

    def _use(self, run: Run, metrics: Mapping[str, float]) -> float:
        values = {**run.job.inputs, **run.config, **metrics}
        limit = expression(self.name)
        if not limit.names <= values.keys():
            return math.nan
        try:
            if (sides := comparison_sides(self.name)) is None:
                return 0.5 if limit.holds(values) else 2.0
            smaller, larger = (float(expression(side)(values)) for side in sides)
        except (InputError, ValueError, TypeError):
            return math.nan
        use = 1 + (smaller - larger) / (abs(larger) or 1)
        return use if math.isfinite(use) else math.nan


@dataclass(frozen=True)
class Cost:
    """The seconds that measuring took, with any build, however it ended."""

    name = "cost_seconds"
    maximize = False

    def of(self, run: Run) -> float:
        return run.telemetry.get(self.name) or run.metrics.get("seconds") or math.nan


COST = Cost()
Quantity = Metric | LimitUse | Cost


@dataclass(frozen=True)
class Scale:
    """Turns values into scores, where higher is better and a difference of 0.05 is about 5%.

    Positive values are logged. Others, such as a loss that crosses zero, are divided by their usual size.
    """

    sign: int
    unit: float | None

    @classmethod
    def fitting(cls, quantity: Quantity, groups: Sequence[np.ndarray]) -> "Scale":
        values = np.concatenate([np.empty(0), *groups])
        values = values[~np.isnan(values)]
        unit = None if (values > 0).all() else float(np.median(np.abs(values)) or np.abs(values).max() or 1)
        return cls(1 if quantity.maximize else -1, unit)

    def score(self, values: np.ndarray) -> np.ndarray:
        # arcsinh is linear near zero, and keeps one diverged loss from drowning all the others.
        return self.sign * (np.log(values) if self.unit is None else np.arcsinh(values / self.unit))

    def value(self, scores: np.ndarray) -> np.ndarray:
        scores = np.clip(self.sign * scores, -700, 700)
        return np.exp(scores) if self.unit is None else np.sinh(scores) * self.unit


def relative_speeds(quantity: Quantity, values: np.ndarray) -> np.ndarray:
    """Each value's share of the best, such as best time / this time; 0 for NaN."""
    if np.isnan(values).all():
        return np.zeros(len(values))
    scores = Scale.fitting(quantity, [values]).score(values)
    return np.nan_to_num(np.exp(scores - np.nanmax(scores)))

"""The inputs on which configurations are compared, and how their results add up."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace

from autotune.core.run import Run
from autotune.core.values import Config, Inputs


@dataclass(frozen=True)
class Panel:
    """A plain sweep has a panel of one input."""

    inputs: Sequence[Inputs]
    weights: Sequence[float]
    # Judge by the input on which a configuration is furthest behind the best, and not by the mean.
    worst_case: bool = False

    @classmethod
    def of_one(cls, inputs: Inputs) -> "Panel":
        return cls([inputs], [1.0])

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def shares(self) -> list[float]:
        """The weights, scaled to a sum of 1."""
        total = sum(self.weights)
        return [weight / total for weight in self.weights]

    def part(self, places: Sequence[int]) -> "Panel":
        inputs = [self.inputs[place] for place in places]
        return replace(self, inputs=inputs, weights=[self.weights[place] for place in places])

    def combined(self, runs: Sequence[Run], config: Config) -> Run:
        """Gives one run that stands for a run on each input. If any of them failed, it is that one."""
        if len(runs) == 1:
            return runs[0]
        for run in runs:
            if not run.ok:
                return run
        names = [name for name in runs[0].metrics if all(name in run.metrics for run in runs)]
        metrics = {name: overall([run.metrics[name] for run in runs], self.weights) for name in names}
        return Run(replace(runs[0].job, inputs={}), config, metrics=metrics)


def overall(values: Sequence[float], weights: Sequence[float]) -> float:
    """The weighted geometric mean; or the arithmetic one, if a value is not positive."""
    if len(values) == 1:
        return values[0]
    if min(values) <= 0:
        return statistics.fmean(values, weights)
    return math.exp(statistics.fmean(map(math.log, values), weights))

"""What the beliefs say about given configurations, in the objective's own units."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from autotune.core.values import Config
from autotune.models.moves import repeat_noise
from autotune.search.beliefs import Beliefs
from autotune.search.prediction import Prediction

# Intervals hold 90%.
INTERVAL = 1.645
_LEAST_NOISE = 0.01


@dataclass(frozen=True)
class Estimate:
    """The objective's value, with a 90% interval. These are None when nothing is known, or the run failed."""

    value: float | None
    low: float | None
    high: float | None
    failure_risk: float
    measured: bool

    def expected(self, metric: str) -> dict[str, Any] | None:
        """As `Decision.expected` has it."""
        if self.value is None:
            return None
        return {"metric": metric, "estimate": self.value, "low": self.low, "high": self.high}


def _measurement_std(beliefs: Beliefs, config: Config) -> float:
    """How far another run's median could be from this one's."""
    run = beliefs.run_of(config)
    return max(repeat_noise(run) / math.sqrt(max(len(run.samples), 1)) if run else 0.0, _LEAST_NOISE)


def estimate_at(beliefs: Beliefs, config: Config, prediction: Prediction, row: int) -> Estimate:
    risk = float(prediction.risk[row])
    measured = bool(prediction.measured[row])
    model = beliefs.model()
    if not model.informed or (measured and risk):
        return Estimate(None, None, None, risk, measured)
    mean = prediction.mean[row]
    std = prediction.std[row]
    steps = np.array([-1, 0, 1]) * INTERVAL
    if not measured:
        low, value, high = sorted(model.scale.value(model.warp.inverse(mean + steps * std)).tolist())
        return Estimate(value, low, high, risk, measured)
    data = beliefs.observed.data(beliefs.metric)
    own = beliefs.observed.rows_of(beliefs.ids_of([config]))[0]
    if beliefs.observed.pruned[own]:
        # It has no result, only a bound; the posterior's guess lies beyond that.
        ceiling = model.scale.score(data.bounds[own])
        guess = model.warp.inverse(mean)
        low, value, high = sorted(
            model.scale.value(guess + np.array([-1, 0, 1]) * (ceiling - guess)).tolist()
        )
        return Estimate(value, low, high, risk, measured=False)
    std = max(data.errors[own], _measurement_std(beliefs, config))
    value = float(data.values[own])
    low, _, high = sorted(model.scale.value(model.scale.score(data.values[own]) + steps * std).tolist())
    return Estimate(value, low, high, risk, measured)


def estimate(beliefs: Beliefs, configs: Sequence[Config]) -> list[Estimate]:
    prediction = beliefs.predict(beliefs.encoding.codes(configs))
    return [estimate_at(beliefs, config, prediction, row) for row, config in enumerate(configs)]


def compare(beliefs: Beliefs, a: Config, b: Config) -> float | None:
    """The probability that `a` is better than `b`. A failure, or a broken limit, loses to any valid run."""
    codes = beliefs.encoding.codes([a, b])
    prediction = beliefs.predict(codes)
    if not beliefs.model().informed and not prediction.measured.all():
        return None
    samples = beliefs.sample(codes, prediction)
    stds = [_measurement_std(beliefs, config) for config in (a, b)] * prediction.measured
    samples += stds * np.random.default_rng(0).standard_normal(samples.shape)
    if (codes[0] == codes[1]).all():
        return 0.5
    return float(np.mean(samples[:, 0] > samples[:, 1]) + np.mean(samples[:, 0] == samples[:, 1]) / 2)

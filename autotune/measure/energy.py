"""A trial's energy, from a window that is long enough for the meters."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from autotune.core.trial import Outcome, Trial
from autotune.measure import power

# A little over the least, since the ranks' meters do not start at one instant.
_WINDOW_SECONDS = power.LEAST_SECONDS * 1.01
_SUMMED = ("cpu_seconds", "joules", "mean_watts", "peak_watts")


def meter_for(trial: Trial) -> power.PowerMeter:
    return power.PowerMeter(trial.gpu_ids, trial.unreserved_gpu_ids)


def with_energy(
    outcome: Outcome, trial: Trial, repeat: Callable[[], float], agreed: Callable[[float], float] = float
) -> Outcome:
    """Meters repeats back to back. `repeat` gives its seconds; `agreed` makes every rank stop together."""
    with meter_for(trial) as meter:
        began = time.perf_counter()
        seconds = [repeat()]
        while agreed(time.perf_counter() - began) < _WINDOW_SECONDS:
            seconds.append(repeat())
    if not (metered := meter.metrics()):
        return outcome
    # The meter ran between the repeats too.
    metered["joules"] = metered["mean_watts"] * sum(seconds) / len(seconds)
    return replace(outcome, metrics=outcome.metrics | metered, power_trace=meter.trace)


def over_nodes(outcomes: Sequence[Outcome]) -> Outcome | None:
    """The first node's outcome, with the energy of all nodes; with no energy if one has no meter."""
    if len(outcomes) < 2:
        return next(iter(outcomes), None)
    metrics = {name: value for name, value in outcomes[0].metrics.items() if name not in _SUMMED}
    for name in _SUMMED:
        if all(name in outcome.metrics for outcome in outcomes):
            metrics[name] = sum(outcome.metrics[name] for outcome in outcomes)
    # One node's trace would not add up to these.
    return replace(outcomes[0], metrics=metrics, power_trace=())

"""How often to repeat a timed run, and when to give it up."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace

from autotune.core.run import Status
from autotune.core.trial import Outcome, Trial, TrialFailed
from autotune.core.values import format_seconds
from autotune.measure.units import in_units

_FEWEST = 3
# The median is steady when its standard error is below this share of it.
_STEADY = 0.01
_CLEARLY_SLOWER = 1.5


def noise(samples: Sequence[float]) -> float:
    """The relative standard deviation, estimated so that one stall does not swamp it."""
    median = statistics.median(samples)
    return 1.4826 * statistics.median(abs(sample - median) for sample in samples) / median if median else 0.0


def clearly_slower(samples: Sequence[float], trial: Trial) -> bool:
    # One sample alone may be a stall.
    factor = _CLEARLY_SLOWER if len(samples) > 1 else _CLEARLY_SLOWER**3
    return trial.best_seconds is not None and min(samples) > factor * trial.best_seconds


def enough(
    samples: Sequence[float], trial: Trial, *, most: int, least_seconds: float = 0.0, untimed: float = 0.0
) -> bool:
    """Whether to stop repeating. `untimed` seconds, such as those of `prepare`, use up the allowance too."""
    if not samples or trial.repeats:
        return len(samples) >= (trial.repeats or 1)
    spent = sum(samples) + untimed
    if spent >= trial.allowance or len(samples) >= most or clearly_slower(samples, trial):
        return True
    if len(samples) < _FEWEST or spent < least_seconds:
        return False
    spread = (
        noise(samples) if len(samples) > _FEWEST + 1 else (max(samples) - min(samples)) / max(samples) / 2
    )
    return 1.25 * spread / math.sqrt(len(samples)) < _STEADY


def time_limit(trial: Trial, extra: float = 0.0) -> tuple[float, str, Status]:
    """How long one repeat may take, and what to say and record when it takes longer."""
    if trial.cutoff is not None and (limit := trial.cutoff + extra) < trial.timeout:
        return limit, f"cut short after {format_seconds(limit)}, as hopeless", Status.PRUNED
    return trial.timeout, f"no result within the timeout of {format_seconds(trial.timeout)}", Status.TIMEOUT


def merged(repeats: Sequence[Outcome]) -> Outcome:
    """The last repeat, with the samples of all and the median of each metric."""
    units: dict[str, str] = {}
    # Which unit the metric ends up in is not known here, so nothing is said of that.
    last_doubts = repeats[-1].doubts
    repeats = [in_units(repeat, units) for repeat in repeats]
    if failed := next((repeat for repeat in repeats if repeat.status != Status.OK), None):
        raise TrialFailed(failed.status, failed.reason)
    names = [name for name in repeats[-1].metrics if all(name in repeat.metrics for repeat in repeats)]
    return replace(
        repeats[-1],
        metrics={name: statistics.median(repeat.metrics[name] for repeat in repeats) for name in names},
        samples=tuple(repeat.samples[0] for repeat in repeats),
        doubts=last_doubts,
    )


def timing_telemetry(samples: Sequence[float], cores_busy: float, cores: int) -> dict[str, float]:
    telemetry = {"cores_busy": cores_busy, "cpu_use": min(1.0, cores_busy / cores)}
    return telemetry | ({"noise": noise(samples)} if len(samples) > 1 else {})

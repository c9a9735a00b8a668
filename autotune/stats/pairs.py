"""Whether one configuration really beats another, from runs taken in pairs.

Noise mostly slows a run, and by much. So each value is capped at the worse of the two medians before the
pairs are compared with a t test: a stall then counts as no evidence, instead of hiding all the rest. The
interval holds the speed-ups which that test does not reject.
"""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from autotune.stats.gains import LEAST_REAL
from autotune.stats.noise import Noise, critical_t, loss_function

# The pairs are looked at several times, so each look asks for more than the verdict's 99% and the
# interval's 95%. benchmarks/noise.py checks that these two levels meet those.
_DECISIVE = 0.998
COVERAGE = 0.988
_BISECTIONS = 14
# The exponential of a larger gain overflows. A wide interval from two or three pairs can reach it.
LARGEST_GAIN = 700


@dataclass(frozen=True)
class Speedup:
    """How many times better than the baseline, with its 95% interval."""

    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class Comparison:
    better: bool
    worse: bool
    # None when the metric is not always positive, so that a ratio means nothing.
    speedup: Speedup | None
    # The estimate and the interval's ends as gains, which every metric has. They are not stored.
    gain: float = 0.0
    possible_gain: float = 0.0
    least_gain: float = 0.0

    def to_json(self) -> dict[str, Any]:
        return {"better": self.better, "worse": self.worse, "speedup": self.speedup and asdict(self.speedup)}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Comparison":
        return cls(data["better"], data["worse"], data["speedup"] and Speedup(**data["speedup"]))


def _t_statistic(candidate: Sequence[float], baseline: Sequence[float], gain: float) -> float:
    """Positive when the candidate's losses are lower by more than `gain`."""
    shifted = [loss + gain for loss in candidate]
    cap = max(statistics.median_low(shifted), statistics.median_low(baseline))
    gains = [min(theirs, cap) - min(ours, cap) for ours, theirs in zip(shifted, baseline, strict=True)]
    mean = statistics.fmean(gains)
    error = math.sqrt(sum((each - mean) ** 2 for each in gains) / (len(gains) - 1) / len(gains))
    return mean / (error + 1e-12)


def _bound(candidate: Sequence[float], baseline: Sequence[float], estimate: float, side: int) -> float:
    """The interval's upper (`side` 1) or lower (-1) end."""
    critical = critical_t(COVERAGE, len(candidate) - 1)
    inside = 0.0
    outside = critical * (max(candidate) - min(candidate) + max(baseline) - min(baseline))
    for _ in range(_BISECTIONS):
        middle = (inside + outside) / 2
        if -side * _t_statistic(candidate, baseline, estimate + side * middle) > critical:
            outside = middle
        else:
            inside = middle
    return estimate + side * outside


def compare(
    candidate: Sequence[float], baseline: Sequence[float], *, maximize: bool, noise: Noise | None = None
) -> Comparison:
    """Compares pairs of values. Each pair is close in time, so a drifting machine cancels out.

    It takes at least two pairs. Given the metric's `noise`, as other runs have shown it, one is enough.
    """
    values = [*candidate, *baseline]
    loss_of = loss_function(values, maximize=maximize)
    ours = list(map(loss_of, candidate))
    theirs = list(map(loss_of, baseline))
    gain = statistics.median(their - our for our, their in zip(ours, theirs, strict=True))

    if noise is None:
        statistic = _t_statistic(ours, theirs, 0.0)
        critical = critical_t(_DECISIVE, len(ours) - 1)
        low = _bound(ours, theirs, gain, -1)
        high = _bound(ours, theirs, gain, 1)
    else:
        error = noise.deviation * math.sqrt(2 / len(ours))
        statistic = gain / (error + 1e-12)
        critical = critical_t(_DECISIVE, noise.freedom)
        low = gain - critical_t(COVERAGE, noise.freedom) * error
        high = 2 * gain - low

    is_ratio = min(values) > 0
    is_exact = noise is not None and noise.is_exact
    least = LEAST_REAL if is_ratio and not is_exact else 0.0
    ratios = [math.exp(min(each, LARGEST_GAIN)) for each in (gain, low, high)]
    return Comparison(
        better=statistic > critical and gain > least,
        worse=statistic < -critical and gain < -least,
        speedup=Speedup(*ratios) if is_ratio else None,
        gain=gain,
        possible_gain=high,
        least_gain=low,
    )


def smallest_visible(comparison: Comparison, pairs: int) -> float:
    """About the smallest gain or loss that these pairs would have called one."""
    half_width = (comparison.possible_gain - comparison.least_gain) / 2
    return max(LEAST_REAL, half_width * critical_t(_DECISIVE, pairs - 1) / critical_t(COVERAGE, pairs - 1))

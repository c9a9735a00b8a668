"""Whether one configuration really beats another, from runs taken in pairs."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from autotune.core.finding import Speedup

# The pairs are looked at up to three times, so each look asks for more than 95%.
_DECISIVE = 0.99
# A smaller gain is within what code layout and memory placement change between two runs of anything.
_LEAST_GAIN = math.log(1.01)
_TRIMMED_SHARE = 0.2
_FEWEST_TO_TRIM = 8


@dataclass(frozen=True)
class Comparison:
    better: bool
    worse: bool
    # None when the metric is not always positive, so that a ratio means nothing.
    speedup: Speedup | None


def _interval(gains: Sequence[float], level: float) -> tuple[float, float, float]:
    """The mean and its t interval; trimmed (Tukey and McLaughlin), so that one stall decides nothing."""
    from scipy.special import stdtrit

    count = len(gains)
    cut = int(count * _TRIMMED_SHARE) if count >= _FEWEST_TO_TRIM else 0
    kept = sorted(gains)[cut : count - cut]
    winsorized = [kept[0]] * cut + kept + [kept[-1]] * cut
    error = math.sqrt(statistics.variance(winsorized) * (count - 1) / (len(kept) * (len(kept) - 1)))
    mean, reach = statistics.fmean(kept), float(stdtrit(len(kept) - 1, (1 + level) / 2)) * error
    return mean, mean - reach, mean + reach


def compare(candidate: Sequence[float], baseline: Sequence[float], *, maximize: bool) -> Comparison:
    """From at least two pairs of values. Each pair is close in time, so a drifting machine cancels out."""
    positive = min(*candidate, *baseline) > 0
    pairs = zip(candidate, baseline, strict=True) if maximize else zip(baseline, candidate, strict=True)
    gains = [math.log(high / low) if positive else high - low for high, low in pairs]
    mean, low, high = _interval(gains, _DECISIVE)
    least = _LEAST_GAIN if positive else 0.0
    # A wide interval from two or three pairs must not overflow.
    speedup = Speedup(*(math.exp(min(gain, 700)) for gain in _interval(gains, 0.95))) if positive else None
    return Comparison(low > 0 and mean > least, high < 0 and mean < -least, speedup)

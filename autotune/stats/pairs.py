"""Whether one configuration really beats another, from runs taken in pairs.

Noise mostly slows a run, and by much. So each value is capped at the worse of the two medians before the
pairs are compared with a t test: a stall then counts as no evidence, instead of hiding all the rest. The
interval holds the speed-ups which that test does not reject.
"""

import math
import statistics
from collections.abc import Sequence

from autotune.core.finding import Comparison, Speedup

# The pairs are looked at several times, so each look asks for more than the verdict's 99% and the
# interval's 95%. benchmarks/noise.py checks that these two meet those.
_DECISIVE, _COVERAGE = 0.998, 0.98
# A smaller gain is within what code layout and memory placement change between two runs of anything.
_LEAST_GAIN = math.log(1.01)
_BISECTIONS = 14


def _t_statistic(candidate: Sequence[float], baseline: Sequence[float], gain: float) -> float:
    """Positive when the candidate's losses are lower by more than `gain`."""
    shifted = [loss + gain for loss in candidate]
    cap = max(statistics.median_low(shifted), statistics.median_low(baseline))
    gains = [min(theirs, cap) - min(ours, cap) for ours, theirs in zip(shifted, baseline, strict=True)]
    mean = statistics.fmean(gains)
    error = math.sqrt(sum((each - mean) ** 2 for each in gains) / (len(gains) - 1) / len(gains))
    return mean / (error + 1e-12)


def _critical(level: float, pairs: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(pairs - 1, (1 + level) / 2))


def _bound(candidate: Sequence[float], baseline: Sequence[float], estimate: float, side: int) -> float:
    """The interval's upper (`side` 1) or lower (-1) end."""
    critical = _critical(_COVERAGE, len(candidate))
    inside, outside = 0.0, critical * (max(candidate) - min(candidate) + max(baseline) - min(baseline))
    for _ in range(_BISECTIONS):
        middle = (inside + outside) / 2
        rejected = -side * _t_statistic(candidate, baseline, estimate + side * middle) > critical
        inside, outside = (inside, middle) if rejected else (middle, outside)
    return estimate + side * outside


def compare(candidate: Sequence[float], baseline: Sequence[float], *, maximize: bool) -> Comparison:
    """From at least two pairs of values. Each pair is close in time, so a drifting machine cancels out."""
    positive = min(*candidate, *baseline) > 0
    ours, theirs = (
        [(math.log(value) if positive else value) * (-1 if maximize else 1) for value in values]
        for values in (candidate, baseline)
    )
    typical = statistics.median(b - a for a, b in zip(ours, theirs, strict=True))
    statistic, critical = _t_statistic(ours, theirs, 0.0), _critical(_DECISIVE, len(ours))
    least, speedup = _LEAST_GAIN if positive else 0.0, None
    if positive:
        gains = (typical, _bound(ours, theirs, typical, -1), _bound(ours, theirs, typical, 1))
        # A wide interval from two or three pairs must not overflow.
        speedup = Speedup(*(math.exp(min(gain, 700)) for gain in gains))
    return Comparison(
        statistic > critical and typical > least, statistic < -critical and typical < -least, speedup
    )

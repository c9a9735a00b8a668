"""Compares two samples that were not taken in pairs, such as today's runs and those of a baseline file.

The estimate is that of Hodges and Lehmann: the median of all differences between the two. Its interval
comes from the Mann-Whitney test, so it holds for noise of any shape, stalls included.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from autotune.stats.noise import loss_function

# The interval's ends, in standard deviations of the test statistic. Each is right 99.4% of the time. That
# leaves room for looking at the same runs several times; benchmarks/gate.py checks that it is enough.
_DEVIATIONS = 2.5


@dataclass(frozen=True)
class Shift:
    """How much higher the loss is now than it was then. 0.1 is about 10% worse."""

    estimate: float
    low: float
    high: float


def shift_between(then: Sequence[float], now: Sequence[float], *, maximize: bool) -> Shift:
    loss_of = loss_function([*then, *now], maximize=maximize)
    differences = sorted(loss_of(later) - loss_of(earlier) for earlier in then for later in now)
    deviation = math.sqrt(len(differences) * (len(then) + len(now) + 1) / 12)
    left_out = max(int(len(differences) / 2 - _DEVIATIONS * deviation), 0)
    return Shift(statistics.median(differences), differences[left_out], differences[-1 - left_out])

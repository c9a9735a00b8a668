"""What each of a winner's changes gives, and how two sets of runs differ."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from autotune.stats.noise import Noise, critical_t
from autotune.stats.pairs import COVERAGE, LARGEST_GAIN, Speedup
from autotune.stats.panel import Panel

# A configuration has run often enough once it is less likely than this that all its runs stalled.
_ALL_STALLED = 0.003
_MOST_RUNS_FOR_STALLS = 6
# A stall may be smaller than any that was seen, down to this share of the smallest.
_SHARE_OF_A_STALL = 0.6
# It takes this many runs to write off the best one as luck.
_RUNS_TO_SHOW_LUCK = 4
# A slow run counts as no more than this many standard deviations above the median.
_DEVIATIONS_COUNTED = 2


@dataclass(frozen=True)
class Effect:
    """One change from the default, and what the winner loses when that change alone is undone."""

    knob: str
    default: Any
    value: Any
    # None where it was not measured, or where the metric is not always positive.
    speedup: Speedup | None = None
    # Whether the runs show that it helps the objective.
    helps: bool = False
    # What else goes wrong without it, in words that follow "the winner", such as "breaks bytes <= 100".
    problem: str = ""

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Effect":
        return cls(**{**data, "speedup": data["speedup"] and Speedup(**data["speedup"])})


@dataclass(frozen=True)
class Difference:
    """By how much one configuration's loss exceeds another's."""

    loss: float
    error: float
    # The degrees of freedom of the error.
    freedom: int

    @property
    def margin(self) -> float:
        """Half the width of its interval."""
        return critical_t(COVERAGE, self.freedom) * self.error

    def as_speedup(self) -> Speedup:
        ends = (self.loss, self.loss - self.margin, self.loss + self.margin)
        return Speedup(*(math.exp(min(each, LARGEST_GAIN)) for each in ends))


def runs_to_outlast_stalls(noise: Noise) -> int:
    """How many runs a configuration needs before one of them is all but sure not to have stalled."""
    stalls = sum(excess > noise.least_stall for excess in noise.excesses)
    if not stalls:
        return 1
    # A stall shows only beside a run that did not stall, so they are more common than they look.
    share = min((stalls + 1) / (len(noise.excesses) + 1), 0.9)
    return min(math.ceil(math.log(_ALL_STALLED) / math.log(share)), _MOST_RUNS_FOR_STALLS)


def smallest_stall(noise: Noise) -> float:
    """A run that is less far behind has not stalled. Infinite if none has."""
    stalls = (excess for excess in noise.excesses if excess > noise.least_stall)
    return max(_SHARE_OF_A_STALL * min(stalls, default=math.inf), noise.least_stall)


def _steady(losses: Sequence[float], noise: Noise) -> list[float]:
    """The runs that did not stall, with the slowest capped."""
    floor = sorted(losses)[1 if len(losses) >= _RUNS_TO_SHOW_LUCK else 0]
    if floor - min(losses) > noise.least_stall and noise.has_floor:
        floor = min(losses)
    steady = [loss for loss in losses if abs(loss - floor) <= noise.least_stall]
    ceiling = statistics.median(steady) + _DEVIATIONS_COUNTED * noise.ordinary
    return [min(loss, ceiling) for loss in steady]


def difference(
    one: Sequence[Sequence[float]],
    other: Sequence[Sequence[float]],
    noise: Noise,
    panel: Panel,
    best_losses: Sequence[float],
) -> Difference:
    """Compares two configurations, given the losses of their runs on each input and the best loss there."""

    def score(losses: Sequence[Sequence[float]]) -> tuple[float, float]:
        """Its loss, and the variance of that in units of one run's."""
        steady = [_steady(on_input, noise) for on_input in losses]
        behind = [statistics.fmean(runs) - best for runs, best in zip(steady, best_losses, strict=True)]
        if panel.worst_case:
            return max(behind), 1 / len(steady[behind.index(max(behind))])
        variance = sum(share**2 / len(runs) for share, runs in zip(panel.shares, steady, strict=True))
        return statistics.fmean(behind, panel.shares), variance

    its_loss, its_variance = score(one)
    others_loss, others_variance = score(other)
    error = noise.ordinary * math.sqrt(its_variance + others_variance)
    return Difference(its_loss - others_loss, error, noise.freedom)

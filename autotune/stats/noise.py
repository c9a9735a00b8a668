"""How much the runs of one configuration vary.

Timings have two kinds of noise. Ordinary noise scatters them both ways. A stall only ever slows a run, often
by much, and leaves the other runs close to a floor.
"""

import math
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

from autotune.core.evidence import Evidence
from autotune.stats.objective import Objective

# The best three runs of a configuration span about one standard deviation under ordinary noise, and about a
# tenth of one under stalls. A span below this share therefore shows a floor.
_SPAN_OF_A_FLOOR = 0.4
# So does a share of stalls above this.
_FREQUENT_STALLS = 0.12
# Above a floor, a configuration is judged by this share of its runs. Chosen in benchmarks/noise.py.
_BETTER_SHARE = 0.35
# Slowness beyond this many of the other configurations' standard deviations is not noise.
_OWN_SLOWNESS = 3.0
# Under ordinary noise, a quarter of the gaps between successive runs are below 0.45 standard deviations.
# So a run that is this many such gaps behind is over five standard deviations out, and has stalled.
_GAPS_IN_A_STALL = 12
_LEAST_STALL = 0.05
# It takes this many runs to write off a configuration's best one as luck.
_RUNS_TO_SHOW_LUCK = 6
# By their number, the standard deviations by which all of a few runs may have been slow.
_DEVIATIONS_UNSEEN = {1: 4.0, 2: 2.25, 3: 1.0}
# Stalls are of one size if they are within this share of the largest.
_ALIKE = 0.8
# Bad luck is ruled out once it is less likely than this.
_LEAST_CHANCE = 0.001


def loss_function(values: Sequence[float], *, maximize: bool) -> Callable[[float], float]:
    """Turns values like these into losses, in which lower is better and 0.02 is about 2%."""
    sign = -1 if maximize else 1
    if min(values, default=0) > 0:
        return lambda value: sign * math.log(value)
    unit = max(map(abs, values), default=0) or 1
    return lambda value: sign * value / unit


@cache
def critical_t(level: float, freedom: float) -> float:
    """The standard errors on each side of a two-sided interval of Student's t."""
    from scipy.special import stdtrit

    return float(stdtrit(max(freedom, 1), (1 + level) / 2))


def _squares(losses: Sequence[float]) -> float:
    if len(set(losses)) < 2:
        return 0.0
    mean = statistics.fmean(losses)
    return sum((loss - mean) ** 2 for loss in losses)


def _pooled(groups: Sequence[Sequence[float]]) -> tuple[float, int]:
    """Gives the pooled standard deviation, and its degrees of freedom."""
    freedom = sum(len(losses) - 1 for losses in groups)
    return math.sqrt(sum(map(_squares, groups)) / max(freedom, 1)), freedom


def _floor_of(losses: Sequence[float]) -> float:
    """The least loss. Among four or more the very least is left out, since it may be an outlier."""
    return sorted(losses)[1 if len(losses) > 3 else 0]


@dataclass(frozen=True)
class Noise:
    """The noise of one metric in losses, pooled over the configurations that ran more than once."""

    # The standard deviation of all runs, and its degrees of freedom.
    deviation: float = 0.0
    freedom: int = 0
    # The standard deviation of the runs that did not stall.
    ordinary: float = 0.0
    has_floor: bool = True
    # How far each run lay above the floor of its configuration, least first.
    excesses: Sequence[float] = ()
    # A run that is further above it has stalled.
    least_stall: float = math.inf

    @classmethod
    def of(cls, groups: Iterable[Sequence[float]]) -> "Noise":
        """Each group holds the losses of one configuration on one input, in the order of their runs."""
        repeated = [losses for losses in groups if len(losses) > 1]
        if not repeated:
            return cls()
        deviation, freedom = _pooled(repeated)

        gaps = sorted(abs(later - earlier) for losses in repeated for earlier, later in pairwise(losses))
        least_stall = max(_GAPS_IN_A_STALL * gaps[len(gaps) // 4], _LEAST_STALL)
        steady = []
        excesses = []
        for losses in repeated:
            floor = _floor_of(losses)
            steady.append([loss for loss in losses if abs(loss - floor) <= least_stall])
            excesses += [loss - floor for loss in sorted(losses)[1:]]
        ordinary = _pooled(steady)[0]
        spans = [sorted(losses)[2] - min(losses) for losses in repeated if len(losses) > 3]
        # A rare stall must not make ordinary noise look narrow.
        is_narrow = statistics.median(spans or [0.0]) < _SPAN_OF_A_FLOOR * min(deviation, 2 * ordinary)
        stall_share = sum(excess > least_stall for excess in excesses) / freedom
        has_floor = is_narrow or stall_share > _FREQUENT_STALLS
        return cls(deviation, freedom, ordinary, has_floor, sorted(excesses), least_stall)

    @property
    def is_exact(self) -> bool:
        """Whether the metric has been measured again and never varied, like a size."""
        return self.freedom > 0 and self.deviation == 0

    def location(self, losses: Sequence[float]) -> float:
        """Estimates the loss of one of the groups, as it is without noise.

        The best run is left out, since it may be luck. Above a floor the next few tell most. Slow runs that
        the other configurations' noise cannot explain are this one's own, and count.
        """
        if len(set(losses)) == 1:
            return losses[0]
        if len(losses) < 3:
            return statistics.fmean(losses)
        ordered = sorted(losses)
        if self.has_floor:
            end = max(2, round(len(ordered) * _BETTER_SHARE))
        else:
            end = min(len(ordered) - 1, sum(loss <= ordered[1] + self.least_stall for loss in ordered))
        squares_of_others = max(self.deviation**2 * self.freedom - _squares(losses), 0)
        deviation_of_others = math.sqrt(squares_of_others / max(self.freedom - len(losses) + 1, 1))
        least_credible = statistics.median(ordered) - _OWN_SLOWNESS * deviation_of_others
        return max(statistics.fmean(ordered[1:end]), least_credible)

    def lowest_floor(self, losses: Sequence[float]) -> float:
        """How low the floor of a group could lie, if its runs were as unlucky as chance allows.

        It takes no shape of the noise for granted, but goes by how far other runs lay above their floors.
        """
        if not self.excesses:
            return min(losses)
        # Among several runs, the best few are passed over, so that one lucky outlier stops counting.
        rank = 1 if len(losses) < _RUNS_TO_SHOW_LUCK else max(2, len(losses) // 4)
        share_above = _unlucky_share(len(losses), rank)
        by_best = sorted(losses)[rank - 1] - self.excesses[int(len(self.excesses) * (1 - share_above))]
        # Few runs have not shown the worst that the noise can do.
        by_best = min(
            by_best, sorted(losses)[rank - 1] - _DEVIATIONS_UNSEEN.get(len(losses), 0) * self.deviation
        )
        # Where all stalls are of one size, a group with such a stall has shown that its best run had none.
        largest = self.excesses[-1]
        is_of_one_size = self.excesses[len(self.excesses) * 9 // 10] > _ALIKE * largest
        if is_of_one_size and self.has_floor and max(losses) - min(losses) > _ALIKE * largest:
            return max(by_best, min(losses))
        return by_best


def noise_of(results: Iterable[Evidence], goal: Objective) -> Noise:
    """The noise in the goal's metric, as the repeated runs among these results show it."""
    groups = [result.values(goal.metric) for result in results if goal.measured(result)]
    loss_of = loss_function([value for values in groups for value in values], maximize=goal.maximize)
    return Noise.of([list(map(loss_of, values)) for values in groups])


@cache
def _unlucky_share(runs: int, rank: int) -> float:
    """The share of slowest runs that is so small that all but `rank - 1` of so many are hardly ever in it."""
    from scipy.special import betaincinv

    return float(betaincinv(runs - rank + 1, rank, _LEAST_CHANCE))

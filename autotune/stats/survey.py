"""Finds the best level of load within the limits, in few loads, from noisy measurements.

Two searches share the loads. One finds the edge: the highest level that meets the limits with enough margin
to meet them again. The other looks below the edge for a peak, where the objective is clearly better.
Levels and metrics are compared as logarithms.
"""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from autotune.core.curve import Leads, Load
from autotune.stats.gauge import LEAST_FREEDOM, Gauge, by_level, noise_from

# In standard deviations. By the normal distribution, 1 load in 25 at the chosen level breaks a limit.
_MARGIN = 1.75
# How far a step goes beyond all measured levels: with nothing to go by, and from another's level.
_LONG_STEP = math.log(4)
_SHORT_STEP = math.log(1.5)
# Levels this close are not worth telling apart under noise, and nor are such gains in the objective.
_CLOSE = 0.03
# Between levels further apart than this, a straight line is a poor guide.
_WIDE = 0.3
# A level this far below the edge shows whether the objective still rises towards it.
_LOOK_BACK = math.log(1.7)
# Under noise, the level just past the edge is measured so often, since one stall could have put it there.
_LOOKS_PAST_THE_EDGE = 3
# Stalls fit no normal distribution, so a level is also given up when more than this share broke a limit.
_MOST_BREAKS = 0.15


def _middle(values: Sequence[float]) -> float:
    """The median, or the lower of its two values if one of them is infinite."""
    median = statistics.median(values)
    return median if math.isfinite(median) else statistics.median_low(values)


@dataclass(frozen=True)
class _Level:
    """All the loads at one level."""

    level: float
    # Of each load, in the limits that get harder to meet as the level rises.
    pressures: list[float]
    # By how much it misses the limits that get easier, such as a least throughput.
    shortfall: float
    merit: float

    @property
    def place(self) -> float:
        return math.log(self.level)

    @property
    def count(self) -> int:
        return len(self.pressures)


class Survey:
    """What the `loads` of one configuration say, and what to measure next. `levels` are in rising order."""

    def __init__(self, levels: Sequence[float], gauge: Gauge, loads: Sequence[Load], leads: Leads) -> None:
        self._levels = levels
        self._gauge = gauge
        self._step = _LONG_STEP if leads.start is None else _SHORT_STEP
        own = gauge.scatters(loads)
        self._limit_noise = noise_from(own[0], leads.limit_scatter)
        self._metric_noise = noise_from(own[1], leads.metric_scatter)
        needs_a_margin = bool(gauge.limits and self._limit_noise)
        repeats = own[1].freedom + leads.metric_scatter.freedom
        self.knows_the_noise = repeats >= (LEAST_FREEDOM if needs_a_margin else 1)

        groups = by_level(loads)
        self._floors = [limit for limit in gauge.limits if self._eases(limit, groups)]
        self._ceilings = [limit for limit in gauge.limits if limit not in self._floors]
        self._measured = [self._summary(level, group) for level, group in groups.items()]

    def _eases(self, limit: str, groups: Mapping[float, list[Load]]) -> bool:
        """Whether more load clearly makes the limit easier to meet."""
        found = [
            (level, _middle([self._gauge.pressure(limit, load) for load in group]))
            for level, group in groups.items()
            if not any(load.failure for load in group)
        ]
        if len(found) < 2 or found[-1][0] < 1.4 * found[0][0]:
            return False
        return math.isfinite(found[0][1]) and found[0][1] > found[-1][1] + 0.1 + 3 * self._limit_noise

    def _summary(self, level: float, loads: Sequence[Load]) -> _Level:
        def pressures(limits: Sequence[str]) -> list[float]:
            return [
                max((self._gauge.pressure(limit, load) for limit in limits), default=-math.inf)
                if not load.failure
                else math.inf
                for load in loads
            ]

        shortfall = max(0.0, _middle(pressures(self._floors)) + _MARGIN * self._limit_noise)
        merit = -_middle([-self._gauge.merit(load) for load in loads])
        return _Level(level, pressures(self._ceilings), shortfall, merit)

    # The edge

    @cached_property
    def _pressures(self) -> list[float]:
        """Of each measured level, made to rise with the level by pooling neighbours that do not."""
        blocks: list[list[_Level]] = []

        def pressure(block: Sequence[_Level]) -> float:
            return _middle([value for each in block for value in each.pressures])

        for each in self._measured:
            blocks.append([each])
            while len(blocks) > 1 and pressure(blocks[-2]) > pressure(blocks[-1]):
                last = blocks.pop()
                blocks[-1] += last
        return [pressure(block) for block in blocks for _ in block]

    @cached_property
    def _target(self) -> float:
        """The pressure that is allowed. A margin that even the lowest level lacks is not asked for."""
        target = -_MARGIN * self._limit_noise
        if self._measured[0].level == self._levels[0]:
            return max(target, min(0.0, self._pressures[0] + self._limit_noise / 2))
        return target

    @cached_property
    def _safe(self) -> list[_Level]:
        """The measured levels up to the edge."""
        count = sum(pressure <= self._target for pressure in self._pressures)
        while count > 1 and self._breaks_too_often(self._measured[:count]):
            count -= 1
        return self._measured[:count]

    def _breaks_too_often(self, levels: Sequence[_Level]) -> bool:
        """Whether the last of them does, judged with those just below it."""
        top = levels[-1]
        pressures = [value for each in levels if top.place - each.place < _CLOSE for value in each.pressures]
        breaks = sum(value > 0 for value in pressures)
        return min(top.pressures) > 0 or (breaks > 1 and breaks > _MOST_BREAKS * len(pressures))

    @property
    def _past_the_edge(self) -> _Level | None:
        return self._measured[len(self._safe)] if len(self._safe) < len(self._measured) else None

    def _crossing(self, low: _Level, high: _Level) -> float | None:
        """The share of the way between them at which a straight line reaches the target."""
        ours, theirs = (self._pressures[self._measured.index(each)] for each in (low, high))
        if not (math.isfinite(ours) and math.isfinite(theirs)) or theirs <= self._target:
            return None
        return (self._target - ours) / (theirs - ours)

    def _towards_the_edge(self) -> float | None:
        """None once the edge is known well enough."""
        high = self._past_the_edge
        if not self._safe:
            return self._below_all()
        low = self._safe[-1]
        if high is None:
            return self._above_all()
        gap = high.place - low.place
        share = self._crossing(low, high)
        if self._limit_noise and gap < _CLOSE:
            return None
        is_near = self._target - self._pressures[len(self._safe) - 1] < self._limit_noise / 2
        if share is not None and gap < _WIDE and is_near:
            return None
        # A bend between the two must not make each step a tiny one.
        is_far_past = self._pressures[len(self._safe)] - self._target > _WIDE
        least = (0.3 if gap > _WIDE else 0.15) if is_far_past else 0.05
        share = 0.5 if share is None else min(max(share, least), 1 - least)
        return self._between(low.level, high.level, low.place + share * gap)

    def _below_all(self) -> float | None:
        lowest = self._measured[0]
        failures = sum(each.merit == -math.inf for each in self._measured)
        if failures == len(self._measured) > 1:
            # The load is hardly to blame, and each failure may cost a start.
            return self._between(0, lowest.level, -math.inf)
        # Latency seldom falls more slowly than the level does.
        excess = self._pressures[0] - self._target + _CLOSE
        step = min(max(excess, self._reach / 4), self._reach)
        return self._between(0, lowest.level, lowest.place - step)

    def _above_all(self) -> float | None:
        highest = self._measured[-1]
        slack = self._target - self._pressures[-1] + 2 * _CLOSE
        lower = [index for index, each in enumerate(self._measured) if highest.place - each.place > _WIDE]
        slope = 1.0
        if lower and math.isfinite(slack):
            rise = self._pressures[-1] - self._pressures[lower[-1]]
            slope = min(max(rise / (highest.place - self._measured[lower[-1]].place), 0.05), 1.0)
        step = min(slack / slope, self._reach)
        return self._between(highest.level, math.inf, highest.place + step)

    @property
    def _reach(self) -> float:
        """The longest step. It grows while a start near another's level proves to be far off."""
        return min(self._step * 2 ** (len(self._measured) - 1), _LONG_STEP)

    def _between(self, low: float, high: float, place: float) -> float | None:
        """The level nearest to the place, of those strictly between the two."""
        inside = [level for level in self._levels if low < level < high]
        if not inside or place == -math.inf:
            return next(iter(inside), None)
        return min(inside, key=lambda level: abs(math.log(level) - place))

    # The peak

    @cached_property
    def _peak(self) -> _Level | None:
        """The best safe level. None where there is a limit, and none is clearly better than the edge."""
        if not self._safe:
            return None

        def rank(each: _Level) -> tuple[float, float]:
            # A level that is best by one lucky load must not displace a well-measured one.
            return -each.shortfall, each.merit - self._metric_noise / math.sqrt(each.count)

        best = max(self._safe, key=rank)
        edge = self._safe[-1]
        if not self._ceilings or edge.shortfall > best.shortfall:
            return best
        around = [each for each in self._safe if edge.place - each.place < 3 * _CLOSE]
        if best in around and self._metric_noise:
            return None
        merits = [each.merit for each in around for _ in range(each.count)] if self._metric_noise else []
        merits = merits or [edge.merit]
        doubt = 2.5 * self._metric_noise * math.sqrt(1 / best.count + 1 / len(merits))
        return best if best.merit - _middle(merits) > doubt + _CLOSE / 3 else None

    def _towards_the_peak(self, peak: _Level) -> float | None:
        """Halves the gap beside it that could hide more. None when neither could hide much."""
        index = self._measured.index(peak)
        options = []
        for side in (-1, 1):
            if not 0 <= index + side < len(self._measured):
                bounds = (0.0, peak.level) if side < 0 else (peak.level, math.inf)
                options.append(
                    (self._hidden_beyond(peak, side), self._between(*bounds, peak.place + side * self._reach))
                )
                continue
            other = self._measured[index + side]
            low, high = sorted((peak.level, other.level))
            middle = (peak.place + other.place) / 2
            options.append((self._hidden_between(peak, other), self._between(low, high, middle)))
        open_ones = [(hidden, level) for hidden, level in options if level and hidden > _CLOSE]
        return max(open_ones)[1] if open_ones else None

    def _hidden_beyond(self, peak: _Level, side: int) -> float:
        """Much, unless the objective has stopped improving on the way there."""
        if peak.merit == 0 and self._gauge.goal.maximize:
            # No goodput at all means too much load.
            return 100.0 if side < 0 else 0.0
        behind = [each for each in self._measured if side * (peak.place - each.place) >= _LONG_STEP * 0.9]
        if any(abs(peak.merit - each.merit) < _CLOSE / 3 for each in behind):
            return 0.0
        return 100.0 + side * (1 if self._gauge.goal.maximize else -1)

    def _hidden_between(self, peak: _Level, other: _Level) -> float:
        gap = abs(peak.place - other.place)
        fall = peak.merit - other.merit
        if other not in self._safe or other.shortfall:
            return gap
        if gap < math.log(2.1) and abs(fall) < max(self._metric_noise, _CLOSE / 3):
            return 0.0
        if gap < 3 * self._metric_noise:
            return 0.0
        # Throughput grows at most in proportion to the level.
        return gap - fall if other.level < peak.level and self._gauge.goal.maximize else gap

    # What to do

    def to_explore(self) -> float | None:
        """A new level that could change the choice."""
        if self._peak:
            return self._towards_the_peak(self._peak)
        level = self._towards_the_edge()
        if not self._safe:
            return level or self._to_meet_a_floor()
        edge = self._safe[-1]
        high = self._past_the_edge
        is_roughly_known = level is None or (high is not None and high.place - edge.place < _WIDE)
        has_looked_back = any(edge.place - each.place > _LOOK_BACK / 2 for each in self._safe)
        if is_roughly_known and not has_looked_back:
            return self._between(0, edge.level, edge.place - _LOOK_BACK) or level
        return level or self._before_the_edge()

    def _to_meet_a_floor(self) -> float | None:
        """A limit that the lowest level breaks may yet need more load, which one level cannot show."""
        highest = self._measured[-1]
        if highest.level >= 1.4 * self._measured[0].level or highest.merit == -math.inf:
            return None
        return self._between(highest.level, math.inf, highest.place + _LONG_STEP)

    def _before_the_edge(self) -> float | None:
        """A peak may lie between the edge and a far lower level that is about as good."""
        edge = self._safe[-1]
        lower = [each for each in self._safe if edge.place - each.place > _LOOK_BACK / 2]
        if not lower or edge.place - lower[-1].place < math.log(2.1):
            return None
        if self._hidden_between(edge, lower[-1]) < _WIDE:
            return None
        return self._between(lower[-1].level, edge.level, (lower[-1].place + edge.place) / 2)

    def to_measure_again(self) -> float | None:
        """A level that only too few loads have put past the edge."""
        high = self._past_the_edge
        if high is None or (self._peak and self._peak is not self._safe[-1]):
            return None
        has_failed = high.merit == -math.inf
        looks = 2 if has_failed or not self._limit_noise else _LOOKS_PAST_THE_EDGE
        return high.level if high.count < looks else None

    def likely_edge(self) -> float | None:
        """Without noise, an untried level above the best that should still meet the limits."""
        high = self._past_the_edge
        if self._limit_noise or self._peak or not (self._safe and high):
            return None
        low = self._safe[-1]
        share = self._crossing(low, high) or 0.0
        most = math.exp(low.place + share * (high.place - low.place)) * (1 + 1e-9)
        return max((level for level in self._levels if low.level < level <= most), default=None)

    def best(self) -> float:
        """Of the measured levels. Where none is safe, it is the one that comes closest."""
        if self._peak:
            return self._peak.level
        return self._safe[-1].level if self._safe else self._measured[0].level

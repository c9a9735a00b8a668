"""Which configurations are on the frontier on noisy evidence, and which need more runs before that is sure.

As in `standings`, losses are logarithms of a metric where it is positive. Each metric has one noise, pooled
over the configurations, so that one fresh run can confirm a point that is far from its neighbours. A metric
that never varied is exact, and any difference in it counts.
"""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from autotune.core.evidence import Evidence, summarise
from autotune.core.finding import Comparison, Point, Speedup
from autotune.core.run import Run
from autotune.core.values import Config, key_of
from autotune.stats.objective import Objective

# As for the pairs of a single objective: the levels of a verdict and of an interval, and the least gain.
_DECISIVE, _COVERAGE, _LEAST_GAIN = 0.998, 0.98, 0.01
# The mean gap between two draws of a normal distribution, in its standard deviations; and the most median
# gaps that one gap counts for, so that a stall does not make every point look noisy.
_MEAN_GAP, _WILDEST_GAP = 2 / math.sqrt(math.pi), 4
# Until there are so many fresh runs, the search's last ones still show how much a configuration varies.
_RECENT = 3
# A gap of this many median gaps is no part of the ordinary noise.
_STALL = 6
_CLOSE = math.log(1.10)


@dataclass(frozen=True, eq=False)
class Contender:
    # Its fresh runs summed up; while it has none, all its runs.
    evidence: Evidence
    fresh: int
    recent: Sequence[Run]

    @property
    def config(self) -> Config:
        return self.evidence.config

    @property
    def cost(self) -> float:
        """The seconds that its fresh runs took."""
        return (
            sum(run.telemetry.get("cost_seconds", 0.0) for run in self.evidence.worked) if self.fresh else 0.0
        )


class _Axis:
    """One objective's view of the contenders."""

    def __init__(self, goal: Objective, contenders: Sequence[Contender]) -> None:
        from scipy.special import stdtrit

        self.metric, self._sign = goal.metric, -1 if goal.maximize else 1
        values = [run.metrics[goal.metric] for each in contenders for run in (each.evidence, *each.recent)]
        self._positive, self._unit = min(values, default=0) > 0, max(map(abs, values), default=0) or 1
        series = (map(self.loss, each.recent) for each in contenders)
        gaps = [abs(b - a) for losses in series for a, b in pairwise(losses)]
        self.exact = not any(gaps)
        cap = 0 if self.exact else _WILDEST_GAP * statistics.median(filter(None, gaps))
        self.noise = sum(min(gap, cap) for gap in gaps) / max(len(gaps), 1) / _MEAN_GAP
        # How far a stall can set a run back. The largest gap alone may be an outlier that will not recur.
        self._stall = next(
            (gap for gap in sorted(gaps)[-2:-1] if gap > _STALL * statistics.median(gaps)), 0.0
        )
        # Successive gaps share their runs, and tell about two thirds as much as separate ones.
        freedom = max(1.0, len(gaps) * 2 / 3)
        self._decisive, self._covering = (
            float(stdtrit(freedom, (1 + p) / 2)) for p in (_DECISIVE, _COVERAGE)
        )

    def loss(self, run: Run) -> float:
        value = run.metrics[self.metric]
        return self._sign * (math.log(value) if self._positive else value / self._unit)

    def lead(self, one: Contender, other: Contender) -> float:
        return self.loss(other.evidence) - self.loss(one.evidence)

    def _error(self, *pair: Contender) -> float:
        return self.noise * math.sqrt(sum(1 / len(each.evidence.worked) for each in pair))

    def _best_case(self, contender: Contender) -> float:
        """Stalls may have spoilt its median. Of many runs, the very best is left out as luck."""
        losses = sorted(map(self.loss, contender.recent))
        if contender.fresh <= _RECENT and losses[-1] - losses[0] < self._stall / 2:
            # All of so few may have stalled.
            return losses[0] - self._stall
        return losses[len(losses) // (2 * _RECENT)]

    def wins(self, one: Contender, other: Contender) -> bool:
        if self.exact:
            return self.lead(one, other) > 0
        lead = self.lead(one, other)
        if lead <= _LEAST_GAIN or self.loss(one.evidence) >= self._best_case(other):
            return False
        # Two steady ones need not bear the others' noise, once chance would seldom keep their runs apart.
        apart = max(map(self.loss, one.recent)) < min(map(self.loss, other.recent))
        by_chance = 1 / math.comb(one.fresh + other.fresh, one.fresh)
        return lead > self._decisive * self._error(one, other) or (apart and by_chance < 1 - _DECISIVE)

    def possible_lead(self, one: Contender, other: Contender) -> float:
        by_noise = self.lead(one, other) + self._covering * self._error(one, other)
        return max(by_noise, self.loss(other.evidence) - self._best_case(one))

    def compare(self, one: Contender, other: Contender) -> Comparison:
        lead, width = self.lead(one, other), self._covering * self._error(one, other)
        # A wide interval from few runs must not overflow.
        ratios = (math.exp(min(gain, 700)) for gain in (lead, lead - width, lead + width))
        return Comparison(
            self.wins(one, other), self.wins(other, one), Speedup(*ratios) if self._positive else None
        )


class TradeOffs:
    """`fresh` has the runs, by `key_of` their configuration, that did not help to choose it."""

    def __init__(
        self, evidence: Iterable[Evidence], objective: Objective, fresh: Mapping[str, Sequence[Run]]
    ) -> None:
        self._objective = objective
        self._contenders: dict[str, Contender] = {}
        for each in filter(objective.measured, evidence):
            own = fresh.get(key := key_of(each.config), ())
            recent = list(filter(objective.measured, each.observations))[-max(len(own), _RECENT) :]
            self._contenders[key] = Contender(summarise(own) if own else each, len(own), recent or [each])
        self.axes = [_Axis(goal, list(self._contenders.values())) for goal in objective.goals]
        self._valid = [each for each in self._contenders.values() if objective.accepts(each.evidence)]
        # By the medians alone.
        self.apparent = self._unbeaten(self._valid)

    def of(self, config: Config) -> Contender | None:
        return self._contenders.get(key_of(config))

    def _unbeaten(self, contenders: Iterable[Contender]) -> list[Contender]:
        unbeaten = self._objective.frontier(each.evidence for each in contenders)
        return [self._contenders[key_of(each.config)] for each in unbeaten]

    def seeming_lead(self, one: Contender, other: Contender) -> float:
        return max(axis.lead(one, other) for axis in self.axes)

    def _wins(self, one: Contender, other: Contender) -> bool:
        """Whether it is measurably better in any objective."""
        return any(axis.wins(one, other) for axis in self.axes)

    def doubts(self, least: float) -> list[tuple[Contender, Contender]]:
        """Each that is not shown to beat some point in anything, yet may by over `least`; with that point."""
        found = []
        for one in self._valid:
            rivals = (other for other in self.apparent if other is not one and not self._wins(one, other))
            hopes = [(max(axis.possible_lead(one, other) for axis in self.axes), other) for other in rivals]
            if hopes and (hardest := min(hopes, key=lambda hope: hope[0]))[0] > least:
                found.append((one, hardest[1]))
        return found

    def near_misses(self) -> list[Contender]:
        """Those that a single run keeps off the frontier, nearest first. It may have been an outlier."""
        # Where no metric has varied yet, any of them may be the one with outliers.
        trusted = [axis for axis in self.axes if axis.exact and not all(each.exact for each in self.axes)]

        def behind(one: Contender, other: Contender) -> float:
            leads = [(axis in trusted, axis.lead(other, one)) for axis in self.axes]
            if any(exact and lead < 0 for exact, lead in leads):
                return -math.inf
            return min((lead for exact, lead in leads if not exact), default=math.inf)

        single = [each for each in self._valid if len(each.recent) == 1 and not each.fresh]
        distances = [(max(behind(one, other) for other in self.apparent), one) for one in single]
        return [one for distance, one in sorted(distances, key=lambda pair: pair[0]) if distance < math.inf]

    def at_a_limit(self) -> list[Contender]:
        """Those that would be points, and whose runs are too few to say which side of a limit they are on."""
        accepts = self._objective.accepts

        def is_unsure(one: Contender) -> bool:
            sides = set(map(accepts, one.recent))
            return one.fresh < _RECENT and (len(sides) > 1 or (len(one.recent) == 1 and sides == {False}))

        unsure = [
            one
            for one in filter(is_unsure, self._contenders.values())
            if all(one is other or any(a.lead(one, other) > 0 for a in self.axes) for other in self.apparent)
        ]
        return sorted(unsure, key=lambda one: self._objective.excess(one.evidence))

    def points(self, baseline: Config) -> list[Point]:
        """Of those with fresh runs. One that beats a point in nothing, measurably, is that point's tie."""
        before, timed = self.of(baseline), [each for each in self._valid if each.fresh]
        quietest_first = sorted(self.axes, key=lambda axis: axis.noise)
        order = sorted(
            self._unbeaten(timed), key=lambda each: [axis.loss(each.evidence) for axis in quietest_first]
        )

        def holds_on(other: Contender, one: Contender) -> bool:
            """What runs today keeps its place until another is shown to be about as good in everything."""
            may_lead = any(a.lead(other, one) > 0 and a.possible_lead(other, one) > _CLOSE for a in self.axes)
            return self._wins(other, one) or (other is before and may_lead and other in order)

        first = [each for each in timed if each is before]
        kept: list[Contender] = []
        for one in first + [each for each in order if each is not before]:
            if all(self._wins(one, other) for other in kept):
                kept = [*(other for other in kept if holds_on(other, one)), one]
        ties: dict[Contender, list[Run]] = {each: [] for each in kept}
        for one in (each for each in order if each not in ties):
            if host := next((other for other in kept if not self._wins(one, other)), None):
                ties[host].append(one.evidence)
        kept.sort(key=lambda each: self._objective.losses(each.evidence))
        return [self._point(each, before, ties[each]) for each in kept]

    def _point(self, one: Contender, before: Contender | None, ties: Sequence[Run]) -> Point:
        against = {}
        if before and before.fresh and before is not one:
            against = {axis.metric: axis.compare(one, before) for axis in self.axes}
        return Point.of(one.evidence, self._objective.metrics, against=against, ties=ties, confirmed=True)

"""Confirms the frontier of several objectives: its points and the baseline run again, in rounds.

The first round holds every point. Later ones hold only those whose place is in doubt, so a long frontier
costs about one run a point.
"""

import math
from collections.abc import Iterable
from contextlib import suppress

from autotune.core.finding import Finding
from autotune.core.run import Run
from autotune.core.values import Config, key_of
from autotune.jobs.trade_offs import TradeOffs
from autotune.runners.scheduler import OutOfTime
from autotune.session.confirm import LARGE, NEGLIGIBLE, NOISE_ADVICE, retime
from autotune.session.measuring import Measuring
from autotune.stats.objective import Objective

# The fresh runs that one configuration may get: within the allowance, and beyond it.
_MOST_ROUNDS, _FEWEST_ROUNDS = 12, 4
# All the runs after the first round.
_MOST_MORE_RUNS = 96
# A point's share of the allowance is at least this: enough for the most rounds of a short job.
_CHEAP_SECONDS = 2.0
# How many get a second look, of those that one run keeps off the frontier: by a metric, and by a limit.
_NEAR_MISSES, _OVER_THE_LIMIT = 6, 3


class Rounds:
    """Fresh runs of several configurations, neighbours in turn, and back again so that drift cancels out."""

    def __init__(self, measuring: Measuring, objective: Objective) -> None:
        self._measuring, self._objective, self.count = measuring, objective, 0
        self.fresh: dict[str, list[Run]] = {}
        # By the key of their configuration, the runs that gave no result, even when tried again.
        self.failures: dict[str, list[Run]] = {}
        measuring.begin_confirming()

    def run(self, configs: Iterable[Config]) -> None:
        self.count += 1
        for config in sorted(
            {key_of(c): c for c in configs}.values(), key=self._place, reverse=self.count % 2 == 0
        ):
            key = key_of(config)
            if self._objective.measured(run := retime(self._measuring, config)):
                self.fresh.setdefault(key, []).append(run)
            else:
                self.failures.setdefault(key, []).append(run)

    def _place(self, config: Config) -> float:
        """By its first result, so that the order stays as it is."""
        runs = known.observations if (known := self._measuring.observations.of(config)) else ()
        return next((self._objective.loss(run) for run in runs if self._objective.measured(run)), 0.0)

    def trade_offs(self) -> TradeOffs:
        """Whether a first failure was chance is for the evidence to say."""
        evidence = (
            e for e in self._measuring.observations if len(self.failures.get(key_of(e.config), ())) < 2
        )
        return TradeOffs(evidence, self._objective, self.fresh)


class FrontierConfirmation:
    """The points share `allowance` seconds. Beyond its share, one runs on only for a doubt of over 10%."""

    def __init__(self, measuring: Measuring, objective: Objective, allowance: float) -> None:
        self._measuring, self._objective = measuring, objective
        self._rounds, self._allowance = Rounds(measuring, objective), allowance

    def run(self, baseline: Config) -> Finding:
        """Raises OutOfTime or Refused when it ends before every point has run again."""
        rounds, left = self._rounds, _MOST_MORE_RUNS
        found = rounds.trade_offs()
        first = [*found.apparent, *found.at_a_limit()[:_OVER_THE_LIMIT], *filter(None, [found.of(baseline)])]
        rounds.run([*(each.config for each in first), *self._unsettled()])
        with suppress(OutOfTime):
            while configs := self._wanted(rounds.trade_offs(), baseline)[:left]:
                left -= len(configs)
                rounds.run(configs)
            return self._finding(baseline)
        if not all(each.fresh for each in rounds.trade_offs().apparent):
            raise OutOfTime
        return self._finding(baseline)

    def _wanted(self, found: TradeOffs, baseline: Config) -> list[Config]:
        """The most needed first."""
        share = max(_CHEAP_SECONDS, self._allowance / max(len(found.apparent), 1))
        wanted = [each for each in found.apparent if not each.fresh]
        wanted += [each for each in found.at_a_limit() if len(each.recent) > 1]
        for pair in found.doubts(math.log(LARGE)):
            seems_there = found.seeming_lead(*pair) > math.log(LARGE)
            wanted += pair if pair[0].fresh < (_MOST_ROUNDS if seems_there else _FEWEST_ROUNDS) else ()
        for pair in found.doubts(math.log(NEGLIGIBLE)):
            wanted += pair if pair[0].fresh < _MOST_ROUNDS and all(e.cost < share for e in pair) else ()
        if self._rounds.count == 1:
            wanted += found.near_misses()[:_NEAR_MISSES]
        if not all(axis.exact for axis in found.axes):
            # So that each point has a spread; and the baseline more, as every comparison rests on it.
            wanted += [each for each in found.apparent if each.fresh < 2 and each.cost < share]
            if (before := found.of(baseline)) and before.fresh < _FEWEST_ROUNDS and before.cost < share:
                wanted.append(before)
        return [*self._unsettled(), *(each.config for each in dict.fromkeys(wanted))]

    def _unsettled(self) -> list[Config]:
        unsettled = (each.config for each in self._measuring.open_questions() if each.unsettled)
        return [config for config in unsettled if key_of(config) not in self._rounds.failures]

    def _finding(self, baseline: Config) -> Finding:
        found = self._rounds.trade_offs()
        points, timed = found.points(baseline), found.of(baseline)
        before = timed.evidence if timed else self._measuring.observations.of(baseline)
        if not points:
            return Finding("no_valid_config", None, before)
        best = points[0]
        comparison = best.against.get(self._objective.metric)
        counts = [len(self._rounds.fresh.get(key_of(config), ())) for config in (best.run.config, baseline)]
        return Finding(
            "no_difference" if key_of(best.run.config) == key_of(baseline) else "better",
            best.run,
            before,
            comparison.speedup if comparison else None,
            min(counts),
            timed=[run.id for runs in self._rounds.fresh.values() for run in runs],
            warnings=_warnings(found, {key_of(point.run.config) for point in points}, self._measuring),
            frontier=points,
        )


def _warnings(found: TradeOffs, kept: set[str], measuring: Measuring) -> list[str]:
    unsure = [one for one, _ in found.doubts(math.log(LARGE))] + [e for e in found.apparent if not e.fresh]
    if not (left_out := {key_of(e.config): e.config for e in unsure if key_of(e.config) not in kept}):
        return []
    noisiest, (first, *others) = max(found.axes, key=lambda axis: axis.noise), left_out.values()
    more = f" and {len(others)} more" if others else ""
    return [
        f"The noise was too great to decide: {noisiest.metric} varies by {noisiest.noise:.0%} between runs, "
        f"so {measuring.describe(first)}{more} may belong on the frontier. {NOISE_ADVICE}."
    ]

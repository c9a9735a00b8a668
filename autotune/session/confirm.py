"""Races the finalists, then times the winner against the baseline.

The best of many noisy runs is biased, so the verdict comes from fresh pairs of runs alone.
"""

import math
import time
from collections import Counter
from dataclasses import replace

from autotune.core.decision import Decision
from autotune.core.evidence import Evidence, summarise
from autotune.core.finding import Comparison, Finding
from autotune.core.run import Run, Status
from autotune.core.values import Config, format_count, key_of
from autotune.jobs.standings import Standings
from autotune.runners.scheduler import OutOfTime
from autotune.session.measuring import Measuring
from autotune.space.space import Space
from autotune.stats.objective import Objective
from autotune.stats.pairs import compare

# The runs that the race may take after the second looks; benchmarks/noise.py has what that buys.
_RACE_RUNS = 24
_MOST_LOOKS_AGAIN, _MOST_DUELS = 3, 3
# A challenger that is surely further than this behind the leader is not worth timing against it.
_CHALLENGER_MARGIN = math.log(1.25)
# The pairs after which the result is looked at. Even numbers, since the order within a pair alternates.
_LOOKS = (4, 6, 8, 12, 16, 24)
# A gain below the first is not worth more pairs, and one above the second is worth a warning if it may be
# hidden, and more pairs than the allowance if it seems to be there.
NEGLIGIBLE, LARGE = 1.03, 1.10
NOISE_ADVICE = "A quieter machine, a longer job or more `repeats` would help; then sweep with --fresh"


class Refused(Exception):
    """A run that the confirmation needs was not approved."""


def retime(measuring: Measuring, config: Config, cutoff: float | None = None) -> Run:
    if not measuring.approved(Decision(config, 1.0, True, ["it is re-timed to confirm the result"])):
        raise Refused
    return measuring.measure(config, cutoff=cutoff)


class Confirmation:
    """A duel goes past the fewest pairs only while it has taken less than `allowance` seconds."""

    def __init__(self, measuring: Measuring, space: Space, objective: Objective, allowance: float) -> None:
        self._measuring, self._space, self._objective = measuring, space, objective
        self._allowance, self._began, self._race_runs = allowance, time.monotonic(), 0
        # The run that ended the last duel without a finding.
        self.failure: Run | None = None
        # Configurations whose fresh runs broke a limit, whatever the earlier ones did.
        self._over_the_limit: set[str] = set()
        measuring.begin_confirming()

    def run(self, baseline: Config) -> Finding:
        """Raises OutOfTime or Refused when it ends before there is a finding."""
        if self._measuring.observations.of(baseline) is None:
            # `plan` need not have come by it.
            retime(self._measuring, baseline)
        findings: dict[tuple[str, bool], Finding] = {}
        # A duel's pairs are evidence too, and can put another in the lead.
        while True:
            standings = self._race(baseline, has_duelled=bool(findings))
            before = self._measuring.observations.of(baseline)
            comparable = before is not None and self._objective.measured(before)
            if not (challengers := self._challengers(standings, baseline)):
                kept = standings.leader.evidence if standings.leader else None
                finding = Finding("no_difference" if kept else "no_valid_config", kept, before)
                return self._unless_unraced(finding, standings)
            duels = [(key_of(config), comparable) for config in challengers]
            fought = [findings[duel] for duel in duels if duel in findings]
            if duels[0] in findings or len(fought) >= _MOST_DUELS:
                if fought[0].verdict == "no_difference" and self._is_beaten(standings, baseline):
                    return self._unless_unraced(fought[0], standings)
                finding = self._with_warnings(fought[0], standings, {key for key, _ in findings})
                return self._unless_unraced(finding, standings)
            beaten = self._is_beaten(standings, baseline)
            if found := self.duel(challengers[0], baseline if comparable else None, beaten=beaten):
                findings[duels[0]] = found

    def _challengers(self, standings: Standings, baseline: Config) -> list[Config]:
        near = [each for each in standings.ranked if standings.possible_lead(each) >= -_CHALLENGER_MARGIN]
        return [each.config for each in near if key_of(each.config) != key_of(baseline)]

    def _is_beaten(self, standings: Standings, baseline: Config) -> bool:
        """Whether the race has already left every challenger behind the baseline."""
        return key_of(standings.ranked[0].config) == key_of(baseline) and standings.rival is None

    def _standings(self) -> Standings:
        evidence = (e for e in self._measuring.observations if key_of(e.config) not in self._over_the_limit)
        return Standings(evidence, self._objective, self._measuring.block_of)

    def _unraced(self, standings: Standings) -> list[Evidence]:
        """Finalists near the lead, whose place still rests on a single run."""
        near = {
            key_of(e.config) for e in standings.ranked if standings.possible_lead(e) >= -_CHALLENGER_MARGIN
        }
        return [e for e in standings.in_doubt(self._space) if key_of(e.config) in near and len(e.worked) == 1]

    def _unless_unraced(self, finding: Finding, standings: Standings) -> Finding:
        if self._has_time_to_race(standings) or not (unraced := self._unraced(standings)):
            return finding
        warning = f"The time ran out with {format_count(len(unraced), 'finalist')} measured only once."
        return replace(finding, confirmed=False, warnings=[*finding.warnings, warning])

    def _race(self, baseline: Config, *, has_duelled: bool) -> Standings:
        looked: Counter[str] = Counter()
        while True:
            standings = self._standings()
            leader = standings.leader
            if not self._has_time_to_race(standings):
                # What the duel left over goes to the finalists.
                spare = has_duelled or not self._challengers(standings, baseline)
                unraced = self._unraced(standings) if spare else []
                if not unraced or looked[key := key_of(unraced[0].config)] >= _MOST_LOOKS_AGAIN:
                    return standings
                looked[key] += 1
                try:
                    retime(self._measuring, unraced[0].config)
                except OutOfTime:
                    return standings
                continue
            # A bound from a sweep for another objective is the search's to pay for.
            doubted = [
                e
                for e in self._measuring.open_questions()
                if e.unsettled or self._objective.metric in e.metrics
            ]
            doubted += standings.in_doubt(self._space)
            if doubted := [each for each in doubted if looked[key_of(each.config)] < _MOST_LOOKS_AGAIN]:
                looked[key_of(doubted[0].config)] += 1
                retime(
                    self._measuring,
                    doubted[0].config,
                    self._cutoff(doubted[0], leader.evidence if leader else None),
                )
            elif leader and (rival := standings.rival) and self._race_runs < _RACE_RUNS:
                self._race_runs += 1
                retime(self._measuring, (rival if rival.runs <= leader.runs else leader).config)
            elif leader and self._race_runs < _RACE_RUNS and self._may_be_chance(standings):
                self._race_runs += 1
                retime(self._measuring, leader.config)
            else:
                return standings

    def _may_be_chance(self, standings: Standings) -> bool:
        """Whether the true leader may be out for two chance crashes. More runs of another could show that."""
        observations = self._measuring.observations
        return time.monotonic() - self._began < self._allowance and any(
            each.status == Status.CRASHED
            and len(each.failures) == observations.flakiness.failed == 2
            and standings.would_lead(each)
            for each in observations
        )

    def _has_time_to_race(self, standings: Standings) -> bool:
        """Under a time limit, what the duel needs is kept for it."""
        costs = [each.evidence.telemetry.get("cost_seconds", 0.0) for each in standings.ranked[:2]]
        return time.monotonic() + (_LOOKS[0] + 2) * sum(costs) < self._measuring.dispatch.deadline

    def _cutoff(self, loser: Evidence, leader: Evidence | None) -> float | None:
        """A second look at one that seemed hopeless ends as soon as it is so again."""
        cutoff = self._measuring.cutoff(loser.config, leader)
        is_far_behind = loser.metrics.get("seconds", math.inf) > (cutoff or 0)
        return cutoff if is_far_behind or loser.status == Status.PRUNED else None

    def duel(self, winner: Config, baseline: Config | None, *, beaten: bool = False) -> Finding | None:
        """None when either of the two failed for good, or the winner broke a limit.

        A challenger that was `beaten` in the race gets only the fewest pairs, unless they show a large gain.
        """
        configs, began = [winner] if baseline is None else [winner, baseline], time.monotonic()
        timed: dict[str, list[Run]] = {key_of(config): [] for config in configs}
        try:
            for number in range(_LOOKS[-1] if baseline else 2):
                for config in reversed(configs) if number % 2 else configs:
                    if not self._objective.measured(run := retime(self._measuring, config)):
                        self.failure = run
                        return None
                    timed[key_of(config)].append(run)
                has_time = not beaten and time.monotonic() - began < self._allowance
                if number + 1 in _LOOKS and _is_settled(self._compare(timed), has_time):
                    break
        except OutOfTime:
            if min(map(len, timed.values())) < 2:
                raise
        return self._finding(timed)

    def _finding(self, timed: dict[str, list[Run]]) -> Finding | None:
        best, *others = map(summarise, timed.values())
        ids = [run.id for runs in timed.values() for run in runs]
        if not self._objective.accepts(best):
            self.failure = best
            self._over_the_limit.add(key_of(best.config))
            return None
        if not others:
            return Finding("better", best, timed=ids)
        [before], comparison, pairs = others, self._compare(timed), min(map(len, timed.values()))
        if comparison.better or not self._objective.accepts(before):
            return Finding("better", best, before, comparison.speedup, pairs, timed=ids)
        # Too few pairs to show a gain are no sign that there is none.
        if pairs < _LOOKS[0]:
            raise OutOfTime
        return Finding("no_difference", before, before, comparison.speedup, pairs, timed=ids)

    def _compare(self, timed: dict[str, list[Run]]) -> Comparison:
        pairs, metric = min(map(len, timed.values())), self._objective.metric
        winner, baseline = ([run.metrics[metric] for run in runs[:pairs]] for runs in timed.values())
        return compare(winner, baseline, maximize=self._objective.maximize)

    def _with_warnings(self, finding: Finding, standings: Standings, duelled: set[str]) -> Finding:
        noise, rival = f"runs of one configuration vary by {standings.noise:.0%}", standings.rival
        if finding.verdict == "no_difference" and finding.speedup and finding.speedup.high > LARGE:
            doubt = f"a gain of up to {finding.speedup.high:.2f}x may be hidden"
        elif (
            rival and key_of(rival.config) not in duelled and standings.possible_lead(rival) > math.log(LARGE)
        ):
            doubt = f"{self._measuring.describe(rival.config)} may be better still"
        else:
            return finding
        return replace(
            finding, warnings=[f"The noise was too great to decide: {noise}, so {doubt}. {NOISE_ADVICE}."]
        )


def _is_settled(comparison: Comparison, has_time: bool) -> bool:
    speedup = comparison.speedup
    if comparison.better or comparison.worse or (speedup and speedup.high < NEGLIGIBLE):
        return True
    return not has_time and not (speedup and speedup.estimate > LARGE)

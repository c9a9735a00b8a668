"""The race: runs the configurations whose order is least sure, until no doubt is worth another run.

As in LUCB, a rival stays in while noise could be hiding a lead of its own, and it runs in turns with the
point of the front that it would have to pass.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator

from autotune.core.case import Case
from autotune.core.evidence import Evidence, summarise
from autotune.core.run import Status
from autotune.core.values import Config, key_of
from autotune.session.retiming import Retiming
from autotune.stats.gains import MATTERS, WORTH_RUNS
from autotune.stats.panel import Panel
from autotune.stats.scores import Entrant, Scores
from autotune.stats.standings import Standings

_STAGE = "racing the finalists"
# One run may be an outlier of any size. So a second goes to the leader and the nearest few, to some of the
# leader's neighbours (where an unlucky best most likely is), and to some that would lead but for a limit.
_NEAREST = 5
_NEIGHBOURS = 4
_OVER_THE_LIMIT = 3
# An outlier on an input with less than this share of the score cannot do much harm.
_LEAST_SHARE = 1 / 12
# A block is the runs of another node or day, which may all have been slower. To learn by how much, the best
# configuration of a block runs again here. That is done for this many blocks at most, the slowest first.
_BLOCKS = 8
# The further runs that one case may get for a doubt about its own result.
_MOST_LOOKS = 7
# The runs that the race may spend on the order of its rivals. They are multiplied by the number of points on
# the front and of inputs, but by no more than `_MOST_MULTIPLES`. benchmarks/noise.py shows what they buy.
_RACE_RUNS = 21
_MOST_MULTIPLES = 4
# The rounds often show that the leader was lucky. So a race that reopens has these further runs, for rivals
# that could then have a lead that matters.
_RUNS_ON_REOPENING = 12
# Once the confirmation has used its allowance of time, a rival runs again in only two cases. Either it seems
# to lead by a margin that matters, or it has had fewer runs than this and noise could hide a `_LARGE_LEAD`.
_RUNS_PAST_THE_ALLOWANCE = 4
_LARGE_LEAD = math.log(1.3)


class Race:
    """Races configurations over the whole `panel`. The cases in `fallen` are out; the caller adds to them."""

    def __init__(self, retiming: Retiming, panel: Panel, fallen: Collection[Case]) -> None:
        self.panel = panel
        self._retiming = retiming
        self._measuring = retiming.measuring
        self._objective = retiming.measuring.objective
        self._states = [self._measuring.on(inputs) for inputs in panel.inputs]
        self._fallen = fallen
        # Cases that ran for another purpose, and do not race.
        self.left_out: set[Case] = set()
        self._looks: Counter[Case] = Counter()
        self._runs = 0
        self._times_run = 0

    def standings(self) -> Standings:
        wrong = self._wrong_elsewhere()
        out = self.left_out.union(self._fallen)
        results = [
            [e for e in state.observations if Case.of(e) not in out and key_of(e.config) not in wrong]
            for state in self._states
        ]
        return Standings(results, self._objective, self.panel, self._measuring.block_of)

    def _wrong_elsewhere(self) -> set[str]:
        """What gives a wrong result on any input is used on none."""
        others = [state for state in self._measuring.visited if state not in self._states]
        return {key for state in others for key in state.wrong}

    def run(self, on_new_leader: Callable[[], None]) -> None:
        """Races until no doubt is worth a run. It calls `on_new_leader` whenever the lead changes hands."""
        self._times_run += 1
        leaders = None
        while True:
            standings = self.standings()
            earlier_leaders = leaders
            leaders = [point.config for point in standings.front[:1]]
            if earlier_leaders not in (None, leaders):
                on_new_leader()
            in_doubt = (case for case in self.in_doubt(standings) if case not in self.left_out)
            doubted = next((case for case in in_doubt if self._looks[case] < _MOST_LOOKS), None)
            case = doubted or self._least_sure(standings)
            if case is None or not self._retiming.has_time_for(case):
                return
            if doubted:
                self._looks[case] += 1
            else:
                self._runs += 1
            self._retiming.run(case, _STAGE, cut=bool(doubted))

    def rule_out_gains(self, baseline: Config) -> bool:
        """Runs those that could still hide a gain that matters. False if none ran."""
        has_run = False
        while self._retiming.has_allowance:
            standings = self.standings()
            kept = standings.of(baseline)
            rivals = [each for each in standings.ranked if each is not kept]
            if kept is None or not rivals:
                break
            rival = max(rivals, key=lambda each: standings.hidden_lead(each, [kept]))
            scores = max(standings.scores, key=lambda each: each.hidden_lead(rival, kept))
            case = self._less_known(rival, kept, scores)
            if scores.hidden_lead(rival, kept) <= MATTERS or not self._retiming.has_time_for(case):
                break
            self._retiming.run(case, _STAGE)
            has_run = True
        return has_run

    def _least_sure(self, standings: Standings) -> Case | None:
        if not standings.front:
            return None
        runs_left = _RACE_RUNS * min(len(standings.front) * len(self.panel), _MOST_MULTIPLES) - self._runs
        if runs_left + (_RUNS_ON_REOPENING if self._times_run > 1 else 0) <= 0:
            return None
        has_allowance = self._retiming.has_allowance
        for pair in standings.unsure_pairs(WORTH_RUNS if has_allowance and runs_left > 0 else MATTERS):
            seems_there = pair.scores.lead(pair.rival, pair.point) > MATTERS
            is_little_known = pair.scores.fewest_runs(pair.rival) < _RUNS_PAST_THE_ALLOWANCE
            if has_allowance or seems_there or (is_little_known and pair.lead > _LARGE_LEAD):
                return self._less_known(pair.rival, pair.point, pair.scores)
        if has_allowance and self._leader_may_have_crashed(standings):
            return Case.of(standings.front[0].results[0])
        return None

    def _less_known(self, rival: Entrant, point: Entrant, scores: Scores) -> Case:
        entrant = rival if scores.uncertainty(rival) >= scores.uncertainty(point) else point
        return Case.of(entrant.results[scores.least_known_input(entrant)])

    def _leader_may_have_crashed(self, standings: Standings) -> bool:
        """Whether the true leader may be out for two chance crashes. More runs of another could show that."""
        state = self._states[0]
        for result in state.observations:
            is_only_crasher = len(result.failures) == state.observations.flakiness.failed == 2
            if result.status == Status.CRASHED and is_only_crasher and result.worked:
                looks = summarise(result.worked)
                points = [point.results[0] for point in standings.front]
                if any(each is looks for each in self._objective.frontier([*points, looks])):
                    return True
        return False

    def in_doubt(self, standings: Standings) -> Iterator[Case]:
        """The cases whose own result needs another run: a failure, a bound, or a single sample."""
        for state in self._states:
            for result in state.open_questions():
                # A bound from a sweep for another objective is the search's to pay for.
                if result.unsettled or self._objective.metric in result.metrics:
                    yield Case.of(result)
        finalists = self._finalists(standings)
        for entrant in finalists:
            for place in standings.scores[0].weighty_inputs(entrant, _LEAST_SHARE):
                if self._needs_a_run(entrant.results[place]):
                    yield Case.of(entrant.results[place])
        for result in [*self._cut_short(len(finalists)), *self._at_a_limit(standings)]:
            if self._needs_a_run(result):
                yield Case.of(result)

    def _finalists(self, standings: Standings) -> list[Entrant]:
        if not standings.front:
            return []
        leader = standings.front[0]
        behind = sorted(
            (each for each in standings.ranked if each not in standings.front), key=standings.distance
        )
        finalists = [leader, *behind[:_NEAREST]]
        if len(behind) > _NEAREST and len(standings.front) == 1:
            near = set(map(key_of, self._states[0].job.space.neighbours(leader.config)))
            finalists += [each for each in behind[_NEAREST:] if key_of(each.config) in near][:_NEIGHBOURS]
        # The best of a block that nothing links to this one tells how much slower that block was.
        linked = standings.scores[0].offsets
        anchors: dict[Hashable, Entrant] = {}
        for entrant in standings.ranked:
            anchors.setdefault(self._measuring.block_of(entrant.results[0]), entrant)
        unlinked = [each for block, each in reversed(anchors.items()) if block not in (None, *linked)]
        return finalists + unlinked[: max(0, _BLOCKS - len(linked))]

    def _cut_short(self, finalists: int) -> list[Evidence]:
        """Runs that were cut short fill the places among the finalists that are left."""
        if "seconds" not in self._objective.names:
            return []
        cut_short = [
            each for state in self._states for each in state.observations if each.status == Status.PRUNED
        ]
        return cut_short[: max(0, 1 + _NEAREST - finalists)]

    def _at_a_limit(self, standings: Standings) -> list[Evidence]:
        """The results of points that are close to a limit, and those that keep others off the front."""
        objective = self._objective
        kept_off = [
            entrant
            for entrant in standings.over_limit
            if not any(standings.dominates(point, entrant) for point in standings.front)
        ]
        kept_off.sort(key=lambda entrant: sum(map(objective.excess, entrant.results)))
        breaking = [
            r for entrant in kept_off[:_OVER_THE_LIMIT] for r in entrant.results if not objective.accepts(r)
        ]
        close = [r for point in standings.front for r in point.results if objective.is_at_a_limit(r)]
        return close + breaking[: _OVER_THE_LIMIT * _MOST_MULTIPLES]

    def _needs_a_run(self, result: Evidence) -> bool:
        comparable = [r for r in result.observations if not r.failed and self._measuring.block_of(r) is None]
        return len(comparable) < 2 or self._objective.is_at_a_limit(result)

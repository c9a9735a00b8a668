"""Confirms a search: races the finalists, trims the leader, then times the winners against the baseline.

One setting is raced over all the inputs at once. A table has a race on each input, and is made of their
leaders. The rounds are evidence too, so the race reopens after them, and may put another in the lead.
"""

import math
import random
from collections.abc import Iterable, Sequence

from autotune.core.case import Case
from autotune.core.run import Run, Status
from autotune.core.values import Config, Inputs, key_of
from autotune.runners.time_limit import OutOfTime
from autotune.session.job_state import BRIEF
from autotune.session.measuring import Measuring
from autotune.session.race import Race
from autotune.session.retiming import Refused, Retiming
from autotune.session.rounds import FEWEST_ROUNDS, Candidate, Rounds
from autotune.session.trimming import Trimming
from autotune.stats.gains import WORTH_RUNS
from autotune.stats.panel import Panel
from autotune.stats.standings import Standings
from autotune.stats.verdict import Scope

# A table is raced and timed on at most this many inputs.
MOST_COMPARED = 12
# A rival that is surely further than this behind the baseline is not worth timing against it.
_CHALLENGER_MARGIN = math.log(1.25)
# The rounds are reserved this many times their usual time, since some of their runs may stall.
_SPARE = 1.5
# How often the race may put up new winners: of a lone answer, and in all, if they keep falling.
_MOST_WINNERS = 3
_MOST_ATTEMPTS = 10


def compared_inputs(measuring: Measuring, panel: Panel, barren: Sequence[Inputs] = ()) -> Panel:
    """The inputs on which a table is timed: the weightiest of those that have a valid result."""
    usable = {
        key_of(state.inputs) for state in measuring.visited if state.best and not state.reference.needed
    }
    usable.difference_update(map(key_of, barren))
    places = [place for place, inputs in enumerate(panel.inputs) if key_of(inputs) in usable]
    # The first rows of a sorted file are no fair sample.
    random.Random(0).shuffle(places)
    places.sort(key=lambda place: -panel.weights[place])
    return panel.part(sorted(places[:MOST_COMPARED]))


class Confirmation:
    """`start` is the baseline of `tune`. Without one, the baseline is each input's default."""

    def __init__(
        self,
        measuring: Measuring,
        panel: Panel,
        scope: Scope,
        start: Config | None = None,
        *,
        trim: bool = False,
    ) -> None:
        self.measuring = measuring
        self.scope = scope
        # The candidates that have had rounds, in that order.
        self.timed: list[Candidate] = []
        # The inputs of a table on which everything that had seemed valid has fallen.
        self.barren: list[Inputs] = []
        self._retiming = Retiming(measuring)
        self._whole_panel = panel
        self._start = start
        self._was_stopped = False
        self._fallen: dict[Case, Run] = {}
        self._lay_out()
        self.trimming: Trimming | None = None
        # A table or a frontier has many winners, and what one of them can spare another may need.
        if trim and scope != "table" and not measuring.objective.several:
            self.trimming = Trimming(self._retiming, panel, self._fallen, self.rounds.baseline[0].config)
        # Each leader that was trimmed, with what it became.
        self.trimmed: dict[Candidate, Candidate] = {}

    def _lay_out(self) -> None:
        """Sets up the races and the rounds, over the inputs that can be compared by now."""
        panel = self._whole_panel
        parts = [panel]
        if self.scope == "table":
            panel = compared_inputs(self.measuring, panel, self.barren)
            parts = [panel.part([place]) for place in range(len(panel))]
        baseline = tuple(Case(each, self._start or self.measuring.on(each).default) for each in panel.inputs)
        self.races = [Race(self._retiming, part, self._fallen) for part in parts]
        self.rounds = Rounds(self._retiming, panel, baseline, self._fallen)

    @property
    def was_cut_short(self) -> bool:
        """Whether it lacked the time, or the approval, for a run that it wanted."""
        return self._was_stopped or self._retiming.was_hurried

    def run(self, finalists: Iterable[Sequence[Case]] = ()) -> None:
        """The `finalists` are groups of cases that the search may not have run yet."""
        try:
            self._run_missing(self.rounds.baseline)
            for cases in finalists:
                self._run_missing(cases, until_one_fails=True)
            if self.scope == "table":
                self._lay_out()
                self._run_missing(self.rounds.baseline)
            self._settle()
        except (OutOfTime, Refused):
            self._was_stopped = True
            self.measuring.abandon()

    def _run_missing(self, cases: Sequence[Case], *, until_one_fails: bool = False) -> None:
        measuring = self.measuring
        for case in cases:
            if not measuring.establish_reference(measuring.on(case.inputs), BRIEF):
                return
            result = measuring.result(case)
            if result is None or (result.status == Status.PRUNED and not until_one_fails):
                self._retiming.run(case, "running the finalists on every input")
            elif result.status == Status.PRUNED and len(result.observations) == 1:
                self._retiming.run(case, "running the finalists on every input", cut=True)
            result = measuring.result(case)
            if until_one_fails and not (result and measuring.objective.measured(result)):
                return

    def _settle(self) -> None:
        for _ in range(_MOST_ATTEMPTS):
            for race in self.races:
                self._plan(self.challengers())
                race.run(self._plan_again)
            if self.scope == "table" and self._drop_barren_inputs():
                continue
            self._trim_leader()
            challengers = self.challengers()
            new = [each for each in challengers if each not in self.timed or self.rounds.was_broken_off(each)]
            is_beaten = self._is_beaten()
            if new and (len(challengers) > 1 or self._may_time_another(is_beaten=is_beaten)):
                self._retiming.plan(0, is_frontier=len(challengers) > 1)
                self.timed += [each for each in new if each not in self.timed]
                # Those that were timed before cost nothing more, unless one of them has become the first.
                self.rounds.run(challengers, fewest=self._fewest_rounds(challengers), is_beaten=is_beaten)
            elif self.winners() or not self._rule_out_gains():
                return
        self._was_stopped = self._was_stopped or not self.winners()

    def _trim_leader(self) -> None:
        """Its runs may put another in the lead, which is then trimmed in turn."""
        if self.trimming is None or (self.timed and not self._may_time_another(is_beaten=False)):
            return
        [race] = self.races
        for _ in range(_MOST_ATTEMPTS):
            front = race.standings().front
            leader = self.candidate(front[0].config) if front else None
            if leader is None or self.challengers() != [leader] or leader in self.trimmed.values():
                return
            self._plan([leader])
            self.trimmed[leader] = self.candidate(self.trimming.trim(leader[0].config))
            race.left_out = self.trimming.ablations.new_cases.difference(*self.trimmed.values())

    def _in_place_of(self, leader: Candidate, standings: Standings) -> Candidate:
        """Gives the leader, trimmed, or an earlier trimmed winner that has fewer changes and is close to it.

        Trimming gives up a little speed on purpose, so the untrimmed rivals are often slightly ahead.
        """
        if self.trimming is None:
            return leader
        own = self.trimmed.get(leader)
        if own and self.rounds.stands(own):
            return own
        [scores] = standings.scores
        changes_of = self.trimming.changes.of
        for holder in filter(self.rounds.stands, reversed(self.trimmed.values())):
            entrant = standings.of(holder[0].config)
            is_smaller = len(changes_of(holder[0].config)) < len(changes_of(leader[0].config))
            if entrant and is_smaller and not scores.beats(standings.front[0], entrant, WORTH_RUNS):
                return holder
        return leader

    def _may_time_another(self, *, is_beaten: bool) -> bool:
        """Among near equals the lead keeps changing hands, so only a few are timed."""
        standing = list(filter(self.rounds.stands, self.timed))
        if is_beaten:
            return not standing
        if self.winners():
            return len(standing) < _MOST_WINNERS
        return not standing or self._is_baseline_behind()

    def _is_baseline_behind(self) -> bool:
        for race, before in zip(self.races, self.rounds.baseline, strict=False):
            standings = race.standings()
            entrant = standings.of(before.config)
            if entrant is None:
                return True
            for point in standings.front:
                leads = (scores.lead(point, entrant) for scores in standings.scores)
                if standings.beats(point, entrant) or max(leads) > WORTH_RUNS:
                    return True
        return False

    def _drop_barren_inputs(self) -> bool:
        """False if there are none."""
        barren = [race.panel.inputs[0] for race in self.races if not race.standings().front]
        if barren:
            self.barren += barren
            self.timed.clear()
            self._lay_out()
        return bool(barren)

    def _fewest_rounds(self, challengers: Sequence[Candidate]) -> int:
        """The points of a frontier show the noise to each other, so one round can place each."""
        return FEWEST_ROUNDS if len(challengers) == 1 else 1

    def _plan(self, challengers: Sequence[Candidate]) -> None:
        """Reserves the time of the rounds that the challengers need at least."""
        reserved = 0.0
        for number, candidate in enumerate(challengers):
            if candidate not in self.timed and not self.winners():
                cases = {*candidate, *self.rounds.baseline} if number == 0 else candidate
                rounds = _SPARE * self._fewest_rounds(challengers) if number == 0 else 1
                reserved += rounds * sum(map(self._retiming.seconds_of, cases))
        self._retiming.plan(reserved, is_frontier=len(challengers) > 1)

    def _plan_again(self) -> None:
        """Under a time limit, the rounds of a new leader may need more than was reserved for the old one."""
        if math.isfinite(self.measuring.limit.seconds):
            self._plan(self.challengers())

    def _rule_out_gains(self) -> bool:
        """False if nothing had to run for that."""
        has_run = False
        for race, before in zip(self.races, self.rounds.baseline, strict=False):
            has_run |= race.rule_out_gains(before.config)
        return has_run

    def candidate(self, config: Config) -> Candidate:
        """The same configuration on every input."""
        return tuple(Case(inputs, config) for inputs in self.rounds.panel.inputs)

    def challengers(self) -> list[Candidate]:
        """What the runs so far make worth timing against the baseline, in the order of the first metric."""
        if self.scope == "table":
            table = self._table()
            return [table] if table and table != self.rounds.baseline else []
        standings = self.races[0].standings()
        baseline = self.rounds.baseline
        front = [self.candidate(point.config) for point in standings.front]
        if front != [baseline]:
            return [self._in_place_of(each, standings) for each in front if each != baseline]
        # The baseline leads. Its closest rival is timed all the same, to show by how much.
        leader, *rivals = standings.ranked
        for rival in sorted(rivals, key=standings.distance):
            leads = [s.possible_lead(rival, leader) for s in standings.scores if s.lead(rival, leader) < 0]
            if min(leads, default=0) >= -_CHALLENGER_MARGIN:
                return [self.candidate(rival.config)]
        return []

    def _table(self) -> Candidate | None:
        """Each input's leader. What was timed there, or else the default, stays unless it is well behind."""
        cases = []
        incumbents = self.timed[-1] if self.timed else self.rounds.baseline
        for race, incumbent in zip(self.races, incumbents, strict=True):
            standings = race.standings()
            if not standings.front:
                return None
            leader = standings.front[0]
            holder = standings.of(incumbent.config)
            [scores] = standings.scores
            if holder in standings.ranked and not scores.beats(leader, holder):
                if not self.timed and scores.lead(leader, holder) > WORTH_RUNS:
                    holder = leader
                cases.append(Case(incumbent.inputs, holder.config))
            else:
                cases.append(Case(incumbent.inputs, leader.config))
        return tuple(cases)

    def _is_beaten(self) -> bool:
        """Whether the race has already left every rival behind the baseline."""
        if self.scope == "table":
            return False
        standings = self.races[0].standings()
        front = [self.candidate(point.config) for point in standings.front]
        return front == [self.rounds.baseline] and not standings.unsure_pairs(WORTH_RUNS)

    def winners(self) -> list[Candidate]:
        """The candidates that the rounds show to be better than the baseline, or valid where it is not."""
        rounds = self.rounds
        timed = [each for each in self.timed if rounds.stands(each) and rounds.rounds_of(each)]
        if any(map(rounds.baseline_problem, range(len(rounds.panel)))):
            return timed
        return [each for each in timed if any(found.better for found in rounds.against(each).values())]

"""Times candidates against the baseline in fresh rounds. Only these runs give a speed-up.

The best of many noisy runs is biased, so the runs that chose a candidate say nothing here. A round runs each
candidate and the baseline on every input of the panel. The order alternates, so that drift cancels out.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from autotune.core.case import Case
from autotune.core.evidence import summarise
from autotune.core.run import Run
from autotune.session.retiming import Retiming
from autotune.stats.gains import LEAST_REAL, MATTERS, WORTH_RUNS
from autotune.stats.noise import Noise, noise_of
from autotune.stats.objective import Objective
from autotune.stats.pairs import Comparison, compare
from autotune.stats.panel import Panel, overall
from autotune.stats.points import Point, Row
from autotune.stats.rejections import problem_of

# A rule that gives each input of the panel a configuration: the same one, or a table's.
Candidate = tuple[Case, ...]

# The rounds after which the result is looked at. They are even, since the order alternates.
_LOOKS = (4, 6, 8, 12, 16, 24, 32, 48)
FEWEST_ROUNDS = _LOOKS[0]
# Only a gain that matters, and seems to be there, gets more rounds than this.
_USUALLY_MOST_ROUNDS = 24
# A point of a frontier is not given up before this many, since a stall or two would hide its gain.
_ROUNDS_OF_A_POINT = 8
# With nothing to compare it with, a case runs only to show that it works and meets the limits.
_LONE_RUNS = 2


class Rounds:
    """It adds to `fallen` each case whose fresh runs broke a limit or gave no result, with what they gave."""

    stage = "timing against the default"

    def __init__(
        self, retiming: Retiming, panel: Panel, baseline: Candidate, fallen: dict[Case, Run]
    ) -> None:
        self.panel = panel
        self.baseline = baseline
        self.fallen = fallen
        self._retiming = retiming
        self._measuring = retiming.measuring
        self._objective = retiming.measuring.objective
        self._fresh: dict[Case, list[Run]] = {}
        # For each case, its fresh runs that had a run of the baseline beside them.
        self._pairs: dict[Case, list[tuple[Run, Run]]] = {}
        self._broken_off: set[Candidate] = set()
        self._count = 0
        # By metric, as of the last round.
        self._noises: dict[str, Noise] = {}

    def run(
        self,
        candidates: Sequence[Candidate],
        *,
        fewest: int = FEWEST_ROUNDS,
        fewest_of_others: int = 1,
        is_beaten: bool = False,
    ) -> None:
        """Times them until each is settled, or has fallen. The first gets at least the `fewest` rounds.

        A candidate that the race has already left behind the baseline runs on only for a gain that matters.
        """
        least = {each: fewest if each is candidates[0] else fewest_of_others for each in candidates}
        while True:
            open_ones = [each for each in candidates if self._needs_a_round(each, least[each], is_beaten)]
            if not open_ones or not self._run_round(open_ones):
                break
        self._broken_off.difference_update(candidates)
        self._broken_off.update(each for each in candidates if not self.stands(each))

    def _run_round(self, candidates: Sequence[Candidate]) -> bool:
        """False if there is no time for it."""
        cases_by_input = [self._cases_to_run(candidates, place) for place in range(len(self.panel))]
        # Without the fewest rounds there is no verdict, so they are tried even if they seem not to fit.
        is_optional = min(map(self.rounds_of, candidates)) >= FEWEST_ROUNDS
        if is_optional and not self._retiming.has_time_for(*(c for cases in cases_by_input for c in cases)):
            return False
        self._count += 1
        self._noises.clear()
        stage = f"{self.stage}, round {self._count}"
        for before, cases in zip(self.baseline, cases_by_input, strict=True):
            runs = {}
            for case in cases if self._count % 2 else reversed(cases):
                runs[case] = self._retiming.run(case, stage)
            self._keep(runs, before)
            if not any(map(self.stands, candidates)):
                break
        return True

    def _cases_to_run(self, candidates: Sequence[Candidate], place: int) -> list[Case]:
        before = self.baseline[place]
        cases = []
        for candidate in candidates:
            case = candidate[place]
            if self._is_paired(case, before):
                # A table that changed in a few inputs has to catch up on those alone.
                is_wanted = len(self._pairs.get(case, ())) <= self.rounds_of(candidate)
            else:
                is_wanted = len(self._fresh.get(case, ())) < _LONE_RUNS
            if is_wanted and case not in cases:
                cases.append(case)
        if before not in cases and any(self._is_paired(case, before) for case in cases):
            cases.append(before)
        return cases

    def _is_paired(self, case: Case, before: Case) -> bool:
        result = self._measuring.result(before)
        return case != before and result is not None and self._objective.measured(result)

    def _keep(self, runs: dict[Case, Run], before: Case) -> None:
        objective = self._objective
        for case, run in runs.items():
            result = self._measuring.result(case)
            assert result is not None
            if not (objective.measured(run) and objective.measured(result)):
                # Whether a failure was chance is for the evidence to say, which later runs can change.
                if result.ok:
                    self.fallen[case] = run
                continue
            self._fresh.setdefault(case, []).append(run)
            if case != before and before in runs and objective.measured(runs[before]):
                self._pairs.setdefault(case, []).append((run, runs[before]))
            fresh = summarise(self._fresh[case])
            # A single run over a limit is for the race to look into.
            is_clear = len(fresh.observations) >= _LONE_RUNS and not objective.is_at_a_limit(fresh)
            if is_clear and not objective.accepts(fresh):
                self.fallen[case] = fresh

    def stands(self, candidate: Candidate) -> bool:
        """Whether all its cases are still valid."""
        results = map(self._measuring.result, candidate)
        is_valid = all(result and self._objective.accepts(result) for result in results)
        return is_valid and not any(case in self.fallen for case in candidate)

    def rounds_of(self, candidate: Candidate) -> int:
        """How many whole rounds it has had."""
        paired = [c for c, before in zip(candidate, self.baseline, strict=True) if self._is_paired(c, before)]
        if not all(case in self._fresh for case in candidate):
            return 0
        if paired:
            return min(len(self._pairs.get(case, ())) for case in paired)
        return min(len(self._fresh[case]) for case in candidate)

    def was_broken_off(self, candidate: Candidate) -> bool:
        """Whether its rounds ended with a failure that has since turned out to be chance."""
        return candidate in self._broken_off and self.stands(candidate)

    def _needs_a_round(self, candidate: Candidate, fewest: int, is_beaten: bool) -> bool:
        if not self.stands(candidate):
            return False
        done = self.rounds_of(candidate)
        if not any(map(self._is_paired, candidate, self.baseline)):
            return done < min(fewest, _LONE_RUNS)
        if done < fewest or (FEWEST_ROUNDS < done < _LOOKS[-1] and done not in _LOOKS):
            return True
        comparisons = self.against(candidate).values()
        has_allowance = self._retiming.has_allowance
        if any(each.better for each in comparisons):
            # A second run gives a point of a frontier its spread.
            lacks_spread = done < _LONE_RUNS and has_allowance
            return lacks_spread and not all(self._noise(goal).is_exact for goal in self._objective.goals)
        undecided = [each for each in comparisons if not each.worse]
        if any(each.gain > MATTERS for each in undecided):
            return done < _LOOKS[-1]
        may_matter = any(each.possible_gain > MATTERS for each in undecided)
        if may_matter and self._objective.several and done < _ROUNDS_OF_A_POINT:
            return True
        seems_to_gain = any(each.gain > LEAST_REAL and each.possible_gain > WORTH_RUNS for each in undecided)
        return (
            (may_matter or (seems_to_gain and not is_beaten))
            and has_allowance
            and done < _USUALLY_MOST_ROUNDS
        )

    def against(self, candidate: Candidate) -> dict[str, Comparison]:
        """How it compares with the baseline in each metric, over the inputs on which that works."""
        return self._against(candidate, range(len(self.panel)))

    def _against(self, candidate: Candidate, places: Sequence[int]) -> dict[str, Comparison]:
        paired = [place for place in places if self._is_paired(candidate[place], self.baseline[place])]
        count = min((len(self._pairs.get(candidate[place], ())) for place in paired), default=0)
        if count < (1 if self._objective.several else 2):
            return {}
        # An input that keeps the baseline adds the same to both sides.
        same = [place for place in places if candidate[place] == self.baseline[place]]
        comparisons = {}
        for goal in self._objective.goals:
            ours = []
            theirs = []
            for place in paired:
                pairs = self._pairs[candidate[place]][:count]
                ours.append([our.metrics[goal.metric] for our, _ in pairs])
                theirs.append([their.metrics[goal.metric] for _, their in pairs])
            for place in same:
                usual = self._summary(candidate[place]).metrics[goal.metric]
                ours.append([usual] * count)
                theirs.append([usual] * count)
            total = self._total(goal, paired + same)
            sides = [list(map(total, zip(*side, strict=True))) for side in (ours, theirs)]
            noise = self._noise(goal) if self._objective.several else None
            if noise and count >= FEWEST_ROUNDS and not noise.is_exact:
                noise = None
            comparisons[goal.metric] = compare(*sides, maximize=goal.maximize, noise=noise)
        return comparisons

    def _total(self, goal: Objective, places: Sequence[int]) -> Callable[[Sequence[float]], float]:
        """The function that makes one value of a round's values on these inputs."""
        panel = self.panel.part(places)
        if not panel.worst_case or len(panel) == 1:
            return lambda values: overall(values, panel.weights)
        states = map(self._measuring.on, panel.inputs)
        ranked = [goal.ranked(state.observations) for state in states]
        bests = [results[0].metrics[goal.metric] if results else 0.0 for results in ranked]
        worst = min if goal.maximize else max
        if min(bests) <= 0:
            return lambda values: worst(value - best for value, best in zip(values, bests, strict=True))
        return lambda values: worst(value / best for value, best in zip(values, bests, strict=True))

    def _noise(self, goal: Objective) -> Noise:
        """As all the runs show it. It lets one or two rounds place a point of a frontier."""
        if goal.metric not in self._noises:
            self._noises[goal.metric] = noise_of(self._measuring.results, goal)
        return self._noises[goal.metric]

    def _summary(self, case: Case) -> Run:
        """What its fresh runs add up to; if it has none or has failed, all its runs."""
        result = self._measuring.result(case)
        assert result is not None
        return summarise(self._fresh[case]) if case in self._fresh and result.ok else result

    def baseline_problem(self, place: int) -> str:
        before = self.baseline[place]
        result = self._measuring.result(before)
        return problem_of(result, self._objective) or problem_of(
            self.fallen.get(before, result), self._objective
        )

    def point(self, candidate: Candidate, *, with_rows: bool) -> Point:
        runs = list(map(self._summary, candidate))
        is_constant = all(case.config == candidate[0].config for case in candidate)
        run = self.panel.combined(runs, candidate[0].config if is_constant else {})
        point = Point.of(run, self._objective.metrics, against=self.against(candidate), confirmed=True)
        if not with_rows:
            return point
        return replace(point, rows=[self._row(candidate, place) for place in range(len(candidate))])

    def _row(self, candidate: Candidate, place: int) -> Row:
        case = candidate[place]
        before = self._summary(self.baseline[place])
        against = self._against(candidate, [place])
        first = against.get(self._objective.metric)
        return Row(
            case.inputs,
            self.panel.weights[place],
            case.config,
            self._summary(case).metrics,
            baseline=before.metrics if before.ok else None,
            against=against,
            slower=bool(first and (first.worse or (first.possible_gain < 0 and first.gain < -WORTH_RUNS))),
            baseline_problem=self.baseline_problem(place),
        )

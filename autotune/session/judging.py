"""Makes the verdict of a confirmation."""

import math
from collections.abc import Sequence
from dataclasses import replace

from autotune.core.case import Case
from autotune.core.doubts import Consequence, Doubt, DoubtKind
from autotune.core.evidence import Evidence, summarise
from autotune.core.run import Status
from autotune.core.values import format_config, format_count
from autotune.session.confirm import Confirmation
from autotune.session.job_state import JobState
from autotune.session.rounds import FEWEST_ROUNDS, Candidate
from autotune.stats.effects import Effect
from autotune.stats.gains import MATTERS, WORTH_RUNS
from autotune.stats.noise import loss_function
from autotune.stats.points import Point, Rejection
from autotune.stats.rejections import MOST_REJECTIONS, rejections
from autotune.stats.scores import Entrant
from autotune.stats.standings import Standings
from autotune.stats.verdict import Verdict

_NOISE_ADVICE = "A quieter machine, a longer job or more `repeats` would help."
_TIME_ADVICE = "Run the command again to go on."
# A larger gain is said to be "any", since its figure would mean nothing.
_LARGEST_GAIN_STATED = math.log(100)


class VerdictMaker:
    """Reads the races and the rounds of a confirmation that has ended."""

    def __init__(self, confirmation: Confirmation, *, search_lacked_time: bool) -> None:
        self._confirmation = confirmation
        self._search_lacked_time = search_lacked_time
        self._rounds = confirmation.rounds
        self._measuring = confirmation.measuring
        self._objective = confirmation.measuring.objective
        self._is_table = confirmation.scope == "table"
        self._standings = [race.standings() for race in confirmation.races]
        rounds = self._rounds
        self._timed = [each for each in confirmation.timed if rounds.stands(each) and rounds.rounds_of(each)]

    def verdict(self) -> Verdict | None:
        """None if too little was timed for one, or if nothing is valid."""
        rounds = self._rounds
        if not len(rounds.panel) or not all(map(self._measuring.result, rounds.baseline)):
            return None
        problem = self._baseline_problem()
        winners = self._confirmation.winners()
        if (problem and not winners) or self._is_premature(winners):
            return None

        spoiling = self._spoiling_doubts([*winners, rounds.baseline])
        if spoiling and not problem:
            winners = []
        ties = self._kept(winners, baseline_is_valid=not problem)
        kept = list(ties)
        points = [self._point(candidate, ties[candidate]) for candidate in kept]
        is_better = kept[0] in winners and not spoiling
        # Where the baseline stays, the speed-up is that of its closest rival.
        compared = kept[0] if is_better else self._closest_rival(winners)
        doubts = spoiling or self._doubts(kept, is_better=is_better)
        if not winners:
            doubts += self._chance_failures(points[0])
        is_undecided = any(doubt.consequence == Consequence.UNDECIDED for doubt in doubts)
        first = self._measuring.first.job.job
        return Verdict(
            first if self._confirmation.scope == "input" else replace(first, inputs={}),
            self._objective,
            "better" if is_better else "undecided" if is_undecided else "no_difference",
            [replace(point, confirmed=not is_undecided) for point in points],
            scope=self._confirmation.scope,
            worst_case=rounds.panel.worst_case,
            baseline=rounds.point(rounds.baseline, with_rows=False),
            baseline_problem=problem,
            speedup=rounds.point(compared, with_rows=False).speedup if compared else None,
            pairs=rounds.rounds_of(compared) if compared and rounds.against(compared) else 0,
            rival=compared[0].config if compared and not is_better and not self._is_table else None,
            effects=self._effects(kept[0], problem) if is_better else (),
            doubts=doubts,
            rejected=self._rejected(points[0]),
        )

    def _effects(self, winner: Candidate, baseline_problem: str) -> list[Effect]:
        trimming = self._confirmation.trimming
        if trimming is None:
            return []
        baseline = self._rounds.baseline
        whole = None
        if self._confirmation.candidate(baseline[0].config) == baseline:
            found = self._rounds.against(winner).get(self._objective.metric)
            speedup = found.speedup if found else None
            whole = Effect("", None, None, speedup, bool(found and found.better), baseline_problem)
        return trimming.effects(winner[0].config, whole)

    def _spoiling_doubts(self, candidates: Sequence[Candidate]) -> list[Doubt]:
        """The doubts of their runs that leave the verdict undecided, one of each kind."""
        results = filter(None, (self._measuring.result(case) for each in candidates for case in each))
        doubts = (doubt for result in results for doubt in result.doubts)
        return list({d.kind: d for d in doubts if d.consequence == Consequence.UNDECIDED}.values())

    def _chance_failures(self, kept: Point) -> list[Doubt]:
        """A gain is not ruled out by a rival's crashes, if it works more often than not."""
        objective = self._objective
        for result in self._measuring.first.observations if not kept.rows else ():
            if result.status != Status.CRASHED or len(result.worked) < len(result.failures):
                continue
            looks = summarise(result.worked)
            if not objective.accepts(looks):
                continue
            values = [run.metrics[objective.metric] for run in (kept.run, looks)]
            theirs, its = map(loss_function(values, maximize=objective.maximize), values)
            if theirs - its > WORTH_RUNS:
                name = self._measuring.describe(result.config)
                text = f"{name} looks better but is flaky, and its failures may have been chance."
                return [Doubt(DoubtKind.FAILURES_HIDE_GAIN, text)]
        return []

    def _baseline_problem(self) -> str:
        panel = self._rounds.panel
        problems = [
            (inputs, self._rounds.baseline_problem(place)) for place, inputs in enumerate(panel.inputs)
        ]
        problems = [(inputs, problem) for inputs, problem in problems if problem]
        if not problems:
            return ""
        inputs, problem = problems[0]
        if self._confirmation.scope == "input":
            return problem
        others = f" and {format_count(len(problems) - 1, 'other input')}" if len(problems) > 1 else ""
        return f"{problem} on {format_config(inputs)}{others}"

    def _is_premature(self, winners: Sequence[Candidate]) -> bool:
        """Whether it was stopped before the rounds could say anything. Too few pairs do not show no gain."""
        if not self._confirmation.was_cut_short:
            return False
        challengers = self._confirmation.challengers()
        if len(challengers) > 1 and not set(challengers) <= set(self._timed):
            return True
        if winners or any(self._rounds.rounds_of(each) >= FEWEST_ROUNDS for each in self._timed):
            return False
        return bool(challengers) or not all(each.scores[0].noise.freedom for each in self._standings)

    def _kept(
        self, winners: Sequence[Candidate], *, baseline_is_valid: bool
    ) -> dict[Candidate, list[Candidate]]:
        """The points, each with its ties. The baseline keeps its place until another is as good in all."""
        baseline = self._rounds.baseline
        if self._is_table:
            return {winners[-1] if winners else baseline: []}
        [standings] = self._standings
        if not winners:
            # Defaults that differ from input to input are no one setting.
            is_one_setting = self._confirmation.candidate(baseline[0].config) == baseline
            return {baseline if is_one_setting else self._closest_rival(winners) or baseline: []}

        entrants = filter(None, (standings.of(each[0].config) for each in winners))
        candidate_of = self._confirmation.candidate
        kept = {
            candidate_of(point.config): [candidate_of(tie.config) for tie in ties]
            for point, ties in standings.with_ties(entrants).items()
        }
        entrant = standings.of(baseline[0].config)
        if not (baseline_is_valid and entrant and all(map(self._may_lose_to_baseline, kept))):
            return kept
        kept[baseline] = []
        return dict(sorted(kept.items(), key=lambda item: standings.losses(self._entrant(item[0]))))

    def _entrant(self, candidate: Candidate) -> Entrant:
        entrant = self._standings[0].of(candidate[0].config)
        assert entrant is not None
        return entrant

    def _may_lose_to_baseline(self, candidate: Candidate) -> bool:
        """Whether it is worse in some metric, or seems so and could be by a margin that matters."""
        if any(found.worse for found in self._rounds.against(candidate).values()):
            return True
        entrant = self._entrant(candidate)
        baseline = self._entrant(self._rounds.baseline)
        return self._objective.several and any(
            scores.lead(baseline, entrant) > 0 and scores.possible_lead(baseline, entrant) > MATTERS
            for scores in self._standings[0].scores
        )

    def _point(self, candidate: Candidate, ties: Sequence[Candidate]) -> Point:
        point = self._rounds.point(candidate, with_rows=self._confirmation.scope != "input")
        return replace(point, ties=[self._rounds.point(tie, with_rows=False).run for tie in ties])

    def _closest_rival(self, winners: Sequence[Candidate]) -> Candidate | None:
        rivals = [each for each in self._timed if each not in winners and self._rounds.against(each)]
        if self._is_table or not rivals:
            return rivals[-1] if rivals else None
        return min(rivals, key=lambda each: self._standings[0].losses(self._entrant(each)))

    def _doubts(self, kept: Sequence[Candidate], *, is_better: bool) -> list[Doubt]:
        if self._search_lacked_time and self._measuring.has_no_rival:
            text = "The time ran out before any other configuration had a result. More --time would help."
            return [Doubt(DoubtKind.NO_RIVAL_MEASURED, text)]
        if self._is_table:
            gain, rival = (0.0, None) if is_better else (self._hidden_by_table(), None)
        else:
            gain, rival = self._hidden_by_a_rival(kept)
        if gain <= MATTERS:
            return self._unraced()
        noise = max(scores.noise.deviation for each in self._standings for scores in each.scores)
        cause = f"Runs of one configuration vary by {noise:.0%}"
        advice = _NOISE_ADVICE
        if self._confirmation.was_cut_short:
            cause = "The time ran out before the runs could settle everything"
            advice = "More --time would help." if is_better else _TIME_ADVICE
        name = self._measuring.describe(rival.config) if rival else ""
        if len(kept) > 1:
            kind = DoubtKind.NOISE_HIDES_RIVAL if is_better else DoubtKind.NOISE_HIDES_GAIN
            return [Doubt(kind, f"{cause}, so {name} may belong on the frontier. {advice}")]
        if is_better:
            return [Doubt(DoubtKind.NOISE_HIDES_RIVAL, f"{cause}, so {name} may be better still. {advice}")]
        size = f"up to {math.exp(gain):.2f}x" if gain < _LARGEST_GAIN_STATED else "any size"
        return [Doubt(DoubtKind.NOISE_HIDES_GAIN, f"{cause}, so a gain of {size} may be hidden. {advice}")]

    def _unraced(self) -> list[Doubt]:
        """Names the finalists near the lead that lacked the time for a second run."""
        count = 0
        for race, standings in zip(self._confirmation.races, self._standings, strict=True):
            cases = set(race.in_doubt(standings)) if self._confirmation.was_cut_short else set()
            entrants = filter(None, (standings.of(case.config) for case in cases))
            count += sum(each in standings.ranked and standings.distance(each) < MATTERS for each in entrants)
        text = f"The time ran out with {format_count(count, 'finalist')} measured only once."
        return [Doubt(DoubtKind.NOISE_HIDES_RIVAL, text)] if count else []

    def _hidden_by_a_rival(self, kept: Sequence[Candidate]) -> tuple[float, Entrant | None]:
        """The largest gain on the answer that some configuration may still have, and that configuration."""
        [standings] = self._standings
        points = list(filter(None, (standings.of(each[0].config) for each in kept)))
        gains: dict[Entrant, float] = {}
        for rival in standings.ranked:
            candidate = self._confirmation.candidate(rival.config)
            if rival in points or not points:
                continue
            if list(kept) != [self._rounds.baseline]:
                # Nothing is claimed to be ruled out here, so only a lead that is fairly likely is named.
                unbeaten = [p for p in points if not (self._objective.several and standings.beats(rival, p))]
                leads = (max(s.possible_lead(rival, point) for s in standings.scores) for point in unbeaten)
                gains[rival] = min(leads, default=math.inf)
            else:
                gains[rival] = max(standings.hidden_lead(rival, points), self._possible_gain(candidate))
        hardest = max(gains, key=gains.__getitem__, default=None)
        return (gains[hardest], hardest) if hardest else (0.0, None)

    def _possible_gain(self, candidate: Candidate) -> float:
        """By its pairs alone, where they hint at a gain. Otherwise all its runs say more than a few pairs."""
        found = self._rounds.against(candidate).values() if candidate in self._timed else ()
        return max((each.possible_gain for each in found if each.gain > WORTH_RUNS), default=0.0)

    def _hidden_by_table(self) -> float:
        """The gain on the defaults that a table may still have: the timed one, or any other."""
        on_each = map(_hidden_on_one_input, self._standings, self._rounds.baseline)
        by_races = sum(share * gain for share, gain in zip(self._rounds.panel.shares, on_each, strict=True))
        return max([by_races, *map(self._possible_gain, self._timed[-1:])])

    def _rejected(self, best: Point) -> list[Rejection]:
        objective = self._objective
        metric = objective.metric
        if not best.rows:
            results = self._with_fallen(self._measuring.first)
            return rejections(results, objective, best.run.config, best.run.metrics[metric])
        found: dict[str, Rejection] = {}
        for row in best.rows:
            results = self._with_fallen(self._measuring.on(row.inputs))
            for each in rejections(results, objective, row.config, row.metrics[metric], row.inputs):
                found.setdefault(format_config(each.config), each)
        return list(found.values())[:MOST_REJECTIONS]

    def _with_fallen(self, state: JobState) -> list[Evidence]:
        """An input's results. Where only the fresh runs of a configuration broke a limit, those."""
        results = []
        for result in state.observations:
            fresh = self._rounds.fallen.get(Case.of(result))
            results.append(
                fresh if isinstance(fresh, Evidence) and self._objective.accepts(result) else result
            )
        return results


def _hidden_on_one_input(standings: Standings, baseline: Case) -> float:
    kept = standings.of(baseline.config)
    rivals = [each for each in standings.ranked if each is not kept]
    return max([0.0, *(standings.hidden_lead(rival, [kept]) for rival in rivals if kept)])

"""Runs a winner beside versions of itself that lack some of its changes, and compares them.

Only runs made here are compared. The winner's earlier ones are biased, since it was chosen by them.
"""

import math
from collections.abc import Collection
from typing import Literal

from autotune.core.case import Case
from autotune.core.evidence import Evidence
from autotune.core.run import Status
from autotune.core.values import Config, key_of
from autotune.session.retiming import Refused, Retiming
from autotune.stats.effects import Difference, difference, runs_to_outlast_stalls, smallest_stall
from autotune.stats.gains import LEAST_REAL, MATTERS, WORTH_RUNS
from autotune.stats.noise import Noise, loss_function, noise_of
from autotune.stats.panel import Panel
from autotune.stats.rejections import problem_of

_STAGE = "trimming the winner"
# The allowance is half the search's runs, and at least this many for each input, up to a few.
_LEAST_ALLOWANCE = 12
_INPUTS_COUNTED = 3
_SHARE_FOR_SCREENING = 0.5
# Past the allowance, a version that seems as good gets no more runs. Past this many times it, none does.
_MOST_ALLOWANCES = 2
# The most runs that one version gets; and the most for a loss that is known to be small.
MOST_RUNS = 8
_RUNS_FOR_A_SMALL_LOSS = 4
# What a version is compared with runs again after this many others, so that the machine's drift cancels.
_MOST_RUNS_APART = 5
# In standard errors: a loss that passes for none, one that is real, and the margin that rules out a large
# one. `python -m benchmarks.effects` has what they give.
_ERRORS_OF_NO_LOSS = 1.25
_ERRORS_OF_A_LOSS = 2.5
_ERRORS_TO_RULE_OUT = 2.5
# The loss that passes grows with the changes undone, up to this many. It is then about 2.5%.
_CHANGES_THAT_ADD_UP = 6
# Stalls that so few runs outlast are too rare to mislead the model.
_RARE_STALLS = 3
# A version is not cut short until it takes this many times as long as the baseline.
_TIMES_THE_BASELINE = 3

Standing = Literal["as_good", "worse", "unsure"]


class Ablations:
    """A run of a configuration here is a run on each input of the panel. The `fallen` cases are invalid."""

    def __init__(self, retiming: Retiming, panel: Panel, fallen: Collection[Case], baseline: Config) -> None:
        self._retiming = retiming
        self._measuring = retiming.measuring
        self._objective = retiming.measuring.objective
        self._panel = panel
        self._fallen = fallen
        self._baseline = baseline
        # The cases that had never run before.
        self.new_cases: set[Case] = set()
        self.runs = 0
        self._values: dict[Case, list[float]] = {}
        # The keys of the configurations, in the order of their runs.
        self._order: list[str] = []
        self._refused: set[str] = set()
        searched = sum(run.phase == "search" for each in self._measuring.results for run in each.observations)
        self._allowance = max(searched / 2, _LEAST_ALLOWANCE * min(len(panel), _INPUTS_COUNTED))
        self._noise: Noise | None = None

    def cases(self, config: Config) -> list[Case]:
        return [Case(inputs, config) for inputs in self._panel.inputs]

    @property
    def noise(self) -> Noise:
        if self._noise is None:
            self._noise = noise_of(self._measuring.results, self._objective)
        return self._noise

    @property
    def has_allowance(self) -> bool:
        return self.runs < self._allowance

    @property
    def may_screen(self) -> bool:
        return self.runs < _SHARE_FOR_SCREENING * self._allowance

    @property
    def may_try_more(self) -> bool:
        return self.runs < _MOST_ALLOWANCES * self._allowance

    @property
    def may_outlast_stalls(self) -> bool:
        return self.runs < (_MOST_ALLOWANCES + 1) * self._allowance

    @property
    def is_too_noisy(self) -> bool:
        """Whether even the most runs could hardly rule out a loss that matters."""
        return self.noise.ordinary > MATTERS * math.sqrt(len(self._panel))

    def can_afford(self, runs: int) -> bool:
        return self.runs + runs * len(self._panel) <= self._allowance

    def _least_loss(self, config: Config, against: Config) -> float:
        """The smallest loss between the two that counts. In a metric that never varies, any loss does.

        A change that does nothing still moves the code and the data a little, and the search has kept
        the lucky side of each. So undoing many of them may cost more than undoing one.
        """
        if self.noise.is_exact:
            return 0.0
        differences = sum(config[knob] != against.get(knob) for knob in config)
        return LEAST_REAL * math.sqrt(min(differences, _CHANGES_THAT_ADD_UP))

    def problem(self, config: Config) -> str:
        """Why it is no answer, whatever its speed. Empty if no reason is known."""
        for case in self.cases(config):
            result = self._measuring.result(case)
            if result is None or result.unsettled:
                continue
            if result.status == Status.PRUNED:
                if case in self._values:
                    return "is so slow that it was cut short"
                continue
            if result.status == Status.WRONG_RESULT:
                return "gives a wrong result"
            problem = problem_of(result, self._objective)
            if problem or case in self._fallen:
                return problem or "breaks a limit"
        return ""

    def is_untried(self, config: Config) -> bool:
        return not all(map(self._measuring.result, self.cases(config)))

    def count(self, config: Config) -> int:
        """How many runs of it can be compared."""
        return min(len(self._values_of(case)) for case in self.cases(config))

    def _values_of(self, case: Case) -> list[float]:
        if self.noise.is_exact:
            result = self._measuring.result(case)
            return result.values(self._objective.metric) if result else []
        return self._values.get(case, [])

    def enough_runs(self, wanted: int) -> int:
        """The runs that stand for so many on one input. A metric that never varies needs one."""
        return 1 if self.noise.is_exact else math.ceil(wanted / len(self._panel))

    def run(self, config: Config, beside: Config) -> bool:
        """Gives the one with fewer runs another, and the other too if it has none of late. False if not."""
        if self.count(beside) < self.count(config):
            return self.run_alone(beside)
        if not self.run_alone(config):
            return False
        is_recent = key_of(beside) in self._order[-_MOST_RUNS_APART:] or self.noise.is_exact
        if not self.problem(config) and (self.count(beside) < self.count(config) or not is_recent):
            self.run_alone(beside)
        return True

    def run_alone(self, config: Config) -> bool:
        key = key_of(config)
        cases = self.cases(config)
        if key in self._refused or self._order.count(key) >= 2 * MOST_RUNS or not self._retiming.fits(*cases):
            return False
        self._order.append(key)
        for case in cases:
            is_new = self._measuring.result(case) is None
            try:
                run = self._retiming.run_aside(case, _STAGE, self._cutoff(case))
            except Refused:
                self._refused.add(key)
                return False
            self.runs += 1
            self._noise = None
            if is_new:
                self.new_cases.add(case)
            values = self._values.setdefault(case, [])
            if self._objective.measured(run):
                values.append(run.metrics[self._objective.metric])
            elif self.problem(config):
                break
        return True

    def _cutoff(self, case: Case) -> float | None:
        state = self._measuring.on(case.inputs)
        cutoff = state.cutoff(case.config, patient=True)
        baseline = state.observations.of(self._baseline)
        if cutoff is None or baseline is None or not baseline.ok:
            return cutoff
        return max(cutoff, _TIMES_THE_BASELINE * baseline.metrics.get("seconds", 0.0))

    def _results(self) -> list[list[Evidence]]:
        states = map(self._measuring.on, self._panel.inputs)
        return [list(filter(self._objective.measured, state.observations)) for state in states]

    def _all_values(self) -> list[float]:
        metric = self._objective.metric
        return [value for results in self._results() for each in results for value in each.values(metric)]

    @property
    def is_ratio(self) -> bool:
        """Whether a difference of losses stands for a speed-up."""
        return min(self._all_values()) > 0

    def losses(self) -> list[list[tuple[Config, float]]]:
        """For each input, all that has run there and its loss. A run that was cut short gives its bound.

        Where runs stall, each counts by its best run, and a single run that may have stalled is left out.
        """
        metric = self._objective.metric
        found = []
        for inputs in self._panel.inputs:
            results = list(self._measuring.on(inputs).observations)
            found.append([each for each in results if not each.failed and metric in each.metrics])
        values = [each.metrics[metric] for results in found for each in results]
        loss_of = loss_function([*values, *self._all_values()], maximize=self._objective.maximize)
        stall = smallest_stall(self.noise) if runs_to_outlast_stalls(self.noise) > _RARE_STALLS else math.inf

        def loss(result: Evidence) -> float:
            median = loss_of(result.metrics[metric])
            return median if stall == math.inf else min([median, *map(loss_of, result.values(metric))])

        losses = []
        for results in found:
            best = min(map(loss, results), default=0.0)
            usable = [each for each in results if len(each.worked) > 1 or loss(each) - best < stall]
            losses.append([(each.config, loss(each)) for each in usable])
        return losses

    def loss(self, config: Config, against: Config) -> Difference | None:
        """How much worse it is than the other. None until both have run."""
        if not (self.count(config) and self.count(against)):
            return None
        goal = self._objective
        loss_of = loss_function(self._all_values(), maximize=goal.maximize)
        sides = [
            [list(map(loss_of, self._values_of(case))) for case in self.cases(each)]
            for each in (config, against)
        ]
        bests = [
            min(loss_of(each.metrics[goal.metric]) for each in goal.ranked(results) or results)
            for results in self._results()
        ]
        return difference(sides[0], sides[1], self.noise, self._panel, bests)

    def is_as_good(self, config: Config, against: Config, fewest: int = 1) -> bool:
        """Whether it is valid, and not measurably worse than the other. It runs until that is clear."""
        while not self.problem(config):
            standing = self._standing(config, against, fewest)
            if standing != "unsure":
                return standing == "as_good"
            may_run = self._deserves_a_run(config, against, fewest)
            has_run = may_run and (
                self.run(config, against)
                if self._has_floor(against) or not self.count(config)
                else self.run_alone(against)
            )
            if not has_run:
                return not self.problem(config) and self._seems_as_good(config, against)
        return False

    def _deserves_a_run(self, config: Config, against: Config, fewest: int) -> bool:
        count = min(self.count(config), self.count(against))
        found = self.loss(config, against)
        if found is None or count < self.enough_runs(fewest) or not self._has_floor(against):
            return True
        if self._seems_as_good(config, against):
            return count < _RUNS_FOR_A_SMALL_LOSS and self.has_allowance
        if self.may_have_stalled(config, against):
            return self.may_outlast_stalls
        is_small = found.loss + _ERRORS_TO_RULE_OUT * found.error < MATTERS
        return count < (_RUNS_FOR_A_SMALL_LOSS if is_small else MOST_RUNS) and self.may_try_more

    def is_refuted(self, config: Config, against: Config) -> bool:
        """For one that has passed. A loss right at the tolerance must not tip it back and forth."""
        found = self.loss(config, against)
        is_beyond = found is not None and found.loss - found.error > WORTH_RUNS
        return is_beyond or bool(self.problem(config))

    def may_have_stalled(self, config: Config, against: Config) -> bool:
        """Whether on some input its runs are few, and all as far behind the other's best as a stall is."""
        goal = self._objective
        stall = smallest_stall(self.noise)
        if stall == math.inf or self.count(config) >= runs_to_outlast_stalls(self.noise):
            return False
        loss_of = loss_function(self._all_values(), maximize=goal.maximize)
        for case, other in zip(self.cases(config), self.cases(against), strict=True):
            result = self._measuring.result(other)
            floor = min(map(loss_of, result.values(goal.metric) if result else ()), default=math.inf)
            if min(map(loss_of, self._values_of(case)), default=math.inf) - floor > stall:
                return True
        return False

    def _has_floor(self, config: Config) -> bool:
        """Whether it has a run here that did not stall."""
        return self.count(config) > 0 and not self.may_have_stalled(config, config)

    def _standing(self, config: Config, against: Config, fewest: int) -> Standing:
        found = self.loss(config, against)
        if found is None or not self._has_floor(against):
            return "unsure"
        is_a_loss = found.loss > max(self._least_loss(config, against), _ERRORS_OF_A_LOSS * found.error)
        # One slow run may be the first stall that is seen.
        if (
            is_a_loss
            and self.count(config) >= self.enough_runs(2)
            and not self.may_have_stalled(config, against)
        ):
            return "worse"
        passes = max(self._least_loss(config, against), min(_ERRORS_OF_NO_LOSS * found.error, WORTH_RUNS))
        is_ruled_out = found.loss + _ERRORS_TO_RULE_OUT * found.error < MATTERS
        has_enough = min(self.count(config), self.count(against)) >= self.enough_runs(fewest)
        return "as_good" if found.loss <= passes and is_ruled_out and has_enough else "unsure"

    def _seems_as_good(self, config: Config, against: Config) -> bool:
        """The judgement when no more can run. A change stays if undoing it may cost much."""
        found = self.loss(config, against)
        if found is None or not self._has_floor(against):
            return False
        is_small = found.loss <= max(
            self._least_loss(config, against), min(_ERRORS_OF_A_LOSS * found.error, WORTH_RUNS)
        )
        return is_small and found.loss + _ERRORS_TO_RULE_OUT * found.error < MATTERS

"""Re-times the finalists and the baseline. The best of many noisy runs is biased; fresh runs are not."""

import time
from collections.abc import Sequence

from autotune.core.decision import Decision
from autotune.core.evidence import by_config
from autotune.core.finding import Finding
from autotune.core.objective import Objective
from autotune.core.run import Run
from autotune.core.values import Config, key_of
from autotune.session.measuring import Measuring, OutOfTime
from autotune.session.speedup import Comparison, compare

_MOST_FINALISTS = 3
# A finalist is within this share of the best challenger.
_FINALIST_MARGIN = 0.10
# A challenger further than this behind the baseline is not worth re-timing.
_CHALLENGER_MARGIN = 0.25
# The pairs after which the result is looked at. Even numbers, since the order within a pair alternates.
_LOOKS = (4, 8, 16)
_PRECISE = 1.10
_REPEAT_ALLOWANCE = 0.2


def unconfirmed(runs: Sequence[Run], objective: Objective) -> Finding:
    ranked = objective.ranked(runs)
    return (
        Finding("no_difference", ranked[0], confirmed=False) if ranked else Finding("no_valid_config", None)
    )


class Refused(Exception):
    """A run that the confirmation needs was not approved."""


class Confirmation:
    """Its re-timing goes past the fewest pairs only while it has taken less than `allowance` seconds."""

    def __init__(self, measuring: Measuring, objective: Objective, allowance: float) -> None:
        self._measuring, self._objective = measuring, objective
        self._allowance, self._began = allowance, time.monotonic()
        # Runs that failed or broke a limit on being re-timed, by configuration.
        self.fallen: dict[str, Run] = {}
        measuring.keep_one_node()

    def run(self, runs: Sequence[Run], baseline: Config | None) -> Finding:
        """Raises OutOfTime or Refused when it ends before there is a finding."""
        objective, baseline_key = self._objective, key_of(baseline)
        searched = next((run for run in runs if key_of(run.config) == baseline_key), None)
        acceptable = searched if searched and objective.accepts(searched) else None
        if searched and not objective.measured(searched):
            baseline = None
        while True:
            others = [
                run
                for run in objective.ranked(runs)
                if key_of(run.config) not in {baseline_key, *self.fallen}
            ]
            if not others or (acceptable and self._behind(others[0], acceptable) > _CHALLENGER_MARGIN):
                acceptable = None if baseline_key in self.fallen else acceptable
                return Finding("no_difference" if acceptable else "no_valid_config", acceptable, searched)
            finalists = [
                run for run in others[:_MOST_FINALISTS] if self._behind(run, others[0]) <= _FINALIST_MARGIN
            ]
            winner = self._choose([run.config for run in finalists])
            baseline = None if baseline_key in self.fallen else baseline
            if winner is not None and (finding := self.duel(winner, baseline)):
                return finding

    def _behind(self, run: Run, leader: Run) -> float:
        loss = self._objective.loss
        return (loss(run) - loss(leader)) / (abs(loss(leader)) or 1.0)

    def _has_time(self, share: float = 1.0) -> bool:
        return time.monotonic() - self._began < self._allowance * share

    def _round(self, configs: Sequence[Config], number: int, into: dict[str, list[Run]]) -> None:
        """Each once, in an order that turns round every time."""
        for config in reversed(configs) if number % 2 else configs:
            if key_of(config) in self.fallen:
                continue
            if not self._measuring.approved(
                Decision(config, 1.0, True, ["it is re-timed to confirm the result"])
            ):
                raise Refused
            run = self._measuring.measure(config, allowance=_REPEAT_ALLOWANCE)
            if self._objective.measured(run):
                into.setdefault(key_of(config), []).append(run)
            else:
                self.fallen[key_of(config)] = run

    def _choose(self, finalists: list[Config]) -> Config | None:
        """These runs pick the winner, so they are kept out of its interval."""
        if len(finalists) == 1:
            return finalists[0]
        timed: dict[str, list[Run]] = {}
        for number in range(_LOOKS[0]):
            if number % 2 or not number or self._has_time(0.2):
                self._round(finalists, number, timed)
            else:
                break
        merged = [self._judged(runs) for key, runs in timed.items() if key not in self.fallen]
        ranked = self._objective.ranked(merged)
        return ranked[0].config if ranked else None

    def _judged(self, repeats: list[Run]) -> Run:
        [run] = by_config(repeats)
        if not self._objective.accepts(run):
            self.fallen[key_of(run.config)] = run
        return run

    def duel(self, winner: Config, baseline: Config | None) -> Finding | None:
        """None when either of the two failed, or the winner broke a limit."""
        configs = [winner] if baseline is None else [winner, baseline]
        timed: dict[str, list[Run]] = {key_of(config): [] for config in configs}
        try:
            for number in range(_LOOKS[-1] if baseline else 2):
                self._round(configs, number, timed)
                if timed.keys() & self.fallen.keys():
                    return None
                if number + 1 in _LOOKS and self._is_settled(self._compare(timed)):
                    break
        except OutOfTime:
            if min(map(len, timed.values())) < 2:
                raise
        best = self._judged(timed[key_of(winner)])
        if key_of(winner) in self.fallen:
            return None
        if baseline is None:
            return Finding("better", best)
        comparison, pairs = self._compare(timed), min(map(len, timed.values()))
        before = self._judged(timed[key_of(baseline)])
        if comparison.better or not self._objective.accepts(before):
            return Finding("better", best, before, comparison.speedup, pairs)
        # Too few pairs to show a gain are no sign that there is none.
        if pairs < _LOOKS[0]:
            raise OutOfTime
        return Finding("no_difference", before, before, comparison.speedup, pairs)

    def _compare(self, timed: dict[str, list[Run]]) -> Comparison:
        pairs, metric = min(map(len, timed.values())), self._objective.metric
        winner, baseline = ([run.metrics[metric] for run in runs[:pairs]] for runs in timed.values())
        return compare(winner, baseline, maximize=self._objective.maximize)

    def _is_settled(self, comparison: Comparison) -> bool:
        speedup = comparison.speedup
        if comparison.worse or (speedup and speedup.high < 1.02):
            return True
        if comparison.better:
            return not speedup or speedup.high < speedup.low * _PRECISE or not self._has_time(0.25)
        # A large gain that noise still hides is worth more runs than the allowance.
        return not self._has_time() and not (speedup and speedup.estimate > _PRECISE)

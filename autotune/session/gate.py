"""The measuring behind a regression gate: a steady baseline, and whether today's runs are slower than it.

A gate passes only what it could have caught. If the noise could hide a large slowdown, it says so.
"""

import math
import statistics
from collections.abc import Mapping, Sequence

from autotune.core.case import Case
from autotune.core.evidence import summarise
from autotune.core.run import Run, Status
from autotune.core.values import Config, format_config, format_metric
from autotune.session.check import Checked, CheckStatus
from autotune.session.measuring import Measuring
from autotune.stats.gains import MATTERS
from autotune.stats.pairs import Speedup
from autotune.stats.shift import Shift, shift_between

# The runs come in batches of separate starts, and are looked at after each.
_BATCH = 8
_MOST_STARTS = 96
# Load comes and goes, so a slowdown has to last this long.
_STARTS_OF_A_SLOWDOWN = 24
# The two sides are measured on different days, and machines drift. So a slowdown under `MATTERS` is let
# through. One of this size never is: a gate that cannot rule it out does not pass.
_NEVER_MISSED = math.log(1.20)
# A baseline is steady once as many runs again would tell a shift to within this.
_STEADY = 0.07
# It takes at least the first number of starts if they vary at all, and the second if any is far off.
_STARTS_IF_VARYING = 16
_STARTS_IF_STALLING = 32
# A start that crashes is tried again, this often in all. A job that crashes by chance may go on doing so,
# up to this many times as often as it did for the baseline.
_TRIES = 5
_MORE_CRASHES = 2
_ADVICE = "A quieter machine, a longer job or more `repeats` would help"


class Gate:
    """Runs one configuration of the `measuring`'s job."""

    def __init__(self, measuring: Measuring, config: Config) -> None:
        self._measuring = measuring
        self._objective = measuring.objective
        self._config = config
        self._name = format_config(config)
        self._runs: list[Run] = []
        # The starts that crashed, and worked when they were tried again.
        self.crashes = 0

    def values(self) -> dict[str, list[float]]:
        """Each metric of the objective, in each run so far."""
        return {metric: [run.metrics[metric] for run in self._runs] for metric in self._objective.metrics}

    def _run_batch(self) -> Checked | None:
        """Gives what is wrong, if a run failed for good."""
        case = Case(self._measuring.first.inputs, self._config)
        for _ in range(_BATCH):
            run = self._measuring.measure(case, retry=False)
            for _ in range(_TRIES - 1):
                if run.status == Status.CRASHED:
                    self.crashes += 1
                    run = self._measuring.measure(case, retry=False)
            result = self._measuring.result(case)
            if result and result.status == Status.WRONG_RESULT:
                return failure(result, self._measuring)
            if not self._objective.measured(run):
                return failure(run, self._measuring)
            self._runs.append(run)
        return None

    def _shifts(self, baseline: Mapping[str, Sequence[float]], runs: Sequence[Run]) -> dict[str, Shift]:
        return {
            goal.metric: shift_between(
                baseline[goal.metric], [run.metrics[goal.metric] for run in runs], maximize=goal.maximize
            )
            for goal in self._objective.goals
        }

    def _fewest_starts(self) -> int:
        ranges = [
            shift_between([min(own)], [max(own)], maximize=False).estimate for own in self.values().values()
        ]
        if max(ranges) > MATTERS:
            return _STARTS_IF_STALLING
        return _STARTS_IF_VARYING if max(ranges) else _BATCH

    def measure_baseline(self) -> Checked:
        """Runs until the values are steady enough for a baseline. Its status is "ok" if they are."""
        width = math.inf
        while (width > _STEADY or len(self._runs) < self._fewest_starts()) and len(self._runs) < _MOST_STARTS:
            problem = self._run_batch()
            if problem:
                return problem
            width = max(shift.high for shift in self._shifts(self.values(), self._runs).values())
        if not self._objective.accepts(summarise(self._runs)):
            return failure(summarise(self._runs), self._measuring)
        if width > _NEVER_MISSED - MATTERS:
            reason = (
                f"{self._name} varies too much for a baseline: {len(self._runs)} starts tell its speed "
                f"only to within {math.expm1(width):.0%}. {_ADVICE}"
            )
            return Checked("undecided", reason, self._config)
        metric = self._objective.metric
        typical = _figure(metric, statistics.median(self.values()[metric]))
        reason = f"{self._name} gives {typical} over {len(self._runs)} starts; a check {_catches(width)}"
        return Checked("ok", reason, self._config)

    def check(self, baseline: Mapping[str, Sequence[float]], crashes: int = 0) -> Checked:
        """Runs until a slowdown in any metric is shown, or ruled out. The baseline had so many `crashes`."""
        usual_crashes = (crashes + 1) / len(baseline[self._objective.metric])
        while True:
            problem = self._run_batch()
            if problem:
                return problem
            is_last = len(self._runs) >= _MOST_STARTS
            has_lasted = len(self._runs) >= _STARTS_OF_A_SLOWDOWN
            shifts = self._shifts(baseline, self._runs)
            lately = self._shifts(baseline, self._runs[-_BATCH:])
            for metric, shift in shifts.items():
                # Under noise, the estimate alone could be over the line by chance.
                is_slower = shift.estimate > MATTERS and shift.low > MATTERS / 4
                if is_slower and has_lasted and (lately[metric].estimate > MATTERS or is_last):
                    return self._checked("slower", metric, baseline, shift)

            metric = max(shifts, key=lambda name: shifts[name].high)
            is_ruled_out = all(
                each.estimate <= MATTERS and each.high < _NEVER_MISSED for each in shifts.values()
            )
            overall = summarise(self._runs)
            if not self._objective.accepts(overall):
                if has_lasted:
                    return failure(overall, self._measuring)
            elif self.crashes > _MORE_CRASHES * usual_crashes * len(self._runs):
                if is_last:
                    reason = (
                        f"{self._name} crashed in {self.crashes} of {self.crashes + len(self._runs)} starts"
                    )
                    return Checked("wrong", reason, self._config)
            elif is_ruled_out:
                return self._checked("ok", self._objective.metric, baseline, shifts[self._objective.metric])
            elif is_last:
                return self._checked("undecided", metric, baseline, shifts[metric])

    def _checked(
        self, status: CheckStatus, metric: str, baseline: Mapping[str, Sequence[float]], shift: Shift
    ) -> Checked:
        now = self.values()[metric]
        reason = (
            f"{self._name} gives {_figure(metric, statistics.median(now))}, "
            f"and the baseline has {format_metric(metric, statistics.median(baseline[metric]))}"
        )
        if status == "ok":
            reason += f"; this check {_catches(shift.high - shift.estimate)}"
        elif status == "undecided":
            reason += (
                f", but after {len(now)} starts the noise could hide a slowdown of "
                f"{math.expm1(shift.high):.0%}. {_ADVICE}; then use --update"
            )
        ratios = (math.exp(-loss) for loss in (shift.estimate, shift.high, shift.low))
        is_ratio = min(*now, *baseline[metric]) > 0
        return Checked(status, reason, self._config, Speedup(*ratios) if is_ratio else None)


def _catches(width: float) -> str:
    smallest = math.expm1(min(MATTERS + width, _NEVER_MISSED))
    return f"would catch a slowdown of over {smallest:.0%}"


def _figure(metric: str, value: float) -> str:
    return f"{metric} {format_metric(metric, value)}".removeprefix("seconds ")


def failure(run: Run, measuring: Measuring) -> Checked:
    """For a run that failed, gave no result or broke a limit."""
    objective = measuring.objective
    config = format_config(run.config)
    if objective.measured(run):
        return Checked("slower", f"{config} breaks {' and '.join(objective.broken_limits(run))}", run.config)
    cause = f"gives no {' or '.join(objective.metrics)}" if run.ok else f"fails, {run.status}: {run.reason}"
    return Checked("wrong", f"{config} {cause}", run.config)

"""Runs the confirmation's trials, and keeps account of what they may cost."""

from autotune.core.case import Case
from autotune.core.decision import Decision
from autotune.core.run import Run
from autotune.session.measuring import Measuring

# The allowance is the time that the search took, and at least this many seconds.
_LEAST_SECONDS = 3.0
# A lone answer may also take so many runs, however short the search was: under heavy noise it needs them.
# That is for each input, up to a few, since many inputs average the noise out.
_RUNS_PER_INPUT = 80
_INPUTS_COUNTED = 3


class Refused(Exception):
    """A run that the confirmation needs was not approved."""


class Retiming:
    """Within the allowance, runs settle any doubt that is worth them. Past it, only a doubt that matters."""

    def __init__(self, measuring: Measuring) -> None:
        self.measuring = measuring
        # Whether a run was left out, since it would not have fitted in the time limit.
        self.was_hurried = False
        searched = (run for run in measuring.earlier if run.phase == "search")
        earlier_seconds = sum(run.telemetry.get("cost_seconds", 0.0) for run in searched)
        self._ends_at = measuring.seconds_spent + max(
            _LEAST_SECONDS, measuring.seconds_spent + earlier_seconds
        )
        self._began_at = measuring.seconds_spent
        self._most_runs = _RUNS_PER_INPUT * min(len(measuring.jobs), _INPUTS_COUNTED)
        self._runs = 0
        self._reserved = 0.0
        self._is_frontier = False
        measuring.begin_confirming()

    def plan(self, reserved: float, *, is_frontier: bool) -> None:
        """Keeps `reserved` seconds for the rounds. A frontier of several points gets no extra runs."""
        self._reserved = reserved
        self._is_frontier = is_frontier

    @property
    def has_allowance(self) -> bool:
        if self.measuring.seconds_spent + self._reserved < self._ends_at:
            return True
        return not self._is_frontier and self._runs < self._most_runs

    def seconds_of(self, case: Case) -> float:
        return self.measuring.on(case.inputs).seconds_to_repeat(case.config)

    def fits(self, *cases: Case) -> bool:
        """Whether they fit in the time limit, beside what is reserved."""
        return sum(map(self.seconds_of, cases)) + self._reserved < self.measuring.limit.left

    def has_time_for(self, *cases: Case) -> bool:
        """As `fits`, for runs that the verdict is the poorer without."""
        fits = self.fits(*cases)
        self.was_hurried |= not fits
        return fits

    def run(self, case: Case, stage: str, *, cut: bool = False) -> Run:
        """Raises Refused, OutOfTime or KeyboardInterrupt to stop."""
        self._announce(case, stage, "it is re-timed to confirm the result")
        self._runs += 1
        return self.measuring.measure(case, cut=cut)

    def run_aside(self, case: Case, stage: str, cutoff: float | None) -> Run:
        """As `run`, for the trimming, which has an allowance of its own."""
        measuring = self.measuring
        self._announce(case, stage, "it shows whether the winner needs all its changes")
        before = measuring.seconds_spent
        with measuring.trimming():
            run = measuring.measure(case, cutoff=cutoff)
        self._ends_at += measuring.seconds_spent - before
        self._began_at += measuring.seconds_spent - before
        return run

    def _announce(self, case: Case, stage: str, reason: str) -> None:
        if not self.measuring.approved(Decision(case.config, 1.0, True, [reason])):
            raise Refused
        self.measuring.watcher.confirming(stage, self._seconds_left(case))

    def _seconds_left(self, case: Case) -> float:
        spent = self.measuring.seconds_spent
        next_run = self.seconds_of(case)
        left = max(self._ends_at - spent, self._reserved + next_run)
        if not self._is_frontier:
            usual_run = (spent - self._began_at + next_run) / (self._runs + 1)
            left = max(left, (self._most_runs - self._runs) * usual_run)
        return min(left, self.measuring.limit.left)

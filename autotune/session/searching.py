"""The search of a session: keeps the runner busy with what the strategy proposes."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from autotune.core.decision import Decision
from autotune.core.run import Run
from autotune.core.values import key_of
from autotune.jobs.jobs import RunnableJob
from autotune.runners.scheduler import OutOfTime
from autotune.session.measuring import BRIEF, Measuring
from autotune.session.request import Request

if TYPE_CHECKING:
    from autotune.search.policies import Policy
    from autotune.search.tuner import Tuner

# When the first configurations all fail in one way, the fault is in the spec and not in the knobs.
_ALIKE_FAILURES = 5
# Under a time limit, at most this share of it is held back for the confirmation, which takes about this
# many runs of each of the best and the baseline.
_CONFIRMATION_SHARE, _CONFIRMATION_RUNS = 0.3, 10
# Every configuration may be a point of a frontier, and each has to run again.
_FRONTIER_SHARE, _FRONTIER_RUNS = 0.6, 3


class Search:
    """Of the `budget`, `spent` is used already. With nothing to choose, there is no tuner or policy."""

    def __init__(
        self,
        job: RunnableJob,
        request: Request,
        measuring: Measuring,
        tuner: "Tuner | None",
        policy: "Policy | None",
        budget: int,
        spent: int,
    ) -> None:
        self._job, self._request, self._measuring = job, request, measuring
        self._tuner, self._policy = tuner, policy
        self._budget, self._spent, self._repeats = budget, spent, 0
        self._baseline = job.space.complete(request.start)
        measuring.spare(self._baseline)
        self._best = measuring.best()
        self._begun = {key_of(each.config) for each in measuring.observations}
        self._reopened = measuring.open_questions()

    def run(self) -> str:
        """Gives the reason why it stopped."""
        dispatch = self._measuring.dispatch
        dispatch.held_back = self._confirmation_seconds()
        try:
            if not self._establish_reference():
                return "without a result of the default, no other result can be verified"
            return self._search()
        except OutOfTime:
            dispatch.abandon()
            return "the time is used up"
        finally:
            dispatch.held_back = 0.0

    def _default(self) -> Decision:
        return Decision(
            self._job.space.default, 1.0, True, ["it is the default, which the others are compared with"]
        )

    def _establish_reference(self) -> bool:
        measuring, default = self._measuring, self._default()
        if measuring.reference.needed and (measuring.reference.is_computed or measuring.approved(default)):
            for run in measuring.establish_reference():
                self._spent += key_of(run.config) not in self._begun
                self._begun.add(key_of(run.config))
                self._learn(run)
        return not measuring.reference.needed

    def _openings(self) -> Iterator[Decision]:
        """What runs before the strategy has its say."""
        for config in map(dict, self._request.first):
            if config in self._job.space and key_of(config) not in self._begun:
                yield Decision(config, 0.0, True, ["it was proposed before the session was interrupted"])
        for evidence in self._reopened if self._request.mode == "sweep" else ():
            # It has no result for this objective, so it takes from the budget like a new one.
            self._begun.remove(key_of(evidence.config))
            yield Decision(evidence.config, 0.0, True, ["its stored run was cut short, or failed only once"])

    def _search(self) -> str:
        dispatch, openings, default = self._measuring.dispatch, self._openings(), self._default()
        if (self._request.mode == "sweep" or not self._policy) and key_of(default.config) not in self._begun:
            self._start(default, reserve=True)
        while True:
            reason = self._reason_to_stop()
            if not reason and dispatch.has_room():
                if move := next(openings, None):
                    self._start(move, reserve=True)
                    continue
                if self._policy and not self._is_exhausted() and (move := self._policy.next()):
                    self._start(move, reserve=False)
                    continue
                reason = (self._policy and self._policy.stop_reason) or "nothing is left to try"
            if reason and not dispatch.busy:
                return "every configuration is measured" if self._is_exhausted() else reason
            for run in self._measuring.collect():
                self._learn(run)

    def _is_exhausted(self) -> bool:
        listed = self._job.space.listed
        return listed is not None and len(self._begun) >= len(listed)

    def _reason_to_stop(self) -> str:
        if max(self._spent, self._repeats) >= self._budget:
            return f"the budget of {self._budget} is used up"
        observations = self._measuring.observations
        if self._best is None and len(observations) >= _ALIKE_FAILURES and not self._request.exhaustive:
            failures = {(each.reason, each.output) if each.failed else None for each in observations}
            if len(failures) == 1 and (failure := failures.pop()) and failure[1]:
                return f"the first {len(observations)} configurations all failed in the same way"
        return ""

    def _start(self, move: Decision, *, reserve: bool) -> None:
        if not self._measuring.approved(move):
            if self._tuner:
                self._tuner.skip(move.config)
            return
        if reserve and self._tuner:
            self._tuner.reserve(move.config)
        if key_of(move.config) in self._begun:
            self._repeats += 1
        else:
            self._spent += 1
            self._begun.add(key_of(move.config))
        self._measuring.start(move.config, self._best, patient=self._request.exhaustive)

    def _learn(self, run: Run) -> None:
        if self._tuner:
            self._tuner.observe(run)
        measuring, objective = self._measuring, self._job.objective
        if self._best and key_of(self._best.config) == key_of(run.config):
            self._best = measuring.best()
        else:
            rivals = filter(None, (self._best, measuring.observations.of(run.config)))
            self._best = next(iter(objective.ranked(rivals)), None)
        measuring.dispatch.held_back = self._confirmation_seconds()

    def _confirmation_seconds(self) -> float:
        request = self._request
        if self._best is None or not request.seconds or not request.confirm:
            return 0.0
        if (objective := self._job.objective).several:
            points = objective.frontier(self._measuring.observations)
            return min(1.0 + _FRONTIER_RUNS * sum(map(_one_start, points)), request.seconds * _FRONTIER_SHARE)
        compared = (self._best, self._measuring.observations.of(self._baseline) or self._best)
        needed = 1.0 + _CONFIRMATION_RUNS * sum(run.telemetry.get("cost_seconds", 0.0) for run in compared)
        return min(needed, request.seconds * _CONFIRMATION_SHARE)


def _one_start(run: Run) -> float:
    """The seconds that it takes to measure it again, with no repeats."""
    return max(BRIEF, run.telemetry.get("cost_seconds", 0.0) - sum(run.samples[1:]))

"""Keeps the runner busy with the pairs of input and configuration that the tuner proposes."""

import time
from collections.abc import Sequence
from contextlib import ExitStack

from autotune.core.evidence import current_runs
from autotune.core.job import Job
from autotune.core.run import Run
from autotune.core.values import Config, Inputs, key_of
from autotune.jobs.data_files import noting_data_files
from autotune.jobs.environment import note_environment
from autotune.jobs.input_sets import joint_tuner
from autotune.jobs.jobs import RunnableJob
from autotune.runners.runner import Runner
from autotune.runners.scheduler import OutOfTime
from autotune.runners.watcher import Watcher
from autotune.session.many.lanes import Lane
from autotune.session.many.request import ManyInputs
from autotune.session.many.sharing import InputRunner, SharedRunner
from autotune.session.request import Request
from autotune.session.session import resume

_POLL_SECONDS = 0.2
# A table is timed against the default on at most this many inputs.
MOST_COMPARED = 12
# When so many references or pairs fail before anything has worked, the fault is in the spec.
_HOPELESS_INPUTS, _HOPELESS_PAIRS = 3, 12


class JointSearch:
    def __init__(
        self,
        jobs: Sequence[RunnableJob],
        many: ManyInputs,
        request: Request,
        runner: Runner,
        watcher: Watcher,
        budget: int,
    ) -> None:
        self._request, self._many, self._watcher, self.budget = request, many, watcher, budget
        self._shared, self._deadline = SharedRunner(runner), float("inf")
        self._jobs = {key_of(job.job.inputs): (job, w) for job, w in zip(jobs, many.weights, strict=True)}
        options = {"seed": request.seed, "one_config": many.one_config, "worst_case": many.worst_case}
        self.tuner = joint_tuner(jobs, many.weights, **options)
        self.lanes: dict[str, Lane] = {}
        # Closed once the runs are over, to note the data files that they read.
        self.noting = ExitStack()
        self._begun: set[str] = set()
        self._reopened: list[tuple[Lane, Config]] = []
        listed = [job.space.listed for job in jobs]
        self._covers_all = None not in listed and sum(len(each or ()) for each in listed) <= budget
        self._recall(jobs)

    def _recall(self, jobs: Sequence[RunnableJob]) -> None:
        stored: dict[Job, list[Run]] = {}
        for run in jobs[0].store.results(jobs[0].job.workload, [job.job for job in jobs]):
            stored.setdefault(run.job, []).append(run)
        for job in jobs:
            if current_runs(stored.get(job.job, ()), job.fingerprint) and not self._request.fresh:
                lane = self.lane(job.job.inputs)
                self.learn(lane.earlier)
                self._reopened += [(lane, e.config) for e in lane.measuring.open_questions() if e.unsettled]

    def lane(self, inputs: Inputs) -> Lane:
        if (key := key_of(inputs)) not in self.lanes:
            job, weight = self._jobs[key]
            measuring = resume(
                job, InputRunner(self._shared, inputs), self._watcher, fresh=self._request.fresh
            )
            measuring.dispatch.deadline = self._deadline
            self.lanes[key] = Lane(job, weight, measuring)
            if not self.lanes[key].earlier:
                note_environment(job)
                self.noting.enter_context(noting_data_files(job))
        return self.lanes[key]

    def end_by(self, deadline: float) -> None:
        self._deadline = deadline
        for lane in self.lanes.values():
            lane.measuring.dispatch.deadline = deadline

    def learn(self, runs: Sequence[Run]) -> None:
        for run in runs:
            self._begun.add(key_of([run.job.inputs, run.config]))
            self.tuner.observe(run)

    @property
    def spent(self) -> int:
        return len(self._begun)

    def can_pay(self, inputs: Inputs, *configs: Config) -> bool:
        new = {key_of([inputs, config]) for config in configs} - self._begun
        return not new or len(self._begun) + len(new) <= self.budget

    def _held_back(self) -> int:
        """Pairs that the confirmation will need and the search has not run."""
        if self._covers_all:
            return 0
        if not self._many.one_config:
            return min(len(self._jobs), MOST_COMPARED, self.budget // 8)
        leader = self.tuner.best()
        jobs = [job for job, _ in self._jobs.values()]
        pairs = {key_of([j.job.inputs, config]) for j in jobs for config in (leader, j.space.default)}
        return min(len(pairs - self._begun), self.budget // 2)

    def run(self) -> str:
        """Gives the reason why it stopped."""
        try:
            while True:
                # Twice, so that a retry starts before anything new does.
                for lane in [lane for lane in self.lanes.values() if lane.busy] * 2:
                    self.learn(lane.advance())
                if self._watcher.cancelled():
                    raise KeyboardInterrupt
                if time.monotonic() >= self._deadline:
                    raise OutOfTime
                busy = any(lane.busy for lane in self.lanes.values())
                if self._shared.runner.idle_nodes() or not busy:
                    if not (reason := self._start_next()):
                        continue
                    if not busy:
                        return reason
                self._shared.wait(_POLL_SECONDS)
        except OutOfTime:
            self.abandon()
            return "the time is used up"

    def abandon(self) -> None:
        for lane in self.lanes.values():
            lane.measuring.dispatch.abandon()

    def _start_next(self) -> str:
        """Gives the reason why nothing was started."""
        failed = [lane for lane in self.lanes.values() if lane.is_open and not lane.busy and not lane.usable]
        if len(failed) >= _HOPELESS_INPUTS and not any(lane.usable for lane in self.lanes.values()):
            return f"the default failed on the first {len(failed)} inputs, so nothing can be verified"
        results = self.tuner.grid.results
        if (count := sum(map(len, results.values()))) >= _HOPELESS_PAIRS and not self._request.exhaustive:
            evidence = (each for lane in self.lanes.values() for each in lane.measuring.observations)
            if not any(each.worked for each in evidence):
                return f"the first {count} pairs all failed"
        for lane in failed:
            self.tuner.give_up(lane.inputs)
        while self._reopened:
            lane, config = self._reopened.pop()
            if lane.usable:
                lane.start(config)
                return ""
        if len(self._begun) + self._held_back() >= self.budget:
            return "every pair is measured" if self._covers_all else f"the budget of {self.budget} is used up"
        if (asked := self._ask()) is None:
            return "the others have lost" if self._many.one_config else "nothing is left to try"
        lane, config = self.lane(asked[0]), asked[1]
        if lane.opening or not lane.is_open:
            self.tuner.release(*asked)
            if lane.opening:
                return "its input has no reference result yet"
            lane.open()
            config = lane.default
        elif config in lane.job.space:
            lane.start(config)
        else:
            self.tuner.skip(*asked)
            return ""
        self.tuner.reserve(lane.inputs, config)
        self._begun.add(key_of([lane.inputs, config]))
        return ""

    def _ask(self) -> tuple[Inputs, Config] | None:
        # The verdict needs them all, and meanwhile they keep a cluster busy.
        if self._many.one_config and 3 * len(self._jobs) <= self.budget:
            for key, (job, _) in self._jobs.items():
                if key not in self.lanes or not self.lanes[key].is_open:
                    return job.job.inputs, job.space.default
        return self.tuner.ask() or self._after_the_race()

    def _after_the_race(self) -> tuple[Inputs, Config] | None:
        if self._request.exhaustive or not self._request.early_stop:
            for lane in sorted(self.lanes.values(), key=lambda lane: len(lane.measuring.observations)):
                if lane.usable and (found := self.tuner.next_on(lane.inputs)):
                    return lane.inputs, found[0]
        return None

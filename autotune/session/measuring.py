"""Turns configurations into stored runs, within a time limit and despite lost nodes."""

import math
import time
from collections import Counter, deque
from dataclasses import replace
from typing import Any, Literal

from autotune.core.decision import Decision
from autotune.core.errors import AutotuneError
from autotune.core.run import Run, Status
from autotune.core.trial import Outcome
from autotune.core.values import Config, key_of
from autotune.jobs.jobs import OpenJob
from autotune.session.bench import Bench, Finished, Order
from autotune.session.watcher import Watcher

_POLL_SECONDS = 0.2
# A configuration that takes its node down this often is to blame after all.
_MOST_LOSSES = 3


class OutOfTime(Exception):
    pass


class Measuring:
    """Every result is checked against the reference, and stored before anyone hears of it."""

    def __init__(self, job: OpenJob, bench: Bench, watcher: Watcher) -> None:
        assert job.workload is not None
        self._job, self._bench, self._watcher, self._spec = job, bench, watcher, job.workload.spec
        self.deadline = math.inf
        self.phase: Literal["search", "confirm"] = "search"
        self.in_flight = 0
        self.seconds_spent = 0.0
        self._waiting: deque[Order] = deque()
        self._losses: Counter[str] = Counter()
        self._approvals: dict[str, bool] = {}
        self._reference_name = f"{job.job.key}-{job.fingerprint}-{key_of(job.space.default)}"
        self._expected: Any = job.store.document("references", self._reference_name)

    @property
    def default_is_reference(self) -> bool:
        verify = self._spec.verify
        return verify.reference is None if verify else self._spec.function is not None

    @property
    def needs_default_first(self) -> bool:
        return self.default_is_reference and self._expected is None

    def forget_reference(self) -> None:
        self._expected = None

    def approved(self, move: Decision) -> bool:
        key = key_of(move.config)
        if key not in self._approvals:
            with self._bench.paused():
                self._approvals[key] = self._watcher.approve(move)
        return self._approvals[key]

    def has_room(self) -> bool:
        return not self._waiting and self._bench.has_room()

    def start(self, config: Config, *, best_seconds: float | None = None, allowance: float = 1.0) -> None:
        if self._expected is None and self._spec.verify and self._spec.verify.reference:
            self._compute_reference()
        self._send(Order(config, self._expected, best_seconds, allowance))

    def _send(self, order: Order) -> None:
        self._waiting.append(order)
        self.in_flight += 1

    def collect(self) -> list[Run]:
        """Waits a moment, and gives the runs that ended. Raises KeyboardInterrupt or OutOfTime to stop."""
        return [self._record(done) for done in self._poll()]

    def measure(self, config: Config, *, allowance: float = 1.0) -> Run:
        """One run, while no other is in flight."""
        self.start(config, allowance=allowance)
        return self._record(self._wait())

    def abandon(self) -> None:
        self._waiting.clear()
        self.in_flight = 0
        self._bench.abandon()

    def keep_one_node(self) -> None:
        self.phase = "confirm"
        self._bench.keep_one_node()

    def _wait(self) -> Finished:
        while not (done := self._poll()):
            pass
        return done[0]

    def _poll(self) -> list[Finished]:
        if self._watcher.cancelled():
            raise KeyboardInterrupt
        if time.monotonic() >= self.deadline:
            raise OutOfTime
        while self._waiting and self._bench.has_room():
            order = self._waiting.popleft()
            if not order.reference:
                self._watcher.running(order.config, self.phase == "confirm")
            self._bench.start(order)
        ended = []
        for done in self._bench.finished(_POLL_SECONDS):
            if done.outcome is None:
                self._losses[key := key_of(done.order.config)] += 1
                if self._losses[key] < _MOST_LOSSES:
                    self._watcher.note(f"lost the trial on {done.node}; it runs again")
                    self._waiting.append(done.order)
                    continue
                reason = f"its node was lost each of the {_MOST_LOSSES} times that it ran"
                done = replace(done, outcome=Outcome(Status.CRASHED, reason=reason))
            self.in_flight -= 1
            ended.append(done)
        return ended

    def _compute_reference(self) -> None:
        self._send(Order(self._job.space.default, reference=True))
        outcome = self._wait().outcome
        assert outcome is not None
        if outcome.status != Status.OK:
            raise AutotuneError(
                f"the reference result cannot be computed: {outcome.reason}\n{outcome.output}".strip()
            )
        self._keep_reference(outcome.result)

    def _keep_reference(self, result: Any) -> None:
        self._expected = result
        self._job.store.save_document("references", self._reference_name, result)

    def _record(self, done: Finished) -> Run:
        outcome = done.outcome
        assert outcome is not None
        if self.needs_default_first and outcome.status == Status.OK:
            self._keep_reference(outcome.result or {"has_values": False})
        measured = {
            name: value
            for name, value in vars(outcome).items()
            if name not in ("result", "setup_fault", "units")
        }
        job = self._job
        run = Run(
            job.job,
            done.order.config,
            fingerprint=job.fingerprint,
            phase=self.phase,
            node=done.node,
            **measured,
        )
        job.store.add(run)
        self.seconds_spent += run.telemetry.get("cost_seconds", 0.0)
        self._watcher.measured(run, False)
        return run

"""One tuning session: resume, search, confirm, report."""

import math
import statistics
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from autotune.core.decision import Decision
from autotune.core.errors import InputError
from autotune.core.evidence import by_config
from autotune.core.finding import Finding
from autotune.core.objective import Objective
from autotune.core.run import Run
from autotune.core.space import MOST_LISTED
from autotune.core.values import Config, key_of
from autotune.jobs.jobs import OpenJob
from autotune.jobs.verdicts import current_verdict, save_verdict
from autotune.search.policies import make_policy
from autotune.session.bench import Bench
from autotune.session.confirm import Confirmation, Refused, unconfirmed
from autotune.session.measuring import Measuring, OutOfTime
from autotune.session.request import Request
from autotune.session.result import Result
from autotune.session.watcher import Watcher

DEFAULT_BUDGET = 30
# When the first runs all fail in one way, the fault is in the spec and not in the knobs.
_ALIKE_FAILURES = 5
_LEAST_CONFIRMATION_SECONDS = 20.0
# Under a time limit, at most this share of it is held back for the confirmation.
_CONFIRMATION_SHARE = 0.3


class Session:
    """`began` is when the request's time limit started, by `time.monotonic`."""

    def __init__(self, job: OpenJob, request: Request, bench: Bench, watcher: Watcher, began: float) -> None:
        self._job, self._request, self._watcher, self._began = job, request, watcher, began
        self._deadline = began + (request.seconds or math.inf)
        self._measuring = Measuring(job, bench, watcher)
        self._baseline = job.space.complete(request.start)
        self._budget = _budget(job, request)
        stored = [] if request.fresh else job.store.runs(job.job.workload, [job.job])
        stored = [run for run in stored if run.fingerprint == job.fingerprint and run.config in job.space]
        self._seconds_before = sum(run.telemetry.get("cost_seconds", 0.0) for run in stored)
        reusable: list[Run] = list(by_config(stored))
        if not any(run.ok for run in reusable):
            # Where nothing ever worked, the user has since mended something that no fingerprint sees.
            reusable = []
            self._measuring.forget_reference()
        self._runs = {key_of(run.config): run for run in reusable}
        self._reused = frozenset(run.id for run in reusable)
        self._best: Run | None = next(iter(job.objective.ranked(reusable)), None)
        self._tuner = job.tuner(request.seed, fresh=not reusable)
        self._started = len(reusable) if request.mode == "sweep" else 0
        self._stop_reason = ""

    def run(self) -> Result:
        self._watcher.started(self._job, self._budget)
        for run in self._runs.values():
            self._watcher.measured(run, True)
        finding, interrupted = None, False
        try:
            self._search()
            finding = self._confirm()
        except KeyboardInterrupt:
            interrupted, self._stop_reason = True, "interrupted"
        finally:
            self._measuring.abandon()
            self._job.store.seal()
        return self._result(
            finding or unconfirmed(list(self._runs.values()), self._job.objective), interrupted
        )

    def _search(self) -> None:
        self._measuring.deadline = self._search_deadline()
        try:
            if self._run_default():
                self._run_others()
        except OutOfTime:
            self._measuring.abandon()
            self._stop_reason = "the time is used up"

    def _run_default(self) -> bool:
        """Whether the search can go on."""
        default, measuring = self._job.space.default, self._measuring
        unmeasured = self._request.mode == "sweep" and key_of(default) not in self._runs
        if not unmeasured and not measuring.needs_default_first:
            return True
        if measuring.approved(
            Decision(default, 1.0, True, ["it is the default, which the others are compared with"])
        ):
            self._tuner.reserve(default)
            self._started += key_of(default) not in self._runs
            if measuring.needs_default_first:
                self._learn(measuring.measure(default))
            else:
                measuring.start(default)
        else:
            self._tuner.skip(default)
        if measuring.needs_default_first:
            self._stop_reason = "without a result of the default, no other result can be verified"
        return not measuring.needs_default_first

    def _run_others(self) -> None:
        request, measuring = self._request, self._measuring
        start = self._baseline if request.mode == "tune" else None
        early_stop = request.early_stop and not request.exhaustive
        policy = make_policy(request.mode, self._tuner, start=start, early_stop=early_stop)
        first = iter(request.first)
        while True:
            self._stop_reason = self._reason_to_stop()
            if not self._stop_reason and measuring.has_room():
                move = self._next_of(first) or policy.next()
                if move is not None:
                    self._start(move)
                    continue
                self._stop_reason = policy.stop_reason or "nothing is left to try"
            if self._stop_reason and not measuring.in_flight:
                return
            for run in measuring.collect():
                self._learn(run)

    def _next_of(self, configs: Iterator[Mapping[str, Any]]) -> Decision | None:
        taken = self._runs.keys() | set(map(key_of, self._tuner.pending))
        for config in configs:
            if config in self._job.space and key_of(config) not in taken:
                self._tuner.reserve(dict(config))
                return Decision(
                    dict(config), 0.0, True, ["it was proposed before the session was interrupted"]
                )
        return None

    def _reason_to_stop(self) -> str:
        listed = self._job.space.listed
        if listed is not None and len(self._runs) >= len(listed):
            return "every configuration is measured"
        if self._started >= self._budget:
            return f"the budget of {self._budget} is used up"
        if self._best is None and len(self._runs) >= _ALIKE_FAILURES and not self._request.exhaustive:
            runs = list(self._runs.values())
            if (
                not any(run.ok for run in runs)
                and len({(run.reason, run.output) for run in runs}) == 1
                and runs[0].output
            ):
                return f"the first {len(runs)} configurations all failed in the same way"
        return ""

    def _start(self, move: Decision) -> None:
        if not self._measuring.approved(move):
            self._tuner.skip(move.config)
            return
        self._started += 1
        self._measuring.start(move.config, best_seconds=self._best_seconds())

    def _best_seconds(self) -> float | None:
        """Only where wall time is the objective does a slow run mean a hopeless one."""
        workload, objective = self._job.workload, self._job.objective
        assert workload is not None
        timed = replace(objective, limits=()) == Objective() and "seconds" not in workload.spec.metrics
        return statistics.median(self._best.samples) if timed and self._best and self._best.samples else None

    def _learn(self, run: Run) -> None:
        self._runs[key_of(run.config)] = run
        self._tuner.observe(run)
        self._best = next(iter(self._job.objective.ranked(filter(None, (self._best, run)))), None)
        self._measuring.deadline = self._search_deadline()

    def _search_deadline(self) -> float:
        if self._best is None or not self._request.seconds or not self._request.confirm:
            return self._deadline
        compared = (self._best, self._runs.get(key_of(self._baseline), self._best))
        if key_of(self._best.config) == key_of(self._baseline):
            return self._deadline
        needed = 1.0 + 8 * sum(run.telemetry.get("cost_seconds", 0.0) for run in compared)
        return self._deadline - min(needed, self._request.seconds * _CONFIRMATION_SHARE)

    def _confirm(self) -> Finding | None:
        job, measuring = self._job, self._measuring
        if stored := self._standing_verdict():
            return stored
        if not self._request.confirm or self._best is None:
            return None
        measuring.deadline = self._deadline
        confirmation = Confirmation(
            measuring, job.objective, max(_LEAST_CONFIRMATION_SECONDS, measuring.seconds_spent / 2)
        )
        try:
            finding = confirmation.run(list(self._runs.values()), self._baseline)
        except (OutOfTime, Refused):
            return None
        finally:
            self._runs |= confirmation.fallen
        save_verdict(job, finding)
        return finding

    def _standing_verdict(self) -> Finding | None:
        """Nothing was learnt since the last confirmation, so there is no call to pay for another."""
        stored = current_verdict(self._job, self._job.objective)
        if stored is None or any(run.timestamp > stored.timestamp for run in self._runs.values()):
            return None
        baseline = stored.finding.baseline
        return stored.finding if self._runs and baseline and baseline.config == self._baseline else None

    def _result(self, finding: Finding, interrupted: bool) -> Result:
        job, runs = self._job, list(self._runs.values())
        return Result(
            job=job.job,
            objective=job.objective,
            verdict=finding.verdict,
            best=finding.best,
            baseline=finding.baseline or self._runs.get(key_of(self._baseline)),
            baseline_name="the default" if self._baseline == job.space.default else "the start",
            speedup=finding.speedup,
            runs=runs,
            reused=self._reused,
            pairs=finding.pairs,
            confirmed=finding.confirmed,
            interrupted=interrupted,
            stop_reason=self._stop_reason,
            command=job.launch_line(finding.best.config) if finding.best else None,
            importance=self._tuner.importance() if finding.verdict == "better" else {},
            closest=None if finding.best else job.objective.closest(runs),
            seconds_spent=self._seconds_before + self._measuring.seconds_spent,
        )


def _budget(job: OpenJob, request: Request) -> int:
    listed: list[Config] | None = job.space.listed
    if request.exhaustive and listed is None:
        raise InputError(
            f"--exhaustive needs a space of at most {MOST_LISTED:,} configurations; give a --budget instead"
        )
    # A time limit alone means "use that time".
    most = request.budget or (MOST_LISTED if request.exhaustive or request.seconds else DEFAULT_BUDGET)
    return most if listed is None else min(most, len(listed))

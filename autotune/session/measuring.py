"""Turns configurations into stored observations."""

import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

from autotune.core.decision import Decision
from autotune.core.doubts import Consequence
from autotune.core.errors import AutotuneError, InputError
from autotune.core.evidence import Evidence, Observations
from autotune.core.pace import Pace
from autotune.core.run import Run, Status
from autotune.core.trial import Outcome
from autotune.core.values import Config, describe_config, key_of
from autotune.jobs.jobs import RunnableJob
from autotune.measure.units import in_units
from autotune.runners.blame import Attempt
from autotune.runners.runner import Order, Runner
from autotune.runners.scheduler import Scheduler
from autotune.runners.watcher import Watcher
from autotune.search.cutoff import HOPELESS, PATIENT, Cutoff, is_time_alone, time_limit
from autotune.session.reference import Reference
from autotune.store.records import RunLog

# The seconds of repeats in a run that only adds to others. Separate starts tell more than repeats in one.
BRIEF = 0.1
# However short the best is, a run may stall for this long.
_STALL_SECONDS = 2.0
# A bound settles the matter while it is this many times the best, which may have been luck when it was set.
_RULED_OUT = 1.5


class Measuring:
    """Every result is checked against the reference, and stored before anyone hears of it.

    It goes on from the `earlier` runs, and adds to the job's series of that number.
    """

    def __init__(
        self,
        job: RunnableJob,
        runner: Runner,
        log: RunLog,
        watcher: Watcher,
        earlier: Sequence[Run] = (),
        series: int = 0,
    ) -> None:
        self._job, self.runner, self._log, self._watcher, self._series = job, runner, log, watcher, series
        self._earlier = {run.id for run in earlier}
        self._paid_by = job.objective.key
        self.observations = Observations(earlier)
        self._cutoff = Cutoff(job.objective, job.job.inputs, earlier, noisy=True)
        self._spared = {key_of(job.space.default)}
        self.reference = Reference(job, log, earlier)
        self.dispatch = Scheduler(
            runner, watcher, self.observations, self._as_run, self._working, self._control
        )
        self.phase: Literal["search", "confirm"] = "search"
        self.seconds_spent = 0.0
        # Failures of the set-up. They count in this session, and are not stored.
        self.unstored: list[Run] = []
        # Each metric's unit is the first that it was printed in, in this session or an earlier one.
        self._units_document = ("units", f"{job.job.workload}-{job.fingerprint}")
        self._units: dict[str, str] = log.document(*self._units_document) or {}
        self._approvals: dict[str, bool] = {}
        self._last_good_node = ""
        # What each configuration last reported while it ran. The best's is stored, for a sweep that resumes.
        self._progress_document = ("progress", job.version)
        kept = log.document(*self._progress_document) if earlier and self.follows_progress else None
        self._progress: dict[str, tuple[float, ...]] = {key: tuple(v) for key, v in (kept or {}).items()}

    def approved(self, move: Decision) -> bool:
        key = key_of(move.config)
        if key not in self._approvals:
            asked = time.monotonic()
            with self.runner.paused():
                self._approvals[key] = self._watcher.approve(move)
            # Waiting for a person uses none of the time limit.
            self.dispatch.deadline += time.monotonic() - asked
        return self._approvals[key]

    def establish_reference(self, allowance: float = 1.0) -> list[Run]:
        """Gives the runs of the default that it took. Afterwards `reference.needed` tells if that failed."""
        return [run for runs in self.reference_steps(allowance) for run in runs]

    def reference_steps(self, allowance: float = 1.0) -> Iterator[list[Run]]:
        """The same, a moment at a time, so that other jobs on the runner can go on meanwhile."""
        default, computed = self._job.space.default, self.reference.is_computed
        attempts: list[Attempt] = []
        while not (attempts if computed else self.reference.is_settled_by(attempts)):
            self.dispatch.send(Order(default, allowance=BRIEF if attempts else allowance, reference=computed))
            while self.dispatch.busy:
                attempts += (ended := self.dispatch.poll())
                # A result is recorded once it is known to be right or wrong.
                yield [self._record(attempt) for attempt in ended if not (attempt.run.ok or computed)]
        if not computed:
            yield list(map(self._record, self.reference.judged([a for a in attempts if a.run.ok])))
        elif (run := attempts[0].run).ok:
            self.reference.keep(attempts[0].result)
        else:
            raise AutotuneError(
                f"the reference result cannot be computed: {run.reason}\n{run.output}".strip()
            )

    def _attempts(self, order: Order) -> Iterator[Attempt]:
        self.dispatch.send(order)
        while self.dispatch.busy:
            yield from self.dispatch.poll()

    def start(self, config: Config, best: Run | None = None, *, patient: bool = False) -> None:
        """A run that is far slower than `best` is not repeated, and a hopeless one is cut short.

        Be `patient` when it matters by how much the losers lose.
        """
        cutoff, pace = self.cutoff(config, best, patient=patient), self._pace(config, patient=patient)
        self.dispatch.send(
            Order(config, self.reference.expected, self._wall_seconds(best), cutoff, pace=pace)
        )

    def describe(self, config: Config) -> str:
        return describe_config(config, self._job.space.default)

    def spare(self, baseline: Config) -> None:
        """Its runs are never cut short, since the others are compared with it."""
        self._spared.add(key_of(baseline))

    def cutoff(self, config: Config, best: Run | None, *, patient: bool = False) -> float | None:
        # Seconds that a job prints are not on the clock that would stop it.
        if key_of(config) in self._spared or "seconds" in self._job.workload.spec.metrics:
            return None
        seconds = self._cutoff.seconds(best, patient=patient)
        return seconds and max(seconds, seconds / HOPELESS + _STALL_SECONDS)

    @property
    def follows_progress(self) -> bool:
        objective, progress = self._job.objective, self._job.workload.spec.progress
        return progress is not None and objective.metrics == [progress.metric]

    def _pace(self, config: Config, *, patient: bool = False) -> Pace | None:
        """That of the best run whose steps are known."""
        if not self.follows_progress or key_of(config) in self._spared:
            return None
        goal = self._job.objective
        ranked = goal.ranked(each for each in self.observations if key_of(each.config) in self._progress)
        if not ranked or (result := ranked[0].metrics[goal.metric]) <= 0:
            return None
        values, seconds = self._progress[key_of(ranked[0].config)], statistics.median(ranked[0].samples)
        return Pace(goal.metric, goal.maximize, values, result, seconds, self._cutoff.factor(patient=patient))

    def _wall_seconds(self, run: Run | None) -> float | None:
        """None unless wall time is the objective: only then does a slow run mean a hopeless one."""
        timed = is_time_alone(self._job.objective) and "seconds" not in self._job.workload.spec.metrics
        return statistics.median(run.samples) if timed and run and run.samples else None

    def collect(self) -> list[Run]:
        """Waits a moment, and gives the runs that ended. Raises KeyboardInterrupt or OutOfTime to stop."""
        return list(map(self._record, self.dispatch.poll()))

    def measure(self, config: Config, *, allowance: float = BRIEF, cutoff: float | None = None) -> Run:
        """One more observation, while no other is in flight. It is a failure only if retries were too."""
        known = self.observations.of(config)
        pace = self._pace(config) if known and known.status == Status.PRUNED else None
        order = Order(config, self.reference.expected, cutoff=cutoff, allowance=allowance, pace=pace)
        runs = map(self._record, self._attempts(order))
        return max(
            (run for run in runs if key_of(run.config) == key_of(config)),
            key=lambda run: (run.ok, run.timestamp),
        )

    def run_once(self, config: Config) -> Run:
        """For a caller who wants the job done, not timed: it is neither repeated nor tried again."""
        runs = self.establish_reference(0) if self.reference.needed else []
        if runs and (self.reference.needed or key_of(config) == key_of(runs[-1].config)):
            return max(runs, key=lambda run: run.ok != self.reference.needed)
        self.dispatch.retries = False
        return self.measure(config, allowance=0)

    def best(self) -> Run | None:
        return next(iter(self._job.objective.ranked(self.observations)), None)

    def open_questions(self) -> list[Evidence]:
        """Configurations whose failure may be chance, or whose bound does not rule them out."""
        evidence, best, goal = list(self.observations), self.best(), self._job.objective
        good_nodes = {run.node for each in evidence for run in each.worked}
        limit = time_limit(goal, self._job.job.inputs)

        def is_ruled_out(bound: Evidence) -> bool:
            if bound.metrics.get("seconds", 0.0) > limit:
                return True
            if best is None or min(each.metrics.get(goal.metric, 0.0) for each in (best, bound)) <= 0:
                return False
            behind = (bound.metrics[goal.metric] / best.metrics[goal.metric]) ** (-1 if goal.maximize else 1)
            is_repeated = len(bound.observations) > 1
            if self.follows_progress:
                # One slow start may be chance, unless no noise is that large.
                return behind > (_RULED_OUT if is_repeated else PATIENT)
            # A node on which nothing ever ended may be to blame.
            trusted = bound.node in good_nodes or is_repeated
            return trusted and self._wall_seconds(best) is not None and behind > _RULED_OUT

        return [e for e in evidence if e.unsettled or (e.status == Status.PRUNED and not is_ruled_out(e))]

    def block_of(self, run: Run) -> str | None:
        """None for a run of this session on the node that is in use; see `Standings`."""
        if run.id in self._earlier:
            return "earlier"
        return None if run.node == self._last_good_node else run.node

    def begin_confirming(self) -> None:
        self.phase, self.dispatch.confirming = "confirm", True
        self.runner.keep_one_node(self._last_good_node)

    def _working(self) -> list[Config]:
        """A control is one more sample too, so the leaders come first. Only what is approved may run."""
        objective = self._job.objective
        known = [
            e for e in self.observations if objective.measured(e) and self._approvals.get(key_of(e.config))
        ]
        return [evidence.config for evidence in sorted(known, key=objective.loss)]

    def _control(self, config: Config) -> Order:
        return Order(config, self.reference.expected, allowance=BRIEF)

    def _as_run(self, config: Config, outcome: Outcome, node: str) -> Run:
        known = len(self._units)
        outcome = self.reference.checked(config, in_units(outcome, self._units))
        if len(self._units) > known:
            self._log.save_document(*self._units_document, self._units)
        if outcome.progress:
            self._progress[key_of(config)] = outcome.progress
        measured = {name: value for name, value in vars(outcome).items() if name in Run.__dataclass_fields__}
        return Run(
            self._job.job,
            config,
            fingerprint=self._job.fingerprint,
            phase=self.phase,
            node=node,
            series=self._series,
            paid_by=self._paid_by,
            **measured,
        )

    def _record(self, attempt: Attempt) -> Run:
        run = attempt.run
        for doubt in run.doubts:
            if doubt.consequence == Consequence.REFUSED_SWEEP:
                # Such a run did not time the job, so it is not stored.
                raise InputError(doubt.text)
        known = self.observations.of(run.config)
        if known and known.worked:
            run = replace(run, phase="confirm")
        if attempt.setup_fault:
            self.unstored.append(run)
        else:
            self._log.add(run)
        self.observations.add(run)
        self._cutoff.add(run)
        if self.follows_progress and (key := key_of(run.config)) in self._progress:
            best = self.best()
            if best and key_of(best.config) == key:
                self._log.save_document(*self._progress_document, {key: self._progress[key]})
        self._last_good_node = run.node if run.ok else self._last_good_node
        self.seconds_spent += run.telemetry.get("cost_seconds", 0.0)
        self._watcher.measured(run, False)
        return run

"""Turns cases into stored runs, on any of a session's inputs."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Literal

from autotune.core.case import Case
from autotune.core.decision import Decision
from autotune.core.doubts import Consequence
from autotune.core.errors import AutotuneError, InputError
from autotune.core.evidence import Evidence, current_runs
from autotune.core.run import Run
from autotune.core.secrets import masked
from autotune.core.trial import Outcome
from autotune.core.values import Config, Inputs, describe_config, key_of
from autotune.jobs.jobs import RunnableJob
from autotune.runners.blame import Attempt
from autotune.runners.runner import Order, Runner
from autotune.runners.scheduler import Scheduler
from autotune.runners.time_limit import TimeLimit
from autotune.runners.watcher import Watcher
from autotune.session.job_state import BRIEF, JobState, units_name
from autotune.session.proxies import Proxy
from autotune.session.ramps import counts_as_measured
from autotune.store.records import RunLog


class Measuring:
    """Every result is checked against its input's reference, and stored before anyone hears of it.

    The `jobs` differ in their inputs alone. It goes on from their `earlier` runs. New runs join the series
    of those, or else the `series` of that number. They belong to the sweep whose id is `paid_by`.
    Cases may also run on a `proxy`, which is none of the `jobs`, and has no part in the `results`.
    """

    def __init__(
        self,
        jobs: Sequence[RunnableJob],
        runner: Runner,
        log: RunLog,
        watcher: Watcher,
        earlier: Sequence[Run] = (),
        *,
        series: int = 0,
        paid_by: str = "",
        limit: TimeLimit | None = None,
        proxy: Proxy | None = None,
    ) -> None:
        self.jobs = jobs
        earlier = [run for run in earlier if counts_as_measured(run, jobs[0])]
        self.proxy = proxy
        self.objective = jobs[0].objective
        self.runner = runner
        self.watcher = watcher
        self.earlier = earlier
        self.limit = limit or TimeLimit()
        self.scheduler = Scheduler(runner, watcher, self, self.limit)
        self.seconds_spent = 0.0
        # Failures of the set-up. They count in this session, and are not stored.
        self.unstored: list[Run] = []
        self._log = log
        self._series = series
        self._earlier_series = {run.job: run.series for run in earlier}
        self._paid_by = paid_by
        self._phase: Literal["search", "confirm"] = "search"
        self._is_trimming = False
        self._earlier_ids = {run.id for run in earlier}
        self._units: dict[str, str] = log.document("units", units_name(jobs[0])) or {}
        self._approvals: dict[str, bool] = {}
        self._listeners: list[Callable[[Run], None]] = []
        self._last_good_node = ""
        # For each input whose reference is being established, the default's attempts so far.
        self._openings: dict[JobState, list[Attempt]] = {}
        self._opened: set[JobState] = set()

        self._jobs = {key_of(job.job.inputs): job for job in jobs}
        by_input: dict[str, list[Run]] = {}
        for run in earlier:
            by_input.setdefault(key_of(run.job.inputs), []).append(run)
        self._states = {
            key: JobState(self._jobs[key], log, own, self._units) for key, own in by_input.items()
        }
        if proxy:
            self._states[key_of(proxy.job.job.inputs)] = JobState(proxy.job, log, proxy.earlier, self._units)
            self._earlier_series[proxy.job.job] = proxy.series

    @classmethod
    def adding_to(cls, job: RunnableJob, runner: Runner, watcher: Watcher) -> "Measuring":
        """For runs outside any sweep, which add to the job's current ones."""
        stored = current_runs(job.store.runs(job.job.workload, [job.job]), job.fingerprint)
        earlier = [run for run in stored if run.config in job.space] if any(run.ok for run in stored) else []
        series = stored[0].series + 1 if stored else 0
        return cls([job], runner, job.store, watcher, earlier, series=series)

    def on(self, inputs: Inputs) -> JobState:
        key = key_of(inputs)
        if key not in self._states:
            self._states[key] = JobState(self._jobs[key], self._log, (), self._units)
        return self._states[key]

    def is_proxy(self, inputs: Inputs) -> bool:
        return self.proxy is not None and key_of(inputs) == key_of(self.proxy.job.job.inputs)

    @property
    def first(self) -> JobState:
        return self.on(self.jobs[0].job.inputs)

    @property
    def visited(self) -> list[JobState]:
        """The real inputs on which something has run."""
        states = self._states.values()
        return [state for state in states if len(state.observations) and not self.is_proxy(state.inputs)]

    @property
    def results(self) -> list[Evidence]:
        """What the runs of each case add up to."""
        return [result for state in self.visited for result in state.observations]

    @property
    def has_no_rival(self) -> bool:
        """Whether only one configuration has run on each input, although there are others."""
        sizes = [state.job.space.listed for state in self.visited]
        has_others = any(listed is None or len(listed) > 1 for listed in sizes)
        return has_others and all(len(state.observations) == 1 for state in self.visited)

    def result(self, case: Case) -> Evidence | None:
        return self.on(case.inputs).observations.of(case.config)

    def describe(self, config: Config) -> str:
        return describe_config(config, self.jobs[0].space.default)

    def subscribe(self, listener: Callable[[Run], None]) -> None:
        """Calls it with each new run, once that is stored."""
        self._listeners.append(listener)

    def approved(self, move: Decision) -> bool:
        key = key_of(move.config)
        if key not in self._approvals:
            # Waiting for a person uses none of the time limit.
            with self.limit.paused(), self.runner.paused():
                self._approvals[key] = self.watcher.approve(move)
        return self._approvals[key]

    def begin_confirming(self) -> None:
        self._phase = "confirm"
        self.scheduler.begin_confirming(self._last_good_node)

    @contextmanager
    def trimming(self) -> Iterator[None]:
        """What runs in the block is no part of the search, even if it never ran before."""
        self._is_trimming = True
        try:
            yield
        finally:
            self._is_trimming = False

    def verification(self, cases: Sequence[Case]) -> tuple[bool, str]:
        """Whether the output of them all was verified, and a sentence about the first that was not."""
        found = [self.on(case.inputs).reference.verification(case.config) for case in cases]
        return min(found, key=lambda each: each[0], default=(False, ""))

    def block_of(self, run: Run) -> str | None:
        """None for a run of this session on the node that is in use; see `stats.scores`."""
        if run.id in self._earlier_ids:
            return "earlier"
        return None if run.node == self._last_good_node else run.node

    # The reference

    def needs_opening(self, state: JobState) -> bool:
        return state.reference.needed and state not in self._opened

    def is_opening(self, state: JobState) -> bool:
        return state in self._openings

    def has_no_reference(self, state: JobState) -> bool:
        """Whether the default gave no result to verify the others by, so that nothing can run there."""
        return state.reference.needed and state in self._opened and state not in self._openings

    def open(self, state: JobState, allowance: float = 1.0) -> None:
        """Begins to establish an input's reference. `collect` sees that through."""
        self._opened.add(state)
        self._openings[state] = []
        self._send_default(state, allowance)

    def establish_reference(self, state: JobState, allowance: float = 1.0) -> bool:
        """Waits until the input has its reference, if it needs one. False if it cannot get one."""
        if self.needs_opening(state):
            self.open(state, allowance)
        while self.is_opening(state):
            self.collect()
        return not state.reference.needed

    def _send_default(self, state: JobState, allowance: float) -> None:
        is_computed = state.reference.is_computed
        leads = state.leads(state.default)
        self.scheduler.send(
            Order(state.default, allowance=allowance, reference=is_computed, inputs=state.inputs, leads=leads)
        )

    def _advance_opening(self, state: JobState) -> list[Run]:
        attempts = self._openings[state]
        reference = state.reference
        if reference.is_computed:
            del self._openings[state]
            run = attempts[0].run
            if not run.ok:
                raise AutotuneError(
                    f"the reference result cannot be computed: {run.reason}\n{run.output}".strip()
                )
            reference.keep(attempts[0].result)
            return []
        if not reference.is_settled_by(attempts):
            self._send_default(state, BRIEF)
            return []
        del self._openings[state]
        # Each was stored as it ended, so that a kill loses none. What proved wrong is now stored as such.
        judged = reference.judged([attempt for attempt in attempts if attempt.run.ok])
        wrong = [attempt.run for attempt in judged if not attempt.run.ok]
        return [self._record(Attempt(replace(run, id=uuid.uuid4().hex))) for run in wrong]

    # Running

    def start(self, case: Case, *, patient: bool = False) -> None:
        """Starts a run of the search, which `collect` gives later."""
        order = self.on(case.inputs).search_order(case.config, patient=patient)
        self.scheduler.send(replace(order, allowance=BRIEF) if self.is_proxy(case.inputs) else order)

    def collect(self) -> list[Run]:
        """Waits a moment, and gives the runs that ended. Raises KeyboardInterrupt or OutOfTime to stop."""
        runs = []
        for attempt in self.scheduler.poll():
            state = self.on(attempt.run.job.inputs)
            if state in self._openings:
                self._openings[state].append(attempt)
                if state.reference.is_computed:
                    continue
            runs.append(self._record(attempt))
        for state in list(self._openings):
            if not self.scheduler.is_busy_with(Case(state.inputs, state.default)):
                runs += self._advance_opening(state)
        return runs

    def measure(
        self,
        case: Case,
        *,
        allowance: float = BRIEF,
        cut: bool = False,
        retry: bool = True,
        cutoff: float | None = None,
    ) -> Run:
        """Runs the case once more, while no other is in flight. It is a failure only if retries were too."""
        state = self.on(case.inputs)
        if state.must_wait_for_default(case.config):
            self.measure(Case(case.inputs, state.default))
        order = state.repeat_order(case.config, allowance=allowance, cut=cut)
        self.scheduler.send(replace(order, cutoff=cutoff) if cutoff else order, retry=retry)
        runs: list[Run] = []
        while self.scheduler.busy:
            runs += [run for run in self.collect() if Case.of(run) == case]
        return max(runs, key=lambda run: (run.ok, run.timestamp))

    def run_once(self, config: Config) -> Run:
        """For a caller who wants the job done, not timed: it is neither repeated nor tried again."""
        state = self.first
        if state.reference.needed:
            is_established = self.establish_reference(state, 0)
            default = state.observations.of(state.default)
            if default and not is_established:
                return default.failures[-1]
            if default and not state.reference.is_computed and key_of(config) == key_of(state.default):
                return default.worked[-1]
        return self.measure(Case(state.inputs, config), allowance=0, retry=False)

    def abandon(self) -> None:
        """Ends what is running."""
        self._opened -= self._openings.keys()
        self._openings.clear()
        self.scheduler.abandon()

    def _record(self, attempt: Attempt) -> Run:
        run = attempt.run
        is_on_proxy = self.is_proxy(run.job.inputs)
        for doubt in run.doubts:
            if doubt.consequence == Consequence.REFUSED_SWEEP:
                # Such a run did not time the job, so it is not stored.
                raise InputError(f"on the proxy: {doubt.text}" if is_on_proxy else doubt.text)
        state = self.on(run.job.inputs)
        run = state.beside_default(run)
        known = state.observations.of(run.config)
        # The first run of a case is listed among the search's, whenever it was made.
        is_repeat = known and (known.worked or self._phase == "confirm")
        run = replace(run, phase="confirm" if is_repeat or self._is_trimming else "search")
        if not attempt.setup_fault:
            self._log.add(run)
        elif not is_on_proxy:
            self.unstored.append(run)
        state.add(run)
        if run.ok:
            self._last_good_node = run.node
        self.seconds_spent += run.telemetry.get("cost_seconds", 0.0)
        for listener in self._listeners:
            listener(run)
        if is_on_proxy:
            self.watcher.measured_on_proxy(run)
        else:
            self.watcher.measured(run, False)
        return run

    # The scheduler's ledger

    def as_run(self, case: Case, outcome: Outcome, node: str) -> Run:
        run = self.on(case.inputs).as_run(case.config, outcome, node)
        return replace(
            masked(run), series=self._earlier_series.get(run.job, self._series), paid_by=self._paid_by
        )

    def controls(self) -> list[Case]:
        """A control is one more sample too, so the leaders come first. Only what is approved may run."""
        usable = [
            result
            for state in self._states.values()
            if not state.reference.needed
            for result in state.observations
            if self.objective.measured(result) and self._approvals.get(key_of(result.config))
        ]
        return list(map(Case.of, sorted(usable, key=self.objective.loss)))

    def control_order(self, case: Case) -> Order:
        return self.on(case.inputs).repeat_order(case.config)

    def may_be_chance(self, case: Case, failures: Sequence[Run]) -> bool:
        return self.on(case.inputs).may_be_chance(case.config, failures)

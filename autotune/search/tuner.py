"""Ask and tell: which configuration to run next, from this job's runs and from recorded ones."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from autotune.core.decision import Decision
from autotune.core.errors import InputError
from autotune.core.evidence import series_to_join
from autotune.core.job import Job
from autotune.core.run import Run, Status
from autotune.core.values import Config, key_of, plain
from autotune.measure.machine import this_machine
from autotune.models.file_sizes import measure_sizes, record_sizes
from autotune.models.history import History, read_history
from autotune.models.learned import Learned, load_learned
from autotune.models.threads import one_blas_thread
from autotune.search import estimates, insight, system1, system2
from autotune.search.beliefs import Beliefs
from autotune.search.cutoff import Cutoff
from autotune.search.estimates import Estimate
from autotune.search.stepper import Aim, Stepper, Worth
from autotune.search.told import read_told
from autotune.space.space import Space
from autotune.stats.objective import Objective
from autotune.store.job_spaces import save_job_space
from autotune.store.records import WorkloadRecord
from autotune.store.store import Store

log = logging.getLogger(__name__)
_MOST_CONFIGS_DECLARED = 1_000


class Tuner:
    """Tunes one job: a workload with given inputs on one kind of machine (by default, this one).

    With a `workload` name, results are stored, and that workload's other jobs guide the search. The job's
    own stored runs with the same `fingerprint` count as measured and are not offered again, unless `fresh`.
    Its earlier series guide the search too, unless `own_history` is false.
    Without a name, nothing is read or written. With `noisy`, `ask` may offer a configuration again.
    With a `folder`, an input that names a file from there is known by its size too.
    Use one Tuner from one thread at a time.
    """

    def __init__(
        self,
        space: Space | Mapping[str, Any],
        workload: str | None = None,
        inputs: Mapping[str, Any] | None = None,
        machine: str | None = None,
        seed: int = 0,
        *,
        objective: Objective | Sequence[Objective] | None = None,
        fingerprint: str = "",
        store: Store | None = None,
        fresh: bool = False,
        own_history: bool = True,
        noisy: bool = False,
        folder: Path | None = None,
    ) -> None:
        self.objective = Objective() if objective is None else Objective.of(objective)
        self.space = space if isinstance(space, Space) else Space(space)
        self.fingerprint = fingerprint
        self._seed = seed
        self.objective = replace(self.objective, optional=self.space.optional)
        inputs = {name: plain(value) for name, value in (inputs or {}).items()}
        self.job = Job(workload or "", inputs, machine or this_machine().name)
        self._store = (store or Store()) if workload else None
        self._unrecorded_sizes = measure_sizes(inputs, folder) if folder and self._store else {}
        history = History()
        if self._store:
            history = read_history(
                self._store,
                self.job,
                fingerprint,
                fresh=fresh,
                own_history=own_history,
                sizes=self._unrecorded_sizes,
            )
        learned = load_learned(self._store) if self._store else Learned()
        with one_blas_thread():
            self.beliefs = Beliefs(self.space, self.job, self.objective, history, learned, noisy=noisy)
        self._pending: dict[int, Config] = {}
        self.skipped: set[int] = set()
        self._declared = False
        self._fresh = fresh
        self._warned: set[str] = set()

    @cached_property
    def _stepper(self) -> Stepper:
        return Stepper(self.beliefs, self._seed)

    @property
    def runs(self) -> list[Run]:
        """This job's results so far: for each configuration, what its runs add up to."""
        return list(self.beliefs.runs)

    @property
    def pending(self) -> list[Config]:
        """What was asked or reserved, and not yet told."""
        return list(self._pending.values())

    @property
    def has_untried(self) -> bool:
        return self._stepper.has_untried

    def is_free(self, config: Config) -> bool:
        """Whether it has not run, is not running, and was not skipped."""
        return not self._stepper.is_taken(int(self.beliefs.ids_of([config])[0]))

    def ask(self) -> Config | None:
        """The configuration to run next; None when nothing is left. Several may be outstanding.

        It is an untried one, unless the Tuner is `noisy` and another sample of an old one is worth more.
        """
        return self.next_config(repeats=self.beliefs.observed.noisy)

    @one_blas_thread()
    def next_config(
        self,
        *,
        repeats: bool,
        when_all_tried: bool = True,
        by_cost: bool = False,
        exploring: bool = False,
        weight: Worth | None = None,
    ) -> Config | None:
        """As `ask`, for a strategy that decides itself whether a configuration may be sampled again.

        The last three are those of an `Aim`.
        """
        config = self._stepper.choose(self.pending, Aim(by_cost, exploring, weight))
        if repeats and (config is not None or when_all_tried):
            config = self._stepper.repeat(config, [*self._pending, *self.skipped]) or config
        if config is None:
            return None
        self.reserve(config)
        return dict(config)

    @one_blas_thread()
    def best(self) -> Config | None:
        """The configuration to use now, judged on all the evidence; None while none is valid.

        With several objectives, it is the best in the first.
        """
        best = self.beliefs.best
        return None if best is None else dict(best.config)

    def frontier(self) -> list[dict[str, Any]]:
        """[{config, metrics}] of the valid configurations that no other beats in every objective.

        The best in the first objective comes first. Metrics are medians of all that was told.
        """
        points = self.objective.frontier(self.beliefs.runs)
        return [{"config": dict(point.config), "metrics": dict(point.metrics)} for point in points]

    @one_blas_thread()
    def cutoff(self) -> float | None:
        """The seconds after which the next run is not worth finishing; tell those with `status="pruned"`.

        It is about twice the best time, or twice a limit on `seconds`, and more where runs vary. None until a
        run has worked, or when a slow run could still be the answer.
        """
        runs = (run for evidence in self.beliefs.runs for run in evidence.observations)
        rule = Cutoff(self.objective, self.job.inputs, runs, noisy=self.beliefs.observed.noisy)
        return rule.seconds(self.beliefs.best)

    def tell(
        self,
        config: Mapping[str, Any],
        value: float | Sequence[float | None] | None,
        *,
        metrics: Mapping[str, float] | None = None,
        status: Status | str | None = None,
    ) -> None:
        """Records one more run: the objective's value (by default, seconds), or None or NaN for a failure.

        With several objectives, `value` holds one for each, in their order. `metrics` are whatever else was
        measured, such as those that the objective's limits read. With `status="pruned"`, the run was stopped
        early, and the value is only what it had reached.
        """
        config = self.space.whole(config)
        status, numbers = read_told(self.objective, value, metrics, status, self._warn)
        run = Run(self.job, config, status, numbers, fingerprint=self.fingerprint, series=self.series)
        if self.objective.of_default:
            default = run if config == self.space.default else self.beliefs.run_of(self.space.default)
            run = self.objective.beside(run, default)
            if default is None:
                self._warn("a limit reads the default's metrics, so tell the default's run before any other")
        if run.ok and (unread := self.objective.names - {*numbers, *self.space.knobs, *self.job.inputs}):
            self._warn(f"a run without {min(unread)} counts as breaking its limit; pass it in `metrics`")
        if self._store is not None:
            if not self._declared:
                self._declare(self._store)
            self._store.add(run)
        self.observe(run)

    @cached_property
    def series(self) -> int:
        """The series that told runs join: the job's current one, or the next when `fresh`."""
        if self._store is None:
            return 0
        stored = self._store.results(self.job.workload, [self.job])
        return series_to_join(stored, self.fingerprint, fresh=self._fresh)

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            log.warning("%s", message)

    def _declare(self, store: Store) -> None:
        """So that `autotune predict` knows what was never tried. A long list is left to the recorded runs."""
        self._declared = True
        stated = self.space.to_json()
        space = None if len(stated["configs"] or ()) > _MOST_CONFIGS_DECLARED else stated
        save_job_space(store, self.job, space)
        if (record := store.workload(self.job.workload)) is None:
            store.save_workload(WorkloadRecord(self.job.workload, self.objective, space))
        elif space and record.space and key_of(space) != key_of(record.space):
            store.save_workload(replace(record, space=space))

    def observe(self, run: Run) -> None:
        """Learns from one more run of this job without recording it."""
        if run.config not in self.space:
            self.space.complete(run.config)
            raise InputError(f"a run needs a value for each of the knobs {', '.join(self.space.knobs)}")
        self.beliefs.add(run)
        if self._store and self._unrecorded_sizes:
            record_sizes(self._store, self.job, self._unrecorded_sizes)
            self._unrecorded_sizes = {}
        self._pending.pop(self._take(run.config), None)

    @one_blas_thread()
    def _take(self, config: Config) -> int:
        ids = self.beliefs.ids_of([config])
        self._stepper.take(ids)
        return int(ids[0])

    def reserve(self, config: Config) -> None:
        """The caller is running this configuration by its own choice."""
        self._pending[self._take(config)] = dict(config)

    def release(self, config: Config) -> None:
        """An asked configuration will not be told, and may be offered again."""
        identity = int(self.beliefs.ids_of([config])[0])
        if self._pending.pop(identity, None) is not None and self.beliefs.run_of(config) is None:
            self._stepper.give_back(identity)

    def skip(self, config: Config) -> None:
        """Never offers this configuration, and learns nothing about it."""
        self.skipped.add(identity := self._take(config))
        self._pending.pop(identity, None)

    @one_blas_thread()
    def predict(self) -> Decision:
        """System 1's pick. Its confidence is the probability that it is within 5% of the best."""
        return system1.pick(self.beliefs).decision

    @one_blas_thread()
    def decide(self, config: Mapping[str, Any]) -> Decision:
        """System 2's next single change from `config`, or stop; the options' probabilities sum to 1."""
        start = self.space.complete(config)
        options = system2.weigh_options(self.beliefs, start, frozenset(self.skipped))
        return system2.decide(self.beliefs, start, options)

    @one_blas_thread()
    def estimate(self, configs: Sequence[Mapping[str, Any]]) -> list[Estimate]:
        return estimates.estimate(self.beliefs, list(map(self.space.complete, configs)))

    @one_blas_thread()
    def compare(self, a: Mapping[str, Any], b: Mapping[str, Any]) -> float | None:
        """The probability that `a` is better than `b`; None when nothing is known."""
        return estimates.compare(self.beliefs, self.space.complete(a), self.space.complete(b))

    @one_blas_thread()
    def explain(self, config: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """What the models make of `config` (by default, of System 1's pick), as JSON.

        members: [{pick, relative_speed}], the ensemble's eight; none without history.
        jobs: [{workload, inputs, machine, runs, weight, best, measured, relative_speed}], most alike first.
        Its `best` ran there, and its `relative_speed` is an estimate unless `config` was `measured` there.
        step_model: {options, inputs, layers: [{name, activations}]}, with a row of activations for each
        option; None until `learn` has trained it.
        """
        return insight.explain(
            self.beliefs, self.predict().config if config is None else self.space.complete(config)
        )

    @one_blas_thread()
    def importance(self) -> dict[str, float]:
        """{knob: its share of the variation in this job's runs}, largest first; empty with too few runs."""
        return insight.importance(self.beliefs)

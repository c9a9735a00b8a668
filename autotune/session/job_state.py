"""What a session knows about one of its inputs: the runs so far, and what the next run is held to."""

import statistics
from collections.abc import Sequence
from dataclasses import replace

from autotune.core.curve import Leads
from autotune.core.doubts import DoubtKind
from autotune.core.evidence import Evidence, Flakiness, Observations, summarise
from autotune.core.pace import Pace
from autotune.core.run import Run, Status
from autotune.core.secrets import masked
from autotune.core.trial import Outcome
from autotune.core.values import Config, key_of
from autotune.jobs.jobs import RunnableJob
from autotune.measure.server.bottleneck import OWN_LOAD_IS_SLOW
from autotune.measure.units import in_units
from autotune.runners.runner import Order
from autotune.search.cutoff import HOPELESS, PATIENT, Cutoff, is_time_alone, time_limit
from autotune.session.ramps import leads_for
from autotune.session.reference import Reference
from autotune.store.records import RunLog

# The seconds of repeats in a run that only adds to others. Separate starts tell more than repeats in one.
BRIEF = 0.1
# However short the best is, a run may stall for this long.
_STALL_SECONDS = 2.0
# A bound settles the matter while it is this many times the best, which may have been luck when it was set.
_RULED_OUT = 1.5


class JobState:
    """It goes on from the `earlier` runs of the job. `units` is shared by all the inputs of a session."""

    def __init__(self, job: RunnableJob, log: RunLog, earlier: Sequence[Run], units: dict[str, str]) -> None:
        self.job = job
        self.inputs = job.job.inputs
        self.default = job.space.default
        self.observations = Observations(job.objective.beside_default(earlier, self.default))
        self.reference = Reference(job, log, earlier)
        # The keys of the configurations that gave a wrong result.
        self.wrong = {key_of(run.config) for run in earlier if run.status == Status.WRONG_RESULT}
        self._log = log
        self._units = units
        self._cutoff = Cutoff(job.objective, self.inputs, earlier, noisy=True)
        self._spared = {key_of(self.default)}
        self._best = self._best_of(list(self.observations))
        # What each configuration last reported while it ran. The best's is stored, for a sweep that goes on.
        kept = log.document("progress", job.version) if earlier and self.follows_progress else None
        self._progress: dict[str, tuple[float, ...]] = {key: tuple(v) for key, v in (kept or {}).items()}

    @property
    def best(self) -> Evidence | None:
        """The valid result with the best median."""
        return self._best

    def _best_of(self, results: Sequence[Evidence]) -> Evidence | None:
        return next(iter(self.job.objective.ranked(results)), None)

    def add(self, run: Run) -> None:
        self.observations.add(run)
        self._cutoff.add(run)
        key = key_of(run.config)
        if run.status == Status.WRONG_RESULT:
            self.wrong.add(key)
        if self._best and key_of(self._best.config) == key:
            self._best = self._best_of(list(self.observations))
        else:
            self._best = self._best_of(list(filter(None, (self._best, self.observations.of(run.config)))))
        if (
            self.follows_progress
            and key in self._progress
            and self._best
            and key_of(self._best.config) == key
        ):
            self._log.save_document("progress", self.job.version, {key: self._progress[key]})

    def as_run(self, config: Config, outcome: Outcome, node: str) -> Run:
        known_units = len(self._units)
        outcome = self.reference.checked(config, in_units(outcome, self._units))
        if len(self._units) > known_units:
            self._log.save_document("units", units_name(self.job), self._units)
        if OWN_LOAD_IS_SLOW in outcome.doubts and key_of(config) in self._spared:
            # Where the load cannot even keep the baseline busy, no gain could show.
            hiding = replace(OWN_LOAD_IS_SLOW, kind=DoubtKind.SLOW_LOAD_HIDES_GAIN)
            doubts = tuple(hiding if doubt == OWN_LOAD_IS_SLOW else doubt for doubt in outcome.doubts)
            outcome = replace(outcome, doubts=doubts)
        if outcome.curve:
            loads = tuple(replace(load, failure=masked(load.failure)) for load in outcome.curve.loads)
            outcome = replace(outcome, curve=replace(outcome.curve, loads=loads))
        if outcome.progress:
            self._progress[key_of(config)] = outcome.progress
        measured = {name: value for name, value in vars(outcome).items() if name in Run.__dataclass_fields__}
        return Run(self.job.job, config, fingerprint=self.job.fingerprint, node=node, **measured)

    def beside_default(self, run: Run) -> Run:
        """With the metrics of the default that a limit reads. The default is held to its own."""
        is_default = key_of(run.config) == key_of(self.default)
        return self.job.objective.beside(run, run if is_default else self.observations.of(self.default))

    def must_wait_for_default(self, config: Config) -> bool:
        """Whether a limit reads the default's metrics, and that has yet to run."""
        is_default = key_of(config) == key_of(self.default)
        return (
            bool(self.job.objective.of_default) and not is_default and self.default not in self.observations
        )

    def may_be_chance(self, config: Config, failures: Sequence[Run]) -> bool:
        known = self.observations.of(config)
        before = known.observations if known else ()
        runs = [*before, *failures]
        evidence = summarise(runs, self.observations.flakiness + Flakiness.of(runs) - Flakiness.of(before))
        return evidence.ok or evidence.unsettled

    def spare(self, baseline: Config) -> None:
        """Never cuts its runs short, since the others are compared with it."""
        self._spared.add(key_of(baseline))

    def search_order(self, config: Config, *, patient: bool) -> Order:
        """A run that is far slower than the best is not repeated, and a hopeless one is cut short.

        Be `patient` when it matters by how much the losers lose.
        """
        return Order(
            config,
            self.reference.expected,
            best_seconds=self._best_wall_seconds(),
            cutoff=self.cutoff(config, patient=patient),
            inputs=self.inputs,
            pace=self._pace(config, patient=patient),
            leads=self.leads(config),
        )

    def leads(self, config: Config) -> Leads:
        return leads_for(self.job, config, self.observations)

    def repeat_order(self, config: Config, *, allowance: float = BRIEF, cut: bool = False) -> Order:
        """With `cut`, a configuration that seemed hopeless is stopped as soon as it is so again."""
        order = Order(
            config, self.reference.expected, allowance=allowance, inputs=self.inputs, leads=self.leads(config)
        )
        known = self.observations.of(config)
        if not (cut and known):
            return order
        cutoff = self.cutoff(config)
        if known.status == Status.PRUNED:
            return replace(order, cutoff=cutoff, pace=self._pace(config))
        is_far_behind = cutoff and known.metrics.get("seconds", cutoff + 1) > cutoff
        return replace(order, cutoff=cutoff) if is_far_behind else order

    def cutoff(self, config: Config, *, patient: bool = False) -> float | None:
        # Seconds that a job prints are not on the clock that would stop it.
        if key_of(config) in self._spared or "seconds" in self.job.workload.spec.metrics:
            return None
        seconds = self._cutoff.seconds(self._best, patient=patient)
        return seconds and max(seconds, seconds / HOPELESS + _STALL_SECONDS)

    @property
    def follows_progress(self) -> bool:
        # The loads of a ramp are not alike, so one's pace says nothing of another.
        progress = None if self.job.workload.ramp else self.job.workload.spec.progress
        return progress is not None and self.job.objective.metrics == [progress.metric]

    def _pace(self, config: Config, *, patient: bool = False) -> Pace | None:
        """That of the best run whose steps are known."""
        if not self.follows_progress or key_of(config) in self._spared:
            return None
        goal = self.job.objective
        best = self._best_of([each for each in self.observations if key_of(each.config) in self._progress])
        if best is None or best.metrics[goal.metric] <= 0:
            return None
        return Pace(
            goal.metric,
            goal.maximize,
            values=self._progress[key_of(best.config)],
            result=best.metrics[goal.metric],
            seconds=statistics.median(best.samples),
            factor=self._cutoff.factor(patient=patient),
        )

    def _best_wall_seconds(self) -> float | None:
        """None unless wall time is the objective: only then does a slow run mean a hopeless one."""
        is_timed = is_time_alone(self.job.objective) and "seconds" not in self.job.workload.spec.metrics
        return (
            statistics.median(self._best.samples) if is_timed and self._best and self._best.samples else None
        )

    def seconds_to_repeat(self, config: Config) -> float:
        """About how long one more brief run takes. For one that never worked, that of the default or best."""
        known = (self.observations.of(config), self.observations.of(self.default), self._best)
        for evidence in known:
            if evidence and evidence.worked:
                costs = [
                    run.telemetry.get("cost_seconds", 0.0) - sum(run.samples[1:]) for run in evidence.worked
                ]
                # Two have no middle one, and the first is the likelier outlier: it may have built the job.
                return max(BRIEF, costs[1] if len(costs) == 2 else statistics.median_low(costs))
        return BRIEF

    def open_questions(self) -> list[Evidence]:
        """Configurations whose failure may be chance, or whose bound does not rule them out."""
        results = list(self.observations)
        good_nodes = {run.node for each in results for run in each.worked}
        return [
            each
            for each in results
            if each.unsettled or (each.status == Status.PRUNED and not self._is_ruled_out(each, good_nodes))
        ]

    def _is_ruled_out(self, bound: Evidence, good_nodes: set[str]) -> bool:
        goal = self.job.objective
        best = self._best
        if bound.metrics.get("seconds", 0.0) > time_limit(goal, self.inputs):
            return True
        if best is None or min(each.metrics.get(goal.metric, 0.0) for each in (best, bound)) <= 0:
            return False
        behind = (bound.metrics[goal.metric] / best.metrics[goal.metric]) ** (-1 if goal.maximize else 1)
        is_repeated = len(bound.observations) > 1
        if self.follows_progress:
            # One slow start may be chance, unless no noise is that large.
            return behind > (_RULED_OUT if is_repeated else PATIENT)
        # A node on which nothing ever ended may be to blame.
        is_trusted = bound.node in good_nodes or is_repeated
        return is_trusted and self._best_wall_seconds() is not None and behind > _RULED_OUT


def units_name(job: RunnableJob) -> str:
    """Names the document with each metric's unit: the first that it was ever printed in."""
    return f"{job.job.workload}-{job.fingerprint}"

"""A job's answer, from what is stored. Runs nothing.

The answer is the verdict of the job's latest sweep for the objective. Where no sweep has one that still
stands, it is an unconfirmed verdict on the job's current runs.
"""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace

from autotune.core.decision import Decision
from autotune.core.errors import AutotuneError
from autotune.core.evidence import Evidence, Observations, by_config
from autotune.core.run import Run
from autotune.core.values import format_config, format_metric, key_of
from autotune.jobs.jobs import OpenJob
from autotune.jobs.staleness import Stale, changes_for_a_look_up
from autotune.space.expressions import OF_DEFAULT
from autotune.stats.capacity import at_its_level, chosen_again, with_levels
from autotune.stats.gains import MATTERS
from autotune.stats.objective import MetricNames, Objective
from autotune.stats.points import Point
from autotune.stats.standings import Standings
from autotune.stats.unconfirmed import unconfirmed_verdict
from autotune.stats.verdict import Verdict, tally_of
from autotune.store.files import warn_once
from autotune.store.sweep_record import Sweep
from autotune.store.sweeps import Sweeps

_ROUGH = (
    "peak_memory_gb may be far too low: only a sweep whose objective or limits name it reads it closely. "
    "Sweep with these options to measure it"
)


class NoRunWithinLimits(AutotuneError):
    def __init__(self, objective: Objective, closest: Run) -> None:
        values = [
            f"{name} {format_metric(name, closest.metrics[name])}"
            for name in sorted(objective.names & closest.metrics.keys())
        ]
        super().__init__(
            f"no recorded configuration meets {' and '.join(objective.limits)}; "
            f"the closest is {format_config(closest.config)}, with {', '.join(values)}"
        )
        self.closest = closest


def sweeps_of(job: OpenJob) -> list[Sweep]:
    """The job's sweeps of the workload as it is now, newest first.

    A job with its default inputs also has those that sought one setting for all inputs.
    """
    stored = Sweeps(job.store)
    own = [sweep for sweep in stored.of_job(job.job) if sweep.fingerprint == job.fingerprint]
    if not (job.workload and job.job.inputs) or key_of(job.job.inputs) != key_of(job.workload.default_inputs):
        return own
    for_all = [
        sweep
        for sweep in stored.over_many_inputs(job.job.workload, job.job.machine)
        if sweep.scope == "one_config" and sweep.fingerprint == job.fingerprint
    ]
    distinct = {sweep.id: sweep for sweep in (*own, *for_all)}
    return sorted(distinct.values(), key=lambda sweep: -sweep.started)


def swept_objectives(job: OpenJob, sweeps: Iterable[Sweep] | None = None) -> list[Objective]:
    """What the job was tuned for, the latest first. The spec's own comes first if it was edited since."""
    sweeps = sweeps_of(job) if sweeps is None else list(sweeps)
    objectives = [sweep.objective for sweep in sweeps]
    if not sweeps or sweeps[0].spec_objective != job.objective.key:
        objectives.insert(0, job.objective)
    return list({objective.key: objective for objective in objectives}.values())


def as_last_swept(
    job: OpenJob, minimize: MetricNames = None, maximize: MetricNames = None, limits: Iterable[str] = ()
) -> OpenJob:
    """Gives a newly opened job the objective of its latest sweep, but for what the user chose instead."""
    sweeps = sweeps_of(job)
    if not sweeps:
        # Inputs that never ran are answered by a table, which is for the objective of its sweep.
        over_many = Sweeps(job.store).over_many_inputs(job.job.workload, job.job.machine)
        current = (sweep for sweep in over_many if sweep.fingerprint == job.fingerprint)
        sweeps = list(itertools.islice(current, 1))
    return replace(job, objective=swept_objectives(job, sweeps)[0].changed(minimize, maximize, limits))


def check_current(job: OpenJob, sweeps: Sequence[Sweep], runs: Sequence[Run]) -> None:
    """Raises Stale if the job's current `runs` are those of a sweep since which its data has changed."""
    if sweeps and all(run.series <= sweeps[0].series for run in runs):
        changes = changes_for_a_look_up(job, sweeps[0])
        if changes:
            raise Stale(job, changes)


def standing_verdict(job: OpenJob, sweeps: Sequence[Sweep], runs: Sequence[Run]) -> Verdict | None:
    """The verdict of the latest sweep that decided on the job's objective, unless it no longer stands."""
    for sweep in sweeps:
        if sweep.decided and _is_stricter(job.objective, sweep.objective):
            verdict = sweep.decided if sweep.scope == "input" else sweep.decided.on(job.job)
            if verdict is None or changes_for_a_look_up(job, sweep):
                return None
            return _still_standing(job, verdict, [run for run in runs if run.timestamp > sweep.ended])
    return None


def _is_stricter(objective: Objective, swept_for: Objective) -> bool:
    """Whether `objective` only adds limits to `swept_for`. A winner that meets them is still the winner."""
    all_limits = replace(swept_for, limits=(*swept_for.limits, *objective.limits))
    return all_limits.key == objective.key


def _still_standing(job: OpenJob, verdict: Verdict, later_runs: Sequence[Run]) -> Verdict | None:
    """Gives the verdict under the job's limits. None if those, or runs since its sweep, rule it out."""
    objective = job.objective
    if not verdict.points:
        return None if later_runs else replace(verdict, objective=objective)
    later = Observations(later_runs)
    standings = Standings([later], objective)

    def is_refuted(point: Point) -> bool:
        """Whether later runs show that it fails, breaks a limit, or is now well behind another."""
        result = later.of(point.run.config)
        if job.workload and point.run.config not in job.space:
            return True
        if result is None or result.unsettled or not (result.failed or objective.measured(result)):
            return False
        entrant = standings.of(result.config)
        if entrant not in standings.ranked:
            return True
        rivals = (each for each in standings.front if standings.dominates(each, entrant))
        return any(
            score.beats(each, entrant) and score.lead(each, entrant) > MATTERS
            for each in rivals
            for score in standings.scores
        )

    if any(map(is_refuted, verdict.points)):
        return None
    if objective.key == verdict.objective.key:
        return replace(verdict, objective=objective)

    points = [point for point in verdict.points if _meets_limits(job, point, verdict.baseline)]
    # What a point dominated can matter again only under a limit on another metric.
    limits_are_on_the_frontier = objective.names <= verdict.objective.names
    if not points or (len(points) < len(verdict.points) and not limits_are_on_the_frontier):
        return None
    narrowed = replace(verdict, objective=objective, points=points)
    if points[0] is verdict.points[0]:
        return narrowed
    is_baseline = verdict.baseline and verdict.baseline.run.config == points[0].run.config
    return replace(
        narrowed, kind="no_difference" if is_baseline else "better", speedup=points[0].speedup, effects=()
    )


def _meets_limits(job: OpenJob, point: Point, baseline: Point | None) -> bool:
    objective = job.objective
    if point.rows and point.row_on(job.job.inputs) is None:
        for row in point.rows:
            run = Run(replace(job.job, inputs=row.inputs), row.config, metrics=row.metrics)
            if not objective.accepts(objective.beside(run, replace(run, metrics=row.baseline or {}))):
                return False
        return True
    # Where `tune` started is no default.
    is_default = baseline is not None and baseline.run.config == job.space.default
    return objective.accepts(objective.beside(point.run, baseline.run if baseline and is_default else None))


def verdict_of(job: OpenJob, runs: Sequence[Run]) -> Verdict:
    """The answer for the job's objective, given its current runs. Raises Stale."""
    sweeps = sweeps_of(job)
    check_current(job, sweeps, runs)
    results = _results(job, runs)
    default = job.space.default if job.workload else None
    verdict = standing_verdict(job, sweeps, runs)
    if verdict is None:
        verdict = unconfirmed_verdict(job.job, job.objective, results, job.space.default)
        verdict = with_levels(verdict, results)
        stopped = next((each.verdict for each in sweeps if each.objective.key == job.objective.key), None)
        if stopped:
            verdict = replace(verdict, search=replace(verdict.search, stop_reason=stopped.search.stop_reason))
    elif not verdict.search.tally:
        verdict = replace(verdict, search=replace(verdict.search, tally=tally_of(results)))
    return replace(verdict, default=default)


def answer(job: OpenJob) -> Verdict:
    """The job's verdict, which has a best. Otherwise it raises an error that says why there is none."""
    runs = job.observations()
    verdict = verdict_of(job, runs)
    if verdict.best is None:
        closest = job.objective.closest(recorded_results(job, runs))
        if (
            closest
            and job.objective.of_default
            and not any(name.startswith(OF_DEFAULT) for name in closest.metrics)
        ):
            raise AutotuneError(
                f"a limit reads the default's metrics, and no run of the default gave {job.job} any"
            )
        if closest is None:
            raise AutotuneError(f"no run of {job.job} that worked has {' and '.join(job.objective.metrics)}")
        raise NoRunWithinLimits(job.objective, closest)
    if verdict.provisional and not verdict.best.run.answers(job.objective.names):
        warn_once(_ROUGH)
    return verdict


def best_run(job: OpenJob) -> Run:
    """The run that is the job's answer. With several metrics, it is the frontier's best in the first."""
    return answer(job).points[0].run


def prediction(job: OpenJob) -> Decision:
    """System 1's pick for a job that was just opened. Where a sweep has confirmed an answer, it is that."""
    job = as_last_swept(job)
    sweeps = sweeps_of(job)
    runs = job.observations() if sweeps else []
    try:
        check_current(job, sweeps, runs)
    except Stale:
        return job.tuner(fresh=True).predict()
    tuner = job.tuner()
    pick = tuner.predict()
    verdict = standing_verdict(job, sweeps, runs)
    if verdict is None or verdict.best is None:
        return pick
    config = dict(verdict.best.run.config)
    reason = "it is the answer of the job's latest sweep"
    searched = job.unplaced(config)
    if key_of(searched) == key_of(pick.config):
        return replace(pick, config=config, reasons=[reason, *pick.reasons])
    [estimate] = tuner.estimate([searched])
    # Where the model cannot tell it from its own pick, it is as sure of the one as of the other.
    as_good = min(1.0, 2 * (tuner.compare(searched, pick.config) or 0.0))
    others = [{"config": pick.config, "expected": pick.expected}, *pick.runners_up]
    return replace(
        pick,
        config=config,
        confidence=pick.confidence * as_good,
        reasons=[reason],
        expected=estimate.expected(job.objective.metric),
        failure_risk=estimate.failure_risk,
        runners_up=[other for other in others if other["config"] != searched],
    )


def _results(job: OpenJob, runs: Sequence[Run]) -> list[Evidence]:
    """What each configuration's runs add up to. Those that read memory closely count before the others."""
    names = job.objective.names
    answered = {key_of(run.config) for run in runs if run.ok and run.answers(names)}
    results = by_config(run for run in runs if run.answers(names) or key_of(run.config) not in answered)
    return [chosen_again(result, job.objective) for result in results]


def recorded_results(job: OpenJob, runs: Sequence[Run] | None = None) -> list[Evidence]:
    """The job's results. Raises an error if none worked, or if they lack what the objective reads."""
    results = _results(job, job.observations() if runs is None else runs)
    if not results:
        raise AutotuneError(why_no_runs(job))
    if not any(result.ok for result in results):
        raise AutotuneError(
            f"all {len(results)} recorded configurations of {job.job} failed; `autotune runs` says why"
        )
    metrics = dict.fromkeys(name for result in results for name in result.metrics)
    job.objective.check_names(metrics, [*job.space.knobs, *job.job.inputs])
    return list(map(at_its_level, results))


def why_no_runs(job: OpenJob) -> str:
    others = [count.job for count in job.store.jobs(job.job.workload)]
    if job.job in others:
        return (
            f"the runs of {job.job} are stale: its spec, sources or tools have changed since. Sweep it again"
        )
    if machines := sorted(other.machine for other in others if other.inputs == job.job.inputs):
        return f"no runs of {job.job} are recorded; --machine can name: {', '.join(machines[:12])}"
    if job.workload and not others and (first := job.store.workload(job.job.workload.rpartition("@")[0])):
        return f"no runs of {job.job} are recorded; those of {first.name} belong to another project's folder"
    advice = "`autotune sweep` measures it"
    if others:
        advice = "`autotune predict` picks from its other jobs, and so does `best` with `fallback`"
    return f"no runs of {job.job} are recorded; {advice}"

"""A workload's dispatch table, from its stored sweeps and runs. Runs nothing."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from autotune.core.case import Case
from autotune.core.errors import AutotuneError, InputError, unknown_name
from autotune.core.job import Job
from autotune.core.run import Run
from autotune.core.values import Inputs, format_value, key_of
from autotune.jobs.answers import check_current, standing_verdict, swept_objectives
from autotune.jobs.input_sets import joint_tuner
from autotune.jobs.jobs import OpenJob, job_on, open_recorded
from autotune.jobs.names import workload_to_open
from autotune.jobs.projects import stored_name
from autotune.jobs.staleness import Stale, changes_for_a_look_up
from autotune.measure.machine import this_machine
from autotune.space.space import Space
from autotune.stats.objective import Objective
from autotune.store.files import StoreError, warn_once
from autotune.store.job_spaces import job_space
from autotune.store.store import Store
from autotune.store.sweep_record import Sweep
from autotune.store.sweeps import Sweeps
from autotune.tables import as_json
from autotune.tables.from_runs import Settled, table_from_runs
from autotune.tables.table import MOST_CONFIGS, Table, merged
from autotune.workloads.catalog import Target
from autotune.workloads.workload import Workload

_KIND = "tables"


def stored_table(
    target: Target,
    only: Mapping[str, Any] | None = None,
    machines: Sequence[str] = (),
    *,
    most_configs: int = MOST_CONFIGS,
    objective: Callable[[Objective], Objective] = lambda own: own,
    forecast: bool = True,
    store: Store | None = None,
    trusted: bool = True,
) -> Table:
    """Gives the workload's table, from the jobs whose inputs have the values in `only`.

    By default it has a rule for every machine, this one first. `objective` may change the latest sweep's.
    """
    store = store or Store()
    workload = workload_to_open(target, store, trusted=trusted)
    name = workload.name if workload else stored_name(str(target), store, trusted=trusted)
    known = [count.job for count in store.jobs(name)]
    for each in only or {}:
        if known and all(each not in job.inputs for job in known):
            raise unknown_name(f"input of {name}", each, known[0].inputs)
    wanted = {each: format_value(value) for each, value in (only or {}).items()}

    def is_wanted(inputs: Inputs) -> bool:
        return all(format_value(inputs.get(each)) == value for each, value in wanted.items())

    if not (known := [job for job in known if is_wanted(job.inputs)]):
        raise AutotuneError(f"no such runs of {name} are recorded; `autotune sweep --inputs FILE` makes them")
    recorded = sorted({job.machine for job in known}, key=lambda each: (each != this_machine().name, each))
    if strangers := [machine for machine in machines if machine not in recorded]:
        raise unknown_name(f"machine of {name}", strangers[0], recorded)
    tables = []
    problems = []
    for machine in machines or recorded:
        try:
            own = [job for job in known if job.machine == machine]
            stored = _StoredRuns(workload, own, store, is_wanted)
            tables.append(stored.table(objective, most_configs, forecast=forecast))
        except AutotuneError as error:
            if machines or isinstance(error, InputError | StoreError):
                raise
            problems.append(f"{name} on {machine}: {error}")
    if not tables:
        raise AutotuneError(problems[0])
    for problem in problems:
        warn_once(f"left out {problem}")
    return merged(tables)


class _StoredRuns:
    """One machine's current runs and sweeps of a workload, on the inputs that are wanted."""

    def __init__(
        self, workload: Workload | None, known: list[Job], store: Store, is_wanted: Callable[[Inputs], bool]
    ) -> None:
        name = known[0].workload
        machine = known[0].machine
        stored = store.results(name, known)
        newest = max(stored, key=lambda run: run.timestamp).job
        by_job: dict[Job, list[Run]] = {}
        for run in stored:
            by_job.setdefault(run.job, []).append(run)
        opener = _opener(workload, newest, stored, store)
        sweeps = list(Sweeps(store).of_workload(name))
        sweeps_by_job: dict[Job, list[Sweep]] = {}
        for sweep in sweeps:
            for job in sweep.jobs:
                sweeps_by_job.setdefault(job, []).append(sweep)

        self._jobs: dict[Job, OpenJob] = {}
        self._runs: dict[Job, list[Run]] = {}
        self._sweeps: dict[Job, list[Sweep]] = {}
        for job, own in by_job.items():
            opened = opener(job.inputs) if job.inputs.keys() == newest.inputs.keys() else None
            if opened and (current := opened.observations(own)):
                own_sweeps = [s for s in sweeps_by_job.get(job, ()) if s.fingerprint == opened.fingerprint]
                try:
                    check_current(opened, own_sweeps, current)
                except Stale:
                    # Stale runs of an earlier sweep are left out. Without the latest, there is no answer.
                    if own_sweeps[0] is next(each for each in sweeps if each.machine == machine):
                        raise
                    continue
                self._jobs[job] = opened
                self._runs[job] = current
                self._sweeps[job] = own_sweeps
        if not self._jobs:
            raise AutotuneError(
                "its runs are stale: its spec, sources or tools have changed since. Sweep it again"
            )
        current_ids = {sweep.id for own in self._sweeps.values() for sweep in own}
        self._latest = next((sweep for sweep in sweeps if sweep.id in current_ids), None)

        # A sweep may have been given inputs that never ran.
        self._weights = dict.fromkeys(self._jobs, 1.0)
        for inputs, weight in Sweeps(store).input_set(name, machine):
            job = Job(name, inputs, machine)
            fits = inputs.keys() == newest.inputs.keys() and is_wanted(inputs)
            if fits and (opened := self._jobs.get(job) or opener(inputs)):
                self._jobs[job] = opened
                self._weights[job] = weight

    def table(
        self, objective: Callable[[Objective], Objective], most_configs: int, *, forecast: bool
    ) -> Table:
        first = next(iter(self._jobs.values()))
        latest = self._latest
        goal = objective(swept_objectives(first, [latest] if latest else [])[0])
        goal.require_one("a dispatch table")
        runs = [run for own in self._runs.values() for run in own]
        metrics = dict.fromkeys(metric for run in runs for metric in run.metrics)
        goal.check_names(metrics or [goal.metric], [*first.space.knobs, *first.job.inputs])
        jobs = {key: replace(job, objective=goal) for key, job in self._jobs.items()}
        if goal.of_default:
            self._runs = {
                key: goal.beside_default(own, jobs[key].space.default) for key, own in self._runs.items()
            }
            runs = [run for own in self._runs.values() for run in own]

        picks = []
        for key, sweeps in self._sweeps.items():
            verdict = standing_verdict(jobs[key], sweeps, self._runs[key])
            if verdict and verdict.best:
                picks.append(Case(key.inputs, verdict.best.run.config))
        settled = Settled(picks)
        if latest and latest.scope != "input" and latest.verdict and self._stands(latest, goal, jobs, picks):
            if latest.table and most_configs == MOST_CONFIGS:
                timed = as_json.loads(latest.table)
                if first.workload is None or _spec_allows(timed, list(jobs.values())):
                    return timed
            settled = Settled.by(latest.verdict, list(jobs.values()))

        if len({key_of(case.config) for case in settled.picks}) > most_configs:
            warn_once(
                f"the sweeps confirmed more than {most_configs} configurations; --most-configs keeps them all"
            )
        weights = [self._weights[key] for key in jobs]
        return table_from_runs(list(jobs.values()), weights, runs, settled, most_configs, forecast=forecast)

    def _stands(self, sweep: Sweep, goal: Objective, jobs: Collection[Job], picks: Collection[Case]) -> bool:
        """Whether a sweep over many inputs has the whole answer for these jobs, and that still holds."""
        if sweep.verdict is None or sweep.verdict.best is None or sweep.objective.key != goal.key:
            return False
        rows = {Case(row.inputs, row.config) for row in sweep.verdict.rows}
        wanted_rows = {case for case in rows if replace(sweep.job, inputs=case.inputs) in jobs}
        if sweep.scope == "one_config":
            return wanted_rows <= set(picks)
        return set(jobs) == set(sweep.jobs) and rows == set(picks)


def _spec_allows(table: Table, jobs: Sequence[OpenJob]) -> bool:
    """Whether the table can give only what the jobs' spec allows now.

    A new constraint, or a knob with fewer values, leaves a sweep's runs current. But the table that the sweep
    made knows nothing of the change.
    """
    grid = joint_tuner(jobs, [1.0] * len(jobs)).grid
    [rule] = table.rules.values()
    for entry in rule.entries:
        if not any(entry.config in grid.space_on(inputs) for inputs in grid.inputs):
            return False
        if not set(grid.requirements(entry.config)) <= set(entry.requires):
            return False
    return True


def _opener(
    workload: Workload | None, like: Job, runs: list[Run], store: Store
) -> Callable[[Inputs], OpenJob | None]:
    """Opens the job of other inputs; None where the spec no longer takes them."""
    if workload is not None:
        machine = store.machine(like.machine) or this_machine()

        def from_spec(inputs: Inputs) -> OpenJob | None:
            with suppress(InputError):
                if key_of(workload.resolve_inputs(inputs)) == key_of(inputs):
                    return job_on(workload, inputs, machine, store, like.machine)
            return None

        return from_spec
    first = open_recorded(like.workload, like.inputs, like.machine, store)
    record = store.workload(like.workload)
    space = first.space
    if record and record.space is None:
        # The runs of one configuration share one object, so few keys need working out.
        configs = {id(run.config): run.config for run in runs}.values()
        space = Space.from_configs(
            {key_of(each): each for each in configs if space.has_knobs_of(each)}.values()
        )

    def from_record(inputs: Inputs) -> OpenJob:
        job = replace(like, inputs=inputs)
        own = job_space(store, job)
        if own and own["knobs"].keys() == space.knobs.keys():
            return replace(first, job=job, space=Space.from_json(own))
        return replace(
            first,
            job=job,
            space=space.narrowed((), inputs) if space.constraints or space.conditions.stated else space,
        )

    return from_record


def kept_table(job: OpenJob) -> Table:
    """Gives the table of the job's machine, for its objective. It is stored until its basis changes."""
    store = job.store
    workload = job.job.workload
    name = f"{workload} {job.job.machine}"
    sweeps = Sweeps(store)
    latest = next((sweep for sweep in sweeps.of_workload(workload) if sweep.machine == job.job.machine), None)
    mark = [
        sweeps.revision(workload),
        job.fingerprint,
        job.objective.key,
        *job.space.constraints,
        key_of(job.workload.spec.knobs if job.workload else None),
        *(changes_for_a_look_up(job, latest) if latest else ()),
    ]
    if (kept := store.document(_KIND, name)) and kept["mark"] == mark:
        return as_json.loads(kept["table"])
    options: dict[str, Any] = {"objective": lambda _: job.objective, "forecast": False, "store": store}
    table = stored_table(job.workload or workload, None, [job.job.machine], **options)
    # A store that is mounted read-only still answers.
    with suppress(StoreError):
        store.save_document(_KIND, name, {"mark": mark, "table": table.as_text(".json")})
    return table

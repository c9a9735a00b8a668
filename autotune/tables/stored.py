"""A workload's dispatch table, from its stored runs. Runs nothing."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from autotune.core.errors import AutotuneError, InputError, unknown_name
from autotune.core.job import Job
from autotune.core.run import Run
from autotune.core.values import Inputs, format_value, key_of
from autotune.jobs.input_sets import input_set, joint_tuner
from autotune.jobs.jobs import OpenJob, job_on, open_recorded
from autotune.jobs.names import workload_to_open
from autotune.jobs.projects import stored_name
from autotune.measure.machine import this_machine
from autotune.space.space import Space
from autotune.stats.objective import Objective
from autotune.store.files import StoreError, warn_once
from autotune.store.job_spaces import job_space
from autotune.store.store import Store
from autotune.tables import as_json
from autotune.tables.fit import fit_table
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
    """From the jobs whose inputs have the values in `only`; by default for every machine, this one first."""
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
    tables, problems = [], []
    for machine in machines or recorded:
        try:
            jobs, weights, runs = _opened(
                workload, [j for j in known if j.machine == machine], store, is_wanted
            )
            goal = objective(jobs[0].objective)
            goal.require_one("a dispatch table")
            metrics = dict.fromkeys(metric for run in runs for metric in run.metrics)
            goal.check_names(metrics or [goal.metric], [*jobs[0].space.knobs, *jobs[0].job.inputs])
            tuner = joint_tuner([replace(job, objective=goal) for job in jobs], weights)
            for run in runs:
                if run.config in tuner.grid.space_on(run.job.inputs):
                    tuner.observe(run)
            tables.append(replace(fit_table(tuner, most_configs, forecast=forecast), workload=name))
        except AutotuneError as error:
            if machines or isinstance(error, InputError | StoreError):
                raise
            problems.append(f"{name} on {machine}: {error}")
    if not tables:
        raise AutotuneError(problems[0])
    for problem in problems:
        warn_once(f"left out {problem}")
    return merged(tables)


def _opened(
    workload: Workload | None, known: list[Job], store: Store, is_wanted: Callable[[Inputs], bool]
) -> tuple[list[OpenJob], list[float], list[Run]]:
    """One machine's jobs, with those that a sweep was given and never ran; their weights; and their runs."""
    by_job: dict[Job, list[Run]] = {}
    stored = store.results(known[0].workload, known)
    newest = max(stored, key=lambda run: run.timestamp).job
    for run in stored:
        if run.job.inputs.keys() == newest.inputs.keys():
            by_job.setdefault(run.job, []).append(run)
    opener = _opener(workload, newest, stored, store)
    jobs, runs = {}, []
    for job, own in by_job.items():
        if (opened := opener(job.inputs)) and (current := opened.observations(own)):
            jobs[key_of(job.inputs)] = opened
            runs += current
    if not jobs:
        raise AutotuneError(
            "its runs are stale: its spec, sources or tools have changed since. Sweep it again"
        )
    weights = dict.fromkeys(jobs, 1.0)
    for inputs, weight in input_set(next(iter(jobs.values()))):
        fits = inputs.keys() == newest.inputs.keys() and is_wanted(inputs)
        if fits and (opened := jobs.get(key := key_of(inputs)) or opener(inputs)):
            jobs[key], weights[key] = opened, weight
    return list(jobs.values()), list(weights.values()), runs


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
    first, record = (
        open_recorded(like.workload, like.inputs, like.machine, store),
        store.workload(like.workload),
    )
    space = first.space
    if record and record.space is None:
        space = Space.from_configs(
            {key_of(r.config): r.config for r in runs if space.has_knobs_of(r.config)}.values()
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
    """That of the job's machine. It is made again only when there are new runs."""
    store, name, workload = job.store, f"{job.job.workload} {job.job.machine}", job.job.workload
    mark = [store.revision(workload), job.fingerprint, job.objective.key, *job.space.constraints]
    mark.append(key_of(job.workload.spec.knobs if job.workload else None))
    if (kept := store.document(_KIND, name)) and kept["mark"] == mark:
        return as_json.loads(kept["table"])
    options: dict[str, Any] = {"objective": lambda _: job.objective, "forecast": False, "store": store}
    table = stored_table(job.workload or workload, None, [job.job.machine], **options)
    # A store that is mounted read-only still answers.
    with suppress(StoreError):
        store.save_document(_KIND, name, {"mark": mark, "table": table.as_text(".json")})
    return table

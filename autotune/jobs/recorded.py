"""The job and space of a workload that is known only from its recorded runs."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from autotune.core.errors import InputError, unknown_name
from autotune.core.job import Job
from autotune.core.space import Space
from autotune.core.values import format_value, is_number, parse_value
from autotune.measure.machine import this_machine
from autotune.store.records import WorkloadRecord
from autotune.store.store import Store
from autotune.workloads.workload import Workload

_DEFAULT_INPUTS = "default-inputs"


def remember(workload: Workload, space: Space, fingerprint: str, store: Store) -> None:
    """So that `best`, `runs` and `predict` can later answer for the workload by name."""
    known = store.workload(workload.name) or WorkloadRecord(workload.name)
    # Without a source to load again, the name would lose its knobs.
    declared = None if workload.source else space.to_json()
    store.save_workload(
        replace(
            known,
            objective=workload.objective,
            source=workload.source,
            space=declared,
            fingerprint=fingerprint,
        )
    )
    store.save_document(_DEFAULT_INPUTS, workload.name, workload.default_inputs)


def recorded_job(record: WorkloadRecord, given: Mapping[str, Any], machine: str | None, store: Store) -> Job:
    """An input or machine that is left out is filled in when only one was ever recorded."""
    jobs = [count.job for count in store.jobs(record.name)]
    seen: dict[str, dict[str, Any]] = {}
    for job in jobs:
        for name, value in job.inputs.items():
            seen.setdefault(name, {})[repr(value)] = value
    implied = {name for table in record.implied_inputs.values() for names in table.values() for name in names}
    implied |= record.implied_inputs.keys()
    defaults = store.document(_DEFAULT_INPUTS, record.name) or {}
    inputs = {}
    for name, value in given.items():
        if name not in seen and name not in implied:
            raise unknown_name(f"input of {record.name}", name, [*seen, *implied])
        inputs[name] = _like_recorded(name, value, list(seen.get(name, {}).values()))
    for name, values in seen.items():
        if name in inputs or any(name not in job.inputs for job in jobs):
            continue
        if defaults.get(name) is not None:
            inputs[name] = defaults[name]
            continue
        if len(values) > 1:
            examples = ", ".join(map(format_value, list(values.values())[:8]))
            raise InputError(f"{record.name} needs --input {name}=VALUE (recorded: {examples})")
        inputs[name] = next(iter(values.values()))
    if machine is None:
        machines = {job.machine for job in jobs if job.inputs == inputs} or {job.machine for job in jobs}
        machine = machines.pop() if len(machines) == 1 else this_machine().name
    return Job(record.name, inputs, machine)


def _like_recorded(name: str, value: Any, recorded: list[Any]) -> Any:
    if not isinstance(value, str | int | float) and value not in recorded:
        raise InputError(f"input {name!r} must be a number, text, true or false")
    if isinstance(value, str) and not (recorded and all(isinstance(other, str) for other in recorded)):
        value = next((other for other in recorded if format_value(other) == value), parse_value(value))
    if recorded and all(map(is_number, recorded)) and not (is_number(value) and abs(value) < 1e300):
        raise InputError(f"input {name!r} must be a number, like {recorded[0]}, not {value!r}")
    return value


def recorded_knobs(job: Job, store: Store) -> list[str]:
    return [name for run in store.runs(job.workload, [job])[-1:] for name in run.config]

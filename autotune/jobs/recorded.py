"""The job and space of a workload that is known only from its recorded runs."""

from collections.abc import Mapping
from typing import Any

from autotune.core.errors import InputError, unknown_name
from autotune.core.job import Job
from autotune.core.values import format_value, is_number, parse_value
from autotune.measure.machine import this_machine
from autotune.store.files import warn_once
from autotune.store.records import WorkloadRecord
from autotune.store.store import Store
from autotune.store.upgrades.machines import name_among

DEFAULT_INPUTS = "default-inputs"


def recorded_job(record: WorkloadRecord, given: Mapping[str, Any], machine: str | None, store: Store) -> Job:
    """Finds the job that some inputs and a machine name. What is left out is filled in, if that is clear.

    A machine's own jobs come first, so that what others record does not change its answer.
    """
    everywhere = [count.job for count in store.jobs(record.name)]
    here = machine or name_among(this_machine(), {job.machine for job in everywhere})
    own = [job for job in everywhere if job.machine == here]
    jobs = own or everywhere
    seen: dict[str, dict[str, Any]] = {}
    for job in everywhere:
        for name, value in job.inputs.items():
            seen.setdefault(name, {})[repr(value)] = value
    implied = {name for table in record.implied_inputs.values() for names in table.values() for name in names}
    implied |= record.implied_inputs.keys()
    defaults = store.document(DEFAULT_INPUTS, record.name) or {}
    inputs = {}
    for name, value in given.items():
        if name not in seen and name not in implied:
            raise unknown_name(f"input of {record.name}", name, [*seen, *implied])
        inputs[name] = _like_recorded(name, value, list(seen.get(name, {}).values()))
    for name in seen:
        if name in inputs or any(name not in job.inputs for job in jobs):
            continue
        values = list({repr(job.inputs[name]): job.inputs[name] for job in jobs}.values())
        if defaults.get(name) is None and len(values) > 1:
            examples = ", ".join(map(format_value, values[:8]))
            raise InputError(f"{record.name} needs --input {name}=VALUE (recorded: {examples})")
        inputs[name] = values[0] if defaults.get(name) is None else defaults[name]
    machines = {job.machine for job in jobs if job.inputs == inputs} or {job.machine for job in jobs}
    if machine is not None or own or len(machines) != 1:
        return Job(record.name, inputs, here)
    other = machines.pop()
    warn_once(f"{record.name} has no runs on this machine ({here}); the answer is for {other}")
    return Job(record.name, inputs, other)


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

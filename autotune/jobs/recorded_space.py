"""The space of a workload that is known only from the store."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from autotune.core.errors import InputError
from autotune.core.job import Job
from autotune.core.values import key_of
from autotune.space.expressions import expression
from autotune.space.knobs import condition_of
from autotune.space.space import Space
from autotune.store.job_spaces import job_space
from autotune.store.records import WorkloadRecord
from autotune.store.store import Store

# The fullest jobs show the space well enough, and a large store is not read whole for it.
_JOBS_READ_FOR_A_SPACE = 8


def recorded_space(record: WorkloadRecord, job: Job, store: Store) -> Space:
    """The declared space, or else the configurations recorded for this job and its fullest peers."""
    if record.space is not None:
        own = None if record.source or record.fingerprint else job_space(store, job)
        return Space.from_json(own) if own else _space_for_other_inputs(record.space, job, store)
    counts = sorted(
        store.jobs(record.name), key=lambda count: (count.job.machine != job.machine, -count.runs)
    )
    peers = tuple(count.job for count in counts[:_JOBS_READ_FOR_A_SPACE])
    has_run = any(count.job == job for count in counts)
    return _space_of(store.home, record.name, store.revision(record.name), job if has_run else None, peers)


def _space_for_other_inputs(stored: dict[str, Any], job: Job, store: Store) -> Space:
    """Adapts a space that was stored for another job: constants that are inputs take this job's values."""
    conditions = [when for when in map(condition_of, stored["knobs"].values()) if isinstance(when, str)]
    read = {name for text in [*stored["constraints"], *conditions] for name in expression(text).names}
    for name in sorted(read.intersection(stored["constants"]) - job.inputs.keys()):
        others = (job_space(store, count.job) for count in store.jobs(job.workload))
        if any(other and other["constants"].get(name) != stored["constants"][name] for other in others):
            raise InputError(
                f"the constraints of {job.workload} read {name!r}, which differs from job to job and is not "
                f"known for {job}; make it one of the inputs"
            )
    constants = {name: job.inputs.get(name, value) for name, value in stored["constants"].items()}
    space = Space.from_json({**stored, "constants": constants})
    if constants != stored["constants"] and stored["default"]:
        try:
            space.complete({})
        except InputError:
            # The other job's default is no configuration of this one.
            return Space.from_json({**stored, "constants": constants, "default": {}})
    return space


# Jobs that never ran share one space, and reading it costs far more than a prediction.
@lru_cache(maxsize=16)
def _space_of(home: Path, workload: str, _revision: str, job: Job | None, peers: tuple[Job, ...]) -> Space:
    runs = Store(home).runs(workload, peers if job is None else [job, *peers])
    if not runs:
        raise InputError(f"{workload} has no recorded runs and no spec")
    shapes: dict[Job, set[frozenset[str]]] = {}
    for run in runs:
        shapes.setdefault(run.job, set()).add(frozenset(run.config))
    first = next(each for each in (job, *peers) if each in shapes)
    # A job's configurations differ in which knobs are active. A job with none like them has other knobs.
    alike = [run for run in runs if run.job != job and shapes[run.job] & shapes[first]]
    configs = {key_of(run.config): run.config for run in [*(run for run in runs if run.job == job), *alike]}
    return Space.from_configs(configs.values())

"""`autotune.best_config`: the stored answer, for a program in production."""

from collections.abc import Iterable, Mapping
from typing import Any

from autotune.core.errors import AutotuneError
from autotune.core.values import Config, format_config
from autotune.jobs.answers import as_last_swept, best_run
from autotune.jobs.jobs import OpenJob, open_job
from autotune.jobs.kept_specs import kept_workload
from autotune.store.store import Store
from autotune.workloads.catalog import Target


def best_config(
    target: Target,
    inputs: Mapping[str, Any] | None = None,
    machine: str | None = None,
    *,
    fallback: bool = False,
    limits: Iterable[str] = (),
) -> Config:
    """The answer of a job's latest sweep. Raises AutotuneError when there is none that is current.

    With several objectives, it is the best in the first; `limits` on the others pick another point.
    With `fallback`, inputs that were never measured get the pick of this machine's dispatch table.
    """
    store = Store()
    job = open_job(kept_workload(target, store) or target, inputs, machine, store=store)
    job = as_last_swept(job, limits=[limits] if isinstance(limits, str) else limits)
    picked = table_pick(job) if fallback else None
    return picked or dict(best_run(job).config)


def table_pick(job: OpenJob) -> Config | None:
    """None for a job with runs of its own, or on a machine with none at all."""
    if job.observations() or all(c.job.machine != job.job.machine for c in job.store.jobs(job.job.workload)):
        return None
    from autotune.tables.stored import kept_table

    config = kept_table(job).lookup(job.job.inputs)
    if job.workload and config not in job.space:
        raise AutotuneError(
            f"the table's pick, {format_config(config)}, is not valid for {job.job}; sweep it"
        )
    return config

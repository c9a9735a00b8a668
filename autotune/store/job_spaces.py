"""The space that a Tuner was given for some inputs. Its knobs and constants may follow from those."""

from typing import Any

from autotune.core.job import Job
from autotune.core.values import digest_of
from autotune.store.store import Store

_KIND = "job-spaces"


def job_space(store: Store, job: Job) -> dict[str, Any] | None:
    return store.document(_KIND, digest_of([job.workload, job.inputs]))


def save_job_space(store: Store, job: Job, space: dict[str, Any] | None) -> None:
    if job.inputs and space != job_space(store, job):
        store.save_document(_KIND, digest_of([job.workload, job.inputs]), space)

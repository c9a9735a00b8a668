"""Why a job's last search for each objective stopped, for those who look at its results later."""

from dataclasses import replace

from autotune.core.objective import Objective
from autotune.jobs.input_sets import input_set
from autotune.jobs.jobs import OpenJob

_KIND = "searches"


def stop_reasons(job: OpenJob) -> dict[Objective, str]:
    """Of the workload as it is now, the latest first. Sweeps over many inputs come after the job's own."""
    noted = _noted(job)
    if (joint := _noted(_of_all_inputs(job))) and any(row == job.job.inputs for row, _ in input_set(job)):
        own = {objective.key for objective in noted}
        noted |= {objective: reason for objective, reason in joint.items() if objective.key not in own}
    return noted


def note_stop_reason(job: OpenJob, reason: str, *, inputs: int = 1) -> None:
    """A sweep over many `inputs` is noted once, for the workload on that machine."""
    if inputs > 1:
        job, reason = _of_all_inputs(job), f"{reason.rstrip('.')}, in a sweep over {inputs:,} inputs"
    earlier = [item for item in _noted(job).items() if item[0].key != job.objective.key]
    noted = [[objective.to_json(), text] for objective, text in [(job.objective, reason), *earlier]]
    job.store.save_document(_KIND, _name(job), noted)


def _noted(job: OpenJob) -> dict[Objective, str]:
    noted = job.store.document(_KIND, _name(job)) or ()
    return {Objective.from_json(objective): reason for objective, reason in noted}


def _of_all_inputs(job: OpenJob) -> OpenJob:
    return replace(job, job=replace(job.job, inputs={}))


def _name(job: OpenJob) -> str:
    return f"{job.job.key}-{job.fingerprint}"

"""How a job's last search for each objective ended, for those who look at its results later."""

from dataclasses import replace
from typing import NamedTuple

from autotune.jobs.input_sets import input_set
from autotune.jobs.jobs import OpenJob
from autotune.stats.objective import Objective

_KIND = "searches"


class Stop(NamedTuple):
    reason: str = ""
    likely_left: float | None = None


def stops(job: OpenJob) -> dict[Objective, Stop]:
    """Of the workload as it is now, the latest first. Sweeps over many inputs come after the job's own."""
    noted = _noted(job)
    if (joint := _noted(_of_all_inputs(job))) and any(row == job.job.inputs for row, _ in input_set(job)):
        own = {objective.key for objective in noted}
        noted |= {objective: stop for objective, stop in joint.items() if objective.key not in own}
    return noted


def note_stop(job: OpenJob, reason: str, likely_left: float | None = None, *, inputs: int = 1) -> None:
    """A sweep over many `inputs` is noted once, for the workload on that machine."""
    if inputs > 1:
        job, reason = _of_all_inputs(job), f"{reason.rstrip('.')}, in a sweep over {inputs:,} inputs"
    earlier = [item for item in _noted(job).items() if item[0].key != job.objective.key]
    noted = [(job.objective, Stop(reason, likely_left)), *earlier]
    job.store.save_document(_KIND, job.version, [[objective.to_json(), *stop] for objective, stop in noted])


def _noted(job: OpenJob) -> dict[Objective, Stop]:
    noted = job.store.document(_KIND, job.version) or ()
    return {Objective.from_json(objective): Stop(*stop) for objective, *stop in noted}


def _of_all_inputs(job: OpenJob) -> OpenJob:
    return replace(job, job=replace(job.job, inputs={}))

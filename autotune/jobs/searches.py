"""Why a job's last search for each objective stopped, for those who look at its results later."""

from autotune.core.objective import Objective
from autotune.jobs.jobs import OpenJob

_KIND = "searches"


def stop_reasons(job: OpenJob) -> dict[Objective, str]:
    """Of the workload as it is now, the latest first."""
    noted = job.store.document(_KIND, f"{job.job.key}-{job.fingerprint}") or []
    return {Objective.from_json(objective): reason for objective, reason in noted}


def note_stop_reason(job: OpenJob, reason: str) -> None:
    earlier = [item for item in stop_reasons(job).items() if item[0].key != job.objective.key]
    noted = [[objective.to_json(), text] for objective, text in [(job.objective, reason), *earlier]]
    job.store.save_document(_KIND, f"{job.job.key}-{job.fingerprint}", noted)

"""The last confirmed verdict of each job, kept so that `best` and `check` answer with it."""

import time
from dataclasses import asdict, dataclass, field
from typing import Any

from autotune.core.finding import Finding, Speedup
from autotune.core.objective import Objective
from autotune.core.run import Run
from autotune.jobs.jobs import OpenJob
from autotune.workloads.sources import fingerprint_parts

_KIND = "verdicts"


@dataclass(frozen=True)
class StoredVerdict:
    finding: Finding
    objective: Objective
    fingerprint: str
    # What the fingerprint was made of, and the hardware, to say later what changed.
    parts: dict[str, str]
    machine: dict[str, Any]
    timestamp: float = field(default_factory=time.time)


def save_verdict(job: OpenJob, finding: Finding) -> None:
    assert job.workload is not None and job.machine is not None
    runs = {
        name: run and run.to_json() for name, run in (("best", finding.best), ("baseline", finding.baseline))
    }
    content = {
        "finding": {**vars(finding), **runs, "speedup": finding.speedup and asdict(finding.speedup)},
        "objective": job.objective.to_json(),
        "fingerprint": job.fingerprint,
        "parts": fingerprint_parts(job.workload),
        "machine": job.machine.to_json(),
        "timestamp": time.time(),
    }
    job.store.save_document(_KIND, job.job.key, content)


def load_verdict(job: OpenJob) -> StoredVerdict | None:
    """Also one that is stale."""
    content = job.store.document(_KIND, job.job.key)
    if content is None:
        return None
    finding = content["finding"]
    finding |= {name: finding[name] and Run.from_json(finding[name]) for name in ("best", "baseline")}
    finding["speedup"] = finding["speedup"] and Speedup(**finding["speedup"])
    return StoredVerdict(
        **{**content, "finding": Finding(**finding), "objective": Objective.from_json(content["objective"])}
    )


def current_verdict(job: OpenJob, objective: Objective) -> StoredVerdict | None:
    """The stored verdict, if it is about the workload as it is now and about this objective."""
    stored = load_verdict(job)
    if stored is None or (stored.fingerprint, stored.objective) != (job.fingerprint, objective):
        return None
    best = stored.finding.best
    return stored if best is not None and (job.workload is None or best.config in job.space) else None

"""A job's confirmed verdict for each objective, kept so that `best` and `check` answer with it."""

import operator
import time
from dataclasses import dataclass, replace
from typing import Any

from autotune.core.evidence import Evidence, Observations, summarise
from autotune.core.finding import Finding
from autotune.core.run import Run
from autotune.core.values import Config, digest_of, key_of
from autotune.jobs.jobs import OpenJob, RunnableJob
from autotune.stats.objective import Objective
from autotune.workloads.sources import fingerprint_parts

# Each is saved under its job, fingerprint and objective. The last is also under the job alone, which is the
# only place that release 0.1 had.
_KIND = "verdicts"


@dataclass(frozen=True)
class StoredVerdict:
    finding: Finding
    objective: Objective
    fingerprint: str
    # What the fingerprint was made of, and the hardware, to say later what changed.
    parts: dict[str, str]
    machine: dict[str, Any]
    timestamp: float
    # A digest of each configuration that it was up against; release 0.1 did not note them.
    field: list[str] | None = None

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"finding": self.finding.to_json(), "objective": self.objective.to_json()}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "StoredVerdict":
        finding, objective = Finding.from_json(data["finding"]), Objective.from_json(data["objective"])
        return cls(**{**data, "finding": finding, "objective": objective})


def _name(job: OpenJob, fingerprint: str, objective: Objective) -> str:
    return f"{job.job.key}-{fingerprint}-{objective.key}"


def _load(job: OpenJob, name: str) -> StoredVerdict | None:
    data = job.store.document(_KIND, name)
    stored = data and StoredVerdict.from_json(data)
    return stored and replace(stored, objective=replace(stored.objective, optional=job.space.optional))


def save_verdict(job: RunnableJob, finding: Finding, observations: Observations) -> None:
    parts, machine = fingerprint_parts(job.workload), job.machine.to_json()
    field = [digest_of(each.config) for each in observations if each.worked]
    new = StoredVerdict(finding, job.objective, job.fingerprint, parts, machine, time.time(), field)
    for verdict in filter(None, (last_verdict(job), new)):
        job.store.save_document(_KIND, _name(job, verdict.fingerprint, verdict.objective), verdict.to_json())
    job.store.save_document(_KIND, job.job.key, new.to_json())


def last_verdict(job: OpenJob) -> StoredVerdict | None:
    """For whichever objective, and also if it is stale."""
    return _load(job, job.job.key)


def current_verdict(job: OpenJob, objective: Objective) -> StoredVerdict | None:
    """The one about this objective and the workload as it is now."""
    name, stored = _name(job, job.fingerprint, objective), last_verdict(job)
    if stored is None or _name(job, stored.fingerprint, stored.objective) != name:
        stored = _load(job, name)
    best = stored and stored.finding.best
    return stored if best and (job.workload is None or best.config in job.space) else None


def standing_finding(job: OpenJob, observations: Observations, baseline: Config) -> Finding | None:
    """The stored finding against this baseline, unless what was learnt since could change it."""
    stored, objective = current_verdict(job, job.objective), job.objective
    if stored is None or stored.finding.best is None or stored.finding.baseline is None:
        return None
    finding, best, before = stored.finding, stored.finding.best, stored.finding.baseline
    winners = {key_of(run.config): run for run in (best, *(point.run for point in finding.frontier))}
    known = {
        key_of(each.config)
        for each in observations
        if any(run.timestamp <= stored.timestamp for run in each.worked)
        and (stored.field is None or digest_of(each.config) in stored.field)
    }

    def upsets(evidence: Evidence) -> bool:
        if key_of(evidence.config) not in known:
            return objective.accepts(evidence)
        if all(run.timestamp <= stored.timestamp for run in evidence.observations):
            return False
        if key_of(evidence.config) in winners:
            return not objective.accepts(evidence)
        return objective.accepts(evidence) and all(
            any(map(operator.lt, objective.losses(evidence), objective.losses(run)))
            for run in winners.values()
        )

    def with_its_runs(run: Run) -> Evidence:
        """Only their sum was stored with it."""
        runs = evidence.observations if (evidence := observations.of(run.config)) else (run,)
        return replace(summarise([run]), observations=tuple(r for r in runs if r.id in finding.timed) or runs)

    if (
        key_of(before.config) != key_of(baseline)
        or not winners.keys() <= known
        or any(map(upsets, observations))
    ):
        return None
    return replace(finding, best=with_its_runs(best), baseline=with_its_runs(before))

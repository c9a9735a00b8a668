"""A sweep's proxy: the job on a cheap input, whose runs guide the search and never count in its verdict."""

from collections.abc import Sequence
from dataclasses import dataclass

from autotune.core.run import Run
from autotune.jobs.jobs import RunnableJob
from autotune.store.sweep_record import Sweep


@dataclass(frozen=True)
class Proxy:
    job: RunnableJob
    # What the same sweep ran on it before it was interrupted.
    earlier: Sequence[Run]
    series: int

    @classmethod
    def of(cls, job: RunnableJob, sweep: Sweep) -> "Proxy":
        """Its runs are a series of their own, apart from those of any sweep that tuned that input itself."""
        stored = [
            run for run in job.store.runs(job.job.workload, [job.job]) if run.fingerprint == job.fingerprint
        ]
        earlier = [run for run in stored if run.paid_by == sweep.id and run.config in job.space]
        if earlier:
            return cls(job, earlier, earlier[0].series)
        return cls(job, (), max((run.series + 1 for run in stored), default=0))

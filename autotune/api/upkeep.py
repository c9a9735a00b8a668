"""Keeps a machine's record useful: measures the built-ins, and checks a stored best."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from autotune.api.sessions import job_and_runner, job_maker, run_session
from autotune.cluster.runtime import ray_session
from autotune.core.errors import InputError, unknown_name
from autotune.jobs.resources import objection
from autotune.measure.machine import usable_machine
from autotune.runners.watcher import Watcher
from autotune.session.baseline import BaselineFile
from autotune.session.check import Checked, as_tuned, recheck, staleness
from autotune.session.measuring import Measuring
from autotune.session.request import Request
from autotune.session.result import Result
from autotune.session.session import resume
from autotune.session.warnings import warnings_of
from autotune.store.memory import MemoryLog
from autotune.workloads.catalog import built_in_workloads

_QUICK_SIZES, _QUICK_BUDGET, _FULL_BUDGET = 2, 8, 24


def setup_requests(names: Sequence[str], *, quick: bool, machine: str | None) -> list[Request]:
    """Small sizes first, so that a set-up which is cut short has seen every workload."""
    built_ins = {workload.name: workload for workload in built_in_workloads()}
    for name in names:
        if name not in built_ins:
            raise unknown_name("built-in workload", name, built_ins)
    budget, most = (_QUICK_BUDGET, _QUICK_SIZES) if quick else (_FULL_BUDGET, None)
    ranked = [
        (rank, Request(workload, {"size": size}, machine, budget=budget, early_stop=False, confirm=False))
        for workload in (built_ins[name] for name in names or built_ins)
        for rank, size in enumerate(workload.spec.inputs["size"].examples[:most])
    ]
    return [request for _, request in sorted(ranked, key=lambda pair: pair[0])]


def run_setup(requests: Sequence[Request], address: str | None, watcher: Watcher) -> Iterator[Result]:
    with ray_session(address):
        for request in requests:
            try:
                result = run_session(request, watcher)
            except InputError as error:
                if request is requests[0]:
                    raise
                # The largest sizes may not fit a small machine.
                watcher.note(f"skipped: {error}")
                continue
            if result.interrupted:
                raise KeyboardInterrupt
            yield result


def check(request: Request, watcher: Watcher) -> Checked:
    request.refuse_tune_runner()
    job_on = job_maker(request)
    if request.address is None:
        # A stale best shows without starting anything.
        job = job_on(usable_machine(), 1)
        if lack := objection(job):
            return Checked("stale", f"the hardware changed: on {job.machine.name} the job {lack}")
        if stale := staleness(job):
            return stale
    with job_and_runner(request, lambda *on: as_tuned(job_on(*on)), watcher) as (job, runner):
        measuring = resume(job, runner, watcher, recall=False)
        try:
            checked = staleness(job) or recheck(job, measuring)
        finally:
            job.store.seal()
        verified, warnings = measuring.reference.expected is not None, warnings_of(measuring, None)
        return replace(checked, runner=runner.name, verified=verified, warnings=warnings)


def check_baseline(request: Request, path: Path, watcher: Watcher, *, update: bool) -> Checked:
    """Its runs are not stored: they are judged by the file's result, which may be one of other code."""
    request.refuse_tune_runner()
    baseline, job_on = BaselineFile(path, update=update), job_maker(request)
    with job_and_runner(request, lambda *on: baseline.as_kept(job_on(*on)), watcher) as (job, runner):
        measuring = Measuring(job, runner, MemoryLog(), watcher)
        checked = baseline.check(job, measuring)
        verified, warnings = measuring.reference.expected is not None, warnings_of(measuring, None)
        return replace(checked, runner=runner.name, verified=verified, warnings=warnings)

"""Keeps a machine's record useful: measures the built-ins, and checks a stored best."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from autotune.api.many_inputs import for_inputs
from autotune.api.sessions import job_and_runner, job_maker, jobs_and_runner, run_session
from autotune.cluster.runtime import ray_session
from autotune.core.errors import InputError, unknown_name
from autotune.core.job import Machine
from autotune.jobs.jobs import RunnableJob
from autotune.jobs.resources import objection
from autotune.measure.machine import usable_machine
from autotune.runners.watcher import Watcher
from autotune.session.baseline import BaselineFile
from autotune.session.check import Checked, Recheck, staleness, sweep_to_check, with_doubts
from autotune.session.measuring import Measuring
from autotune.session.request import Request
from autotune.session.result import Result
from autotune.store.memory import MemoryLog
from autotune.store.sweep_record import Sweep
from autotune.workloads.catalog import built_in_workloads

_QUICK_SIZES = 2
_QUICK_BUDGET = 8
_FULL_BUDGET = 24


def setup_requests(names: Sequence[str], *, quick: bool, machine: str | None) -> list[Request]:
    """Small sizes first, so that a set-up which is cut short has seen every workload."""
    built_ins = {workload.name: workload for workload in built_in_workloads()}
    for name in names:
        if name not in built_ins:
            raise unknown_name("built-in workload", name, built_ins)
    budget, most = (_QUICK_BUDGET, _QUICK_SIZES) if quick else (_FULL_BUDGET, None)
    options: dict[str, Any] = {"early_stop": False, "confirm": False, "resume": True}
    ranked = [
        (rank, Request(workload, {"size": size}, machine, budget=budget, **options))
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
    """Without inputs, an answer over many is checked on all that it was timed on."""
    request.refuse_tune_runner()
    job_on = job_maker(request)

    @cache
    def to_check(machine: Machine, nodes: int) -> tuple[list[RunnableJob], Sweep | None]:
        job = job_on(machine, nodes)
        sweep = sweep_to_check(job, any_inputs=not request.inputs)
        if sweep is None or sweep.verdict is None:
            return [job], None
        # With the sweep's objective, the runs measure what that reads.
        job = replace(job, objective=sweep.objective)
        is_current = sweep.fingerprint == job.fingerprint
        rows = [row.inputs for row in sweep.verdict.rows] if is_current and not request.inputs else []
        return for_inputs(job, rows), sweep

    if request.address is None:
        # A stale answer shows without starting anything.
        job = job_on(usable_machine(), 1)
        if lack := objection(job):
            return Checked("stale", f"the hardware changed: on {job.machine.name} the job {lack}")
        if stale := staleness(*to_check(job.machine, 1)):
            return stale
    with jobs_and_runner(request, lambda *on: to_check(*on)[0], watcher) as (jobs, runner):
        sweep = to_check(jobs[0].machine, jobs[0].nodes)[1]
        if stale := staleness(jobs, sweep):
            return stale
        assert sweep is not None
        store = jobs[0].store
        measuring = Measuring(jobs, runner, store, watcher, series=sweep.series, paid_by=sweep.id)
        try:
            checked = Recheck(sweep, measuring).run()
        finally:
            store.seal()
        return with_doubts(checked, measuring)


def check_baseline(request: Request, path: Path, watcher: Watcher, *, update: bool) -> Checked:
    """Its runs are not stored: they are judged by the file's result, which may be one of other code."""
    request.refuse_tune_runner()
    baseline = BaselineFile(path, update=update)
    job_on = job_maker(request)
    with job_and_runner(request, lambda *on: baseline.as_kept(job_on(*on)), watcher) as (job, runner):
        measuring = Measuring([job], runner, MemoryLog(), watcher)
        checked = baseline.check(job, measuring)
        verified = checked.config is not None and measuring.first.reference.verification(checked.config)[0]
        return with_doubts(replace(checked, verified=verified), measuring)

"""Picks the runner and runs a session. The command line, the API and the console all come through here."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache

from autotune.api.many_inputs import for_inputs, largest, resolved
from autotune.api.proxies import proxy_of
from autotune.cluster.runtime import is_connected, ray_session
from autotune.core.errors import InputError
from autotune.core.installation import is_installed, require
from autotune.core.job import Machine
from autotune.jobs.jobs import RunnableJob, job_on, remember
from autotune.jobs.names import find_workload
from autotune.jobs.resources import largest_need, objection
from autotune.measure.machine import usable_machine
from autotune.runners.local import LocalRunner
from autotune.runners.runner import Runner
from autotune.runners.time_limit import TimeLimit
from autotune.runners.watcher import Watcher
from autotune.session.request import Request
from autotune.session.result import Result
from autotune.session.session import run_sweep
from autotune.store.store import Store
from autotune.workloads.catalog import SEARCH_SPACES

# The request's job on so many nodes of one kind of machine.
JobOn = Callable[[Machine, int], RunnableJob]


def run_session(request: Request, watcher: Watcher | None = None) -> Result:
    limit = TimeLimit(request.seconds)
    watcher = watcher or Watcher()
    request, inputs, weights = resolved(request)
    first_on = job_maker(request)
    proxy_inputs = proxy_of(request, watcher)

    def jobs_on(machine: Machine, nodes: int) -> list[RunnableJob]:
        """A proxy comes last, since the runner must fit it too."""
        first = first_on(machine, nodes)
        return for_inputs(first, [first.job.inputs, proxy_inputs] if proxy_inputs else inputs)

    with jobs_and_runner(request, jobs_on, watcher) as (jobs, runner):
        named = remember(jobs[0])
        jobs = [
            replace(job, workload=named.workload, job=replace(job.job, workload=named.job.workload))
            for job in jobs
        ]
        proxy = jobs.pop() if proxy_inputs else None
        return run_sweep(jobs, weights, request, runner, watcher, limit, proxy)


def job_maker(request: Request) -> JobOn:
    """Raises whatever is wrong with the request on any machine."""
    store = Store()
    workload = find_workload(request.target, store, trusted=request.trusted)
    inputs = workload.resolve_inputs(request.inputs, trusted=request.trusted)
    objective = workload.objective.changed(request.minimize, request.maximize, request.limits)
    if request.mode != "sweep":
        objective.require_one(f"`{request.mode}`, unlike `sweep`,")
    if request.scope == "table":
        objective.require_one("a dispatch table, unlike --one-config,")
    workload.check_objective(objective)

    @cache
    def on(machine: Machine, nodes: int) -> RunnableJob:
        return replace(job_on(workload, inputs, machine, store, request.machine, nodes), objective=objective)

    return on


@contextmanager
def jobs_and_runner(
    request: Request, jobs_on: Callable[[Machine, int], list[RunnableJob]], watcher: Watcher
) -> Iterator[tuple[list[RunnableJob], Runner]]:
    """Like `job_and_runner`, for jobs that differ in their inputs and share one runner."""
    jobs_on = cache(jobs_on)
    with job_and_runner(request, lambda *on: largest(jobs_on(*on)), watcher) as (job, runner):
        yield jobs_on(job.machine, job.nodes), runner


@contextmanager
def job_and_runner(
    request: Request, job_on: JobOn, watcher: Watcher, *, node: str | None = None
) -> Iterator[tuple[RunnableJob, Runner]]:
    """The job on the kind of machine that will run it. `node` holds it to the Ray node of that name."""
    if request.mode != "sweep":
        request.refuse_tune_runner()
    if request.runner == "tune" and (request.address or "").startswith("ray://"):
        raise InputError("--runner tune runs on a node of the cluster, and not through a ray:// address")
    if request.runner == "local" or (request.address is None and not is_connected()):
        # All that can be found wrong without Ray is found before Ray starts.
        job = job_on(usable_machine(), 1)
        if reason := objection(job):
            raise InputError(
                f"no node can run {job.job.workload}. {job.machine.name}: {reason}. "
                "Join a cluster with --address"
            )
        job.space.complete(request.start)
        if job.workload.folder.is_relative_to(SEARCH_SPACES) and "torch" in job.workload.spec.preload:
            require("torch", f"the built-in workload {job.job.workload}")
        if request.runner == "local" or (request.runner == "auto" and _needs_no_ray(job)):
            _say_what_is_left_out(job, watcher)
            with LocalRunner(job, pack=request.pack) as local:
                yield job, local
            return
    with ray_session(request.address):
        from autotune.cluster.nodes import Roster, choose_kind
        from autotune.cluster.runner import NoNodeLeft, RayRunner

        roster = Roster()
        if node is not None and node not in [known.name for known in roster.nodes(wait=True)]:
            raise NoNodeLeft(f"{node} has left the cluster")
        job = choose_kind(job_on, roster, request.machine, watcher.note)
        if node is None:
            others = sorted({node.machine.name for node in roster.nodes()} - {job.machine.name})
            if others and request.machine is None:
                watcher.note(
                    f"tuning on {job.machine.name}; --machine chooses another kind: {', '.join(others)}"
                )
            _say_what_is_left_out(job, watcher)
        kind = RayRunner
        if request.runner == "tune":
            from autotune.cluster.tune_runner import TuneRunner as kind
        with kind(job, roster, watcher.note, pack=request.pack, only=node) as runner:
            yield job, runner


def _needs_no_ray(job: RunnableJob) -> bool:
    """A job on this machine's CPUs, unless it is a built-in kernel; or any job, without Ray installed."""
    if not is_installed("ray"):
        return True
    need, _ = largest_need(job)
    return not (need.gpus or need.neuron_cores or job.workload.folder == SEARCH_SPACES)


def _say_what_is_left_out(job: RunnableJob, watcher: Watcher) -> None:
    everything, fitting = job.declared.listed, job.space.listed
    if everything and fitting and (count := len(everything) - len(fitting)):
        watcher.note(
            f"left out {count} of {len(everything)} configurations, "
            f"which need more than {job.machine.name} has"
        )

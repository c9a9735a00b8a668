"""Runs a tuning session on Ray. The command line, the API and the console all come through here."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from autotune.cluster.runtime import is_connected, ray_session
from autotune.core.errors import InputError
from autotune.core.values import parse_duration
from autotune.jobs.fitting import objection
from autotune.jobs.jobs import OpenJob, find_workload, job_on
from autotune.jobs.recorded import remember
from autotune.measure.machine import this_machine
from autotune.session.bench import Bench
from autotune.session.request import Request
from autotune.session.result import Result
from autotune.session.watcher import Watcher
from autotune.store.store import Store
from autotune.workloads.catalog import Target
from autotune.workloads.sources import fingerprint

if TYPE_CHECKING:
    from autotune.cluster.nodes import Roster


def sweep(
    target: Target,
    inputs: Mapping[str, Any] | None = None,
    *,
    budget: int | None = None,
    time: str | float | None = None,
    seed: int = 0,
    machine: str | None = None,
    address: str | None = None,
    exhaustive: bool = False,
    fresh: bool = False,
    early_stop: bool = True,
) -> Result:
    """Tunes a workload's name, a spec file or a registered function, and confirms the winner.

    The options are those of `autotune sweep`. Ctrl-C raises KeyboardInterrupt; what was measured is
    stored, and the same call resumes.
    """
    request = Request(
        target,
        inputs or {},
        machine,
        budget=budget,
        seconds=None if time is None else parse_duration(time),
        seed=seed,
        exhaustive=exhaustive,
        fresh=fresh,
        early_stop=early_stop,
        address=address,
    )
    result = run_session(request)
    if result.interrupted:
        raise KeyboardInterrupt
    return result


def run_session(request: Request, watcher: Watcher | None = None) -> Result:
    began, watcher = time.monotonic(), watcher or Watcher()
    with job_on_cluster(request, watcher) as (job, bench):
        from autotune.session.session import Session

        remember_job(job)
        return Session(job, request, bench, watcher, began).run()


@contextmanager
def job_on_cluster(
    request: Request, watcher: Watcher, *, node: str | None = None
) -> Iterator[tuple[OpenJob, Bench]]:
    """The request's job on the kind of machine that will run it, and the bench that runs its trials.

    `node` holds a job that needs one node to the node of that name.
    """
    store = Store()
    workload = find_workload(request.target, store, trusted=request.trusted)
    inputs = workload.resolve_inputs(request.inputs, trusted=request.trusted)
    # All that can be found wrong without Ray is found before Ray starts.
    fingerprint(workload)
    objective = workload.objective.changed(request.minimize, request.maximize, request.limits)
    objective.check_names(workload.metric_names, [*workload.spec.knobs, *inputs])
    if request.address is None and not is_connected():
        here = this_machine()
        if reason := objection(workload, inputs, here, nodes=1):
            raise InputError(
                f"no node can run {workload.name}. {here.name}: {reason}. Join a cluster with --address"
            )
        workload.space_that_fits(inputs, here).complete(request.start)
    with ray_session(request.address):
        from autotune.cluster.bench import NoNodeLeft, RayBench
        from autotune.cluster.nodes import Roster, choose_kind

        roster = Roster()
        if node is not None and node not in [known.name for known in roster.nodes(wait=True)]:
            raise NoNodeLeft(f"{node} has left the cluster")
        nodes = choose_kind(workload, inputs, roster, request.machine)
        machine = nodes[0].machine
        job = job_on(workload, inputs, machine, store, label=request.machine, nodes=len(nodes))
        job = replace(job, objective=objective)
        if node is None:
            _say_what_is_left_out(job, roster, request.machine, machine.name, watcher)
        with RayBench(job, machine.name, roster, watcher.note, pack=request.pack, only=node) as bench:
            yield job, bench


def remember_job(job: OpenJob) -> None:
    assert job.workload is not None and job.machine is not None
    remember(job.workload, job.space, job.fingerprint, job.store)
    job.store.save_machine(replace(job.machine, name=job.job.machine))


def _say_what_is_left_out(
    job: OpenJob, roster: "Roster", asked: str | None, kind: str, watcher: Watcher
) -> None:
    assert job.workload is not None and job.machine is not None
    if asked is None and (others := sorted({node.machine.name for node in roster.nodes()} - {kind})):
        watcher.note(f"tuning on {kind}; --machine chooses another kind: {', '.join(others)}")
    everything, fitting = job.workload.space(job.job.inputs, job.machine).listed, job.space.listed
    if everything and fitting and (count := len(everything) - len(fitting)):
        watcher.note(f"left out {count} of {len(everything)} configurations, which need more than {kind} has")

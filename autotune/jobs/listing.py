"""What is known, as `tasks`, `runs` and `info` show it."""

from collections.abc import Mapping
from typing import Any

from autotune.core.errors import InputError, unknown_name
from autotune.core.run import Run
from autotune.jobs.names import find_target
from autotune.jobs.projects import stored_name
from autotune.jobs.recorded import recorded_knobs
from autotune.stats.capacity import at_its_level
from autotune.store.store import Store
from autotune.workloads import catalog
from autotune.workloads.workload import Workload


def list_workloads(store: Store | None = None, *, latest: int | None = None) -> list[dict[str, Any]]:
    """Lists the user's workloads, the last run first, and then the installed. `latest` caps the user's."""
    store = store or Store()
    installed = {workload.name: workload for workload in catalog.installed_workloads()}
    records = {record.name: record for record in store.workloads()}
    others = sorted(records.keys() - installed.keys(), key=store.last_change, reverse=True)
    listed = []
    for name in [*others[:latest], *sorted(installed)]:
        workload: Workload | None = installed.get(name)
        if workload is None and (source := records[name].source):
            try:
                workload = catalog.reload(source)
            except InputError:
                workload = None
        counts = store.jobs(name) if name in records else []
        entry = {
            "name": name,
            "kind": "recorded",
            "description": "",
            "runs": sum(count.runs for count in counts),
        }
        if workload is not None:
            entry |= {"kind": workload.kind, "description": workload.spec.description}
            entry |= {"knobs": list(workload.spec.knobs), "inputs": workload.default_inputs}
        elif counts:
            entry |= {
                "knobs": recorded_knobs(counts[0].job, store),
                "inputs": dict.fromkeys(counts[0].job.inputs),
            }
        else:
            entry |= {"knobs": list((records[name].space or {}).get("knobs", ())), "inputs": {}}
        listed.append(entry)
    return listed


def list_runs(
    target: str | None,
    inputs: Mapping[str, Any],
    machine: str | None,
    *,
    repeats: bool = False,
    store: Store | None = None,
) -> list[Run]:
    """Lists the stored runs that match what is given. `repeats` adds those of the confirmations."""
    store = store or Store()
    workload = None if target is None else find_target(target, store)
    names = (
        [record.name for record in store.workloads()]
        if target is None
        else [workload.name if workload else stored_name(target, store)]
    )
    jobs = [count.job for name in names for count in store.jobs(name)]
    known = {*(workload.spec.inputs if workload else ()), *(name for job in jobs for name in job.inputs)}
    for name, value in inputs.items():
        if name not in known:
            raise unknown_name("input", name, sorted(known))
        jobs = [job for job in jobs if job.has_input(name, value)]
    jobs = [job for job in jobs if machine in (None, job.machine)]
    found = [run for name in names for run in store.runs(name, [job for job in jobs if job.workload == name])]
    wanted = (at_its_level(run) for run in found if repeats or run.phase == "search")
    return sorted(wanted, key=lambda run: run.timestamp)


def describe_store(store: Store | None = None) -> dict[str, Any]:
    store = store or Store()
    records = store.workloads()
    counts = [count.runs for record in records for count in store.jobs(record.name)]
    return {"home": str(store.home), "workloads": len(records), "jobs": len(counts), "runs": sum(counts)}

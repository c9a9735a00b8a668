"""Finds the workload that a name, a file or a function stands for."""

import os

from autotune.core.errors import InputError, unknown_name
from autotune.jobs.projects import in_its_project, stored_name
from autotune.jobs.recorded import recorded_knobs
from autotune.store.store import Store
from autotune.workloads import catalog
from autotune.workloads.catalog import Target
from autotune.workloads.python_source import workload_of_function
from autotune.workloads.workload import Workload


def known_names(store: Store) -> list[str]:
    return sorted(
        {w.name for w in catalog.installed_workloads()} | {record.name for record in store.workloads()}
    )


def find_target(target: Target, store: Store, trusted: bool = True) -> Workload | None:
    """Loads the target's workload. None for one that is known only from its recorded runs."""
    found = _load(target, store, trusted)
    return found and in_its_project(found, store)


def _load(target: Target, store: Store, trusted: bool) -> Workload | None:
    if isinstance(target, Workload):
        return target
    if callable(target):
        return workload_of_function(target)
    name = os.fspath(target)
    if trusted and (catalog.names_a_file(name) or isinstance(target, os.PathLike)):
        return catalog.load_file(name)
    if found := catalog.find_in_program(name) or catalog.find_installed(name):
        return found
    if (record := store.workload(stored_name(name, store, trusted=trusted))) is None:
        if trusted and os.path.isfile(name):  # noqa: PTH113 - Path raises on a name that is too long
            return catalog.load_file(name)
        raise unknown_name("workload", name, known_names(store))
    found = catalog.reload(record.source) if record.source else None
    return found if found and in_its_project(found, store).name == record.name else None


def find_workload(target: Target, store: Store, *, trusted: bool = True) -> Workload:
    """A workload that can be run. An untrusted target, as from an HTTP request, is never taken for a path."""
    workload = find_target(target, store, trusted)
    if workload is None:
        raise InputError(
            f"{target} has recorded runs, but no spec file or function to run; give one of those"
        )
    return workload


def workload_to_open(target: Target, store: Store, *, trusted: bool = True) -> Workload | None:
    """Like `find_target`, but also None where imported runs have taken the name of a built-in."""
    workload = find_target(target, store, trusted)
    return None if workload is None or _hides_other_runs(workload, target, store) else workload


def _hides_other_runs(workload: Workload, target: Target, store: Store) -> bool:
    """Whether runs with other knobs or inputs were imported under the name of, say, a built-in."""
    record = store.workload(workload.name) if target == workload.name else None
    if record is None or record.fingerprint or not (jobs := store.jobs(record.name)):
        return False
    same_inputs = jobs[0].job.inputs.keys() - {"nodes"} == workload.spec.inputs.keys() - {"nodes"}
    differing = workload.spec.knobs.keys() ^ set(recorded_knobs(jobs[0].job, store))
    return not same_inputs or bool(differing - workload.conditional)

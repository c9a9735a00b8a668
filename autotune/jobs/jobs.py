"""Turns what a user calls a job into its space, objective and recorded runs. Runs nothing."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from autotune.core.errors import InputError, unknown_name
from autotune.core.evidence import by_config, current_runs
from autotune.core.job import Job, Machine
from autotune.core.objective import Objective
from autotune.core.run import Run
from autotune.core.space import Space
from autotune.core.values import Config, Inputs
from autotune.jobs.recorded import recorded_job, recorded_knobs
from autotune.jobs.recorded_space import recorded_space
from autotune.measure.machine import this_machine
from autotune.store.store import Store
from autotune.workloads import catalog
from autotune.workloads.catalog import Target
from autotune.workloads.python_source import workload_of_function
from autotune.workloads.sources import fingerprint
from autotune.workloads.trials import launch_line
from autotune.workloads.workload import Workload

if TYPE_CHECKING:
    from autotune.search.tuner import Tuner


@dataclass(frozen=True)
class OpenJob:
    job: Job
    space: Space
    objective: Objective
    fingerprint: str
    store: Store
    # None for a workload that is known only from its recorded runs.
    workload: Workload | None
    # None for a machine that is known only by name.
    machine: Machine | None

    def runs(self) -> list[Run]:
        """One result for each configuration that was measured as the workload is now, or else imported."""
        recorded = self.store.runs(self.job.workload, [self.job])
        if self.workload is not None:
            recorded = [run for run in recorded if run.config in self.space]
        current = current_runs(recorded, self.fingerprint)
        if not current:
            current = [run for run in recorded if not run.fingerprint or not self.fingerprint]
        return list(by_config(current))

    def tuner(self, seed: int = 0, *, fresh: bool = False) -> "Tuner":
        from autotune.search.tuner import Tuner

        return Tuner(
            self.space,
            workload=self.job.workload,
            inputs=self.job.inputs,
            machine=self.job.machine,
            seed=seed,
            objective=self.objective,
            fingerprint=self.fingerprint,
            store=self.store,
            fresh=fresh,
        )

    def launch_line(self, config: Config) -> str | None:
        if self.workload is None:
            return None
        return launch_line(self.workload, config, self.job.inputs, self.machine or this_machine())


def known_names(store: Store) -> list[str]:
    return sorted(
        {w.name for w in catalog.installed_workloads()} | {record.name for record in store.workloads()}
    )


def find_target(target: Target, store: Store, trusted: bool = True) -> Workload | None:
    """None for a workload that is known only from its recorded runs."""
    if isinstance(target, Workload):
        return target
    if callable(target):
        return workload_of_function(target)
    name = os.fspath(target)
    if trusted and (catalog.names_a_file(name) or isinstance(target, os.PathLike)):
        return catalog.load_file(name)
    record = store.workload(name)
    found = catalog.find_in_program(name) or catalog.find_installed(name)
    if found is None and record is not None and record.source is not None:
        found = catalog.reload(record.source)
    if found is None and record is None:
        if trusted and os.path.isfile(name):  # noqa: PTH113 - Path raises on a name that is too long
            return catalog.load_file(name)
        raise unknown_name("workload", name, known_names(store))
    return found if found is not None and found.name == name else None


def find_workload(target: Target, store: Store, *, trusted: bool = True) -> Workload:
    """A workload that can be run. An untrusted target, as from an HTTP request, is never taken for a path."""
    workload = find_target(target, store, trusted)
    if workload is None:
        raise InputError(
            f"{target} has recorded runs, but no spec file or function to run; give one of those"
        )
    return workload


def workload_to_open(target: Target, store: Store, *, trusted: bool = True) -> Workload | None:
    """None where the name stands for recorded runs, and `open_recorded` applies."""
    workload = find_target(target, store, trusted)
    return None if workload is None or _hides_other_runs(workload, target, store) else workload


def open_job(
    target: Target,
    inputs: Mapping[str, Any] | None = None,
    machine: str | None = None,
    *,
    store: Store | None = None,
    trusted: bool = True,
) -> OpenJob:
    """Input values may be text, as typed. With no machine named, it is this one."""
    store = store or Store()
    if (workload := workload_to_open(target, store, trusted=trusted)) is None:
        return open_recorded(str(target), inputs or {}, machine, store)
    here = this_machine()
    known = here if machine in (None, here.name) else store.machine(machine or "")
    resolved = workload.resolve_inputs(inputs, trusted=trusted)
    return job_on(workload, resolved, known or here, store, label=machine)


def open_recorded(name: str, inputs: Mapping[str, Any], machine: str | None, store: Store) -> OpenJob:
    """A job of a workload that is known only from its recorded runs."""
    record = store.workload(name)
    assert record is not None
    job = recorded_job(record, inputs, machine, store)
    space = recorded_space(record, job, store)
    return OpenJob(job, space, record.objective, record.fingerprint, store, None, store.machine(job.machine))


def job_on(
    workload: Workload,
    inputs: Inputs,
    machine: Machine,
    store: Store,
    label: str | None = None,
    nodes: int | None = None,
) -> OpenJob:
    """A runnable workload's job on `machine`, recorded under `label` if there is one."""
    job = Job(workload.name, inputs, label or machine.name)
    space = workload.space_that_fits(inputs, machine, nodes)
    return OpenJob(job, space, workload.objective, fingerprint(workload), store, workload, machine)


def _hides_other_runs(workload: Workload, target: Target, store: Store) -> bool:
    """Whether runs with other knobs or inputs were imported under the name of, say, a built-in."""
    record = store.workload(workload.name) if target == workload.name else None
    if record is None or record.fingerprint or not (jobs := store.jobs(record.name)):
        return False
    same_inputs = jobs[0].job.inputs.keys() - {"nodes"} == workload.spec.inputs.keys() - {"nodes"}
    return not same_inputs or set(recorded_knobs(jobs[0].job, store)) != workload.spec.knobs.keys()

"""Turns what a user calls a job into its space, objective and recorded runs. Runs nothing."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from autotune.core.curve import RAMP
from autotune.core.evidence import by_config, current_runs
from autotune.core.job import Job, Machine
from autotune.core.run import Run
from autotune.core.values import Config, Inputs
from autotune.jobs.kept_specs import keep_spec
from autotune.jobs.names import workload_to_open
from autotune.jobs.projects import claim_name, stored_name
from autotune.jobs.recorded import DEFAULT_INPUTS, recorded_job
from autotune.jobs.recorded_space import recorded_space
from autotune.jobs.surroundings import pasted_variables
from autotune.measure.machine import this_machine
from autotune.space.knobs import Ramp
from autotune.space.space import Space
from autotune.stats.objective import Objective
from autotune.store.records import WorkloadRecord
from autotune.store.store import Store
from autotune.store.sweeps import Sweeps
from autotune.store.upgrades.machines import recorded_name
from autotune.workloads.catalog import Target
from autotune.workloads.launch import launch_line
from autotune.workloads.sources import fingerprint
from autotune.workloads.workload import Workload

if TYPE_CHECKING:
    from autotune.search.tuner import Tuner


_FINGERPRINTS = "fingerprints"


@dataclass(frozen=True)
class OpenJob:
    """A job with all that it takes to answer for it: its space, its objective and its store."""

    job: Job
    space: Space
    objective: Objective
    fingerprint: str
    store: Store
    # None for a workload that is known only from its recorded runs.
    workload: Workload | None
    # None for a machine that is known only by name.
    machine: Machine | None

    def __post_init__(self) -> None:
        object.__setattr__(self, "objective", replace(self.objective, optional=self.space.optional))

    @property
    def version(self) -> str:
        """A name for documents about the job. It changes with the workload's fingerprint."""
        return f"{self.job.key}-{self.fingerprint}"

    def observations(self, stored: list[Run] | None = None) -> list[Run]:
        """The last series of runs of the workload as it is now, or else the runs that were imported."""
        stored = stored or self.store.runs(self.job.workload, [self.job])
        # Where the workload's own fingerprint is not known, that of its latest run stands in.
        fallback = stored[-1].fingerprint if stored and not self.fingerprint else ""
        runs = current_runs(stored, self.fingerprint) or current_runs(stored, fallback)
        if self.workload is None and not self.space.constraints:
            return runs
        allowed = [run for run in runs if self._allows(run.config)]
        return (
            self.objective.beside_default(allowed, self.space.default)
            if self.objective.of_default
            else allowed
        )

    def _allows(self, config: Config) -> bool:
        if self.workload is not None:
            return config in self.space
        # Recorded runs may have other knobs and values than were last declared, but break no constraint.
        return not self.space.has_knobs_of(config) or self.space.allows(config)

    def runs(self) -> list[Run]:
        """What the observations add up to, for each configuration."""
        return list(by_config(self.observations()))

    def tuner(
        self, seed: int = 0, *, fresh: bool = False, noisy: bool = False, own_history: bool = True
    ) -> "Tuner":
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
            noisy=noisy,
            own_history=own_history,
            folder=self.workload.folder if self.workload else None,
        )

    def unplaced(self, config: Config) -> Config:
        """The configuration as the search knows it: a ramp's level is left to be found again."""
        ramps = [name for name in config if isinstance(self.space.knobs.get(name), Ramp)]
        return {**config, **dict.fromkeys(ramps, RAMP)}

    def launch_line(
        self, config: Config, *, from_anywhere: bool = False, beside_others: bool = False
    ) -> str | None:
        """Gives what a user types to run the configuration. None for a job known only from its runs."""
        if self.workload is None:
            return None
        inputs = self.job.inputs
        machine = self.machine or this_machine()
        env = pasted_variables(self.workload, self.workload.resources(config, inputs, machine), machine)
        return launch_line(
            self.workload,
            config,
            inputs,
            machine,
            env,
            from_anywhere=from_anywhere,
            beside_others=beside_others,
        )


@dataclass(frozen=True)
class RunnableJob(OpenJob):
    """A job that can be run. Its `space` is the part of the `declared` one that fits its `nodes`."""

    workload: Workload
    machine: Machine
    declared: Space
    nodes: int

    def with_inputs(self, inputs: Inputs) -> "RunnableJob":
        """The job of other inputs. It shares the fingerprint, which takes long to work out."""
        declared = self.workload.space(inputs, self.machine)
        limits = self.workload.resource_limits(self.machine, self.nodes, inputs)
        space = declared.narrowed(limits) if limits else declared
        return replace(self, job=replace(self.job, inputs=inputs), space=space, declared=declared)


def open_job(
    target: Target,
    inputs: Mapping[str, Any] | None = None,
    machine: str | None = None,
    *,
    store: Store | None = None,
    trusted: bool = True,
) -> OpenJob:
    """Finds the job of a name, a file or a function; by default, on this machine. Inputs may be text."""
    store = store or Store()
    if (workload := workload_to_open(target, store, trusted=trusted)) is None:
        return open_recorded(stored_name(str(target), store, trusted=trusted), inputs or {}, machine, store)
    here = this_machine()
    known = here if machine in (None, here.name) else store.machine(machine or "")
    recorded = partial(_recorded_values, store, workload.name)
    resolved = workload.resolve_inputs(inputs, trusted=trusted, recorded=recorded)
    return job_on(workload, resolved, known or here, store, label=machine)


def _recorded_values(store: Store, workload: str, name: str) -> list[Any]:
    """The values of one input that have runs, or that a sweep over many inputs was given."""
    rows = [count.job.inputs for count in store.jobs(workload)]
    rows += [row for sweep in Sweeps(store).of_workload(workload) for row in sweep.inputs]
    return [row[name] for row in rows if name in row]


def open_recorded(name: str, inputs: Mapping[str, Any], machine: str | None, store: Store) -> OpenJob:
    """A job of a workload that is known only from its recorded runs."""
    record = store.workload(name)
    assert record is not None
    job = recorded_job(record, inputs, machine, store)
    space = recorded_space(record, job, store)
    mark = store.document(_FINGERPRINTS, f"{name} {job.machine}") or record.fingerprint
    return OpenJob(job, space, record.objective, mark, store, None, store.machine(job.machine))


def job_on(
    workload: Workload,
    inputs: Inputs,
    machine: Machine,
    store: Store,
    label: str | None = None,
    nodes: int | None = None,
) -> RunnableJob:
    """A runnable workload's job on `machine`, recorded under `label` if there is one."""
    job = Job(workload.name, inputs, label or recorded_name(machine, workload.name, store))
    declared = workload.space(inputs, machine)
    limits = workload.resource_limits(machine, nodes, inputs)
    space = declared.narrowed(limits) if limits else declared
    return RunnableJob(
        job, space, workload.objective, fingerprint(workload), store, workload, machine, declared, nodes or 1
    )


def remember(job: RunnableJob) -> RunnableJob:
    """Stores the job's workload, so that look-ups can find it by name. Gives the job under that name."""
    store = job.store
    workload = claim_name(job.workload, store)
    known = store.workload(workload.name) or WorkloadRecord(workload.name)
    # Without a source to load again, the name would lose its knobs.
    declared = None if workload.source else job.space.to_json()
    store.save_workload(
        replace(
            known,
            objective=workload.objective,
            source=workload.source,
            space=declared,
            fingerprint=job.fingerprint,
        )
    )
    if not workload.source:
        # For each machine, or a colleague's sweep with another Python would make our runs look stale.
        store.save_document(_FINGERPRINTS, f"{workload.name} {job.job.machine}", job.fingerprint)
    keep_spec(workload, store)
    store.save_document(DEFAULT_INPUTS, workload.name, workload.default_inputs)
    store.save_machine(replace(job.machine, name=job.job.machine))
    return replace(job, workload=workload, job=replace(job.job, workload=workload.name))

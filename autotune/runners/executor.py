"""Runs one job's trials on a share of one node. Every runner measures through this."""

import os
import shutil
import socket
import sys
import threading
import uuid
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

from autotune.core.errors import InputError
from autotune.core.job import Machine
from autotune.core.run import Status
from autotune.core.trial import Outcome
from autotune.core.values import Inputs
from autotune.files.home import home_folder
from autotune.jobs.jobs import RunnableJob
from autotune.jobs.resources import Layout
from autotune.jobs.surroundings import device_variables, platform_variables
from autotune.measure.accelerators import visible_devices
from autotune.measure.network import free_port
from autotune.measure.power import missing_meter
from autotune.measure.process.cores import CoreClaims
from autotune.measure.process.handle import Keeper
from autotune.runners.runner import Order
from autotune.runners.sites import Sites
from autotune.runners.starts import SharedStarts
from autotune.stats.objective import Objective
from autotune.workloads.sources import Parcel
from autotune.workloads.trials import Place, builds_apart, make_trial, with_ramp
from autotune.workloads.workload import POWER_METRICS

_ENERGY_METRICS = {*POWER_METRICS, "joules_per_token"}


def _written_by_the_driver() -> tuple[str, ...]:
    paths = (home_folder(), "/proc/self/fd/1", "/proc/self/fd/2")
    return tuple(os.path.realpath(path) for path in paths)


@dataclass(frozen=True)
class Assignment:
    parcel: Parcel
    inputs: Inputs
    objective: Objective
    machine: Machine
    cores: int
    # The driver's, so that a function finds the modules that it imports.
    import_paths: tuple[str, ...]
    sweep: str = field(default_factory=lambda: uuid.uuid4().hex)
    # Trials need differing numbers of GPUs, so each takes its own for as long as it runs.
    leases_gpus: bool = False
    # The host and the process that run the sweep.
    driver_host: str = field(default_factory=socket.gethostname)
    driver: int = field(default_factory=os.getpid)
    driver_paths: tuple[str, ...] = field(default_factory=_written_by_the_driver)

    @classmethod
    def of(cls, job: RunnableJob, parcel: Parcel, layout: Layout) -> "Assignment":
        paths = tuple(filter(None, sys.path)) if job.workload.pickled else ()
        cores = job.machine.cores // layout.slots
        return cls(
            parcel, job.job.inputs, job.objective, job.machine, cores, paths, leases_gpus=layout.leases_gpus
        )


class Executor:
    def prepare(self, assignment: Assignment, gpus: tuple[str, ...], neuron_cores: tuple[str, ...]) -> Path:
        """Starts the keeper, and gives the job's folder. Raises InputError if this node cannot run it."""
        self._assignment = assignment
        self._gpus = gpus
        self._neuron_cores = neuron_cores
        workload = assignment.parcel.workload
        self._cancelled = threading.Event()
        in_sight = visible_devices(assignment.machine)[0]
        self._unreserved = () if workload.states("gpus") or neuron_cores else in_sight
        self._metered = sorted(assignment.objective.names & _ENERGY_METRICS - workload.spec.metrics.keys())
        self._check_tools()
        self._check_meters(in_sight if assignment.leases_gpus else gpus)
        self._claims = CoreClaims(assignment.sweep)
        self._keeper = Keeper(workload.spec.preload)
        self._workload = assignment.parcel.unpack(self._keeper.work)
        driver = assignment.driver if assignment.driver_host == socket.gethostname() else None
        self._sites = Sites(self._workload, assignment.machine, driver)
        # A server that stays up would hold GPUs that it has given back, and keep its peak of memory.
        can_stay_up = not assignment.leases_gpus and "peak_memory_gb" not in assignment.objective.names
        self._starts = SharedStarts(self._keeper) if workload.load_knobs and can_stay_up else None
        self._keeper.wait_until_ready()
        return self._workload.folder

    def _lease_gpus(self, count: int) -> AbstractContextManager[tuple[str, ...] | None]:
        """Holds `count` GPUs for one trial, and gives their ids; None if the trial is cancelled first."""
        return nullcontext(self._gpus[:count])

    def _check_tools(self) -> None:
        workload = self._assignment.parcel.workload
        for program, advice in workload.spec.requires.items():
            if shutil.which(program) is None:
                raise InputError(
                    f"{workload.name} needs `{program}`, "
                    f"which is not on the PATH of {socket.gethostname()}: {advice}"
                )

    def _check_meters(self, gpus: tuple[str, ...]) -> None:
        if not self._metered:
            return
        reason = "Neuron cores have no meter" if self._neuron_cores else missing_meter(gpus, self._unreserved)
        if reason:
            raise InputError(
                f"the objective reads {self._metered[0]}, but power cannot be measured here: {reason}"
            )

    def free_port(self, host: str = "127.0.0.1") -> int:
        return free_port(host)

    def run(
        self,
        order: Order,
        hosts: tuple[str, ...] = ("127.0.0.1",),
        host_index: int = 0,
        port: int | None = None,
    ) -> Outcome | None:
        """Measures one order. Gives None if it was cancelled. Raises CoresBusy or KeeperLost."""
        job = self._assignment
        work = self._keeper.work
        self._cancelled.clear()
        try:
            (work / "hostfile").write_text("".join(f"{host}\n" for host in hosts))
        except OSError as error:
            return Outcome(
                Status.CRASHED, reason=f"cannot write in {work}: {error.strerror}", setup_fault=True
            )
        inputs = order.inputs or job.inputs
        work_dir, set_up = self._sites.ensure(inputs)
        if set_up is None or set_up.status != Status.OK:
            return set_up
        starts = self._starts if len(hosts) == 1 else None
        if starts:
            port = starts.port or port
        place = Place(
            job.machine, work, port or self.free_port(), hosts, host_index, job.import_paths, work_dir
        )
        trial = make_trial(self._workload, order.config, inputs, place, reference=order.reference)
        trial = with_ramp(trial, self._workload, order.config, inputs, place, job.objective, order.leads)
        need = self._workload.resources(order.config, inputs, job.machine)
        # A command is started on its first node only, so the others' meters are not read.
        is_partly_metered = len(hosts) > 1 and not self._workload.spec.ranks
        if is_partly_metered and self._metered:
            raise InputError(
                f"the objective reads {self._metered[0]}, which a command that spans nodes must print"
            )
        share = max(1, job.machine.cores * need.gpus // job.machine.gpus) if job.leases_gpus else job.cores
        count = share if order.reference else min(share, need.cpus or share)
        later = (make_trial(self._workload, config, inputs, place).build for config in order.ahead)
        ahead = tuple(filter(None, later))
        with self._lease_gpus(need.gpus) as gpus:
            if gpus is None:
                return None
            with self._claims.claim(share if ahead else count) as cores:
                neuron_ids = self._neuron_cores[: need.neuron_cores]
                env = platform_variables(job.machine) | device_variables(self._workload, gpus, neuron_ids)
                trial = replace(
                    trial,
                    env=env | trial.env,
                    cores=cores[:count],
                    builds_ahead=ahead,
                    build_cores=cores,
                    build_width=share if builds_apart(self._workload) and len(hosts) == 1 else 1,
                    gpu_ids=gpus,
                    neuron_ids=neuron_ids,
                    unreserved_gpu_ids=self._unreserved,
                    needs_energy=bool(self._metered),
                    needs_memory="peak_memory_gb" in job.objective.names,
                    judged_metrics=tuple(sorted(job.objective.names - {*self._workload.spec.knobs, *inputs})),
                    minimized_metrics=tuple(goal.metric for goal in job.objective.goals if not goal.maximize),
                    foreign_paths=job.driver_paths,
                    shares_folder=share < job.machine.cores,
                    pace=order.pace,
                    expected=order.expected,
                    best_seconds=order.best_seconds,
                    cutoff=order.cutoff,
                    allowance=order.allowance,
                )
                outcome = starts.run(trial, order.config) if starts else self._keeper.run(trial)
        # The CPU's meter says nothing of what the Neuron cores used.
        return self._without_energy(outcome) if outcome and (neuron_ids or is_partly_metered) else outcome

    def _without_energy(self, outcome: Outcome) -> Outcome:
        metered = _ENERGY_METRICS - self._workload.spec.metrics.keys()
        metrics = {name: value for name, value in outcome.metrics.items() if name not in metered}
        return replace(outcome, metrics=metrics, power_trace=())

    def cancel(self) -> None:
        """Ends the trial that is running, if any. For another thread to call."""
        self._cancelled.set()
        self._keeper.cancel()
        self._sites.cancel()

    def close(self) -> None:
        starts = getattr(self, "_starts", None)
        if starts:
            starts.stop()
        if hasattr(self, "_keeper"):
            self._keeper.close()
        if hasattr(self, "_sites"):
            self._sites.close()

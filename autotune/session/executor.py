"""Runs one job's trials on a share of one node. Every runner measures through this."""

import os
import shutil
import socket
import sys
import uuid
from dataclasses import dataclass, field, replace
from pathlib import Path

from autotune.core.errors import InputError
from autotune.core.job import Machine
from autotune.core.objective import Objective
from autotune.core.run import Status
from autotune.core.trial import Outcome
from autotune.core.values import Inputs
from autotune.jobs.jobs import RunnableJob
from autotune.measure.power import missing_meter
from autotune.measure.process.cores import CoreClaims
from autotune.measure.process.handle import Keeper
from autotune.session.runner import Order
from autotune.session.sites import Sites
from autotune.workloads.sources import Parcel
from autotune.workloads.trials import Place, make_trial
from autotune.workloads.workload import POWER_METRICS

_ENERGY_METRICS = {*POWER_METRICS, "joules_per_token"}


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

    @classmethod
    def of(cls, job: RunnableJob, parcel: Parcel, slots_per_node: int) -> "Assignment":
        paths = tuple(filter(None, sys.path)) if job.workload.pickled else ()
        return cls(
            parcel, job.job.inputs, job.objective, job.machine, job.machine.cores // slots_per_node, paths
        )


class Executor:
    def prepare(self, assignment: Assignment, gpus: tuple[str, ...], neuron_cores: tuple[str, ...]) -> Path:
        """The folder that commands will run in. Raises InputError when this node cannot run the job."""
        self._assignment, self._gpus, self._neuron_cores = assignment, gpus, neuron_cores
        self._check_tools()
        self._claims = CoreClaims(assignment.sweep)
        self._keeper = Keeper(assignment.parcel.workload.spec.preload)
        self._workload = assignment.parcel.unpack(self._keeper.work)
        self._sites = Sites(self._workload, assignment.machine)
        self._platform_env: dict[str, str] = {}
        if instance_type := assignment.machine.instance_type:
            from autotune.measure.platforms import platform_for

            tuned = platform_for(instance_type).env
            self._platform_env = {name: value for name, value in tuned.items() if name not in os.environ}
        self._keeper.wait_until_ready()
        return self._workload.folder

    def _check_tools(self) -> None:
        workload, objective = self._assignment.parcel.workload, self._assignment.objective
        for program, advice in workload.spec.requires.items():
            if shutil.which(program) is None:
                raise InputError(
                    f"{workload.name} needs `{program}`, "
                    f"which is not on the PATH of {socket.gethostname()}: {advice}"
                )
        if metered := sorted(objective.names & _ENERGY_METRICS - workload.spec.metrics.keys()):
            reason = "Neuron cores have no meter" if self._neuron_cores else missing_meter(self._gpus)
            if reason:
                raise InputError(
                    f"the objective reads {metered[0]}, but power cannot be measured here: {reason}"
                )

    def free_port(self) -> int:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            return int(probe.getsockname()[1])

    def run(
        self,
        order: Order,
        hosts: tuple[str, ...] = ("127.0.0.1",),
        host_index: int = 0,
        port: int | None = None,
    ) -> Outcome | None:
        """None when it was cancelled. Raises CoresBusy, or KeeperLost."""
        job, work = self._assignment, self._keeper.work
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
        place = Place(
            job.machine, work, port or self.free_port(), hosts, host_index, job.import_paths, work_dir
        )
        trial = make_trial(self._workload, order.config, inputs, place, reference=order.reference)
        need = self._workload.resources(order.config, inputs, job.machine)
        count = job.cores if order.reference else min(job.cores, need.cpus or job.cores)
        with self._claims.claim(count) as cores:
            trial = replace(
                trial,
                env=self._platform_env | trial.env,
                cores=cores,
                gpu_ids=self._gpus[: need.gpus],
                neuron_ids=self._neuron_cores[: need.neuron_cores],
                expected=order.expected,
                best_seconds=order.best_seconds,
                cutoff=order.cutoff,
                allowance=order.allowance,
            )
            outcome = self._keeper.run(trial)
        if outcome and trial.neuron_ids:
            # The CPU's meter says nothing of what the Neuron cores used.
            metered = _ENERGY_METRICS - self._workload.spec.metrics.keys()
            metrics = {name: value for name, value in outcome.metrics.items() if name not in metered}
            return replace(outcome, metrics=metrics, power_trace=())
        return outcome

    def cancel(self) -> None:
        """Ends the trial that is running, if any. For another thread to call."""
        self._keeper.cancel()
        self._sites.cancel()

    def close(self) -> None:
        if hasattr(self, "_keeper"):
            self._keeper.close()
        if hasattr(self, "_sites"):
            self._sites.close()

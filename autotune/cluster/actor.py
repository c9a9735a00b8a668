"""The Ray actor that holds a share of one node, and runs one job's trials on it."""

import os
import shutil
import socket
from dataclasses import dataclass, replace
from pathlib import Path

import ray

from autotune.core.errors import InputError
from autotune.core.job import Machine
from autotune.core.objective import Objective
from autotune.core.trial import Outcome
from autotune.core.values import Inputs
from autotune.measure.platforms import platform_for
from autotune.measure.power import missing_meter
from autotune.measure.process.cores import CoreClaim
from autotune.measure.process.handle import Keeper
from autotune.session.bench import Order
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


def _held(resource: str) -> tuple[str, ...]:
    """In order, since Neuron cores must be, and so that a smaller trial always gets the same devices."""
    ids = map(str, ray.get_runtime_context().get_accelerator_ids().get(resource, ()))
    return tuple(sorted(ids, key=lambda device: (len(device), device)))


class TrialActor:
    def prepare(self, assignment: Assignment) -> Path:
        """The folder that commands will run in. Raises InputError when this node cannot run the job."""
        self._assignment = assignment
        self._gpus, self._neuron_cores = _held("GPU"), _held("neuron_cores")
        self._check_tools()
        self._claim = CoreClaim(assignment.cores)
        self._runner = Keeper(assignment.parcel.workload.spec.preload)
        self._workload = assignment.parcel.unpack(self._runner.work)
        instance_type = assignment.machine.instance_type
        tuned = platform_for(instance_type).env if instance_type else {}
        self._platform_env = {name: value for name, value in tuned.items() if name not in os.environ}
        self._runner.wait_until_ready()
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

    def run(self, order: Order, hosts: tuple[str, ...], host_index: int, port: int | None) -> Outcome | None:
        """None when it was cancelled."""
        job, work = self._assignment, self._runner.work
        (work / "hostfile").write_text("".join(f"{host}\n" for host in hosts))
        place = Place(job.machine, work, port or self.free_port(), hosts, host_index, job.import_paths)
        trial = make_trial(self._workload, order.config, job.inputs, place, reference=order.reference)
        need = self._workload.resources(order.config, job.inputs, job.machine)
        trial = replace(
            trial,
            env=self._platform_env | trial.env,
            cores=self._claim.cores[: None if order.reference else need.cpus],
            gpu_ids=self._gpus[: need.gpus],
            neuron_ids=self._neuron_cores[: need.neuron_cores],
            expected=order.expected,
            best_seconds=order.best_seconds,
            cutoff=order.best_seconds and max(order.best_seconds * 10, order.best_seconds + 2),
            allowance=order.allowance,
        )
        outcome = self._runner.run(trial)
        if outcome and trial.neuron_ids:
            # The CPU's meter says nothing of what the Neuron cores used.
            metered = _ENERGY_METRICS - self._workload.spec.metrics.keys()
            metrics = {name: value for name, value in outcome.metrics.items() if name not in metered}
            return replace(outcome, metrics=metrics, power_trace=())
        return outcome

    def cancel(self) -> None:
        self._runner.cancel()

    def close(self) -> None:
        if hasattr(self, "_runner"):
            self._runner.close()
            self._claim.release()

"""The variables that a job gets from its machine: the same in a trial and in the printed command."""

import os
from collections.abc import Sequence

from autotune.core.job import Machine
from autotune.core.trial import Resources
from autotune.measure.accelerators import GPU_VARIABLES, showing, visible_devices
from autotune.measure.machine import this_machine
from autotune.workloads.workload import Workload


def platform_variables(machine: Machine) -> dict[str, str]:
    if not machine.instance_type:
        return {}
    from autotune.measure.platforms import platform_for

    tuned = platform_for(machine.instance_type).env
    return {name: value for name, value in tuned.items() if name not in os.environ}


def device_variables(workload: Workload, gpus: Sequence[str], neuron_cores: Sequence[str]) -> dict[str, str]:
    """Gives the variables that show a trial its devices. Kinds that the spec omits are left alone."""
    return showing(
        gpus if workload.states("gpus") else None, neuron_cores if workload.states("neuron_cores") else None
    )


def pasted_variables(workload: Workload, need: Resources, machine: Machine) -> dict[str, str]:
    """Gives the variables for a printed command, without those that would change nothing in a shell."""
    if machine.name == this_machine().name:
        gpus, neuron_cores = visible_devices(machine)
    else:
        gpus, neuron_cores = (tuple(map(str, range(n))) for n in (machine.gpus, machine.neuron_cores))
    everything = showing(gpus, neuron_cores)
    if GPU_VARIABLES[0] not in os.environ:
        # HIP then follows CUDA's variable.
        del everything[GPU_VARIABLES[0]]
    shown = device_variables(workload, gpus[: need.gpus], neuron_cores[: need.neuron_cores])
    return platform_variables(machine) | {
        name: ids for name, ids in shown.items() if everything.get(name, ids) != ids
    }

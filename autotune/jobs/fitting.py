"""Whether a job fits a machine, and how much of the machine it needs."""

import random
from dataclasses import replace

from autotune.core.job import Machine
from autotune.core.space import Space
from autotune.core.trial import Resources
from autotune.core.values import Config, Inputs
from autotune.workloads.workload import Workload

_SAMPLED = 500


def shortfall(need: Resources, machine: Machine, nodes: int) -> str | None:
    """What the machine lacks, in words; None when it lacks nothing."""
    amounts = [
        (need.cpus or 1, machine.cores, "CPU core{s}"),
        (need.gpus, machine.gpus, "GPU{s}"),
        (need.neuron_cores, machine.neuron_cores, "Neuron core{s} (neuron_cores)"),
        (need.nodes, nodes, "node{s}"),
        (need.memory_gb, machine.memory_gb or need.memory_gb, "GB of memory"),
    ]
    lacks = [
        f"needs {needed:.4g} {what.format(s='s' * (needed != 1))}, has {has:g}"
        for needed, has, what in amounts
        if needed > has
    ]
    if need.fp64 and need.neuron_cores:
        lacks.append("needs fp64, which Neuron cores lack")
    return " and ".join(lacks) or None


def objection(workload: Workload, inputs: Inputs, machine: Machine, nodes: int) -> str | None:
    """Why the job cannot be tuned on so many of these machines: the default, at least, must run."""
    default = workload.space(inputs, machine).default
    lack = shortfall(workload.resources(default, inputs, machine), machine, nodes)
    if (
        lack
        and not workload.spec.default
        and workload.spec.resources.nodes is None
        and inputs.get("nodes", 1) == 1
    ):
        # With no default stated, the first configuration that fits takes its place.
        return None if workload.space_that_fits(inputs, machine).sample(random.Random(0), 1) else lack
    return lack


def largest_need(
    workload: Workload, space: Space, inputs: Inputs, machine: Machine
) -> tuple[Resources, bool]:
    """The most that any configuration needs of each resource, and whether some run on the CPU alone."""
    read = workload.knobs_behind_resources()
    configs: list[Config] = space.listed or [space.default, *space.sample(random.Random(0), _SAMPLED)]
    distinct = {repr([config[name] for name in read]): config for config in configs}.values()
    needs = [workload.resources(config, inputs, machine) for config in distinct]
    most = Resources(
        cpus=None if needs[0].cpus is None else max(need.cpus or 1 for need in needs),
        gpus=max(need.gpus for need in needs),
        neuron_cores=max(need.neuron_cores for need in needs),
        nodes=max(need.nodes for need in needs),
    )
    if space.listed is None and len(set(needs)) > 1:
        # A sample may have missed the largest.
        most = replace(
            most,
            cpus=None,
            gpus=most.gpus and machine.gpus,
            neuron_cores=most.neuron_cores and machine.neuron_cores,
        )
    return most, any(not need.gpus and not need.neuron_cores for need in needs)

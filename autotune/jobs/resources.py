"""Whether a job fits a machine, and how much of the machine it needs."""

import random
from dataclasses import dataclass, replace

from autotune.core.job import Machine
from autotune.core.trial import Resources
from autotune.core.values import Config
from autotune.jobs.jobs import RunnableJob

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


def objection(job: RunnableJob) -> str | None:
    """Why the job cannot be tuned on its machines: the default, at least, must run."""
    spec, inputs = job.workload.spec, job.job.inputs
    need = job.workload.resources(job.declared.default, inputs, job.machine)
    lack = shortfall(need, job.machine, job.nodes)
    if lack and not spec.default and spec.resources.nodes is None and inputs.get("nodes", 1) == 1:
        # With no default stated, the first configuration that fits takes its place.
        return lack if job.space.listed == [] else None
    return lack


@dataclass(frozen=True)
class Layout:
    """How a job's trials share a node."""

    # The most that one trial needs.
    need: Resources
    # How many may run at once.
    slots: int
    # Each trial takes the GPUs that it needs when it starts, and a slot holds none.
    leases_gpus: bool = False

    def slots_on(self, machine: Machine) -> int:
        """Counts the slots on one node, which may offer only some of its devices."""
        pairs = [(machine.gpus, self.need.gpus), (machine.neuron_cores, self.need.neuron_cores)]
        room = min((has // needed for has, needed in pairs if needed), default=self.slots)
        return self.slots if room and self.leases_gpus else min(self.slots, room)


def layout_of(job: RunnableJob, *, pack: bool, lease: bool = True) -> Layout:
    """Divides a node into slots. Trials on the CPU disturb each other, so they get one unless they `pack`."""
    need, cpu_timed = largest_need(job)
    machine = job.machine
    if (cpu_timed and not pack) or need.nodes > 1:
        return Layout(need, 1)
    cpus = need.cpus or (1 if need.gpus or need.neuron_cores else machine.cores)
    pairs = [(machine.cores, cpus), (machine.gpus, need.gpus), (machine.neuron_cores, need.neuron_cores)]
    slots = max(1, min(has // needed for has, needed in pairs if needed))
    fewest = min(each.gpus for each in _needs(job))
    if lease and fewest and need.cpus is None and not need.neuron_cores:
        most_slots = min(machine.cores, machine.gpus // fewest)
        if most_slots > slots:
            return Layout(need, most_slots, leases_gpus=True)
    return Layout(need, slots)


def _needs(job: RunnableJob) -> list[Resources]:
    """Gives the needs of every configuration, or of a sample where they cannot be listed."""
    workload = job.workload
    space = job.space
    read = workload.knobs_behind_resources()
    configs: list[Config] = space.listed or [space.default, *space.sample(random.Random(0), _SAMPLED)]
    distinct = {repr([config.get(name) for name in read]): config for config in configs}.values()
    return [workload.resources(config, job.job.inputs, job.machine) for config in distinct]


def largest_need(job: RunnableJob) -> tuple[Resources, bool]:
    """The most that any configuration needs of each resource, and whether some run on the CPU alone."""
    machine = job.machine
    needs = _needs(job)
    most = Resources(
        cpus=None if needs[0].cpus is None else max(need.cpus or 1 for need in needs),
        gpus=max(need.gpus for need in needs),
        neuron_cores=max(need.neuron_cores for need in needs),
        nodes=max(need.nodes for need in needs),
    )
    if job.space.listed is None and len(set(needs)) > 1:
        # A sample may have missed the largest.
        most = replace(
            most,
            cpus=None,
            gpus=most.gpus and machine.gpus,
            neuron_cores=most.neuron_cores and machine.neuron_cores,
        )
    return most, any(not need.gpus and not need.neuron_cores for need in needs)

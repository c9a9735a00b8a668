"""Recognises a machine under the name that release 0.1 gave it."""

import itertools
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from autotune.core.job import Machine
from autotune.measure import accelerators
from autotune.measure.machine import (
    ARM_CORES,
    allowed_cores,
    hardware_name,
    installed_hardware,
    reported_cpu_model,
)
from autotune.measure.quota import quota_cores
from autotune.store.store import Store


def recorded_name(machine: Machine, workload: str, store: Store) -> str:
    """The name under which the workload's runs on this machine are stored, or will be."""
    known = {each.name: each for each in store.machines() if each.name != machine.name}
    alike = [
        name
        for name in (former_names(machine) if known else ())
        if name in known
        and known[name].memory_gb in (machine.memory_gb, installed_hardware().memory_gb)
        and known[name].gpu_model in ("", machine.gpu_model)
    ]
    used = {count.job.machine for count in store.jobs(workload)} if alike else set()
    return next((name for name in [machine.name, *alike] if name in used), machine.name)


def name_among(machine: Machine, names: Collection[str]) -> str:
    """The one of those names that stands for this machine; else its own."""
    if machine.name in names:
        return machine.name
    return next((name for name in former_names(machine) if name in names), machine.name)


def _is_named_by_hardware(machine: Machine) -> bool:
    return machine.name.startswith(hardware_name(replace(machine, gpus=0, neuron_cores=0)))


def former_names(machine: Machine) -> list[str]:
    """Those under which release 0.1 may have stored this machine's runs, the likeliest first.

    It named an ARM host by its architecture, counted only the devices in sight, did not learn a GPU's model
    under Ray, missed AMD's and MIG's, took Apple's for one, and missed most CPU quotas.
    """
    if not _is_named_by_hardware(machine):
        return []
    here = installed_hardware()
    is_here = machine.cpu_model == here.cpu_model
    cpu_model = reported_cpu_model() if is_here else _former_cpu_model(machine)
    cores = [machine.cores, *([len(allowed_cores())] if is_here and quota_cores() else [])]
    most = max(machine.gpus, here.gpus if is_here else 0, int(cpu_model == "arm64"))
    gpus = list(itertools.product([machine.gpus or most, *range(most, 0, -1)], ("", machine.gpu_model)))
    if not machine.gpu_memory_gb or (is_here and not accelerators.nvidia_gpus()):
        gpus.append((0, ""))
    neuron_cores = range(max(machine.neuron_cores, here.neuron_cores if is_here else 0), -1, -1)
    variants = (
        replace(machine, cpu_model=cpu_model, cores=count, gpus=seen, gpu_model=model, neuron_cores=neurons)
        for count, neurons, (seen, model) in itertools.product(cores, neuron_cores, gpus)
    )
    return [name for name in dict.fromkeys(map(hardware_name, variants)) if name != machine.name]


def _former_cpu_model(machine: Machine) -> str:
    first_core = machine.cpu_model.partition(" + ")[0]
    if first_core in ARM_CORES.values() or first_core.startswith("ARM 0x"):
        return "aarch64"
    return "arm64" if first_core.startswith("Apple M") else machine.cpu_model


def changed_hardware(before: Mapping[str, Any], machine: Machine, recorded_as: str) -> list[str]:
    """The fields in which `machine` differs from the one that was stored under the name `recorded_as`."""
    keys = ["cpu_model", "cores", "gpus", "gpu_model", "neuron_cores", "instance_type"]
    if recorded_as in former_names(machine):
        keys = ["gpu_model"] if before.get("gpu_model") else []
    elif recorded_as == machine.name and _is_named_by_hardware(machine):
        # The name vouches for the devices; the stored counts say only how many were in sight.
        keys = [key for key in keys if key not in ("gpus", "neuron_cores")]
    return [key for key in keys if key in before and before[key] != getattr(machine, key)]

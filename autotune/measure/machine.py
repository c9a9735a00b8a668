"""What this machine has."""

import itertools
import os
import platform
import re
import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

from autotune.core.job import Machine
from autotune.measure import accelerators
from autotune.measure.accelerators import read_system_file
from autotune.measure.quota import quota_cores, quota_memory_gb

_PRODUCT_NAME = Path("/sys/devices/virtual/dmi/id/product_name")
_INSTANCE_TYPE = re.compile(r"[a-z][a-z0-9-]*\.[a-z0-9-]+")
_CPU_NAME_FILLER = r"\((r|tm)\)|@.*|\b\d+-core\b|\b(cpu|processor|with .*)\b"
_APPLE_BRAND = ("/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string")
# By implementer and part, as in Linux's cputype.h. Runs are stored under these names, so adding one here
# renames a machine; `lscpu` is not asked because its names differ between its releases.
ARM_CORES = {
    ("0x41", "0xd03"): "Cortex-A53",
    ("0x41", "0xd05"): "Cortex-A55",
    ("0x41", "0xd07"): "Cortex-A57",
    ("0x41", "0xd08"): "Cortex-A72",
    ("0x41", "0xd0b"): "Cortex-A76",
    ("0x41", "0xd0c"): "Neoverse-N1",
    ("0x41", "0xd40"): "Neoverse-V1",
    ("0x41", "0xd41"): "Cortex-A78",
    ("0x41", "0xd42"): "Cortex-A78AE",
    ("0x41", "0xd49"): "Neoverse-N2",
    ("0x41", "0xd4f"): "Neoverse-V2",
    ("0x41", "0xd84"): "Neoverse-V3",
    ("0x41", "0xd85"): "Cortex-X925",
    ("0x41", "0xd87"): "Cortex-A725",
    ("0x41", "0xd8e"): "Neoverse-N3",
    ("0x43", "0x0af"): "ThunderX2",
    ("0x46", "0x001"): "A64FX",
    ("0x48", "0xd01"): "Kunpeng-920",
    ("0x4e", "0x004"): "Carmel",
    ("0x6d", "0xd49"): "Cobalt-100",
    ("0xc0", "0xac3"): "Ampere-1",
    ("0xc0", "0xac4"): "Ampere-1a",
}


def allowed_cores() -> list[int]:
    """The cores that this process may use, one of each physical core before any second hardware thread."""
    if not hasattr(os, "sched_getaffinity"):
        return list(range(os.cpu_count() or 1))

    def is_second_thread(core: int) -> bool:
        siblings = read_system_file(Path(f"/sys/devices/system/cpu/cpu{core}/topology/thread_siblings_list"))
        return re.split("[,-]", siblings)[0] not in ("", str(core))

    return sorted(os.sched_getaffinity(0), key=lambda core: (is_second_thread(core), core))


def _usable_core_count() -> int:
    cores = len(allowed_cores())
    return min(cores, quota_cores() or cores)


def _cpu_field(name: str) -> list[str]:
    """The distinct values of a field of /proc/cpuinfo, in the order of the cores."""
    return list(
        dict.fromkeys(re.findall(rf"^{name}\s*: (.+)", read_system_file(Path("/proc/cpuinfo")), re.MULTILINE))
    )


def reported_cpu_model() -> str:
    return next(iter(_cpu_field("model name")), platform.machine())


def _cpu_model() -> str:
    if sys.platform == "darwin" and platform.machine() == "arm64":
        brand = subprocess.run(_APPLE_BRAND, capture_output=True, text=True, check=False).stdout.strip()
        return brand or reported_cpu_model()
    # ARM kernels give each core's maker and part as numbers. A `model name` there is only the architecture.
    makers = _cpu_field("CPU implementer")
    parts = _cpu_field("CPU part")
    if not (makers and parts):
        return reported_cpu_model()
    cores = itertools.zip_longest(makers, parts, fillvalue=makers[-1])
    return " + ".join(sorted(ARM_CORES.get(core, "ARM {} {}".format(*core)) for core in cores))


def instance_type() -> str:
    """The cloud instance type that the firmware reports, such as p5.48xlarge; else empty."""
    name = read_system_file(_PRODUCT_NAME)
    return name if _INSTANCE_TYPE.fullmatch(name) else ""


@cache
def installed_hardware() -> Machine:
    memory = round(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30, 1)
    gpus = accelerators.installed_gpus()
    first = next(iter(gpus), accelerators.Gpu("", 0.0))
    neuron_cores = accelerators.installed_neuron_cores()
    return Machine(
        "", 0, memory, _cpu_model(), len(gpus), first.model, first.memory_gb, neuron_cores, instance_type()
    )


def this_machine(
    *, cores: int | None = None, gpus: int | None = None, neuron_cores: int | None = None
) -> Machine:
    """This machine, or the part of it that a Ray node declares. `$AUTOTUNE_MACHINE` overrides its name.

    The name tells of the devices that are installed, so it is the same whichever of them a process may use.
    """
    whole = replace(installed_hardware(), cores=min(cores or sys.maxsize, _usable_core_count()))
    return replace(
        whole,
        memory_gb=min(whole.memory_gb, quota_memory_gb() or whole.memory_gb),
        name=os.environ.get("AUTOTUNE_MACHINE") or hardware_name(whole),
        gpus=whole.gpus if gpus is None else gpus,
        neuron_cores=whole.neuron_cores if neuron_cores is None else neuron_cores,
    )


def usable_machine() -> Machine:
    """This machine, with only the devices that this process may see."""
    found = installed_hardware()
    gpus = accelerators.visible_gpus(found.gpus)
    return this_machine(
        gpus=len(gpus), neuron_cores=len(accelerators.visible_neuron_cores(found.neuron_cores))
    )


def hardware_name(machine: Machine) -> str:
    cpu = machine.instance_type or _slug(re.sub(_CPU_NAME_FILLER, "", machine.cpu_model.lower()))
    gpu = _slug(machine.gpu_model.lower().replace("nvidia", "")) or "gpu"
    parts = [cpu, f"{machine.cores}c"]
    parts += [f"{machine.gpus}x{gpu}"] if machine.gpus else []
    parts += [f"{machine.neuron_cores}xneuron"] if machine.neuron_cores else []
    return "-".join(parts)


def _slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text).strip("-")

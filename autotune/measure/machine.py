"""What this machine has."""

import itertools
import json
import os
import platform
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

from autotune.core.job import Machine

_PRODUCT_NAME = Path("/sys/devices/virtual/dmi/id/product_name")
_INSTANCE_TYPE = re.compile(r"[a-z][a-z0-9-]*\.[a-z0-9-]+")
_CPU_NAME_FILLER = r"\((r|tm)\)|@.*|\b\d+-core\b|\b(cpu|processor|with .*)\b"
_APPLE_BRAND = ("/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string")
# By implementer and part, as in Linux's cputype.h. Runs are stored under these names, so adding one here
# renames a machine; `lscpu` is not asked because its names differ between its releases.
_ARM_CORES = {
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
        siblings = _read(Path(f"/sys/devices/system/cpu/cpu{core}/topology/thread_siblings_list"))
        return re.split("[,-]", siblings)[0] not in ("", str(core))

    return sorted(os.sched_getaffinity(0), key=lambda core: (is_second_thread(core), core))


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def _usable_core_count() -> int:
    quota, _, period = _read(Path("/sys/fs/cgroup/cpu.max")).partition(" ")
    cores = len(allowed_cores())
    return max(1, min(cores, int(quota) // int(period))) if quota.isdigit() else cores


def _cpu_field(name: str) -> list[str]:
    """Its distinct values, in the order of the cores."""
    return list(dict.fromkeys(re.findall(rf"^{name}\s*: (.+)", _read(Path("/proc/cpuinfo")), re.MULTILINE)))


def _former_cpu_model() -> str:
    return next(iter(_cpu_field("model name")), platform.machine())


def _cpu_model() -> str:
    if sys.platform == "darwin" and platform.machine() == "arm64":
        brand = subprocess.run(_APPLE_BRAND, capture_output=True, text=True, check=False).stdout.strip()
        return brand or _former_cpu_model()
    # ARM kernels give each core's maker and part as numbers. A `model name` there is only the architecture.
    makers, parts = _cpu_field("CPU implementer"), _cpu_field("CPU part")
    if not (makers and parts):
        return _former_cpu_model()
    cores = itertools.zip_longest(makers, parts, fillvalue=makers[-1])
    return " + ".join(sorted(_ARM_CORES.get(core, "ARM {} {}".format(*core)) for core in cores))


def instance_type() -> str:
    """The cloud instance type that the firmware reports, such as p5.48xlarge; else empty."""
    name = _read(_PRODUCT_NAME)
    return name if _INSTANCE_TYPE.fullmatch(name) else ""


def _gpus() -> tuple[int, str, float]:
    """The count, model and memory of the NVIDIA GPUs that this process may see."""
    if not any(map(Path.exists, map(Path, ("/dev/nvidiactl", "/dev/dxg")))):
        return 0, "", 0.0
    try:
        import pynvml

        pynvml.nvmlInit()
        count, first = pynvml.nvmlDeviceGetCount(), pynvml.nvmlDeviceGetHandleByIndex(0)
        model, memory = pynvml.nvmlDeviceGetName(first), pynvml.nvmlDeviceGetMemoryInfo(first).total
    except Exception:
        return 0, "", 0.0
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        count = len([device for device in visible.split(",") if device.strip() not in ("", "-1")])
    return (count, model, round(memory / 2**30, 1)) if count else (0, "", 0.0)


def _neuron_cores() -> int:
    if not (tool := shutil.which("neuron-ls") or shutil.which("/opt/aws/neuron/bin/neuron-ls")):
        return 0
    try:
        listing = subprocess.run([tool, "--json-output"], capture_output=True, check=True, timeout=30).stdout
        return sum(device["nc_count"] for device in json.loads(listing))
    except (OSError, subprocess.SubprocessError, ValueError, KeyError, TypeError):
        return 0


@cache
def _hardware() -> Machine:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return Machine("", 0, round(memory, 1), _cpu_model(), *_gpus(), _neuron_cores(), instance_type())


def this_machine(
    *, cores: int | None = None, gpus: int | None = None, neuron_cores: int | None = None
) -> Machine:
    """This machine, or the part of it that a Ray node declares. `$AUTOTUNE_MACHINE` overrides its name."""
    found = _hardware()
    cores = min(cores, _usable_core_count()) if cores else _usable_core_count()
    gpus = found.gpus if gpus is None else gpus
    neuron_cores = found.neuron_cores if neuron_cores is None else neuron_cores
    machine = replace(found, cores=cores, gpus=gpus, neuron_cores=neuron_cores)
    return replace(machine, name=os.environ.get("AUTOTUNE_MACHINE") or _name(machine))


def former_name(machine: Machine) -> str:
    """The name under which the first release stored its runs; it named an ARM host by its architecture."""
    if machine.name != _name(machine):
        return machine.name
    if machine.cpu_model == _hardware().cpu_model:
        return _name(replace(machine, cpu_model=_former_cpu_model()))
    first_core = machine.cpu_model.partition(" + ")[0]
    if first_core in _ARM_CORES.values() or first_core.startswith("ARM 0x"):
        return _name(replace(machine, cpu_model="aarch64"))
    return _name(replace(machine, cpu_model="arm64")) if first_core.startswith("Apple M") else machine.name


def _name(machine: Machine) -> str:
    cpu = machine.instance_type or _slug(re.sub(_CPU_NAME_FILLER, "", machine.cpu_model.lower()))
    gpu = _slug(machine.gpu_model.lower().replace("nvidia", "")) or "gpu"
    parts = [cpu, f"{machine.cores}c"]
    parts += [f"{machine.gpus}x{gpu}"] if machine.gpus else []
    parts += [f"{machine.neuron_cores}xneuron"] if machine.neuron_cores else []
    return "-".join(parts)


def _slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text).strip("-")

"""The GPUs and Neuron cores that this host has, and which of them a process may see."""

import contextlib
import itertools
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from autotune.core.job import Machine

SYSFS = Path("/sys")
# HIP's comes first, since on AMD it overrides CUDA's.
GPU_VARIABLES = ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
NEURON_VARIABLE = "NEURON_RT_VISIBLE_CORES"
# The graphics in an AMD processor are given up to this much; a card that ROCm supports has more.
_INTEGRATED_GB = 2
_LIST_CUDA_DEVICES = """
import ctypes, uuid
cuda = ctypes.CDLL("libcuda.so.1")
count, device, identity = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(16)
assert cuda.cuInit(0) == 0 and cuda.cuDeviceGetCount(ctypes.byref(count)) == 0
for ordinal in range(count.value):
    assert cuda.cuDeviceGet(ctypes.byref(device), ordinal) == 0
    assert cuda.cuDeviceGetUuid(identity, device) == 0
    print(f"GPU-{uuid.UUID(bytes=identity.raw)}")
"""


@dataclass(frozen=True)
class Gpu:
    model: str
    memory_gb: float
    # An AMD GPU's folder in sysfs.
    folder: Path | None = None
    # An NVIDIA GPU's number in NVML.
    nvml_index: int | None = None


def read_system_file(path: Path) -> str:
    """The text of a file in /proc or /sys; empty where this system has no such file."""
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def installed_gpus() -> list[Gpu]:
    return nvidia_gpus() or amd_gpus()


@cache
def nvidia_gpus() -> list[Gpu]:
    if not any(map(Path.exists, map(Path, ("/dev/nvidiactl", "/dev/dxg")))):
        return []
    import pynvml

    try:
        pynvml.nvmlInit()
        count = pynvml.nvmlDeviceGetCount()
    except pynvml.NVMLError:
        return []
    gpus = []
    for index in range(count):
        # NVML counts, but will not open, the GPUs that a batch system keeps for other jobs.
        with contextlib.suppress(pynvml.NVMLError):
            handle = pynvml.nvmlDeviceGetHandleByIndex(index)
            memory = 0
            # A GPU that MIG has split, or that shares the host's memory, refuses this.
            with contextlib.suppress(pynvml.NVMLError):
                memory = pynvml.nvmlDeviceGetMemoryInfo(handle).total
            gpus.append(Gpu(pynvml.nvmlDeviceGetName(handle), round(memory / 2**30, 1), nvml_index=index))
    return gpus


def nvml_id(cuda_id: str) -> str | None:
    """NVML's index or UUID for an entry of CUDA_VISIBLE_DEVICES; None if that cannot be told.

    NVML numbers all the host's GPUs by their place on the bus. CUDA numbers only those that the process
    may open, and by default puts the fastest model first.
    """
    gpus = nvidia_gpus()
    if not cuda_id.isdigit() or not gpus:
        return cuda_id
    is_in_bus_order = (
        os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID" or len({gpu.model for gpu in gpus}) == 1
    )
    ids = [str(gpu.nvml_index) for gpu in gpus] if is_in_bus_order else _uuids_in_cuda_order()
    return ids[int(cuda_id)] if int(cuda_id) < len(ids) else None


@cache
def _uuids_in_cuda_order() -> list[str]:
    """Asks the driver in another process, which sees every GPU, and leaves this one free to fork."""
    env = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
    try:
        command = [sys.executable, "-I", "-c", _LIST_CUDA_DEVICES]
        return subprocess.check_output(
            command, env=env, stderr=subprocess.DEVNULL, text=True, timeout=60
        ).split()
    except (OSError, subprocess.SubprocessError):
        return []


def amd_gpus() -> list[Gpu]:
    """AMD's GPUs, from the kernel driver's topology, in the order in which HIP numbers them."""
    gpus = []
    for node in sorted(SYSFS.glob("class/kfd/kfd/topology/nodes/[0-9]*"), key=lambda path: int(path.name)):
        facts = _properties(node)
        memory_gb = _properties(node / "mem_banks/0").get("size_in_bytes", 0) / 2**30
        if facts.get("simd_count") and memory_gb > _INTEGRATED_GB:
            folder = SYSFS / f"class/drm/renderD{facts.get('drm_render_minor')}/device"
            model = read_system_file(folder / "product_name") or f"AMD {facts.get('device_id', 0):04x}"
            gpus.append(Gpu(model, round(memory_gb, 1), folder))
    return gpus


def _properties(folder: Path) -> dict[str, int]:
    pairs = re.findall(r"^(\w+) (\d+)$", read_system_file(folder / "properties"), re.MULTILINE)
    return {name: int(value) for name, value in pairs}


@cache
def installed_neuron_cores() -> int:
    if not (tool := shutil.which("neuron-ls") or shutil.which("/opt/aws/neuron/bin/neuron-ls")):
        return 0
    try:
        listing = subprocess.run([tool, "--json-output"], capture_output=True, check=True, timeout=30).stdout
        return sum(device["nc_count"] for device in json.loads(listing))
    except (OSError, subprocess.SubprocessError, ValueError, KeyError, TypeError):
        return 0


def _listed(variable: str) -> list[str] | None:
    """The ids in a variable such as `0,2` or `4-7`. None when it is not set."""
    if variable not in os.environ:
        return None
    ids: list[str] = []
    for part in filter(None, os.environ[variable].replace(" ", "").split(",")):
        first, _, last = part.partition("-")
        ids += map(str, range(int(first), int(last) + 1)) if first.isdigit() and last.isdigit() else [part]
    return ids


def _visible(ids: list[str] | None, count: int) -> tuple[str, ...]:
    def is_valid(device: str) -> bool:
        return int(device) < count if device.isdigit() else device.startswith(("GPU-", "MIG-"))

    # As CUDA does, the list ends at its first invalid entry, such as -1.
    return tuple(map(str, range(count)) if ids is None else itertools.takewhile(is_valid, ids))


def visible_gpus(installed: int) -> tuple[str, ...]:
    if not installed:
        return ()
    if nvidia_gpus():
        return _visible(_listed("CUDA_VISIBLE_DEVICES"), installed)
    if (beneath := _listed("ROCR_VISIBLE_DEVICES")) is not None:
        # HIP numbers from 0 what this layer under it lets through.
        installed = len(beneath)
    return _visible(next((ids for ids in map(_listed, GPU_VARIABLES) if ids is not None), None), installed)


def visible_neuron_cores(installed: int) -> tuple[str, ...]:
    return _visible(_listed(NEURON_VARIABLE), installed)


def visible_devices(machine: Machine) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The ids of the GPUs, and of the Neuron cores, that this process may use, up to the machine's counts."""
    gpus = visible_gpus(max(len(installed_gpus()), machine.gpus))
    neuron_cores = visible_neuron_cores(max(installed_neuron_cores(), machine.neuron_cores))
    return gpus[: machine.gpus], neuron_cores[: machine.neuron_cores]


def in_order(ids: Iterable[str]) -> tuple[str, ...]:
    """Sorts ids by number. Neuron needs that, and a smaller trial then always gets the same devices."""
    return tuple(sorted(ids, key=lambda device: (len(device), device)))


def showing(gpus: Sequence[str] | None, neuron_cores: Sequence[str] | None) -> dict[str, str]:
    """The variables under which a process sees just these devices. None leaves a kind as it is."""
    # vLLM refuses to start on AMD where the two for GPUs differ.
    env = {} if gpus is None else dict.fromkeys(GPU_VARIABLES, ",".join(gpus))
    return env if neuron_cores is None else env | {NEURON_VARIABLE: ",".join(neuron_cores)}

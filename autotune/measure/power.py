"""Reads the energy that a trial uses: the GPUs' own meters, or RAPL for the CPU when it has no GPU."""

import os
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol, Self

from autotune.measure.accelerators import amd_gpus, nvidia_gpus, nvml_id

POWERCAP = Path("/sys/class/powercap")
SAMPLE_SECONDS = 0.1
# NVML's counter moves about every 100 ms, so a shorter window would be wrong by more than a tenth.
LEAST_SECONDS = 1.0
MOST_TRACE_POINTS = 2_000


class _NoMeter(Exception):
    """Says, in words, why power cannot be read."""


class _Sensor(Protocol):
    def start(self) -> None: ...

    def read(self, seconds: float) -> tuple[float, float]:
        """The joules used in the `seconds` since the last reading, and the watts now."""


class _Gpu:
    def __init__(self, cuda_id: str) -> None:
        import pynvml

        gpu_id = nvml_id(cuda_id)
        if gpu_id is None:
            raise _NoMeter(
                f"NVML cannot tell which GPU is CUDA's number {cuda_id}; set CUDA_DEVICE_ORDER=PCI_BUS_ID"
            )
        self._nvml = pynvml
        if gpu_id.isdigit():
            self._handle = pynvml.nvmlDeviceGetHandleByIndex(int(gpu_id))
        else:
            self._handle = pynvml.nvmlDeviceGetHandleByUUID(gpu_id)
        self.start()

    def start(self) -> None:
        self._watts, self._counter = self._read_watts(), self._read_counter()

    def read(self, seconds: float) -> tuple[float, float]:
        watts = self._watts
        counter = self._counter
        try:
            self.start()
        except self._nvml.NVMLError as error:
            raise _NoMeter(str(error)) from None
        if counter is None or self._counter is None or self._counter < counter:
            return (watts + self._watts) / 2 * seconds, self._watts
        return self._counter - counter, self._watts

    def _read_watts(self) -> float:
        nvml = self._nvml
        # After the A100, the plain reading is a mean over the last second, which would flatten every peak.
        # Older drivers, and older releases of the Python package, have no other.
        with suppress(nvml.NVMLError, AttributeError):
            [field] = nvml.nvmlDeviceGetFieldValues(self._handle, [nvml.NVML_FI_DEV_POWER_INSTANT])
            if field.nvmlReturn == nvml.NVML_SUCCESS:
                return field.value.uiVal / 1e3
        return nvml.nvmlDeviceGetPowerUsage(self._handle) / 1e3

    def _read_counter(self) -> float | None:
        try:
            return self._nvml.nvmlDeviceGetTotalEnergyConsumption(self._handle) / 1e3
        except self._nvml.NVMLError:
            # GPUs before Volta have none.
            return None


class _AmdGpu:
    def __init__(self, file: Path) -> None:
        self._file = file
        self.start()

    def start(self) -> None:
        self._watts = int(self._file.read_text()) / 1e6

    def read(self, seconds: float) -> tuple[float, float]:
        before = self._watts
        self.start()
        return (before + self._watts) / 2 * seconds, self._watts


class _CpuPackage:
    def __init__(self, folder: Path) -> None:
        self._file = folder / "energy_uj"
        self._wraps_at = int((folder / "max_energy_range_uj").read_text())
        self._watts = 0.0
        self.start()

    def start(self) -> None:
        self._counter = int(self._file.read_text())
        self._watts = 0.0

    def read(self, seconds: float) -> tuple[float, float]:
        before = self._counter
        self._counter = int(self._file.read_text())
        joules = (self._counter - before + (self._wraps_at if self._counter < before else 0)) / 1e6
        # The counter moves in steps, so the sliver at the end of a window would show as a spike.
        if seconds >= SAMPLE_SECONDS / 2 or not self._watts:
            self._watts = joules / seconds
        return joules, self._watts


def _amd_gpus(gpu_ids: Sequence[str], folders: Sequence[Path]) -> list[_Sensor]:
    try:
        if beneath := os.environ.get("ROCR_VISIBLE_DEVICES"):
            folders = [folders[int(index)] for index in beneath.split(",")]
        # MI300 and later have only power1_input, and earlier ones only power1_average.
        return [_AmdGpu(min(folders[int(gpu)].glob("hwmon/*/power1_[ai]*"))) for gpu in gpu_ids]
    except (OSError, ValueError, IndexError):
        raise _NoMeter(f"the amdgpu driver shows no power for GPU {', '.join(gpu_ids)}") from None


def _gpus(gpu_ids: Sequence[str]) -> list[_Sensor]:
    if not nvidia_gpus() and (folders := [gpu.folder for gpu in amd_gpus() if gpu.folder]):
        return _amd_gpus(gpu_ids, folders)
    try:
        import pynvml
    except ImportError:
        raise _NoMeter("the nvidia-ml-py package is not installed") from None
    try:
        pynvml.nvmlInit()
        return [_Gpu(str(gpu_id)) for gpu_id in gpu_ids]
    except pynvml.NVMLError as error:
        raise _NoMeter(f"NVML cannot read the power of GPU {', '.join(map(str, gpu_ids))}: {error}") from None


def _cpu_packages() -> list[_Sensor]:
    try:
        # The other zones (core, psys, and the copies under intel-rapl-mmio) overlap the packages.
        zones = sorted(POWERCAP.glob("intel-rapl:*"))
        packages = [zone for zone in zones if (zone / "name").read_text().startswith("package")]
        if not packages:
            raise _NoMeter(f"the job uses no GPU, and this CPU shows no RAPL energy counter in {POWERCAP}")
        return [_CpuPackage(zone) for zone in packages]
    except PermissionError as error:
        raise _NoMeter(
            f"the CPU's energy counter {error.filename} is not readable by user {os.getuid()}; "
            "an administrator can allow it with chmod"
        ) from None
    except (OSError, ValueError) as error:
        raise _NoMeter(f"the CPU's RAPL energy counter cannot be read: {error}") from None


def _sensors(gpu_ids: Sequence[str], unreserved: Sequence[str]) -> list[_Sensor]:
    if unreserved:
        # The job may be using either, so all that can be read is added up.
        readable = [ids for ids in ((), unreserved) if missing_meter(ids) is None] or [unreserved]
        return [sensor for ids in readable for sensor in _sensors(ids, ())]
    # The CPU's energy would mislead as that of a GPU job, so it is no fallback.
    return _gpus(gpu_ids) if gpu_ids else _cpu_packages()


def missing_meter(gpu_ids: Sequence[str], unreserved: Sequence[str] = ()) -> str | None:
    """Why the energy of a trial on these GPUs (or, with none, on the CPU) cannot be measured here."""
    try:
        _sensors(gpu_ids, unreserved)
    except _NoMeter as reason:
        return str(reason)
    return None


class PowerMeter:
    """Meters the time inside `with`. Entered again, it adds to what it has, leaving out the time between."""

    def __init__(self, gpu_ids: Sequence[str], unreserved: Sequence[str] = ()) -> None:
        try:
            self._sensors = _sensors(gpu_ids, unreserved)
        except _NoMeter:
            self._sensors = []
        self._joules = self._seconds = self._peak_watts = self._read_at = 0.0
        self._points: list[tuple[float, float]] = []
        # Each point of the trace is the mean of `_stride` samples; `_pending` gathers the next one's.
        self._stride = 1
        self._pending: list[float] = []
        self._stop = threading.Event()
        self._sampler: threading.Thread | None = None

    def __enter__(self) -> Self:
        try:
            for sensor in self._sensors:
                sensor.start()
        except Exception:
            self._sensors = []
        if self._sensors:
            self._read_at = time.perf_counter()
            self._stop.clear()
            self._sampler = threading.Thread(target=self._sample_until_stopped, daemon=True)
            self._sampler.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._sampler:
            self._stop.set()
            self._sampler.join()
            self._sampler = None
            self._sample()

    def metrics(self) -> dict[str, float]:
        """Energy and power. Empty with no meter, with one that failed part-way, or for too short a window."""
        if not self._sensors or self._joules <= 0 or self._seconds < LEAST_SECONDS:
            return {}
        mean_watts = self._joules / self._seconds
        return {
            "joules": self._joules,
            "mean_watts": mean_watts,
            "peak_watts": max(self._peak_watts, mean_watts),
        }

    @property
    def trace(self) -> tuple[tuple[float, float], ...]:
        """The power over time, as (seconds from the start, watts)."""
        if not self.metrics():
            return ()
        last = [self._pending_point()] if self._pending else []
        points = [*self._points, *last]
        return tuple((round(at, 4), round(watts, 2)) for at, watts in [(0.0, points[0][1]), *points])

    def _sample_until_stopped(self) -> None:
        while self._sensors and not self._stop.wait(SAMPLE_SECONDS):
            self._sample()

    def _sample(self) -> None:
        now = time.perf_counter()
        seconds = now - self._read_at
        self._read_at = now
        try:
            readings = [sensor.read(seconds) for sensor in self._sensors]
        except (_NoMeter, OSError, ValueError):
            self._sensors = []
            return
        watts = sum(watts for _, watts in readings)
        self._joules += sum(joules for joules, _ in readings)
        self._seconds += seconds
        self._peak_watts = max(self._peak_watts, watts)
        self._pending.append(watts)
        if len(self._pending) == self._stride:
            self._points.append(self._pending_point())
            self._pending = []
        if len(self._points) >= MOST_TRACE_POINTS - 2:
            pairs = zip(self._points[::2], self._points[1::2], strict=True)
            self._points = [(at, (first + second) / 2) for (_, first), (at, second) in pairs]
            self._stride *= 2

    def _pending_point(self) -> tuple[float, float]:
        return self._seconds, sum(self._pending) / len(self._pending)

"""Checks whether one node can give trustworthy times, by running small trials as a sweep would."""

import os
import statistics
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from autotune.core.errors import AutotuneError
from autotune.core.installation import is_installed
from autotune.core.job import Machine
from autotune.core.run import Status
from autotune.core.trial import Outcome
from autotune.core.values import Config, Inputs, format_count, format_seconds
from autotune.measure.machine import allowed_cores
from autotune.measure.power import missing_meter
from autotune.measure.process.cores import CoresBusy
from autotune.runners.executor import Assignment, Executor
from autotune.runners.runner import Order
from autotune.stats.objective import Objective
from autotune.workloads.catalog import SEARCH_SPACES
from autotune.workloads.sources import Parcel
from autotune.workloads.workload import Workload

# About 40 ms of work that stays in the cache, so that its spread is the machine's.
_STEADY_WORK = {
    "name": "doctor",
    "run": "{python} -IS -c sum(range({n}))",
    "repeats": 20,
    "knobs": {"n": [2_000_000]},
}
# Above these, a gain of 5% takes more than the fewest pairs to show.
_QUIET_SPREAD = 0.05
_QUIET_LOAD = 0.1
_KERNEL_INPUTS = {"size": 128}
_KERNEL_SECONDS = 30.0
_CPUS = Path("/sys/devices/system/cpu")


@dataclass(frozen=True)
class Diagnosis:
    """One check's result. A `problem` stops sweeps or makes them wrong; a `warning` makes them less sure."""

    name: str
    status: Literal["ok", "warning", "problem", "skipped"]
    found: str
    advice: str = ""


def diagnose_node(machine: Machine, gpus: tuple[str, ...], neuron_cores: tuple[str, ...]) -> list[Diagnosis]:
    found = [_cores(machine), _governor(), *_timing(machine)]
    devices = [("cuda", (gpu,), ()) for gpu in gpus] + [("neuron", (), (core,)) for core in neuron_cores]
    # Side by side, or eight devices would take minutes. Nothing is timed here.
    with ThreadPoolExecutor(max(1, min(machine.cores, len(devices) + 1))) as threads:
        found += threads.map(lambda device: _kernel(machine, *device), [("cpu", (), ()), *devices])
    return [*found, _meter("CPU", ()), *([_meter("GPU", gpus)] if gpus else [])]


def _cores(machine: Machine) -> Diagnosis:
    allowed = len(allowed_cores())
    found = f"{format_count(machine.cores, 'core')} of {machine.cpu_model}"
    if machine.cores >= allowed:
        return Diagnosis("cores", "ok", found)
    advice = "a quota stalls a job that exceeds it; give the container whole cores, as with --cpuset-cpus"
    return Diagnosis(
        "cores", "warning", f"{found}, by a CPU quota or declaration, of {allowed} in sight", advice
    )


def _governor() -> Diagnosis:
    files = (_CPUS / f"cpu{core}" / "cpufreq" / "scaling_governor" for core in allowed_cores())
    governors = sorted({file.read_text().strip() for file in files if os.access(file, os.R_OK)})
    if not governors:
        return Diagnosis("governor", "skipped", "none is shown, as is usual in a virtual machine")
    if governors == ["performance"]:
        return Diagnosis("governor", "ok", "performance")
    advice = "the clock follows the load; `cpupower frequency-set -g performance` holds it"
    return Diagnosis("governor", "warning", ", ".join(governors), advice)


@contextmanager
def _executor(
    workload: Workload, inputs: Inputs, machine: Machine, *devices: tuple[str, ...]
) -> Iterator[Executor]:
    executor = Executor()
    try:
        executor.prepare(
            Assignment(Parcel(workload, {}), inputs, Objective(), machine, machine.cores, (), "doctor"),
            *devices,
        )
        yield executor
    finally:
        executor.close()


def _run(executor: Executor, order: Order) -> Outcome:
    outcome = executor.run(order)
    if outcome is None or outcome.status != Status.OK:
        raise AutotuneError(f"{outcome.status}: {outcome.reason}" if outcome else "it was called off")
    return outcome


def _timing(machine: Machine) -> list[Diagnosis]:
    workload = Workload.from_table(_STEADY_WORK, Path("/"), "doctor")
    try:
        with _executor(workload, {}, machine, (), ()) as executor:
            outcome = _run(executor, Order(workload.space({}, machine).default))
    except CoresBusy:
        return [
            Diagnosis(
                "load", "warning", "another sweep is timing on these cores", "ask again when it is done"
            )
        ]
    except AutotuneError as error:
        return [
            Diagnosis(
                "noise", "problem", f"a trial cannot run: {error}", "see that $TMPDIR is writable, with room"
            )
        ]
    load = outcome.telemetry.get("other_load", 0.0)
    samples = outcome.samples
    spread = statistics.stdev(samples) / statistics.fmean(samples)
    busy = f"other processes took {load:.0%} of the cores"
    noisy = f"{len(samples)} runs of {format_seconds(statistics.median(samples))} vary by {spread:.1%}"
    return [
        _judged(
            "load", busy, load <= _QUIET_LOAD, "stop them, or give sweeps cores of their own with `taskset`"
        ),
        _judged(
            "noise",
            noisy,
            spread <= _QUIET_SPREAD,
            "small gains will take many runs; use a quieter machine or a longer job",
        ),
    ]


def _judged(name: str, found: str, is_fine: bool, advice: str) -> Diagnosis:
    return Diagnosis(name, "ok", found) if is_fine else Diagnosis(name, "warning", found, advice)


def _kernel(machine: Machine, device: str, gpus: tuple[str, ...], neuron_cores: tuple[str, ...]) -> Diagnosis:
    name = " ".join([device, *gpus, *neuron_cores])
    if not is_installed("torch"):
        return Diagnosis(name, "skipped", "torch is not installed, so no kernel can be tried")
    gemm = Workload.from_file(SEARCH_SPACES / "gemm.toml")
    gemm = replace(gemm, spec=gemm.spec.model_copy(update={"timeout": _KERNEL_SECONDS}))
    config: Config = {"ranks": 1, "threads": 1, "device": device, "precision": "fp32"}
    try:
        with _executor(gemm, _KERNEL_INPUTS, machine, gpus, neuron_cores) as executor:
            expected = _run(executor, Order({**config, "device": "cpu"}, reference=True)).result
            _run(executor, Order(config, expected, allowance=0))
    except CoresBusy:
        return Diagnosis(name, "skipped", "another sweep is timing on these cores")
    except AutotuneError as error:
        return Diagnosis(
            name,
            "problem",
            f"a matrix multiply failed, {error}",
            "check the driver, and that torch was built for it",
        )
    return Diagnosis(name, "ok", "a small matrix multiply gave the right result")


def _meter(kind: str, gpus: tuple[str, ...]) -> Diagnosis:
    if reason := missing_meter(gpus):
        return Diagnosis(f"{kind} power", "skipped", reason, "only an energy objective needs it")
    return Diagnosis(f"{kind} power", "ok", "its meter can be read")

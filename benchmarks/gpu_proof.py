"""Proves the GPU path in under ten minutes: python -m benchmarks.gpu_proof [PART...]

It needs no network and no install of autotune. Beside what an image for PyTorch usually has, it needs only
pydantic and simpleeval; docs/benchmarks.md has the list. Without a GPU it rehearses on the CPU, where times
and energy are not judged. The parts are built-ins, timing, energy, triton and shipping.
"""

import os
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

import autotune
from autotune.core.case import Case
from autotune.core.run import Run
from autotune.core.values import Config, Inputs, format_seconds
from autotune.jobs.jobs import job_on
from autotune.jobs.names import find_workload
from autotune.measure.machine import usable_machine
from autotune.runners.local import LocalRunner
from autotune.runners.watcher import Watcher
from autotune.session.measuring import Measuring
from autotune.stats.objective import Objective
from autotune.store.memory import MemoryLog
from autotune.store.store import Store
from autotune.workloads.catalog import Target, built_in_workloads

ON_GPU = torch.cuda.is_available()
DEVICE = "cuda" if ON_GPU else "cpu"
_MOST_TIME_ERROR, _MOST_ENERGY_ERROR = 0.10, 0.25
_ENERGY_SECONDS = 3.0
_MOST_LOST_SPEED = 0.05


@autotune.register(
    knobs={"kernel": ["add", "matmul"]}, inputs={"device": DEVICE}, resources={"gpus": int(ON_GPU)}
)
def short_kernel(config: Config, inputs: Inputs) -> Callable[[], Any]:
    """Tens of microseconds on a GPU, where the time to launch it would hide an error in the timing."""
    a, b = (torch.ones(1024, 1024, device=inputs["device"]) for _ in range(2))
    operation = torch.add if config["kernel"] == "add" else torch.matmul
    return lambda: operation(a, b)


def _measure(target: Target, inputs: Inputs, values: Config, metric: str = "seconds") -> Run:
    store = Store()
    workload = find_workload(target, store)
    job = job_on(workload, workload.resolve_inputs(inputs), usable_machine(), store)
    job = replace(job, objective=Objective(metric))
    with LocalRunner(job) as runner:
        measuring = Measuring([job], runner, MemoryLog(), Watcher())
        if measuring.first.reference.is_computed:
            measuring.establish_reference(measuring.first)
        return measuring.measure(Case(job.job.inputs, job.space.complete(values)), allowance=1.0)


def built_ins() -> bool:
    runs = []
    for workload in built_in_workloads():
        if "device" in workload.spec.knobs:
            size = workload.spec.inputs["size"].examples[0]
            runs.append(run := _measure(workload, {"size": size}, {"device": DEVICE}))
            result = (
                format_seconds(run.metrics["seconds"]) + ", verified"
                if run.ok
                else f"{run.status}: {run.reason}"
            )
            print(f"  {workload.name} of size {size}: {result}", flush=True)
    return all(run.ok for run in runs)


def timing() -> bool:
    from .triton_matmul import seconds_of

    errors = []
    for kernel in ("add", "matmul"):
        ours = _measure(short_kernel, {}, {"kernel": kernel}).metrics["seconds"]
        theirs = seconds_of(short_kernel({"kernel": kernel}, {"device": DEVICE}))
        errors.append(abs(ours / theirs - 1))
        print(
            f"  {kernel}: {format_seconds(ours)}, against {format_seconds(theirs)}; ratio {ours / theirs:.3f}"
        )
    return max(errors) <= _MOST_TIME_ERROR or not ON_GPU


def energy() -> bool:
    """Our power under a kernel, against the GPU's own energy counter over a long loop of it."""
    metrics = _measure(short_kernel, {}, {"kernel": "matmul"}, "joules" if ON_GPU else "seconds").metrics
    if "joules" not in metrics or not ON_GPU:
        print(f"  joules a call: {metrics.get('joules', 'no meter can be read')}")
        return not ON_GPU
    import pynvml

    pynvml.nvmlInit()
    gpu = pynvml.nvmlDeviceGetHandleByUUID(f"GPU-{torch.cuda.get_device_properties(0).uuid}")
    call, calls = short_kernel({"kernel": "matmul"}, {"device": DEVICE}), 0
    before, began = pynvml.nvmlDeviceGetTotalEnergyConsumption(gpu), time.perf_counter()
    while time.perf_counter() - began < _ENERGY_SECONDS:
        call()
        calls += 1
    torch.cuda.synchronize()
    joules = (pynvml.nvmlDeviceGetTotalEnergyConsumption(gpu) - before) / 1e3 / calls
    print(f"  {metrics['joules']:.3g} J a call at {metrics['mean_watts']:.0f} W, against {joules:.3g} J")
    return bool(abs(metrics["joules"] / joules - 1) <= _MOST_ENERGY_ERROR)


def triton() -> bool:
    from .triton_matmul import tune_beside_triton

    spent, speed = tune_beside_triton()
    print(f"  time spent tuning: {spent:.2f} of triton.autotune's; speed reached: {speed:.1%} of its")
    return speed >= 1 - _MOST_LOST_SPEED or not ON_GPU


def shipping() -> bool:
    from .triton_shipping import CHECKS

    passed = [_passes(check.__name__, check, indent="  ") for check in CHECKS]
    return all(passed)


def _passes(name: str, part: Callable[[], bool | None], indent: str = "") -> bool:
    print(indent + name, flush=True)
    try:
        passed = part()
    except Exception:
        # Time on a GPU is scarce, so one run should show every fault.
        traceback.print_exc()
        return False
    return passed is None or bool(passed)


PARTS = {"built-ins": built_ins, "timing": timing, "energy": energy, "triton": triton, "shipping": shipping}


def main() -> None:
    if unknown := set(sys.argv[1:]) - PARTS.keys():
        sys.exit(f"unknown part {unknown.pop()!r}; the parts are {', '.join(PARTS)}")
    print(
        torch.cuda.get_device_name()
        if ON_GPU
        else "No GPU: rehearsing on the CPU, which proves nothing about one"
    )
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"AUTOTUNE_HOME": folder, "TRITON_INTERPRET": str(int(not ON_GPU))}
        failed = [name for name in sys.argv[1:] or PARTS if not _passes(name, PARTS[name])]
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()

"""Times one call on the device that it runs on."""

import contextlib
import importlib
import importlib.util
import os
import sys
import time
from collections.abc import Callable
from typing import Any

from autotune.core.run import Status
from autotune.core.trial import Trial, TrialFailed
from autotune.measure.accelerators import NEURON_VARIABLE

Call = Callable[[], Any]

# As triton.testing.do_bench writes, which is more than any GPU's L2 cache holds.
_FLUSH_BYTES = 256 << 20
# Waiting for a device that is already idle takes about 10 microseconds.
_IDLE_WAIT_SECONDS = 2e-4


class Cpu:
    backend = "gloo"

    def select(self, local_rank: int) -> None:
        """Makes this rank's device the current one."""

    def synchronize(self) -> None: ...

    def clocked(self, call: Call) -> tuple[float, Any]:
        self.synchronize()
        began = time.perf_counter()
        result = call()
        self.synchronize()
        return time.perf_counter() - began, result

    def timed(self, call: Call) -> tuple[float, Any]:
        return self.clocked(call)

    def report(self, call: Call, seconds: float) -> dict[str, float]:
        """Telemetry, taken after the timed calls; raises TrialFailed when they did not run on the device."""
        return {}


class Cuda(Cpu):
    backend = "cpu:gloo,cuda:nccl"

    def __init__(self) -> None:
        self._torch = importlib.import_module("torch")

    def select(self, local_rank: int) -> None:
        self._torch.cuda.set_device(local_rank % self._torch.cuda.device_count())

    def synchronize(self) -> None:
        self._torch.cuda.synchronize()

    def timed(self, call: Call) -> tuple[float, Any]:
        """Times the call by CUDA events. All is queued while the cache is flushed, so no launch is timed."""
        torch = self._torch
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        # The buffer goes straight back to torch's allocator, and a job that fills the memory does without.
        with contextlib.suppress(torch.cuda.OutOfMemoryError):
            torch.empty(_FLUSH_BYTES // 4, dtype=torch.int, device="cuda").zero_()
        start.record()
        result = call()
        end.record()
        end.synchronize()
        # Work on other streams does not hold the event back.
        ended = time.perf_counter()
        self.synchronize()
        lag = time.perf_counter() - ended
        return start.elapsed_time(end) / 1000 + (lag if lag > _IDLE_WAIT_SECONDS else 0.0), result

    def report(self, call: Call, seconds: float) -> dict[str, float]:
        profiler = self._torch.profiler
        self._torch.cuda.reset_peak_memory_stats()
        with profiler.profile(activities=[profiler.ProfilerActivity.CUDA]) as profile:
            self.clocked(call)
        microseconds = sum(event.self_device_time_total for event in profile.key_averages())
        telemetry = {"device_memory_gb": self._torch.cuda.max_memory_allocated() / 2**30}
        # Where profiling is not permitted there are no events, which is not an idle device.
        return telemetry | ({"device_busy": min(1.0, microseconds / 1e6 / seconds)} if microseconds else {})


class _Neuron(Cpu):
    def _fallbacks(self) -> list[str]:
        raise NotImplementedError

    def report(self, call: Call, seconds: float) -> dict[str, float]:
        # Reading a scalar back is listed too, though nothing was computed on the CPU.
        if operators := sorted(
            name for name in map(str, self._fallbacks()) if "_local_scalar_dense" not in name
        ):
            raise TrialFailed(Status.UNSUPPORTED, f"fell back to the CPU for {', '.join(operators)}")
        return {}


class NativeNeuron(_Neuron):
    """Trn2 and later, where `neuron` is a torch device."""

    backend = "neuron"

    def synchronize(self) -> None:
        sys.modules["torch"].neuron.synchronize()

    def _fallbacks(self) -> list[str]:
        return list(importlib.import_module("torch_neuronx").get_fallback_ops())


class XlaNeuron(_Neuron):
    """Trn1 and Inf2, where calls only record a graph, which runs when it is synchronised."""

    backend = "xla"

    def select(self, local_rank: int) -> None:
        importlib.import_module("torch_xla.distributed.xla_backend")

    def synchronize(self) -> None:
        model = importlib.import_module("torch_xla.core.xla_model")
        model.mark_step()
        model.wait_device_ops()

    def _fallbacks(self) -> list[str]:
        return list(importlib.import_module("torch_xla.debug.metrics").executed_fallback_ops())


def device_of(trial: Trial) -> Cpu:
    """The device to time on. Without torch it is the CPU's clock, and the call must itself wait."""
    if (torch := sys.modules.get("torch")) is None:
        return Cpu()
    if trial.gpu_ids or (trial.unreserved_gpu_ids and torch.cuda.is_initialized()):
        return Cuda() if torch.cuda.is_available() else Cpu()
    if not trial.neuron_ids and not (
        "torch_neuronx" in sys.modules and os.environ.get(NEURON_VARIABLE, "all")
    ):
        return Cpu()
    if importlib.util.find_spec("torch_neuronx") is not None:
        importlib.import_module("torch_neuronx")
    if hasattr(torch, "neuron"):
        return NativeNeuron()
    return XlaNeuron() if importlib.util.find_spec("torch_xla") is not None else Cpu()

"""The variables that a Ray node starts under, and those that its trials must not inherit from Ray."""

import contextlib
import os
import re
from collections.abc import Iterable, Mapping

from autotune.core.job import Machine
from autotune.measure.accelerators import GPU_VARIABLES, NEURON_VARIABLE, showing, visible_devices

# For every node that we start.
NODE_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_worker_niceness": "0",
    # A trial that outgrows the memory is ended by its keeper; Ray would kill the actor instead.
    "RAY_memory_monitor_refresh_ms": "0",
}
LOOPBACK_SETTINGS = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
# Lists the settings that a node has only from us.
_ADDED = "AUTOTUNE_RAY_SETTINGS"
_SET_FOR_WORKERS = re.compile(
    r"OMP_NUM_THREADS|RAY_JOB_ID|RAY_RAYLET_PID|\w+_VISIBLE_\w+|ONEAPI_DEVICE_SELECTOR"
)


def for_node_only(settings: Mapping[str, str]) -> dict[str, str]:
    """Marks Ray's settings as ours, so that a trial which starts a Ray of its own does not inherit them."""
    added = {*os.environ.get(_ADDED, "").split(), *(name for name in settings if name not in os.environ)}
    return {**settings, _ADDED: " ".join(added - {"RAY_USAGE_STATS_ENABLED"})}


def device_settings(machine: Machine) -> dict[str, str]:
    """The user's choice of devices, as Ray reads it: it knows no ranges, and on AMD only HIP's variable."""
    gpus, neuron_cores = visible_devices(machine)
    chose_gpus = os.environ.keys() & {*GPU_VARIABLES, "ROCR_VISIBLE_DEVICES"}
    return showing(gpus if chose_gpus else None, neuron_cores if NEURON_VARIABLE in os.environ else None)


def restore_node_environment() -> None:
    """In a worker, takes back our settings, and the thread count and devices that Ray set."""
    for name in os.environ.pop(_ADDED, "").split():
        os.environ.pop(name, None)
    _restore(list(filter(_SET_FOR_WORKERS.fullmatch, os.environ)))


def restore_thread_count() -> None:
    """In a worker, takes back the thread count that Ray set, which would look like a change to a job."""
    _restore(os.environ.keys() & {"OMP_NUM_THREADS"})


def _restore(names: Iterable[str]) -> None:
    import psutil
    import ray

    with contextlib.suppress(psutil.Error, StopIteration):
        raylet = next(parent for parent in psutil.Process().parents() if parent.name() == "raylet")
        own = raylet.environ() | ray.get_runtime_context().runtime_env.get("env_vars", {})
        for name in names:
            if name in own:
                os.environ[name] = own[name]
            else:
                del os.environ[name]

"""What Ray offers no setting for. These reach into its internals, so its version is bounded.

A hook that keeps Ray off the network refuses a release that it does not fit. The others then do nothing.
"""

import inspect
import math
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from autotune.cluster.patching import replaced
from autotune.core.errors import AutotuneError
from autotune.stats.objective import Objective


def _skip(*_: Any, **__: Any) -> None: ...


def _check_applies(owner: Any, name: str, reader: Any, danger: str) -> None:
    """Refuses a Ray in which `name` cannot be replaced: it is gone, or `reader` no longer looks it up."""
    if not hasattr(owner, name) or name not in getattr(getattr(reader, "__code__", None), "co_names", ()):
        import ray

        raise AutotuneError(
            f"Ray {ray.__version__} would {danger}, and autotune cannot prevent that in this release. "
            "Run `pip install .` in autotune's source folder for a Ray that fits"
        )


def _agent_command(*_: Any) -> list[str]:
    """Starts Ray's agents so that they die with their raylet. They would else stay for a minute."""
    return [sys.executable, "-IS", str(Path(__file__).with_name("with_parent.py")), sys.executable, "-u"]


@contextmanager
def without_dashboard() -> Iterator[None]:
    """Starts nodes with no API server, monitors or full agent.

    The API server asks cloud metadata addresses which cloud it is in, even with usage statistics off, and
    so does the look for TPUs. The others take seconds to start, and then poll the machine during timing.
    """
    from ray._private import services, utils
    from ray._private.accelerators import tpu
    from ray._private.node import Node

    danger = "ask cloud metadata addresses where it is"
    _check_applies(Node, "start_api_server", getattr(Node, "start_head_processes", None), danger)
    tpu_name = getattr(tpu.TPUAcceleratorManager, "get_current_node_tpu_name", None)
    _check_applies(tpu, "_get_tpu_metadata", tpu_name, danger)
    with (
        replaced(Node, start_api_server=_skip, start_monitor=_skip, start_log_monitor=_skip),
        replaced(tpu, _get_tpu_metadata=_skip),
        replaced(utils, get_dashboard_dependency_error=ImportError),
        replaced(services, _build_python_executable_command_memory_profileable=_agent_command),
    ):
        yield


@contextmanager
def on_loopback() -> Iterator[None]:
    """Keeps Ray on loopback, also where it was imported before the variable for that was set."""
    from ray._private import ray_constants, services

    reader = getattr(services, "get_node_ip_address", None)
    _check_applies(ray_constants, "ENABLE_RAY_CLUSTER", reader, "listen on every interface")
    with replaced(ray_constants, ENABLE_RAY_CLUSTER=False):
        yield


@contextmanager
def at_address(own: str) -> Iterator[None]:
    """Tells Ray this host's address, which it would else learn from its route to a public DNS server."""
    from ray._private import services

    name = "node_ip_address_from_perspective"
    _check_applies(services, name, getattr(services, "get_node_ip_address", None), "probe an outside address")
    with replaced(services, **{name: lambda *_: own}):
        yield


def node_groups() -> list[tuple[dict[str, float], float]]:
    """The resources of each kind of node that the autoscaler may add, and the most of it; if it tells."""
    from ray._private.state import state
    from ray.exceptions import RaySystemError

    try:
        groups = state.get_cluster_config().node_group_configs
    except (AttributeError, RaySystemError):
        return []
    return [(dict(group.resources), math.inf if group.max_count < 0 else group.max_count) for group in groups]


@contextmanager
def without_error_printer() -> Iterator[None]:
    """Keeps the driver from printing Ray's account of each lost node on standard output."""
    from ray._private import worker

    with replaced(worker, listen_error_messages=_skip):
        yield


def forbid_starting_ray(thread: threading.Thread) -> None:
    """Keeps a thread that outlives our Ray from starting a stock one, with the API server."""
    import ray

    init = ray.init

    def guarded(*arguments: Any, **options: Any) -> Any:
        if threading.current_thread() is thread:
            raise AutotuneError("Ray has stopped")
        return init(*arguments, **options)

    ray.init = guarded


def uses_tokens() -> bool:
    """Whether Ray's token authentication is on. It needs Ray 2.52 or later."""
    core = import_module("ray._raylet")
    return (
        hasattr(core, "AuthenticationMode")
        and core.get_authentication_mode() == core.AuthenticationMode.TOKEN
    )


def forget_token() -> None:
    """Clears the token that Ray has cached, which it would show to the next cluster too."""
    with suppress(AttributeError):
        import_module("ray._raylet").AuthenticationTokenLoader.instance().reset_cache()


def may_cut_trials_short(objective: Objective) -> bool | None:
    """Whether the calling experiment has a scheduler or a stopper. None if Tune is not the caller.

    Tune does not tell a searcher of either, so they are looked for up the stack.

    A `stop` dict says what it takes to be done, unless it limits the time or what is minimised.
    """
    from ray.tune.schedulers import FIFOScheduler
    from ray.tune.stopper import NoopStopper

    frame = inspect.currentframe()
    while frame and not hasattr(caller := frame.f_locals.get("self"), "_scheduler_alg"):
        frame = frame.f_back
    if frame is None or caller is None or not hasattr(caller, "_stopper"):
        return None
    limits = {"time_total_s"} if objective.maximize else {"time_total_s", objective.metric}
    return (
        type(caller._scheduler_alg) is not FIFOScheduler
        or type(caller._stopper) is not NoopStopper
        or any(limits & trial.stopping_criterion.keys() for trial in caller.get_trials()[:1])
    )


def shared_value(key: str) -> bytes | None:
    """Reads from the key-value store that lives as long as the cluster."""
    from ray.experimental import internal_kv

    return internal_kv._internal_kv_get(key, namespace="autotune")


def share_value(key: str, value: bytes) -> None:
    from ray.experimental import internal_kv

    internal_kv._internal_kv_put(key, value, namespace="autotune")


def start_node(*, head: bool, **parameters: Any) -> Any:
    """A node whose processes die with this one, which `ray start` does not offer."""
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    if uses_tokens():
        from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled

        ensure_token_if_auth_enabled(create_token_if_missing=head)
    with without_dashboard(), at_address(parameters["node_ip_address"]):
        return Node(RayParams(include_dashboard=False, **parameters), head=head, shutdown_at_exit=False)


def node_is_running(node: Any) -> bool:
    return not {"raylet", "gcs_server"} & {kind for kind, _ in node.dead_processes()}


def stop_node(node: Any) -> None:
    node.kill_all_processes(check_alive=False, allow_graceful=True)

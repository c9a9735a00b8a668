"""Starts or joins Ray. An embedded Ray listens on loopback only, and contacts nothing."""

import ipaddress
import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

from autotune.cluster import ray_hooks
from autotune.cluster.node_environment import LOOPBACK_SETTINGS, NODE_SETTINGS, device_settings, for_node_only
from autotune.cluster.patching import environment
from autotune.core.errors import AutotuneError, InputError
from autotune.core.installation import require
from autotune.core.job import Machine
from autotune.core.ray_address import inherited_address
from autotune.measure.machine import usable_machine
from autotune.measure.network import address_towards, interface_with

# Only small results pass through it, and Ray's default would claim a third of the memory.
_OBJECT_STORE_BYTES = 512 << 20
_CONNECT_SECONDS = 5.0
# A socket's path may have 103 bytes on macOS. Our folder and Ray's own names take 77 of them.
_MOST_SCRATCH_BYTES = 26
# Ray's 30 s are too few on a busy machine.
_PATIENCE = {"RAY_gcs_server_port_wait_time_s": "120"}
_QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}


class _StartFailed(AutotuneError):
    pass


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


def check_reachable(address: str) -> str:
    """Checks that HOST:PORT answers, and gives the host. Ray would retry a wrong address for minutes."""
    is_inherited = address == inherited_address()
    source = "RAY_ADDRESS" if is_inherited else "--address"
    host, _, port = address.removeprefix("ray://").rpartition(":")
    if not host or not port.isdigit() or int(port) > 65535:
        raise InputError(f"{source} {address!r}: write it as HOST:PORT, such as 10.0.0.5:6379")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        remedy = "start one with `autotune agent --head`" + (", or unset RAY_ADDRESS" if is_inherited else "")
        raise InputError(f"no Ray cluster answers at {address} ({cause}); {remedy}") from None
    return host


@contextmanager
def _keeping_sigterm() -> Iterator[None]:
    """Puts our SIGTERM handler back. Ray installs one that exits at once, and loses the best so far."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


def scratch_root() -> str:
    """Where Ray would keep its files, unless the paths of its sockets would be too long there."""
    import tempfile

    chosen = os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()
    return chosen if len(os.fsencode(chosen)) <= _MOST_SCRATCH_BYTES else "/tmp"


def node_resources(machine: Machine) -> dict[str, Any]:
    """The resources to start a node with. Ray's own count differs: it takes Apple's graphics for a GPU."""
    custom = {"neuron_cores": machine.neuron_cores} if machine.neuron_cores else {}
    counts = {"num_cpus": machine.cores, "num_gpus": machine.gpus, "resources": custom}
    return counts | {"object_store_memory": _OBJECT_STORE_BYTES}


@contextmanager
def _starting(*, local: bool) -> Iterator[None]:
    with (
        environment(for_node_only(NODE_SETTINGS | (LOOPBACK_SETTINGS if local else {}))),
        _keeping_sigterm(),
        ray_hooks.without_error_printer(),
        ray_hooks.on_loopback() if local else nullcontext(),
    ):
        yield


def _node_here(head: str) -> str:
    """The address of a node that runs on this host, through which a command must join."""
    import psutil

    flags = [
        word.removeprefix("--node_ip_address=")
        for process in psutil.process_iter(["name", "cmdline"])
        if process.info["name"] == "raylet"
        for word in process.info["cmdline"] or ()
        if word.startswith("--node_ip_address=")
    ]
    # Containers may show each other's processes, and a node may have been given another of the addresses.
    own = [ip for ip in flags if interface_with(ip) and not is_loopback(ip)]
    routed = address_towards(head)
    return routed if routed in own or not own else own[0]


def _join(address: str) -> None:
    head = None if address == "auto" else check_reachable(address)
    local = head is not None and is_loopback(head)
    with _starting(local=local), ExitStack() as hooks:
        import ray

        options = dict(_QUIET)
        if head and not local and not address.startswith("ray://"):
            options["_node_ip_address"] = _node_here(head)
            hooks.enter_context(ray_hooks.at_address(options["_node_ip_address"]))
        try:
            ray.init(address, **options)
        except Exception as error:
            raise AutotuneError(
                f"cannot join the Ray cluster at {address}: {error}\nCommands run on one of its nodes; "
                f"`autotune agent --address {address} --cpus 0` makes this host one that runs no trials"
            ) from error


def _start(folder: str) -> None:
    # Nothing else joins this Ray, so its token need not be written to a home that may be read-only.
    token = {"RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or os.urandom(32).hex()}
    machine = usable_machine()
    with (
        environment(device_settings(machine) | for_node_only(token | _PATIENCE)),
        _starting(local=True),
        ray_hooks.without_dashboard(),
    ):
        import ray

        ray_hooks.forget_token()
        options: dict[str, Any] = _QUIET | node_resources(machine)
        try:
            ray.init("local", include_dashboard=False, _temp_dir=folder, **options)
        except Exception as error:
            raise _StartFailed(
                f"cannot start Ray: {error}\nIts logs are in {folder}/session_latest/logs. "
                "On a busy machine, try again; `--runner local` needs no Ray"
            ) from error


@contextmanager
def _session_folder() -> Iterator[str]:
    """A temporary folder for Ray's files. It is kept only when Ray fails to start, for its logs."""
    import shutil
    import tempfile

    try:
        folder = tempfile.mkdtemp(prefix="ray-", dir=scratch_root())
    except OSError as error:
        raise AutotuneError(
            f"cannot start Ray: {scratch_root()}: {error.strerror}. Set RAY_TMPDIR to a folder that you can "
            f"write to, with a path of at most {_MOST_SCRATCH_BYTES} characters"
        ) from None
    with ExitStack() as removal:
        removal.callback(shutil.rmtree, folder, ignore_errors=True)
        try:
            yield folder
        except _StartFailed:
            removal.pop_all()
            raise


def is_connected() -> bool:
    ray = sys.modules.get("ray")
    return ray is not None and ray.is_initialized()


def _disconnect() -> None:
    if is_connected():
        sys.modules["ray"].shutdown()
        ray_hooks.forget_token()


@contextmanager
def ray_session(address: str | None = None) -> Iterator[None]:
    """Starts an embedded Ray or joins `address`, for the block. A Ray already in use is left as it is."""
    if is_connected():
        yield
        return
    require("ray", "joining a cluster" if address else "this command or runner")
    with _session_folder() if address is None else nullcontext("") as folder:
        try:
            if address is None:
                _start(folder)
            else:
                _join(address)
            yield
        finally:
            _disconnect()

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
from autotune.cluster.patching import environment
from autotune.core.errors import AutotuneError, InputError
from autotune.core.installation import require
from autotune.measure.machine import this_machine

# For every node that we start.
NODE_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_worker_niceness": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "1",
    # A trial that outgrows the memory is ended by its keeper; Ray would kill the actor instead.
    "RAY_memory_monitor_refresh_ms": "0",
}
LOOPBACK_SETTINGS = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
# Only small results pass through it, and Ray's default would claim a third of the memory.
OBJECT_STORE_BYTES = 512 << 20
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
    """The host of HOST:PORT. Ray itself would retry a wrong address for minutes."""
    host, _, port = address.removeprefix("ray://").rpartition(":")
    if not host or not port.isdigit() or int(port) > 65535:
        raise InputError(f"--address {address!r}: write it as HOST:PORT, such as 10.0.0.5:6379")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(
            f"no Ray cluster answers at {address} ({cause}); start one with `autotune agent --head`"
        ) from None
    return host


@contextmanager
def _keeping_sigterm() -> Iterator[None]:
    """Ray installs a handler that exits at once, which would lose the best so far."""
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


@contextmanager
def _starting(*, local: bool) -> Iterator[None]:
    with (
        environment(NODE_SETTINGS | (LOOPBACK_SETTINGS if local else {})),
        _keeping_sigterm(),
        ray_hooks.without_error_printer(),
        ray_hooks.on_loopback() if local else nullcontext(),
    ):
        yield


def _join(address: str) -> None:
    with _starting(local=address != "auto" and is_loopback(check_reachable(address))):
        import ray

        try:
            ray.init(address, **_QUIET)
        except Exception as error:
            raise AutotuneError(f"cannot join the Ray cluster at {address}: {error}") from error


def _start(folder: str) -> None:
    # Nothing else joins this Ray, so its token need not be written to a home that may be read-only.
    token = {"RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or os.urandom(32).hex()}
    with environment(token | _PATIENCE), _starting(local=True), ray_hooks.without_dashboard():
        import ray

        ray_hooks.forget_token()
        options: dict[str, Any] = _QUIET | {
            "num_cpus": this_machine().cores,
            "object_store_memory": OBJECT_STORE_BYTES,
        }
        try:
            ray.init("local", include_dashboard=False, _temp_dir=folder, **options)
        except Exception as error:
            raise _StartFailed(
                f"cannot start Ray: {error}\nIts logs are in {folder}/session_latest/logs. "
                "On a busy machine, try again; `--runner local` needs no Ray"
            ) from error


@contextmanager
def _session_folder() -> Iterator[str]:
    """Kept only when Ray fails to start, for its logs."""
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

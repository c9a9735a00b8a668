"""Starts the server on an embedded Ray or on a cluster, and stops it again."""

import logging
import os
import socket
import ssl
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from autotune.cluster.head import HeadWatch
from autotune.cluster.runtime import ray_session
from autotune.core.errors import AutotuneError, InputError
from autotune.core.installation import require
from autotune.core.values import digest_of
from autotune.facility.facility import Facility

from .guard import is_loopback
from .settings import Settings
from .tokens import read_tokens

_APPLICATIONS = ("autotune-predictor", "autotune-console")
_EVERY_INTERFACE = ("0.0.0.0", "::")
_WATCH_SECONDS = 2


@dataclass(frozen=True)
class Listener:
    host: str = "127.0.0.1"
    port: int = 8765
    tls_cert: Path | None = None
    tls_key: Path | None = None
    # The user's consent to plain HTTP beyond loopback.
    no_tls: bool = False

    @property
    def url(self) -> str:
        host = socket.gethostname() if self.host in _EVERY_INTERFACE else self.host
        return f"{'https' if self.tls_cert else 'http'}://{f'[{host}]' if ':' in host else host}:{self.port}"

    def check_certificate(self) -> None:
        if (self.tls_cert is None) != (self.tls_key is None):
            raise InputError("--tls-cert and --tls-key go together")
        if self.tls_cert and self.no_tls:
            raise InputError("give --tls-cert or --no-tls, not both")
        if self.tls_cert:
            try:
                ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(
                    self.tls_cert, self.tls_key, lambda: ""
                )
            except OSError as error:
                files = f"{self.tls_cert} and {self.tls_key}"
                raise InputError(
                    f"{files} must be a PEM certificate and its unencrypted key: {error}"
                ) from None

    def with_free_port(self) -> "Listener":
        """Checks that the port is free, or takes a free one for 0.

        Serve binds with SO_REUSEPORT, and would silently share a port with another server.
        """
        try:
            family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
            with socket.create_server((self.host, self.port), family=family) as probe:
                return replace(self, port=probe.getsockname()[1])
        except (OSError, TypeError) as error:
            cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0].lower()
            raise InputError(
                f"cannot listen on {self.host} port {self.port}: {cause}; choose another --port or --host"
            ) from None

    def http_options(self) -> dict[str, Any]:
        files = {"ssl_certfile": self.tls_cert, "ssl_keyfile": self.tls_key}
        return {"host": self.host, "port": self.port} | {k: str(v.absolute()) for k, v in files.items() if v}


@dataclass(frozen=True)
class RunningServer:
    url: str

    def wait(self) -> None:
        """Waits until the caller is interrupted, or Serve is gone."""
        from ray import serve

        head = HeadWatch()
        while True:
            time.sleep(_WATCH_SECONDS)
            head.check()
            try:
                running = serve.status().applications
            except Exception as error:
                raise AutotuneError(f"Ray has stopped: {error}") from error
            if not running.keys() >= set(_APPLICATIONS):
                raise AutotuneError("the server's applications were removed from Ray Serve")


def _checked(settings: Settings, listener: Listener) -> Settings:
    if settings.tokens:
        read_tokens(settings.tokens)
    elif settings.allow_hosts or not is_loopback(listener.host):
        option = "--allow-host" if settings.allow_hosts else f"--host {listener.host}"
        raise InputError(
            f'{option} lets other machines in, so it needs --tokens FILE, with name = "token" lines'
        )
    listener.check_certificate()
    if not (listener.tls_cert or listener.no_tls or is_loopback(listener.host)):
        raise InputError(
            f"on --host {listener.host}, tokens would cross the network unencrypted; "
            "give --tls-cert and --tls-key, or --no-tls on a network that you trust"
        )
    Facility(settings.home).check_usable()
    return settings.model_copy(update={"allow_hosts": (*settings.allow_hosts, listener.host)})


@contextmanager
def serving(settings: Settings, listener: Listener, address: str | None = None) -> Iterator[RunningServer]:
    require("gradio", "the console")
    settings = _checked(settings, listener)
    # A server that was killed may still hold its port on a cluster, until it is cleared away.
    listener = listener if address else listener.with_free_port()
    os.environ.setdefault("RAY_SERVE_LOG_TO_STDERR", "0")
    with ray_session(address), ExitStack() as cleanup:
        import ray.serve  # noqa: F401 - sets up the logger that is turned off below

        logging.getLogger("ray.serve").disabled = True
        if address:
            cleanup.enter_context(_sole_server_of_cluster())
            listener = listener.with_free_port()
            # An embedded Ray takes Serve down with it.
            cleanup.callback(_shut_down, HeadWatch())
        _deploy(settings, listener)
        yield RunningServer(listener.url)


def _shut_down(head: HeadWatch) -> None:
    from ray import serve
    from ray.exceptions import RayError

    if head.is_there():
        with suppress(RayError):
            serve.shutdown()


def _deploy(settings: Settings, listener: Listener) -> None:
    from ray import serve

    from .api import PREDICT_PATH
    from .deployments import console, predictor

    args = settings.model_dump()
    targets = map(serve.RunTarget, (predictor(args), console(args)), _APPLICATIONS, (PREDICT_PATH, "/"))
    try:
        quiet = {"enable_access_log": False, "log_level": "WARNING"}
        serve.start("HeadOnly", listener.http_options(), logging_config=quiet)
        serve.run_many(list(targets))
    except RuntimeError as error:
        raise AutotuneError(f"the server did not start: {error}") from error


@contextmanager
def _sole_server_of_cluster() -> Iterator[None]:
    import ray
    from ray import serve

    head = next(
        node for node in ray.nodes() if node["Alive"] and "node:__internal_head__" in node["Resources"]
    )
    if head["NodeManagerHostname"] != socket.gethostname():
        raise InputError(f"run `serve --address` on the cluster's head node, {head['NodeManagerHostname']}")
    try:
        held = FileLock(
            Path(tempfile.gettempdir(), f"autotune-serve-{digest_of(head['NodeID'])}.lock")
        ).acquire(0)
    except Timeout:
        raise InputError("another `autotune serve` is running on this cluster") from None
    with held:
        if others := serve.status().applications.keys() - _APPLICATIONS:
            raise InputError(
                f"Ray Serve already runs {', '.join(sorted(others))} on this cluster; "
                "add the applications in configs/serve.yaml to its config instead"
            )
        serve.shutdown()
        yield

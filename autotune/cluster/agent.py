"""Makes this machine a node of a cluster, for as long as the process lives."""

import logging
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

from autotune.cluster import ray_hooks, runtime
from autotune.cluster.head import answers
from autotune.cluster.node_environment import LOOPBACK_SETTINGS, NODE_SETTINGS, device_settings, for_node_only
from autotune.cluster.patching import environment
from autotune.core.errors import AutotuneError, InputError
from autotune.core.installation import require
from autotune.core.job import Machine
from autotune.measure.machine import this_machine, usable_machine
from autotune.measure.network import address_of, address_towards, outward_addresses

# Time for a head's host to reboot.
_REJOIN_SECONDS = 300.0
_RETRY_SECONDS = 2.0

log = logging.getLogger(__name__)


class Agent:
    def __init__(self, address: str, machine: Machine, parameters: dict[str, Any]) -> None:
        self.address = address
        self.machine = machine
        self._parameters = parameters
        self._start()

    def _start(self) -> None:
        try:
            self._node = ray_hooks.start_node(**self._parameters, **runtime.node_resources(self.machine))
        except Exception as error:
            doing = "start the head" if self._parameters["head"] else f"join {self.address}"
            raise AutotuneError(f"cannot {doing}: {error}") from error

    def stop(self) -> None:
        ray_hooks.stop_node(self._node)

    def wait(self) -> None:
        """Joins again after being cut off. Raises AutotuneError once the head is gone for good."""
        while True:
            while ray_hooks.node_is_running(self._node):
                time.sleep(1)
            if self._parameters["head"]:
                raise AutotuneError(f"the head stopped; its logs are in {self._node.get_logs_dir_path()}")
            self.stop()
            log.warning("lost the head at %s; trying to join again", self.address)
            self._rejoin()
            log.warning("joined %s again", self.address)

    def _rejoin(self) -> None:
        give_up = time.monotonic() + _REJOIN_SECONDS
        while not answers(self.address):
            if time.monotonic() > give_up:
                raise AutotuneError(f"the node stopped; is the head at {self.address} still running?")
            time.sleep(_RETRY_SECONDS)
        self._start()


def _check_can_listen(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on {host}:{port}: {error}") from None


def _own_address(host: str | None, port: int, address: str | None) -> str:
    """The IP address at which the other nodes can reach this one, whatever its name resolves to."""
    head = "127.0.0.1" if address is None else runtime.check_reachable(address)
    _check_can_listen(host or "127.0.0.1", port if address is None else 0)
    # Ray keeps to loopback for this one address only.
    if runtime.is_loopback(host or head):
        return "::1" if ":" in (host or head) else "127.0.0.1"
    own = address_of(host) if host else address_towards(head)
    if not runtime.is_loopback(own) and own not in ("0.0.0.0", "::"):
        return own
    # Debian resolves a host's own name to 127.0.1.1.
    if len(others := outward_addresses()) > 1:
        raise InputError(
            f"{host or head} is {own} here, which no other host reaches; give --host {' or '.join(others)}"
        )
    return next(iter(others), "127.0.0.1")


@contextmanager
def agent(
    address: str | None,
    *,
    host: str | None = None,
    port: int = 6379,
    name: str | None = None,
    cpus: int | None = None,
    gpus: int | None = None,
    neuron_cores: int | None = None,
) -> Iterator[Agent]:
    """Joins the cluster at `address`; with none, starts one. The counts override what is found."""
    require("ray", "an agent")
    own = _own_address(host, port, address)
    local = runtime.is_loopback(own)
    settings = NODE_SETTINGS | (LOOPBACK_SETTINGS if local else {}) | {"RAY_TMPDIR": runtime.scratch_root()}
    settings = for_node_only(settings)
    with ExitStack() as stack:
        # The node's workers inherit these, and name their machine by them.
        stack.enter_context(environment(settings | ({"AUTOTUNE_MACHINE": name} if name else {})))
        found = usable_machine()
        machine = this_machine(
            cores=cpus,
            gpus=found.gpus if gpus is None else gpus,
            neuron_cores=found.neuron_cores if neuron_cores is None else neuron_cores,
        )
        stack.enter_context(environment(device_settings(machine)))
        import ray  # noqa: F401 - sets up the logger that is turned down below

        logging.getLogger("ray").setLevel(logging.ERROR)
        if not local and not ray_hooks.uses_tokens():
            raise InputError(
                f"without Ray's token, whoever reaches {own} could run code here; "
                "set RAY_AUTH_MODE=token on every node, with Ray 2.52 or later"
            )
        parameters: dict[str, Any] = {"head": address is None, "node_ip_address": own}
        parameters |= {"gcs_server_port": port} if address is None else {"gcs_address": address}
        node = Agent(
            address or f"{own}:{port}", replace(machine, cores=0) if cpus == 0 else machine, parameters
        )
        stack.callback(node.stop)
        if host and not local and (others := set(outward_addresses()) - {own}):
            log.warning("Ray cannot be held to %s, and listens on %s too", own, ", ".join(sorted(others)))
        yield node

"""Makes this machine a node of a cluster, for as long as the process lives."""

import logging
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from autotune.cluster import ray_hooks, runtime
from autotune.cluster.patching import environment
from autotune.core.errors import AutotuneError, InputError
from autotune.core.installation import require
from autotune.core.job import Machine
from autotune.measure.machine import this_machine


@dataclass(frozen=True)
class Agent:
    address: str
    machine: Machine
    _node: Any

    def wait(self) -> None:
        """Raises AutotuneError when the node stops, as it does once its head is gone."""
        while ray_hooks.node_is_running(self._node):
            time.sleep(1)
        raise AutotuneError(f"the node stopped; is the head at {self.address} still running?")


def _check_can_listen(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on {host}:{port}: {error}") from None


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
    head = address is None
    if address is None:
        host = host or "127.0.0.1"
        _check_can_listen(host, port)
        local = runtime.is_loopback(host)
    else:
        local = runtime.is_loopback(runtime.check_reachable(address))
    settings = runtime.NODE_SETTINGS | (runtime.LOOPBACK_SETTINGS if local else {})
    settings |= {"RAY_TMPDIR": runtime.scratch_root()}
    with ExitStack() as stack:
        # The node's workers inherit these, and name their machine by them.
        stack.enter_context(environment(settings | ({"AUTOTUNE_MACHINE": name} if name else {})))
        machine = this_machine(cores=cpus, gpus=gpus, neuron_cores=neuron_cores)
        if cpus == 0:
            machine = replace(machine, cores=0)
        parameters: dict[str, Any] = {"gcs_server_port": port} if head else {"gcs_address": address}
        parameters |= {"num_cpus": machine.cores, "num_gpus": machine.gpus}
        parameters |= {"resources": {"neuron_cores": machine.neuron_cores} if machine.neuron_cores else {}}
        try:
            import ray  # noqa: F401 - sets up the logger that is turned down below

            logging.getLogger("ray").setLevel(logging.ERROR)
            node = ray_hooks.start_node(
                head=head, node_ip_address=host, object_store_memory=runtime.OBJECT_STORE_BYTES, **parameters
            )
        except Exception as error:
            raise AutotuneError(
                f"cannot {'start the head' if head else f'join {address}'}: {error}"
            ) from error
        stack.callback(ray_hooks.stop_node, node)
        if not local and not ray_hooks.uses_tokens():
            logging.getLogger(__name__).warning(
                "no token guards this cluster, so whoever reaches it can run code here; "
                "set RAY_AUTH_MODE=token on every node, with Ray 2.52 or later"
            )
        yield Agent(address or f"{host}:{port}", machine, node)

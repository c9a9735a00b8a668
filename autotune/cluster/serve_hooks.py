"""The one private part of Ray Serve's replicas that is changed. tests/serve_apps checks the outcome."""

import ipaddress
from collections.abc import Callable
from typing import Any

import ray
from grpc.aio._server import Server


def _binding_to(local: str, add_port: Callable[..., int]) -> Callable[..., int]:
    def bind(server: Server, address: str, *credentials: Any) -> int:
        return add_port(server, local if address == "[::]:0" else address, *credentials)

    return bind


def keep_replica_on_loopback() -> None:
    """Serve binds each replica's gRPC port to every interface, even when the rest of Ray is on loopback.

    Call it while the replica is built, before the port is bound. Ray's releases bind it in different
    places, but all through gRPC's server.
    """
    address = ray.util.get_node_ip_address()
    if ipaddress.ip_address(address).is_loopback:
        local = f"[{address}]:0" if ":" in address else f"{address}:0"
        Server.add_insecure_port = _binding_to(local, Server.add_insecure_port)
        Server.add_secure_port = _binding_to(local, Server.add_secure_port)

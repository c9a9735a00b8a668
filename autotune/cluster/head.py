"""Notices a lost head. Ray would block every call for a minute, and then end the process."""

import socket
import time

from autotune.runners.runner import RunnerLost

_CONNECT_SECONDS = 2.0
# Outlasts a hiccup of the network, and is well short of Ray's minute.
_PATIENCE_SECONDS = 10.0


def answers(address: str) -> bool:
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
    except OSError:
        return False
    return True


class HeadWatch:
    """Checks that the head of the cluster that this process is connected to still answers."""

    def __init__(self) -> None:
        import ray
        import ray.util.client

        # A ray:// client may have no route to the head's own port, and notices a loss itself.
        self._address = None if ray.util.client.ray.is_connected() else ray.get_runtime_context().gcs_address

    def is_there(self) -> bool:
        return self._address is None or answers(self._address)

    def check(self) -> None:
        """Returns once the head answers. Raises RunnerLost if it stays silent."""
        give_up = time.monotonic() + _PATIENCE_SECONDS
        while not self.is_there():
            if time.monotonic() > give_up:
                raise RunnerLost(f"the cluster's head at {self._address} no longer answers")
            time.sleep(0.5)

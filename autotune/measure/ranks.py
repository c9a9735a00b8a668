"""Lets the `torch.distributed` processes of one trial time it together."""

import functools
import os
import time
from collections.abc import Callable, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

from autotune.core.run import Status
from autotune.core.trial import Function, Trial, TrialFailed
from autotune.measure.accelerators import NEURON_VARIABLE
from autotune.measure.devices import device_of
from autotune.measure.network import free_port, interface_with

_COMMUNICATION = (
    *("all_gather", "all_gather_into_tensor", "all_gather_object", "all_gather_single", "all_reduce"),
    *("all_to_all", "all_to_all_single", "barrier", "broadcast", "gather", "gather_object", "recv", "reduce"),
    *("reduce_scatter", "reduce_scatter_tensor", "scatter", "send"),
)


class OneRank:
    communication_seconds = 0.0

    def slowest(self, seconds: float) -> float:
        """The longest of the ranks' times. It is the same on every rank, so they all decide alike."""
        return seconds


class Ranks(OneRank):
    def __init__(self, trial: Trial, function: Function, local_rank: int) -> None:
        import torch
        import torch.distributed as distributed

        self._torch = torch
        self._all_reduce = distributed.all_reduce
        rank = function.local_ranks[local_rank]
        head = (function.rendezvous or ("127.0.0.1",))[0]
        # Gloo would take the address of the host's name, which on Debian is 127.0.1.1.
        if interface := interface_with(function.address):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
        timeout = timedelta(seconds=trial.timeout)
        store = _meeting_point(trial, function, rank, timeout)
        if trial.neuron_ids:
            if rank == 0:
                store.set("neuron-port", str(free_port(head)))
            root = f"{head}:{store.get('neuron-port').decode()}"
            os.environ.update(_neuron_variables(trial.neuron_ids, function, local_rank, root))
        # Only now, since Neuron's libraries read their variables when they are imported.
        device = device_of(trial)
        device.select(local_rank)
        distributed.init_process_group(
            device.backend, store=store, rank=rank, world_size=function.ranks, timeout=timeout
        )
        self._group = distributed.new_group(backend="gloo")
        for name in _COMMUNICATION:
            if hasattr(distributed, name):
                setattr(distributed, name, self._clocked(getattr(distributed, name)))

    def _clocked(self, communicate: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(communicate)
        def clocked(*arguments: Any, **options: Any) -> Any:
            began = time.perf_counter()
            try:
                return communicate(*arguments, **options)
            finally:
                self.communication_seconds += time.perf_counter() - began

        return clocked

    def slowest(self, seconds: float) -> float:
        value = self._torch.tensor([seconds], dtype=self._torch.float64)
        self._all_reduce(value, self._torch.distributed.ReduceOp.MAX, group=self._group)
        return float(value)


def _neuron_variables(cores: Sequence[str], function: Function, local_rank: int, root: str) -> dict[str, str]:
    """The variables that give a rank one Neuron core, and the address at which all ranks meet."""
    if len(cores) != len(function.local_ranks):
        reason = f"each rank takes one Neuron core, but {len(function.local_ranks)} ranks hold {len(cores)}"
        raise TrialFailed(Status.UNSUPPORTED, reason)
    return {
        NEURON_VARIABLE: cores[local_rank],
        "NEURON_RT_ROOT_COMM_ID": root,
        "NEURON_PJRT_PROCESS_INDEX": str(function.local_ranks[local_rank]),
        "NEURON_PJRT_PROCESSES_NUM_DEVICES": ",".join("1" * function.ranks),
        "PJRT_LOCAL_PROCESS_RANK": str(local_rank),
        "PJRT_LOCAL_PROCESS_COUNT": str(len(function.local_ranks)),
    }


def _meeting_point(trial: Trial, function: Function, rank: int, timeout: timedelta) -> Any:
    import socket

    import torch.distributed as distributed

    if function.rendezvous is None:
        return distributed.FileStore(str(Path(trial.scratch) / ".ranks"), function.ranks)
    host, port = function.rendezvous
    # Left to itself, the store would listen on every interface.
    listener = socket.create_server((host, port)).detach() if rank == 0 else None
    return distributed.TCPStore(host, port, function.ranks, rank == 0, timeout, master_listen_fd=listener)

"""Runs one job's trials on this machine, with no Ray."""

import os
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, nullcontext
from socket import gethostname

from autotune.core.job import Machine
from autotune.core.trial import Outcome
from autotune.jobs.fitting import slots_per_node
from autotune.jobs.jobs import RunnableJob
from autotune.measure.process.cores import CoresBusy
from autotune.measure.process.handle import KeeperLost
from autotune.session.executor import Assignment, Executor
from autotune.session.runner import Finished, Order
from autotune.workloads.sources import Parcel
from autotune.workloads.trials import writes_in_its_folder

_CANCEL_AGAIN_SECONDS = 0.05


def _devices(variable: str, count: int) -> tuple[str, ...]:
    """The ids that this process may use, from a list such as `0,2` or `4-7`."""
    ids: list[str] = []
    for part in filter(None, os.environ.get(variable, "").replace(" ", "").split(",")):
        first, _, last = part.partition("-")
        ids += map(str, range(int(first), int(last) + 1)) if first.isdigit() and last.isdigit() else [part]
    return tuple(ids or map(str, range(count)))[:count]


def visible_devices(machine: Machine) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The ids of its GPUs, and of its Neuron cores."""
    return _devices("CUDA_VISIBLE_DEVICES", machine.gpus), _devices(
        "NEURON_RT_VISIBLE_CORES", machine.neuron_cores
    )


class LocalRunner:
    name = "local"

    def __init__(self, job: RunnableJob, *, pack: bool = False) -> None:
        self._machine, self._node = job.machine, gethostname()
        self._need, slots = slots_per_node(job, pack=pack)
        # Trials that write into one shared folder would overwrite each other's files.
        slots = 1 if writes_in_its_folder(job.workload) else slots
        self._assignment = Assignment.of(job, Parcel(job.workload, {}), slots)
        self.dismissed: dict[str, str] = {}
        self._threads = ThreadPoolExecutor(slots)
        self._free = list(range(slots))
        # Started on first use, so that a sweep with nothing left to measure starts no process.
        self._executors: dict[int, Executor] = {}
        self._running: dict[Future[Outcome | None], tuple[Order, int]] = {}

    def nodes(self) -> set[str]:
        return {self._node} if self._free or self._running else set()

    def idle_nodes(self) -> list[str]:
        return [self._node] if self._free else []

    def start(self, order: Order, node: str) -> None:
        slot = self._free.pop(0)
        self._running[self._threads.submit(self._run, order, slot)] = order, slot

    def _run(self, order: Order, slot: int) -> Outcome | None:
        if slot not in self._executors:
            shares = zip(
                visible_devices(self._machine), (self._need.gpus, self._need.neuron_cores), strict=True
            )
            gpus, neuron_cores = (ids[slot * each : (slot + 1) * each] for ids, each in shares)
            executor = Executor()
            executor.prepare(self._assignment, gpus, neuron_cores)
            self._executors[slot] = executor
        return self._executors[slot].run(order)

    def finished(self, timeout: float) -> list[Finished]:
        return list(map(self._take, wait(self._running, timeout, FIRST_COMPLETED).done))

    def _take(self, trial: Future[Outcome | None]) -> Finished:
        order, slot = self._running.pop(trial)
        self._free.insert(0, slot)
        try:
            return Finished(order, trial.result(), self._node)
        except CoresBusy:
            return Finished(order, None, self._node, busy=True)
        except KeeperLost:
            if lost := self._executors.pop(slot, None):
                lost.close()
            return Finished(order, None, self._node)

    def abandon(self) -> None:
        while self._running:
            # Again and again, since a trial that has not yet reached its keeper does not hear it.
            for executor in list(self._executors.values()):
                executor.cancel()
            for trial in wait(self._running, _CANCEL_AGAIN_SECONDS).done:
                self._free.insert(0, self._running.pop(trial)[1])

    def dismiss(self, node: str, reason: str) -> None:
        self.dismissed[node] = reason
        self.abandon()
        self._free.clear()

    def keep_one_node(self, preferred: str) -> None:
        del self._free[1:]

    def paused(self) -> AbstractContextManager[None]:
        return nullcontext()

    def __enter__(self) -> "LocalRunner":
        return self

    def __exit__(self, *_: object) -> None:
        self.abandon()
        self._threads.shutdown()
        for executor in self._executors.values():
            executor.close()

"""Runs one job's trials on this machine, with no Ray."""

import threading
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from socket import gethostname

from autotune.core.trial import Outcome
from autotune.jobs.jobs import RunnableJob
from autotune.jobs.resources import layout_of
from autotune.measure.accelerators import in_order, visible_devices
from autotune.measure.process.cores import CoresBusy
from autotune.measure.process.handle import KeeperLost
from autotune.runners.executor import Assignment, Executor
from autotune.runners.runner import Finished, Order
from autotune.workloads.sources import Parcel
from autotune.workloads.trials import writes_in_its_folder

_CANCEL_AGAIN_SECONDS = 0.05


class _Leasing(Executor):
    """Takes each trial's GPUs from those that the runner's executors share."""

    def __init__(self, free: list[str], changed: threading.Condition) -> None:
        self._free = free
        self._changed = changed

    @contextmanager
    def _lease_gpus(self, count: int) -> Iterator[tuple[str, ...] | None]:
        with self._changed:
            while len(self._free) < count and not self._cancelled.is_set():
                self._changed.wait(_CANCEL_AGAIN_SECONDS)
            taken = in_order(self._free)[:count]
            self._free[:] = set(self._free) - set(taken)
        try:
            yield taken if len(taken) == count else None
        finally:
            with self._changed:
                self._free += taken
                self._changed.notify_all()


class LocalRunner:
    name = "local"

    def __init__(self, job: RunnableJob, *, pack: bool = False) -> None:
        self._machine = job.machine
        self._node = gethostname()
        # Trials that write into one shared folder would overwrite each other's files.
        alone = writes_in_its_folder(job.workload)
        layout = layout_of(job, pack=pack, lease=not alone)
        self._need = layout.need
        slots = 1 if alone else layout.slots
        self._assignment = Assignment.of(job, Parcel(job.workload, {}), replace(layout, slots=slots))
        self._free_gpus = list(visible_devices(job.machine)[0]), threading.Condition()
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
            executor = _Leasing(*self._free_gpus) if self._assignment.leases_gpus else Executor()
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

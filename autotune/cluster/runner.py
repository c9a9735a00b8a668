"""Runs one job's trials on every node of one kind, as nodes come and go."""

import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import ray

from autotune.cluster.demand import asking_for, can_grow_for
from autotune.cluster.head import HeadWatch
from autotune.cluster.nodes import GROW_SECONDS, Node, Roster
from autotune.cluster.slot import Share, Slot, SlotLost
from autotune.core.errors import AutotuneError
from autotune.jobs.jobs import RunnableJob
from autotune.jobs.resources import layout_of
from autotune.runners.executor import Assignment
from autotune.runners.runner import Finished, Order, RunnerLost
from autotune.workloads.sources import Parcel
from autotune.workloads.trials import writes_in_its_folder

_LOOK_FOR_NODES_SECONDS = 1.0
_SAY_WAITING_SECONDS = 20.0
_WAIT_FOR_A_NODE_SECONDS = 120.0
_PAUSE_SECONDS = 2.0
_MOST_FAILED_STARTS = 3


class NoNodeLeft(RunnerLost):
    """Every node that could run the job is gone."""


class RayRunner:
    """A Runner on Ray actors. With `only`, the name of a node, it gives up once that node is gone."""

    name = "ray"

    def __init__(
        self,
        job: RunnableJob,
        roster: Roster,
        note: Callable[[str], None],
        *,
        pack: bool = False,
        only: str | None = None,
    ) -> None:
        self._job = job
        self._workload = job.workload
        self._kind = job.machine.name
        self._roster = roster
        self._note = note
        self._only = only
        self._layout = layout_of(job, pack=pack, lease=not writes_in_its_folder(job.workload))
        self._need = self._layout.need
        self._assignment = Assignment.of(job, Parcel.of(job.workload), self._layout)
        self._slots: list[Slot] = []
        self._most_slots = sys.maxsize
        self._looked = self._without_nodes_since = 0.0
        self._failed_starts: Counter[str] = Counter()
        self.dismissed: dict[str, str] = {}
        self._lost: list[Finished] = []
        self._said_waiting = False
        self._head = HeadWatch()
        self._demand = ExitStack()

    def _slot(self, nodes: list[Node], share: Share) -> Slot:
        return Slot(nodes, share, self._assignment)

    def _usable_nodes(self) -> list[Node]:
        nodes = [
            node
            for node in self._roster.nodes()
            if node.machine.name == self._kind
            and self._layout.slots_on(node.machine)
            and self._failed_starts[node.id] < _MOST_FAILED_STARTS
            and node.name not in self.dismissed
        ]
        if self._only is None:
            return nodes
        # A trial that spans nodes starts on that one.
        nodes.sort(key=lambda node: node.name != self._only)
        return nodes[: self._need.nodes] if nodes and nodes[0].name == self._only else []

    def _look_for_nodes(self) -> None:
        if time.monotonic() - self._looked < _LOOK_FOR_NODES_SECONDS:
            return
        self._head.check()
        self._looked = time.monotonic()
        self._open_slots()
        self._check_progress()

    def _open_slots(self) -> None:
        nodes = self._usable_nodes()
        for slot in [
            slot for slot in self._slots if slot.order is None and not set(slot.nodes) <= set(nodes)
        ]:
            self._drop(slot)
        used = Counter(node for slot in self._slots for node in slot.nodes)
        free = [node for node in nodes for _ in range(self._layout.slots_on(node.machine) - used[node])]
        span = self._need.nodes
        while len(free) >= span and len(self._slots) < self._most_slots:
            self._slots.append(self._slot(free[:span], Share.of(free[:span], self._layout)))
            del free[:span]

    def _check_progress(self) -> None:
        now = time.monotonic()
        if not self._slots:
            if not self._without_nodes_since:
                self._without_nodes_since = now
                self._note(
                    f"no {self._kind} node is left" + ("" if self._only else "; waiting for one to join")
                )
                if not self._only:
                    self._demand.enter_context(asking_for(self._need))
            patience = GROW_SECONDS if can_grow_for(self._need) else _WAIT_FOR_A_NODE_SECONDS
            if (
                self._only
                or self._failed_starts.total() >= _MOST_FAILED_STARTS * 2
                or now - self._without_nodes_since > patience
            ):
                raise NoNodeLeft(f"no {self._kind} node is left")
            return
        self._demand.close()
        self._without_nodes_since = 0.0
        if not self._said_waiting and all(
            s.folder is None and now - s.opened > _SAY_WAITING_SECONDS for s in self._slots
        ):
            self._said_waiting = True
            self._note("waiting for the nodes: they are slow to start, or other work holds their resources")

    def _drop(self, slot: Slot) -> None:
        self._slots.remove(slot)
        slot.kill()

    def _idle_slots(self) -> list[Slot]:
        # Trials that write into one shared folder would overwrite each other's files.
        in_use = (
            {slot.folder for slot in self._slots if slot.order}
            if writes_in_its_folder(self._workload)
            else ()
        )
        return [slot for slot in self._slots if slot.idle and slot.folder not in in_use]

    def nodes(self) -> set[str]:
        return {slot.name for slot in self._slots}

    def idle_nodes(self) -> list[str]:
        return [slot.name for slot in self._idle_slots()]

    def start(self, order: Order, node: str) -> None:
        slot = next(slot for slot in self._idle_slots() if slot.name == node)
        job = self._job
        nodes = (
            1
            if order.reference
            else self._workload.resources(order.config, order.inputs or job.job.inputs, job.machine).nodes
        )
        slot.start(order, nodes, on_every_node=self._workload.spec.ranks is not None)

    def finished(self, timeout: float) -> list[Finished]:
        if self._lost:
            return [self._lost.pop()]
        self._look_for_nodes()
        calls = {call: slot for slot in self._slots for call in slot.calls}
        if not calls:
            time.sleep(0 if self._slots else timeout)
            return []
        for call in ray.wait(list(calls), timeout=timeout)[0]:
            slot = calls[call]
            try:
                return list(filter(None, [slot.take(call)]))
            except SlotLost:
                self._head.check()
                self._drop(slot)
                if slot.order is not None:
                    return [Finished(slot.order, None, slot.name)]
                self._failed_starts.update(node.id for node in slot.nodes[:1])
            except AutotuneError as error:
                # A node that lacks a program or scratch space is no reason to give up the others.
                if slot.folder is not None or self.nodes() == {slot.name}:
                    raise
                self._note(f"{slot.name} is left out: {error}")
                self.dismiss(slot.name, str(error))
        return []

    def _close(self, slots: list[Slot]) -> None:
        for slot in slots:
            self._slots.remove(slot)
            slot.close()
        self._looked = 0.0

    def abandon(self) -> None:
        for slot in self._slots:
            if slot.order is not None:
                slot.abandon()

    def dismiss(self, node: str, reason: str) -> None:
        self.dismissed[node] = reason
        slots = [slot for slot in self._slots if slot.name == node]
        self._lost += [Finished(slot.order, None, node) for slot in slots if slot.order]
        self._close(slots)
        # Another takes its place at once, if the trials are being kept to one node.
        self._open_slots()

    def keep_one_node(self, preferred: str) -> None:
        self._most_slots = 1
        self._close(sorted(self._slots, key=lambda slot: (slot.name != preferred, not slot.idle))[1:])

    @contextmanager
    def paused(self) -> Iterator[None]:
        timer = threading.Timer(
            _PAUSE_SECONDS, lambda: self._close([s for s in self._slots if s.order is None])
        )
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()

    def __enter__(self) -> "RayRunner":
        return self

    def __exit__(self, *_: object) -> None:
        if self._head.is_there():
            self._demand.close()
            self._close(list(self._slots))

"""Places tasks on a cluster's nodes, runs them, and moves them on when a node fails them."""

import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from autotune.api.sessions import job_and_runner, job_maker
from autotune.cluster.runtime import is_connected
from autotune.core.errors import AutotuneError, InputError, unknown_name
from autotune.core.run import Run, Status
from autotune.core.values import format_config
from autotune.fleet.placement import Offer, forecast, rank
from autotune.fleet.task_queue import Task, TaskQueue
from autotune.jobs.cost import price_of
from autotune.jobs.jobs import job_on, remember
from autotune.jobs.names import find_workload
from autotune.jobs.projects import exact_name
from autotune.jobs.resources import objection
from autotune.measure.machine import this_machine
from autotune.runners.watcher import Watcher
from autotune.session.measuring import Measuring
from autotune.session.request import Request
from autotune.store.store import Store

if TYPE_CHECKING:
    from autotune.cluster.nodes import Node

_POLL_SECONDS = 0.5
_ENDED_SHOWN = 20
_MOST_AT_ONCE = 64


def new_task(target: str, inputs: Mapping[str, Any], store: Store, **options: Any) -> Task:
    workload = find_workload(target, store)
    source = workload.source or {}
    where = exact_name(workload, store)
    if target != workload.name and "file" in source:
        where = ":".join(source[key] for key in ("file", "name") if key in source)
    return Task(where, workload.name, workload.resolve_inputs(inputs), **options)


def fleet_status(store: Store | None = None) -> dict[str, Any]:
    """The nodes of the Ray cluster in use (else this machine), their queues, and the latest tasks."""
    queue = TaskQueue(store or Store())
    waiting = queue.open_tasks()
    if is_connected():
        from autotune.cluster.nodes import Roster

        machines = {node.name: node.machine for node in Roster().nodes(wait=True)}
    else:
        machines = {"this machine": this_machine()}
    rows = []
    for node, machine in machines.items():
        queued = [
            task
            for task in waiting
            if task.node == node or (not is_connected() and task.machine == machine.name)
        ]
        backlog = {"queued": len(queued), "queue_seconds": sum(task.seconds_left for task in queued)}
        rows.append({"node": node, **machine.to_json(), **backlog})
    tasks = [task.to_json() | {"attended": False} for task in queue.ended_tasks()[-_ENDED_SHOWN:]]
    tasks += [task.to_json() | {"attended": queue.is_attended(task)} for task in waiting]
    return {"machines": rows, "tasks": tasks}


class _Notes(Watcher):
    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self.stopping = threading.Event()

    def note(self, message: str) -> None:
        self._say(message)

    def cancelled(self) -> bool:
        return self.stopping.is_set()


class Fleet:
    """Places tasks and runs them. It needs Ray to be connected."""

    def __init__(self, store: Store, note: Callable[[str], None]) -> None:
        from autotune.cluster.nodes import Roster

        self._store = store
        self._queue = TaskQueue(store)
        self._watcher = _Notes(note)
        self._roster = Roster()
        self._roster_lock = threading.Lock()

    def _nodes(self) -> list["Node"]:
        with self._roster_lock:
            return self._roster.nodes(wait=True)

    def offers(self, task: Task) -> list[Offer]:
        """Each node's offer, best first. Raises InputError, with the reasons, if none can take the task."""
        from autotune.cluster.nodes import by_kind

        workload = find_workload(task.target, self._store)
        kinds = by_kind(self._nodes())
        if task.only_machine is not None and task.only_machine not in kinds and not task.left:
            raise unknown_name("machine", task.only_machine, kinds)
        others = [other for other in self._queue.open_tasks() if other.id != task.id]
        offers = []
        for kind, nodes in kinds.items():
            machine = nodes[0].machine
            offer = Offer("", kind, usd_per_hour=price_of(kind, machine, task.prices))
            job = job_on(workload, task.inputs, machine, self._store, nodes=len(nodes))
            reason = task.left.get(kind) or objection(job)
            if task.only_machine not in (None, kind):
                reason = f"the task asks for {task.only_machine}"
            if not reason:
                config, seconds = forecast(job)
                offer = replace(offer, config=config, seconds=seconds)
            for node in nodes:
                backlog = sum(other.seconds_left for other in others if other.node == node.name)
                why_not = reason or task.left.get(node.name, "")
                offers.append(replace(offer, node=node.name, queue_seconds=backlog, reason=why_not))
        ranked = rank(offers, cheapest=task.cheapest)
        if not ranked or ranked[0].reason:
            reasons = {offer.machine: offer.reason for offer in ranked} | task.left | self._roster.unusable
            listed = "".join(f"\n  {name}: {reason}" for name, reason in reasons.items())
            raise InputError(
                f"no machine can run {task.workload}:{listed or ' the cluster has no node with a CPU'}"
            )
        return ranked

    def place(self, task: Task, *, enqueue: bool = True) -> None:
        with self._queue.placing():
            ranked = self.offers(task)
            best = ranked[0]
            task.node = best.node
            task.machine = best.machine
            task.config = best.config
            task.seconds = best.seconds or 0.0
            task.state = "queued"
            task.placement = [offer.to_json() for offer in ranked]
            if enqueue:
                self._queue.save(task)

    def submit(self, task: Task) -> Task:
        """Places the task, and returns once it has ended."""
        with self._queue.attending(task.id):
            self.place(task)
            self._see_through(task)
        return task

    def run_unattended(self) -> list[Task]:
        """Runs the tasks that were only queued, or whose process died."""
        with ThreadPoolExecutor(_MOST_AT_ONCE) as threads:
            try:
                return list(filter(None, threads.map(self._adopt, self._queue.open_tasks())))
            finally:
                # Only this thread sees Ctrl-C.
                self._watcher.stopping.set()

    def _adopt(self, listed: Task) -> Task | None:
        with self._queue.attending(listed.id) as ours:
            task = self._queue.reloaded(listed) if ours and not self._watcher.cancelled() else None
            if task is not None:
                task.state = "queued"
                self._queue.save(task)
                self._see_through(task)
            return task

    def _see_through(self, task: Task) -> None:
        try:
            while task.state == "queued":
                if task.node in task.left or task.machine in task.left or task.node not in self._node_names():
                    self.place(task)
                if self._is_next(task):
                    self._attempt(task)
                elif self._watcher.cancelled():
                    raise KeyboardInterrupt
                else:
                    time.sleep(_POLL_SECONDS)
        except AutotuneError as error:
            task.state = "failed"
            task.reason = str(error)
        except KeyboardInterrupt:
            task.state = "queued"
            raise
        finally:
            self._queue.save(task)

    def _node_names(self) -> dict[str, "Node"]:
        return {node.name: node for node in self._nodes()}

    def _is_next(self, task: Task) -> bool:
        ahead = (t for t in self._queue.open_tasks() if t.node == task.node and t.submitted < task.submitted)
        return not any(map(self._queue.is_attended, ahead))

    def _attempt(self, task: Task) -> None:
        from autotune.cluster.runner import NoNodeLeft

        task.state = "running"
        task.started = time.time()
        self._queue.save(task)
        self._watcher.note(
            f"task {task.id} runs on {task.machine} ({task.node}) with {format_config(task.config or {})}"
        )
        try:
            run = self._run_once(task)
        except NoNodeLeft:
            self._move_on(task, task.node, "the node died")
            return
        if run.status == Status.OUT_OF_MEMORY:
            self._move_on(task, task.machine, "the task ran out of memory there")
            return
        task.state = "done" if run.ok else "failed"
        task.config = run.config
        task.metrics = run.metrics
        task.reason = "" if run.ok else f"{run.status}: {run.reason}"

    def _move_on(self, task: Task, place: str, reason: str) -> None:
        task.state = "queued"
        task.left[place] = reason
        self._watcher.note(f"task {task.id} leaves {place}: {reason}")

    def _run_once(self, task: Task) -> Run:
        request = Request(task.target, task.inputs, task.machine, runner="ray")
        with job_and_runner(request, job_maker(request), self._watcher, node=task.node) as (job, runner):
            job = remember(job)
            measuring = Measuring.adding_to(job, runner, self._watcher)
            return measuring.run_once(job.space.complete(task.config or {}))

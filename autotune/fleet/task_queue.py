"""The fleet's tasks. They are kept in the store, so they outlive any process and any cluster."""

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from filelock import FileLock, Timeout

from autotune.core.values import Config, Inputs
from autotune.store.store import Store

_OPEN = "open-tasks"
_ENDED = "ended-tasks"
_ENDED_KEPT = 200


@dataclass
class Task:
    """One run of a job, on whichever machine suits it."""

    # A workload's name, or the absolute path of its file.
    target: str
    workload: str
    inputs: Inputs
    # Only this kind of machine may take it; or the one where it costs least, by `prices`.
    only_machine: str | None = None
    cheapest: bool = False
    prices: dict[str, float] = field(default_factory=dict)
    state: Literal["queued", "running", "done", "failed"] = "queued"
    # Where it is placed, and `Offer.to_json()` for every node, best first.
    node: str = ""
    machine: str = ""
    config: Config | None = None
    seconds: float = 0.0
    placement: list[dict[str, Any]] = field(default_factory=list)
    # Why it moved on, by the node or kind of machine that it left.
    left: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    reason: str = ""
    started: float = 0.0
    submitted: float = field(default_factory=time.time)
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:8])

    @property
    def seconds_left(self) -> float:
        if self.state != "running":
            return self.seconds
        # One that is overdue will still take a while.
        return max(self.seconds - (time.time() - self.started), self.seconds / 10)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


class TaskQueue:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._locks = store.home / "locks"

    def _tasks(self, kind: str) -> list[Task]:
        return sorted((Task(**data) for data in self.store.documents(kind)), key=lambda task: task.submitted)

    def open_tasks(self) -> list[Task]:
        return self._tasks(_OPEN)

    def ended_tasks(self) -> list[Task]:
        return self._tasks(_ENDED)

    def save(self, task: Task) -> None:
        if task.state in ("queued", "running"):
            self.store.save_document(_OPEN, task.id, task.to_json())
            return
        self.store.save_document(_ENDED, task.id, task.to_json())
        self.store.document_path(_OPEN, task.id).unlink(missing_ok=True)
        for old in self.ended_tasks()[:-_ENDED_KEPT]:
            self.store.document_path(_ENDED, old.id).unlink(missing_ok=True)
            (self._locks / f"task-{old.id}").unlink(missing_ok=True)

    def placing(self) -> FileLock:
        """Held while a task is placed, so that two at once see each other in the queues."""
        return FileLock(self._locks / "placing")

    @contextmanager
    def attending(self, task_id: str, patience: float = 1.0) -> Iterator[bool]:
        """Whether this process got to be the one that sees the task through. A lock ends with its holder."""
        lock = FileLock(self._locks / f"task-{task_id}")
        with suppress(Timeout):
            lock.acquire(timeout=patience)
        try:
            yield lock.is_locked
        finally:
            lock.release()

    def is_attended(self, task: Task) -> bool:
        with self.attending(task.id, patience=0) as free:
            return not free

    def reloaded(self, task: Task) -> Task | None:
        """None once it has ended."""
        data = self.store.document(_OPEN, task.id)
        return None if data is None else Task(**data)

"""The Ray actor that holds a share of one node, and runs one job's trials on it."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ray

from autotune.cluster.node_environment import restore_node_environment
from autotune.cluster.nodes import pinned_to
from autotune.core.trial import Outcome
from autotune.measure.accelerators import in_order
from autotune.runners.executor import Assignment, Executor

_POLL_SECONDS = 0.05


def held(resource: str) -> tuple[str, ...]:
    return in_order(map(str, ray.get_runtime_context().get_accelerator_ids().get(resource, ())))


# Ray would start a new process for each task that holds a GPU.
@ray.remote(num_cpus=0, max_calls=0, max_retries=0)
def _hold_gpus() -> Iterator[tuple[str, ...]]:
    """Reserves GPUs and yields their ids. It keeps them until it is cancelled, or its caller dies."""
    yield held("GPU")
    while True:
        time.sleep(_POLL_SECONDS)


def actor_name(slot: str, index: int) -> str:
    return f"autotune-{slot}-{index}"


@dataclass
class _Turn:
    """Where the session's order and the Tune trial for it meet, whichever comes first."""

    called: threading.Event = field(default_factory=threading.Event)
    withdrawn: bool = False
    outcome: Future[Outcome | None] = field(default_factory=Future)


class TrialActor(Executor):
    def __init__(self) -> None:
        self._turns: dict[int, _Turn] = {}

    def take_on(self, assignment: Assignment) -> Path:
        restore_node_environment()
        return self.prepare(assignment, held("GPU"), held("neuron_cores"))

    @contextmanager
    def _lease_gpus(self, count: int) -> Iterator[tuple[str, ...] | None]:
        if not self._assignment.leases_gpus:
            yield self._gpus[:count]
            return
        here = pinned_to(ray.get_runtime_context().get_node_id())
        lease: Any = _hold_gpus.options(num_gpus=count, scheduling_strategy=here).remote()
        try:
            while not self._cancelled.is_set() and not ray.wait([lease], timeout=_POLL_SECONDS)[0]:
                continue
            yield None if self._cancelled.is_set() else ray.get(next(lease))
        finally:
            ray.cancel(lease)

    def _turn(self, number: int) -> _Turn:
        return self._turns.setdefault(number, _Turn())

    def run_when_called(self, number: int, *arguments: Any) -> Outcome | None:
        """As `run`, once a Tune trial has asked for it."""
        turn = self._turn(number)
        outcome = None
        turn.called.wait()
        try:
            outcome = None if turn.withdrawn else self.run(*arguments)
            return outcome
        finally:
            turn.outcome.set_result(outcome)

    def call(self, number: int) -> Outcome | None:
        turn = self._turn(number)
        turn.called.set()
        return turn.outcome.result()

    def withdraw(self, number: int) -> None:
        """As `cancel`, also for an order that no trial has called for yet."""
        turn = self._turn(number)
        turn.withdrawn = True
        turn.called.set()
        self.cancel()

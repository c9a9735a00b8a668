"""The Ray actor that holds a share of one node, and runs one job's trials on it."""

import threading
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ray

from autotune.core.trial import Outcome
from autotune.session.executor import Assignment, Executor


def held(resource: str) -> tuple[str, ...]:
    """In order, since Neuron cores must be, and so that a smaller trial always gets the same devices."""
    ids = map(str, ray.get_runtime_context().get_accelerator_ids().get(resource, ()))
    return tuple(sorted(ids, key=lambda device: (len(device), device)))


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
        return self.prepare(assignment, held("GPU"), held("neuron_cores"))

    def _turn(self, number: int) -> _Turn:
        return self._turns.setdefault(number, _Turn())

    def run_when_called(self, number: int, *arguments: Any) -> Outcome | None:
        """As `run`, once a Tune trial has asked for it."""
        turn, outcome = self._turn(number), None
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

"""Lets the jobs of several inputs share one runner."""

from contextlib import AbstractContextManager
from dataclasses import replace

from autotune.core.values import Inputs
from autotune.runners.runner import Finished, Order, Runner


class SharedRunner:
    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        # While several jobs are under way, none may wait for its own trials; their driver calls `wait`.
        self.one_at_a_time = False
        self._running: dict[int, tuple[Order, Order, list[Finished]]] = {}

    def start(self, order: Order, node: str, inputs: Inputs, inbox: list[Finished]) -> None:
        sent = replace(order, inputs=inputs)
        self._running[id(sent)] = sent, order, inbox
        self.runner.start(sent, node)

    def wait(self, timeout: float) -> None:
        for done in self.runner.finished(timeout):
            _, order, inbox = self._running.pop(id(done.order))
            inbox.append(replace(done, order=order))


class InputRunner:
    """The shared runner, as one input's job sees it."""

    def __init__(self, shared: SharedRunner, inputs: Inputs) -> None:
        self._shared, self._runner, self._inputs = shared, shared.runner, inputs
        self.name, self.dismissed = self._runner.name, self._runner.dismissed
        self._inbox: list[Finished] = []

    def nodes(self) -> set[str]:
        return self._runner.nodes()

    def idle_nodes(self) -> list[str]:
        return self._runner.idle_nodes()

    def start(self, order: Order, node: str) -> None:
        self._shared.start(order, node, self._inputs, self._inbox)

    def finished(self, timeout: float) -> list[Finished]:
        if self._shared.one_at_a_time and not self._inbox:
            self._shared.wait(timeout)
        done, self._inbox[:] = list(self._inbox), []
        return done

    def abandon(self) -> None:
        self._inbox.clear()
        self._runner.abandon()

    def dismiss(self, node: str, reason: str) -> None:
        self._runner.dismiss(node, reason)

    def keep_one_node(self, preferred: str) -> None:
        if not self._shared.one_at_a_time:
            self._shared.one_at_a_time = True
            self._runner.keep_one_node(preferred)

    def paused(self) -> AbstractContextManager[None]:
        return self._runner.paused()

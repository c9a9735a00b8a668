"""Runs the sides of a comparison as if they were the configurations of one job."""

from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace

from autotune.core.run import Status
from autotune.core.values import Config
from autotune.runners.runner import Finished, Order, Runner

# The knob whose value is a side's place.
SIDE = "_side"
# A start that crashes is made again at once, this often in all.
_TRIES = 4


@dataclass(frozen=True)
class Side:
    name: str
    runner: Runner
    config: Config


class SidesRunner:
    """One trial runs at a time. Each side has a runner of its own, on this machine.

    A crash that does not repeat is only counted. Whether one side has more of them is for the caller to say.
    """

    name = "local"

    def __init__(self, sides: Sequence[Side]) -> None:
        self.sides = sides
        self.dismissed: dict[str, str] = {}
        # By the side's place.
        self.crashes: Counter[int] = Counter()
        self._node = min(sides[0].runner.nodes())
        self._order: Order | None = None
        self._crashes_in_a_row = 0

    def nodes(self) -> set[str]:
        return {self._node} - self.dismissed.keys()

    def idle_nodes(self) -> list[str]:
        return [] if self._order else list(self.nodes())

    def start(self, order: Order, node: str) -> None:
        self._order = order
        self._crashes_in_a_row = 0
        self._send(order)

    def _send(self, order: Order) -> None:
        side = self.sides[order.config[SIDE]]
        side.runner.start(replace(order, config=side.config, inputs=None, ahead=()), self._node)

    def finished(self, timeout: float) -> list[Finished]:
        order = self._order
        if order is None:
            return []
        place = order.config[SIDE]
        for done in self.sides[place].runner.finished(timeout):
            outcome = done.outcome
            has_crashed = outcome and outcome.status == Status.CRASHED
            if outcome and has_crashed and not (outcome.setup_fault or outcome.doubts):
                self._crashes_in_a_row += 1
                if self._crashes_in_a_row < _TRIES:
                    self._send(order)
                    continue
            self.crashes[place] += self._crashes_in_a_row
            self._order = None
            return [replace(done, order=order)]
        return []

    def abandon(self) -> None:
        self._order = None
        for side in self.sides:
            side.runner.abandon()

    def dismiss(self, node: str, reason: str) -> None:
        self.dismissed[node] = reason
        self.abandon()

    def keep_one_node(self, preferred: str) -> None:
        """There is only one."""

    def paused(self) -> AbstractContextManager[None]:
        return nullcontext()

"""The seam between a tuning session and whatever runs its trials."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

from autotune.core.trial import Outcome
from autotune.core.values import Config


@dataclass(frozen=True)
class Order:
    """A configuration to measure. The other fields mean what they do in a Trial."""

    config: Config
    expected: Any = None
    best_seconds: float | None = None
    allowance: float = 1.0
    # Compute the spec's reference result instead.
    reference: bool = False


@dataclass(frozen=True)
class Finished:
    order: Order
    # None when the node was lost, which says nothing about the configuration.
    outcome: Outcome | None
    node: str


class Bench(Protocol):
    """Runs one job's trials, each on a node or accelerator of its own."""

    def has_room(self) -> bool: ...

    def start(self, order: Order) -> None:
        """Only when there is room."""

    def finished(self, timeout: float) -> list[Finished]:
        """Returns as soon as a trial ends or room opens up."""

    def abandon(self) -> None:
        """Ends the running trials, which are then never reported."""

    def keep_one_node(self) -> None:
        """From now on, all trials run in one place, so that their times compare closely."""

    def paused(self) -> AbstractContextManager[None]:
        """Around a wait for a person: if it lasts, idle nodes are left to others."""

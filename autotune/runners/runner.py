"""The seam between a tuning session and whatever runs its trials."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Protocol

from autotune.core.curve import Leads
from autotune.core.errors import AutotuneError
from autotune.core.pace import Pace
from autotune.core.trial import Outcome
from autotune.core.values import Config, Inputs


class RunnerLost(AutotuneError):
    """Nothing is left to run trials on."""


@dataclass(frozen=True)
class Order:
    """A configuration to measure. The other fields mean what they do in a Trial."""

    config: Config
    expected: Any = None
    best_seconds: float | None = None
    cutoff: float | None = None
    allowance: float = 1.0
    # Compute the spec's reference result instead.
    reference: bool = False
    # In place of those of the runner's own job, which must need at least as much of the machine.
    inputs: Inputs | None = None
    pace: Pace | None = None
    # The configurations that will run next in the same place, and may be built beside this one.
    ahead: tuple[Config, ...] = ()
    leads: Leads = field(default_factory=Leads)


@dataclass(frozen=True)
class Finished:
    order: Order
    # None when the node was lost or busy, which says nothing about the configuration.
    outcome: Outcome | None
    node: str
    # It never began, since another sweep is timing on the node's cores.
    busy: bool = False


class Runner(Protocol):
    """Runs one job's trials, each on a node or accelerator of its own."""

    # As `--runner` calls it.
    name: str
    # Why each node was taken out of the sweep.
    dismissed: dict[str, str]

    def nodes(self) -> set[str]:
        """The names of the nodes that it is using, or is starting to use."""

    def idle_nodes(self) -> list[str]:
        """The names of the nodes with room for a trial."""

    def start(self, order: Order, node: str) -> None:
        """Starts a trial on one of `idle_nodes`, and returns at once."""

    def finished(self, timeout: float) -> list[Finished]:
        """Gives the trials that have ended. It returns as soon as one ends, or room opens up."""

    def abandon(self) -> None:
        """Ends the running trials, which are then never reported."""

    def dismiss(self, node: str, reason: str) -> None:
        """Stops using a node. Trials that run there are reported as lost."""

    def keep_one_node(self, preferred: str) -> None:
        """From now on, all trials run in one place, so that their times compare closely."""

    def paused(self) -> AbstractContextManager[None]:
        """Around a wait for a person: if it lasts, idle nodes are left to others."""

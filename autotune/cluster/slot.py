"""The resources for one trial at a time: an actor on each node that the trial spans."""

import contextlib
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from autotune.cluster.actor import TrialActor, actor_name
from autotune.cluster.nodes import Node, pinned_to
from autotune.core.errors import AutotuneError, InputError
from autotune.core.run import Status
from autotune.core.trial import Outcome
from autotune.jobs.resources import Layout
from autotune.measure.energy import over_nodes
from autotune.measure.process.cores import CoresBusy
from autotune.measure.process.handle import KeeperLost
from autotune.runners.executor import Assignment
from autotune.runners.runner import Finished, Order

_CLOSE_SECONDS = 15.0
_Actor = ray.remote(TrialActor)


class SlotLost(Exception):
    pass


@dataclass(frozen=True)
class Share:
    """What a slot reserves on each of its nodes."""

    cpus: int
    gpus: int
    neuron_cores: int

    @classmethod
    def of(cls, nodes: Sequence[Node], layout: Layout) -> "Share":
        cpus = max(1, min(node.cpus for node in nodes) // layout.slots)
        return cls(cpus, 0 if layout.leases_gpus else layout.need.gpus, layout.need.neuron_cores)

    @property
    def bundle(self) -> dict[str, float]:
        amounts = {"CPU": self.cpus, "GPU": self.gpus, "neuron_cores": self.neuron_cores}
        return {name: amount for name, amount in amounts.items() if amount}


def _get(reference: Any) -> Any:
    """What a call returned, or the CoresBusy that it raised."""
    try:
        return ray.get(reference)
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, KeeperLost):
            raise SlotLost from None
        if isinstance(error.cause, CoresBusy):
            return error.cause
        if isinstance(error.cause, InputError):
            raise InputError(str(error.cause)) from None
        raise AutotuneError(
            f"a node could not run the trial: {type(error.cause).__name__}: {error.cause}"
        ) from error
    except ray.exceptions.RayError as error:
        raise SlotLost from error


class Slot:
    def __init__(self, nodes: Sequence[Node], share: Share, assignment: Assignment) -> None:
        self.id = uuid.uuid4().hex[:12]
        self.nodes = tuple(nodes)
        self.opened = time.monotonic()
        self._group = None
        strategies: list[Any] = [pinned_to(nodes[0].id)]
        if len(nodes) > 1:
            # All at once or not at all, so that two jobs cannot each hold half of what they need.
            selectors = [{"ray.io/node-id": node.id} for node in nodes]
            self._group = ray.util.placement_group(
                [share.bundle] * len(nodes), "STRICT_SPREAD", bundle_label_selector=selectors
            )
            strategies = [PlacementGroupSchedulingStrategy(self._group, index) for index in range(len(nodes))]
        custom = {"neuron_cores": share.neuron_cores} if share.neuron_cores else {}
        options: dict[str, Any] = {"num_cpus": share.cpus, "num_gpus": share.gpus, "resources": custom}
        # One thread runs a trial, another takes the call that cancels it, and the rest serve Tune's trials.
        options["max_concurrency"] = 4
        self._actors: list[Any] = [
            _Actor.options(name=actor_name(self.id, index), scheduling_strategy=strategy, **options).remote()
            for index, strategy in enumerate(strategies)
        ]
        # The calls that have not returned: first those that prepare, then those of each trial.
        self.calls: list[Any] = [actor.take_on.remote(assignment) for actor in self._actors]
        self.folder: Path | None = None
        self.order: Order | None = None
        self._outcomes: dict[Any, Outcome | CoresBusy | None] = {}

    @property
    def name(self) -> str:
        return self.nodes[0].name

    @property
    def idle(self) -> bool:
        return not self.calls

    def start(self, order: Order, nodes: int, *, on_every_node: bool) -> None:
        """Starts a trial. A command starts on the first node only, and reaches the others itself."""
        self.order = order
        hosts = tuple(node.address for node in self.nodes[:nodes])
        try:
            port = _get(self._actors[0].free_port.remote(hosts[0])) if nodes > 1 else None
        except SlotLost:
            # The calls below fail in the same way, and report it.
            port = None
        actors = self._actors[: nodes if on_every_node else 1]
        self.calls = self._send(actors, order, hosts, port)
        self._outcomes = dict.fromkeys(self.calls)

    def _send(
        self, actors: Sequence[Any], order: Order, hosts: tuple[str, ...], port: int | None
    ) -> list[Any]:
        return [actor.run.remote(order, hosts, index, port) for index, actor in enumerate(actors)]

    def take(self, call: Any) -> Finished | None:
        """Takes in a call that has returned; gives the trial once all of it has. Raises SlotLost."""
        answer = _get(call)
        self.calls.remove(call)
        if self.order is None:
            # These were the calls that prepare, or those of an abandoned trial.
            self.folder = self.folder or (None if self.calls else answer)
            return None
        self._outcomes[call] = answer
        if self.calls:
            if isinstance(answer, CoresBusy) or (answer is not None and answer.status != Status.OK):
                self.cancel()
            return None
        outcomes = [outcome for outcome in self._outcomes.values() if isinstance(outcome, Outcome)]
        # When one node's ranks fail, those on the others only report a broken connection.
        failures = sorted(
            (o for o in outcomes if o.status != Status.OK), key=lambda o: "onnection" in o.reason
        )
        order = self.order
        self.order = None
        if any(isinstance(outcome, CoresBusy) for outcome in self._outcomes.values()):
            return Finished(order, None, self.name, busy=True)
        return Finished(order, failures[0] if failures else over_nodes(outcomes), self.name)

    def cancel(self) -> None:
        for actor in self._actors:
            actor.cancel.remote()

    def abandon(self) -> None:
        self.order = None
        self.cancel()

    def close(self) -> None:
        """Ends the actors. Returns once the trial's processes are gone."""
        if self.folder is not None:
            self.cancel()
            with contextlib.suppress(ray.exceptions.RayError):
                if self.calls:
                    ray.wait(self.calls, num_returns=len(self.calls), timeout=_CLOSE_SECONDS / 3)
                ray.get([actor.close.remote() for actor in self._actors], timeout=_CLOSE_SECONDS)
        self.kill()

    def kill(self) -> None:
        for actor in self._actors:
            ray.kill(actor)
        if self._group is not None:
            ray.util.remove_placement_group(self._group)

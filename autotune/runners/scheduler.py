"""Sees each order through to a result: despite chance failures, and lost, busy or bad nodes."""

import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

from autotune.core.errors import AutotuneError
from autotune.core.evidence import Flakiness, Observations, summarise
from autotune.core.run import Run, Status
from autotune.core.trial import Outcome
from autotune.core.values import Config, key_of
from autotune.runners.blame import Attempt, Blame
from autotune.runners.runner import Finished, Order, Runner
from autotune.runners.watcher import Watcher

_POLL_SECONDS = 0.2
# A configuration that takes its node down this often is to blame after all.
_MOST_LOSSES = 3
# Each configuration that is chosen ahead of the results before it is chosen a little worse.
_MOST_BUILT_AT_ONCE = 4


class OutOfTime(Exception):
    pass


class SetupFault(AutotuneError):
    """No node is left that can run what worked before."""


@dataclass(frozen=True)
class _Waiting:
    order: Order
    # A control runs on its node and no other.
    control_of: str | None = None


class Scheduler:
    """`working` gives the configurations that may serve as controls, and `control_order` their orders."""

    def __init__(
        self,
        runner: Runner,
        watcher: Watcher,
        observations: Observations,
        as_run: Callable[[Config, Outcome, str], Run],
        working: Callable[[], list[Config]],
        control_order: Callable[[Config], Order],
    ) -> None:
        self._runner, self._watcher, self._observations = runner, watcher, observations
        self._as_run, self._control_order = as_run, control_order
        self._blame = Blame(working)
        self._waiting: list[_Waiting] = []
        self._running: dict[int, _Waiting] = {}
        # The last order of each configuration, to send again if its node turns out to be bad.
        self._orders: dict[str, Order] = {}
        self._losses: Counter[str] = Counter()
        self._said_busy = False
        # On a runner with room for one trial, so many orders are gathered, to be built at once.
        self._batch, self._is_gathering, self._has_one_place = 1, False, True
        # By `time.monotonic`; and the seconds before it that are kept for what comes after.
        self.deadline, self.held_back = math.inf, 0.0
        self.confirming = False
        self.retries = True

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._running or self._blame.suspects)

    def has_room(self) -> bool:
        self._is_gathering |= self._batch > 1 and self._has_one_place and not self.busy
        if self._is_gathering:
            return len(self._waiting) < self._batch
        self._start_waiting()
        return bool(self._open_nodes())

    def send(self, order: Order) -> None:
        self._orders[key_of(order.config)] = order
        self._waiting.append(_Waiting(order))

    def abandon(self) -> None:
        """Failures that are still held are forgotten, so the next session tries them again."""
        self._waiting.clear()
        self._running.clear()
        self._blame.suspects.clear()
        self._runner.abandon()

    def poll(self) -> list[Attempt]:
        """Waits a moment, and gives what can be recorded. Raises KeyboardInterrupt or OutOfTime to stop."""
        if self._watcher.cancelled():
            raise KeyboardInterrupt
        if time.monotonic() >= self.deadline - self.held_back:
            raise OutOfTime
        self._is_gathering = False
        self._start_waiting()
        if released := self._investigate():
            return released
        self._start_waiting()
        return [attempt for done in self._runner.finished(_POLL_SECONDS) for attempt in self._take(done)]

    def _open_nodes(self) -> list[str]:
        suspects = self._blame.suspects
        idle = [n for n in self._runner.idle_nodes() if n not in suspects or not suspects[n].quarantined]
        return sorted(idle, key=lambda node: node in suspects)

    def _node_for(self, waiting: _Waiting) -> str | None:
        if waiting.control_of is not None:
            return waiting.control_of if waiting.control_of in self._runner.idle_nodes() else None
        failed_on = {run.node for run in self._blame.held(waiting.order.config)}
        barred = {node for node, suspect in self._blame.suspects.items() if suspect.quarantined}
        # A second try waits for another node, if there is one.
        avoided = failed_on if self._runner.nodes() - failed_on - barred else set()
        return next((node for node in self._open_nodes() if node not in avoided), None)

    def _start_waiting(self) -> None:
        for waiting in list(self._waiting):
            if (node := self._node_for(waiting)) is not None:
                self._waiting.remove(waiting)
                others = self._waiting if self._has_one_place and not self.confirming else ()
                ahead = tuple(each.order.config for each in others[: self._batch - 1])
                self._running[id(order := replace(waiting.order, ahead=ahead))] = waiting
                if not waiting.order.reference:
                    self._watcher.running(waiting.order.config, self.confirming)
                self._runner.start(order, node)
                self._has_one_place &= len(self._runner.nodes()) == 1 and not self._runner.idle_nodes()

    def _investigate(self) -> list[Attempt]:
        """Sends a control to each suspect that ordinary trials will not clear."""
        nodes, suspects = self._runner.nodes(), self._blame.suspects
        self._waiting = [waiting for waiting in self._waiting if waiting.control_of in (None, *suspects)]
        for node in [node for node in suspects if node not in nodes]:
            self._send_again(node)
        controlled = {waiting.control_of for waiting in (*self._waiting, *self._running.values())}
        all_barred = all(node in suspects and suspects[node].quarantined for node in nodes)
        stalled = not self._running and (not self._waiting or all_barred)
        released = []
        for node in [n for n in suspects if n not in controlled and (stalled or suspects[n].quarantined)]:
            if (config := self._blame.next_control(node)) is not None:
                self._waiting.append(_Waiting(self._control_order(config), node))
            elif stalled:
                released += self._blame.release(node)
        return released

    def _take(self, done: Finished) -> list[Attempt]:
        sent = self._running.pop(id(done.order))
        if (outcome := done.outcome or self._after_loss(done)) is None:
            self._waiting.append(sent)
            return []
        self._batch = min(outcome.builds_at_once, _MOST_BUILT_AT_ONCE) or self._batch
        worked = outcome.worked and self._attempt(done, outcome.worked)
        attempt = self._attempt(done, outcome)
        if worked and worked.run.ok:
            return [*self._blame.worked(worked.run), worked, attempt]
        if done.order.reference or attempt.run.status == Status.PRUNED:
            return [attempt]
        if attempt.run.ok:
            return [*self._blame.worked(attempt.run), attempt]
        self._blame.hold(attempt)
        if sent.control_of is not None:
            if self._blame.suspects[done.node].convicted:
                self._dismiss(done.node, attempt.run.reason)
            return []
        if self._may_be_chance(done.order.config):
            self._waiting.append(sent)
        # With no other node to try and no control to run, holding it back would tell nothing.
        alone = self._runner.nodes() <= {done.node} and not self._blame.controls_for(done.node)
        return self._blame.release(done.node) if alone else []

    def _attempt(self, done: Finished, outcome: Outcome) -> Attempt:
        return Attempt(
            self._as_run(done.order.config, outcome, done.node), outcome.result, outcome.setup_fault
        )

    def _after_loss(self, done: Finished) -> Outcome | None:
        """None while the trial is worth starting again."""
        if done.busy:
            if not self._said_busy:
                self._said_busy = True
                self._watcher.note(f"waiting for cores of {done.node}, on which another sweep is timing")
            return None
        self._losses[key := key_of(done.order.config)] += done.node not in self._runner.dismissed
        if self._losses[key] < _MOST_LOSSES:
            self._watcher.note(f"lost the trial on {done.node}; it runs again")
            return None
        return Outcome(
            Status.CRASHED, reason=f"its node was lost each of the {_MOST_LOSSES} times that it ran"
        )

    def _may_be_chance(self, config: Config) -> bool:
        if not self.retries or self._losses[key_of(config)] >= _MOST_LOSSES:
            return False
        known = self._observations.of(config)
        before = known.observations if known else ()
        runs = [*before, *self._blame.held(config)]
        evidence = summarise(runs, self._observations.flakiness + Flakiness.of(runs) - Flakiness.of(before))
        return evidence.ok or evidence.unsettled

    def _send_again(self, node: str) -> None:
        """Forgets a node's failures, and runs their configurations elsewhere."""
        suspect = self._blame.suspects[node]
        done = {key_of(each.order.config) for each in (*self._waiting, *self._running.values())}
        done |= set(map(key_of, suspect.controls))
        self._waiting += [_Waiting(self._orders[key]) for key in sorted(suspect.keys - done)]
        self._blame.release(node)

    def _dismiss(self, node: str, reason: str) -> None:
        self._send_again(node)
        self._runner.dismiss(node, reason)
        if not self._runner.nodes():
            raise SetupFault(
                f"configurations that worked before now fail on {node}: {reason}. That is a fault of the "
                "machine or the set-up, so it is not stored against them. "
                "Mend it; the same command resumes"
            )
        self._watcher.note(f"{node} fails configurations that work elsewhere, and is left out: {reason}")

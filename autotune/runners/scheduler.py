"""Sees each order through to a result, despite chance failures and lost, busy or bad nodes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from autotune.core.case import Case
from autotune.core.errors import AutotuneError
from autotune.core.run import Run, Status
from autotune.core.trial import Outcome
from autotune.runners.blame import Attempt, Blame
from autotune.runners.runner import Finished, Order, Runner
from autotune.runners.time_limit import TimeLimit
from autotune.runners.watcher import Watcher

_POLL_SECONDS = 0.2
# A configuration that takes its node down this often is to blame after all.
_MOST_LOSSES = 3
# Each configuration that is chosen ahead of the results before it is chosen a little worse.
_MOST_BUILT_AT_ONCE = 4


class NoGoodNode(AutotuneError):
    """No node is left that can run what worked before."""


class Ledger(Protocol):
    """What the scheduler needs to know about the runs so far."""

    def as_run(self, case: Case, outcome: Outcome, node: str) -> Run: ...

    def controls(self) -> Sequence[Case]:
        """The cases that are known to work, the most useful to run again first."""

    def control_order(self, case: Case) -> Order: ...

    def may_be_chance(self, case: Case, failures: Sequence[Run]) -> bool:
        """Whether these further failures of the case leave it worth another try."""


@dataclass(frozen=True)
class _Waiting:
    order: Order
    # A control runs on its node and no other.
    control_of: str | None = None
    retry: bool = True

    @property
    def case(self) -> Case:
        return Case(self.order.inputs or {}, self.order.config)


class Scheduler:
    """Queues orders, starts them on free nodes and retries them. Each order must name its inputs."""

    def __init__(self, runner: Runner, watcher: Watcher, ledger: Ledger, limit: TimeLimit) -> None:
        self._runner = runner
        self._watcher = watcher
        self._ledger = ledger
        self._limit = limit
        self._blame = Blame(ledger.controls)
        self._waiting: list[_Waiting] = []
        self._running: dict[int, _Waiting] = {}
        # The last order of each case, to send again if its node turns out to be bad.
        self._sent: dict[Case, _Waiting] = {}
        self._losses: Counter[Case] = Counter()
        self._said_busy = False
        self._is_confirming = False
        # On a runner with room for one trial, so many orders are gathered, to be built at once.
        self._batch = 1
        self._is_gathering = False
        self._has_one_place = True

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._running or self._blame.suspects)

    def is_busy_with(self, case: Case) -> bool:
        under_way = (each.case for each in (*self._waiting, *self._running.values()))
        return case in under_way or bool(self._blame.held(case))

    def has_room(self) -> bool:
        if self._batch > 1 and self._has_one_place and not self.busy:
            self._is_gathering = True
        if self._is_gathering:
            return len(self._waiting) < self._batch
        self._start_waiting()
        return bool(self._open_nodes())

    def begin_confirming(self, node: str) -> None:
        """From now on all trials run in one place, this node if it can be, so that they compare closely."""
        if not self._is_confirming:
            self._is_confirming = True
            self._runner.keep_one_node(node)

    def send(self, order: Order, *, retry: bool = True) -> None:
        """Queues an order. With `retry`, a failure that may be chance is tried again."""
        waiting = _Waiting(order, retry=retry)
        self._sent[waiting.case] = waiting
        self._waiting.append(waiting)

    def abandon(self) -> None:
        """Ends the trials. Failures that are still held are forgotten, so that they are tried again later."""
        self._waiting.clear()
        self._running.clear()
        self._blame.suspects.clear()
        self._runner.abandon()

    def check_for_a_stop(self) -> None:
        """Raises KeyboardInterrupt or OutOfTime if the session must end."""
        if self._watcher.cancelled():
            raise KeyboardInterrupt
        self._limit.check()

    def poll(self) -> list[Attempt]:
        """Waits a moment, and gives what can be recorded. Raises KeyboardInterrupt or OutOfTime to stop."""
        self.check_for_a_stop()
        self._is_gathering = False
        self._start_waiting()
        released = self._investigate()
        if released:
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
        failed_on = {run.node for run in self._blame.held(waiting.case)}
        barred = {node for node, suspect in self._blame.suspects.items() if suspect.quarantined}
        # A second try waits for another node, if there is one.
        avoided = failed_on if self._runner.nodes() - failed_on - barred else set()
        return next((node for node in self._open_nodes() if node not in avoided), None)

    def _start_waiting(self) -> None:
        for waiting in list(self._waiting):
            node = self._node_for(waiting)
            if node is None:
                continue
            self._waiting.remove(waiting)
            others = self._waiting if self._has_one_place and not self._is_confirming else []
            ahead = [each.order.config for each in others if each.order.inputs == waiting.order.inputs]
            order = replace(waiting.order, ahead=tuple(ahead[: self._batch - 1]))
            self._running[id(order)] = waiting
            if not order.reference:
                self._watcher.running(order.config, self._is_confirming)
            self._runner.start(order, node)
            if len(self._runner.nodes()) != 1 or self._runner.idle_nodes():
                self._has_one_place = False

    def _investigate(self) -> list[Attempt]:
        """Sends a control to each suspect that ordinary trials will not clear."""
        nodes = self._runner.nodes()
        suspects = self._blame.suspects
        self._waiting = [waiting for waiting in self._waiting if waiting.control_of in (None, *suspects)]
        for node in [node for node in suspects if node not in nodes]:
            self._send_again(node)
        controlled = {waiting.control_of for waiting in (*self._waiting, *self._running.values())}
        all_barred = all(node in suspects and suspects[node].quarantined for node in nodes)
        stalled = not self._running and (not self._waiting or all_barred)
        released = []
        for node in [n for n in suspects if n not in controlled and (stalled or suspects[n].quarantined)]:
            control = self._blame.next_control(node)
            if control is not None:
                self._waiting.append(_Waiting(self._ledger.control_order(control), node))
            elif stalled:
                released += self._blame.release(node)
        return released

    def _take(self, done: Finished) -> list[Attempt]:
        sent = self._running.pop(id(done.order))
        outcome = done.outcome or self._after_loss(sent.case, done)
        if outcome is None:
            self._waiting.append(sent)
            return []
        self._batch = min(outcome.builds_at_once, _MOST_BUILT_AT_ONCE) or self._batch
        worked = outcome.worked and self._attempt(sent.case, outcome.worked, done.node)
        attempt = self._attempt(sent.case, outcome, done.node)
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
        may_try_again = sent.retry and self._losses[sent.case] < _MOST_LOSSES
        if may_try_again and self._ledger.may_be_chance(sent.case, self._blame.held(sent.case)):
            self._waiting.append(sent)
        # With no other node to try and no control to run, holding it back would tell nothing.
        alone = self._runner.nodes() <= {done.node} and not self._blame.controls_for(done.node)
        return self._blame.release(done.node) if alone else []

    def _attempt(self, case: Case, outcome: Outcome, node: str) -> Attempt:
        return Attempt(self._ledger.as_run(case, outcome, node), outcome.result, outcome.setup_fault)

    def _after_loss(self, case: Case, done: Finished) -> Outcome | None:
        """The outcome of a trial whose node was lost or busy; None while it is worth starting again."""
        if done.busy:
            if not self._said_busy:
                self._said_busy = True
                self._watcher.note(f"waiting for cores of {done.node}, on which another sweep is timing")
            return None
        if done.node not in self._runner.dismissed:
            self._losses[case] += 1
        if self._losses[case] < _MOST_LOSSES:
            self._watcher.note(f"lost the trial on {done.node}; it runs again")
            return None
        return Outcome(
            Status.CRASHED, reason=f"its node was lost each of the {_MOST_LOSSES} times that it ran"
        )

    def _send_again(self, node: str) -> None:
        """Forgets a node's failures, and runs their cases elsewhere."""
        suspect = self._blame.suspects[node]
        under_way = {each.case for each in (*self._waiting, *self._running.values())}
        again = suspect.failed - under_way - set(suspect.controls)
        self._waiting += [self._sent[case] for case in sorted(again, key=lambda case: case.key)]
        self._blame.release(node)

    def _dismiss(self, node: str, reason: str) -> None:
        self._send_again(node)
        self._runner.dismiss(node, reason)
        if not self._runner.nodes():
            raise NoGoodNode(
                f"configurations that worked before now fail on {node}: {reason}. That is a fault of the "
                "machine or the set-up, so it is not stored against them. "
                "Mend it; the same command resumes"
            )
        self._watcher.note(f"{node} fails configurations that work elsewhere, and is left out: {reason}")

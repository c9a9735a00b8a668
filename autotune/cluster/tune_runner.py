"""Runs a sweep as a Ray Tune experiment: an order waits on its slot until its Tune trial calls for it."""

from collections.abc import Callable, Sequence
from typing import Any

from autotune.cluster.experiment import Experiment
from autotune.cluster.light_trial import Ticket
from autotune.cluster.nodes import Node, Roster
from autotune.cluster.runner import RayRunner
from autotune.cluster.slot import Share, Slot
from autotune.jobs.jobs import RunnableJob
from autotune.runners.executor import Assignment
from autotune.runners.runner import Finished, Order


class TuneSlot(Slot):
    def __init__(
        self, nodes: Sequence[Node], share: Share, assignment: Assignment, experiment: Experiment
    ) -> None:
        super().__init__(nodes, share, assignment)
        self._experiment = experiment
        self._number = 0

    def _send(
        self, actors: Sequence[Any], order: Order, hosts: tuple[str, ...], port: int | None
    ) -> list[Any]:
        if order.reference:
            # It is no trial of a configuration, so it has no place among Tune's results.
            return super()._send(actors, order, hosts, port)
        self._number += 1
        calls = [
            actor.run_when_called.remote(self._number, order, hosts, index, port)
            for index, actor in enumerate(actors)
        ]
        self._experiment.propose(order.config, Ticket(self.id, len(actors), self._number))
        return calls

    def cancel(self) -> None:
        for actor in self._actors:
            actor.withdraw.remote(self._number)


class TuneRunner(RayRunner):
    name = "tune"

    def __init__(self, job: RunnableJob, roster: Roster, note: Callable[[str], None], **options: Any) -> None:
        super().__init__(job, roster, note, **options)
        self._experiment = Experiment(job, note)

    def _slot(self, nodes: list[Node], share: Share) -> Slot:
        return TuneSlot(nodes, share, self._assignment, self._experiment)

    def finished(self, timeout: float) -> list[Finished]:
        self._experiment.check_running()
        return super().finished(timeout)

    def __exit__(self, *_: object) -> None:
        try:
            super().__exit__()
        finally:
            self._experiment.end()

"""What a search runs next. Each kind of sweep has a strategy, and the search knows only this protocol."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from autotune.core.case import Case
from autotune.core.decision import Decision
from autotune.core.proxy import Agreement
from autotune.core.run import Run
from autotune.core.values import Config, Inputs
from autotune.jobs.jobs import RunnableJob
from autotune.session.request import Request

if TYPE_CHECKING:
    from autotune.search.tuner import Tuner


@dataclass(frozen=True)
class Move:
    """A case to run, with the reasons that an approver is shown."""

    inputs: Inputs
    decision: Decision

    @classmethod
    def because(cls, case: Case, reason: str, confidence: float = 1.0) -> "Move":
        return cls(case.inputs, Decision(case.config, confidence, True, [reason]))

    @property
    def case(self) -> Case:
        return Case(self.inputs, self.decision.config)


class Strategy:
    """Proposes nothing, which is right for a space of one configuration. Override what you need."""

    # Why `ask` last gave None.
    stop_reason = "nothing is left to try"

    def ask(self) -> Move | None:
        """The next move, which is then reserved. None when it has finished, or must first hear a result."""
        return None

    def observe(self, run: Run) -> None: ...

    def reserve(self, case: Case) -> None:
        """The search runs this case by its own choice."""

    def release(self, case: Case) -> None:
        """An asked case will not run now, and may be offered again."""

    def skip(self, case: Case) -> None:
        """An asked case may never run."""

    def give_up(self, inputs: Inputs) -> None:
        """Nothing can run on this input."""

    def held_back(self, begun: Collection[Case], budget: int) -> int:
        """How much of the budget to keep for the `finalists`."""
        return 0

    def finalists(self, can_pay: Callable[[Sequence[Case]], bool]) -> Iterator[Sequence[Case]]:
        """Groups of cases that must have run before the race. Each runs before the next is asked for."""
        return iter(())

    def best(self) -> Config | None:
        """The best setting for all inputs so far, where the runs alone cannot say."""
        return None

    def likely_left(self, kept: Sequence[Config]) -> float | None:
        """The share by which no untried configuration is likely to beat those, if that can be told."""
        return None

    def agreement(self) -> Agreement | None:
        """How well the proxy agreed with the real input, if there is one."""
        return None


class OneInput(Strategy):
    """A `Tuner` under the policy of `sweep`, `plan` or `tune`."""

    def __init__(self, job: RunnableJob, request: Request) -> None:
        from autotune.search.policies import make_policy

        self._inputs = job.job.inputs
        self._is_sweep = request.mode == "sweep"
        # Stored runs only guide it. Those that count as measured are observed like new ones.
        self._tuner: Tuner = job.tuner(request.seed, fresh=True, noisy=True, own_history=not request.fresh)
        self._policy = make_policy(
            request.mode,
            self._tuner,
            start=job.space.complete(request.start) if request.mode == "tune" else None,
            early_stop=request.early_stop and not request.exhaustive,
            by_cost=request.seconds is not None,
        )

    def ask(self) -> Move | None:
        decision = self._policy.next()
        self.stop_reason = self._policy.stop_reason or Strategy.stop_reason
        return Move(self._inputs, decision) if decision else None

    def observe(self, run: Run) -> None:
        self._tuner.observe(run)

    def reserve(self, case: Case) -> None:
        self._tuner.reserve(case.config)

    def release(self, case: Case) -> None:
        self._tuner.release(case.config)

    def skip(self, case: Case) -> None:
        self._tuner.skip(case.config)

    def likely_left(self, kept: Sequence[Config]) -> float | None:
        from autotune.search.stopping import likely_left

        return likely_left(self._tuner.beliefs, kept) if self._is_sweep else None

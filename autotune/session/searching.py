"""The search of a session: keeps the runner busy with what the strategy proposes."""

import math
from collections.abc import Iterator, Sequence

from autotune.core.case import Case
from autotune.core.errors import InputError
from autotune.core.run import Run
from autotune.core.values import changed_knobs, format_count
from autotune.jobs.jobs import RunnableJob
from autotune.runners.time_limit import OutOfTime
from autotune.session.confirm import MOST_COMPARED
from autotune.session.job_state import BRIEF, JobState
from autotune.session.measuring import Measuring
from autotune.session.request import Request
from autotune.session.rounds import FEWEST_ROUNDS
from autotune.session.start_order import next_on_its_start
from autotune.session.strategies import Move, Strategy
from autotune.space.space import MOST_LISTED

OUT_OF_TIME = "the time is used up"

_DEFAULT_BUDGET = 30
_BUDGET_PER_INPUT = 8
_LARGEST_DEFAULT_BUDGET = 1000
# When so many cases or references fail before anything has worked, the fault is in the spec.
_ALIKE_FAILURES = 5
_HOPELESS_CASES = 12
_HOPELESS_INPUTS = 3
# Under a time limit, the confirmation is left time for its usual rounds, if they fit in the usual share.
# The fewest rounds that give a verdict may take the largest share.
_USUAL_ROUNDS = 10
_USUAL_SHARE = 0.3
_LARGEST_SHARE = 0.6
# A leader with several changes is left this much more, to be trimmed.
_TRIMMING_ROUNDS = 20
_TRIMMING_SHARE = 0.25


def budget_of(jobs: Sequence[RunnableJob], request: Request) -> int:
    """The most distinct cases that the search measures."""
    sizes = [len(job.space.listed) for job in jobs if job.space.listed is not None]
    is_listed = len(sizes) == len(jobs)
    if request.exhaustive and not is_listed:
        raise InputError(
            f"--exhaustive needs a space of at most {MOST_LISTED:,} configurations; give a --budget instead"
        )
    if request.budget:
        most = request.budget
    elif request.exhaustive or request.seconds:
        # A time limit alone means "use that time".
        most = max(sum(sizes), MOST_LISTED)
    else:
        most = min(max(_DEFAULT_BUDGET, _BUDGET_PER_INPUT * len(jobs)), _LARGEST_DEFAULT_BUDGET)
    return min(most, sum(sizes)) if is_listed else most


class Search:
    """`spent` of the `budget` is used already. The `openings` run before the strategy has its say."""

    def __init__(
        self,
        measuring: Measuring,
        request: Request,
        strategy: Strategy,
        budget: int,
        spent: int,
        openings: Sequence[Move],
    ) -> None:
        self._measuring = measuring
        self._request = request
        self._strategy = strategy
        self._budget = budget
        self._spent = spent
        self._repeats = 0
        # The case of the run that ended last.
        self._last: Case | None = None
        self._begun = set(map(Case.of, measuring.results))
        self._openings = self._opening_moves(openings)
        self._given_up: set[JobState] = set()
        sizes = [len(job.space.listed) if job.space.listed else math.inf for job in measuring.jobs]
        self._size = sum(sizes)
        self._is_over_many = len(measuring.jobs) > 1
        if not self._is_over_many:
            measuring.first.spare(measuring.first.job.space.complete(request.start))
        measuring.subscribe(self._learn)

    def run(self) -> str:
        """Gives the reason why it stopped."""
        try:
            self._hold_back_time()
            return self._search()
        except OutOfTime:
            self._finish_approved_moves()
            self._measuring.abandon()
            return OUT_OF_TIME
        finally:
            self._measuring.limit.hold_back(0)

    def _finish_approved_moves(self) -> None:
        measuring = self._measuring
        while measuring.watcher.is_owed_a_run() and measuring.scheduler.busy:
            with measuring.limit.lifted():
                measuring.collect()

    def can_pay(self, cases: Sequence[Case]) -> bool:
        new = set(cases) - self._begun
        return not new or self._spent + len(new) <= self._budget

    def _search(self) -> str:
        measuring = self._measuring
        while True:
            measuring.scheduler.check_for_a_stop()
            reason = self._reason_to_stop()
            if not reason and not self._is_waiting_for_references() and measuring.scheduler.has_room():
                move = self._next_move()
                if move is None:
                    reason = self._strategy.stop_reason
                elif self._start(move):
                    continue
            if reason and not measuring.scheduler.busy:
                return self._everything_measured() or reason
            if measuring.collect():
                self._hold_back_time()

    def _opening_moves(self, openings: Sequence[Move]) -> Iterator[Move]:
        measuring = self._measuring
        # The verdict on one setting needs the default on every input, and meanwhile they keep a cluster busy.
        opens_all = self._request.one_config and 3 * len(measuring.jobs) <= self._budget
        for job in measuring.jobs if opens_all or not self._is_over_many else ():
            state = measuring.on(job.job.inputs)
            while self._needs_default(state):
                yield _default_move(state)
        for move in openings:
            state = measuring.on(move.inputs)
            if move.case.config in state.job.space:
                while self._needs_default(state):
                    yield _default_move(state)
                if move.case not in self._begun:
                    yield move
        for state in measuring.visited if self._request.mode == "sweep" else ():
            for result in state.open_questions():
                if measuring.block_of(result) == "earlier":
                    # It has no result for this objective, so it takes from the budget like a new one.
                    self._begun.discard(Case.of(result))
                    yield Move.because(
                        Case.of(result), "its stored run was cut short, or failed only once", 0.0
                    )

    def _needs_default(self, state: JobState) -> bool:
        if state in self._given_up:
            return False
        if self._measuring.needs_opening(state):
            return True
        # `plan` and `tune` begin elsewhere.
        begins_with_it = (
            self._request.mode == "sweep" or self._size == 1 or bool(state.job.objective.of_default)
        )
        return begins_with_it and Case(state.inputs, state.default) not in self._begun

    def _next_move(self) -> Move | None:
        move = next(self._openings, None) or self._on_the_same_start()
        if move is not None:
            self._strategy.reserve(move.case)
            return move
        return None if self._everything_measured() else self._strategy.ask()

    def _on_the_same_start(self) -> Move | None:
        if self._last is None or self._request.mode != "sweep":
            return None
        state = self._measuring.on(self._last.inputs)
        return next_on_its_start(state, self._last, self._begun, measures_all=self._size <= self._budget)

    def _start(self, move: Move) -> bool:
        """False if the move has to wait for its input's reference."""
        measuring = self._measuring
        state = measuring.on(move.inputs)
        if measuring.is_opening(state):
            self._strategy.release(move.case)
            return False
        if measuring.is_proxy(move.inputs):
            self._start_on_the_proxy(move, state)
            return True
        if state in self._given_up or move.case.config not in state.job.space:
            self._strategy.skip(move.case)
            return True
        if measuring.needs_opening(state) and state.reference.is_computed:
            self._strategy.release(move.case)
            measuring.open(state)
            return True
        default = _default_move(state)
        if self._needs_default(state) and move.case != default.case:
            self._strategy.release(move.case)
            self._strategy.reserve(default.case)
            move = default

        if state.must_wait_for_default(move.case.config) and measuring.scheduler.is_busy_with(default.case):
            self._await(default.case)
        if not measuring.approved(move.decision):
            self._strategy.skip(move.case)
            self._begun.add(move.case)
            if state.reference.needed:
                self._give_up(state)
        elif measuring.needs_opening(state):
            self._count(move.case)
            measuring.open(state, BRIEF if self._is_over_many else 1.0)
        else:
            self._repeats += move.case in self._begun
            self._count(move.case)
            # One setting may have to serve every input, so it matters how much a loser loses.
            measuring.start(move.case, patient=self._request.exhaustive or self._is_over_many)
        return True

    def _start_on_the_proxy(self, move: Move, state: JobState) -> None:
        """Such a run takes nothing from the budget."""
        measuring = self._measuring
        needs_opening = measuring.needs_opening(state)
        if measuring.has_no_reference(state) or (
            needs_opening and not measuring.approved(_default_move(state).decision)
        ):
            self._strategy.release(move.case)
            self._strategy.give_up(state.inputs)
        elif needs_opening:
            self._strategy.release(move.case)
            measuring.open(state, BRIEF)
        elif measuring.approved(move.decision):
            measuring.start(move.case)
        else:
            self._strategy.skip(move.case)

    def _await(self, case: Case) -> None:
        while self._measuring.scheduler.is_busy_with(case):
            self._measuring.collect()

    def _count(self, case: Case) -> None:
        if case not in self._begun and not self._measuring.is_proxy(case.inputs):
            self._begun.add(case)
            self._spent += 1

    def _learn(self, run: Run) -> None:
        self._count(Case.of(run))
        self._last = None if self._measuring.is_proxy(run.job.inputs) else Case.of(run)
        self._strategy.observe(run)

    def _give_up(self, state: JobState) -> None:
        self._given_up.add(state)
        self._strategy.give_up(state.inputs)

    def _is_waiting_for_references(self) -> bool:
        measuring = self._measuring
        return all(measuring.is_opening(measuring.on(job.job.inputs)) for job in measuring.jobs)

    def _everything_measured(self) -> str:
        if len(self._begun) < self._size or self._given_up:
            return ""
        if any(map(self._measuring.needs_opening, self._measuring.visited)):
            return ""
        return f"every {'pair' if self._is_over_many else 'configuration'} is measured"

    def _reason_to_stop(self) -> str:
        visited = self._measuring.visited
        for state in visited:
            if self._measuring.has_no_reference(state) and state not in self._given_up:
                self._give_up(state)
        if self._given_up and (not self._is_over_many or self._request.one_config):
            return "without a result of the default, no other result can be verified"
        if not any(state.best for state in visited):
            reason = self._why_hopeless()
            if reason:
                return reason
        held_back = 0 if self._size <= self._budget else self._strategy.held_back(self._begun, self._budget)
        needs_reference = not self._is_over_many and self._measuring.needs_opening(self._measuring.first)
        if (
            max(self._spent + held_back, self._repeats) >= self._budget
            and self._begun
            and not needs_reference
        ):
            return f"the budget of {self._budget} is used up"
        return ""

    def _why_hopeless(self) -> str:
        if len(self._given_up) >= min(_HOPELESS_INPUTS, len(self._measuring.jobs)):
            count = format_count(len(self._given_up), "input")
            return f"the default failed on the first {count}, so nothing can be verified"
        results = self._measuring.results
        if self._request.exhaustive or not all(result.failed for result in results):
            return ""
        if self._is_over_many:
            return f"the first {len(results)} pairs all failed" if len(results) >= _HOPELESS_CASES else ""
        failures = {(result.reason, result.output) for result in results}
        if len(results) >= _ALIKE_FAILURES and len(failures) == 1 and results[0].output:
            return f"the first {len(results)} configurations all failed in the same way"
        return ""

    def _hold_back_time(self) -> None:
        measuring = self._measuring
        seconds = self._request.seconds
        states = [state for state in measuring.visited if state.best]
        if not (seconds and states and self._request.confirm):
            return
        timed_inputs = len(measuring.jobs) if self._request.one_config else min(len(states), MOST_COMPARED)
        sample = states[:MOST_COMPARED]
        one_round = sum(map(_seconds_of_a_pair, sample)) / len(sample) * timed_inputs
        usual = min(1.0 + _USUAL_ROUNDS * one_round, seconds * _USUAL_SHARE)
        fewest = (FEWEST_ROUNDS + 2) * one_round
        if measuring.objective.several:
            # Every point of the frontier has to run again.
            points = measuring.objective.frontier(sample[0].observations)
            fewest += timed_inputs * sum(sample[0].seconds_to_repeat(point.config) for point in points)
        held_back = max(usual, min(fewest, seconds * _LARGEST_SHARE))
        if self._will_trim(sample[0]):
            for_trimming = min(_TRIMMING_ROUNDS * one_round, seconds * _TRIMMING_SHARE)
            held_back = min(held_back + for_trimming, seconds * _LARGEST_SHARE)
        measuring.limit.hold_back(held_back)

    def _will_trim(self, state: JobState) -> bool:
        assert state.best is not None
        if not self._request.trims or self._request.scope == "table" or self._measuring.objective.several:
            return False
        return len(changed_knobs(state.default, state.best.config)) > 1


def _seconds_of_a_pair(state: JobState) -> float:
    assert state.best is not None
    return state.seconds_to_repeat(state.best.config) + state.seconds_to_repeat(state.default)


def _default_move(state: JobState) -> Move:
    reason = "it is the default, which the others are compared with"
    return Move.because(Case(state.inputs, state.default), reason)

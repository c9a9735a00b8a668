"""The strategies of a sweep over many inputs."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

from autotune.core.case import Case
from autotune.core.errors import AutotuneError
from autotune.core.run import Run
from autotune.core.values import Config, Inputs, key_of
from autotune.jobs.input_sets import joint_tuner
from autotune.search.tuner import Tuner
from autotune.session.confirm import MOST_COMPARED, compared_inputs
from autotune.session.measuring import Measuring
from autotune.session.request import Request
from autotune.session.strategies import Move, Strategy
from autotune.stats.panel import Panel
from autotune.tables.fit import fit_table

_REASON = "it is part of a sweep over many inputs"
# The model may write a configuration off for its likeness to others. As in a plain sweep, it does not
# get to stop the search before this many have been tried.
_FEWEST_TRIED = 10
# The settings that run on every input before the race; the budget keeps room for the first few.
_FINALISTS = 6
_FINALISTS_PAID_FOR = 3
# The most settings that are run past the budget, in search of one that works on every input.
_MOST_PAST_THE_BUDGET = 10


class _ByModel(Strategy):
    """A `TableTuner`, whose one model covers all the inputs."""

    def __init__(self, measuring: Measuring, panel: Panel, request: Request) -> None:
        self._measuring = measuring
        self._panel = panel
        self._uses_whole_budget = request.exhaustive or not request.early_stop
        options = {"seed": request.seed, "one_config": request.one_config, "worst_case": request.worst_case}
        self._tuner = joint_tuner(measuring.jobs, panel.weights, **options)

    def ask(self) -> Move | None:
        asked = self._tuner.ask() or self._after_the_model()
        return Move.because(Case(*asked), _REASON) if asked else None

    def _after_the_model(self) -> tuple[Inputs, Config] | None:
        tried = {key_of(result.config) for result in self._measuring.results}
        for state in sorted(self._measuring.visited, key=lambda state: len(state.observations)):
            if state.reference.needed:
                continue
            found = self._tuner.next_on(state.inputs) if self._uses_whole_budget else None
            untried = (config for config in state.job.space.listed or () if key_of(config) not in tried)
            config = found[0] if found else next(untried, None) if len(tried) < _FEWEST_TRIED else None
            if config is not None and not self._measuring.scheduler.is_busy_with(Case(state.inputs, config)):
                self._tuner.reserve(state.inputs, config)
                return state.inputs, config
        return None

    def observe(self, run: Run) -> None:
        self._tuner.observe(run)

    def reserve(self, case: Case) -> None:
        self._tuner.reserve(case.inputs, case.config)

    def release(self, case: Case) -> None:
        self._tuner.release(case.inputs, case.config)

    def skip(self, case: Case) -> None:
        self._tuner.skip(case.inputs, case.config)

    def give_up(self, inputs: Inputs) -> None:
        self._tuner.give_up(inputs)


class ForATable(_ByModel):
    """Seeks the best configuration for each input."""

    def held_back(self, begun: Collection[Case], budget: int) -> int:
        return min(len(self._panel), MOST_COMPARED, budget // 8)

    def finalists(self, can_pay: Callable[[Sequence[Case]], bool]) -> Iterator[Sequence[Case]]:
        """What the model picks for each input that will be timed, or on which nothing has worked yet."""
        try:
            [rule] = fit_table(self._tuner, forecast=False).rules.values()
        except AutotuneError:
            return
        barren = [state.inputs for state in self._measuring.visited if state.best is None]
        for inputs in [*compared_inputs(self._measuring, self._panel).inputs, *barren[:MOST_COMPARED]]:
            entry = rule.pick(inputs)
            if entry and entry.config in self._measuring.on(inputs).job.space:
                cases = [Case(inputs, entry.config)]
                if can_pay(cases):
                    yield cases


class ForOneConfig(_ByModel):
    """Seeks the one configuration that serves all the inputs best."""

    stop_reason = "the others have lost"

    def _everywhere(self, config: Config) -> list[Case]:
        return [Case(inputs, config) for inputs in self._panel.inputs]

    def _ranked(self) -> list[Config]:
        jobs = self._measuring.jobs
        assert self._tuner.race is not None
        configs = (self._tuner.grid.configs[number] for number in self._tuner.race.ranked())
        return [dict(config) for config in configs if all(config in job.space for job in jobs)]

    def held_back(self, begun: Collection[Case], budget: int) -> int:
        needed = {Case(job.job.inputs, job.space.default) for job in self._measuring.jobs}
        for config in self._ranked()[:_FINALISTS_PAID_FOR]:
            needed.update(self._everywhere(config))
        return min(len(needed.difference(begun)), budget // 2)

    def finalists(self, can_pay: Callable[[Sequence[Case]], bool]) -> Iterator[Sequence[Case]]:
        """The best few, on every input. Until one has worked on them all, they run even past the budget."""
        taken = {key_of(self._measuring.jobs[0].space.default)}
        has_one = False
        while len(taken) <= (_FINALISTS if has_one else _MOST_PAST_THE_BUDGET):
            config = next((each for each in self._ranked() if key_of(each) not in taken), None)
            if config is None:
                return
            taken.add(key_of(config))
            cases = self._everywhere(config)
            if not has_one or can_pay(cases):
                yield cases
                results = map(self._measuring.result, cases)
                has_one |= all(each and self._measuring.objective.accepts(each) for each in results)

    def best(self) -> Config | None:
        return next(iter(self._ranked()), None)


class ForOneFrontier(Strategy):
    """Seeks the settings for all inputs that trade several metrics best.

    A `Tuner` proposes each setting, which runs on every input. The tuner hears their geometric means.
    """

    def __init__(self, measuring: Measuring, panel: Panel, request: Request) -> None:
        first = measuring.jobs[0]
        self._measuring = measuring
        self._panel = panel
        self._tuner = Tuner(
            first.space, inputs=first.job.inputs, seed=request.seed, objective=first.objective
        )
        self._queue: list[Case] = []
        self._reserved: set[Case] = set()
        self._told: set[str] = set()

    def _enqueue(self, config: Config) -> None:
        if not all(config in job.space for job in self._measuring.jobs):
            self._tuner.skip(config)
            return
        for case in (Case(inputs, config) for inputs in self._panel.inputs):
            if case not in (*self._queue, *self._reserved) and self._measuring.result(case) is None:
                self._queue.append(case)

    def ask(self) -> Move | None:
        while not self._queue:
            config = self._tuner.ask()
            if config is None:
                return None
            self._enqueue(config)
        case = self._queue.pop(0)
        self._reserved.add(case)
        return Move.because(case, _REASON)

    def observe(self, run: Run) -> None:
        key = key_of(run.config)
        self._queue = [case for case in self._queue if case != Case.of(run)]
        results = [self._measuring.result(Case(inputs, run.config)) for inputs in self._panel.inputs]
        known = [result for result in results if result]
        if key in self._told or run.config not in self._tuner.space:
            return
        if len(known) < len(results):
            self._enqueue(run.config)
            return
        self._told.add(key)
        self._tuner.observe(replace(self._panel.combined(known, run.config), job=self._tuner.job))

    def reserve(self, case: Case) -> None:
        self._reserved.add(case)
        self._queue = [each for each in self._queue if each != case]
        if case.config in self._tuner.space and key_of(case.config) not in self._told:
            self._tuner.reserve(case.config)

    def release(self, case: Case) -> None:
        self._reserved.discard(case)
        self._queue.insert(0, case)

    def held_back(self, begun: Collection[Case], budget: int) -> int:
        """A setting that cannot run on every input is not begun."""
        return 0 if self._queue else len(self._panel) - 1

    def best(self) -> Config | None:
        return self._tuner.best()

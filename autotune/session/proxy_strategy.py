"""The strategy of a sweep that has a proxy."""

from dataclasses import replace

from autotune.core.case import Case
from autotune.core.proxy import Agreement
from autotune.core.run import Run
from autotune.core.values import Inputs
from autotune.search.proxy import ProxySearch, proxy_objective
from autotune.search.tuner import Tuner
from autotune.session.measuring import Measuring
from autotune.session.proxies import Proxy
from autotune.session.request import Request
from autotune.session.strategies import Move, OneInput

# The proxy's best is tried on the real input while the search still has time for so many runs there.
_RUNS_LEFT_TO_FINISH = 2.5


class WithAProxy(OneInput):
    """Chooses the input as well as the configuration. Once the proxy is dropped, it is a plain sweep."""

    def __init__(self, measuring: Measuring, proxy: Proxy, request: Request) -> None:
        real = measuring.jobs[0]
        super().__init__(real, request)
        self._measuring = measuring
        self._early_stop = request.early_stop
        self._said_dropped = False
        # With the real job's space, so that the two tuners speak of the same configurations.
        objective = proxy_objective(real.objective, frozenset(real.space.knobs))
        stand_in = replace(proxy.job, space=real.space, objective=objective)
        on_proxy = stand_in.tuner(request.seed + 1, fresh=True, noisy=True, own_history=not request.fresh)
        self._search = ProxySearch(self._tuner, on_proxy, proxy.job.space.__contains__)
        for run in proxy.earlier:
            self.observe(run)

    def _tuner_on(self, inputs: Inputs) -> Tuner:
        return self._search.proxy if self._measuring.is_proxy(inputs) else self._tuner

    def ask(self) -> Move | None:
        agreement = self._search.agreement()
        if agreement.dropped:
            if not self._said_dropped:
                self._said_dropped = True
                self._measuring.watcher.note(f"dropping the proxy: {agreement.reason}")
            return super().ask()
        reason = self._search.reason_to_stop() if self._early_stop else ""
        choice = None if reason else self._search.ask(must_finish=self._is_short_of_time())
        if choice is None:
            self.stop_reason = reason or "every configuration has been tried"
            return None
        inputs = agreement.inputs if choice.on_proxy else self._inputs
        return Move.because(Case(inputs, choice.config), choice.reason, 0.0)

    def _is_short_of_time(self) -> bool:
        state = self._measuring.first
        if state.best is None:
            return False
        needed = _RUNS_LEFT_TO_FINISH * state.seconds_to_repeat(state.best.config)
        return self._measuring.limit.usable < needed

    def observe(self, run: Run) -> None:
        tuner = self._tuner_on(run.job.inputs)
        # The proxy's default may be no configuration of the real job.
        if run.config in tuner.space:
            tuner.observe(run)

    def reserve(self, case: Case) -> None:
        self._tuner_on(case.inputs).reserve(case.config)

    def release(self, case: Case) -> None:
        self._tuner_on(case.inputs).release(case.config)

    def skip(self, case: Case) -> None:
        self._tuner_on(case.inputs).skip(case.config)

    def give_up(self, inputs: Inputs) -> None:
        if self._measuring.is_proxy(inputs):
            self._search.drop("the default gives no result on it")

    def agreement(self) -> Agreement:
        return self._search.agreement()

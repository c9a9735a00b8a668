"""Searches a costly job with the help of a cheap input, its proxy.

Each input has a Tuner. The proxy's explores, and its finds are tried on the real input. Whatever runs on the
real input also runs on the proxy, which costs little and shows how well the two agree. The next run goes to
the input where it is expected to gain more, on the real input, for each second that it takes.
"""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from autotune.core.evidence import Evidence
from autotune.core.proxy import Agreement
from autotune.core.run import Run
from autotune.core.values import Config
from autotune.models.agreement import PairedScores
from autotune.models.algebra import expected_improvement
from autotune.models.encoding import identities
from autotune.models.quantities import COST, Scale
from autotune.models.settings import SETTINGS
from autotune.models.threads import one_blas_thread
from autotune.search.beliefs import Beliefs
from autotune.search.cutoff import HOPELESS, is_time_alone
from autotune.search.stopping import reason_to_stop
from autotune.search.tuner import Tuner
from autotune.space.expressions import expression
from autotune.stats.objective import Objective

# What a run on the proxy is taken to cost, beside one on the real input, where no seconds are told.
_ASSUMED_COST = 0.1
# A proxy that costs more than this share saves nothing.
_MOST_COST = 0.8
# A proxy on which so many configurations failed that work on the real input, and none worked, is broken.
_MOST_FAILURES = 2
# With so many configurations on both inputs, a proxy that is not trusted has had its chance.
_PAIRS_TO_JUDGE = 6
# The proxy's model is believed after so many configurations. It is checked at least once in so many.
_LEAST_RUNS = 3
_MOST_RUNS_UNCHECKED = 30
# In scores: how far the real input departs from a proxy that agrees, and what a run gains if it does not.
_RESIDUAL_STD = 0.15
_GAIN_UNGUIDED = 0.15
# A search's first runs have not shown how much the scores vary. This is assumed.
_USUAL_STD = 0.5
# A sweep stops after so many configurations without a clear gain: on the real input, and on the proxy.
_QUIET_RUNS = 4
_QUIET_RUNS_ON_THE_PROXY = 15
# The most configurations in a row that may turn out not to be allowed on the proxy.
_MOST_REFUSED = 200


def proxy_objective(objective: Objective, knobs: frozenset[str]) -> Objective:
    """The objective without its limits on metrics, which are for the real input."""
    return replace(
        objective, limits=tuple(text for text in objective.limits if expression(text).names <= knobs)
    )


@dataclass(frozen=True)
class NextRun:
    """A run to make, which is reserved."""

    config: Config
    on_proxy: bool
    reason: str


class ProxySearch:
    """Chooses each run's input and configuration. Tell each run to the tuner of its input.

    Both tuners have the real input's space; `allowed` says which of it can run on the proxy.
    """

    def __init__(self, real: Tuner, proxy: Tuner, allowed: Callable[[Config], bool]) -> None:
        real.objective.require_one("a proxy")
        self.real = real
        self.proxy = proxy
        self._allowed = allowed
        self._runs_unchecked = 0
        self._reason_dropped = ""

    def drop(self, reason: str) -> None:
        self._reason_dropped = reason

    @one_blas_thread()
    def ask(self, *, must_finish: bool = False) -> NextRun | None:
        """None when nothing is left to run on the real input. `must_finish` ends the proxy's search."""
        if not self.real.has_untried:
            return None
        agreement = self.agreement()
        if agreement.dropped:
            return self._by_the_real_input()
        if config := self._unpaired():
            self.proxy.reserve(config)
            return NextRun(config, True, "it shows how well the proxy agrees with the real input")
        is_opening = len(self.real.runs) + len(self.real.pending) < SETTINGS.proxy_free_runs
        if is_opening or agreement.trust < SETTINGS.proxy_least_trust:
            return self._by_the_real_input()
        choice = None if must_finish else self._on_the_proxy(agreement)
        if choice is not None:
            self._runs_unchecked += 1
            return choice
        self._runs_unchecked = 0
        return self._found_on_the_proxy(agreement) or self._by_the_real_input()

    def agreement(self) -> Agreement:
        pairs = self._pairs()
        scores = self._paired_scores(pairs)
        trust = scores.trust()
        costs = [COST.of(on_proxy) / COST.of(real) for real, on_proxy in pairs if real.ok and on_proxy.ok]
        costs = [cost for cost in costs if math.isfinite(cost)]
        cost = statistics.median(costs) if costs else None
        failures = sum(real.ok and on_proxy.failed for real, on_proxy in pairs)
        is_well_tested = len(scores.real) >= _PAIRS_TO_JUDGE
        reason = ""
        if self._reason_dropped:
            reason = self._reason_dropped
        elif failures >= _MOST_FAILURES and all(run.failed for run in self.proxy.runs):
            reason = "what works on the real input fails on it"
        elif cost is not None and cost > _MOST_COST:
            reason = f"a run on it costs {cost:.0%} of one on the real input"
        elif trust < (SETTINGS.proxy_least_trust if is_well_tested else SETTINGS.proxy_hopeless_trust):
            reason = f"it disagrees with the real input about the {len(scores.real)} that ran on both"
        runs = len(self.proxy.runs)
        return Agreement(
            self.proxy.job.inputs, runs, len(scores.real), trust, scores.correlation(), cost, reason
        )

    @one_blas_thread()
    def reason_to_stop(self) -> str:
        """Empty while a sweep should go on."""
        real = self.real.beliefs
        proxy = self.proxy.beliefs
        # Under a limit, the proxy's best says too little of where the real input's lies.
        if real.limits or self.agreement().trust < SETTINGS.proxy_trusts[1]:
            return reason_to_stop(real)
        is_searched = not self.proxy.has_untried or proxy.stalled >= _QUIET_RUNS_ON_THE_PROXY
        if is_searched and real.stalled >= _QUIET_RUNS and not self._new_best():
            return (
                f"stopped early: the proxy's best are tried, and the last {real.stalled} runs gained little"
            )
        return reason_to_stop(real)

    def _pairs(self) -> list[tuple[Evidence, Evidence]]:
        """The results on the real input and on the proxy, of each configuration that has both."""
        rows = _rows_in(self.proxy.beliefs, self.real.beliefs)
        on_proxy = self.proxy.beliefs.runs
        return [
            (real, on_proxy[row]) for real, row in zip(self.real.beliefs.runs, rows, strict=True) if row >= 0
        ]

    def _paired_scores(self, pairs: list[tuple[Evidence, Evidence]]) -> PairedScores:
        metric = self.real.beliefs.metric

        def value(run: Run) -> float:
            return metric.reached(run) if not run.ok and metric.only_worsens else metric.of(run)

        values = np.array([[value(run) for run in pair] for pair in pairs]).reshape(-1, 2)
        is_bound = np.array([[not run.ok for run in pair] for pair in pairs], dtype=bool).reshape(-1, 2)
        known = ~np.isnan(values).any(axis=1)
        real, proxy = (Scale.fitting(metric, [column]).score(column) for column in values[known].T)
        return PairedScores(real, proxy, is_bound[known, 0], is_bound[known, 1])

    def _unpaired(self) -> Config | None:
        """A configuration that ran or is running on the real input, and has yet to run on the proxy."""
        configs = [run.config for run in self.real.runs if not run.failed] + self.real.pending
        for config in configs:
            if self.proxy.is_free(config) and self._allowed(config):
                return dict(config)
        return None

    def _by_the_real_input(self) -> NextRun | None:
        config = self.real.next_config(repeats=False, by_cost=True)
        return (
            None
            if config is None
            else NextRun(config, False, "it is the most promising of those not yet tried")
        )

    def _on_the_proxy(self, agreement: Agreement) -> NextRun | None:
        """The proxy's next run, if that is worth more than one on the real input."""
        if self._runs_unchecked >= _MOST_RUNS_UNCHECKED or not self._is_within_its_share(agreement):
            return None
        config = self._proposed_by_the_proxy()
        if config is None:
            return None
        if self.proxy.beliefs.observed.accepted.sum() >= _LEAST_RUNS:
            on_proxy = SETTINGS.proxy_foresight * self._gain_rate_on_the_proxy(config, agreement)
            if on_proxy <= self._gain_rate_on_the_real_input(agreement):
                self.proxy.release(config)
                return None
        return NextRun(config, True, "it is the most promising of those not yet tried on the proxy")

    def _is_within_its_share(self, agreement: Agreement) -> bool:
        """The less the proxy is trusted, the less of the time it may take."""
        share = float(np.interp(agreement.trust, SETTINGS.proxy_trusts, (0, SETTINGS.proxy_most_share)))
        real = _seconds_spent(self.real)
        on_proxy = _seconds_spent(self.proxy)
        if not real or not on_proxy:
            real = len(self.real.runs) + len(self.real.pending)
            on_proxy = _ASSUMED_COST * (len(self.proxy.runs) + len(self.proxy.pending))
        return on_proxy < share * real

    def _proposed_by_the_proxy(self) -> Config | None:
        for _ in range(_MOST_REFUSED):
            # Runs are cheap there, so each explores. Only the real input can say what meets the limits.
            config = self.proxy.next_config(repeats=False, exploring=True, weight=self.real.beliefs.allowed)
            if config is None or self._allowed(config):
                return config
            self.proxy.skip(config)
        return None

    def _gain_rate_on_the_proxy(self, config: Config, agreement: Agreement) -> float:
        """The expected gain of that run, for as long as the best takes on the real input."""
        beliefs = self.proxy.beliefs
        model = beliefs.model().without_history
        scores = beliefs.scores[beliefs.observed.accepted]
        mean, std = model.predict(beliefs.encoding.codes([config]), widened=False)
        gain = float(expected_improvement(mean, std, model.warp(scores.max()))[0])
        gain *= math.hypot(1, _USUAL_STD / math.sqrt(len(scores)) / (scores.std() or 1e-6))
        cost = agreement.relative_cost or _ASSUMED_COST
        if is_time_alone(self.real.objective) and math.isfinite(reference := self._score_of_the_real_best()):
            expected = max(float(model.warp.inverse(mean)[0]), scores.max() - math.log(HOPELESS))
            cost *= math.exp(reference - expected)
        return agreement.trust * gain / cost

    def _gain_rate_on_the_real_input(self, agreement: Agreement) -> float:
        """The same for the proxy's best configuration that the real input has yet to run."""
        trust = agreement.trust
        reference = self._score_of_the_real_best()
        found = self._best_untried()
        lead = found[1] - reference if found and math.isfinite(reference) else 0.0
        if_agreeing = float(expected_improvement(np.array(lead), np.array(_RESIDUAL_STD), 0))
        cost = 1.0
        if is_time_alone(self.real.objective):
            cost = trust * math.exp(min(-lead, math.log(HOPELESS))) + 1 - trust
        return (trust * if_agreeing + (1 - trust) * _GAIN_UNGUIDED) / cost

    def _score_of_the_real_best(self) -> float:
        """What the real input's best configuration scores on the proxy; -inf if that is not known."""
        best = self.real.beliefs.best
        if best is None:
            return -math.inf
        beliefs = self.proxy.beliefs
        row = beliefs.observed.rows_of(beliefs.ids_of([best.config]))[0]
        if row < 0 or beliefs.observed.failed[row] or not beliefs.observed.accepted.any():
            return -math.inf
        # Not from `scores`, which has none for a run that was cut short.
        model = beliefs.model()
        score = float(model.warp.inverse(model.observed[0][row]))
        return score if math.isfinite(score) else -math.inf

    def _best_untried(self) -> tuple[Config, float] | None:
        """The proxy's best configuration that is free on the real input and likely valid, and its score."""
        beliefs = self.proxy.beliefs
        if not beliefs.observed.accepted.any():
            return None
        codes = beliefs.observed.codes
        valid = (1 - self.real.beliefs.risk(codes)) * self.real.beliefs.allowed(codes)
        scores = np.where(valid > valid.max() / 2, beliefs.scores, -np.inf)
        for row in np.argsort(-scores, kind="stable"):
            if math.isfinite(scores[row]) and self.real.is_free(beliefs.runs[row].config):
                return dict(beliefs.runs[row].config), float(scores[row])
        return None

    def _new_best(self) -> bool:
        """Whether the proxy has found better than all that has worked on the real input."""
        found = self._best_untried()
        if found is None:
            return False
        rows = _rows_in(self.proxy.beliefs, self.real.beliefs)[self.real.beliefs.observed.accepted]
        return bool(found[1] > self.proxy.beliefs.scores[rows[rows >= 0]].max(initial=-np.inf))

    def _found_on_the_proxy(self, agreement: Agreement) -> NextRun | None:
        """A find of the proxy's to run on the real input.

        A new best runs at once. A trusted proxy's runners-up take turns with the real input's own search.
        """
        found = self._best_untried()
        is_its_turn = (len(self.real.runs) + len(self.real.pending)) % 2 == 1
        is_trusted = agreement.trust >= SETTINGS.proxy_trusts[1]
        if found is None or not ((is_its_turn and is_trusted) or self._new_best()):
            return None
        config = found[0]
        self.real.reserve(config)
        return NextRun(config, False, "it did best on the proxy, of those not yet tried on the real input")


def _rows_in(beliefs: Beliefs, other: Beliefs) -> np.ndarray:
    """Where each of the other's configurations is among these observations; -1 if it is not."""
    return beliefs.observed.rows_of(identities(other.observed.codes))


def _seconds_spent(tuner: Tuner) -> float:
    """A run that told no time, or is under way, counts as a usual one. 0 if none told any."""
    costs = [COST.of(run) for result in tuner.beliefs.runs for run in result.observations]
    known = [cost for cost in costs if math.isfinite(cost)]
    return statistics.fmean(known) * (len(costs) + len(tuner.pending)) if known else 0.0

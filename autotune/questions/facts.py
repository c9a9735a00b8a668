"""What is known of a job's configurations: measured where there is a run, and else predicted."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

from autotune.core.decision import Decision
from autotune.core.run import Run
from autotune.core.values import Config, format_metric, key_of
from autotune.jobs.jobs import OpenJob
from autotune.questions.changes import Unclear
from autotune.stats.objective import Objective

if TYPE_CHECKING:
    from autotune.search.tuner import Tuner

# A smaller difference counts as none, as it does for "within 5% of the best".
LEAST_DIFFERENCE = math.log(1.05)
# The relative spread of a run with too few repeats to show its own.
_ASSUMED_NOISE = 0.03
# Between runs, a median moves by at least this much, however steady its repeats.
_LEAST_ERROR = 0.01
# How much the ratio of two runs differs between jobs that are much alike.
_BETWEEN_JOBS = 0.04
_RUNS_TO_HALVE_THE_VOTE = 10
_MOST_RIVALS = 5
_CLOSE = math.log(1.25)
_NORMAL = statistics.NormalDist()
_Z_90 = _NORMAL.inv_cdf(0.95)


@dataclass(frozen=True)
class Fact:
    config: Config
    measured: bool
    # None for a run that failed.
    value: float | None
    failure_risk: float = 0.0
    # Relative: the spread of single repeats, and the standard error of `value`.
    noise: float = 0.0
    error: float = 0.0
    interval: tuple[float, float] | None = None
    # Why the measured run does not count: how it failed, or the limits that it broke.
    fault: str = ""

    @property
    def unfit_risk(self) -> float:
        return 1.0 if self.fault else self.failure_risk

    @property
    def usable(self) -> bool:
        return self.value is not None and self.unfit_risk < 0.5


class Odds(NamedTuple):
    better: float
    same: float
    worse: float


def _noise(run: Run) -> float:
    samples = run.samples
    if len(samples) < 3 or (median := statistics.median(samples)) <= 0:
        return _ASSUMED_NOISE
    return 1.4826 * statistics.median(abs(sample - median) for sample in samples) / median


def log_ratio(a: float, b: float) -> float:
    """For values that may be zero or negative, their relative difference stands in."""
    return math.log(a / b) if a > 0 and b > 0 else (a - b) / (max(abs(a), abs(b)) or 1)


def chance_above(mean: float, error: float, threshold: float) -> float:
    return _NORMAL.cdf((mean - threshold) / max(error, 1e-9))


class JobFacts:
    def __init__(self, job: OpenJob, runs: list[Run], objective: Objective) -> None:
        self.job = replace(job, objective=objective)
        self.objective = objective
        self.runs = {key_of(run.config): run for run in runs if objective.metric in run.metrics or not run.ok}
        self._predicted: dict[str, Fact] = {}

    @cached_property
    def tuner(self) -> "Tuner":
        return self.job.tuner()

    @cached_property
    def pick(self) -> Decision:
        return self.tuner.predict()

    @cached_property
    def ranked(self) -> list[Config]:
        """The measured configurations that worked and met the limits, best first."""
        return [
            run.config for run in self.objective.ranked(self.runs.values()) if run.config in self.job.space
        ]

    @cached_property
    def unmeasured(self) -> list[Config] | None:
        """None when the space is too large to list."""
        listed = self.job.space.listed
        return None if listed is None else [config for config in listed if not self.is_measured(config)]

    @cached_property
    def _similar(self) -> list[tuple[float, dict[str, Run]]]:
        """The valid runs of each recorded job that is like this one. The weights sum to 1."""
        history = self.tuner.beliefs.history
        weights = [math.exp(min(history.distances) - distance) for distance in history.distances]
        return [
            (weight / sum(weights), {key_of(run.config): run for run in self.objective.ranked(source.runs)})
            for weight, source in zip(weights, history.sources, strict=True)
        ]

    def is_measured(self, config: Config) -> bool:
        return key_of(config) in self.runs

    def require_familiar(self, wanted: Sequence[Config]) -> None:
        if not self.pick.familiar:
            reasons = "; ".join(self.tuner.beliefs.unfamiliarities())
            raise Unclear(f"it is not measured, and the job is too unfamiliar to predict ({reasons})", wanted)

    def facts(self, configs: Sequence[Config]) -> list[Fact]:
        keys = list(map(key_of, configs))
        missing = {
            k: c
            for k, c in zip(keys, configs, strict=True)
            if k not in self.runs and k not in self._predicted
        }
        if missing:
            self._predict(missing)
        return [self._measured(self.runs[key]) if key in self.runs else self._predicted[key] for key in keys]

    def _predict(self, configs: dict[str, Config]) -> None:
        wanted = list(configs.values())
        self.require_familiar(wanted)
        for (key, config), estimate in zip(configs.items(), self.tuner.estimate(wanted), strict=True):
            if estimate.value is None or estimate.low is None or estimate.high is None:
                if estimate.failure_risk < 0.5:
                    raise Unclear(f"it is not measured, and no run tells its {self.objective.metric}", wanted)
                self._predicted[key] = Fact(config, False, None, estimate.failure_risk)
                continue
            error = log_ratio(estimate.high, estimate.low) / (2 * _Z_90)
            interval = (estimate.low, estimate.high)
            self._predicted[key] = Fact(
                config, False, estimate.value, estimate.failure_risk, _ASSUMED_NOISE, error, interval
            )

    def _measured(self, run: Run) -> Fact:
        if not run.ok:
            reason = f": {run.reason.strip().splitlines()[0][:160]}" if run.reason.strip() else ""
            return Fact(run.config, True, None, 1.0, fault=f"failed ({run.status}{reason})")
        broken = self.objective.broken_limits(run)
        noise = _noise(run)
        error = math.hypot(1.25 * noise / math.sqrt(max(len(run.samples), 1)), _LEAST_ERROR)
        fault = f"broke the limit {' and '.join(broken)}" if broken else ""
        return Fact(run.config, True, run.metrics[self.objective.metric], 0.0, noise, error, fault=fault)

    def lead(self, a: Fact, b: Fact) -> float:
        """How much better a is than b, as the logarithm of a ratio."""
        if a.value is None or b.value is None:
            return 0.0
        return log_ratio(a.value, b.value) * (1 if self.objective.maximize else -1)

    def lead_error(self, a: Fact, b: Fact) -> float:
        apart = math.hypot(a.error, b.error)
        if (a.measured and b.measured) or not (a.usable and b.usable):
            return apart
        # Two predictions for one job err together, which only the tuner's own comparison knows.
        chance = self.tuner.compare(a.config, b.config)
        if chance is None or abs(chance - 0.5) < 0.01:
            return apart
        z = _NORMAL.inv_cdf(min(max(chance, 1e-6), 1 - 1e-6))
        return min(apart, max(abs(self.lead(a, b) / z), _ASSUMED_NOISE))

    @staticmethod
    def margin(a: Fact, b: Fact) -> float:
        return max(LEAST_DIFFERENCE, math.hypot(a.noise, b.noise))

    def precedents(self, facts: Sequence[Fact]) -> list[tuple[float, list[Fact]]]:
        """How these configurations did in each similar job that ran them all, and its share of the say.

        A vote among jobs is not swayed by one wild run, as a mean is, and it knows how noisy each run was.
        The shares sum to less than 1; the rest is the models', which also know this job's own runs.
        """
        if all(fact.measured for fact in facts) or not all(fact.usable for fact in facts):
            return []
        keys = [key_of(fact.config) for fact in facts]
        found = [(w, runs) for w, runs in self._similar if all(key in runs for key in keys)]
        if not found:
            return []
        total = sum(weight for weight, _ in found)
        voters = total**2 / sum(weight**2 for weight, _ in found)
        say = voters / (voters + 1) / (1 + len(self.runs) / _RUNS_TO_HALVE_THE_VOTE)
        return [(say * weight, [self._measured(runs[key]) for key in keys]) for weight, runs in found]

    def _weighed(self, facts: Sequence[Fact], expected: float, chance: Callable[..., float]) -> float:
        """The models' `expected` chance of something, blended with its `chance` in each similar job."""
        return expected + sum(share * (chance(*then) - expected) for share, then in self.precedents(facts))

    def _chance_ahead(self, a: Fact, b: Fact, margin: float | None, error: float = _BETWEEN_JOBS) -> float:
        return chance_above(self.lead(a, b), error, self.margin(a, b) if margin is None else margin)

    def chance_unbeaten(self, own: Fact, rivals: Sequence[Fact], margin: float | None = None) -> float:
        """That none of the rivals, which come best first, is clearly better."""
        rivals = [rival for rival in rivals if rival.usable][:_MOST_RIVALS]
        # Rivals err together, so each further one counts for less.
        expected = math.prod(
            1 - self.odds(rival, own, margin).better / place for place, rival in enumerate(rivals, 1)
        )

        def unbeaten(first: Fact, *others: Fact) -> float:
            return 1 - max((self._chance_ahead(other, first, margin) for other in others), default=0)

        return (1 - own.unfit_risk) * self._weighed([own, *rivals], expected, unbeaten)

    def odds(self, a: Fact, b: Fact, margin: float | None = None) -> Odds:
        """The chances that a is better than b, the same within the margin, or worse. What fails is worse."""
        error = self.lead_error(a, b)
        ahead = partial(self._chance_ahead, margin=margin)
        better, worse = (self._weighed(pair, ahead(*pair, error=error), ahead) for pair in ((a, b), (b, a)))
        both_run = (1 - a.unfit_risk) * (1 - b.unfit_risk)
        return Odds(
            both_run * better + (1 - a.unfit_risk) * b.unfit_risk,
            both_run * (1 - better - worse),
            both_run * worse + a.unfit_risk * (1 - b.unfit_risk),
        )

    def in_order(self, facts: Sequence[Fact]) -> list[Fact]:
        """Best first; those that fail or are likely to come last."""
        sign = -1 if self.objective.maximize else 1
        return sorted(facts, key=lambda fact: (not fact.usable, sign * (fact.value or 0)))

    def to_recommend(self, facts: Sequence[Fact]) -> list[Fact]:
        """Best first, but a prediction goes before the best measured run only if it likely beats it."""
        ordered = self.in_order(facts)
        proven = next((fact for fact in ordered if fact.measured and fact.usable), None)
        if proven is None or proven is ordered[0] or self.odds(ordered[0], proven).better >= 0.5:
            return ordered
        return [proven, *(fact for fact in ordered if fact is not proven)]

    def show(self, fact: Fact) -> str:
        if fact.value is None:
            return fact.fault or f"likely to fail ({fact.failure_risk:.0%})"
        text = self.amount(fact.value)
        if fact.fault:
            return f"{text} but {fact.fault}"
        if fact.failure_risk >= 0.5:
            return f"likely to fail ({fact.failure_risk:.0%})"
        return text if fact.measured else f"about {text}"

    def amount(self, value: float) -> str:
        metric = self.objective.metric
        return format_metric(metric, value) + ("" if metric == "seconds" else f" {metric}")

    @staticmethod
    def chance_of_being_close(error: float) -> float:
        """That a number with this relative error is within 25% of the truth."""
        return 2 * chance_above(_CLOSE, error, 0) - 1

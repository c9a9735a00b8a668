"""When a run is no longer worth finishing: it has taken too long to be the best, or to meet a limit."""

import itertools
import math
import statistics
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from autotune.core.errors import InputError
from autotune.core.run import Run
from autotune.core.values import key_of
from autotune.space.expressions import expression
from autotune.stats.objective import Objective, comparison_sides

# On recorded systems, with the bound learned from, cutting at twice the best beat cutting at ten times.
HOPELESS = 2.0
# However noisy the job is. Also for a caller who wants to know how slow the losers are.
PATIENT = 10.0
# Noise widens the cut-off by this many standard deviations; benchmarks/noise.py shows that it loses no best.
_DEVIATIONS = 3.0
# What a job that is said to be noisy is taken to vary by, until repeats show it.
_ASSUMED_NOISE = 0.1
# Other processes come and go, so only the last few readings of their load count.
_LOAD_READINGS = 5
_MOST_SAMPLES_READ = 10


def time_limit(objective: Objective, inputs: Mapping[str, Any]) -> float:
    """The most seconds that its limits allow, whatever the configuration; infinite without such a limit."""
    most = math.inf
    for smaller, larger in filter(None, map(comparison_sides, objective.limits)):
        with suppress(InputError, TypeError):
            most = min(most, expression(larger)(inputs)) if smaller == "seconds" else most
    return most if most > 0 else math.inf


def is_time_alone(objective: Objective) -> bool:
    """Whether least time is the only goal. With several goals, a slow run may be on the frontier."""
    return objective.metric == "seconds" and not objective.maximize and not objective.several


class Cutoff:
    """Learns from one job's runs how much slower than usual a run can be by chance."""

    def __init__(
        self,
        objective: Objective,
        inputs: Mapping[str, Any],
        runs: Iterable[Run] = (),
        *,
        noisy: bool = False,
    ) -> None:
        self._objective = objective
        self._limit = time_limit(objective, inputs)
        self._noisy = noisy
        self._fastest = math.inf
        self._last: dict[str, float] = {}
        # Sums of squared steps in log time, and their counts: between runs, and between one run's repeats.
        self._squares = [0.0, 0.0]
        self._steps = [0, 0]
        self._cold_starts: list[float] = []
        self._loads: list[float] = []
        for run in runs:
            self.add(run)

    def add(self, run: Run) -> None:
        if "other_load" in run.telemetry:
            self._loads = [*self._loads[1 - _LOAD_READINGS :], run.telemetry["other_load"]]
        if not run.ok or (seconds := run.metrics.get("seconds", 0.0)) <= 0:
            return
        key = key_of(run.config)
        self._fastest = min(self._fastest, seconds)
        between = [self._last[key], seconds] if key in self._last else []
        for kind, times in enumerate((between, run.samples[:_MOST_SAMPLES_READ])):
            steps = [math.log(b / a) for a, b in itertools.pairwise(times) if a > 0 < b]
            self._squares[kind] += sum(step**2 for step in steps)
            self._steps[kind] += len(steps)
        self._last[key] = seconds
        if "cold_seconds" in run.telemetry:
            self._cold_starts.append(run.telemetry["cold_seconds"])

    def factor(self, *, patient: bool = False) -> float:
        """How many times worse than the best a run must be, for neither noise nor load to explain it."""
        measured = zip(self._squares, self._steps, strict=True)
        unknown = _ASSUMED_NOISE if self._noisy else 0.0
        noise = max(
            (math.sqrt(squares / (2 * steps)) for squares, steps in measured if steps), default=unknown
        )
        free = max(1 - max(self._loads, default=0.0), 1 / PATIENT)
        return PATIENT if patient else min(HOPELESS * math.exp(_DEVIATIONS * noise) / free, PATIENT)

    def seconds(self, best: Run | None, *, patient: bool = False) -> float | None:
        """The next run's cut-off, given the best valid run. None while none has worked, or time is free."""
        if best is None:
            # Until a run meets the limits, those that come closest show the way.
            to_beat = max(self._limit, self._fastest)
        else:
            to_beat = min(
                self._limit, best.metrics["seconds"] if is_time_alone(self._objective) else math.inf
            )
        if not 0 < to_beat < math.inf:
            return None
        # A first repeat also fills caches, which the best's own time leaves out.
        cold = statistics.median_high(self._cold_starts or [0.0])
        cold = max(cold, best.telemetry.get("cold_seconds", 0.0) if best else 0.0)
        return (to_beat + cold) * self.factor(patient=patient)

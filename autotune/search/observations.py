"""One job's observations as columns for the models, with a row for each configuration."""

import math
import statistics
from collections.abc import Sequence

import numpy as np

from autotune.core.evidence import Evidence, Flakiness, summarise
from autotune.core.run import Run, Status
from autotune.models.encoding import Encoding, identities
from autotune.models.moves import repeat_noise
from autotune.models.posterior import Data
from autotune.models.quantities import COST, Cost, LimitUse, Metric, Quantity, Scale
from autotune.stats.objective import Objective

# The mean distance between two draws of a normal distribution, in its standard deviations.
_MEAN_GAP = 2 / math.sqrt(math.pi)
# One wild sample must not make the whole job look noisy: a gap counts for at most this many median gaps.
_WILDEST_GAP = 4
# What a job that is said to be noisy is taken to vary by, until anything shows it.
_ASSUMED_NOISE = 0.05


class ObservationTable:
    """What each configuration's runs add up to. With `noisy`, even a single run is taken to have an error."""

    def __init__(
        self, encoding: Encoding, objective: Objective, limits: Sequence[LimitUse], *, noisy: bool
    ) -> None:
        self._encoding = encoding
        self._objective = objective
        self.noisy = noisy
        self.metrics = [
            Metric(goal.metric, goal.maximize, not n, objective.several)
            for n, goal in enumerate(objective.goals)
        ]
        self.metric = self.metrics[0]
        self.evidence: list[Evidence] = []
        self.codes = encoding.codes([])
        self.count = 0
        quantities: list[Quantity] = [*self.metrics, *limits, COST]
        self.values = {each: np.zeros(0) for each in quantities}
        self.accepted, self.failed, self.pruned, self.unsettled = np.zeros((4, 0), dtype=bool)
        # How many values each has, and its error by its own repeats.
        self.samples, self._inner_errors = np.zeros((2, 0))
        self._row_of: dict[int, int] = {}
        self._runs: list[list[Run]] = []
        self._repeated: dict[Metric, dict[int, list[float]]] = {metric: {} for metric in self.metrics}
        self._flakiness = Flakiness()
        # Rows with a failure among several runs, whose blame moves with the job's flakiness.
        self._disputed: set[int] = set()

    def rows_of(self, ids: np.ndarray) -> np.ndarray:
        """-1 for a configuration that has not run."""
        return np.array([self._row_of.get(each, -1) for each in ids.tolist()], dtype=int)

    def add(self, runs: Sequence[Run]) -> None:
        codes = self._encoding.codes([run.config for run in runs])
        known = len(self._runs)
        changed = set()
        new = []
        for index, (run, identity) in enumerate(zip(runs, identities(codes).tolist(), strict=True)):
            if (row := self._row_of.setdefault(identity, len(self._runs))) == len(self._runs):
                self._runs.append([])
                new.append(index)
            group = self._runs[row]
            added = _observations_in(run)
            self._flakiness += Flakiness.of([*group, *added]) - Flakiness.of(group)
            group += added
            self.count += len(added)
            changed.add(row)
            if len(group) > 1 and any(each.failed for each in group):
                self._disputed.add(row)
        if len(self._runs) > known:
            self._grow(codes[new])
        for row in sorted(changed | self._disputed):
            self._summarise(row)

    def _grow(self, codes: np.ndarray) -> None:
        def longer(column: np.ndarray) -> np.ndarray:
            return np.concatenate([column, np.zeros(len(codes), column.dtype)])

        self.codes = np.concatenate([self.codes, codes])
        self.values = {quantity: longer(column) for quantity, column in self.values.items()}
        self.accepted, self.failed, self.pruned, self.unsettled = map(
            longer, (self.accepted, self.failed, self.pruned, self.unsettled)
        )
        self.samples, self._inner_errors = longer(self.samples), longer(self._inner_errors)

    def _summarise(self, row: int) -> None:
        found = summarise(self._runs[row], self._flakiness)
        self.evidence[row : row + 1] = [found]
        for quantity, column in self.values.items():
            column[row] = quantity.of(found)
        self.samples[row] = count = min(self._pool_samples(row, metric) for metric in self.metrics)
        self.pruned[row] = found.status == Status.PRUNED
        self.unsettled[row] = found.unsettled
        self.failed[row] = not count and not self.pruned[row]
        self.accepted[row] = bool(count) and self._objective.accepts(found)
        self._inner_errors[row] = _inner_error(found)

    def _pool_samples(self, row: int, metric: Metric) -> int:
        """Gathers a configuration's samples of one metric, and gives their number."""
        found = self.evidence[row]
        value = self.values[metric][row]
        samples = [] if math.isnan(value) else list(filter(math.isfinite, found.values(metric.name)))
        if samples and metric.only_worsens:
            # A run that was stopped after more than the usual time counts as a sample of at least that.
            samples += [reached for run in found.observations if (reached := metric.reached(run)) > value]
            self.values[metric][row] = statistics.median(samples)
        self._repeated[metric].pop(row, None)
        if len(samples) > 1:
            self._repeated[metric][row] = samples
        return len(samples)

    @property
    def repeats(self) -> int:
        """How many values repeat an earlier one's configuration."""
        return sum(len(samples) - 1 for samples in self._repeated[self.metric].values())

    @property
    def has_inner_repeats(self) -> bool:
        """Whether the runs say themselves how much they vary."""
        return not np.isnan(self._inner_errors).all()

    @property
    def noise(self) -> float:
        """The standard deviation of one run's score in the first metric, pooled over all configurations."""
        inner = 0.0
        if self.noisy and self.has_inner_repeats:
            inner = float(np.nanmedian(self._inner_errors))
        elif self.noisy and not self._repeated[self.metric]:
            inner = _ASSUMED_NOISE
        return max(self._noise_between_runs(self.metric), inner)

    def _noise_between_runs(self, metric: Metric) -> float:
        if not (groups := list(map(np.array, self._repeated[metric].values()))):
            return 0.0
        scale = Scale.fitting(metric, groups)
        gaps = np.abs(np.concatenate([np.diff(scale.score(group)) for group in groups]))
        return float(np.minimum(gaps, _WILDEST_GAP * np.median(gaps)).mean() / _MEAN_GAP)

    def _bounds(self, quantity: Quantity) -> np.ndarray:
        """For each configuration that was only pruned, a value that it cannot beat."""
        values = self.values[quantity]
        bounds = np.full(len(values), np.nan)
        if isinstance(quantity, Cost) or not self.pruned.any() or np.isnan(values).all():
            return bounds
        reached = np.array([quantity.reached(self.evidence[row]) for row in np.flatnonzero(self.pruned)])
        if isinstance(quantity, Metric):
            low = np.nanmin(values)
            high = np.nanmax(values)
            # It might have ended far from what it had reached, but was judged unable to win.
            reached = np.where(np.isnan(reached), high if quantity.maximize else low, reached)
            reached = reached if quantity.only_worsens else np.clip(reached, low, high)
        bounds[self.pruned] = reached
        return bounds

    def data(self, quantity: Quantity) -> Data:
        noise = 0.0
        if isinstance(quantity, Metric):
            noise = self.noise if quantity == self.metric else self._noise_between_runs(quantity)
        errors = noise / np.sqrt(np.maximum(self.samples, 1))
        return Data(self.codes, self.values[quantity], errors, self._bounds(quantity))


def _observations_in(run: Run) -> Sequence[Run]:
    if not isinstance(run, Evidence):
        return [run]
    if len(run.observations) > 1:
        return run.observations
    return [Run(**{name: getattr(run, name) for name in Run.__dataclass_fields__})]


def _inner_error(found: Evidence) -> float:
    """The standard error of one of its runs, by the repeats within that run; NaN if it had none."""
    if not found.ok:
        return math.nan
    run = found.worked[-1]
    if len(run.samples) == 1 or (not run.samples and "noise" not in run.telemetry):
        return math.nan
    if "noise" in run.telemetry:
        return repeat_noise(run) / math.sqrt(len(run.samples) or 1)
    return statistics.stdev(run.samples) / (statistics.fmean(run.samples) or 1) / math.sqrt(len(run.samples))

"""One recorded job, seen from a space that may differ from the one in which it ran.

Notation:
    codes    the configurations that it ran, in this space's encoding (n, knobs)
    speeds   its best time over each one's time, and 0 for a failure (n,)
    rows     where each queried configuration is among those, or -1 where it must be imputed (m,)
"""

import math
from collections.abc import Sequence
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from autotune.core.run import Run
from autotune.core.values import is_number, key_of
from autotune.models.encoding import Encoding, identities
from autotune.models.gaussian_process import Process, fit_hyperparameters
from autotune.models.history import Source
from autotune.models.hyperpriors import plain_hyperprior, plain_points, rows_to_fit
from autotune.models.quantities import Metric, Quantity, Scale, relative_speeds
from autotune.models.settings import SETTINGS

# What was never run is taken for this many standard deviations slower than it is expected to be.
_CAUTION = 0.5
_LEAST_RUNS_TO_FIT = 5
_LEAST_OVERLAP = 0.5
_MODELS_KEPT_PER_SOURCE = 8


class _Imputer:
    """Predicts a column of a source where it was not recorded."""

    def __init__(
        self, encoding: Encoding, codes: np.ndarray, targets: np.ndarray, usual_std: float, *, smooth: bool
    ) -> None:
        rows = rows_to_fit(targets)
        codes = codes[rows]
        targets = targets[rows]
        self._encoding = encoding
        self._centre = targets.mean()
        self._std = math.sqrt((targets.var() * len(rows) + usual_std**2) / len(rows))
        self._bonus = 0.0 if smooth else SETTINGS.round_effect
        self._roundness = encoding.roundness(codes).mean()
        points = plain_points(encoding, codes)
        prior = plain_hyperprior(encoding, points, 2.0) if smooth else plain_hyperprior(encoding, points)
        residuals = (targets - self._centre) / self._std - self._expected(codes)
        hyperparameters = (
            fit_hyperparameters(prior, points, residuals)
            if len(rows) >= _LEAST_RUNS_TO_FIT
            else prior.medians
        )
        self._process = Process(prior, hyperparameters, points, residuals)

    def _expected(self, codes: np.ndarray) -> np.ndarray:
        return self._bonus * (self._encoding.roundness(codes) - self._roundness)

    def predict(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, std = self._process.predict(plain_points(self._encoding, codes))
        return self._centre + self._std * (mean + self._expected(codes)), self._std * std


def _nearest_slice(runs: Sequence[Run], name: str, wanted: object) -> Sequence[Run]:
    """The runs whose knob `name`, which the space fixes, had that value or else the one most like it."""
    spellings = [repr(run.config.get(name, wanted)) for run in runs]
    values = {text: run.config.get(name, wanted) for text, run in zip(spellings, runs, strict=True)}

    def gap(text: str) -> float:
        value = values[text]
        if is_number(value) and is_number(wanted):
            return abs(math.asinh(value) - math.asinh(wanted))  # type: ignore[arg-type]
        return 0.0 if key_of(value) == key_of(wanted) else math.inf

    best = min(values, key=gap)
    return runs if len(values) == 1 else [r for r, text in zip(runs, spellings, strict=True) if text == best]


class SourceModel:
    """Gives the source's result for any configuration: the recorded one, or else a prediction."""

    def __init__(self, source: Source, encoding: Encoding, metric: Metric) -> None:
        self.job = source.job
        self._encoding = encoding
        runs: Sequence[Run] = metric.results(source.runs)
        for name, value in encoding.constants.items():
            runs = _nearest_slice(runs, name, value) if runs else runs
        codes = encoding.codes([run.config for run in runs])
        # A knob that was added since then most likely stood at what is now its first value.
        recorded = set().union(*(run.config for run in (runs if encoding.optional else runs[-1:])))
        absent = np.array([bool(runs) and name not in recorded for name in encoding.names], dtype=bool)
        codes = np.where(np.isnan(codes) & absent, encoding.first, codes)
        usable = ~np.isnan(codes).any(axis=1) & (absent.sum() <= (1 - _LEAST_OVERLAP) * len(absent))
        speeds = relative_speeds(metric, np.array([metric.of(run) for run in runs]))
        best_first = np.flatnonzero(usable)[np.argsort(-speeds[usable], kind="stable")]
        self._ids, first = np.unique(identities(codes[best_first]), return_index=True)
        rows = best_first[first]
        self.runs = [runs[row] for row in rows]
        self.codes = codes[rows]
        self.speeds = speeds[rows]
        self.failed = np.array([run.failed for run in self.runs], dtype=float)
        self._values: dict[Quantity, np.ndarray] = {}
        self._imputers: dict[tuple[Quantity, Scale], _Imputer] = {}

    def rows_of(self, ids: np.ndarray) -> np.ndarray:
        """-1 for a configuration that was not recorded."""
        rows = np.minimum(np.searchsorted(self._ids, ids), len(self._ids) - 1)
        return np.where(self._ids[rows] == ids, rows, -1)

    def values(self, quantity: Quantity) -> np.ndarray:
        if quantity not in self._values:
            self._values[quantity] = np.array([quantity.of(run) for run in self.runs])
        return self._values[quantity]

    @cached_property
    def noises(self) -> np.ndarray:
        return np.array([run.telemetry.get("noise", 0.0) for run in self.runs])

    @cached_property
    def _speed_imputer(self) -> _Imputer:
        return _Imputer(self._encoding, self.codes, self.speeds, 0.2, smooth=False)

    @cached_property
    def _failure_imputer(self) -> _Imputer:
        return _Imputer(self._encoding, self.codes, self.failed, 0.2, smooth=True)

    def speeds_at(self, codes: np.ndarray, rows: np.ndarray) -> np.ndarray:
        speeds = self.speeds[rows]
        missing = rows < 0
        if missing.any():
            mean, std = self._speed_imputer.predict(codes[missing])
            speeds[missing] = np.clip(mean - _CAUTION * std, 0, 1)
        return speeds

    def risks_at(self, codes: np.ndarray, rows: np.ndarray) -> np.ndarray:
        risks = self.failed[rows]
        missing = rows < 0
        if missing.any():
            guessed = self._failure_imputer.predict(codes[missing])[0] if self.failed.any() else 0.0
            risks[missing] = np.clip(guessed, 0.03, 0.9)
        return risks

    def scores_at(
        self, quantity: Quantity, scale: Scale, codes: np.ndarray, rows: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Scores, and their standard deviations, which are 0 where they were recorded."""
        recorded = scale.score(self.values(quantity))
        scores = np.where(rows < 0, math.nan, recorded[rows])
        stds = np.zeros(len(rows))
        if (missing := np.isnan(scores)).any():
            if (quantity, scale) not in self._imputers:
                known = ~np.isnan(recorded)
                imputer = _Imputer(self._encoding, self.codes[known], recorded[known], 0.4, smooth=True)
                self._imputers[quantity, scale] = imputer
            scores[missing], stds[missing] = self._imputers[quantity, scale].predict(codes[missing])
        return scores, stds


_models: WeakKeyDictionary[Source, dict[tuple[Encoding, Metric], SourceModel]] = WeakKeyDictionary()


def source_model(source: Source, encoding: Encoding, metric: Metric) -> SourceModel:
    """The source's model, which is made once and kept for as long as the source is."""
    made = _models.setdefault(source, {})
    if (model := made.get((encoding, metric))) is None:
        if len(made) >= _MODELS_KEPT_PER_SOURCE:
            made.clear()
        model = made[encoding, metric] = SourceModel(source, encoding, metric)
    return model

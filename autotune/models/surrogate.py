"""The model behind `ask`: a Gaussian process on how this job's runs rank, with history as its prior."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from autotune.models.ensemble import Ensemble
from autotune.models.gaussian_process import Inputs, Prior, Process, fit_settings
from autotune.models.pool import Pool
from autotune.models.priors import ROUND_BONUS, TREND_VARIANCE, aspect_groups

# With history: the share of a source's standing that is expected to carry over, and the doubt about it.
_CARRIED_OVER, _CARRIED_OVER_VARIANCE = 0.6, 0.1
_SOURCE_WEIGHT, _SOURCE_VARIANCE = 0.4, 0.15
# Below 1, because a Gaussian process overrates the far corners of a space.
_EXPLORATION = 0.7


@dataclass(frozen=True)
class Points:
    inputs: Inputs
    expected: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Points":
        return Points(self.inputs[rows], self.expected[rows])


def _standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() or 1)


def ranking_targets(speeds: np.ndarray) -> np.ndarray:
    """Half rank, which tells slow runs apart, and half relative speed, which tells how good the best are."""
    ordered = np.sort(speeds)
    ranks = (np.searchsorted(ordered, speeds) + np.searchsorted(ordered, speeds, "right")) / 2
    return _standardised(_standardised(speeds) + ndtri(ranks / len(speeds)))


def expected_improvement(mean: np.ndarray, spread: np.ndarray, best: float) -> np.ndarray:
    lead = np.maximum((mean - best) / spread, -30)
    return spread * (lead * ndtr(lead) + np.exp(-(lead**2) / 2) / math.sqrt(2 * math.pi))


class Surrogate:
    def __init__(self, pool: Pool, ensemble: Ensemble | None) -> None:
        self._pool, self._ensemble = pool, ensemble
        self.on_pool = self.points(pool.codes)
        groups = aspect_groups(pool.encoding)
        trends = [1.0] + [TREND_VARIANCE] * pool.encoding.trends(pool.codes[:1]).shape[1]
        if ensemble is not None:
            groups += [(1, _SOURCE_WEIGHT * weight) for weight in ensemble.weights + 1e-6]
            trends += [_CARRIED_OVER_VARIANCE, *(_SOURCE_VARIANCE * (ensemble.weights + 1e-6))]
        self._prior = Prior.of(groups, trends)
        self._settings = self._prior.medians

    def points(self, codes: np.ndarray) -> Points:
        inputs, expected = self._pool.inputs(codes), ROUND_BONUS * self._pool.encoding.roundness(codes)
        if self._ensemble is None:
            return Points(inputs, expected)
        z_scores = self._ensemble.z_scores(self._ensemble.look_up(codes))
        mean = z_scores @ self._ensemble.weights
        features = np.concatenate([inputs.features, z_scores], axis=1, dtype=np.float32)
        trends = np.c_[inputs.trends, mean, z_scores - mean[:, None]].astype(np.float32)
        return Points(Inputs(features, trends), expected / 2 + _CARRIED_OVER * mean)

    def fit(self, tried: Points, targets: np.ndarray) -> float:
        """Learns which aspects matter, and returns how well that explains the targets (a log-likelihood)."""
        residuals = targets - (tried.expected - tried.expected.mean())
        self._settings = fit_settings(self._prior, tried.inputs, residuals, self._settings)
        return float(Process(self._prior, self._settings, tried.inputs, residuals).log_likelihood)

    def posterior(self, tried: Points, targets: np.ndarray, best: float) -> "Posterior":
        """Rows of `tried` beyond the targets are still running: each is believed to give what is expected."""
        count, centre = len(targets), tried.expected[: len(targets)].mean()
        residuals = targets - (tried.expected[:count] - centre)
        process = Process(self._prior, self._settings, tried.inputs[:count], residuals)
        if len(tried.expected) > count:
            believed = process.predict(tried.inputs[count:])[0]
            believed = np.minimum(believed, targets.max() - (tried.expected[count:] - centre))
            process = Process(self._prior, self._settings, tried.inputs, np.r_[residuals, believed])
        return Posterior(process, centre, best)


@dataclass(frozen=True)
class Posterior:
    process: Process
    centre: float
    best: float

    def expected_improvement(self, points: Points) -> np.ndarray:
        """The expected improvement on the best run."""
        mean, spread = self.process.predict(points.inputs)
        return expected_improvement(mean + points.expected - self.centre, spread * _EXPLORATION, self.best)

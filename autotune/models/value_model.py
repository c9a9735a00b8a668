"""System 2's posterior: what a quantity would measure for any configuration, given history and own runs.

The job is taken to have the shape of one of its sources, at a level of its own, plus a Gaussian process
on the residuals. Its runs tell which source that is. Everything here is in scores (see `Scale`).
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from autotune.models.ensemble import Ensemble
from autotune.models.gaussian_process import Inputs, Prior, Process, fit_settings
from autotune.models.pool import Pool
from autotune.models.priors import aspect_groups, rows_to_fit
from autotune.models.quantities import Quantity, Scale
from autotune.models.source_model import SourceModel

_LEAST_RUNS_TO_FIT = 5
# With no history: the spread of scores that is assumed until the runs show it.
_USUAL_SPREAD = 0.5
# How far a source's own shape departs from the sources' mean; the rest of their disagreement is residual.
_OWN_SHAPE = 0.7
# The residual that is assumed between two jobs: at no distance, for each unit of it, and for slow runs.
_RESIDUAL, _RESIDUAL_PER_DISTANCE, _RESIDUAL_PER_SCORE = 0.02, 0.04, 0.1
_LEAST_RESIDUAL = 0.01
_DEGREES_OF_FREEDOM, _MOST_WIDENING = 4, 8
# The shares of the residual's variance that like configurations have in common, and that each has alone.
_AMPLITUDE, _OWN_NOISE = 0.6, 0.12


def _scores(
    sources: tuple[SourceModel, ...], quantity: Quantity, scale: Scale, codes: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    found = [s.scores_at(quantity, scale, codes, r) for s, r in zip(sources, rows.T, strict=True)]
    return np.array(found).transpose(1, 2, 0)


@lru_cache(maxsize=32)
def _pool_scores(
    sources: tuple[SourceModel, ...], quantity: Quantity, scale: Scale, pool: Pool
) -> np.ndarray:
    return _scores(sources, quantity, scale, pool.codes, np.array([s.rows_of(pool.ids) for s in sources]).T)


class Forecast:
    """A quantity by history alone: a shape for each source, and the level at which the job will run."""

    def __init__(self, ensemble: Ensemble, quantity: Quantity, scale: Scale, usable: np.ndarray) -> None:
        self._ensemble, self._quantity, self._scale, self._usable = ensemble, quantity, scale, usable
        self._sources = tuple(source for source, ok in zip(ensemble.sources, usable, strict=True) if ok)
        self.weights = (ensemble.weights[usable] + 1e-12) / (ensemble.weights[usable] + 1e-12).sum()
        self._distance = min(float(ensemble.distances[usable] @ self.weights), 4.0)
        # Sources are lined up where it matters: at fast configurations that they really ran.
        on_pool = ensemble.on_pool
        speed = ensemble.speeds(on_pool) @ ensemble.weights
        anchor = (speed / speed.max()) ** 4 * ((on_pool.rows >= 0) @ ensemble.weights + 1e-6)
        self._on_pool = scores, stds = _pool_scores(self._sources, quantity, scale, ensemble.pool)
        anchors = anchor[:, None] / (stds**2 + 0.1**2)
        anchors /= anchors.sum(axis=0)
        levels = anchor @ scores / anchor.sum()
        shape = self._mean(scores - levels, stds)
        self._levels = (anchors * (scores - shape[:, None])).sum(axis=0)
        departures = (anchors * (scores - self._levels - shape[:, None]) ** 2).sum(axis=0)
        self._disagreement = float(departures @ self.weights)
        slope = scale.sign * (quantity.name == "seconds")
        jobs = [source.job for source in self._sources]
        self.level, self.level_spread = ensemble.table.level(ensemble.job, jobs, self._levels, slope)

    def _precisions(self, stds: np.ndarray) -> np.ndarray:
        """For each configuration: a source that ran it counts for more than one that is only predicted."""
        precisions = self.weights / (stds**2 + 0.15**2)
        return precisions / precisions.sum(axis=1, keepdims=True)

    def _mean(self, shapes: np.ndarray, stds: np.ndarray) -> np.ndarray:
        return (self._precisions(stds) * shapes).sum(axis=1)

    def at(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The score expected if the job is like each source, and the standard deviation of the residual."""
        if (found := self._ensemble.pool.find(codes)) is not None:
            scores, stds = self._on_pool[:, found]
        else:
            rows = self._ensemble.look_up(codes).rows[:, self._usable]
            scores, stds = _scores(self._sources, self._quantity, self._scale, codes, rows)
        precisions, shapes = self._precisions(stds), scores - self._levels
        mean = (precisions * shapes).sum(axis=1)
        departures = (shapes - mean[:, None]) / (1 + (stds / 0.15) ** 2)
        seen = ((precisions * departures**2).sum(axis=1) + self._disagreement) / 2
        assumed = _RESIDUAL + _RESIDUAL_PER_DISTANCE * self._distance + _RESIDUAL_PER_SCORE * np.abs(mean)
        # The fewer the sources that count, the less their agreement proves.
        variance = seen + assumed**2 * (precisions**2).sum(axis=1) ** 2 + (precisions * stds**2).sum(axis=1)
        return self.level + mean[:, None] + _OWN_SHAPE * departures, np.sqrt(variance + _LEAST_RESIDUAL**2)


@dataclass(frozen=True)
class _Located:
    inputs: Inputs
    expected: np.ndarray
    spreads: np.ndarray


class ValueModel:
    """`values` are those of the job's own runs at `codes`, with NaN for a failure."""

    def __init__(
        self,
        pool: Pool,
        ensemble: Ensemble | None,
        quantity: Quantity,
        codes: np.ndarray,
        values: np.ndarray,
    ) -> None:
        recorded = [source.values(quantity) for source in ensemble.sources] if ensemble else []
        usable = np.array([not np.isnan(column).all() for column in recorded], dtype=bool)
        self._pool, self.scale = pool, Scale.fitting(quantity, [values, *recorded])
        self._forecast = (
            Forecast(ensemble, quantity, self.scale, usable) if ensemble and usable.any() else None
        )
        scores = self.scale.score(values[~np.isnan(values)])
        rows = rows_to_fit(scores)
        codes, scores = codes[~np.isnan(values)][rows], scores[rows]
        self.informed = self._forecast is not None or len(scores) > 0
        self._centre = scores.mean() if len(scores) else 0.0
        self._spread = math.sqrt(
            (((scores - self._centre) ** 2).sum() + _USUAL_SPREAD**2) / max(len(scores), 1)
        )

        tried = self._locate(codes)
        groups, slopes = aspect_groups(pool.encoding), tried.inputs.trends.shape[1] - 1
        if self._forecast is None:
            prior, weights = Prior.of(groups, [1.0, *[0.5] * slopes], amplitude=1.5, noise=0.01), np.ones(1)
        else:
            trends = [self._forecast.level_spread**2, *[0.1] * slopes]
            prior, weights = (
                Prior.of(groups, trends, amplitude=_AMPLITUDE, noise=_OWN_NOISE),
                self._forecast.weights,
            )
        residuals = (scores[:, None] - tried.expected) / tried.spreads[:, None]
        settings = prior.medians
        if len(scores) >= _LEAST_RUNS_TO_FIT:
            settings = fit_settings(prior, tried.inputs, residuals @ weights)
        self._process = Process(prior, settings, tried.inputs, residuals)
        fits = self._process.log_likelihood
        self.weights = weights * np.exp(fits - fits.max())
        self.weights /= self.weights.sum()
        # As in Student's t: runs that history did not foresee make everything else less sure.
        reduced_chi_square = (_DEGREES_OF_FREEDOM + self._process.chi_square @ self.weights) / (
            _DEGREES_OF_FREEDOM + len(scores)
        )
        self._widening = math.sqrt(np.clip(reduced_chi_square, 1, _MOST_WIDENING**2))

    def _locate(self, codes: np.ndarray) -> _Located:
        """The process works in units of each configuration's own spread, so the level's column is divided."""
        inputs = self._pool.inputs(codes)
        if self._forecast is None:
            return _Located(inputs, np.full((len(codes), 1), self._centre), np.full(len(codes), self._spread))
        expected, spreads = self._forecast.at(codes)
        trends = inputs.trends.copy()
        trends[:, 0] /= spreads
        return _Located(Inputs(inputs.features, trends), expected, spreads)

    def predict(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and standard deviation of what a run of each would score."""
        at = self._locate(codes)
        residuals, spread = self._process.predict(at.inputs)
        means = at.expected + at.spreads[:, None] * residuals
        mean = means @ self.weights
        variance = (
            at.spreads**2 * (spread**2 + self._process.noise) + (means - mean[:, None]) ** 2 @ self.weights
        )
        return mean, self._widening * np.sqrt(variance)

    def sample(self, codes: np.ndarray, count: int) -> np.ndarray:
        """`count` rows, each a way in which all of these could score together. The same rows every time."""
        at = self._locate(codes)
        residuals, covariance = self._process.joint(at.inputs)
        noise = self._process.noise + 1e-6 * np.abs(covariance).max()
        root = self._widening * np.linalg.cholesky(covariance + noise * np.eye(len(codes)))
        like = np.searchsorted(np.cumsum(self.weights), (np.arange(count) + 0.5) / count)
        like = np.minimum(like, len(self.weights) - 1)
        return at.expected.T[like] + at.spreads * (residuals.T[like] + _normals(count, len(codes)) @ root.T)


@lru_cache(maxsize=16)
def _normals(rows: int, columns: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((rows, columns))

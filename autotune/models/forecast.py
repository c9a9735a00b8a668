"""System 1's forecast, as a prior: the job has the shape of a recorded one, at a level of its own.

Notation:
    m, S           configurations, and sources (recorded jobs)
    scores         what each source measured or is predicted to (m, S)
    imputed_stds   the standard deviations of those, which are 0 where they were measured (m, S)
    level          a source's score at the fast configurations; shape: its scores less its level
"""

from functools import lru_cache

import numpy as np

from autotune.models.ensemble import Ensemble
from autotune.models.gaussian_process import Hyperprior, Points
from autotune.models.hyperpriors import group_weights
from autotune.models.pool import Pool
from autotune.models.prior import Located
from autotune.models.quantities import Quantity, Scale
from autotune.models.source_model import SourceModel
from autotune.models.warp import Warp

# How far a source's own shape departs from the sources' mean; the rest of their disagreement is residual.
_OWN_SHAPE = 0.7
# The residual that is assumed between two jobs: at no distance, for each unit of it, and for slow runs.
_RESIDUAL = 0.02
_RESIDUAL_PER_DISTANCE = 0.04
_RESIDUAL_PER_SCORE = 0.1
_LEAST_RESIDUAL = 0.01
# The shares of the residual's variance that like configurations have in common, and that each has alone.
_AMPLITUDE = 0.6
_OWN_NOISE = 0.12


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


class ForecastPrior:
    """A quantity by history alone: a shape for each source, and the level at which the job will run."""

    fitted_parameters = 0

    def __init__(self, ensemble: Ensemble, quantity: Quantity, scale: Scale, usable: np.ndarray) -> None:
        self._ensemble = ensemble
        self._quantity = quantity
        self._scale = scale
        self._usable = usable
        self._sources = tuple(source for source, ok in zip(ensemble.sources, usable, strict=True) if ok)
        self.weights = (ensemble.weights[usable] + 1e-12) / (ensemble.weights[usable] + 1e-12).sum()
        self._distance = min(float(ensemble.distances[usable] @ self.weights), 4.0)
        # Sources are lined up where it matters: at fast configurations that they really ran.
        on_pool = ensemble.on_pool
        speed = ensemble.speeds(on_pool) @ ensemble.weights
        anchor = (speed / speed.max()) ** 4 * ((on_pool.rows >= 0) @ ensemble.weights + 1e-6)
        self._on_pool = scores, imputed_stds = _pool_scores(self._sources, quantity, scale, ensemble.pool)
        anchors = anchor[:, None] / (imputed_stds**2 + 0.1**2)
        anchors /= anchors.sum(axis=0)
        levels = anchor @ scores / anchor.sum()
        shape = self._mean(scores - levels, imputed_stds)
        self._levels = (anchors * (scores - shape[:, None])).sum(axis=0)
        departures = (anchors * (scores - self._levels - shape[:, None]) ** 2).sum(axis=0)
        self._disagreement = float(departures @ self.weights)
        slope = scale.sign * (quantity.name == "seconds")
        jobs = [source.job for source in self._sources]
        self.level, level_std = ensemble.table.level(ensemble.job, jobs, self._levels, slope)
        self.warp = Warp()
        self.widening = 1.0
        self.uses_history = True
        pool = ensemble.pool
        trends = [level_std**2, *[0.1] * (pool.points(pool.codes[:0]).trends.shape[1] - 1)]
        self.hyperprior = Hyperprior.of(
            group_weights(pool.encoding), trends, amplitude=_AMPLITUDE, noise=_OWN_NOISE
        )

    def _precisions(self, imputed_stds: np.ndarray) -> np.ndarray:
        """For each configuration: a source that ran it counts for more than one that is only predicted."""
        precisions = self.weights / (imputed_stds**2 + 0.15**2)
        return precisions / precisions.sum(axis=1, keepdims=True)

    def _mean(self, shapes: np.ndarray, imputed_stds: np.ndarray) -> np.ndarray:
        return (self._precisions(imputed_stds) * shapes).sum(axis=1)

    def locate(self, codes: np.ndarray) -> Located:
        if (found := self._ensemble.pool.find(codes)) is not None:
            scores, imputed_stds = self._on_pool[:, found]
        else:
            rows = self._ensemble.look_up(codes).rows[:, self._usable]
            scores, imputed_stds = _scores(self._sources, self._quantity, self._scale, codes, rows)
        precisions = self._precisions(imputed_stds)
        shapes = scores - self._levels
        mean = (precisions * shapes).sum(axis=1)
        departures = (shapes - mean[:, None]) / (1 + (imputed_stds / 0.15) ** 2)
        seen = ((precisions * departures**2).sum(axis=1) + self._disagreement) / 2
        assumed = _RESIDUAL + _RESIDUAL_PER_DISTANCE * self._distance + _RESIDUAL_PER_SCORE * np.abs(mean)
        # The fewer the sources that count, the less their agreement proves.
        variance = (
            seen + assumed**2 * (precisions**2).sum(axis=1) ** 2 + (precisions * imputed_stds**2).sum(axis=1)
        )
        stds = np.sqrt(variance + _LEAST_RESIDUAL**2)
        points = self._ensemble.pool.points(codes)
        # The process works in units of each one's own standard deviation, so the level's column is divided.
        trends = points.trends.copy()
        trends[:, 0] /= stds
        expected = self.level + mean[:, None] + _OWN_SHAPE * departures
        return Located(Points(points.features, trends), expected, stds)

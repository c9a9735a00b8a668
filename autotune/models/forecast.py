"""The priors of System 2's posterior: System 1's forecast where there is history, and else a flat one.

Notation:
    m, S       configurations, and sources (recorded jobs)
    scores     what each source measured or is predicted to (m, S); stds: 0 where it was measured (m, S)
    level      a source's score at the fast configurations; shape: its scores less its level
    expected   the prior mean if the job is like each source (m, S); a flat prior has one column
    spreads    the prior standard deviation of the job's residual from that (m,)
"""

import math
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Protocol

import numpy as np

from autotune.models.ensemble import Ensemble
from autotune.models.gaussian_process import Inputs, Prior
from autotune.models.pool import Pool
from autotune.models.priors import aspect_groups
from autotune.models.quantities import Metric, Quantity, Scale
from autotune.models.source_model import SourceModel
from autotune.models.warp import Warp, warp_for

# How far a source's own shape departs from the sources' mean; the rest of their disagreement is residual.
_OWN_SHAPE = 0.7
# The residual that is assumed between two jobs: at no distance, for each unit of it, and for slow runs.
_RESIDUAL, _RESIDUAL_PER_DISTANCE, _RESIDUAL_PER_SCORE = 0.02, 0.04, 0.1
_LEAST_RESIDUAL = 0.01
# The shares of the residual's variance that like configurations have in common, and that each has alone.
_AMPLITUDE, _OWN_NOISE = 0.6, 0.12
# With no history: the spread of scores that is assumed until the runs show it.
_USUAL_SPREAD = 0.5
# A search's runs gather, and so vary less than the space does. With less, `tune` stopped on plateaus.
_UNSEEN_SPREAD = 1.25
# The share of the guide's z-score that is expected to carry over, and the variance of that share.
_CARRIED_OVER, _CARRIED_OVER_VARIANCE = 0.6, 0.1
# How much a single source's z-score matters: as a feature of the kernel, and as a trend.
_SOURCE_WEIGHT, _SOURCE_VARIANCE = 0.4, 0.15
# A limit, such as on latency or memory, tends to rise steadily along a knob.
_LIMIT_TREND_VARIANCE = 0.5
# A flat prior's process, chosen as in priors.py. The wide spread of the weights lets a few knobs dominate.
_FLAT_TREND_VARIANCE = 0.03
# For switches and names alone: along numbers, an additive part drew the search to the ends of the ranges.
_ADDITIVE = 0.25
_flat_hyperprior = partial(Prior.of, amplitude=0.6, noise=0.015, weight_spread=1.8, noise_spread=1.5)


@dataclass(frozen=True)
class Located:
    inputs: Inputs
    expected: np.ndarray
    spreads: np.ndarray


class Expectation(Protocol):
    """What is expected of a quantity before the Gaussian process corrects it, in warped scores."""

    warp: Warp
    # The prior probability of each column of `expected`.
    weights: np.ndarray
    hyperprior: Prior
    # How much wider the spreads must be to allow for what few runs cannot have shown.
    widening: float
    uses_history: bool
    fitted_parameters: int

    def locate(self, codes: np.ndarray) -> Located: ...


class Flat:
    """The runs' own mean and spread. It leans to what ranks well in a `guide`, and as the pool does."""

    # The mean, the spread and the warp.
    fitted_parameters = 3

    def __init__(
        self,
        pool: Pool,
        guide: Ensemble | None,
        quantity: Quantity,
        codes: np.ndarray,
        scores: np.ndarray,
        errors: np.ndarray,
    ) -> None:
        is_objective = isinstance(quantity, Metric)
        self._pool, self._guide, self.weights = pool, guide, np.ones(1)
        self.uses_history = guide is not None
        self._leans = isinstance(quantity, Metric) and quantity.is_first
        # A limit is read where it bites, and not at its best, so it is not warped.
        self.warp = warp_for(scores, float(errors.mean())) if is_objective and len(scores) else Warp()
        warped, count = self.warp(scores), max(len(scores), 1)
        self._centre = warped.sum() / count
        squares = ((warped - self._centre) ** 2).sum() + errors @ errors / count
        self._spread = math.sqrt(squares / count) or 1e-6
        self.widening = _UNSEEN_SPREAD * math.hypot(1, _USUAL_SPREAD / self._spread / math.sqrt(count))
        self._centre -= self._spread * self._lean(codes)[1].sum() / count
        groups, slopes = aspect_groups(pool.encoding), pool.inputs(codes[:0]).trends.shape[1] - 1
        trends = [1.0, *[_FLAT_TREND_VARIANCE if is_objective else _LIMIT_TREND_VARIANCE] * slopes]
        additive = [_ADDITIVE * (aspect.kind == "name") for aspect in pool.encoding.aspects]
        if guide is not None:
            additive += [0.0] * len(guide.weights)
            groups += [(1, _SOURCE_WEIGHT * weight) for weight in guide.weights + 1e-6]
            trends += [_CARRIED_OVER_VARIANCE, *(_SOURCE_VARIANCE * (guide.weights + 1e-6))]
        self.hyperprior = _flat_hyperprior(groups, trends, additive=additive)

    def _lean(self, codes: np.ndarray) -> tuple[Inputs, np.ndarray]:
        """The process's inputs, and how many standard deviations above the mean each is expected."""
        inputs, lean = self._pool.inputs(codes), self._leans * self._pool.lean(codes)
        if self._guide is None:
            return inputs, lean
        z_scores = self._guide.z_scores(self._guide.look_up(codes))
        mean = z_scores @ self._guide.weights
        features = np.concatenate([inputs.features, z_scores], axis=1, dtype=np.float32)
        trends = np.c_[inputs.trends, mean, z_scores - mean[:, None]].astype(np.float32)
        return Inputs(features, trends), lean / 2 + _CARRIED_OVER * mean

    def locate(self, codes: np.ndarray) -> Located:
        inputs, lean = self._lean(codes)
        return Located(
            inputs, (self._centre + self._spread * lean)[:, None], np.full(len(codes), self._spread)
        )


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

    fitted_parameters = 0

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
        self.level, level_spread = ensemble.table.level(ensemble.job, jobs, self._levels, slope)
        self.warp, self.widening, self.uses_history, pool = Warp(), 1.0, True, ensemble.pool
        trends = [level_spread**2, *[0.1] * (pool.inputs(pool.codes[:0]).trends.shape[1] - 1)]
        self.hyperprior = Prior.of(
            aspect_groups(pool.encoding), trends, amplitude=_AMPLITUDE, noise=_OWN_NOISE
        )

    def _precisions(self, stds: np.ndarray) -> np.ndarray:
        """For each configuration: a source that ran it counts for more than one that is only predicted."""
        precisions = self.weights / (stds**2 + 0.15**2)
        return precisions / precisions.sum(axis=1, keepdims=True)

    def _mean(self, shapes: np.ndarray, stds: np.ndarray) -> np.ndarray:
        return (self._precisions(stds) * shapes).sum(axis=1)

    def locate(self, codes: np.ndarray) -> Located:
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
        spreads, inputs = np.sqrt(variance + _LEAST_RESIDUAL**2), self._ensemble.pool.inputs(codes)
        # The process works in units of each configuration's own spread, so the level's column is divided.
        trends = inputs.trends.copy()
        trends[:, 0] /= spreads
        expected = self.level + mean[:, None] + _OWN_SHAPE * departures
        return Located(Inputs(inputs.features, trends), expected, spreads)

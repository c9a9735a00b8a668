"""System 2's posterior: what a quantity would measure for any configuration, given history and own runs.

The job is taken to have the shape of one of its sources, at a level of its own, plus a Gaussian process on
the residuals. Its runs tell which source that is.

Notation:
    n, m, S     observed configurations, queried ones, and sources
    score       a value on a scale where higher is better and 0.05 is about 5% (`Scale`)
    warped      a score after the prior's `Warp`. Means, standard deviations and samples are in these
    errors      the standard error of each observed score (n,)
    ceilings    for a configuration that was only pruned, the most that it can score (n,)
    residuals   (warped - expected) / the prior's standard deviations, which the process models (n, S)
    weights     the posterior probability of each source (S,)
"""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Protocol

import numpy as np
from scipy.special import log_ndtr

from autotune.models.gaussian_process import Process, fit_hyperparameters
from autotune.models.hyperpriors import rows_to_fit
from autotune.models.prior import Prior
from autotune.models.quantities import Scale
from autotune.models.warp import Warp

_DEGREES_OF_FREEDOM = 4
_MOST_WIDENING = 8


@dataclass(frozen=True)
class Data:
    """A job's own observations of a quantity, with a row for each configuration. NaN is for none."""

    codes: np.ndarray
    values: np.ndarray
    errors: np.ndarray
    # A value that a pruned configuration cannot beat.
    bounds: np.ndarray


class Model(Protocol):
    """A posterior over one quantity."""

    scale: Scale
    warp: Warp
    # Whether it knows anything, and whether it rests on history.
    informed: bool
    uses_history: bool

    @property
    def ranking(self) -> "Model":
        """The same evidence under the prior that best tells good configurations apart; often itself."""

    @property
    def without_history(self) -> "Model":
        """The same evidence under a prior that expects nothing from history's results; often itself."""

    @property
    def observed(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and standard deviation of each row of the data, less its noise; NaN for a failure."""

    def predict(self, codes: np.ndarray, *, widened: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """Means and standard deviations. Widened ones are calibrated.

        The others are for choosing a run: they hold only what other runs could teach, in any unit of value.
        """

    def sample(self, codes: np.ndarray, count: int) -> np.ndarray:
        """`count` posterior samples of all of these together, a row each. The same rows every time."""

    def expecting(self, codes: np.ndarray) -> "Model":
        """As if these, which are still running, had given what is expected (the kriging believer)."""


class Fitter(Protocol):
    def fit(self, data: Data) -> Model: ...


class Posterior:
    """The prior conditioned on the data. With `fit_steps`, the `hyperparameters` are where a fit starts."""

    def __init__(
        self, prior: Prior, scale: Scale, data: Data, hyperparameters: np.ndarray | None, fit_steps: int
    ) -> None:
        self._prior = prior
        self.scale = scale
        self.warp = prior.warp
        self.uses_history = prior.uses_history
        # The fitter says how to make the same posterior under its other priors.
        self.make_ranking: Callable[[], Posterior] | None = None
        self.make_without_history: Callable[[], Posterior] | None = None
        scores = scale.score(data.values)
        self._warped, self._errors = self.warp(scores), data.errors * self.warp.slope(scores)
        self._codes = data.codes
        known = np.flatnonzero(~np.isnan(scores))
        self._rows = known[rows_to_fit(scores[known])]
        self.informed = not prior.fitted_parameters or len(known) > 0
        self.hyperparameters = prior.hyperprior.medians if hyperparameters is None else hyperparameters
        self._condition(fit_steps)
        self.log_likelihood = self._log_evidence + float(np.log(self.warp.slope(scores[self._rows])).sum())
        # What the prior took from these same runs flatters it (as in the Bayesian information criterion).
        self.log_likelihood -= prior.fitted_parameters * math.log(max(len(self._rows), 1)) / 2
        if len(pruned := np.flatnonzero(~np.isnan(data.bounds))):
            self._impute(pruned, self.warp(scale.score(data.bounds[pruned])))

    @property
    def ranking(self) -> "Posterior":
        return self.make_ranking() if self.make_ranking else self

    @property
    def without_history(self) -> "Posterior":
        return self.make_without_history() if self.make_without_history else self

    def _condition(self, fit_steps: int = 0) -> None:
        prior = self._prior
        rows = self._rows
        self._at = at = prior.locate(self._codes[rows])
        residuals = (self._warped[rows, None] - at.expected) / at.stds[:, None]
        errors = self._errors[rows] / at.stds
        if fit_steps:
            self.hyperparameters = fit_hyperparameters(
                prior.hyperprior,
                at.points,
                residuals @ prior.weights,
                self.hyperparameters,
                errors,
                fit_steps,
            )
        self._process = Process(prior.hyperprior, self.hyperparameters, at.points, residuals, errors)
        fits = self._process.log_likelihood
        self._weights = prior.weights * np.exp(fits - fits.max())
        self._weights /= self._weights.sum()
        # As in Student's t: runs that the prior did not foresee make everything else less sure.
        freedom = _DEGREES_OF_FREEDOM + len(rows)
        variance = (_DEGREES_OF_FREEDOM + self._process.chi_square @ self._weights) / freedom
        self._widening = math.sqrt(np.clip(variance, 1, _MOST_WIDENING**2))
        self._log_evidence = float(
            -(self._process.log_determinant + freedom * math.log(variance)) / 2 - np.log(at.stds).sum()
        )

    def _impute(self, rows: np.ndarray, ceilings: np.ndarray) -> None:
        """A pruned configuration is taken to score the mean of its prediction, cut off at its ceiling."""
        mean, std = self.predict(self._codes[rows], widened=False)
        cut = np.clip((ceilings - mean) / std, -30, 30)
        hazard = np.exp(-(cut**2) / 2 - log_ndtr(cut)) / math.sqrt(2 * math.pi)
        self._warped[rows] = np.minimum(mean - std * hazard, ceilings)
        self._errors[rows] = 0
        known = np.flatnonzero(~np.isnan(self._warped))
        self._rows = known[rows_to_fit(self._warped[known])]
        self._condition()

    def expecting(self, codes: np.ndarray) -> "Posterior":
        believed = self.predict(codes)[0]
        if len(self._rows):
            believed = np.minimum(believed, self._warped[self._rows].max())
        other = copy.copy(self)
        other._rows = np.r_[self._rows, len(self._codes) + np.arange(len(codes))]
        other._codes = np.r_[self._codes, codes]
        other._warped = np.r_[self._warped, believed]
        other._errors = np.r_[self._errors, np.zeros(len(codes))]
        other._condition()
        return other

    @cached_property
    def observed(self) -> tuple[np.ndarray, np.ndarray]:
        mean = self._warped.copy()
        variance = self._errors**2
        rows = self._rows
        solved, precision = self._process.solved()
        noise = variance[rows] / self._at.stds**2
        mean[rows] -= self._at.stds * noise * (solved @ self._weights)
        variance[rows] *= np.maximum(1 - noise * precision, 0)
        return mean, np.sqrt(variance)

    def predict(self, codes: np.ndarray, *, widened: bool = True) -> tuple[np.ndarray, np.ndarray]:
        at = self._prior.locate(codes)
        residuals, std = self._process.predict(at.points)
        means = at.expected + at.stds[:, None] * residuals
        mean = means @ self._weights
        own = self._process.noise if widened else 0
        variance = at.stds**2 * (std**2 + own) + (means - mean[:, None]) ** 2 @ self._weights
        return mean, self._widening * (self._prior.widening if widened else 1) * np.sqrt(variance)

    def sample(self, codes: np.ndarray, count: int) -> np.ndarray:
        at = self._prior.locate(codes)
        residuals, covariance = self._process.joint(at.points)
        noise = self._process.noise + 1e-6 * np.abs(covariance).max()
        root = (
            self._widening
            * self._prior.widening
            * np.linalg.cholesky(covariance + noise * np.eye(len(codes)))
        )
        like = np.searchsorted(np.cumsum(self._weights), (np.arange(count) + 0.5) / count)
        like = np.minimum(like, len(self._weights) - 1)
        return at.expected.T[like] + at.stds * (residuals.T[like] + _normals(count, len(codes)) @ root.T)


@lru_cache(maxsize=16)
def _normals(rows: int, columns: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((rows, columns))

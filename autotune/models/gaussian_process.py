"""A Gaussian process that learns how much each group of a configuration's features matters.

Notation:
    n, m      observed and queried configurations
    x         features, in groups of columns (n, F); t: trend columns (n, T)
    k(a, b)   amplitude * (exp(-sum of weight * |x_a - x_b|^2) + sum of additive * weight * x_a . x_b)
              + sum of variance * t_a * t_b, where the first two sums are over the groups
    additive  for each group, how much of its effect is the same whatever the others are; it is not fitted
    noise     the variance that each configuration has alone, which no repeat removes (the nugget)
    errors    the known standard error of each target, which repeats do shrink (n,)
    K         k + diag(noise + errors^2), over the observed (n, n)

The hyperparameters are the weights, trend variances, amplitude and noise. Each has a log-normal prior.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autotune.models.algebra import JITTER, Factor

FIT_STEPS = 24
# Of the gradient descent, in the hyperprior's standard deviations.
_LEARNING_RATE = 0.4
_LONGEST_STEP = 0.5
# The share of the earlier gradients' size that the preconditioner keeps at each step.
_MEMORY = 0.8
_AMPLITUDE_STD = 0.6


@dataclass(frozen=True)
class Points:
    features: np.ndarray
    trends: np.ndarray

    def __getitem__(self, rows: np.ndarray | slice | list[int]) -> "Points":
        return Points(self.features[rows], self.trends[rows])


@dataclass(frozen=True)
class Hyperprior:
    """The median of each hyperparameter, and the standard deviation of its logarithm.

    They stand in this order: the groups' weights, the trends' variances, the amplitude and the noise.
    """

    columns: np.ndarray
    medians: np.ndarray
    stds: np.ndarray
    additive: np.ndarray

    @classmethod
    def of(
        cls,
        groups: Sequence[tuple[int, float]],
        trends: Sequence[float],
        amplitude: float = 1.0,
        noise: float = 0.02,
        *,
        additive: Sequence[float] | float = 0.0,
        weight_std: float = 1.0,
        noise_std: float = 1.0,
    ) -> "Hyperprior":
        """`groups` are (number of columns, median weight); `trends` are median variances."""
        medians = np.array([*(weight for _, weight in groups), *trends, amplitude, noise])
        stds = np.ones(len(medians))
        stds[: len(groups)] = weight_std
        stds[-2:] = (_AMPLITUDE_STD, noise_std)
        columns = np.array([columns for columns, _ in groups], dtype=int)
        return cls(columns, medians, stds, np.broadcast_to(additive, len(groups)))


def fit_hyperparameters(
    prior: Hyperprior,
    points: Points,
    targets: np.ndarray,
    start: np.ndarray | None = None,
    errors: np.ndarray | float = 0.0,
    steps: int = FIT_STEPS,
) -> np.ndarray:
    """Steps towards the most probable hyperparameters, by preconditioned gradient descent."""
    groups = len(prior.columns)
    count = len(targets)
    group_of = np.repeat(np.arange(groups), prior.columns)
    features = points.features.astype(float)
    trends = points.trends.astype(float)
    squares = features**2
    centre = np.log(prior.medians)

    def gradient_at(deviations: np.ndarray) -> np.ndarray:
        """Of the negative log-likelihood."""
        hyperparameters = np.exp(centre + deviations * prior.stds)
        weighted = features * hyperparameters[group_of]
        additive = hyperparameters[-2] * prior.additive[group_of]
        lengths = squares @ hyperparameters[group_of]
        smooth = hyperparameters[-2] * np.exp(2 * weighted @ features.T - lengths - lengths[:, None])
        signal = smooth + (weighted * additive) @ features.T
        covariance = (
            signal
            + (trends * hyperparameters[groups:-2]) @ trends.T
            + (hyperparameters[-1] + errors**2) * np.eye(count)
        )
        slope = Factor(covariance).likelihood_gradient(targets)
        pull = 2 * slope * smooth
        by_column = ((pull @ features + slope @ features * additive) * features).sum(axis=0)
        by_column -= pull.sum(axis=0) @ squares
        gradient = np.concatenate(
            [
                np.bincount(group_of, by_column, groups),
                ((slope @ trends) * trends).sum(axis=0),
                [(slope * signal).sum() / hyperparameters[-2], np.trace(slope)],
            ]
        )
        return gradient * hyperparameters * prior.stds

    deviations = np.zeros(len(centre)) if start is None else (np.log(start) - centre) / prior.stds
    curvature = np.ones(len(centre))
    for _ in range(steps):
        gradient = gradient_at(deviations)
        curvature = _MEMORY * curvature + (1 - _MEMORY) * (1 + 2 * np.abs(gradient))
        deviations -= np.clip(
            _LEARNING_RATE * (gradient + deviations) / curvature, -_LONGEST_STEP, _LONGEST_STEP
        )
    return np.exp(centre + deviations * prior.stds)


class Process:
    """The posterior, less the noise. `targets` may have several columns, which share the kernel."""

    def __init__(
        self,
        prior: Hyperprior,
        hyperparameters: np.ndarray,
        points: Points,
        targets: np.ndarray,
        errors: np.ndarray | float = 0.0,
    ) -> None:
        groups = len(prior.columns)
        self._weights = np.repeat(hyperparameters[:groups], prior.columns)
        self._variances = hyperparameters[groups:-2]
        self.amplitude = float(hyperparameters[-2])
        self.noise = float(hyperparameters[-1])
        self._points = points
        self._additive = self.amplitude * self._weights * np.repeat(prior.additive, prior.columns)
        noise = (self.noise + errors**2) * np.eye(len(targets))
        self._factor = Factor(self._kernel(points, points) + noise)
        self._targets = targets
        self._whitened = self._factor.whiten(targets)

    @property
    def log_determinant(self) -> float:
        """Of K."""
        return self._factor.log_determinant

    @property
    def log_likelihood(self) -> np.ndarray:
        """Of each column of the targets, up to a constant that depends only on their number."""
        return -(self.log_determinant + self.chi_square) / 2

    def solved(self) -> tuple[np.ndarray, np.ndarray]:
        """K^-1 targets, and the diagonal of K^-1."""
        return self._factor.solve(self._targets), self._factor.inverse_diagonal

    @property
    def chi_square(self) -> np.ndarray:
        """Of each column of the targets; about their number if they are as expected."""
        return (self._whitened**2).sum(axis=0)

    def _kernel(self, a: Points, b: Points, precision: type[np.floating] = np.float64) -> np.ndarray:
        weights = self._weights.astype(precision)
        left = a.features.astype(precision, copy=False)
        right = b.features.astype(precision, copy=False)
        kernel = (2 * left * weights) @ right.T
        kernel -= (left**2 @ weights - precision(np.log(self.amplitude)))[:, None]
        kernel -= right**2 @ weights
        np.exp(kernel, out=kernel)
        if self._additive.any():
            kernel += (left * self._additive.astype(precision)) @ right.T
        kernel += (a.trends * self._variances).astype(precision) @ b.trends.astype(precision, copy=False).T
        return kernel

    def predict(self, points: Points) -> tuple[np.ndarray, np.ndarray]:
        """Means and standard deviations. Single precision halves the cost of scoring a whole space."""
        reach = self._factor.whiten(self._kernel(self._points, points, np.float32))
        variance = self.amplitude + points.trends**2 @ self._variances - np.einsum("ij,ij->j", reach, reach)
        if self._additive.any():
            variance += points.features**2 @ self._additive.astype(np.float32)
        return (reach.T @ self._whitened.astype(np.float32)).astype(float), np.sqrt(
            np.maximum(variance, JITTER)
        )

    def joint(self, points: Points) -> tuple[np.ndarray, np.ndarray]:
        """Means and their covariance."""
        reach = self._factor.whiten(self._kernel(self._points, points))
        return reach.T @ self._whitened, self._kernel(points, points) - reach.T @ reach

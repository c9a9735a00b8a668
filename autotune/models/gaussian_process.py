"""A Gaussian process that learns how much each aspect of a configuration matters.

Notation:
    n, m      observed and queried configurations
    x         features, in groups of columns (n, F); t: trend columns (n, T)
    k(a, b)   amplitude * (exp(-sum of weight * |x_a - x_b|^2) + sum of additive * weight * x_a . x_b)
              + sum of variance * t_a * t_b, where the first two sums are over the groups
    additive  for each group, how much of its effect is the same whatever the others are; it is not fitted
    noise     the variance that each configuration has alone, which no repeat removes (the nugget)
    errors    the known standard error of each target, which repeats do shrink (n,)
    K         k + diag(noise + errors^2), over the observed (n, n)

The settings (hyperparameters) are the weights, trend variances, amplitude and noise. Each has a log-normal
prior.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

_JITTER = 1e-6
FIT_STEPS = 24
# Of the descent, in the prior's standard deviations: the rate, the longest step, and the memory of gradients.
_RATE, _LONGEST_STEP, _MEMORY = 0.4, 0.5, 0.8
_AMPLITUDE_SPREAD = 0.6


@dataclass(frozen=True)
class Inputs:
    features: np.ndarray
    trends: np.ndarray

    def __getitem__(self, rows: np.ndarray | slice | list[int]) -> "Inputs":
        return Inputs(self.features[rows], self.trends[rows])


@dataclass(frozen=True)
class Prior:
    """The median and log-spread of each setting: group weights, trend variances, amplitude, noise."""

    columns: np.ndarray
    medians: np.ndarray
    spreads: np.ndarray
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
        weight_spread: float = 1.0,
        noise_spread: float = 1.0,
    ) -> "Prior":
        """`groups` are (number of columns, median weight); `trends` are median variances."""
        medians = np.array([*(weight for _, weight in groups), *trends, amplitude, noise])
        spreads = np.ones(len(medians))
        spreads[: len(groups)], spreads[-2:] = weight_spread, (_AMPLITUDE_SPREAD, noise_spread)
        columns = np.array([columns for columns, _ in groups], dtype=int)
        return cls(columns, medians, spreads, np.broadcast_to(additive, len(groups)))


def _inverse_root(covariance: np.ndarray) -> np.ndarray:
    """The inverse of the Cholesky factor."""
    if not len(covariance):
        return covariance
    jitter = _JITTER
    while True:
        root, failed = lapack.dpotrf(covariance + jitter * np.eye(len(covariance)), lower=True)
        if not failed or jitter > 1:
            return lapack.dtrtri(root, lower=True)[0]
        jitter *= 100


def fit_settings(
    prior: Prior,
    inputs: Inputs,
    targets: np.ndarray,
    start: np.ndarray | None = None,
    errors: np.ndarray | float = 0.0,
    steps: int = FIT_STEPS,
) -> np.ndarray:
    """Steps towards the most probable settings, in the order of `Prior`, by preconditioned descent."""
    groups, count = len(prior.columns), len(targets)
    group_of = np.repeat(np.arange(groups), prior.columns)
    features, trends = inputs.features.astype(float), inputs.trends.astype(float)
    squares, centre = features**2, np.log(prior.medians)

    def gradient_at(deviations: np.ndarray) -> np.ndarray:
        """Of the negative log-likelihood."""
        settings = np.exp(centre + deviations * prior.spreads)
        weighted, additive = features * settings[group_of], settings[-2] * prior.additive[group_of]
        lengths = squares @ settings[group_of]
        smooth = settings[-2] * np.exp(2 * weighted @ features.T - lengths - lengths[:, None])
        signal = smooth + (weighted * additive) @ features.T
        covariance = (
            signal + (trends * settings[groups:-2]) @ trends.T + (settings[-1] + errors**2) * np.eye(count)
        )
        root = _inverse_root(covariance)
        inverse = root.T @ root
        solved = inverse @ targets
        slope = (inverse - np.outer(solved, solved)) / 2
        pull = 2 * slope * smooth
        by_column = ((pull @ features + slope @ features * additive) * features).sum(axis=0)
        by_column -= pull.sum(axis=0) @ squares
        gradient = np.concatenate(
            [
                np.bincount(group_of, by_column, groups),
                ((slope @ trends) * trends).sum(axis=0),
                [(slope * signal).sum() / settings[-2], np.trace(slope)],
            ]
        )
        return gradient * settings * prior.spreads

    deviations = np.zeros(len(centre)) if start is None else (np.log(start) - centre) / prior.spreads
    curvature = np.ones(len(centre))
    for _ in range(steps):
        gradient = gradient_at(deviations)
        curvature = _MEMORY * curvature + (1 - _MEMORY) * (1 + 2 * np.abs(gradient))
        deviations -= np.clip(_RATE * (gradient + deviations) / curvature, -_LONGEST_STEP, _LONGEST_STEP)
    return np.exp(centre + deviations * prior.spreads)


class Process:
    """The posterior, less the noise. `targets` may have several columns, which share the kernel."""

    def __init__(
        self,
        prior: Prior,
        settings: np.ndarray,
        inputs: Inputs,
        targets: np.ndarray,
        errors: np.ndarray | float = 0.0,
    ) -> None:
        groups = len(prior.columns)
        self._weights = np.repeat(settings[:groups], prior.columns)
        self._variances = settings[groups:-2]
        self.amplitude, self.noise = float(settings[-2]), float(settings[-1])
        self._inputs = inputs
        self._additive = self.amplitude * self._weights * np.repeat(prior.additive, prior.columns)
        self._root = _inverse_root(
            self._kernel(inputs, inputs) + (self.noise + errors**2) * np.eye(len(targets))
        )
        self._whitened = self._root @ targets

    @property
    def log_determinant(self) -> float:
        """Of K."""
        return float(-2 * np.log(np.diag(self._root)).sum())

    @property
    def log_likelihood(self) -> np.ndarray:
        """Of each column of the targets, up to a constant that depends only on their number."""
        return -(self.log_determinant + self.chi_square) / 2

    def solved(self) -> tuple[np.ndarray, np.ndarray]:
        """K^-1 targets, and the diagonal of K^-1."""
        return self._root.T @ self._whitened, (self._root**2).sum(axis=0)

    @property
    def chi_square(self) -> np.ndarray:
        """Of each column of the targets; about their number if they are as expected."""
        return (self._whitened**2).sum(axis=0)

    def _kernel(self, a: Inputs, b: Inputs, precision: type[np.floating] = np.float64) -> np.ndarray:
        weights = self._weights.astype(precision)
        left, right = a.features.astype(precision, copy=False), b.features.astype(precision, copy=False)
        kernel = (2 * left * weights) @ right.T
        kernel -= (left**2 @ weights - precision(np.log(self.amplitude)))[:, None]
        kernel -= right**2 @ weights
        np.exp(kernel, out=kernel)
        if self._additive.any():
            kernel += (left * self._additive.astype(precision)) @ right.T
        kernel += (a.trends * self._variances).astype(precision) @ b.trends.astype(precision, copy=False).T
        return kernel

    def predict(self, inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
        """Means and standard deviations. Single precision halves the cost of scoring a whole space."""
        reach = self._root.astype(np.float32) @ self._kernel(self._inputs, inputs, np.float32)
        variance = self.amplitude + inputs.trends**2 @ self._variances - np.einsum("ij,ij->j", reach, reach)
        if self._additive.any():
            variance += inputs.features**2 @ self._additive.astype(np.float32)
        return (reach.T @ self._whitened.astype(np.float32)).astype(float), np.sqrt(
            np.maximum(variance, _JITTER)
        )

    def joint(self, inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
        """Means and their covariance."""
        reach = self._root @ self._kernel(self._inputs, inputs)
        return reach.T @ self._whitened, self._kernel(inputs, inputs) - reach.T @ reach

"""The linear algebra that every Gaussian process here shares.

Notation:
    K        the covariance of n observations, noise included (n, n)
    cross    the covariance of those with m other points (n, m)
    y        the observations, less their prior mean (n,), or several columns of them
"""

import math

import numpy as np
from scipy.linalg import lapack
from scipy.special import ndtr

JITTER = 1e-6


class Factor:
    """The inverse of K's Cholesky factor.

    With w = whiten(y) and r = whiten(cross), the posterior mean is r'w and the prior covariance loses r'r.
    """

    def __init__(self, covariance: np.ndarray) -> None:
        self.inverse_root = _inverse_root(covariance)

    def whiten(self, columns: np.ndarray) -> np.ndarray:
        """Keeps the precision of `columns`."""
        return self.inverse_root.astype(columns.dtype, copy=False) @ columns

    def solve(self, y: np.ndarray) -> np.ndarray:
        """K^-1 y."""
        return self.inverse_root.T @ self.whiten(y)

    @property
    def inverse_diagonal(self) -> np.ndarray:
        """The diagonal of K^-1."""
        return (self.inverse_root**2).sum(axis=0)

    @property
    def log_determinant(self) -> float:
        """Of K."""
        return float(-2 * np.log(np.diag(self.inverse_root)).sum())

    def negative_log_likelihood(self, y: np.ndarray) -> float:
        """Up to a constant that depends only on n."""
        return float((self.whiten(y) ** 2).sum() + self.log_determinant) / 2

    def likelihood_gradient(self, y: np.ndarray) -> np.ndarray:
        """The derivative of the negative log-likelihood by each entry of K."""
        inverse = self.inverse_root.T @ self.inverse_root
        solved = inverse @ y
        return (inverse - np.outer(solved, solved)) / 2

    def append(self, cross: np.ndarray, variance: float) -> None:
        """Adds one observation, which costs far less than factorising anew."""
        whitened = self.whiten(cross)
        std = math.sqrt(max(variance - whitened @ whitened, JITTER))
        row = np.append(-whitened @ self.inverse_root, 1) / std
        grown = np.zeros((len(row), len(row)))
        grown[:-1, :-1] = self.inverse_root
        grown[-1] = row
        self.inverse_root = grown


def _inverse_root(covariance: np.ndarray) -> np.ndarray:
    if not len(covariance):
        return covariance
    jitter = JITTER
    while True:
        root, failed = lapack.dpotrf(covariance + jitter * np.eye(len(covariance)), lower=True)
        if not failed or jitter > 1:
            return lapack.dtrtri(root, lower=True)[0]
        jitter *= 100


def expected_improvement(mean: np.ndarray, std: np.ndarray, best: np.ndarray | float) -> np.ndarray:
    """The mean of max(x - best, 0), for a normally distributed x."""
    z = np.maximum((mean - best) / std, -30)
    return std * (z * ndtr(z) + np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi))

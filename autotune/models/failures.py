"""The risk that a configuration fails, modelled apart from its speed.

Notation:
    failed      1 or 0 for each observed configuration (n,)
    expected    the risk by history, or else the job's own rate of failures
    residuals   failed - expected, which a Gaussian process models (n,)
"""

import numpy as np

from autotune.models.ensemble import Ensemble
from autotune.models.gaussian_process import Process, fit_hyperparameters
from autotune.models.hyperpriors import is_due_a_fit, plain_hyperprior, rows_to_fit
from autotune.models.pool import Pool

# With no history, runs are taken to fail this often, with the weight of a few runs.
_USUAL_RISK = 0.1
_USUAL_RUNS = 4
_LEAST_RUNS_TO_FIT = 8
_STD = 0.4


class FailureModel:
    """Gives each configuration's risk of failure. It keeps its hyperparameters from one fit to the next."""

    def __init__(self, pool: Pool, history: Ensemble | None) -> None:
        self._pool = pool
        self._history = history
        self._hyperparameters: np.ndarray | None = None
        self._process: Process | None = None
        self._fitted_at = 0
        self._usual = _USUAL_RISK

    def _expected(self, codes: np.ndarray) -> np.ndarray:
        return (
            self._history.risk(self._history.look_up(codes))
            if self._history
            else np.full(len(codes), self._usual)
        )

    def fit(self, codes: np.ndarray, failed: np.ndarray) -> None:
        self._usual = (failed.sum() + _USUAL_RISK * _USUAL_RUNS) / (len(failed) + _USUAL_RUNS)
        residuals = failed - self._expected(codes)
        self._process = None
        if not failed.any() and not (residuals < -0.3).any():
            return
        rows = rows_to_fit(np.abs(residuals))
        points = self._pool.points(codes[rows])
        targets = residuals[rows] / _STD
        prior = plain_hyperprior(self._pool.encoding, points, 0.5)
        if len(rows) >= _LEAST_RUNS_TO_FIT and is_due_a_fit(len(failed), self._fitted_at):
            self._hyperparameters = fit_hyperparameters(prior, points, targets)
            self._fitted_at = len(failed)
        self._process = Process(
            prior, prior.medians if self._hyperparameters is None else self._hyperparameters, points, targets
        )

    def risk(self, codes: np.ndarray) -> np.ndarray:
        risk = self._expected(codes)
        if self._process is None:
            return risk
        change = _STD * self._process.predict(self._pool.points(codes))[0]
        return np.where(risk < 1, np.clip(risk + change, 0.02, 0.98), 1.0)

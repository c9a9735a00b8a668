"""The risk that a configuration fails, modelled apart from its speed."""

import numpy as np

from autotune.models.gaussian_process import Process, fit_settings
from autotune.models.pool import Pool
from autotune.models.priors import plain_prior, rows_to_fit

# With no history, runs are taken to fail this often, with the weight of a few runs.
_USUAL_RISK, _USUAL_RUNS = 0.1, 4
_LEAST_RUNS_TO_FIT = 8
_SPREAD = 0.4


def failure_risk(
    pool: Pool,
    tried: np.ndarray,
    failed: np.ndarray,
    codes: np.ndarray,
    by_history: tuple[np.ndarray, ...] | None,
) -> np.ndarray:
    """For `codes`, after the runs at `tried`. `by_history` holds history's risks for both."""
    usual = (failed.sum() + _USUAL_RISK * _USUAL_RUNS) / (len(failed) + _USUAL_RUNS)
    before, risk = by_history or (np.full(len(tried), usual), np.full(len(codes), usual))
    residuals = failed - before
    if failed.any() or (residuals < -0.3).any():
        rows = rows_to_fit(np.abs(residuals))
        inputs, targets = pool.inputs(tried[rows]), residuals[rows] / _SPREAD
        prior = plain_prior(pool.encoding, inputs, 0.5)
        settings = fit_settings(prior, inputs, targets) if len(rows) >= _LEAST_RUNS_TO_FIT else prior.medians
        change = _SPREAD * Process(prior, settings, inputs, targets).predict(pool.inputs(codes))[0]
        risk = np.where(risk < 1, np.clip(risk + change, 0.02, 0.98), 1.0)
    return risk

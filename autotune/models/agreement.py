"""How well a proxy agrees with the real input, by the configurations that ran on both.

Notation:
    real, proxy    the scores of those configurations on each input, less their mean (n,)

Two hypotheses are weighed. If the inputs agree, real = slope * proxy + residual, with a slope near 1. If they
do not, the real scores vary by themselves. Configurations that tie on both inputs fit either, and so
prove little.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, logsumexp

from autotune.models.settings import SETTINGS

_SLOPE_STD = 0.35
# Under each hypothesis, the residual's standard deviation is as likely any of these. 0.05 is about 5%.
_RESIDUAL_STDS_IF_AGREEING = (0.05, 0.12, 0.3)
_RESIDUAL_STDS_IF_NOT = (0.06, 0.3, 0.9)
_LEAST_PAIRS_TO_CORRELATE = 3


@dataclass(frozen=True)
class PairedScores:
    """Each configuration's score on both inputs. That of a run which was cut short is the most it can be."""

    real: np.ndarray
    proxy: np.ndarray
    real_is_bound: np.ndarray
    proxy_is_bound: np.ndarray

    def _completed(self) -> tuple[np.ndarray, np.ndarray]:
        """A bound gives way to what the other input's score suggests, where that lies beyond it."""
        finished = ~self.real_is_bound & ~self.proxy_is_bound
        usable = ~(self.real_is_bound & self.proxy_is_bound)
        real = self.real
        proxy = self.proxy
        if finished.any():
            offset = (real - proxy)[finished].mean()
            real = np.where(self.real_is_bound, np.minimum(self.real, self.proxy + offset), real)
            proxy = np.where(self.proxy_is_bound, np.minimum(self.proxy, self.real - offset), proxy)
        return real[usable], proxy[usable]

    def trust(self) -> float:
        """The probability that the two inputs agree."""
        real, proxy = self._completed()
        if len(real) < 2:
            return SETTINGS.proxy_prior_trust
        real = real - real.mean()
        proxy = proxy - proxy.mean()
        agreeing = [
            _log_likelihood(real - proxy, _SLOPE_STD * proxy, std) for std in _RESIDUAL_STDS_IF_AGREEING
        ]
        unrelated = [_log_likelihood(real, 0 * proxy, std) for std in _RESIDUAL_STDS_IF_NOT]
        return float(expit(logit(SETTINGS.proxy_prior_trust) + logsumexp(agreeing) - logsumexp(unrelated)))

    def correlation(self) -> float | None:
        """Pearson's, of the scores; None with too few of them, or if either input's are all the same."""
        real, proxy = self._completed()
        if len(real) < _LEAST_PAIRS_TO_CORRELATE or not np.ptp(real) or not np.ptp(proxy):
            return None
        return float(np.corrcoef(real, proxy)[0, 1])


def _log_likelihood(residuals: np.ndarray, direction: np.ndarray, std: float) -> float:
    """Of centred residuals with the covariance std^2 I + direction direction', up to a constant."""
    variance_along = std**2 + direction @ direction
    chi_square = (residuals @ residuals - (residuals @ direction) ** 2 / variance_along) / std**2
    # One dimension went into the mean, and one is the direction's.
    return float(-(len(residuals) - 2) * math.log(std) - math.log(variance_along) / 2 - chi_square / 2)

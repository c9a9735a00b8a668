"""What a posterior needs of its prior."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from autotune.models.gaussian_process import Hyperprior, Points
from autotune.models.warp import Warp


@dataclass(frozen=True)
class Located:
    """What a prior says of m configurations."""

    points: Points
    # The prior mean if the job is like each of S recorded jobs (m, S). A flat prior has one column.
    expected: np.ndarray
    # The prior standard deviation of the job's residual from that (m,).
    stds: np.ndarray


class Prior(Protocol):
    """What is expected of a quantity before the Gaussian process corrects it, in warped scores."""

    warp: Warp
    # The prior probability of each column of `expected`.
    weights: np.ndarray
    hyperprior: Hyperprior
    # How much wider the standard deviations must be to allow for what few runs cannot have shown.
    widening: float
    uses_history: bool
    # How many numbers it took from the job's own runs. With none, it predicts values before any run.
    fitted_parameters: int

    def locate(self, codes: np.ndarray) -> Located: ...

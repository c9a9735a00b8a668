"""What the posterior says about some configurations."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from autotune.models.warp import Warp


def expected_improvement(mean: np.ndarray, spread: np.ndarray, best: np.ndarray | float) -> np.ndarray:
    lead = np.maximum((mean - best) / spread, -30)
    return spread * (lead * ndtr(lead) + np.exp(-(lead**2) / 2) / math.sqrt(2 * math.pi))


@dataclass(frozen=True)
class Prediction:
    """The warped score's mean and standard deviation, and the chances of a failure and of meeting the limits.

    Scores are higher for better, and 0.05 is about 5%. What was measured is in doubt only by its noise.
    """

    mean: np.ndarray
    spread: np.ndarray
    risk: np.ndarray
    allowed: np.ndarray
    measured: np.ndarray
    warp: Warp

    def __getitem__(self, rows: np.ndarray) -> "Prediction":
        return Prediction(
            self.mean[rows],
            self.spread[rows],
            self.risk[rows],
            self.allowed[rows],
            self.measured[rows],
            self.warp,
        )

    @property
    def valid(self) -> np.ndarray:
        return (1 - self.risk) * self.allowed

    def lead(self, score: float) -> np.ndarray:
        """How many standard deviations each is expected to lie above `score`."""
        return (self.mean - self.warp(score)) / (self.spread + 1e-9)

    def expected_improvement(self, score: float) -> np.ndarray:
        return expected_improvement(self.mean, self.spread + 1e-9, self.warp(score)) * self.valid

    def probability_above(self, score: float) -> np.ndarray:
        return ndtr(self.lead(score)) * self.valid

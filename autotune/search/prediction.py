"""What the posterior says about some configurations."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from autotune.models.algebra import expected_improvement
from autotune.models.warp import Warp


@dataclass(frozen=True)
class Prediction:
    """The warped score's mean and standard deviation, and the chances of a failure and of meeting the limits.

    Scores are higher for better, and 0.05 is about 5%. What was measured is in doubt only by its noise.
    """

    mean: np.ndarray
    std: np.ndarray
    risk: np.ndarray
    allowed: np.ndarray
    measured: np.ndarray
    warp: Warp

    def __getitem__(self, rows: np.ndarray) -> "Prediction":
        return Prediction(
            self.mean[rows],
            self.std[rows],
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
        return (self.mean - self.warp(score)) / (self.std + 1e-9)

    def expected_improvement(self, score: float) -> np.ndarray:
        return expected_improvement(self.mean, self.std + 1e-9, self.warp(score)) * self.valid

    def probability_above(self, score: float) -> np.ndarray:
        return ndtr(self.lead(score)) * self.valid

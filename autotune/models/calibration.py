"""Making probabilities mean what they say, and measuring whether they do.

Notation:
    probabilities   what was stated (n,); outcomes: whether each came true (n,)
    calibrated      expit(slope * logit(probability) + offset), which is Platt scaling
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

_BINS = 10
# Few jobs must not bend the curve far.
_PULL_TO_IDENTITY = 8.0


def log_odds(probabilities: np.ndarray | float) -> np.ndarray:
    return logit(np.clip(probabilities, 0.005, 0.995))


@dataclass(frozen=True)
class Calibration:
    """A straight line in log-odds. The default changes nothing."""

    slope: float = 1.0
    offset: float = 0.0

    def __call__(self, probability: float) -> float:
        return float(expit(self.slope * log_odds(probability) + self.offset))

    @classmethod
    def fit(cls, probabilities: Sequence[float], outcomes: Sequence[bool]) -> "Calibration":
        from scipy.optimize import minimize

        odds = log_odds(np.array(probabilities))
        signs = np.where(outcomes, 1, -1)

        def cost(line: np.ndarray) -> float:
            pull = _PULL_TO_IDENTITY * ((line[0] - 1) ** 2 + line[1] ** 2 / 2)
            return float(np.logaddexp(0, -signs * (line[0] * odds + line[1])).sum() + pull)

        return cls(*map(float, minimize(cost, [1.0, 0.0], bounds=[(0.2, 3), (-4, 4)]).x))


def log_loss(probabilities: ArrayLike, outcomes: ArrayLike) -> float:
    return float(np.logaddexp(0, -np.where(outcomes, 1, -1) * log_odds(np.array(probabilities))).mean())


def reliability(probabilities: Sequence[float], outcomes: Sequence[bool]) -> list[dict[str, float]]:
    """For each tenth of the probabilities that occurs: their mean, how often they came true, and how many."""
    stated = np.array(probabilities)
    happened = np.array(outcomes)
    bins = np.minimum((stated * _BINS).astype(int), _BINS - 1)
    return [
        {
            "confidence": float(stated[bins == index].mean()),
            "accuracy": float(happened[bins == index].mean()),
            "count": int((bins == index).sum()),
        }
        for index in np.unique(bins)
    ]


def calibration_error(probabilities: Sequence[float], outcomes: Sequence[bool]) -> float:
    bins = reliability(probabilities, outcomes)
    return sum(b["count"] * abs(b["confidence"] - b["accuracy"]) for b in bins) / len(outcomes)


def auroc(probabilities: Sequence[float], outcomes: Sequence[bool]) -> float | None:
    """How often a success was given a higher probability than a miss; None without one of each."""
    stated = np.array(probabilities)
    happened = np.array(outcomes, dtype=bool)
    if happened.all() or not happened.any():
        return None
    return float((np.sign(stated[happened][:, None] - stated[~happened]).mean() + 1) / 2)

"""What a Gaussian process assumes about a space before it has seen a run, and what it is fitted to."""

import numpy as np

from autotune.models.encoding import Encoding
from autotune.models.gaussian_process import Hyperprior, Points
from autotune.models.settings import SETTINGS

_TREND_VARIANCE = 0.05
# Every model is fitted to at most this many runs, so that a long sweep does not slow down.
MOST_FITTED = 120


def group_weights(encoding: Encoding) -> list[tuple[int, float]]:
    """Each feature group's number of columns, and its median weight."""
    weights = [getattr(SETTINGS, f"{group.kind}_weight") for group in encoding.groups]
    total = sum(weights) or 1
    scale = min(max(total, SETTINGS.least_total_weight), SETTINGS.most_total_weight) / total
    return [(group.columns, weight * scale) for group, weight in zip(encoding.groups, weights, strict=True)]


def plain_points(encoding: Encoding, codes: np.ndarray) -> Points:
    """The features and trends of these configurations. The first trend column is constant."""
    trends = np.concatenate([np.ones((len(codes), 1)), encoding.trends(codes)], axis=1, dtype=np.float32)
    return Points(encoding.features(codes), trends)


def plain_hyperprior(
    encoding: Encoding, points: Points, trend_variance: float = _TREND_VARIANCE
) -> Hyperprior:
    """A hyperprior for targets with a standard deviation of about 1."""
    return Hyperprior.of(group_weights(encoding), [1.0, *[trend_variance] * (points.trends.shape[1] - 1)])


def is_due_a_fit(count: int, fitted_at: int) -> bool:
    """Hyperparameters are fitted again whenever the runs have grown by a seventh, and at least every 20."""
    return count > fitted_at + min(fitted_at // 7, 19)


def rows_to_fit(scores: np.ndarray) -> np.ndarray:
    """The best rows, the newest, and an even sample of the others; NaN scores count as the worst."""
    count = len(scores)
    if count <= MOST_FITTED:
        return np.arange(count)
    chosen = np.zeros(count, dtype=bool)
    chosen[np.argsort(-scores, kind="stable")[: MOST_FITTED // 3]] = True
    chosen[-MOST_FITTED // 4 :] = True
    others = np.flatnonzero(~chosen)
    chosen[others[np.linspace(0, len(others) - 1, MOST_FITTED - chosen.sum()).astype(int)]] = True
    return np.flatnonzero(chosen)

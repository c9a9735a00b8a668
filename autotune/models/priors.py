"""What the models assume about any space before they have seen a run of it.

These constants were chosen together with the search's: see "Tuning" in docs/search-quality.md.
"""

import numpy as np

from autotune.models.encoding import Encoding
from autotune.models.gaussian_process import Inputs, Prior

# How much each kind of difference between two configurations usually matters.
_WEIGHTS = {"size": 0.38, "name": 0.3, "round": 0.07, "product": 0.07, "value": 0.03, "detail": 0.04}
# In a space of many knobs, most matter little; and in one of few, each matters a lot.
_TOTAL_WEIGHT = (2.0, 4.3)
TREND_VARIANCE = 0.05
# A count or size that is a power of two tends to be this many standard deviations faster.
ROUND_BONUS = 0.75
# The same for one standard deviation more of each of `Encoding.traits`. What is switched on mostly adds work.
LEANINGS = np.array([0.04, 0.05, -0.15])
# Every model is fitted to at most this many runs, so that a long sweep does not slow down.
MOST_FITTED = 120


def aspect_groups(encoding: Encoding) -> list[tuple[int, float]]:
    total = sum(_WEIGHTS[aspect.kind] for aspect in encoding.aspects) or 1
    scale = np.clip(total, *_TOTAL_WEIGHT) / total
    return [(aspect.columns, _WEIGHTS[aspect.kind] * scale) for aspect in encoding.aspects]


def plain_inputs(encoding: Encoding, codes: np.ndarray) -> Inputs:
    """The first trend column is constant."""
    trends = np.concatenate([np.ones((len(codes), 1)), encoding.trends(codes)], axis=1, dtype=np.float32)
    return Inputs(encoding.features(codes), trends)


def plain_prior(encoding: Encoding, inputs: Inputs, trend_variance: float = TREND_VARIANCE) -> Prior:
    """For targets with a standard deviation of about 1."""
    return Prior.of(aspect_groups(encoding), [1.0, *[trend_variance] * (inputs.trends.shape[1] - 1)])


def is_due_a_fit(count: int, fitted_at: int) -> bool:
    """Settings are fitted again whenever the runs have grown by a seventh, and at least every 20."""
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

"""The scale on which a job's own runs are modelled, so that a few very slow ones do not set the shape.

Notation:
    scores   the job's own, where higher is better and 0.05 is about 5% (n,)
    knots    distinct scores, in rising order; the warp is straight between them (k,)
    noise    the standard error of a score
"""

import numpy as np
from scipy.special import ndtr, ndtri

_LEAST_SCORES = 3
_MOST_KNOTS = 120
# Beyond any score, as the logarithm of a float is.
_FAR = 1e4


class Warp:
    """A rising function from scores to the scale that is modelled. This plain one changes nothing."""

    def __call__(self, scores: np.ndarray | float) -> np.ndarray:
        return np.array(scores, dtype=float)

    def inverse(self, warped: np.ndarray | float) -> np.ndarray:
        return np.array(warped, dtype=float)

    def slope(self, scores: np.ndarray | float) -> np.ndarray:
        return np.ones_like(scores, dtype=float)


class RankWarp(Warp):
    """A blend of rank, which tells slow runs apart, and relative speed, which tells how good the best are.

    It keeps the scores' order and standard deviation, and leaves those from the best up as they are.
    """

    def __init__(self, scores: np.ndarray, noise: float) -> None:
        knots = np.unique(scores)
        knots = knots[np.linspace(0, len(knots) - 1, min(len(knots), _MOST_KNOTS)).astype(int)]
        self._top = top = knots[-1]
        # Scores that lie within the noise of each other share their ranks.
        ranks = ndtri(ndtr((knots[:, None] - scores) / (noise + 1e-9)).mean(axis=1))
        heights = ranks + np.expm1(knots - top) / np.expm1(scores - top).std()
        heights = top + (heights - heights[-1]) * scores.std() / np.interp(scores, knots, heights).std()
        mean_slope = (top - heights[0]) / (top - knots[0])
        self._knots = np.r_[knots[0] - _FAR, knots, top + _FAR]
        self._heights = np.r_[heights[0] - _FAR * mean_slope, heights, top + _FAR]
        self._span = max(2 * noise, float(np.median(top - knots[:-1])) / 2)

    def __call__(self, scores: np.ndarray | float) -> np.ndarray:
        return np.asarray(np.interp(scores, self._knots, self._heights))

    def inverse(self, warped: np.ndarray | float) -> np.ndarray:
        return np.asarray(np.interp(warped, self._heights, self._knots))

    def slope(self, scores: np.ndarray | float) -> np.ndarray:
        """The mean slope over a span of scores. Between two runs that nearly tie, it would be chance."""
        upper = np.minimum(scores + self._span / 2, self._top)
        return (self(upper) - self(upper - self._span)) / self._span


def warp_for(scores: np.ndarray, noise: float) -> Warp:
    return RankWarp(scores, noise) if len(scores) >= _LEAST_SCORES and np.ptp(scores) > 1e-9 else Warp()

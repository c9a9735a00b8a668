"""What one more run is expected to gain: expected improvement or, with several objectives, of hypervolume.

The hypervolume is that of the frontier's relative speeds (best / value, in each objective), from the origin.
Lines through the frontier's points cut that space into cells. A run gains the open cells that it dominates,
and since each objective has a model of its own, a cell's expected share is a product over the axes.

Notation:
    m, p, k   candidates, points of the frontier, and objectives
    knots     on one axis, the scores at which a cell ends, rising; the last cell has no end
"""

from functools import reduce

import numpy as np
from scipy.special import ndtr

from autotune.models.posterior import Model
from autotune.search.beliefs import Beliefs
from autotune.search.prediction import expected_improvement

# Bounds the work for each candidate. It is enough for an exact answer with 60 points in two objectives.
_MOST_CELLS = 4096
# The warp is taken to be straight between knots, so some are put below the frontier too.
_QUANTILES = (0, 0.25, 0.5, 0.75)


class Acquisition:
    """Counts on the `running` ones to give what is expected of them.

    Only what beats the runs so far by `margin` of their standard deviations counts as a gain. `exploration`
    multiplies the models' spreads. With `to_the_ends`, no objective counts as spanning more than a factor
    of e along the frontier; otherwise a point that is far behind in one has little volume to gain in another.
    """

    def __init__(
        self,
        beliefs: Beliefs,
        running: np.ndarray,
        margin: float = 0.0,
        exploration: float = 1.0,
        *,
        to_the_ends: bool = False,
    ) -> None:
        self._beliefs, self._exploration = beliefs, exploration
        self._axes: list[_Axis] = []
        if not len(rows := beliefs.frontier):
            return
        most = max(int(_MOST_CELLS ** (1 / len(beliefs.metrics))) - 1, 1)
        for metric in beliefs.metrics:
            scores = beliefs.scores_in(metric)
            knots = scores[rows]
            if len(beliefs.metrics) > 1:
                knots = np.r_[knots, np.quantile(scores[np.isfinite(scores)], _QUANTILES, method="lower")]
            span = max(np.ptp(scores[rows]), 1.0) if to_the_ends else 1.0
            model = beliefs.model(metric).ranking
            self._axes.append(_Axis(model, running, scores[rows], knots, most, margin, span))
        covered = (
            reduce(np.logical_and.outer, point)
            for point in zip(*(axis.covered for axis in self._axes), strict=True)
        )
        self._open = ~reduce(np.logical_or, covered)

    def __call__(self, codes: np.ndarray) -> np.ndarray:
        """With no valid run yet, the chance of a first one."""
        valid = (1 - self._beliefs.risk(codes)) * self._beliefs.allowed(codes)
        if not self._axes:
            return valid
        first, *others = (axis.shares(codes, self._exploration) for axis in self._axes)
        gains = np.tensordot(first, self._open, 1)
        for shares in others:
            gains = np.einsum("mc...,mc->m...", gains, shares)
        return valid * gains


class _Axis:
    def __init__(
        self,
        model: Model,
        running: np.ndarray,
        points: np.ndarray,
        knots: np.ndarray,
        most: int,
        margin: float,
        span: float,
    ) -> None:
        # Scores that differ only by rounding would make a cell of no width.
        points, knots = points.round(9), np.unique(knots.round(9))
        knots = knots[np.linspace(len(knots) - 1, 0, min(len(knots), most)).astype(int)[::-1]]
        self._speeds = np.exp((knots - knots[-1]) / span)
        self._span = span
        self._heights = model.warp(knots) + margin * np.nanstd(model.observed[0])
        self._model = model.expecting(running) if len(running) else model
        # Whether each point of the frontier reaches the end of each cell (p, cells).
        self.covered = points[:, None] >= np.r_[knots, np.inf]

    def shares(self, codes: np.ndarray, exploration: float) -> np.ndarray:
        """How much of each cell's width a candidate is expected to reach (m, cells)."""
        mean, spread = self._model.predict(codes, widened=False)
        spread, heights = exploration * spread, self._heights
        beyond = expected_improvement(mean[:, None], spread[:, None], heights)
        between = -np.diff(beyond) * np.diff(self._speeds) / np.maximum(np.diff(heights), 1e-12)
        # One that falls a little short of the worst run still reaches most of the way to it.
        lowest = self._speeds[0] * ndtr((mean - heights[0]) / spread + 1)
        return np.c_[lowest, between, beyond[:, -1] / self._span]

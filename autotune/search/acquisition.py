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

from autotune.models.algebra import expected_improvement
from autotune.models.posterior import Model
from autotune.models.settings import SETTINGS
from autotune.search.beliefs import Beliefs

# Bounds the work for each candidate. It is enough for an exact answer with 60 points in two objectives.
_MOST_CELLS = 4096
# The warp is taken to be straight between knots, so some are put below the frontier too.
_QUANTILES = (0, 0.25, 0.5, 0.75)


class Acquisition:
    """Gives the expected gain of each candidate. It counts on the `running` ones to give what is expected.

    An `exploring` step goes by the job's own runs alone, and seeks a large gain: only what beats the best by
    a margin counts. With several objectives it seeks the frontier's ends instead. No objective then counts as
    spanning more than a factor of e along the frontier, since otherwise a point that is far behind in one has
    little volume to gain in another.
    """

    def __init__(self, beliefs: Beliefs, running: np.ndarray, *, exploring: bool = False) -> None:
        self._beliefs = beliefs
        self._axes: list[_Axis] = []
        if not len(rows := beliefs.frontier):
            return
        most = max(int(_MOST_CELLS ** (1 / len(beliefs.metrics))) - 1, 1)
        several = len(beliefs.metrics) > 1
        # Under a limit, the best lies next to where the limit bites, and gains come in small steps.
        margin = SETTINGS.exploring_margin if exploring and not several and not beliefs.limits else 0.0
        for metric in beliefs.metrics:
            scores = beliefs.scores_in(metric)
            knots = scores[rows]
            if several:
                knots = np.r_[knots, np.quantile(scores[np.isfinite(scores)], _QUANTILES, method="lower")]
            span = max(np.ptp(scores[rows]), 1.0) if exploring and several else 1.0
            model = beliefs.model(metric).without_history if exploring else beliefs.model(metric).ranking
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
        first, *others = (axis.shares(codes) for axis in self._axes)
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
        points = points.round(9)
        knots = np.unique(knots.round(9))
        knots = knots[np.linspace(len(knots) - 1, 0, min(len(knots), most)).astype(int)[::-1]]
        self._speeds = np.exp((knots - knots[-1]) / span)
        self._span = span
        self._heights = model.warp(knots) + margin * np.nanstd(model.observed[0])
        self._model = model.expecting(running) if len(running) else model
        # Whether each point of the frontier reaches the end of each cell (p, cells).
        self.covered = points[:, None] >= np.r_[knots, np.inf]

    def shares(self, codes: np.ndarray) -> np.ndarray:
        """How much of each cell's width a candidate is expected to reach (m, cells)."""
        mean, std = self._model.predict(codes, widened=False)
        heights = self._heights
        beyond = expected_improvement(mean[:, None], std[:, None], heights)
        between = -np.diff(beyond) * np.diff(self._speeds) / np.maximum(np.diff(heights), 1e-12)
        # One that falls a little short of the worst run still reaches most of the way to it.
        lowest = self._speeds[0] * ndtr((mean - heights[0]) / std + 1)
        return np.c_[lowest, between, beyond[:, -1] / self._span]

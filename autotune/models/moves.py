"""What makes a move the right one, for measured scores and for sampled ones alike."""

import math
from collections.abc import Sequence

import numpy as np

from autotune.core.run import Run
from autotune.models.quantities import NEAR_BEST

# A move is right if it can still lead to within this of the best that can be reached.
_TOLERANCE = math.log(1.02)
_LONGEST_PATH = 12
# The two labels of an option, in the order in which `right_options` gives them.
BEST_MOVE = 0
PROGRESS = 1


def least_gain(noise: float | np.ndarray) -> np.ndarray:
    """The rise in score that makes a step worth keeping: more than 5%, and more than the run's noise."""
    return -np.log(1 - np.clip(noise, NEAR_BEST, 0.9))


def repeat_noise(run: Run | None) -> float:
    """How much the repeats within a run varied, as a share of its value; 0 if that is not known."""
    return run.telemetry.get("noise", 0.0) if run else 0.0


def link_table(links: Sequence[Sequence[int]]) -> np.ndarray:
    """Each configuration's neighbours as a row, padded with itself."""
    width = max(map(len, links)) + 1
    return np.array([[*row, *[index] * (width - len(row))] for index, row in enumerate(links)])


def reachable(scores: np.ndarray, links: np.ndarray, least: np.ndarray) -> np.ndarray:
    """The best score that steps, each of them a clear gain, lead to from each configuration.

    `scores` has a row for each posterior sample, with -inf for a failure.
    """
    scores = scores.T
    blocked = np.where(scores[links] > (scores + least[:, None])[:, None], 0, -np.inf)
    best = scores
    for _ in range(_LONGEST_PATH):
        further = np.maximum(best, (best[links] + blocked).max(axis=1))
        if (further == best).all():
            break
        best = further
    return best.T


def right_options(
    scores: np.ndarray, best: np.ndarray, least: float, moves: Sequence[int], start: int
) -> np.ndarray:
    """Labels each option in each sample: whether it is a best move, and whether it is progress.

    The options are the `moves` from `start`, and lastly staying there.

    An option is a best move if the best that could be reached still can be. It is progress if it is also a
    clear gain, or else it stays where no move is one.
    """
    gains = scores[:, moves] > scores[:, [start]] + least
    leads = (best[:, moves] >= best[:, [start]] - _TOLERANCE) & np.isfinite(scores[:, moves])
    stays = ~gains.any(axis=1)
    return np.stack([np.c_[leads, stays], np.c_[leads & gains, stays]], axis=2)

"""Eight boosted forests of relative speed over (inputs, machine, configuration), one for each member.

Notation:
    job        a source's inputs and machine as numbers, the same in each of its rows
    labels     relative speeds, the same for each member (rows, 8)
    hessian    each member's bootstrap weight for each row (rows, 8)
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from autotune.models.encoding import Encoding
from autotune.models.source_model import SourceModel

MEMBERS = 8
_MOST_ROWS = 2_400
_ROUNDS = 20
_SETTINGS = {
    "max_depth": 6,
    "eta": 0.3,
    "max_bin": 64,
    "min_child_weight": 2,
    "base_score": 0.3,
    "nthread": 1,
}


@lru_cache(maxsize=64)
def resampled_weights(count: int) -> np.ndarray:
    """A Bayesian bootstrap: each member's own weights for `count` jobs."""
    return np.random.default_rng(0).exponential(size=(count, MEMBERS))


class Forest:
    def __init__(
        self, encoding: Encoding, sources: Sequence[SourceModel], jobs: Sequence[Sequence[float]]
    ) -> None:
        import xgboost

        self._encoding = encoding
        self._recorded = [sorted(set(column)) for column in zip(*jobs, strict=True)]
        rng = np.random.default_rng(0)
        share = _MOST_ROWS // len(sources)
        features = []
        speeds = []
        weights = []
        for source, job, weight in zip(sources, jobs, resampled_weights(len(sources)), strict=True):
            best_first = np.argsort(-source.speeds, kind="stable")
            rows = np.r_[best_first[: share // 4], rng.permutation(best_first[share // 4 :])][:share]
            features.append(self._features(job, source.codes[rows]))
            speeds.append(source.speeds[rows])
            weights.append(weight * rng.gamma(4, 1 / 4, (len(rows), MEMBERS)))
        labels = np.tile(np.concatenate(speeds)[:, None], MEMBERS)
        hessian = np.concatenate(weights)

        # One booster with eight outputs answers in one call; the members' weights enter through the loss.
        def weighted_squares(predicted: np.ndarray, _: Any) -> tuple[np.ndarray, np.ndarray]:
            return (predicted - labels) * hessian, hessian

        table = xgboost.DMatrix(np.concatenate(features), labels, nthread=1)
        self._booster = xgboost.train(_SETTINGS, table, _ROUNDS, obj=weighted_squares)

    def nearest_recorded(self, job: Sequence[float]) -> tuple[float, ...]:
        """Trees tell only recorded values apart, so jobs that come to the same here share one answer."""
        return tuple(
            min((abs(each - value), each) for each in recorded)[1]
            for value, recorded in zip(job, self._recorded, strict=True)
        )

    def _features(self, job: Sequence[float], codes: np.ndarray) -> np.ndarray:
        return np.c_[np.tile(job, (len(codes), 1)), self._encoding.tree_features(codes)].clip(-1e30, 1e30)

    def predict(self, job: Sequence[float], codes: np.ndarray) -> np.ndarray:
        """A column for each member."""
        return np.clip(
            self._booster.inplace_predict(self._features(job, codes), validate_features=False), 0, 1
        )

"""The prior that takes its mean and standard deviation from the job's own runs."""

import math

import numpy as np

from autotune.models.ensemble import Ensemble
from autotune.models.gaussian_process import Hyperprior, Points
from autotune.models.hyperpriors import group_weights
from autotune.models.pool import Pool
from autotune.models.prior import Located
from autotune.models.quantities import Metric, Quantity
from autotune.models.settings import SETTINGS
from autotune.models.warp import Warp, warp_for

# The standard deviation of scores that is assumed until the runs show it.
_USUAL_STD = 0.5
# A search's runs gather, and so vary less than the space does. With less, `tune` stopped on plateaus.
_UNSEEN_STD = 1.25


class FlatPrior:
    """Expects more of configurations with the traits of fast ones, and of those that rank well in a `guide`.

    `codes`, `scores` and `errors` are of the job's own runs.
    """

    # The mean, the standard deviation and the warp.
    fitted_parameters = 3

    def __init__(
        self,
        pool: Pool,
        guide: Ensemble | None,
        quantity: Quantity,
        codes: np.ndarray,
        scores: np.ndarray,
        errors: np.ndarray,
    ) -> None:
        self._pool = pool
        self._guide = guide
        self._is_objective = isinstance(quantity, Metric)
        self._traits_help = isinstance(quantity, Metric) and quantity.is_first
        self._is_one_of_several = isinstance(quantity, Metric) and quantity.is_one_of_several
        self.weights = np.ones(1)
        self.uses_history = guide is not None
        # A limit is read where it bites, and not at its best, so it is not warped.
        self.warp = warp_for(scores, float(errors.mean())) if self._is_objective and len(scores) else Warp()
        warped = self.warp(scores)
        count = max(len(scores), 1)
        mean = warped.sum() / count
        squares = ((warped - mean) ** 2).sum() + errors @ errors / count
        self._std = math.sqrt(squares / count) or 1e-6
        self.widening = _UNSEEN_STD * math.hypot(1, _USUAL_STD / self._std / math.sqrt(count))
        self._centre = mean - self._std * self._points_and_mean(codes)[1].sum() / count
        self.hyperprior = self._hyperprior()

    def _hyperprior(self) -> Hyperprior:
        encoding = self._pool.encoding
        groups = group_weights(encoding)
        are_names = [group.kind == "name" for group in encoding.groups]
        slopes = self._pool.points(self._pool.codes[:0]).trends.shape[1] - 1
        slope_variance = SETTINGS.trend_variance if self._is_objective else SETTINGS.limit_trend_variance
        # Trends that all knobs share made the search for a frontier worse.
        trait_variance = 1e-6 if self._is_one_of_several else SETTINGS.trait_variance
        trends = [1.0, *[slope_variance] * slopes, *[trait_variance] * len(SETTINGS.trait_effects)]
        if self._guide is not None:
            shares = self._guide.weights + 1e-6
            are_names += [False] * len(shares)
            groups += [(1, SETTINGS.source_weight * share) for share in shares]
            trends += [SETTINGS.carried_over_variance, *(SETTINGS.source_variance * shares)]
        return Hyperprior.of(
            groups,
            trends,
            SETTINGS.amplitude,
            SETTINGS.noise,
            additive=[SETTINGS.additive * is_name for is_name in are_names],
            weight_std=SETTINGS.aligned_weight_std if encoding.is_aligned else SETTINGS.weight_std,
            noise_std=SETTINGS.noise_std,
        )

    def _points_and_mean(self, codes: np.ndarray) -> tuple[Points, np.ndarray]:
        """The process's points, and how many standard deviations above the mean each is expected."""
        points = self._pool.points(codes)
        traits = self._pool.traits(codes)[:, : len(SETTINGS.trait_effects)]
        trends = np.concatenate([points.trends, traits], axis=1)
        by_traits = self._traits_help * self._pool.prior_mean(codes)
        if self._guide is None:
            return Points(points.features, trends), by_traits
        z_scores = self._guide.z_scores(self._guide.look_up(codes))
        by_history = (z_scores @ self._guide.weights)[:, None]
        features = np.concatenate([points.features, z_scores], axis=1, dtype=np.float32)
        trends = np.concatenate([trends, by_history, z_scores - by_history], axis=1, dtype=np.float32)
        return Points(features, trends), by_traits / 2 + SETTINGS.carried_over * by_history[:, 0]

    def locate(self, codes: np.ndarray) -> Located:
        points, mean = self._points_and_mean(codes)
        return Located(points, (self._centre + self._std * mean)[:, None], np.full(len(codes), self._std))

"""Keeps a job's posterior current, under whichever prior explains its runs best.

The priors, from the one that asks most of history to the one that asks least:
    forecast   the job has the shape of a recorded one (System 1)
    guided     what ranks well in the recorded jobs tends to rank well here
    plain      only the job's own runs count

The last two take their scale from the job's runs, and a search with history gathers its runs at the top.
They then rank what is near the best well, and misjudge the value of all else. So a sweep may go by one of
them while values still come from the forecast.
"""

from functools import cache

import numpy as np

from autotune.models.ensemble import Ensemble
from autotune.models.forecast import Expectation, Flat, Forecast
from autotune.models.gaussian_process import FIT_STEPS
from autotune.models.pool import Pool
from autotune.models.posterior import Data, Posterior
from autotune.models.priors import is_due_a_fit
from autotune.models.quantities import Metric, Quantity, Scale

# Each prior's head start in log-likelihood, where the history is plausible; otherwise its handicap.
_LOG_PRIOR_ODDS = {"forecast": 4.0, "guided": 2.0, "plain": 0.0}
# Set aside after 3 or 5 runs, the forecast left 90% intervals that held two thirds of a laptop's times.
_LEAST_RUNS_TO_RANK, _LEAST_RUNS_FOR_VALUES = 3, 10
_LEAST_RUNS_TO_FIT = {"forecast": 5, "guided": 5, "plain": 2}
# The settings follow the runs at this pace. That searched better than a full fit now and then.
_FIT_STEPS_A_RUN = 2


class PosteriorFitter:
    """`guide` is the history, or else related workloads. What is slow to learn is kept a while."""

    def __init__(
        self, pool: Pool, quantity: Quantity, history: Ensemble | None, guide: Ensemble | None
    ) -> None:
        self._pool, self._quantity, self._history, self._guide = pool, quantity, history, guide
        self._recorded = [source.values(quantity) for source in history.sources] if history else []
        self._usable = np.array([not np.isnan(column).all() for column in self._recorded], dtype=bool)
        self._priors = ["forecast"] if self._usable.any() else []
        if isinstance(quantity, Metric) and guide is not None:
            self._priors += ["guided", "plain"]
        self._priors = self._priors or ["plain"]
        self._for_values = self._for_ranking = self._priors[0]
        self._compared_at = 0
        self._fitted_at: dict[str, int] = {}
        self._forecasts: dict[Scale, Forecast] = {}
        self._settings: dict[str, np.ndarray] = {}

    def _prior(self, name: str, scale: Scale, data: Data) -> Expectation:
        if name == "forecast" and self._history is not None:
            if scale not in self._forecasts:
                self._forecasts = {scale: Forecast(self._history, self._quantity, scale, self._usable)}
            return self._forecasts[scale]
        known, guide = ~np.isnan(data.values), self._guide if name == "guided" else None
        return Flat(
            self._pool,
            guide,
            self._quantity,
            data.codes[known],
            scale.score(data.values[known]),
            data.errors[known],
        )

    def fit(self, data: Data) -> Posterior:
        scale = Scale.fitting(self._quantity, [data.values, data.bounds, *self._recorded])
        count = int((~np.isnan(data.values)).sum())
        if due := is_due_a_fit(count, self._compared_at):
            self._compared_at = count

        @cache
        def under(name: str) -> Posterior:
            steps = 0
            if count >= _LEAST_RUNS_TO_FIT[name]:
                steps = min(_FIT_STEPS_A_RUN * max(count - self._fitted_at.get(name, 1), 0), FIT_STEPS)
                self._fitted_at[name] = count
            posterior = Posterior(
                self._prior(name, scale, data), scale, data, self._settings.get(name), steps
            )
            self._settings[name] = posterior.settings
            return posterior

        if due and count >= _LEAST_RUNS_TO_RANK and len(self._priors) > 1 and self._guide is not None:
            sign = 1 if self._guide.is_plausible else -1

            def log_odds(name: str) -> float:
                return under(name).log_likelihood + sign * _LOG_PRIOR_ODDS[name]

            self._for_ranking = max(("guided", "plain"), key=log_odds)
            if count >= _LEAST_RUNS_FOR_VALUES or "forecast" not in self._priors:
                self._for_values = max(self._priors, key=log_odds)
        posterior = under(self._for_values)
        if self._for_ranking != self._for_values:
            posterior.ranked_by(under(self._for_ranking))
        return posterior

"""Keeps a job's posterior current, under whichever prior explains its runs best.

The priors, from the one that asks most of history to the one that asks least:
    forecast   the job has the shape of a recorded one (System 1)
    guided     what ranks well in the recorded jobs tends to rank well here
    plain      only the job's own runs count

The last two take their scale from the job's runs, and a search with history gathers its runs at the top.
They then rank what is near the best well, and misjudge the value of all else. So a sweep may go by one of
them while values still come from the forecast.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from autotune.models.ensemble import Ensemble
from autotune.models.flat_prior import FlatPrior
from autotune.models.forecast import ForecastPrior
from autotune.models.gaussian_process import FIT_STEPS
from autotune.models.hyperpriors import is_due_a_fit
from autotune.models.pool import Pool
from autotune.models.posterior import Data, Posterior
from autotune.models.prior import Prior
from autotune.models.quantities import Metric, Quantity, Scale
from autotune.models.settings import SETTINGS

_LEAST_RUNS_TO_RANK = 3
# Set aside after 3 or 5 runs, the forecast left 90% intervals that held two thirds of a laptop's times.
_LEAST_RUNS_FOR_VALUES = 10
_LEAST_RUNS_TO_FIT = {"forecast": 5, "guided": 5, "plain": 2}


class PosteriorFitter:
    """Fits the posterior of one quantity, each time starting from the hyperparameters of the last fit.

    `guide` is the history, or else related workloads.
    """

    def __init__(
        self, pool: Pool, quantity: Quantity, history: Ensemble | None, guide: Ensemble | None
    ) -> None:
        self._pool = pool
        self._quantity = quantity
        self._history = history
        self._guide = guide
        self._recorded = [source.values(quantity) for source in history.sources] if history else []
        self._usable = np.array([not np.isnan(column).all() for column in self._recorded], dtype=bool)
        self._priors = ["forecast"] if self._usable.any() else []
        if isinstance(quantity, Metric) and guide is not None:
            self._priors += ["guided", "plain"]
        self._priors = self._priors or ["plain"]
        self._for_values = self._for_ranking = self._priors[0]
        self._compared_at = 0
        self._fitted_at: dict[str, int] = {}
        self._forecasts: dict[Scale, ForecastPrior] = {}
        self._hyperparameters: dict[str, np.ndarray] = {}
        self._posteriors: dict[str, Posterior] = {}

    def _with_bounds_as_values(self) -> Data:
        """A run that was stopped behind the best shows how much times vary, and which knobs make them."""
        data = self._data
        is_time = isinstance(self._quantity, Metric) and self._quantity.only_worsens
        if not is_time or not self._count:
            return data
        is_behind = data.bounds > np.nanmin(data.values)
        if not is_behind.any():
            return data
        values = np.where(is_behind, data.bounds, data.values)
        return replace(data, values=values, bounds=np.full(len(values), np.nan))

    def _prior(self, name: str, data: Data) -> Prior:
        scale = self._scale
        if name == "forecast" and self._history is not None:
            if scale not in self._forecasts:
                self._forecasts = {scale: ForecastPrior(self._history, self._quantity, scale, self._usable)}
            return self._forecasts[scale]
        known = ~np.isnan(data.values)
        return FlatPrior(
            self._pool,
            self._guide if name == "guided" else None,
            self._quantity,
            data.codes[known],
            scale.score(data.values[known]),
            data.errors[known],
        )

    def _under(self, name: str) -> Posterior:
        """The posterior of the latest data under one of the priors. It is made when first needed."""
        if name not in self._posteriors:
            # The forecast knows the scale, and would take a bound for a surprisingly fast run.
            to_fit = self._data if name == "forecast" else self._with_bounds_as_values()
            count = int((~np.isnan(to_fit.values)).sum())
            steps = 0
            if count >= _LEAST_RUNS_TO_FIT[name]:
                new_runs = max(count - self._fitted_at.get(name, 1), 0)
                steps = min(SETTINGS.fit_steps_per_run * new_runs, FIT_STEPS)
                self._fitted_at[name] = count
            prior = self._prior(name, to_fit)
            posterior = Posterior(prior, self._scale, to_fit, self._hyperparameters.get(name), steps)
            if to_fit is not self._data:
                posterior = Posterior(prior, self._scale, self._data, posterior.hyperparameters, 0)
            self._posteriors[name] = posterior
            self._hyperparameters[name] = self._posteriors[name].hyperparameters
        return self._posteriors[name]

    def _compare_priors(self, guide: Ensemble) -> None:
        """Learns how far to trust history: each prior counts by how well it explains the job's own runs."""
        # History that is not plausible has a handicap in place of its head start.
        sign = 1 if guide.is_plausible else -1
        head_starts = {"forecast": SETTINGS.forecast_odds, "guided": SETTINGS.guided_odds, "plain": 0.0}

        def log_odds(name: str) -> float:
            return self._under(name).log_likelihood + sign * head_starts[name]

        self._for_ranking = max(("guided", "plain"), key=log_odds)
        if self._count >= _LEAST_RUNS_FOR_VALUES or "forecast" not in self._priors:
            self._for_values = max(self._priors, key=log_odds)

    def fit(self, data: Data) -> Posterior:
        self._data = data
        self._scale = Scale.fitting(self._quantity, [data.values, data.bounds, *self._recorded])
        self._count = int((~np.isnan(data.values)).sum())
        self._posteriors = {}
        if is_due_a_fit(self._count, self._compared_at):
            self._compared_at = self._count
            if self._count >= _LEAST_RUNS_TO_RANK and len(self._priors) > 1 and self._guide is not None:
                self._compare_priors(self._guide)
        posterior = self._under(self._for_values)
        if self._for_ranking != self._for_values:
            posterior.make_ranking = partial(self._under, self._for_ranking)
        if self._for_values != "plain" and "plain" in self._priors:
            posterior.make_without_history = partial(self._under, "plain")
        return posterior

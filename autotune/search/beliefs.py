"""All that is known about one job: its own runs, its history, and the models that follow from them."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from autotune.core.evidence import Evidence
from autotune.core.job import Job
from autotune.core.run import Run
from autotune.core.values import Config, key_of
from autotune.models.encoding import encoding_of, identities
from autotune.models.ensemble import Ensemble, usable_sources
from autotune.models.failures import FailureModel
from autotune.models.familiarity import strange_job, strange_telemetry
from autotune.models.history import History
from autotune.models.learned import Learned
from autotune.models.pool import Pool
from autotune.models.posterior import Fitter, Model
from autotune.models.posterior_fitter import PosteriorFitter
from autotune.models.quantities import LimitUse, Metric, Quantity
from autotune.models.source_model import SourceModel
from autotune.search.candidates import Candidates, candidates_of
from autotune.search.observations import ObservationTable
from autotune.search.prediction import Prediction
from autotune.space.expressions import expression
from autotune.space.space import Space
from autotune.stats.objective import Objective

POSTERIOR_SAMPLES = 256
# With this many runs of its own, a job no longer depends on others.
_RUNS_TO_BE_FAMILIAR = 10
# The best is judged this many standard deviations below its mean, so that one lucky sample does not win.
_CAUTION = 0.7
_CLEAR_GAIN = 0.015

MakeFitter = Callable[[Pool, Quantity, Ensemble | None, Ensemble | None], Fitter]


class Beliefs:
    """Holds a job's runs and history, and fits each model when it is first asked for.

    `make_fitter` is given the pool, a quantity, the job's history and its guide.
    """

    def __init__(
        self,
        space: Space,
        job: Job,
        objective: Objective,
        history: History,
        learned: Learned,
        *,
        noisy: bool = False,
        make_fitter: MakeFitter = PosteriorFitter,
    ) -> None:
        self.job = job
        self.objective = objective
        self.history = history
        self.learned = learned
        # A limit that reads no metric is known before anything runs.
        settled = [text for text in objective.limits if expression(text).names <= {*space.knobs, *job.inputs}]
        self.space = space.narrowed(settled, job.inputs) if settled else space
        self.limits = [LimitUse(text) for text in objective.limits if text not in settled]
        self.encoding = encoding_of(space)
        self.observed = ObservationTable(self.encoding, objective, self.limits, noisy=noisy)
        self.metric, self.runs = self.observed.metric, self.observed.evidence
        self.metrics = self.observed.metrics
        self._make_fitter = make_fitter
        self._fitters: dict[Quantity, Fitter] = {}
        self._models: dict[Quantity, Model] = {}
        self._failures_fitted_at = 0
        if history.own:
            own = (
                objective.beside_default(history.own, space.default) if objective.of_default else history.own
            )
            self.observed.add(self._within(space, own))

    def _within(self, space: Space, runs: Sequence[Run]) -> list[Run]:
        runs = [run for run in runs if space.has_knobs_of(run.config)]
        # A run that was cut off by another metric says nothing of this one, and may be tried again.
        runs = [
            run
            for run in runs
            if run.failed or self.metric.name in run.metrics or not (run.ok or run.metrics)
        ]
        if not self.candidates.whole or space is not self.space:
            return [run for run in runs if run.config in space]
        listed = np.isin(self.ids_of([run.config for run in runs]), self.candidates.pool.ids)
        fixed = self.encoding.constants.items()
        return [
            run
            for run, found in zip(runs, listed, strict=True)
            if found
            and all(run.config[name] == v or key_of(run.config[name]) == key_of(v) for name, v in fixed)
        ]

    @cached_property
    def _sources(self) -> dict[SourceModel, float]:
        return usable_sources(self.history, self.encoding, self.metric)

    @cached_property
    def candidates(self) -> Candidates:
        return candidates_of(self.space, tuple(self._sources))

    @cached_property
    def ensemble(self) -> Ensemble | None:
        """System 1's model of the job's history; None when there is no history."""
        if not self._sources or not self.candidates.configs:
            return None
        return Ensemble(self.job, self.history, self._sources, self.candidates.pool)

    @cached_property
    def guide(self) -> Ensemble | None:
        """Where to look first: history, or else workloads with the same knobs."""
        if self.ensemble is not None or self.history.relatives is None or not self.candidates.configs:
            return self.ensemble
        # A job with far more runs than this space has configurations is of another kind, and slow to read.
        relatives = self.history.relatives(self.space.knobs.keys(), 4 * len(self.candidates.configs))
        sources = usable_sources(relatives, self.encoding, self.metric)
        return Ensemble(self.job, relatives, sources, self.candidates.pool) if sources else None

    def ids_of(self, configs: Sequence[Config]) -> np.ndarray:
        return identities(self.encoding.codes(configs))

    def run_of(self, config: Config) -> Evidence | None:
        row = self.observed.rows_of(self.ids_of([config]))[0]
        return self.runs[row] if row >= 0 else None

    def add(self, run: Run) -> None:
        self.observed.add([run])
        self._models.clear()

    def model(self, quantity: Quantity | None = None) -> Model:
        """The posterior of a quantity; by default, of the objective's metric."""
        quantity = quantity or self.metric
        if quantity not in self._fitters:
            self._fitters[quantity] = self._make_fitter(
                self.candidates.pool, quantity, self.ensemble, self.guide
            )
        if quantity not in self._models:
            self._models[quantity] = self._fitters[quantity].fit(self.observed.data(quantity))
        return self._models[quantity]

    @property
    def scores(self) -> np.ndarray:
        """The scores of the job's configurations, less their noise; -inf for one that is no valid result."""
        return self.scores_in(self.metric)

    def scores_in(self, metric: Metric) -> np.ndarray:
        model = self.model(metric)
        return np.where(self.observed.accepted, model.warp.inverse(model.observed[0]), -np.inf)

    @property
    def frontier(self) -> np.ndarray:
        """The rows whose scores no other's match or beat in every metric, the best in the first one first."""
        scores = np.array([self.scores_in(metric) for metric in self.metrics])
        rows = np.lexsort(-scores[::-1])[: self.observed.accepted.sum()]
        kept = []
        while len(rows):
            kept.append(rows[0])
            rows = rows[(scores[:, rows] > scores[:, rows[:1]]).any(axis=0)]
        return np.array(kept, dtype=int)

    @property
    def best(self) -> Evidence | None:
        """The valid configuration that all the evidence speaks for most."""
        observed = self.observed
        if not observed.accepted.any():
            return None
        if observed.noise:
            mean, std = self.model().observed
            utilities = mean - _CAUTION * std
        else:
            utilities = observed.values[self.metric] * (1 if self.metric.maximize else -1)
        return self.runs[int(np.argmax(np.where(observed.accepted, utilities, -np.inf)))]

    @property
    def stalled(self) -> int:
        """How many configurations were tried since the last one that clearly gained."""
        if not self.observed.accepted.any():
            return 0
        scores = self.scores
        least = min(_CLEAR_GAIN, scores[self.observed.accepted].std() / 2)
        return len(scores) - 1 - int(np.argmax(scores >= scores.max() - least))

    @cached_property
    def _failures(self) -> FailureModel:
        return FailureModel(self.candidates.pool, self.ensemble)

    def risk(self, codes: np.ndarray) -> np.ndarray:
        if self._failures_fitted_at != self.observed.count:
            self._failures_fitted_at = self.observed.count
            self._failures.fit(self.observed.codes, self.observed.failed)
        return self._failures.risk(codes)

    def allowed(self, codes: np.ndarray) -> np.ndarray:
        """The probability that a run which works meets every limit."""
        chance = np.ones(len(codes))
        for limit in self.limits:
            model = self.model(limit)
            mean, std = model.predict(codes)
            chance *= ndtr((mean - model.scale.score(np.ones(1))) / std)
        return chance

    def predict(self, codes: np.ndarray) -> Prediction:
        model = self.model()
        observed = self.observed
        mean, std = model.predict(codes)
        risk = self.risk(codes)
        allowed = self.allowed(codes)
        if not self.runs:
            return Prediction(mean, std, risk, allowed, np.zeros(len(codes), dtype=bool), model.warp)
        rows = observed.rows_of(identities(codes))
        measured = rows >= 0
        rows = rows[rows >= 0]
        means, stds = (column[rows] for column in model.observed)
        mean[measured] = np.where(np.isnan(means), mean[measured], means)
        std[measured] = np.nan_to_num(stds)
        risk[measured] = observed.failed[rows]
        allowed[measured] = (observed.accepted | observed.failed)[rows]
        return Prediction(mean, std, risk, allowed, measured, model.warp)

    def sample(self, codes: np.ndarray, prediction: Prediction) -> np.ndarray:
        """Rows of scores that these configurations could have together; -inf where one is not valid."""
        warped = self.model().sample(codes, POSTERIOR_SAMPLES)
        warped[:, prediction.measured] = prediction.mean[prediction.measured]
        if (errors := prediction.std * prediction.measured).any():
            warped += errors * np.random.default_rng(1).standard_normal(warped.shape)
        scores = prediction.warp.inverse(warped)
        # One draw for a whole sample: what breaks one configuration tends to break those like it.
        uniform = np.random.default_rng(0).permutation(
            (np.arange(POSTERIOR_SAMPLES) + 0.5) / POSTERIOR_SAMPLES
        )
        return np.where(uniform[:, None] < prediction.valid, scores, -np.inf)

    def unfamiliarities(self, config: Config | None = None) -> list[str]:
        """The familiarity guard's reasons, for the job and its run of `config`; none if it is familiar."""
        if len(self.runs) >= min(_RUNS_TO_BE_FAMILIAR, len(self.candidates.configs)):
            return []
        if self.ensemble is None:
            known = f", and only {len(self.runs)} measured here" if self.runs else ""
            return [f"{self.job.workload or 'this job'} has no history{known}"]
        reasons = strange_job(self.ensemble)
        if config is not None and (run := self.run_of(config)) is not None:
            reasons += strange_telemetry(self.ensemble, run, self.encoding.codes([config]))
        return reasons

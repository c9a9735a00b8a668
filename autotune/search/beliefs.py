"""All that is known about one job: its own runs, its history, and the models that follow from them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from autotune.core.expressions import expression
from autotune.core.job import Job
from autotune.core.objective import Objective
from autotune.core.run import Run
from autotune.core.space import Space
from autotune.core.values import Config, key_of
from autotune.models.encoding import encoding_of, identities
from autotune.models.ensemble import Ensemble, usable_sources
from autotune.models.failures import failure_risk
from autotune.models.familiarity import strange_job, strange_telemetry
from autotune.models.history import History
from autotune.models.learned import Learned
from autotune.models.quantities import LimitUse, Metric, Quantity
from autotune.models.source_model import SourceModel
from autotune.models.surrogate import expected_improvement
from autotune.models.value_model import ValueModel
from autotune.search.candidates import Candidates, candidates_of

POSTERIOR_SAMPLES = 256
# With this many runs of its own, a job no longer leans on others.
_RUNS_TO_BE_FAMILIAR = 10


@dataclass(frozen=True)
class Prediction:
    """For some configurations: the score, and the chances of a failure and of meeting the limits.

    What was measured is certain. Scores are higher for better, and 0.05 is about 5%.
    """

    mean: np.ndarray
    spread: np.ndarray
    risk: np.ndarray
    allowed: np.ndarray
    measured: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Prediction":
        return Prediction(*(column[rows] for column in vars(self).values()))

    @property
    def valid(self) -> np.ndarray:
        return (1 - self.risk) * self.allowed

    def expected_improvement(self, score: float) -> np.ndarray:
        return expected_improvement(self.mean, self.spread + 1e-9, score) * self.valid

    def probability_above(self, score: float) -> np.ndarray:
        return ndtr((self.mean - score) / (self.spread + 1e-9)) * self.valid


class Beliefs:
    def __init__(
        self, space: Space, job: Job, objective: Objective, history: History, learned: Learned
    ) -> None:
        self.job, self.objective, self.history, self.learned = job, objective, history, learned
        self.metric = Metric(objective.metric, objective.maximize)
        # A limit that reads no metric is known before anything runs.
        settled = [text for text in objective.limits if expression(text).names <= {*space.knobs, *job.inputs}]
        self.space = space.narrowed(settled, job.inputs) if settled else space
        self.limits = [LimitUse(text) for text in objective.limits if text not in settled]
        self.encoding = encoding_of(space)
        self.runs: list[Run] = []
        self.codes = self.encoding.codes([])
        self.accepted = np.zeros(0, dtype=bool)
        quantities: list[Quantity] = [self.metric, *self.limits]
        self.values = {quantity: np.zeros(0) for quantity in quantities}
        self._row_of: dict[int, int] = {}
        self._models: dict[Quantity, ValueModel] = {}
        if history.own:
            self._append(self._within(space, history.own))

    def _within(self, space: Space, runs: Sequence[Run]) -> list[Run]:
        runs = [run for run in runs if run.config.keys() == space.knobs.keys()]
        runs = [run for run in runs if not run.ok or self.metric.name in run.metrics]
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
        """None when there is no history."""
        if not self._sources or not self.candidates.configs:
            return None
        return Ensemble(self.job, self.history, self._sources, self.candidates.pool)

    @cached_property
    def guide(self) -> Ensemble | None:
        """Where to look first: history, or else workloads with the same knobs, which predict nothing."""
        if self.ensemble is not None or self.history.relatives is None or not self.candidates.configs:
            return self.ensemble
        # A job with far more runs than this space has configurations is of another kind, and slow to read.
        relatives = self.history.relatives(self.space.knobs.keys(), 4 * len(self.candidates.configs))
        sources = usable_sources(relatives, self.encoding, self.metric)
        return Ensemble(self.job, relatives, sources, self.candidates.pool) if sources else None

    def ids_of(self, configs: Sequence[Config]) -> np.ndarray:
        return identities(self.encoding.codes(configs))

    def rows_of(self, ids: np.ndarray) -> np.ndarray:
        """Where each is among the job's runs; -1 if it has not run."""
        return np.array([self._row_of.get(each, -1) for each in ids.tolist()], dtype=int)

    def run_of(self, config: Config) -> Run | None:
        row = self.rows_of(self.ids_of([config]))[0]
        return self.runs[row] if row >= 0 else None

    def add(self, run: Run) -> None:
        """A later run of a configuration replaces the earlier one."""
        row = self.rows_of(self.ids_of([run.config]))[0]
        if row < 0:
            self._append([run])
            return
        self.runs[row], self.accepted[row] = run, self._accepts(run)
        for quantity, values in self.values.items():
            values[row] = quantity.of(run)
        self._models.clear()

    def _accepts(self, run: Run) -> bool:
        return not math.isnan(self.metric.of(run)) and self.objective.accepts(run)

    def _append(self, runs: Sequence[Run]) -> None:
        codes = self.encoding.codes([run.config for run in runs])
        self._row_of.update(
            (each, row) for row, each in enumerate(identities(codes).tolist(), len(self.runs))
        )
        self.runs += runs
        self.codes = np.concatenate([self.codes, codes])
        self.accepted = np.append(self.accepted, np.array(list(map(self._accepts, runs)), dtype=bool))
        self.values = {q: np.append(old, list(map(q.of, runs))) for q, old in self.values.items()}
        self._models.clear()

    @property
    def failed(self) -> np.ndarray:
        return np.isnan(self.values[self.metric])

    def model(self, quantity: Quantity | None = None) -> ValueModel:
        quantity = quantity or self.metric
        if quantity not in self._models:
            values = self.values[quantity]
            self._models[quantity] = ValueModel(
                self.candidates.pool, self.ensemble, quantity, self.codes, values
            )
        return self._models[quantity]

    @property
    def scores(self) -> np.ndarray:
        """Of the job's runs; -inf for one that failed or broke a limit."""
        return np.where(self.accepted, self.model().scale.score(self.values[self.metric]), -np.inf)

    @property
    def best(self) -> Run | None:
        if not self.accepted.any():
            return None
        losses = self.values[self.metric] * (-1 if self.metric.maximize else 1)
        return self.runs[int(np.argmin(np.where(self.accepted, losses, np.inf)))]

    def risk(self, codes: np.ndarray) -> np.ndarray:
        expected = None
        if ensemble := self.ensemble:
            if not self.runs:
                return ensemble.risk(ensemble.look_up(codes))
            expected = tuple(ensemble.risk(ensemble.look_up(each)) for each in (self.codes, codes))
        return failure_risk(self.candidates.pool, self.codes, self.failed, codes, expected)

    def allowed(self, codes: np.ndarray) -> np.ndarray:
        """The probability that a run which works meets every limit."""
        chance = np.ones(len(codes))
        for limit in self.limits:
            model = self.model(limit)
            mean, spread = model.predict(codes)
            chance *= ndtr((mean - model.scale.score(np.ones(1))) / spread)
        return chance

    def predict(self, codes: np.ndarray) -> Prediction:
        mean, spread = self.model().predict(codes)
        risk, allowed = self.risk(codes), self.allowed(codes)
        if not self.runs:
            return Prediction(mean, spread, risk, allowed, np.zeros(len(codes), dtype=bool))
        rows = self.rows_of(identities(codes))
        measured, rows = rows >= 0, rows[rows >= 0]
        scores = self.model().scale.score(self.values[self.metric][rows])
        mean[measured], spread[measured] = np.where(np.isnan(scores), mean[measured], scores), 0
        risk[measured], allowed[measured] = self.failed[rows], self.accepted[rows] | self.failed[rows]
        return Prediction(mean, spread, risk, allowed, measured)

    def sample(self, codes: np.ndarray, prediction: Prediction) -> np.ndarray:
        """Rows of scores that these configurations could have together; -inf where one is not valid."""
        scores = np.where(prediction.measured, prediction.mean, self.model().sample(codes, POSTERIOR_SAMPLES))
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

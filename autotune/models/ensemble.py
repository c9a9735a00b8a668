"""System 1's model: what a job's history says about any configuration, before the job has run.

Each of eight members weighs the recorded jobs by their likeness to this one and by its own resampling
of them, and blends their mean relative speed with its own boosted forest.

Notation:
    m, S      configurations, and sources (recorded jobs)
    speeds    a source's best time over a configuration's time, and 0 for a failure (m, S)
    weights   how much each source counts: exp(-distance) times its evidence, summing to 1 (S,)
    members   each member's predicted speed (m, 8)
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from autotune.core.job import Job, Machine
from autotune.core.run import Run
from autotune.models.encoding import Encoding, identities
from autotune.models.forest import Forest, resampled_weights
from autotune.models.history import History
from autotune.models.pool import Pool, Rows
from autotune.models.quantities import Metric
from autotune.models.similarity import JobTable
from autotune.models.source_model import SourceModel, source_model

_FOREST_SHARE = 0.4
_BASE_RISK = 0.02
_LEAST_CORRELATION = 0.05
# Differences in relative speed below this are as likely noise, and are not scaled up.
_LEAST_STD = 0.03


@dataclass(frozen=True)
class SourceResults:
    """What the sources say about some configurations: a row for each of those, a column for each source."""

    codes: np.ndarray
    rows: np.ndarray
    speeds: np.ndarray
    risks: np.ndarray

    def __getitem__(self, rows: Rows) -> "SourceResults":
        return SourceResults(*(column[rows] for column in vars(self).values()))


def _look_up(sources: Sequence[SourceModel], codes: np.ndarray) -> SourceResults:
    ids = identities(codes)
    rows = [source.rows_of(ids) for source in sources]
    speeds = [source.speeds_at(codes, found) for source, found in zip(sources, rows, strict=True)]
    risks = [source.risks_at(codes, found) for source, found in zip(sources, rows, strict=True)]
    return SourceResults(codes, np.array(rows).T, np.array(speeds).T, np.array(risks).T)


class _Survey:
    """What some sources say about a whole pool, whichever job asks."""

    def __init__(self, sources: tuple[SourceModel, ...], pool: Pool) -> None:
        self.recorded = _look_up(sources, pool.codes)
        # Within this space: a source's own best may be one that is not allowed here.
        self.tops = np.maximum(self.recorded.speeds.max(axis=0), 1e-9)
        speeds = self.recorded.speeds / self.tops
        self.centres = speeds.mean(axis=0)
        self.stds = np.maximum(speeds.std(axis=0), _LEAST_STD)
        ran = self.recorded.rows >= 0
        self.coverage = ran.mean(axis=0)
        # A job that ran only a few configurations says little about which is best.
        runs = np.array([len(source.runs) for source in sources])
        self.evidence = (
            (runs - 0.9) / (runs + 2) * (0.25 + np.minimum(ran.sum(axis=0) / min(len(ran), 30), 1))
        )


_survey = lru_cache(maxsize=32)(_Survey)


@lru_cache(maxsize=32)
def _forest(encoding: Encoding, sources: tuple[SourceModel, ...], table: JobTable) -> Forest:
    return _forest_of(encoding, sources, tuple(table.features(source.job) for source in sources))


# A table is made anew whenever its workload gains a run, which leaves most forests as they were.
_forest_of = lru_cache(maxsize=32)(Forest)


@lru_cache(maxsize=64)
def _boosted(forest: Forest, job: tuple[float, ...], pool: Pool) -> np.ndarray:
    return forest.predict(job, pool.codes)


def usable_sources(history: History, encoding: Encoding, metric: Metric) -> dict[SourceModel, float]:
    """The sources that say something about this space and metric, with their distances."""
    models = (source_model(source, encoding, metric) for source in history.sources)
    return {model: d for model, d in zip(models, history.distances, strict=True) if model.speeds.any()}


class Ensemble:
    def __init__(self, job: Job, history: History, sources: dict[SourceModel, float], pool: Pool) -> None:
        assert history.table is not None
        self.job = history.described(job)
        self.table = history.table
        self.pool = pool
        self.sources = tuple(sources)
        self.distances = np.array(list(sources.values()))
        self._machines = history.machines
        self._survey = _survey(self.sources, pool)
        self.on_pool = self._survey.recorded
        weights = np.exp(self.distances.min() - self.distances) * self._survey.evidence
        self.weights = weights / weights.sum()

    @property
    def coverage(self) -> float:
        """The share of the pool that the sources really ran, by their weights."""
        return float(self._survey.coverage @ self.weights)

    def look_up(self, codes: np.ndarray) -> SourceResults:
        rows = self.pool.find(codes)
        return _look_up(self.sources, codes) if rows is None else self.on_pool[rows]

    def speeds(self, recorded: SourceResults) -> np.ndarray:
        """Each configuration's speed in each source, relative to that source's best in this space."""
        return np.minimum(recorded.speeds / self._survey.tops, 1)

    def z_scores(self, recorded: SourceResults) -> np.ndarray:
        """The speeds in standard deviations above each source's mean, so that a flat job counts as much."""
        return (self.speeds(recorded) - self._survey.centres) / self._survey.stds

    @cached_property
    def members(self) -> np.ndarray:
        """Each member's predicted relative speed, for the whole pool."""
        scaled = self.weights / self._survey.stds
        weights = scaled[:, None] * resampled_weights(len(self.sources))
        forest = _forest(self.pool.encoding, self.sources, self.table)
        boosted = _boosted(forest, forest.nearest_recorded(self.table.features(self.job)), self.pool)
        weights *= (scaled / weights.mean(axis=1))[:, None]
        averaged = self.speeds(self.on_pool) @ (weights / weights.sum(axis=0))
        return (1 - _FOREST_SHARE) * averaged + _FOREST_SHARE * boosted

    def regret(self, recorded: SourceResults) -> tuple[np.ndarray, float]:
        """How far below the best each was in the sources, and how much that says, from 0 to 1.

        It takes several sources that ran most of the space: in any other, the best is not known.
        """
        weight = float(self.coverage * (1 - self.weights @ self.weights) ** 0.25)
        return 1 - self.speeds(recorded) @ self.weights, weight

    def noise(self, recorded: SourceResults) -> np.ndarray:
        """How much each configuration's repeats usually vary."""
        noises = [source.noises[rows] for source, rows in zip(self.sources, recorded.rows.T, strict=True)]
        weights = (recorded.rows >= 0) * self.weights
        return (np.transpose(noises) * weights).sum(axis=1) / (weights.sum(axis=1) + 1e-12)

    def risk(self, recorded: SourceResults) -> np.ndarray:
        """The probability of a failure; 1 for what needs more than the job's machine has."""
        risk = _BASE_RISK + (1 - 2 * _BASE_RISK) * recorded.risks @ self.weights
        machine = self._machines.get(self.job.machine)
        if machine is None or any(source.job.machine == machine.name for source in self.sources):
            return risk
        for source, rows in zip(self.sources, recorded.rows.T, strict=True):
            risk[(rows >= 0) & _too_large(source, machine)[rows]] = 1.0
        return risk

    @cached_property
    def is_plausible(self) -> bool:
        """Whether the sources resemble each other. If they do not, they will not resemble this job."""
        common = np.asarray((self.on_pool.rows >= 0).all(axis=1))
        if len(self.sources) < 2 or common.sum() < 100:
            return True
        z_scores = self.z_scores(self.on_pool[common])
        products = z_scores.T @ z_scores / common.sum()
        return bool(products[np.triu_indices(len(self.sources), 1)].mean() > _LEAST_CORRELATION)


@lru_cache(maxsize=64)
def _too_large(source: SourceModel, machine: Machine) -> np.ndarray:
    return np.array([_needs_more_than(run, machine) for run in source.runs])


def _needs_more_than(run: Run, machine: Machine) -> bool:
    """Whether the run used more than the machine has. Without a spec, only telemetry tells a job's needs."""
    readings = run.telemetry
    cores = readings.get("cores_busy", 0.0) / (readings.get("cpu_use") or 1)
    return (
        (readings.get("device_busy", 0.0) > 0 and machine.devices == ["cpu"])
        or cores > machine.cores + 0.5
        or 0 < machine.memory_gb < readings.get("peak_memory_gb", 0.0)
    )

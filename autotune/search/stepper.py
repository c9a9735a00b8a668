"""Chooses the next configuration to run, anywhere in the space."""

import random
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from autotune.core.space import MOST_LISTED
from autotune.core.values import Config
from autotune.models.encoding import identities
from autotune.models.priors import MOST_FITTED, rows_to_fit
from autotune.models.quantities import relative_speeds
from autotune.models.surrogate import Posterior, Surrogate, ranking_targets
from autotune.search.beliefs import Beliefs
from autotune.search.system1 import expected_speeds

_OPENING_RUNS = 3
# The opening's last run goes by the forecast, and with this share of its doubt mostly trusts it.
_FORECAST_DOUBT = 0.2
_RUNS_AT_LIMITS = 12
_REFIT_EVERY = 5
# History is set aside once the runs are explained this much better (in log-likelihood) without it.
_EVIDENCE_AGAINST_HISTORY = 2.0
_LEAST_AGREEMENT = 0.05
# Between refits only these are scored: the most promising, those near a good new run, and some at random.
_SHORTLIST, _AT_RANDOM = 700, 200
_MUTATIONS, _PARENTS, _CLIMBS = 120, 4, 3
_MOST_PENDING = 32


class Stepper:
    def __init__(self, beliefs: Beliefs, seed: int) -> None:
        self._beliefs, self._candidates = beliefs, beliefs.candidates
        self._pool = self._candidates.pool
        self._random = random.Random(seed)
        self._rng = np.random.default_rng(self._random.getrandbits(64))
        self._taken: set[int] = set()
        self._free = np.ones(len(self._pool.ids), dtype=bool)
        self._shortlist = np.arange(0)
        self._fitted_at = self._scored_at = 0
        self._prefers_history = True

    @cached_property
    def _is_plausible(self) -> bool:
        """Jobs that do not even resemble each other will not resemble this one."""
        return (guide := self._beliefs.guide) is not None and guide.agreement > _LEAST_AGREEMENT

    @property
    def _trusts_history(self) -> bool:
        return self._prefers_history if self._fitted_at and self._beliefs.guide else self._is_plausible

    @cached_property
    def _plain(self) -> Surrogate:
        return Surrogate(self._pool, None)

    @cached_property
    def _guided(self) -> Surrogate:
        return Surrogate(self._pool, self._beliefs.guide)

    def take(self, ids: np.ndarray) -> None:
        self._taken.update(ids.tolist())
        self._free &= self._pool.ids != ids[0] if len(ids) == 1 else ~np.isin(self._pool.ids, ids)

    def give_back(self, identity: int) -> None:
        self._taken.discard(identity)
        self._free |= self._pool.ids == identity

    def choose(self, pending: Sequence[Config]) -> Config | None:
        beliefs = self._beliefs
        if not self._free.any():
            return self._any_left()
        running = beliefs.encoding.codes(pending[-_MOST_PENDING:])
        if beliefs.ensemble is not None and self._trusts_history and not len(running):
            if (
                beliefs.limits
                and beliefs.runs
                and (beliefs.best is None or len(beliefs.runs) < _RUNS_AT_LIMITS)
            ):
                return self._by_forecast(1.0)
            if beliefs.best is not None and len(beliefs.runs) == _OPENING_RUNS - 1:
                return self._by_forecast(_FORECAST_DOUBT)
        if len(beliefs.runs) >= _OPENING_RUNS and not beliefs.failed.all():
            return self._most_promising(running)
        begun = np.concatenate([beliefs.codes[-MOST_FITTED:], running])
        utilities = self._portfolio(begun) if self._trusts_history else self._spread_out(begun)
        return self._candidates.configs[int(np.argmax(np.where(self._free, utilities, -np.inf)))]

    def _any_left(self) -> Config | None:
        """Once the pool is used up. That is the end, unless it was only a sample."""
        if self._candidates.whole:
            return None
        space = self._beliefs.space
        found = self._untried(space.sample(self._random, _MUTATIONS))[0]
        found = found or self._untried(space.listed or space.sample(self._random, MOST_LISTED))[0]
        return found[0] if found else None

    def _untried(self, configs: Sequence[Config]) -> tuple[list[Config], np.ndarray]:
        codes = self._beliefs.encoding.codes(configs)
        rows = list(
            {i: row for row, i in enumerate(identities(codes).tolist()) if i not in self._taken}.values()
        )
        return [configs[row] for row in rows], codes[rows]

    def _spread_out(self, begun: np.ndarray) -> np.ndarray:
        """At random, with a leaning to round values and away from what was tried."""
        utilities = 2 * self._beliefs.encoding.roundness(self._pool.codes) + self._rng.gumbel(
            size=len(self._free)
        )
        if len(begun) and begun.shape[1]:
            for column, values in enumerate(begun.T):
                utilities -= 2 * np.isin(self._pool.codes[:, column], values)
        return utilities

    def _portfolio(self, begun: np.ndarray) -> np.ndarray:
        """System 1's pick first; then what would do most for the recorded jobs that it suits least."""
        beliefs, guide = self._beliefs, self._beliefs.guide
        assert guide is not None
        speeds = expected_speeds(beliefs)
        if not len(begun):
            return speeds
        by_source = guide.speeds(guide.on_pool)
        if beliefs.failed.any():
            # A failure serves no job, and casts doubt on what is like it.
            begun = begun[~np.isin(identities(begun), identities(beliefs.codes[beliefs.failed]))]
            by_source = by_source * (1 - beliefs.risk(self._pool.codes))[:, None]
        covered = guide.speeds(guide.look_up(begun)).max(axis=0, initial=0)
        gains = np.maximum(by_source - covered, 0) @ np.sqrt(guide.weights)
        return (gains + 0.03) * speeds**0.3

    def _by_forecast(self, doubt: float) -> Config:
        """A few runs have no ranking to speak of, but their values tell which recorded job this one is like.

        The best that meets a limit lies next to where the limit bites, so under one, runs gather there.
        """
        beliefs, rows = self._beliefs, np.flatnonzero(self._free)
        prediction = beliefs.predict(self._pool.codes)
        if beliefs.best is None:
            utilities = np.exp(prediction.mean - prediction.mean.max()) * prediction.valid
        else:
            utilities = replace(prediction, spread=doubt * prediction.spread).expected_improvement(
                beliefs.scores.max()
            )
        return self._candidates.configs[rows[np.argmax(utilities[rows])]]

    def _most_promising(self, running: np.ndarray) -> Config:
        beliefs = self._beliefs
        speeds = relative_speeds(beliefs.metric, beliefs.values[beliefs.metric])
        fitted = rows_to_fit(np.where(beliefs.accepted, speeds, speeds - 1))
        targets, accepted = ranking_targets(speeds[fitted]), beliefs.accepted[fitted]
        refitted = self._refit_if_due(beliefs.codes[fitted], targets)
        surrogate = self._guided if self._trusts_history else self._plain
        tried = surrogate.points(np.concatenate([beliefs.codes[fitted], running]))
        posterior = surrogate.posterior(
            tried, targets, targets[accepted].max() if accepted.any() else targets.min()
        )
        leaders = np.argsort(-np.where(beliefs.accepted, speeds, speeds - 1), kind="stable")[:_PARENTS]

        rows = np.flatnonzero(self._free) if refitted else self._rows_to_score(leaders)
        self._scored_at = len(beliefs.runs)
        utilities = posterior.expected_improvement(surrogate.on_pool[rows]) * beliefs.allowed(
            self._pool.codes[rows]
        )
        self._shortlist = rows[np.argsort(-utilities, kind="stable")[:_SHORTLIST]]
        best = self._candidates.configs[self._shortlist[0]]
        if self._candidates.whole:
            return best
        parents = [beliefs.runs[row].config for row in leaders]
        return self._climb(surrogate, posterior, [*parents, best], best, utilities.max())

    def _refit_if_due(self, codes: np.ndarray, targets: np.ndarray) -> bool:
        count = len(self._beliefs.runs)
        if count < self._fitted_at + _REFIT_EVERY:
            return not len(self._shortlist)
        self._fitted_at = count
        fit = self._plain.fit(self._plain.points(codes), targets)
        if self._beliefs.guide is not None:
            guided_fit = self._guided.fit(self._guided.points(codes), targets)
            bonus = _EVIDENCE_AGAINST_HISTORY * (1 if self._is_plausible else -1)
            self._prefers_history = guided_fit + bonus > fit
        return True

    def _rows_to_score(self, leaders: np.ndarray) -> np.ndarray:
        chosen = np.zeros(len(self._free), dtype=bool)
        chosen[self._shortlist] = True
        chosen[self._rng.integers(len(chosen), size=_AT_RANDOM)] = True
        for row in leaders[:2][leaders[:2] >= self._scored_at]:
            chosen |= (self._pool.codes != self._beliefs.codes[row]).sum(axis=1) <= 2
        return np.flatnonzero(chosen & self._free if (chosen & self._free).any() else self._free)

    def _climb(
        self, surrogate: Surrogate, posterior: Posterior, parents: list[Config], best: Config, utility: float
    ) -> Config:
        """Where the pool is only a sample: mutates the best runs, and then the most promising mutations."""
        for _ in range(_CLIMBS):
            configs, codes = self._untried(self._candidates.mutations(parents, _MUTATIONS, self._random))
            if not configs:
                break
            utilities = posterior.expected_improvement(surrogate.points(codes)) * self._beliefs.allowed(codes)
            parents = [configs[row] for row in np.argsort(-utilities, kind="stable")[:_PARENTS]]
            if utilities.max() > utility:
                best, utility = parents[0], utilities.max()
        return best

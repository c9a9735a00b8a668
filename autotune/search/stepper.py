"""System 2's next run, anywhere in the space.

The posterior, the best runs' neighbours and chance each propose candidates. The chooser picks among them,
except in a kind of job that it was not trained on: there, expected improvement does.
"""

import random
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from autotune.core.values import Config
from autotune.models.chooser import FEATURES
from autotune.models.encoding import identities
from autotune.models.posterior import Model
from autotune.models.priors import MOST_FITTED, is_due_a_fit
from autotune.search.beliefs import Beliefs
from autotune.search.features import candidate_features
from autotune.search.prediction import expected_improvement
from autotune.search.repeats import row_to_repeat
from autotune.search.system1 import expected_speeds

_OPENING_RUNS = 3
# The opening's last run goes by the forecast, and with this share of its spread mostly trusts it.
_OPENING_SPREAD = 0.2
_RUNS_AT_LIMITS = 12
# In a space of 4^30 the chooser kept roaming, where climbing from here on gained far more.
_RUNS_BEFORE_CLIMBING = 10
# After this many runs without a clear gain, every other run goes to the least known fifth of the candidates.
# In replays, that left local optima sooner than restarts at random or far from all runs did.
_PATIENCE, _LEAST_KNOWN = 4, 0.2
# Below 1, because a Gaussian process overrates the far corners of a space.
_EXPLORATION = 0.7
# History is exploited first. On GPU kernels that gained 0.6 points at 10 runs, and lost none later.
_EXPLORATION_BY_RUNS = (10, 25), (0.5, _EXPLORATION)
# Of the noise on the chooser's logits: enough for seeds to differ.
_TEMPERATURE = 0.2
# Candidates: the most promising by the posterior, those nearest to each of the best runs, and some at random.
_SHORTLIST, _NEAREST, _LEADERS, _AT_RANDOM = 150, 50, 3, 120
_MUTATIONS, _CLIMBS = 120, 3
_MOST_PENDING = 32
_LAST_SAMPLE = 5_000

# From the candidates' codes and features to a logit for each.
Choose = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Stepper:
    def __init__(self, beliefs: Beliefs, seed: int, choose: Choose | None = None) -> None:
        self._beliefs, self._candidates = beliefs, beliefs.candidates
        self._choose = choose or (lambda _, features: beliefs.learned.chooser.logits(features))
        self._pool = self._candidates.pool
        self._random = random.Random(seed)
        self._rng = np.random.default_rng(self._random.getrandbits(64))
        self._taken: set[int] = set()
        self._free = np.ones(len(self._pool.ids), dtype=bool)
        self._shortlist, self._listed_at = np.arange(0), 0
        self._nearest: dict[int, np.ndarray] = {}
        self.take(identities(beliefs.observed.codes))

    def take(self, ids: np.ndarray) -> None:
        self._taken.update(ids.tolist())
        self._free &= self._pool.ids != ids[0] if len(ids) == 1 else ~np.isin(self._pool.ids, ids)

    def give_back(self, identity: int) -> None:
        self._taken.discard(identity)
        self._free |= self._pool.ids == identity

    def choose(self, pending: Sequence[Config]) -> Config | None:
        """An untried configuration, if any is left."""
        beliefs, observed = self._beliefs, self._beliefs.observed
        if not self._free.any():
            return self._any_left()
        if self._candidates.whole and self._free.sum() == 1:
            return self._best_free(self._free)
        running, count = beliefs.encoding.codes(pending[-_MOST_PENDING:]), len(beliefs.runs)
        begun = np.concatenate([observed.codes[-MOST_FITTED:], running])
        opening = count < _OPENING_RUNS or not observed.samples.any()
        if beliefs.guide is None or not beliefs.guide.is_plausible:
            if opening and beliefs.encoding.is_aligned:
                return self._best_free(self._spread_out(begun))
            return self._among_candidates(running)
        if beliefs.ensemble is not None and not len(running):
            if beliefs.limits and count and (beliefs.best is None or count < _RUNS_AT_LIMITS):
                return self._by_forecast(1.0)
            if beliefs.best is not None and count == _OPENING_RUNS - 1:
                return self._by_forecast(_OPENING_SPREAD)
        return self._best_free(self._portfolio(begun)) if opening else self._among_candidates(running)

    def repeat(self, untried: Config | None, closed: Sequence[int]) -> Config | None:
        """A configuration to sample again in place of `untried`, and whose identity is not `closed`."""
        beliefs = self._beliefs
        codes = None if untried is None else beliefs.encoding.codes([untried])
        is_closed = np.isin(identities(beliefs.observed.codes), np.array(closed, dtype=np.uint64))
        row = row_to_repeat(beliefs, codes, is_closed)
        return None if row is None else beliefs.runs[row].config

    def _best_free(self, utilities: np.ndarray) -> Config:
        return self._candidates.configs[int(np.argmax(np.where(self._free, utilities, -np.inf)))]

    def _any_left(self) -> Config | None:
        """Once the pool is used up. That is the end, unless it was only a sample."""
        if self._candidates.whole:
            return None
        space = self._beliefs.space
        found = self._untried(space.sample(self._random, _MUTATIONS))[0]
        found = found or self._untried(space.listed or space.sample(self._random, _LAST_SAMPLE))[0]
        return found[0] if found else None

    def _untried(self, configs: Sequence[Config]) -> tuple[list[Config], np.ndarray]:
        codes = self._beliefs.encoding.codes(configs)
        rows = list(
            {i: row for row, i in enumerate(identities(codes).tolist()) if i not in self._taken}.values()
        )
        return [configs[row] for row in rows], codes[rows]

    def _spread_out(self, begun: np.ndarray) -> np.ndarray:
        """At random, with a leaning to round values and away from what was tried."""
        codes = self._pool.codes
        utilities = 3 * self._beliefs.encoding.roundness(codes) + self._rng.gumbel(size=len(codes))
        for column, values in enumerate(begun.T):
            utilities -= 2 * np.isin(codes[:, column], values)
        return utilities

    def _portfolio(self, begun: np.ndarray) -> np.ndarray:
        """System 1's pick first; then what would do most for the recorded jobs that it suits least."""
        beliefs, guide = self._beliefs, self._beliefs.guide
        assert guide is not None
        speeds = expected_speeds(beliefs)
        if not len(begun):
            return speeds
        by_source = guide.speeds(guide.on_pool)
        if beliefs.observed.failed.any():
            # A failure serves no job, and casts doubt on what is like it.
            begun = begun[
                ~np.isin(identities(begun), identities(beliefs.observed.codes[beliefs.observed.failed]))
            ]
            by_source = by_source * (1 - beliefs.risk(self._pool.codes))[:, None]
        covered = guide.speeds(guide.look_up(begun)).max(axis=0, initial=0)
        gains = np.maximum(by_source - covered, 0) @ np.sqrt(guide.weights)
        return (gains + 0.03) * speeds**0.3

    def _by_forecast(self, spread: float) -> Config:
        """The first runs tell which recorded job this one is like.

        The best that meets a limit lies next to where the limit bites, so under one, runs gather there.
        """
        beliefs = self._beliefs
        prediction = beliefs.predict(self._pool.codes)
        if beliefs.best is None:
            return self._best_free(np.exp(prediction.mean - prediction.mean.max()) * prediction.valid)
        prediction = replace(prediction, spread=spread * prediction.spread)
        return self._best_free(prediction.expected_improvement(beliefs.scores.max()))

    def _improvement(self, model: Model, codes: np.ndarray) -> np.ndarray:
        """Expected on the best run; with none, the chance of a first valid one."""
        beliefs = self._beliefs
        valid = (1 - beliefs.risk(codes)) * beliefs.allowed(codes)
        if not beliefs.observed.accepted.any():
            return valid
        mean, spread = model.predict(codes, widened=False)
        share = np.interp(len(beliefs.runs), *_EXPLORATION_BY_RUNS) if model.uses_history else _EXPLORATION
        return valid * expected_improvement(mean, spread * share, model.warp(beliefs.scores.max()))

    def _among_candidates(self, running: np.ndarray) -> Config:
        beliefs, model = self._beliefs, self._beliefs.model().ranking
        model = model.expecting(running) if len(running) else model
        leaders = np.argsort(-beliefs.scores, kind="stable")[: min(_LEADERS, beliefs.observed.accepted.sum())]
        rows = self._proposed_rows(model, leaders)
        configs, codes = [self._candidates.configs[row] for row in rows.tolist()], self._pool.codes[rows]
        if not self._candidates.whole and len(leaders):
            mutated, their_codes = self._climb(model, [beliefs.runs[row].config for row in leaders])
            configs, codes = configs + mutated, np.concatenate([codes, their_codes])
        if self._is_beyond_the_chooser(model):
            return configs[int(np.argmax(self._improvement(model, codes)))]
        features = candidate_features(beliefs, model, codes, running, self._rng)
        logits = self._choose(codes, features) + np.log(beliefs.allowed(codes) + 1e-12)
        logits += _TEMPERATURE * self._rng.gumbel(size=len(codes))
        if len(beliefs.runs) % 2 == 0 and beliefs.stalled >= _PATIENCE:
            spreads = features[:, FEATURES.index("spread")]
            logits[spreads < np.quantile(spreads, 1 - _LEAST_KNOWN, method="lower")] = -np.inf
        return configs[int(np.argmax(logits))]

    def _is_beyond_the_chooser(self, model: Model) -> bool:
        """History, limits, aligned sizes and spaces too large to list played no part in its training."""
        beliefs = self._beliefs
        if len(beliefs.runs) < _OPENING_RUNS or not beliefs.observed.samples.any():
            return False
        if beliefs.space.listed is None and len(beliefs.runs) >= _RUNS_BEFORE_CLIMBING:
            return True
        return model.uses_history or bool(beliefs.limits) or beliefs.encoding.is_aligned

    def _proposed_rows(self, model: Model, leaders: np.ndarray) -> np.ndarray:
        free, count = np.flatnonzero(self._free), len(self._beliefs.runs)
        if len(free) <= _SHORTLIST + _AT_RANDOM:
            return free
        rows = [
            free[self._rng.integers(len(free), size=_AT_RANDOM)],
            *map(self._nearest_to, leaders.tolist()),
        ]
        if model.informed:
            # The whole pool is scored only now and then; in between, the last shortlist stands for it.
            if is_due_a_fit(count, self._listed_at):
                scored, self._listed_at = free, count
            else:
                scored = np.unique(np.concatenate([self._shortlist, *rows]))
                scored = scored[self._free[scored]]
            ranked = scored[np.argsort(-self._improvement(model, self._pool.codes[scored]), kind="stable")]
            self._shortlist = ranked[: 4 * _SHORTLIST]
            rows.append(ranked[:_SHORTLIST])
        return np.unique(np.concatenate(rows))

    def _nearest_to(self, leader: int) -> np.ndarray:
        """Free rows of the pool that differ from a run in the fewest knobs."""
        if leader not in self._nearest:
            changes = (self._pool.codes != self._beliefs.observed.codes[leader]).sum(axis=1)
            self._nearest[leader] = np.argsort(changes + self._rng.random(len(changes)))[
                : 4 * _NEAREST
            ].copy()
        rows = self._nearest[leader]
        return rows[self._free[rows]][:_NEAREST]

    def _climb(self, model: Model, parents: list[Config]) -> tuple[list[Config], np.ndarray]:
        """Where the pool is only a sample: mutates the best runs, and then the most promising mutations."""
        found: list[Config] = []
        for _ in range(_CLIMBS):
            configs, codes = self._untried(self._candidates.mutations(parents, _MUTATIONS, self._random))
            if not configs:
                break
            order = np.argsort(-self._improvement(model, codes), kind="stable")
            parents = [configs[row] for row in order[:_LEADERS]]
            found += [configs[row] for row in order[:_NEAREST]]
        return self._untried(found)

"""System 2's next run, anywhere in the space.

The posterior, the best runs' neighbours and chance each propose candidates, and the one that is expected to
gain most is run. History says nothing of what it never tried, and may be wrong about the rest. So while it
guides a search, every other step explores, by the job's own runs alone.
"""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from autotune.core.values import Config
from autotune.models.encoding import identities
from autotune.models.hyperpriors import MOST_FITTED, is_due_a_fit
from autotune.models.quantities import COST
from autotune.models.settings import SETTINGS
from autotune.search.acquisition import Acquisition
from autotune.search.beliefs import Beliefs
from autotune.search.repeats import row_to_repeat
from autotune.search.system1 import expected_speeds

# A search without history draws its runs at random until it has so many results.
_RESULTS_TO_MODEL = 2
# With history, the opening's last run goes by the forecast, whose standard deviations it multiplies by this.
_OPENING_EXPLORATION = 0.2
# Under a limit, so many runs go by the forecast.
_RUNS_AT_LIMITS = 12
# Candidates: the most promising so far, those nearest to each of the best runs, and some at random.
_SHORTLIST = 300
_NEAREST = 100
_LEADERS = 3
_AT_RANDOM = 400
# Where the pool is only a sample: the mutations in each round, and the rounds.
_MUTATIONS = 120
_CLIMBS = 3
_MOST_PENDING = 32
_LAST_SAMPLE = 5_000

# From candidates' codes to what each is worth.
Worth = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Aim:
    """What a step seeks, beyond the greatest expected gain."""

    # Weighs the gain against the time that its run takes.
    by_cost: bool = False
    # Explores, whether or not it is its turn to.
    exploring: bool = False
    # Multiplies each candidate's gain.
    weight: Worth | None = None


class Stepper:
    """Chooses runs for one job, and knows which configurations are taken."""

    def __init__(self, beliefs: Beliefs, seed: int) -> None:
        self._beliefs = beliefs
        self._candidates = beliefs.candidates
        self._pool = self._candidates.pool
        self._random = random.Random(seed)
        self._rng = np.random.default_rng(self._random.getrandbits(64))
        self._taken: set[int] = set()
        self._free = np.ones(len(self._pool.ids), dtype=bool)
        self._shortlist = np.arange(0)
        self._listed_at = 0
        self._nearest: dict[int, np.ndarray] = {}
        self.take(identities(beliefs.observed.codes))

    def take(self, ids: np.ndarray) -> None:
        self._taken.update(ids.tolist())
        self._free &= self._pool.ids != ids[0] if len(ids) == 1 else ~np.isin(self._pool.ids, ids)

    def give_back(self, identity: int) -> None:
        self._taken.discard(identity)
        self._free |= self._pool.ids == identity

    def is_taken(self, identity: int) -> bool:
        return identity in self._taken

    @property
    def has_untried(self) -> bool:
        """True also where the pool is only a sample, and so cannot tell."""
        return bool(self._free.any()) or not self._candidates.whole

    def choose(self, pending: Sequence[Config], aim: Aim) -> Config | None:
        """An untried configuration, if any is left."""
        beliefs = self._beliefs
        observed = self._beliefs.observed
        if not self._free.any():
            return self._any_left()
        if self._candidates.whole and self._free.sum() == 1:
            return self._best_free(self._free)
        running = beliefs.encoding.codes(pending[-_MOST_PENDING:])
        count = len(beliefs.runs)
        begun = np.concatenate([observed.codes[-MOST_FITTED:], running])
        if beliefs.guide is None or not beliefs.guide.is_plausible:
            if (
                np.count_nonzero(observed.samples + observed.pruned) < _RESULTS_TO_MODEL
                or not observed.samples.any()
            ):
                return self._drawn_at_random(begun, aim)
            return self._most_worth(running, aim)
        # System 1's pick opens, and the forecast's follows. Among several recorded jobs, one run between them
        # helps to tell which this job is like.
        opening_runs = 2 if len(beliefs.guide.sources) == 1 else 3
        opening = count < opening_runs or not observed.samples.any()
        if beliefs.ensemble is not None and not len(running) and len(beliefs.metrics) == 1:
            if beliefs.limits and count and (beliefs.best is None or count < _RUNS_AT_LIMITS):
                return self._by_forecast(1.0)
            if beliefs.best is not None and count == opening_runs - 1:
                return self._by_forecast(_OPENING_EXPLORATION)
        return self._best_free(self._portfolio(begun)) if opening else self._most_worth(running, aim)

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
        """An untried configuration outside a pool that is used up. Only a sampled pool leaves any."""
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

    def _drawn_at_random(self, begun: np.ndarray, aim: Aim) -> Config:
        """Favours a high prior mean, and avoids the values that were tried or that failed."""
        rows = self._rng.permutation(np.flatnonzero(self._free))[: 2 * _AT_RANDOM]
        codes = self._pool.codes[rows]
        frugality = SETTINGS.frugal_opening if aim.by_cost else 1.0
        alignment = SETTINGS.aligned_opening if self._beliefs.encoding.is_aligned else 1.0
        odds = SETTINGS.opening_odds * frugality * alignment * self._pool.prior_mean(codes)
        tried = (codes[:, None] == begun).sum(axis=1)
        odds -= SETTINGS.tried_odds / frugality * (tried**2).sum(axis=1) / max(len(begun), 1)
        odds += 2 * np.log(1.01 - self._beliefs.risk(codes)) + self._rng.gumbel(size=len(rows))
        return self._candidates.configs[rows[np.argmax(odds)]]

    def _portfolio(self, begun: np.ndarray) -> np.ndarray:
        """System 1's pick first; then what would do most for the recorded jobs that it suits least."""
        beliefs = self._beliefs
        guide = self._beliefs.guide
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

    def _by_forecast(self, std: float) -> Config:
        """The best candidate by history's forecast, whose standard deviations are multiplied by `std`.

        The best that meets a limit lies next to where the limit bites, so under one, runs gather there.
        """
        beliefs = self._beliefs
        prediction = beliefs.predict(self._pool.codes)
        if beliefs.best is None:
            return self._best_free(np.exp(prediction.mean - prediction.mean.max()) * prediction.valid)
        prediction = replace(prediction, std=std * prediction.std)
        return self._best_free(prediction.expected_improvement(beliefs.scores.max()))

    def _is_exploring(self, begun: int) -> bool:
        """Whether the step after so many runs explores."""
        beliefs = self._beliefs
        if begun % 2 == 0:
            return False
        if len(beliefs.metrics) > 1 and beliefs.guide is None:
            return True
        if beliefs.guide is None or not beliefs.model().ranking.uses_history:
            return begun < SETTINGS.exploring_runs
        return begun >= round(np.interp(beliefs.guide.coverage, (0, 1), SETTINGS.first_exploring_run))

    def _worth(self, running: np.ndarray, aim: Aim) -> Worth:
        beliefs = self._beliefs
        exploring = aim.exploring or self._is_exploring(len(beliefs.runs) + len(running))
        gain = Acquisition(beliefs, running, exploring=exploring)
        cost = beliefs.model(COST) if aim.by_cost else None

        def worth(codes: np.ndarray) -> np.ndarray:
            worths = gain(codes) * aim.weight(codes) if aim.weight else gain(codes)
            if cost is not None and cost.informed:
                worths = worths / cost.scale.value(cost.predict(codes)[0])
            return worths

        return worth

    def _most_worth(self, running: np.ndarray, aim: Aim) -> Config:
        beliefs = self._beliefs
        worth = self._worth(running, aim)
        leaders = np.argsort(-beliefs.scores, kind="stable")[: min(_LEADERS, beliefs.observed.accepted.sum())]
        if len(beliefs.metrics) > 1:
            leaders = self._rng.permutation(beliefs.frontier)[:_LEADERS]
        rows = self._proposed_rows(leaders)
        worths = worth(self._pool.codes[rows])
        self._shortlist = rows[np.argsort(-worths, kind="stable")[:_SHORTLIST]]
        best = self._candidates.configs[self._shortlist[0]]
        if self._candidates.whole or not len(leaders):
            return best
        parents = [beliefs.runs[row].config for row in leaders]
        return self._climb(worth, parents, (worths.max(), best))

    def _proposed_rows(self, leaders: np.ndarray) -> np.ndarray:
        free = np.flatnonzero(self._free)
        count = len(self._beliefs.runs)
        if len(free) <= _SHORTLIST + _AT_RANDOM:
            return free
        # The whole pool is scored only now and then; in between, the last shortlist stands for it.
        if is_due_a_fit(count, self._listed_at):
            self._listed_at = count
            return free
        at_random = free[self._rng.integers(len(free), size=_AT_RANDOM)]
        rows = np.unique(
            np.concatenate([at_random, self._shortlist, *map(self._nearest_to, leaders.tolist())])
        )
        return rows[self._free[rows]]

    def _nearest_to(self, leader: int) -> np.ndarray:
        """Free rows of the pool that differ from a run in the fewest knobs."""
        if leader not in self._nearest:
            changes = (self._pool.codes != self._beliefs.observed.codes[leader]).sum(axis=1)
            self._nearest[leader] = np.argsort(changes + self._rng.random(len(changes)))[
                : 4 * _NEAREST
            ].copy()
        rows = self._nearest[leader]
        return rows[self._free[rows]][:_NEAREST]

    def _climb(self, worth: Worth, parents: list[Config], best: tuple[float, Config]) -> Config:
        """Where the pool is only a sample: mutates the best runs, and then the most promising mutations."""
        for _ in range(_CLIMBS):
            configs, codes = self._untried(self._candidates.mutations(parents, _MUTATIONS, self._random))
            if not configs:
                break
            order = np.argsort(-(worths := worth(codes)), kind="stable")
            parents = [configs[row] for row in order[:_LEADERS]]
            best = max(best, (worths[order[0]], parents[0]), key=lambda found: found[0])
        return best[1]

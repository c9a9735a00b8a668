"""Replays a recorded job as if it were new, and notes what the models said beside what was true."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from autotune.core.run import Run
from autotune.core.values import Config
from autotune.models.history import History
from autotune.models.learned import Learned
from autotune.models.moves import least_gain, reachable, repeat_noise, right_options
from autotune.models.quantities import NEAR_BEST
from autotune.search.beliefs import Beliefs
from autotune.search.neighbourhood import neighbourhood
from autotune.search.system1 import pick
from autotune.search.system2 import Options, weigh_options
from autotune.space.space import Space
from autotune.stats.objective import Objective

_SESSIONS = 14
_MOST_STEPS = 3
# Some sessions are replayed with no history, so that the step model knows that case too.
_WITHOUT_HISTORY_EVERY = 7


@dataclass(frozen=True)
class PickExample:
    chance: float
    # Relative to the best; 0 for a pick that failed.
    speed: float

    @property
    def right(self) -> bool:
        return self.speed >= 1 - NEAR_BEST


@dataclass(frozen=True)
class StepExample:
    """One state, with an entry for each of its options."""

    features: np.ndarray
    right: np.ndarray
    fails: np.ndarray


class KnownJob:
    """A job whose recorded runs, one for each configuration, are taken for the whole truth."""

    def __init__(self, runs: Sequence[Run], objective: Objective) -> None:
        self.job = runs[0].job
        self._objective = objective
        self.space = Space.from_configs(run.config for run in runs)
        self._truth = self._beliefs(History(own=runs))

    def _beliefs(self, history: History) -> Beliefs:
        return Beliefs(self.space, self.job, self._objective, history, Learned())

    @cached_property
    def _scores(self) -> np.ndarray:
        return self._truth.scores

    @cached_property
    def valid_runs(self) -> list[Run]:
        return [
            run
            for run, accepted in zip(self._truth.runs, self._truth.observed.accepted, strict=True)
            if accepted
        ]

    def _rows(self, configs: Sequence[Config]) -> np.ndarray:
        return self._truth.observed.rows_of(self._truth.ids_of(configs))

    def speed(self, config: Config) -> float:
        return float(np.exp(self._scores[self._rows([config])[0]] - self._scores.max()))

    def _reach(self, start: Config) -> tuple[list[Config], np.ndarray, float]:
        """The options from `start`, staying last; their labels; and the best score within reach."""
        around = neighbourhood(self._truth, start)
        rows = self._rows(around.configs)
        scores = self._scores[rows][None]
        least = least_gain(np.array([repeat_noise(self._truth.runs[row]) for row in rows]))
        best = reachable(scores, around.links, least)
        right = right_options(scores, best, least[0], around.moves, 0)[0]
        return [around.configs[row] for row in [*around.moves, 0]], right, best[0, 0]

    def verdicts(self, start: Config, move: Config) -> np.ndarray:
        """Whether it is a best move, and whether it is progress; to stop, `move` is `start`."""
        options, right, _ = self._reach(start)
        return right[options.index(move)]

    def reachable_speed(self, start: Config) -> float:
        return float(np.exp(self._reach(start)[2] - self._scores.max()))

    def pick_example(self, history: History) -> PickExample | None:
        if (beliefs := self._beliefs(history)).ensemble is None:
            return None
        picked = pick(beliefs)
        return PickExample(picked.chance, self.speed(picked.decision.config))

    def _step_example(self, start: Config, options: Options) -> StepExample:
        known, labels, _ = self._reach(start)
        labels_of = dict(zip(self._rows(known).tolist(), labels, strict=True))
        rows = self._rows(options.configs)
        right = np.array([labels_of.get(row, (False, False)) for row in rows.tolist()])
        return StepExample(options.features, right, np.isinf(self._scores[rows]))

    def step_examples(self, history: History) -> Iterator[StepExample]:
        """Gives the states of short searches that start anywhere, and follow the posterior."""
        rng = random.Random(self.job.key)
        for session, first in enumerate(rng.sample(self.valid_runs, min(_SESSIONS, len(self.valid_runs))), 1):
            beliefs = self._beliefs(history if session % _WITHOUT_HISTORY_EVERY else History())
            beliefs.add(first)
            for _ in range(_MOST_STEPS):
                assert beliefs.best is not None
                options = weigh_options(beliefs, beliefs.best.config)
                if len(options.rows) == 1:
                    break
                yield self._step_example(beliefs.best.config, options)
                if (chosen := int(np.argmax(options.feature("progress")))) == len(options.rows) - 1:
                    break
                beliefs.add(self._truth.runs[self._rows(options.configs)[chosen]])

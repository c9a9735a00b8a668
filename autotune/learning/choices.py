"""Replays searches of a recorded job, and notes what each candidate for the next run would have gained."""

from collections.abc import Sequence

import numpy as np

from autotune.core.values import key_of
from autotune.learning.replay_spaces import RecordedSpace
from autotune.models.chooser import FEATURES, Choices
from autotune.models.encoding import encoding_of, identities
from autotune.models.history import History
from autotune.models.learned import Learned
from autotune.search.beliefs import Beliefs
from autotune.search.stepper import Stepper

# Of a step's candidates, the favourites are kept, and others at random.
_KEPT, _FAVOURITES = 96, 16
_OPENING_RUNS = 3
# The replays follow one proposer at a time, this often each, so that they show what each is good for.
_PROPOSERS = {"improvement": 0.5, "forest_improvement": 0.4, "from_tried": 0.1}
# So close to the best, nothing is left to learn.
_DONE = 0.995


class _Replay:
    def __init__(self, recorded: RecordedSpace) -> None:
        self._recorded = recorded
        configs = [run.config for run in recorded.runs]
        ids = identities(encoding_of(recorded.space).codes(configs))
        order = np.argsort(ids)
        self._ids = ids[order]
        self._speeds = np.array([recorded.percents[key_of(config)] / 100 for config in configs])[order]
        self.steps: list[tuple[np.ndarray, np.ndarray, float]] = []

    def _speeds_of(self, codes: np.ndarray) -> np.ndarray:
        return self._speeds[self._ids.searchsorted(identities(codes))]

    def search(self, seed: int, runs: int) -> None:
        recorded, rng, best = self._recorded, np.random.default_rng(seed), 0.0
        beliefs = Beliefs(recorded.space, recorded.job, recorded.objective, History(), Learned())

        def choose(codes: np.ndarray, features: np.ndarray) -> np.ndarray:
            logits = _behaviour(features, len(beliefs.runs), rng)
            order = np.argsort(-logits)
            rows = np.resize(np.r_[order[:_FAVOURITES], rng.permutation(order[_FAVOURITES:])], _KEPT)
            if (gains := np.maximum(self._speeds_of(codes[rows]) - best, 0)).any():
                # Between the gain and its share of the shortfall, so that late steps count too.
                self.steps.append((features[rows], gains / gains.sum(), gains.max() / (1 - best) ** 0.5))
            return logits

        stepper = Stepper(beliefs, seed, choose)
        while len(beliefs.runs) < runs and best < _DONE and (config := stepper.choose([])) is not None:
            run, codes = recorded.run_of(config), beliefs.encoding.codes([config])
            assert run is not None
            beliefs.add(run)
            stepper.take(identities(codes))
            best = max(best, self._speeds_of(codes)[0])


def _behaviour(features: np.ndarray, runs: int, rng: np.random.Generator) -> np.ndarray:
    name = "new_values" if runs < _OPENING_RUNS else rng.choice(list(_PROPOSERS), p=list(_PROPOSERS.values()))
    sharpness = 50 if name.endswith("improvement") else 3
    return sharpness * features[:, FEATURES.index(name)] + rng.gumbel(size=len(features))


def replayed_choices(spaces: Sequence[RecordedSpace], seeds: range, runs: int) -> Choices | None:
    """From searches with no history, of spaces that belong to one system. None if no step could gain."""
    steps = []
    for recorded in spaces:
        replay = _Replay(recorded)
        for seed in seeds:
            replay.search(seed, runs)
        steps += replay.steps
    if not steps:
        return None
    features, shares, weights = (np.array(column, dtype=np.float32) for column in zip(*steps, strict=True))
    # A system with many tables counts for more than one with few, but not in proportion.
    return Choices(features, shares, weights / weights.sum() ** 0.5)

"""How much a sweep may still gain, and when that is too little to go on. It errs on the side of going on.

A gain is in scores, where 0.05 is about 5%. With several objectives it is the least by which a result beats
each point of the frontier in some objective (the additive epsilon indicator).
"""

import math
import random
from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

from autotune.core.values import Config
from autotune.models.threads import one_blas_thread
from autotune.search.beliefs import Beliefs

_WORTHWHILE_GAIN = 0.02
# A gain is ruled out when no untried configuration has this chance of it. Like configurations win together,
# so on replays the largest chance was about that of any winning, and the sum of the chances far above it.
_CHANCE_TO_STOP = 0.02
_CHANCE_TO_STATE = 0.05
# Real results surprise far more often than a Gaussian allows, so the tails are those of Student's t.
_DEGREES_OF_FREEDOM = 4
_LEAST_RUNS = 8
_RUNS_PER_KNOB = 2
_QUIET_SHARE = 1 / 3
_LEAST_QUIET_RUNS = 5
_NEARBY = 100


def reason_to_stop(beliefs: Beliefs) -> str:
    """Why the sweep may stop early; empty while it should go on."""
    count = len(beliefs.runs)
    if count < _LEAST_RUNS + _RUNS_PER_KNOB * len(beliefs.encoding.names) or not _can_tell(beliefs):
        return ""
    scores = _scores(beliefs)
    rows = beliefs.frontier
    nearly_there = (scores[:, None] > scores[rows] - _WORTHWHILE_GAIN).all(axis=2)
    quiet = count - 1 - int(nearly_there.argmax(axis=0).max())
    if quiet < max(_LEAST_QUIET_RUNS, _QUIET_SHARE * count):
        return ""
    if _possible_gain(beliefs, rows, _CHANCE_TO_STOP) > _WORTHWHILE_GAIN:
        return ""
    return f"stopped early: the last {quiet} runs gained under {_WORTHWHILE_GAIN:.0%}"


@one_blas_thread()
def likely_left(beliefs: Beliefs, kept: Sequence[Config]) -> float | None:
    """The share by which an untried configuration is unlikely to beat `kept`; None if there is no telling.

    In a space too large to list, the best may be many changes away, where the model does not look.
    """
    count = len(beliefs.runs)
    candidates = beliefs.candidates
    if not candidates.whole or not _LEAST_RUNS <= count < len(candidates.configs) or not _can_tell(beliefs):
        return None
    rows = beliefs.observed.rows_of(beliefs.ids_of(kept))
    if not len(rows := rows[(rows >= 0) & beliefs.observed.accepted[rows]]):
        return None
    gain = max(_possible_gain(beliefs, rows, _CHANCE_TO_STATE), 0.0)
    return max(math.ceil(100 * math.expm1(min(gain, 10))) / 100, _WORTHWHILE_GAIN)


def _can_tell(beliefs: Beliefs) -> bool:
    """Whether the runs differ. If all are alike, nothing shows what makes one fast, or where to look."""
    observed = beliefs.observed
    return bool(observed.accepted.any()) and all(
        np.ptp(beliefs.model(metric).scale.score(observed.values[metric][observed.samples > 0]))
        >= 5 * _WORTHWHILE_GAIN
        for metric in beliefs.metrics
    )


def _scores(beliefs: Beliefs) -> np.ndarray:
    return np.column_stack([beliefs.scores_in(metric) for metric in beliefs.metrics])


def _possible_gain(beliefs: Beliefs, rows: np.ndarray, chance: float) -> float:
    """The largest gain on the runs in `rows` that some untried configuration has this chance of."""
    codes = beliefs.candidates.pool.codes
    if not beliefs.candidates.whole:
        parents = [beliefs.runs[row].config for row in rows]
        nearby = beliefs.candidates.mutations(parents, _NEARBY, random.Random(0))
        codes = np.concatenate([codes, beliefs.encoding.codes(nearby)])
    prediction = beliefs.predict(codes)
    if not (hopeful := ~prediction.measured & (prediction.valid > chance)).any():
        return -math.inf
    luck = stdtrit(_DEGREES_OF_FREEDOM, 1 - chance / prediction.valid[hopeful])
    hopes = []
    for model in map(beliefs.model, beliefs.metrics):
        mean, std = model.predict(codes[hopeful])
        hopes.append(model.warp.inverse(mean + luck * std))
    leads = np.transpose(hopes)[:, None] - _scores(beliefs)[rows]
    return float(leads.max(axis=2).min(axis=1).max())

"""When a sweep has nothing more to gain. It errs on the side of going on."""

import random

import numpy as np
from scipy.special import stdtr

from autotune.search.beliefs import Beliefs

_WORTHWHILE_GAIN = 0.02
# The sweep stops when fewer than this many untried configurations are expected to gain that much.
_EXPECTED_WINNERS = 0.1
# Real results surprise far more often than a Gaussian allows, so the tails are those of Student's t.
_DEGREES_OF_FREEDOM = 4
_LEAST_RUNS, _RUNS_PER_KNOB = 8, 2
_QUIET_SHARE, _LEAST_QUIET_RUNS = 1 / 3, 5
_NEARBY = 100


def reason_to_stop(beliefs: Beliefs) -> str:
    """Empty while the sweep should go on."""
    count, best = len(beliefs.runs), beliefs.best
    if best is None or count < _LEAST_RUNS + _RUNS_PER_KNOB * len(beliefs.encoding.names):
        return ""
    scores = beliefs.scores
    quiet = count - 1 - int(np.argmax(scores > scores.max() - _WORTHWHILE_GAIN))
    # Where all runs are alike, the model knows nothing of what makes one fast: a needle may be anywhere.
    flat = (
        np.ptp(
            beliefs.model().scale.score(beliefs.observed.values[beliefs.metric][beliefs.observed.samples > 0])
        )
        < 5 * _WORTHWHILE_GAIN
    )
    if flat or quiet < max(_LEAST_QUIET_RUNS, _QUIET_SHARE * count):
        return ""
    codes = beliefs.candidates.pool.codes
    if not beliefs.candidates.whole:
        nearby = beliefs.candidates.mutations([best.config], _NEARBY, random.Random(0))
        codes = np.concatenate([codes, beliefs.encoding.codes(nearby)])
    prediction = beliefs.predict(codes)
    prediction = prediction[~prediction.measured]
    leads = prediction.lead(scores.max() + _WORTHWHILE_GAIN)
    if stdtr(_DEGREES_OF_FREEDOM, leads) @ prediction.valid > _EXPECTED_WINNERS:
        return ""
    return (
        f"stopped early: the last {quiet} runs gained under {_WORTHWHILE_GAIN:.0%}, "
        "and no untried configuration is likely to gain more"
    )

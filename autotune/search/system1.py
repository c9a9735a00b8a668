"""System 1: picks a whole configuration, and runs nothing."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from autotune.core.decision import Decision
from autotune.core.values import Config, format_count
from autotune.models.calibration import log_odds
from autotune.models.quantities import NEAR_BEST
from autotune.search.beliefs import Beliefs
from autotune.search.estimates import estimate_at
from autotune.search.prediction import Prediction

# What an unfamiliar job does to a confidence.
UNFAMILIAR_DISCOUNT = 0.8
_RUNNERS_UP = 3
# The pick is compared with the strongest rivals, and with a sample of the rest.
_RIVALS = 100
_OTHERS = 60
# The pick was chosen for its record, which therefore flatters it.
_LEAST_REGRET = 0.008
_NEAR = -math.log(1 - NEAR_BEST)


@dataclass(frozen=True)
class Pick:
    decision: Decision
    # The probability that it is within 5% of the best, before calibration.
    chance: float


def expected_speeds(beliefs: Beliefs) -> np.ndarray:
    """For the whole pool, by history: relative speed, marked down for likely failures and broken limits."""
    assert beliefs.guide is not None
    codes = beliefs.candidates.pool.codes
    speeds = beliefs.guide.members.mean(axis=1) + 1e-9
    risk = beliefs.risk(codes)
    return speeds * np.where(risk < 0.5, 1 - risk / 2, (1 - risk) / 100) * beliefs.allowed(codes) ** 2


def _field(beliefs: Beliefs) -> tuple[list[Config], np.ndarray]:
    """The pool, and the job's own runs where it is only a sample."""
    configs = list(beliefs.candidates.configs)
    pool = beliefs.candidates.pool
    if beliefs.candidates.whole or not beliefs.runs:
        return configs, pool.codes
    untried = np.flatnonzero(beliefs.observed.rows_of(pool.ids) < 0)
    configs = [*(run.config for run in beliefs.runs), *(configs[row] for row in untried)]
    return configs, np.concatenate([beliefs.observed.codes, pool.codes[untried]])


def _utilities(beliefs: Beliefs, prediction: Prediction) -> np.ndarray:
    if not beliefs.runs:
        return expected_speeds(beliefs)
    # An untried configuration must beat a measured one by its own uncertainty, and needs history to.
    cautious = prediction.mean - prediction.std
    utilities = np.exp(np.maximum(cautious - cautious.max(), -50)) * prediction.valid**2
    if beliefs.ensemble is None and beliefs.best is not None:
        utilities[~prediction.measured] *= 1e-30
    return utilities


def _chance_near_best(beliefs: Beliefs, codes: np.ndarray, prediction: Prediction, row: int) -> float:
    upper_bounds = np.where(prediction.valid > 0, prediction.mean + 2 * prediction.std, -np.inf)
    order = np.argsort(-upper_bounds, kind="stable")
    rivals, rest = np.split(order[order != row], [_RIVALS])
    others = rest[:: max(1, math.ceil(len(rest) / _OTHERS))]
    rows = np.r_[row, rivals, others]
    samples = beliefs.sample(codes[rows], prediction[rows])
    beaten = samples > samples[:, :1] + _NEAR
    holds = np.isfinite(samples[:, 0]) & ~beaten.any(axis=1)
    # The sample stands for many more, though not for as many as it leaves out: neighbours are alike.
    left_out = len(rest) / max(len(others), 1) * (1 if beliefs.candidates.whole else 100)
    safe = 1 - beaten[:, len(rivals) + 1 :].any(axis=1).mean()
    return float(holds.mean() * safe ** (math.sqrt(max(left_out, 1)) - 1))


def _with_track_record(beliefs: Beliefs, codes: np.ndarray, chance: float) -> float:
    """Blends the pick's `chance` of being near the best with how it did in other jobs.

    Noise only ever slows a run, so a posterior gives the pick's rivals more chances than they have.
    How far short of the best the pick fell in other jobs is the better guide, where that is known.
    """
    assert beliefs.ensemble is not None
    regret, weight = beliefs.ensemble.regret(beliefs.ensemble.look_up(codes))
    # A shortfall is taken to be exponentially distributed.
    by_record = 1 - math.exp(-NEAR_BEST / (regret[0] + _LEAST_REGRET))
    return float(expit(weight * log_odds(by_record) + (1 - weight) * log_odds(chance)))


def _grounds(beliefs: Beliefs, config: Config, measured: bool) -> list[str]:
    reasons = []
    if measured:
        reasons.append(f"it is the best of the {len(beliefs.runs)} measured for this job")
    elif beliefs.runs:
        reasons.append(f"it is expected to beat the {len(beliefs.runs)} measured for this job")
    if (ensemble := beliefs.ensemble) is not None:
        recorded = ensemble.look_up(beliefs.encoding.codes([config]))
        ran = recorded.rows[0] >= 0
        near = ensemble.speeds(recorded)[0] >= 1 - NEAR_BEST
        nearest = ensemble.sources[int(np.argmax(ensemble.weights))].job
        reasons.append(
            f"it was within 5% of the best in {(ran & near).sum()} of "
            f"{format_count(len(ran), 'similar recorded job')}; the most alike is {nearest}"
        )
    return reasons


def _without_history(beliefs: Beliefs) -> Decision:
    """The default, unless it is known not to do; then the untried configuration most likely to."""
    config = beliefs.space.default
    reason = "there is nothing to pick from, so this is the default"
    if beliefs.runs:
        configs, codes = _field(beliefs)
        valid = beliefs.predict(codes).valid
        reason = "no run so far has worked and met the limits"
        if beliefs.run_of(config) is not None and valid.any():
            config = configs[int(np.argmax(valid))]
    size = len(beliefs.candidates.configs)
    chance = 0.0 if beliefs.runs else 1 / size if beliefs.candidates.whole else 0.0
    return Decision(dict(config), chance, False, [*beliefs.unfamiliarities(), reason])


def pick(beliefs: Beliefs) -> Pick:
    if beliefs.ensemble is None and beliefs.best is None:
        return Pick(_without_history(beliefs), 0.0)
    configs, codes = _field(beliefs)
    prediction = beliefs.predict(codes)
    if not prediction.valid.any():
        return Pick(_without_history(beliefs), 0.0)
    utilities = np.where(prediction.valid > 0, _utilities(beliefs, prediction), -1)
    row, *runners_up = np.argsort(-utilities, kind="stable")[: _RUNNERS_UP + 1].tolist()
    unfamiliar = beliefs.unfamiliarities()
    chance = _chance_near_best(beliefs, codes, prediction, row)
    if not beliefs.runs and not beliefs.limits:
        chance = _with_track_record(beliefs, codes[[row]], chance)
    # The calibration is learned on jobs that had not run yet.
    confidence = chance if beliefs.runs else beliefs.learned.calibration(chance)
    confidence = min(confidence * (UNFAMILIAR_DISCOUNT if unfamiliar else 1), float(prediction.valid[row]))

    def expected(index: int) -> dict[str, object] | None:
        return estimate_at(beliefs, configs[index], prediction, index).expected(beliefs.metric.name)

    reasons = [*unfamiliar, *_grounds(beliefs, configs[row], prediction.measured[row])]
    if prediction.allowed[row] < 1:
        reasons.append(f"it meets the limits with probability {prediction.allowed[row]:.0%}")
    decision = Decision(
        dict(configs[row]),
        confidence,
        not unfamiliar,
        reasons,
        expected=expected(row),
        failure_risk=float(prediction.risk[row]),
        runners_up=[
            {"config": dict(configs[i]), "expected": expected(i)} for i in runners_up if utilities[i] >= 0
        ],
    )
    return Pick(decision, chance)

"""When another sample of a configuration is worth more than a new one."""

import numpy as np

from autotune.models.algebra import expected_improvement
from autotune.search.beliefs import Beliefs

# Runs that do not say how much they vary: the leader is repeated at these counts of configurations, to see.
_PROBES_AT = (8, 24)
# Repeats that agree within this need no second probe.
_EXACT = 0.002
# A repeat must be expected to improve the answer by this much, which spares a quiet job any.
_WORTH_A_REPEAT = 0.002
# While there are untried configurations, at most this share of the runs are repeats.
_MOST_REPEATED = 1 / 4
# Fewer configurations than this have no leaders worth telling apart.
_LEAST_CONFIGS = 8


def _knowledge_gradient(
    mean: np.ndarray, std: np.ndarray, rival: np.ndarray | float, noise: float
) -> np.ndarray:
    """By how much one more sample is expected to raise the best mean (Frazier, Powell and Dayanik, 2008)."""
    shift = std**2 / (np.hypot(std, noise) + 1e-12) + 1e-12
    return expected_improvement(-np.abs(mean - rival), shift, 0)


def row_to_repeat(beliefs: Beliefs, untried: np.ndarray | None, closed: np.ndarray) -> int | None:
    """A row of the observations, not `closed`, that is worth more than the one whose codes are `untried`."""
    observed = beliefs.observed
    retries = observed.unsettled & ~closed
    open_rows = observed.accepted & ~closed
    if untried is None and retries.any():
        return int(np.argmax(retries))
    count = len(observed.evidence)
    if untried is not None and (
        count < _LEAST_CONFIGS or observed.count - count >= _MOST_REPEATED * observed.count
    ):
        return None
    # A frontier's points are timed again when it is confirmed.
    if not open_rows.any() or count < 2 or len(beliefs.metrics) > 1:
        return None
    model = beliefs.model()
    noise = observed.noise
    mean, std = model.observed
    mean = np.where(observed.accepted, mean, -np.inf)
    leader = int(np.argmax(mean))
    probes = sum(count >= each or untried is None for each in _PROBES_AT)
    if not observed.has_inner_repeats and observed.repeats < probes and noise > _EXACT:
        return int(np.argmax(np.where(open_rows, mean, -np.inf)))
    # The posterior is in warped scores, so the noise and the least gain must be too.
    slope = float(model.warp.slope(model.warp.inverse(mean[leader])))
    gains = np.zeros(count)
    noise = noise * slope
    if observed.accepted.sum() > 1:
        rivals = np.where(np.arange(count) == leader, np.delete(mean, leader).max(), mean[leader])
        gains[open_rows] = _knowledge_gradient(mean[open_rows], std[open_rows], rivals[open_rows], noise)
    if retries.any():
        # Each retry that fails again makes it less likely that the next failure is chance.
        confirmed = sum(len(each.failures) > 1 and not each.worked for each in observed.evidence)
        excused = sum(bool(each.failures and each.worked) for each in observed.evidence)
        chance = (1 + excused) / (2 + excused + confirmed) / (1 + confirmed)
        gains[retries] = chance * _knowledge_gradient(
            *model.predict(observed.codes[retries], widened=False), mean[leader], noise
        )
    worth = _WORTH_A_REPEAT * slope
    if untried is not None:
        new = _knowledge_gradient(*model.predict(untried, widened=False), mean[leader], noise)
        worth = max(worth, float(new[0]))
    return int(np.argmax(gains)) if gains.max() > worth else None

"""What the chooser reads: each model's view of the candidates, and where they lie among the runs so far."""

import numpy as np
from scipy.special import ndtri

from autotune.models.chooser import FEATURES
from autotune.models.extra_trees import predict_by_trees
from autotune.models.pool import Pool
from autotune.models.posterior import Model
from autotune.models.priors import rows_to_fit
from autotune.search.beliefs import Beliefs
from autotune.search.prediction import expected_improvement

Columns = dict[str, np.ndarray | float]


def candidate_features(
    beliefs: Beliefs, model: Model, codes: np.ndarray, running: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A row for each of `codes`, and a column for each of FEATURES. All are of about unit size."""
    observed, pool = beliefs.observed, beliefs.candidates.pool
    scores = np.where(observed.accepted | observed.pruned, beliefs.model().ranking.observed[0], np.nan)
    rows = rows_to_fit(scores)
    tried, known = observed.codes[rows], scores[~np.isnan(scores)]
    # A failure or a broken limit ranks below any result.
    ranks = _normal_scores(np.nan_to_num(scores[rows], nan=-np.inf))
    columns: Columns = {
        "runs": np.log1p(min(len(scores), 100)) - 2.5,
        "knobs": np.log1p(codes.shape[1]) - 2.3,
        "stalled": np.log1p(min(beliefs.stalled, 50)) / 2,
        "risk": 2 * beliefs.risk(codes),
        **_by_values(pool, codes),
    }
    if len(known) > 1 and (unit := known.std()):
        columns |= _by_posterior(model, codes, known)
        targets = (ranks + (np.nan_to_num(scores[rows], nan=known.min()) - known.mean()) / unit) / 2
        columns |= _by_forest(pool, codes, tried, targets, rng)
    if len(tried) or len(running):
        columns |= _by_place(
            pool, codes, np.concatenate([tried, running]), np.r_[ranks, np.zeros(len(running))]
        )
    features = np.empty((len(codes), len(FEATURES)), dtype=np.float32)
    for index, name in enumerate(FEATURES):
        features[:, index] = columns.get(name, 0)
    return features


def _by_values(pool: Pool, codes: np.ndarray) -> Columns:
    """What can be said of a configuration before anything has run."""
    centre, variance = pool.centre
    roundness, extreme, high, flags_on = np.clip(pool.traits(codes).T / 2, -2, 2)
    return {
        "round": roundness,
        "extreme": extreme,
        "high": high,
        "flags_on": flags_on,
        "unusual": np.minimum(((pool.inputs(codes).features - centre) ** 2).sum(axis=1) / variance, 3) - 1,
    }


def _by_posterior(model: Model, codes: np.ndarray, scores: np.ndarray) -> Columns:
    (mean, spread), top, unit = model.predict(codes, widened=False), scores.max(), scores.std()
    return {
        "improvement": _relative(expected_improvement(mean, spread, top)),
        "lead": np.clip((mean - top) / spread, -6, 3) / 2,
        "mean": np.clip((mean - top) / unit, -6, 3) / 2,
        "spread": np.minimum(spread / unit, 3),
        "top_gap": min((top - np.sort(scores)[-3:].mean()) / unit, 2),
    }


def _by_forest(
    pool: Pool, codes: np.ndarray, tried: np.ndarray, targets: np.ndarray, rng: np.random.Generator
) -> Columns:
    queries = pool.tree_features(codes)
    trees = predict_by_trees(pool.tree_features(tried), targets, queries, rng)
    mean, spread = trees.mean(axis=0), trees.std(axis=0) + 0.05
    return {
        "forest_improvement": _relative(expected_improvement(mean, spread, targets.max())),
        "forest_mean": (mean - targets.max()) / 2,
        "forest_spread": spread,
    }


def _by_place(pool: Pool, codes: np.ndarray, begun: np.ndarray, ranks: np.ndarray) -> Columns:
    """Among the configurations that have run or are running. Two at random lie about 1.4 apart."""
    a, b, best = pool.inputs(codes).features, pool.inputs(begun).features, np.argmax(ranks)
    squares = (a**2).sum(axis=1)[:, None] + (b**2).sum(axis=1) - 2 * a @ b.T
    distances = np.sqrt(np.maximum(squares, 0) / pool.centre[1])
    # For each candidate and knob: how many of those had the same value, and the sum of their ranks.
    same = (codes.T[:, :, None] == begun.T[:, None]).astype(np.float32)
    counts, sums = (same @ np.c_[np.ones(len(ranks)), ranks].astype(np.float32)).T
    return {
        "from_best": distances[:, best],
        "from_tried": distances.min(axis=1),
        "nearest_rank": (ranks[distances.argmin(axis=1)] - ranks[best]) / 2,
        "one_change": (codes != begun[best]).sum(axis=1) == 1,
        "new_values": _standardised((1 / (1 + counts)).sum(axis=1)),
        "rarest_value": 2 / (1 + counts.min(axis=1, initial=len(ranks))),
        "good_values": _standardised((sums / (counts + 2)).sum(axis=1)),
    }


def _normal_scores(values: np.ndarray) -> np.ndarray:
    ordered = np.sort(values)
    return ndtri(
        (np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")) / 2 / len(values)
    )


def _relative(improvements: np.ndarray) -> np.ndarray:
    """From 1 for the greatest down to -1, on a log scale."""
    return 1 + np.log(improvements / (improvements.max() or 1) + np.exp(-8)) / 4


def _standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (2 * values.std() + 1e-6)

"""Estimates which knobs matter from runs that someone else chose, and checks that on held-out runs.

A knob counts only if a model predicts held-out runs worse without it. So one that merely moved with
another gets no credit, and nothing is said where the model cannot predict at all.
"""

import math
from typing import Any

import numpy as np

_LEAST_RUNS = 6
_MOST_RUNS = 2_000
_FOLDS = 5
_SHUFFLES = 4
_ROUNDS = 30
_SETTINGS = {"max_depth": 5, "eta": 0.3, "max_bin": 64, "lambda": 0.1, "nthread": 1}
# The share of the held-out runs' variance that the model must explain, and that a knob must.
_LEAST_EXPLAINED = 0.3
_LEAST_SHARE = 0.01
# The standard errors by which the model must be worse without a knob.
_LEAST_ERRORS = 2.0
_MOST_KNOBS = 12


def held_out_importance(codes: np.ndarray, inactive: np.ndarray, values: np.ndarray) -> dict[int, float]:
    """The share of each column of `codes` that holds up, largest first. A row is a run, with its value."""
    if len(values) < _LEAST_RUNS or np.ptp(values) == 0 or not codes.size:
        return {}
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(values))[:_MOST_RUNS]
    features = _filled(codes[rows], inactive[rows], rng)
    targets = np.log(values[rows]) if values.min() > 0 else values[rows]
    targets = (targets - targets.mean()) / (targets.std() or 1)

    models = _fitted(features, targets)
    errors = _squared_errors(models, features, targets)
    if 1 - errors.mean() < _LEAST_EXPLAINED:
        return {}
    losses = {}
    for column in range(features.shape[1]):
        shuffled = (_shuffled(features, column, rng) for _ in range(_SHUFFLES))
        losses[column] = (
            np.mean([_squared_errors(models, each, targets) for each in shuffled]) - errors.mean()
        )
    total = sum(max(loss, 0.0) for loss in losses.values())

    shares = {}
    for column in sorted(losses, key=lambda each: -losses[each])[:_MOST_KNOBS]:
        if losses[column] <= _LEAST_SHARE * total:
            break
        without = features.copy()
        without[:, column] = 0
        added = _squared_errors(_fitted(without, targets), without, targets) - errors
        if added.mean() > _LEAST_ERRORS * added.std(ddof=1) / math.sqrt(len(added)):
            shares[column] = float(losses[column] / total)
    return shares


def _filled(codes: np.ndarray, inactive: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Gives inactive knobs random values, so that a knob's absence does not give its parent's value away."""
    features = codes.copy()
    for column, is_inactive in enumerate(inactive.T):
        active = codes[~is_inactive, column]
        features[is_inactive, column] = rng.choice(active, is_inactive.sum()) if len(active) else 0
    return features.clip(-1e30, 1e30)


def _shuffled(features: np.ndarray, column: int, rng: np.random.Generator) -> np.ndarray:
    shuffled = features.copy()
    shuffled[:, column] = rng.permutation(features[:, column])
    return shuffled


def _fitted(features: np.ndarray, targets: np.ndarray) -> list[Any]:
    """A model for each fold, which has not seen that fold's runs."""
    import xgboost

    folds = np.arange(len(targets)) % _FOLDS
    tables = (xgboost.DMatrix(features[folds != k], targets[folds != k], nthread=1) for k in range(_FOLDS))
    return [xgboost.train(_SETTINGS, table, _ROUNDS) for table in tables]


def _squared_errors(models: list[Any], features: np.ndarray, targets: np.ndarray) -> np.ndarray:
    predicted = np.empty(len(targets))
    for fold, model in enumerate(models):
        predicted[fold::_FOLDS] = model.inplace_predict(features[fold::_FOLDS], validate_features=False)
    return (predicted - targets) ** 2

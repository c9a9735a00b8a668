"""Guesses which of a winner's changes count, from the runs so far. It only decides what is measured.

Few knobs count as a rule, so each explanation of the runs is a linear model with a few terms. A search
moves many knobs together, which leaves many explanations open. They are found by a beam search, and weighed
by their marginal likelihood: Bayesian model averaging.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from autotune.core.values import Config, is_number, key_of

# The explanations that are kept of each size, and the largest size.
_BEAM = 150
_MOST_TERMS = 12
# The odds that a term counts, before any run.
_PRIOR_ODDS = 0.1
# The variance of the noise, over that of a term which counts.
_RIDGE = 0.02
# No fit is trusted beyond this standard deviation.
_LEAST_NOISE = 0.003
# A run that is this far behind the best counts half, since effects add up only near the winner. The runs
# are fitted once for each. The wide fit finds large effects, and the narrow one those that they would drown.
_FAR_BEHIND = (0.5, 0.05)
# The search ends at a size whose best explanation is this much less likely than the best, as a logarithm.
_HOPELESS = 5.0

# For each input, the configurations that ran on it, with their losses.
Runs = Sequence[Sequence[tuple[Config, float]]]


def _progress(value: Any, before: Any, after: Any) -> float:
    """How far a value is on the way from the origin's to the winner's, from 0 to 1."""
    if all(map(is_number, (value, before, after))) and before != after:
        return min(max((value - before) / (after - before), 0.0), 1.0)
    return float(key_of(value) == key_of(after))


class Screening:
    """Gives each of the winner's `changes` a chance of helping. `origin` has a value for every knob."""

    def __init__(self, runs: Runs, origin: Config, changes: Config) -> None:
        self._origin = origin
        self._changes = changes
        self._fits = [self._fit(runs, far_behind) for far_behind in _FAR_BEHIND]
        helping = np.max([chances @ (coefficients > 0) for chances, coefficients in self._fits], axis=0)
        # For each change, the chance that it helps, by the fit that gives it most.
        self.chances: dict[str, float] = dict(zip(changes, helping.tolist(), strict=False))

    def _fit(self, runs: Runs, far_behind: float) -> tuple[np.ndarray, np.ndarray]:
        terms = []
        gains = []
        for on_input in filter(None, runs):
            rows = np.array([self._terms(config) for config, _ in on_input])
            losses = np.array([loss for _, loss in on_input])
            weights = 1 / (1 + ((losses - losses.min()) / far_behind) ** 2)
            # Each input has a level of its own.
            terms.append(np.sqrt(weights)[:, None] * (rows - np.average(rows, 0, weights)))
            gains.append(np.sqrt(weights) * (np.average(losses, 0, weights) - losses))
        return _explanations(np.concatenate(terms), np.concatenate(gains))

    def _terms(self, config: Config) -> list[float]:
        """A term for each change; then one for each knob, if it is at neither end of a change."""
        values = self._origin | config
        terms = [_progress(values[knob], self._origin[knob], after) for knob, after in self._changes.items()]
        for knob, before in self._origin.items():
            terms.append(float(values[knob] not in (before, self._changes.get(knob, before))))
        return terms

    def most_telling(self, configs: Sequence[Config], winner: Config) -> Config:
        """The one on whose distance from the winner the explanations disagree most."""
        steps = np.array([self._terms(config) for config in configs]) - self._terms(winner)
        spreads = np.zeros(len(configs))
        for chances, coefficients in self._fits:
            predicted = coefficients @ steps.T
            spreads += chances @ np.abs(predicted - chances @ predicted)
        return configs[int(spreads.argmax())]


def _explanations(terms: np.ndarray, gains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The chance of each explanation, and a row of its coefficients. They are 0 for the terms it lacks."""
    count, width = terms.shape
    gram = terms.T @ terms + _RIDGE * np.eye(width)
    products = terms.T @ gains
    total = gains @ gains + count * _LEAST_NOISE**2
    # A row for each explanation in the beam: its terms, and the logarithm of its prior and Occam factor.
    chosen = np.zeros((1, 0), dtype=int)
    priors = np.zeros(1)
    scores = []
    coefficients = []
    while True:
        rows = np.arange(len(chosen))[:, None]
        inverse = np.linalg.inv(gram[chosen[:, :, None], chosen[:, None, :]])
        fitted = np.zeros((len(chosen), width))
        fitted[rows, chosen] = np.einsum("bij,bj->bi", inverse, products[chosen])
        unexplained = total - fitted @ products
        coefficients.append(fitted)
        scores.append(priors - (count - 1) / 2 * np.log(unexplained))
        is_hopeless = scores[-1].max() < max(each.max() for each in scores) - _HOPELESS
        if is_hopeless or chosen.shape[1] == min(_MOST_TERMS, width):
            break

        # What each further term would add, by the Schur complement.
        news = np.diag(gram) - np.einsum("bip,bip->bp", gram[chosen], inverse @ gram[chosen])
        news = np.maximum(news, _RIDGE)
        explained = (products - fitted @ gram) ** 2 / news
        next_priors = priors[:, None] + math.log(_PRIOR_ODDS) - np.log(news / _RIDGE) / 2
        next_scores = next_priors - (count - 1) / 2 * np.log(unexplained[:, None] - explained)
        next_scores[rows, chosen] = -math.inf
        next_scores[:, ~terms.any(axis=0)] = -math.inf
        beam: dict[tuple[int, ...], float] = {}
        for place in np.argsort(-next_scores, axis=None):
            row, term = divmod(int(place), width)
            if len(beam) == _BEAM or next_scores[row, term] == -math.inf:
                break
            beam[tuple(sorted([*chosen[row].tolist(), term]))] = next_priors[row, term]
        if not beam:
            break
        chosen = np.array(list(beam))
        priors = np.array(list(beam.values()))
    all_scores = np.concatenate(scores)
    chances = np.exp(all_scores - all_scores.max())
    return chances / chances.sum(), np.concatenate(coefficients)

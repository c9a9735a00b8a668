"""The chooser: a small network that scores candidates for the next run by what several models say of them.

It is trained on replayed searches (learning/choices.py). None of its inputs depends on a space's knobs or on
a metric's unit, so one set of weights serves every job.

Notation:
    m          candidates
    features   a row for each candidate and a column for each of FEATURES (m, F)
    logits     the log of each one's expected gain, up to a constant that is the same for all (m,)
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import log_softmax

from autotune.models.step_model import Layers, activations

SHIPPED = Path(__file__).with_name("chooser.json")
FEATURES = (
    *("improvement", "lead", "mean", "spread", "risk"),
    *("forest_improvement", "forest_mean", "forest_spread"),
    *("from_best", "from_tried", "one_change", "new_values", "rarest_value", "good_values", "nearest_rank"),
    *("round", "extreme", "high", "flags_on", "unusual"),
    *("runs", "stalled", "knobs", "top_gap"),
)


@dataclass(frozen=True)
class Choices:
    """Steps of replayed searches, each with the same number of candidates."""

    features: np.ndarray
    # Each candidate's share of what all of them would have gained (steps, m).
    shares: np.ndarray
    weights: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["Choices"]) -> "Choices":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


@dataclass(frozen=True)
class Chooser:
    layers: Layers = ()

    def logits(self, features: np.ndarray) -> np.ndarray:
        """With no layers, the posterior's expected improvement decides."""
        return activations(self.layers, features)[-1][..., 0] if self.layers else 50 * features[..., 0]

    def loss(self, choices: Choices) -> float:
        """The cross-entropy between the gains' shares and the softmax of the logits."""
        logits = log_softmax(self.logits(choices.features), axis=1)
        return float(np.average(-(choices.shares * logits).sum(axis=1), weights=choices.weights))

    def to_json(self) -> dict[str, Any]:
        layers = [[weights.round(4).tolist(), biases.round(4).tolist()] for weights, biases in self.layers]
        return {"features": list(FEATURES), "layers": layers}

    @classmethod
    def from_json(cls, data: dict[str, Any] | None) -> "Chooser":
        """The shipped one, in place of none or of one for other features than this release's."""
        if data is None or data["features"] != list(FEATURES):
            return shipped_chooser()
        return cls(tuple((np.array(weights), np.array(biases)) for weights, biases in data["layers"]))


@cache
def shipped_chooser() -> Chooser:
    saved = json.loads(SHIPPED.read_text(encoding="utf-8"))
    return Chooser.from_json(saved) if saved["features"] == list(FEATURES) else Chooser()

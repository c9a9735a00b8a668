"""The step model: a small network that corrects the posterior's probabilities that a move is right.

It is trained with torch (step_training.py) and evaluated here from its weights, which are plain lists.

Notation:
    features     a row for each option and a column for each of FEATURES (options, F)
    correction   what the network adds to the log-odds of a best move and of progress (options, 2)
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

TELEMETRY = ("cpu_use", "device_busy", "communication_share", "noise")
# None of these depends on the space, so one model serves every workload. The first two are log-odds.
FEATURES = (
    *("best_move", "progress", "best_rival"),
    *("chance_of_gain", "gain", "gain_spread", "reachable_gain", "failure_risk"),
    *("history_gain", "history_speed", "history_agrees", "has_history", "runs"),
    *("stays", "steps_up", "steps_down", "measured"),
    *TELEMETRY,
    "has_telemetry",
)


# (weights, biases) of each layer.
Layers = tuple[tuple[np.ndarray, np.ndarray], ...]


@dataclass(frozen=True)
class StepModel:
    # With none, the posterior's own probabilities serve.
    layers: Layers = ()

    def activations(self, features: np.ndarray) -> list[np.ndarray]:
        """Each layer's output, with a row for each option."""
        outputs = [features]
        for depth, (weights, biases) in enumerate(self.layers, 1):
            output = outputs[-1] @ weights.T + biases
            outputs.append(output if depth == len(self.layers) else np.tanh(output))
        return outputs[1:]

    def probabilities(self, features: np.ndarray, weight: float = 1.0) -> np.ndarray:
        """For each option: that it is a best move, which several can be, and that it is progress.

        `weight` is the share of the network's correction that is applied.
        """
        correction = self.activations(features)[-1] if self.layers else 0
        return expit(features[:, :2] + weight * correction)

    def to_json(self) -> dict[str, Any]:
        layers = [[weights.tolist(), biases.tolist()] for weights, biases in self.layers]
        return {"features": list(FEATURES), "layers": layers}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "StepModel":
        """Weights for other features than this release's are of no use."""
        if data["features"] != list(FEATURES):
            return cls()
        return cls(tuple((np.array(weights), np.array(biases)) for weights, biases in data["layers"]))

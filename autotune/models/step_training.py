"""Trains System 2's two networks with torch: the step model, and the chooser."""

import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from autotune.models import chooser, step_model
from autotune.models.chooser import Choices, Chooser
from autotune.models.step_model import Layers, StepModel

if TYPE_CHECKING:
    from torch import Tensor

_STEP_WIDTHS, _STEP_UPDATES, _STEP_BATCH = (len(step_model.FEATURES), 24, 12, 2), 300, 1024
# The penalty on weights is fixed while the data's weight grows, so little data leaves the posterior as it is.
_STEP_PENALTY = 3.0
# Chosen by replays with each system left out; a wider or a freer network did no better.
_CHOOSER_WIDTHS, _CHOOSER_UPDATES, _CHOOSER_BATCH = (len(chooser.FEATURES), 24, 1), 600, 96
_CHOOSER_PENALTY = 1e-3
# One user's jobs are few, so refining is short, and is held near the weights that it starts from.
_REFINING_UPDATES, _REFINING_PENALTY = 100, 0.02

Network = Callable[["Tensor"], "Tensor"]


def _random_layers(widths: Sequence[int]) -> Layers:
    import torch

    generator = torch.Generator().manual_seed(0)
    return tuple(
        ((torch.randn(after, before, generator=generator) * 0.5 / before**0.5).numpy(), np.zeros(after))
        for before, after in itertools.pairwise(widths)
    )


def _train(
    start: Layers,
    loss: Callable[[Network], "Tensor"],
    updates: int,
    penalty: float,
    *,
    anchored: bool = False,
) -> Layers:
    """`penalty` is on the squared size of the parameters or, if `anchored`, of their change."""
    import torch

    layers = [
        [torch.tensor(part, dtype=torch.float32, requires_grad=True) for part in layer] for layer in start
    ]
    parameters = [tensor for layer in layers for tensor in layer]
    anchor = torch.nn.utils.parameters_to_vector(parameters).detach() * anchored

    def network(output: "Tensor") -> "Tensor":
        for depth, layer in enumerate(layers, 1):
            output = torch.nn.functional.linear(output, *layer)
            output = output if depth == len(layers) else torch.tanh(output)
        return output

    optimiser = torch.optim.Adam(parameters, lr=0.02)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, updates)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        for _ in range(updates):
            size = (torch.nn.utils.parameters_to_vector(parameters) - anchor).square().sum()
            optimiser.zero_grad()
            (loss(network) + penalty * size).backward()
            optimiser.step()
            schedule.step()
    finally:
        torch.set_num_threads(threads)
    return tuple((w.detach().double().numpy(), b.detach().double().numpy()) for w, b in layers)


def train_step_model(features: np.ndarray, right: np.ndarray) -> StepModel:
    """From a row of features for each option of many states, and the two verdicts on it."""
    import torch

    generator = torch.Generator().manual_seed(0)
    inputs, labels = torch.tensor(features, dtype=torch.float32), torch.tensor(right, dtype=torch.float32)

    def loss(network: Network) -> "Tensor":
        rows = torch.randperm(len(labels), generator=generator)[:_STEP_BATCH]
        odds = inputs[rows, :2] + network(inputs[rows])
        return torch.nn.functional.binary_cross_entropy_with_logits(odds, labels[rows])

    return StepModel(_train(_random_layers(_STEP_WIDTHS), loss, _STEP_UPDATES, _STEP_PENALTY / len(labels)))


def train_chooser(choices: Choices, start: Chooser | None = None) -> Chooser:
    """Minimises `Chooser.loss`: from nothing, or by refining `start`."""
    import torch

    generator = torch.Generator().manual_seed(0)
    features, shares, weights = map(torch.from_numpy, (choices.features, choices.shares, choices.weights))

    def loss(network: Network) -> "Tensor":
        rows = torch.multinomial(weights, _CHOOSER_BATCH, replacement=True, generator=generator)
        return torch.nn.functional.cross_entropy(network(features[rows])[..., 0], shares[rows])

    if start is not None and start.layers:
        return Chooser(_train(start.layers, loss, _REFINING_UPDATES, _REFINING_PENALTY, anchored=True))
    return Chooser(_train(_random_layers(_CHOOSER_WIDTHS), loss, _CHOOSER_UPDATES, _CHOOSER_PENALTY))

"""Trains the step model."""

import itertools

import numpy as np

from autotune.models.step_model import FEATURES, StepModel

_WIDTHS = (len(FEATURES), 24, 12, 2)
_STEPS = 300
_BATCH = 1024
# The penalty on weights is fixed while the data's weight grows, so little data leaves the posterior as it is.
_PENALTY = 3.0


def train_step_model(features: np.ndarray, right: np.ndarray) -> StepModel:
    """Trains on a row of features for each option of many states, and its labels from `right_options`."""
    import torch

    generator = torch.Generator().manual_seed(0)
    inputs = torch.tensor(features, dtype=torch.float32)
    labels = torch.tensor(right, dtype=torch.float32)
    layers = [
        (torch.randn(after, before, generator=generator) * 0.5 / before**0.5, torch.zeros(after))
        for before, after in itertools.pairwise(_WIDTHS)
    ]
    parameters = [tensor.requires_grad_() for layer in layers for tensor in layer]
    optimiser = torch.optim.Adam(parameters, lr=0.02)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, _STEPS)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        for _ in range(_STEPS):
            rows = torch.randperm(len(labels), generator=generator)[:_BATCH]
            output = inputs[rows]
            for depth, layer in enumerate(layers, 1):
                output = torch.nn.functional.linear(output, *layer)
                output = output if depth == len(layers) else torch.tanh(output)
            odds = inputs[rows, :2] + output
            loss = torch.nn.functional.binary_cross_entropy_with_logits(odds, labels[rows])
            size = torch.stack([tensor.square().sum() for tensor in parameters]).sum()
            optimiser.zero_grad()
            (loss + _PENALTY * size / len(labels)).backward()
            optimiser.step()
            schedule.step()
    finally:
        torch.set_num_threads(threads)
    return StepModel(tuple((w.detach().double().numpy(), b.detach().double().numpy()) for w, b in layers))

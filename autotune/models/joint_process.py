"""One Gaussian process over pairs of input and configuration.

Notation:
    x, c      an input and a configuration
    k(x, x')  Matern 3/2 in the weighted distance between inputs; k(c, c') is exponential in theirs
    K         k(c, c') (shared + smooth k(x, x') + own [x = x']) + LEVEL [x = x'] + noise

So a configuration's speed has a part that all inputs share, one that changes smoothly with the input, and one
that each input has alone. Each input's level is free: only differences between its runs tell anything.
The hyperparameters are the weights of both distances, then shared, smooth, own and noise. Each has a
log-normal prior.
"""

from dataclasses import dataclass

import numpy as np

from autotune.models.algebra import Factor

# Far more than speeds between 0 and 1 can vary.
LEVEL = 1.0
# Medians of shared, smooth, own and noise, for speeds relative to the best. Chosen in benchmarks/shapes.py.
_VARIANCES = (0.04, 0.02, 0.001, 0.0005)


@dataclass(frozen=True)
class Kernel:
    config_weights: np.ndarray
    input_weights: np.ndarray
    shared: float
    smooth: float
    own: float
    noise: float

    @classmethod
    def prior(cls, config_columns: int, input_columns: int) -> "Kernel":
        configs, inputs = (np.ones(count) / max(count, 1) for count in (config_columns, input_columns))
        return cls(configs, inputs * 0.3, *_VARIANCES)

    @property
    def hyperparameters(self) -> np.ndarray:
        variances = [self.shared, self.smooth, self.own, self.noise]
        return np.concatenate([self.config_weights, self.input_weights, variances])

    def with_hyperparameters(self, hyperparameters: np.ndarray) -> "Kernel":
        count = len(self.config_weights)
        return Kernel(hyperparameters[:count], hyperparameters[count:-4], *map(float, hyperparameters[-4:]))

    def of_inputs(self, gaps: np.ndarray, same: np.ndarray) -> np.ndarray:
        """The factor in brackets above."""
        distance = np.sqrt(3 * np.tensordot(self.input_weights, gaps, 1))
        return self.shared + self.smooth * (1 + distance) * np.exp(-distance) + self.own * same

    def of_configs(self, gaps: np.ndarray) -> np.ndarray:
        return np.exp(-np.tensordot(self.config_weights, gaps, 1))


def fit_kernel(
    start: Kernel,
    input_gaps: np.ndarray,
    config_gaps: np.ndarray,
    inputs: np.ndarray,
    configs: np.ndarray,
    targets: np.ndarray,
    steps: int,
) -> Kernel:
    """The most probable kernel. `inputs` and `configs` give each target's place in the two sets of gaps."""
    from scipy.optimize import minimize

    prior = Kernel.prior(len(config_gaps), len(input_gaps))
    centre = np.log(prior.hyperparameters)
    own_input = np.eye(input_gaps.shape[1])
    by_input = own_input[inputs]
    by_config = np.eye(config_gaps.shape[1])[configs]
    level = LEVEL * (inputs[:, None] == inputs)

    def cost(deviations: np.ndarray) -> tuple[float, np.ndarray]:
        kernel = prior.with_hyperparameters(np.exp(centre + deviations))
        across = kernel.of_inputs(input_gaps, own_input)[inputs][:, inputs]
        among = kernel.of_configs(config_gaps)[configs][:, configs]
        factor = Factor(across * among + level + kernel.noise * np.eye(len(targets)))
        slope = factor.likelihood_gradient(targets)
        pull = slope * among
        on_inputs = by_input.T @ pull @ by_input
        on_configs = by_config.T @ (pull * across) @ by_config
        distance = np.sqrt(3 * np.tensordot(kernel.input_weights, input_gaps, 1))
        decay = on_inputs * np.exp(-distance)
        gradient = np.concatenate(
            [
                -np.tensordot(config_gaps, on_configs, 2),
                -1.5 * kernel.smooth * np.tensordot(input_gaps, decay, 2),
                [on_inputs.sum(), (decay * (1 + distance)).sum(), np.trace(on_inputs), np.trace(slope)],
            ]
        )
        value = factor.negative_log_likelihood(targets) + deviations @ deviations / 2
        return value, gradient * kernel.hyperparameters + deviations

    first = np.log(start.hyperparameters) - centre
    bounds = [(-5, 5)] * len(first)
    options = {"maxiter": steps}
    found = minimize(cost, first, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return prior.with_hyperparameters(np.exp(centre + found.x))

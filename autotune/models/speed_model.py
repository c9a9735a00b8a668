"""Each configuration's speed on any input, relative to the best there, from results on a few of each."""

import copy
from collections.abc import Mapping, Sequence

import numpy as np

from autotune.core.values import Inputs
from autotune.models.algebra import Factor
from autotune.models.input_features import InputFeatures
from autotune.models.joint_process import LEVEL, Kernel, fit_kernel

# Cost grows with the cube of these. Past them, the inputs that were measured last are used.
_MOST_RESULTS = 1500
_MOST_FITTED = 500
_MOST_OF_AN_INPUT = 100
# A fit during a search starts near its answer. One of many stored runs at once does not.
_WARM_STEPS = 15
_COLD_STEPS = 100
# The kernel is fitted again whenever the results have grown so many times.
_REFIT_GROWTH = 1.4
_FEWEST_FITTED = 12
# More new results than this are taken in sooner by factorising anew.
_MOST_APPENDED = 8
# What a configuration that nothing is known of is expected to reach, so that the level starts near its own.
_USUAL_SPEED = 0.7

# For each input's number, the value of each configuration's number: less is better, and None is a failure.
Results = Mapping[int, Mapping[int, float | None]]


def relative_speeds(losses: Mapping[int, float | None]) -> dict[int, float]:
    """Each configuration's share of the best speed on one input, and 0 for a failure.

    Losses of one sign give a ratio. Where they cross zero, the distance from the best stands in for it.
    """
    known = [loss for loss in losses.values() if loss is not None]
    best = min(known, default=0.0)
    worst = max(known, default=0.0)

    def speed(loss: float) -> float:
        if best > 0 or worst < 0:
            return best / loss if best > 0 else loss / best
        return 1 / (1 + (loss - best) / (max(abs(best), abs(worst)) or 1))

    return {config: 0.0 if loss is None else speed(loss) for config, loss in losses.items()}


class SpeedModel:
    """A Gaussian process of relative speed, over pairs of input and configuration.

    Inputs and configurations are known by their numbers. Call `update` after any change to the results.
    """

    def __init__(self) -> None:
        self._kernel = Kernel.prior(0, 0)
        self._fitted = self._input_count = 0
        self._pairs: list[tuple[int, int]] = []
        self._configs = self._among = np.empty((0, 0))
        self._tests: object = None

    def update(
        self, inputs: Sequence[Inputs], configs: np.ndarray, groups: np.ndarray, results: Results
    ) -> None:
        """`configs` are rows of features; `groups` has a row for each group of their columns."""
        self.describe(inputs, configs, groups)
        speeds = _newest(results)
        if max(_FEWEST_FITTED, self._fitted * _REFIT_GROWTH) <= len(speeds):
            self._fit(speeds)
            self._compare_configs(0)
            self._set_pairs([])
        self._condition(speeds)

    def describe(self, inputs: Sequence[Inputs], configs: np.ndarray, groups: np.ndarray) -> None:
        """Takes in new inputs and configurations, and no results. After new inputs it rests on none."""
        known_configs = len(self._configs)
        self._configs = configs
        self._groups = groups
        if len(inputs) != self._input_count:
            self._input_count = len(inputs)
            self.features = InputFeatures(inputs)
            self.positions = self.features.positions(self.features.values(inputs))
            self._set_pairs([])
            if self.features.tests != self._tests:
                self._tests = self.features.tests
                self._fitted = 0
                self._kernel = Kernel.prior(len(groups), len(self.features.tests))
                known_configs = 0
        if known_configs < len(configs):
            self._compare_configs(known_configs)

    @property
    def fitted_results(self) -> int:
        """How many results there were when the kernel was last fitted."""
        return self._fitted

    def resting_on(self, results: Results, earlier: "SpeedModel | None" = None) -> "SpeedModel":
        """A copy with this kernel that knows only those results. An `earlier` copy is reused if it can be."""
        is_current = earlier and earlier._among is self._among and earlier.positions is self.positions
        other = earlier if earlier and is_current else copy.copy(self)
        if not is_current:
            other._set_pairs([])
        other._condition(_newest(results))
        return other

    def _condition(self, speeds: Mapping[tuple[int, int], float]) -> None:
        known = set(self._pairs)
        new = [pair for pair in speeds if pair not in known]
        if not known or len(known) + len(new) > len(speeds) or len(new) > _MOST_APPENDED:
            self._factorise(list(speeds))
        else:
            for pair in new:
                self._append(pair)
        self._whitened = self._factor.whiten(np.array([speeds[pair] - _USUAL_SPEED for pair in self._pairs]))

    def _config_gaps(self, numbers: np.ndarray) -> np.ndarray:
        """Between those and every configuration (groups, numbers, all)."""
        gaps = []
        for columns in self._groups:
            part = self._configs[:, columns]
            lengths = (part**2).sum(axis=1)
            gaps.append(np.maximum(lengths[numbers, None] + lengths - 2 * part[numbers] @ part.T, 0))
        return np.sqrt(np.array(gaps).reshape(len(gaps), len(numbers), len(self._configs)))

    def _compare_configs(self, known: int) -> None:
        among = np.empty((len(self._configs),) * 2)
        if known:
            among[:known, :known] = self._among
        # In blocks, since the gaps take many times the room of the result.
        for rows in np.array_split(np.arange(known, len(among)), 1 + len(among) // 100):
            among[rows] = self._kernel.of_configs(self._config_gaps(rows))
            among[:, rows] = among[rows].T
        self._among = among

    def _fit(self, speeds: Mapping[tuple[int, int], float]) -> None:
        pairs = list(speeds)[-_MOST_FITTED:]
        (inputs, rows), (configs, columns) = (
            np.unique(side, return_inverse=True) for side in np.array(pairs).T
        )
        self._kernel = fit_kernel(
            self._kernel,
            self.features.gaps(self.positions[inputs], self.positions[inputs]),
            self._config_gaps(configs)[:, :, configs],
            rows,
            columns,
            np.array([speeds[pair] - _USUAL_SPEED for pair in pairs]),
            _COLD_STEPS if len(speeds) > 2 * max(self._fitted, _FEWEST_FITTED) else _WARM_STEPS,
        )
        self._fitted = len(speeds)

    def _factorise(self, pairs: list[tuple[int, int]]) -> None:
        self._set_pairs(pairs)
        across, same = self._across(self.positions[self._inputs], self._inputs)
        covariance = across * self._among[self._columns][:, self._columns] + LEVEL * same
        self._factor = Factor(covariance + self._kernel.noise * np.eye(len(pairs)))

    def _set_pairs(self, pairs: list[tuple[int, int]]) -> None:
        self._pairs = pairs
        self._inputs, self._columns = np.array(pairs, dtype=int).reshape(-1, 2).T

    def _append(self, pair: tuple[int, int]) -> None:
        """One more row of the factor, which costs far less than all of it anew."""
        across, same = self._across(self.positions[[pair[0]]], np.array([pair[0]]))
        kernel = self._kernel
        variance = kernel.shared + kernel.smooth + kernel.own + LEVEL + kernel.noise
        self._factor.append(across[0] * self._among[pair[1], self._columns] + LEVEL * same[0], variance)
        self._set_pairs([*self._pairs, pair])

    def _across(self, positions: np.ndarray, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The inputs' factor of the kernel towards each result, and whether that is the input's own."""
        measured, places = np.unique(self._inputs, return_inverse=True)
        same = numbers[:, None] == measured
        gaps = self.features.gaps(positions, self.positions[measured])
        return self._kernel.of_inputs(gaps, same)[:, places], same[:, places]

    def means(self, positions: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """The expected speed of every configuration on each of these inputs. A new input's number is -1."""
        across, same = self._across(positions, numbers)
        solved = self._whitened @ self._factor.inverse_root
        return (
            _USUAL_SPEED + (across * solved) @ self._among[self._columns] + LEVEL * (same @ solved)[:, None]
        )

    def joint(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        """Every configuration's mean on one input, and their covariance."""
        across, same = self._across(self.positions[[number]], np.array([number]))
        reach = self._factor.whiten(across.T * self._among[self._columns] + LEVEL * same.T)
        kernel = self._kernel
        prior = (kernel.shared + kernel.smooth + kernel.own) * self._among + LEVEL
        return _USUAL_SPEED + self._whitened @ reach, prior - reach.T @ reach

    def has_seen(self, number: int) -> int:
        """How many of an input's results it rests on."""
        return int((self._inputs == number).sum())

    def like(self) -> "SpeedModel":
        """One with the same hyperparameters, for other results of the same inputs."""
        other = SpeedModel()
        other._kernel = self._kernel
        other._tests = self._tests
        other._fitted = self._fitted
        return other

    def distances(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The squared distances between two sets of positions, weighted by what has turned out to matter."""
        return self.features.distances(a, b, self._kernel.input_weights)


def _newest(results: Results) -> dict[tuple[int, int], float]:
    newest_first: list[tuple[tuple[int, int], float]] = []
    for number in reversed(list(results)):
        if len(newest_first) >= _MOST_RESULTS:
            break
        losses = results[number]
        found = sorted(relative_speeds(losses).items(), key=lambda item: -item[1])
        # An input on which nothing works says nothing of which configuration is better.
        if found and found[0][1] > 0:
            step = -(-len(found) // _MOST_OF_AN_INPUT)
            # A failure counts as slow, and no more: it says little of the speed of its neighbours.
            slowest = min(_USUAL_SPEED, *(speed for _, speed in found if speed))
            newest_first += [
                ((number, config), speed or slowest) for config, speed in reversed(found[::step])
            ]
    return dict(reversed(newest_first[:_MOST_RESULTS]))

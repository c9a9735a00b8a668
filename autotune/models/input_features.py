"""A job's inputs as numbers: sizes, their products, and how well they divide."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from autotune.core.input_tests import Test, is_whole
from autotune.core.values import Inputs, is_number, key_of

# Tiles, vectors and cache lines make divisibility matter up to about this.
_MOST_ALIGNMENT = 128
_MOST_SIZES_IN_PRODUCTS = 5


class InputFeatures:
    """One column for each way in which these inputs differ. `tests` say what a rule may ask of each."""

    def __init__(self, inputs: Sequence[Inputs]) -> None:
        varying = [name for name in inputs[0] if len({key_of(row[name]) for row in inputs}) > 1]
        numbers = [name for name in varying if all(is_number(row[name]) for row in inputs)]
        sizes = [name for name in numbers if all(is_whole(row[name]) and row[name] > 0 for row in inputs)]
        factors = sizes[:_MOST_SIZES_IN_PRODUCTS]
        products = [*itertools.combinations(factors, 2), *([tuple(factors)] if len(factors) > 2 else [])]
        self.tests = [Test("at_most", names) for names in [*((name,) for name in numbers), *products]]
        self.tests += [Test("multiple_of", (name,)) for name in sizes]
        self.tests += [Test("equals", (name,)) for name in varying if name not in numbers]
        self.levels = {
            name: list({key_of(row[name]): row[name] for row in inputs}.values())
            for name in varying
            if name not in numbers
        }
        self.unordered = np.array([test.kind == "equals" for test in self.tests], dtype=bool)
        values = self.values(inputs)
        self._logarithmic = (values > 0).all(axis=0) & ~self.unordered
        self._scales = np.ones(len(self.tests))
        stds = self.positions(values).std(axis=0)
        # A factor of two between sizes is never taken for a long way, however alike the inputs are.
        self._scales = np.maximum(stds, np.where(self._logarithmic, math.log(2), 1e-300))
        self._scales[self.unordered] = 1

    def values(self, inputs: Sequence[Inputs]) -> np.ndarray:
        """What each test reads: a product, a greatest common divisor, or the number of a name."""
        columns = [self._column(test, inputs) for test in self.tests]
        return np.array(columns, dtype=float).reshape(len(self.tests), len(inputs)).T

    def _column(self, test: Test, inputs: Sequence[Inputs]) -> list[float]:
        name = test.names[0]
        if test.kind == "multiple_of":
            return [math.gcd(int(row[name]), _MOST_ALIGNMENT) for row in inputs]
        if test.kind == "equals":
            numbers = {key_of(value): number for number, value in enumerate(self.levels[name])}
            return [numbers.get(key_of(row[name]), -1) for row in inputs]
        return [math.prod(float(row[name]) for name in test.names) for row in inputs]

    def positions(self, values: np.ndarray) -> np.ndarray:
        """In standard deviations, on a log scale where the values are positive."""
        return np.where(self._logarithmic, np.log(np.maximum(values, 1e-300)), values) / self._scales

    def gaps(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The squared distance in each column between two sets of positions (columns, a, b)."""
        gaps = (a.T[:, :, None] - b.T[:, None, :]) ** 2
        gaps[self.unordered] = gaps[self.unordered] > 0
        return gaps

    def distances(self, a: np.ndarray, b: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The weighted sum of the `gaps` (a, b), without the room that those take."""
        scales = np.sqrt(weights) * ~self.unordered
        # Centred, so that large positions do not swamp small differences.
        centre = a.mean(axis=0) if len(a) else 0.0
        left = (a - centre) * scales
        right = (b - centre) * scales
        distances = (left**2).sum(axis=1)[:, None] + (right**2).sum(axis=1) - 2 * left @ right.T
        distances[distances < 1e-9] = 0
        for column in np.flatnonzero(self.unordered):
            distances += weights[column] * (a[:, [column]] != b[:, column])
        return distances
